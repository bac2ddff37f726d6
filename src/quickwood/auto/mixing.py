"""Finds the weights by which members' out-of-bag scores are best added up."""

import numpy as np
from scipy.optimize import nnls

from quickwood.auto.losses import Loss

_MOST_STEPS, _MOST_HALVINGS, _SETTLED, _RIDGE = 30, 12, 1e-4, 1e-9


def best_weights(loss: Loss, members: np.ndarray, floors: np.ndarray, start: np.ndarray) -> np.ndarray:
    """A weight for each of (members, rows, width), and none below its floor, by Newton's method with bounds.

    No weight is negative, so whatever all the members obey, such as a monotonic constraint, their sum obeys too.
    """
    weights = np.maximum(start, floors)
    least = loss.of(scores := _weighted_sum(weights, members))
    for _ in range(_MOST_STEPS):
        step = _bounded_step(loss, *loss.linearised(members, scores), weights - floors)
        for _ in range(_MOST_HALVINGS):
            if (found := loss.of(scores := _weighted_sum(weights + step, members))) <= least:
                break
            step /= 2
        else:
            break
        weights, least, gain = weights + step, found, least - found
        if gain <= _SETTLED * least:
            break
    return weights


def _weighted_sum(weights: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.einsum("m,mrw->rw", weights, members)


def _bounded_step(loss: Loss, slopes: np.ndarray, gaps: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """The least-squares step that takes no weight down by more than its slack."""
    weighted = (slopes * loss.weights[:, None]).reshape(len(slopes), -1)
    gram = np.einsum("ac,bc->ab", weighted, slopes.reshape(weighted.shape))
    wanted = np.einsum("ac,c->a", weighted, gaps.ravel()) + gram @ slack
    # Members differ widely in size, and some can be equal or zero.
    sizes = np.sqrt(gram.diagonal()) + 1e-150
    root = np.linalg.cholesky(gram / sizes / sizes[:, None] + _RIDGE * np.eye(len(gram)))
    return nnls(root.T, np.linalg.solve(root, wanted / sizes), maxiter=100 * len(gram))[0] / sizes - slack
