"""Metrics, each with a 95% error bar and the score of a trivial baseline, and the verdict that they give.

Error bars come from each row's influence on a metric: to first order the metric is the mean of those
influences, so its variance is theirs, summed within any groups of rows that are not independent.
"""

import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from scipy.special import stdtrit

from quickwood.evaluation.predictions import Predictions
from quickwood.support.docstrings import documented

FEWEST_ROWS = 20  # below this, error bars mislead, and distinct values and perfect scores come by chance
_Z, _TOP = 1.96, 0.1


@documented
@dataclass(frozen=True)
class Score:
    """One metric.

    Attributes
    ----------
    key : str
        "accuracy", "balanced_accuracy", "auc" or "brier" for classes, and "r2", "rmse" or "mae" for numbers. Of two
        classes, the rarer also gets "average_precision", and "lift" in the tenth of the rows that rank highest.
    name : str
        The same in words.
    value : float
        The model's score.
    margin : float
        Half the width of its 95% interval.
    baseline : float
        The score of the best constant guess.

    Examples
    --------
    {regressor}
    >>> from quickwood.evaluation import assess
    >>> [score.key for score in assess(model, X, y).evaluation.scores]
    ['r2', 'rmse', 'mae']
    """

    key: str
    name: str
    value: float
    margin: float  # half the width of the 95% interval
    baseline: float

    @documented
    def spell(self, number: float) -> str:
        """Write a number as suits this metric.

        Parameters
        ----------
        number : float
            Such as the value or the margin.

        Examples
        --------
        >>> from quickwood.evaluation import Score
        >>> Score("accuracy", "Accuracy", 0.95, 0.04, 0.33).spell(0.95)
        '95.0%'
        """
        if not math.isfinite(number):
            return "unknown"
        if self.key == "lift":
            return f"{number:.2f}"
        if self.key.endswith("accuracy"):
            return f"{number:.1%}"
        return (
            f"{number:.3f}"
            if self.key in ("auc", "average_precision", "brier", "r2", "concordance")
            else spell_number(number)
        )


def spell_number(number: float) -> str:
    """Four significant digits, without an exponent at everyday sizes."""
    return f"{number:,.0f}" if 1000 <= abs(number) < 1e12 else f"{number:.4g}"


@documented
@dataclass(frozen=True)
class Evaluation:
    """What `evaluate` gives.

    Attributes
    ----------
    predictions : Predictions
        What was scored.
    scores : list of Score
        The first, accuracy or R², is the main one.
    baseline : str
        The best constant guess, in words.
    gain : float
        By how much the main score beats the baseline's on the same rows.
    gain_margin : float
        Half the width of the gain's 95% interval.
    beats_baseline : bool
        Whether the gain exceeds its margin, on at least 20 rows.
    verdict : str
        The same as a sentence.

    Examples
    --------
    {classifier}
    >>> from quickwood.evaluation import assess
    >>> assess(model, X, y).evaluation.beats_baseline
    True
    """

    predictions: Predictions
    scores: list[Score]
    baseline: str
    gain: float
    gain_margin: float

    @property
    def beats_baseline(self) -> bool:
        return len(self.predictions.rows) >= FEWEST_ROWS and self.gain > self.gain_margin

    @property
    def verdict(self) -> str:
        main = self.scores[0]
        if len(self.predictions.rows) < FEWEST_ROWS:
            return f"With fewer than {FEWEST_ROWS} rows, there is no telling whether the model beats {self.baseline}."
        if self.beats_baseline:
            if not self.predictions.classes:
                return f"The model beats {self.baseline}: it accounts for {main.value:.0%} of the variation."
            return (
                f"The model beats {self.baseline}: it is right for {main.value:.1%} of the rows, "
                f"against {main.baseline:.1%}."
            )
        standing = "worse" if self.gain < -self.gain_margin else "not clearly better"
        if any(score.key == "auc" and score.value - score.margin > 0.5 for score in self.scores):
            return (
                f"At picking the class, the model is {standing} than {self.baseline}. "
                "But it ranks rows better than chance, so use its probabilities or another threshold."
            )
        return f"The model is {standing} than {self.baseline}."

    @documented
    def confusion(self, most_classes: int) -> tuple[list[str], np.ndarray]:
        """Count the rows by true and predicted class.

        Parameters
        ----------
        most_classes : int
            The rarest classes past this many share a line.

        Returns
        -------
        labels : list of str
            Of the lines.
        counts : array of shape (lines, lines)
            With a row for each true class.

        Examples
        --------
        {classifier}
        >>> from quickwood.evaluation import assess
        >>> assess(model, X, y).evaluation.confusion(2)[0]
        ['0', '1', '(others)']
        """
        found = self.predictions
        shown = np.sort(np.argsort(-found.class_counts, kind="stable")[:most_classes])
        labels = [str(found.classes[place]) for place in shown] + ["(others)"] * (len(shown) < len(found.classes))
        lines = np.full(len(found.classes), len(shown))
        lines[shown] = np.arange(len(shown))
        cells = np.bincount(lines[found.truth] * len(labels) + lines[found.guesses], found.weights, len(labels) ** 2)
        return labels, np.rint(cells).astype(int).reshape(len(labels), -1)

    @documented
    def to_json(self) -> dict[str, Any]:
        """Give the verdict and the scores as a dict of plain values.

        Examples
        --------
        {regressor}
        >>> from quickwood.evaluation import assess
        >>> list(assess(model, X, y).evaluation.to_json()["metrics"]["r2"])
        ['value', 'margin', 'baseline']
        """
        return scores_json(self, self.predictions.source, len(self.predictions.rows))


