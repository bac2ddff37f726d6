"""Checks y and the sample weights."""

from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from quickwood.data.columns import is_null
from quickwood.support.warning import warn

LARGEST_TARGET = 1e140


def as_table(y: Any, n_rows: int, warn_of_column: bool) -> np.ndarray:
    """y as (rows, outputs)."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if sparse.issparse(y):
        raise ValueError("sparse multilabel-indicator for y is not supported. Pass y.toarray().")
    is_frame = not isinstance(y, np.ndarray) and nw.dependencies.is_into_dataframe(y)
    table = nw.from_native(y, eager_only=True).to_numpy() if is_frame else np.asarray(y)
    if table.dtype.kind == "U" and isinstance(y, list | tuple):  # NumPy would spell NaN as "nan"
        _refuse_missing(np.asarray(y, object))
    if isinstance(y, np.ma.MaskedArray):
        _refuse_missing(np.where(y.mask, np.nan, 0))
    if table.ndim not in (1, 2) or table.size == 0:
        raise ValueError(f"y must have shape (n_samples,) or (n_samples, n_outputs), got {table.shape}.")
    if len(table) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {n_rows}, y has {len(table)}."
        )
    if table.dtype.kind == "c":
        raise ValueError("Complex data not supported in y.")
    if warn_of_column and table.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected. Change its shape with ravel()."
        warn(message, DataConversionWarning)
    return table.reshape(n_rows, -1)


def _refuse_missing(values: np.ndarray) -> None:
    missing = np.frompyfunc(is_null, 1, 1)(values).astype(bool) if values.dtype == object else values != values
    if missing.any():
        first = np.argwhere(missing)[0, 0]
        raise ValueError(f"Input y contains NaN or missing values, first in row {first}. Drop or fill those rows.")


def numeric_targets(table: np.ndarray) -> np.ndarray:
    _refuse_missing(table)
    if table.dtype.kind in "mM":
        raise ValueError(f"y must be numeric for regression, but it holds {table.dtype}. Convert it to a number.")
    try:
        targets = table.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must be numeric for regression: {error}. For labels, use a classifier.") from error
    largest = max(targets.max(), -targets.min())
    if np.isnan(largest):  # text such as "nan"
        _refuse_missing(targets)
    if largest == np.inf:
        raise ValueError("Input y contains infinity. Drop or replace those rows.")
    if largest > LARGEST_TARGET:
        raise ValueError(f"y reaches {largest:.3g}, but its squares overflow above {LARGEST_TARGET}. Rescale it.")
    return targets


def class_numbers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes of one output, and each row's place among them."""
    if labels.dtype.kind in "iu" and labels.min() >= 0 and labels.max() < 2**16:
        present = np.bincount(labels.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(present).astype(labels.dtype), (np.cumsum(present, dtype=np.int32) - 1)[labels]
    if labels.dtype == object:
        return _object_class_numbers(labels)
    classes, numbers = np.unique(labels, return_inverse=True)
    if (classes != classes).any():
        _refuse_missing(labels)
    _refuse_continuous(classes)
    return classes, numbers


def _object_class_numbers(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashing is many times as fast as the sort of objects that `np.unique` would do."""
    cells = labels.tolist()
    distinct = set(cells)
    if any(map(is_null, distinct)):
        _refuse_missing(labels)
    try:
        ordered = sorted(distinct)
    except TypeError as error:
        raise ValueError(f"Unknown label type: y mixes kinds of labels that have no order ({error}).") from error
    places = {label: place for place, label in enumerate(ordered)}
    numeric = all(isinstance(label, int | float | np.number | np.bool_) for label in ordered)
    classes = np.array(ordered) if numeric else np.fromiter(ordered, object, len(ordered))
    _refuse_continuous(classes)
    return classes, np.fromiter(map(places.__getitem__, cells), np.int32, len(cells))


def _refuse_continuous(classes: np.ndarray) -> None:
    if classes.dtype.kind == "f" and np.isinf(classes).any():
        raise ValueError("Input y contains infinity. Drop or replace those rows.")
    if classes.dtype.kind == "f" and (classes != np.rint(classes)).any():
        raise ValueError(
            "Unknown label type: continuous. y holds fractions, so use a regressor, or make the labels text."
        )


def checked_weights(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    try:
        weights = np.array(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"sample_weight must be numeric: {error}") from error
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise ValueError(
            f"sample_weight must have one weight for each row, shape ({n_rows},), but has {weights.shape}."
        )
    with np.errstate(over="ignore"):
        if not np.isfinite(weights.sum()):
            raise ValueError("sample_weight contains NaN or infinity, or its sum overflows. Replace or rescale it.")
    if weights.min() < 0:
        raise ValueError(
            f"Negative values in data passed to sample_weight, first in row {np.argmax(weights < 0)}. Use 0 or more."
        )
    if not weights.any():
        raise ValueError("sample_weight is all zero. Sample weights must contain at least one non-zero number.")
    return weights


def simplest_weights(weights: np.ndarray | None) -> tuple[np.ndarray | None, float]:
    """Equal weights say nothing, so they become None, or ones if some rows have none. Then the unit of those."""
    if weights is None or not np.array_equal(is_top := weights == weights.max(), weights > 0):
        return weights, 1.0
    return None if is_top.all() else is_top.astype(np.float64), float(weights.max())
