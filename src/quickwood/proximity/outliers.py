"""Breiman's measure of how far a row lies from the rest of its class."""

from typing import Any

import numpy as np
from sklearn.base import is_classifier, is_regressor

from quickwood.data.targets import as_table, class_numbers
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.fitted.model import Fitted
from quickwood.proximity.counting import SQUARES
from quickwood.proximity.shared_leaves import Meetings, leaves_of
from quickwood.support.docstrings import documented

# What turns each kind of absolute deviation into the standard deviation of a normal distribution.
_MEDIAN_SCALE, _MEAN_SCALE = 1.4826, 1.2533
_FEWEST_ROWS, _FEWEST_IN_CLASS = 20, 3
_CELLS_AT_ONCE = 1 << 22


@documented
def outlier_scores(
    model: TreeModel, X: Any, y: Any = None, *, reference: Any = None, reference_y: Any = None, oob: bool = False
) -> np.ndarray:
    """Score how far each row lies from the rest of its class. Above about 10, a row deserves a look.

    It finds rows that lie between classes, such as wrong labels. For extreme values, use `IsolationForest`.

    Parameters
    ----------
    y : array or None
        The rows' classes. Without it, a classifier uses its predictions and an `UnsupervisedForest` one class.
        A regressor always has one class.
    reference : like X, or None
        Usual rows, at least 20, with which each row of X is compared. Without it, X is compared with itself.
    reference_y : array or None
        Their classes, as `y` is for X.
    oob : bool
        Use out-of-bag proximities. X must be the training data.

    Returns
    -------
    array of shape (rows,)
        1 / (the sum of a row's squared proximities to its class), in robust standard deviations from the
        class's median. It is NaN where the class has under 3 rows to compare with, and infinite for a number that
        lies further from the reference's range than that range is wide.

    Examples
    --------
    {classifier}
    >>> from quickwood.proximity import outlier_scores
    >>> outlier_scores(model, [[1000] * 4], reference=X)
    array([inf])
    >>> y[0] = 2  # a wrong label
    >>> print(outlier_scores(model, X, y)[0] > 10)
    True
    """
    if reference is None and reference_y is not None:
        raise ValueError("reference_y has the classes of reference, which is missing.")
    if oob and reference is not None:
        raise ValueError("oob=True compares the training rows with each other, so it takes no reference.")
    fitted = fitted_of(model)
    leaves = leaves_of(fitted, X, oob)
    usual = leaves if reference is None else leaves_of(fitted, reference)
    if usual.shape[1] < _FEWEST_ROWS:
        raise ValueError(
            f"A row is judged against at least {_FEWEST_ROWS} others, but there are {usual.shape[1]}. To score a few "
            "new rows, pass the training rows as reference=, or use quickwood.IsolationForest."
        )
    labels = [_labels(model, X, y, leaves.shape[1])]
    labels += [] if reference is None else [_labels(model, reference, reference_y, usual.shape[1])]
    numbers = np.column_stack([class_numbers(own)[1] for own in np.concatenate(labels).T])
    classes = np.unique(numbers, axis=0, return_inverse=True)[1].ravel()
    members = (
        _rows_by_class(own, int(classes.max()) + 1) for own in (classes[: leaves.shape[1]], classes[-usual.shape[1] :])
    )
    scores = np.full(leaves.shape[1], np.nan)
    for rows, others in zip(*members, strict=True):
        if len(rows) and len(others) >= _FEWEST_IN_CLASS:
            meetings = Meetings(known := usual.take(others, axis=1), None, oob, fitted.n_threads)
            raw = usual_raw = meetings.full_score**2 / meetings.totals(SQUARES)
            if reference is not None:  # a row also meets itself, as each of those does
                squares = Meetings(leaves.take(rows, axis=1), known, False, fitted.n_threads).totals(SQUARES)
                raw = 1 / (1 + squares / meetings.full_score**2)
            scores[rows] = _standardised(raw, usual_raw)
    if reference is not None:
        scores[_is_far_out(fitted, X, reference)] = np.inf
    return scores


def _labels(model: TreeModel, X: Any, y: Any, n_rows: int) -> np.ndarray:
    if y is None and is_classifier(model):
        y = model.predict(X)
    if y is None or is_regressor(model):
        return np.zeros((n_rows, 1), np.intp)
    return as_table(y, n_rows, warn_of_column=False)


def _rows_by_class(classes: np.ndarray, n_classes: int) -> list[np.ndarray]:
    return np.split(np.argsort(classes, kind="stable"), np.cumsum(np.bincount(classes, minlength=n_classes))[:-1])


def _is_far_out(fitted: Fitted, X: Any, reference: Any) -> np.ndarray:
    """To the trees, such a row is like the last reference row on that side, however far beyond it lies."""
    new, usual, schema = fitted.encode(X), fitted.encode(reference), fitted.schema
    is_far, step = np.zeros(new.shape[0], bool), max(1, _CELLS_AT_ONCE // max(new.shape[0], usual.shape[0]))
    for start in range(0, schema.n_features, step):
        end = min(start + step, schema.n_features)
        cells, known = (own.column_block(start, end).dense().values for own in (new, usual))
        low, high = np.fmin.reduce(known), np.fmax.reduce(known)
        is_number = [feature not in schema.kinds for feature in range(start, end)]
        with np.errstate(invalid="ignore", over="ignore"):
            is_far |= (((cells < low - (high - low)) | (cells > high + (high - low))) & (low < high) & is_number).any(
                axis=1
            )
    return is_far


def _standardised(raw: np.ndarray, usual: np.ndarray) -> np.ndarray:
    deviations = np.abs(usual - np.median(usual))
    # The median deviation is 0 if most rows are alike, which is when the few others matter most.
    spread = _MEDIAN_SCALE * np.median(deviations) or _MEAN_SCALE * deviations.mean()
    return (raw - np.median(usual)) / (spread or 1.0)
