"""What the report's charts and tables show, as arrays."""

import numpy as np

from quickwood.evaluation.predictions import Predictions
from quickwood.evaluation.scores import rarer_class


def leading_classes(found: Predictions, most: int) -> list[int]:
    """The classes worth a curve each: of two, the rarer; of more, the commonest few."""
    if not found.classes or np.count_nonzero(counts := found.class_counts) < 2:
        return []
    if len(counts) == 2:
        return [rarer_class(found)]
    return sorted(np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts))].tolist())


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