def scores_json(evaluation: Any, source: str, n_rows: int) -> dict[str, Any]:
    return {
        "scored_on": source,
        "n_scored": n_rows,
        **{name: getattr(evaluation, name) for name in ("verdict", "beats_baseline", "baseline")},
        "metrics": {
            score.key: {part: asdict(score)[part] for part in ("value", "margin", "baseline")}
            for score in evaluation.scores
        },
    }


@documented
def evaluate(found: Predictions) -> Evaluation:
    """Score the predictions against the best constant guess for the same rows.

    Parameters
    ----------
    found : Predictions
        From `assess`, or of your own making.

    Returns
    -------
    Evaluation
        Each score has a 95% error bar.

    Examples
    --------
    >>> import numpy as np
    >>> from quickwood.evaluation import Predictions, evaluate
    >>> found = Predictions("new", np.arange(3), np.array([1.0, 2.0, 4.0]), np.array([1.0, 2.0, 1.0]), [])
    >>> evaluate(found).scores[-1].value  # the mean absolute error
    1.0
    """
    return _evaluate_classes(found) if found.classes else _evaluate_numbers(found)


def _margin(found: Predictions, influences: np.ndarray) -> float:
    sums = (influences - found.mean(influences)) * found.counts / len(influences)
    if found.groups is not None:
        sums = np.bincount(found.groups, sums)
    if len(sums) < 2:
        return math.inf
    return float(stdtrit(len(sums) - 1, 0.975)) * math.sqrt(sums @ sums * len(sums) / (len(sums) - 1))


def _share_margin(share: Any, count: Any) -> Any:
    """Agresti and Coull's margin, which does not shrink to nothing when every row is right."""
    adjusted = (share * count + 2) / (count + 4)
    return _Z * np.sqrt(adjusted * (1 - adjusted) / (count + 4))


def _evaluate_classes(found: Predictions) -> Evaluation:
    right, counts, n_rows = (found.guesses == found.truth).astype(float), found.class_counts, len(found.truth)
    commonest, accuracy = int(counts.argmax()), found.mean(right)
    margin = max(_margin(found, right), float(_share_margin(accuracy, n_rows)))
    scores = [Score("accuracy", "Accuracy", accuracy, margin, float(counts.max() / n_rows))]
    if np.count_nonzero(counts) > 1:
        scores += [_balanced_accuracy(found, right), _auc(found)]
    brier = found.mean(found.losses)
    scores.append(Score("brier", "Brier score", brier, _margin(found, found.losses), found.variation))
    if len(counts) == 2 and counts.all():
        scores += _of_rare_class(found, rarer_class(found))
    gains = right - (found.truth == commonest)
    baseline = f"always guessing “{found.classes[commonest]}”"
    return Evaluation(found, scores, baseline, found.mean(gains), _margin(found, gains))


