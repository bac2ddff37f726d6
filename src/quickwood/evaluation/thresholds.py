"""For one of two classes, the probability from which to flag a row."""

import itertools
import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from quickwood.evaluation.predictions import OUT_OF_BAG, Predictions
from quickwood.evaluation.scores import rarer_class, spell_number
from quickwood.fitted.calibration import SetCalibration
from quickwood.fitted.model import Fitted
from quickwood.support.docstrings import documented

_STEPS = np.arange(1, 100) / 100


@documented
@dataclass(frozen=True)
class Threshold:
    """What happens if a row is flagged whenever the probability of one class is at least `value`.

    Attributes
    ----------
    aim : str
        What it was chosen for, in words.
    positive : label
        The class.
    value : float
        The threshold.
    flagged : float
        The share of the rows that are flagged.
    precision : float
        The share of the flags that are right.
    recall : float
        The share of the class that is flagged.
    accuracy : float
        The share of the rows that are flagged or passed rightly.
    cost : float
        The mean cost of a row's error, if there are costs, and otherwise NaN.

    Examples
    --------
    {iris}
    >>> from quickwood import RandomForestClassifier
    >>> from quickwood.evaluation import assess
    >>> model = RandomForestClassifier(random_state=0).fit(X, y == 2)
    >>> assess(model, X, y == 2).threshold(cost_fp=1, cost_fn=20).recall > 0.95
    True
    """

    aim: str
    positive: Any
    value: float
    flagged: float
    precision: float
    recall: float
    accuracy: float
    cost: float


@dataclass(frozen=True)
class Costs:
    false_positive: float
    false_negative: float
    positive: Any = None  # a label, or its text. None is the rarer class.

    def __post_init__(self) -> None:
        costs = self.false_positive, self.false_negative
        if not all(isinstance(cost, Real) and 0 < float(cost) < math.inf for cost in costs):
            raise ValueError(f"The costs of a false positive and a false negative must both be above 0. Got {costs}.")

    def place(self, found: Predictions) -> int:
        if len(labels := list(map(str, found.classes))) != 2:
            raise ValueError(f"A threshold needs two classes, but there are {len(labels) or 'none'}.")
        if self.positive is not None and str(self.positive) not in labels:
            raise ValueError(f"The positive class must be {labels[0]!r} or {labels[1]!r}. Got {self.positive!r}.")
        return rarer_class(found) if self.positive is None else labels.index(str(self.positive))

    def cheapest(self, found: Predictions, place: int) -> float:
        """A short decimal near the middle of the gap between probabilities in which the cost is least."""
        distinct, ranks = np.unique(found.values[:, place].round(12), return_inverse=True)
        changes = np.where(found.truth == place, self.false_negative, -self.false_positive) * found.counts
        n_passed = int(np.append(0, np.bincount(ranks, changes).cumsum()).argmin())
        if not n_passed:
            return 0.0
        low, high = float(distinct[n_passed - 1]), float(np.append(distinct, 1)[n_passed])
        if low == high:  # it is cheapest to flag nothing, but some rows have every vote
            return 1.0
        return next(own for digits in itertools.count(2) if low < (own := round((low + high) / 2, digits)) < high)


def kept_out_of_bag(fitted: Fitted) -> Predictions | None:
    """The out-of-bag probabilities of two classes, which a fit with `oob_score` keeps for its sets."""
    if (kept := fitted.part(SetCalibration)) is None or fitted.forest.n_classes != (2,) or kept.voting != fitted.voting:
        return None
    scores, truth = kept.by_class, np.arange(2).repeat(kept.by_class.sizes)
    second = np.where(truth, -scores.values, 1 + scores.values)
    weights = scores.weights / scores.weights.mean() if len(scores.weights) else None
    values, classes = np.column_stack([1 - second, second]), fitted.classes[0].tolist()
    return Predictions(OUT_OF_BAG, np.arange(len(truth)), truth, values, classes, weights=weights)


def at_least_cost(found: Predictions, chosen_on: Predictions, costs: Costs) -> Threshold:
    place = costs.place(chosen_on)
    prices = map(spell_number, (costs.false_positive, costs.false_negative))
    aim = "Least cost, at {} for a false flag and {} for a miss".format(*prices)
    return _outcome(aim, found, place, costs.cheapest(chosen_on, place), costs)


def as_predicted(found: Predictions, place: int, costs: Costs | None) -> Threshold:
    """Unlike a threshold of a half, it gives a tie to the first class."""
    return _outcome("The predicted class", found, place, 0.5, costs, found.guesses == place)


def _outcome(
    aim: str, found: Predictions, place: int, value: float, costs: Costs | None, is_flagged: np.ndarray | None = None
) -> Threshold:
    is_member, is_flagged = found.truth == place, found.values[:, place] >= value if is_flagged is None else is_flagged
    hits, alarms, misses = map(found.mean, (is_flagged & is_member, is_flagged & ~is_member, ~is_flagged & is_member))
    precision, recall = (hits / (hits + others) if hits + others else math.nan for others in (alarms, misses))
    cost = alarms * costs.false_positive + misses * costs.false_negative if costs else math.nan
    return Threshold(aim, found.classes[place], value, hits + alarms, precision, recall, 1 - alarms - misses, cost)


def threshold_advice(found: Predictions, place: int, costs: Costs | None = None) -> list[Threshold]:
    """The threshold that best serves each of some common aims."""
    is_member, n_reached = found.truth == place, np.searchsorted(_STEPS, found.values[:, place], side="right")
    sides = is_member * found.counts, ~is_member * found.counts
    hits, alarms = (np.bincount(n_reached, side, len(_STEPS) + 1)[:0:-1].cumsum()[::-1] for side in sides)
    n_members, flagged = sides[0].sum(), hits + alarms
    merits = {
        "Balance precision and recall (F1)": hits / (flagged + n_members),
        "Treat both classes alike": hits / n_members - alarms / sides[1].sum(),
        "Find 90% of them": np.where(hits / n_members >= 0.9, _STEPS, -np.inf),
        "Be right 90% of the time": np.where((hits >= 0.9 * flagged) & (flagged >= 20), hits, -np.inf),
    }
    return [as_predicted(found, place, costs)] + [
        _outcome(aim, found, place, float(_STEPS[merit.argmax()]), costs)
        for aim, merit in merits.items()
        if np.isfinite(merit.max())
    ]
