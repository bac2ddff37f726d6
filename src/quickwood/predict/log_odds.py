"""From a forest's mean scores to its classes' shares, where its leaves hold log-odds."""

import numpy as np


def steepness(n_classes: int) -> float:
    """Each of two classes holds its log-odds against the other, which is twice what the softmax takes."""
    return 0.5 if n_classes == 2 else 1.0


def shares_of(scores: np.ndarray) -> np.ndarray:
    """The softmax of (rows, classes, ...)."""
    shares = np.exp((scores - scores.max(axis=1, keepdims=True)) * steepness(scores.shape[1]))
    shares /= shares.sum(axis=1, keepdims=True)
    return shares