def _balanced_accuracy(found: Predictions, right: np.ndarray) -> Score:
    counts, present = np.where(found.class_counts > 0, found.class_counts, 1), found.class_counts > 0
    recalls, n_classes = np.bincount(found.truth, right * found.counts, len(counts)) / counts, int(present.sum())
    influences = (right - recalls[found.truth]) * len(right) / (counts[found.truth] * n_classes)
    margin = max(_margin(found, influences), math.hypot(*_share_margin(recalls, counts)[present]) / n_classes)
    return Score("balanced_accuracy", "Balanced accuracy", float(recalls[present].mean()), margin, 1 / n_classes)


def _auc(found: Predictions) -> Score:
    """The mean over classes of the one-against-the-rest AUC, with DeLong's error."""
    present = np.flatnonzero(found.class_counts)
    places, influences, total = present[1:] if len(found.classes) == 2 else present, np.zeros(len(found.truth)), 0.0
    for place in places:
        is_member, (_, ranks) = found.truth == place, np.unique(found.values[:, place], return_inverse=True)
        sides = is_member * found.counts, ~is_member * found.counts
        members, others = (np.bincount(ranks, side) / side.sum() for side in sides)
        # For each row, the share of the other side that it is rightly ordered against. Ties count half.
        beaten = np.where(is_member, (others.cumsum() - others / 2)[ranks], (1 - members.cumsum() + members / 2)[ranks])
        auc, share = float(np.average(beaten, weights=sides[0])), found.mean(is_member)
        influences += (beaten - auc) / np.where(is_member, share, 1 - share)
        total += auc
    # With a perfect ranking DeLong's error is 0, but the next row of a small class could still move the score.
    counts = np.bincount(found.truth)[places]
    least = math.hypot(*(1 / np.minimum(counts, len(found.truth) - counts))) / len(places)
    return Score("auc", "AUC", total / len(places), max(_margin(found, influences / len(places)), least), 0.5)


def rarer_class(found: Predictions) -> int:
    """Of two."""
    return int(found.class_counts[1] <= found.class_counts[0])


def _of_rare_class(found: Predictions, place: int) -> list[Score]:
    is_member, (_, ranks) = found.truth == place, np.unique(-found.values[:, place], return_inverse=True)
    members, sizes = np.bincount(ranks, is_member * found.counts), np.bincount(ranks, found.counts)
    n_members, flagged, name = members.sum(), sizes.cumsum(), f"“{found.classes[place]}”"
    precisions, share = members.cumsum() / flagged, float(n_members / flagged[-1])
    average = float(members @ precisions / n_members)
    # A row moves the precision at every member that ranks no higher than it does.
    pulls, drags = ((members * own / flagged)[::-1].cumsum()[::-1][ranks] for own in (1, precisions))
    influences = (is_member * (precisions[ranks] - average + pulls) - drags) / share
    in_top = np.clip((_TOP * flagged[-1] - flagged) / sizes + 1, 0, 1)  # rows that tie at its edge are in it in part
    recall = float(members @ in_top / n_members)
    recall_margin = max(_margin(found, is_member * (in_top[ranks] - recall) / share), _share_margin(recall, n_members))
    margin = max(_margin(found, influences), 1 / np.count_nonzero(is_member))
    return [
        Score("average_precision", f"Average precision of {name}", average, margin, share),
        Score("lift", f"Lift of {name} in the top tenth", recall / _TOP, float(recall_margin) / _TOP, 1.0),
    ]


def _evaluate_numbers(found: Predictions) -> Evaluation:
    scale = float(np.abs(found.truth).max()) or 1.0  # so that no square overflows
    truth = found.truth / scale
    errors, spreads = np.abs(found.values / scale - truth), np.abs(truth - found.mean(truth))
    mean_square, variance = found.mean(errors**2), found.mean(spreads**2)
    r2, r2_margin = math.nan, math.nan
    if truth.min() < truth.max():
        ratio = mean_square / variance
        r2, r2_margin = 1 - ratio, _margin(found, (errors**2 - ratio * spreads**2) / variance)
    root = math.sqrt(mean_square)
    root_margin = _margin(found, errors**2) / (2 * root) if root else 0.0
    scores = [
        Score("r2", "R²", r2, r2_margin, 0.0),
        Score("rmse", "Root mean squared error", *(scale * part for part in (root, root_margin, math.sqrt(variance)))),
        Score(
            "mae",
            "Mean absolute error",
            *(scale * float(part) for part in (found.mean(errors), _margin(found, errors), found.mean(spreads))),
        ),
    ]
    return Evaluation(
        found, scores, f"always guessing the mean, {spell_number(scale * found.mean(truth))}", r2, r2_margin
    )
