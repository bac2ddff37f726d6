"""Breiman's measure of how far a row lies from the rest of its class."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from quickwood.data.targets import as_table, class_numbers
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.proximity.counting import SQUARES
from quickwood.proximity.shared_leaves import Meetings, leaves_of
from quickwood.support.docstrings import documented

# What turns each kind of absolute deviation into the standard deviation of a normal distribution.
_MEDIAN_SCALE, _MEAN_SCALE = 1.4826, 1.2533


@documented
def outlier_scores(model: TreeModel, X: Any, y: Any = None, *, oob: bool = False) -> np.ndarray:
    """Score how far each row lies from the rest of its class. Above about 10, a row deserves a look.

    Parameters
    ----------
    y : array or None
        The rows' classes. Without it, a classifier uses its predictions and an `UnsupervisedForest` one class.
        A regressor always has one class.
    oob : bool
        Use out-of-bag proximities. X must be the training data.

    Returns
    -------
    array of shape (rows,)
        1 / (the sum of a row's squared proximities to its class), in robust standard deviations from the
        class's median.

    Examples
    --------
    {classifier}
    >>> from quickwood.proximity import outlier_scores
    >>> y[0] = 2  # a wrong label
    >>> print(outlier_scores(model, X, y)[0] > 10)
    True
    """
    fitted = fitted_of(model)
    leaves = leaves_of(fitted, X, oob)
    classes, scores = _classes(model, X, y, leaves.shape[1]), np.empty(leaves.shape[1])
    for rows in np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes))[:-1]):
        meetings = Meetings(leaves.take(rows, axis=1), None, oob, fitted.n_threads)
        scores[rows] = _standardised(meetings.full_score**2 / meetings.totals(SQUARES))
    return scores


def _classes(model: TreeModel, X: Any, y: Any, n_rows: int) -> np.ndarray:
    if y is None and is_classifier(model):
        y = model.predict(X)
    if y is None or is_regressor(model):
        return np.zeros(n_rows, np.intp)
    numbers = np.column_stack([class_numbers(labels)[1] for labels in as_table(y, n_rows, warn_of_column=False).T])
    return np.unique(numbers, axis=0, return_inverse=True)[1].ravel()


def _standardised(raw: np.ndarray) -> np.ndarray:
    deviations = raw - np.median(raw)
    # The median deviation is 0 if most rows are alike, which is when the few others matter most.
    spread = _MEDIAN_SCALE * np.median(np.abs(deviations)) or _MEAN_SCALE * np.abs(deviations).mean()
    return deviations / (spread or 1.0)
