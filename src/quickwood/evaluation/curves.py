"""What the report's charts and tables show, as arrays."""

from dataclasses import dataclass

import numpy as np

from quickwood.evaluation.predictions import Predictions

_THRESHOLDS = np.arange(1, 100) / 100


@dataclass(frozen=True)
class Threshold:
    """What happens if a row gets the class whenever its probability is at least `value`."""

    aim: str
    value: float
    flagged: float
    precision: float
    recall: float
    accuracy: float


def leading_classes(found: Predictions, most: int) -> list[int]:
    """The classes worth a curve each: of two, the rarer; of more, the commonest few."""
    if not found.classes or np.count_nonzero(counts := found.class_counts) < 2:
        return []
    if len(counts) == 2:
        return [int(counts[1] <= counts[0])]
    return sorted(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))].tolist())


def threshold_advice(found: Predictions, place: int) -> list[Threshold]:
    """For one of two classes, the threshold that best serves each of some common aims."""
    is_member, n_reached = found.truth == place, np.searchsorted(_THRESHOLDS, found.values[:, place], side="right")
    sides = is_member * found.counts, ~is_member * found.counts
    hits, alarms = (np.bincount(n_reached, side, len(_THRESHOLDS) + 1)[:0:-1].cumsum()[::-1] for side in sides)
    n_members, n_others, flagged = sides[0].sum(), sides[1].sum(), hits + alarms
    precision, recall = hits / np.where(flagged > 0, flagged, 1), hits / n_members
    merits = {
        "Half of the votes or more": -np.abs(_THRESHOLDS - 0.5),
        "Balance precision and recall (F1)": hits / (flagged + n_members),
        "Treat both classes alike": recall - alarms / n_others,
        "Find 90% of them": np.where(recall >= 0.9, _THRESHOLDS, -np.inf),
        "Be right 90% of the time": np.where((precision >= 0.9) & (flagged >= 20), recall, -np.inf),
    }
    columns = (_THRESHOLDS, flagged / len(is_member), precision, recall, (hits + n_others - alarms) / len(is_member))
    return [
        Threshold(aim, *(float(column[merit.argmax()]) for column in columns))
        for aim, merit in merits.items()
        if np.isfinite(merit.max())
    ]


def calibration(found: Predictions, place: int) -> tuple[np.ndarray, np.ndarray]:
    """In bands of probability that hold enough rows: the mean probability, and how often the class was true."""
    shares = found.values[:, place]
    bands = np.minimum(shares * 10, 9).astype(int)
    counts, said, seen = (np.bincount(bands, own * found.counts, 10) for own in (1, shares, found.truth == place))
    return said[counts >= 5] / counts[counts >= 5], seen[counts >= 5] / counts[counts >= 5]


def worst_rows(found: Predictions, count: int) -> np.ndarray:
    """Places in `found` of the largest misses."""
    misses = (1 - found.shares_of_truth) if found.classes else np.abs(found.values - found.truth)
    worst = np.argsort(-misses, kind="stable")[:count]
    return worst[found.guesses[worst] != found.truth[worst]]
