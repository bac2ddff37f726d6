"""The float matrix that exported models take."""

from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.support.docstrings import documented


@documented
def encode(model: TreeModel, X: Any) -> np.ndarray:
    """Anything that `model.predict` takes, as the dense float64 matrix that the model's exports take.

    Returns
    -------
    array of shape (rows, columns)
        Columns are in the order of training. A level becomes its code, an unseen level -1, a missing value NaN,
        and a date or a duration a count of microseconds (of nanoseconds, if the training data had any).
        Four more follow for each date, in its time zone: the seconds since midnight, the weekday from 0 for Monday,
        and the days of the month and of the year, from 1.

    Examples
    --------
    {classifier}
    >>> from quickwood.convert import encode
    >>> encode(model, [[5, 3, None, 1]])
    array([[ 5.,  3., nan,  1.]])
    """
    fitted = fitted_of(model)

    def fill(matrix: Matrix, floats: np.ndarray, _: int) -> None:
        if matrix.is_sparse:
            stored = matrix.values.copy()
            stored.data = _rounded_up(stored.data, matrix.remainders)
            floats[:] = stored.toarray()
        else:
            floats[:] = _rounded_up(matrix.values, matrix.remainders)

    return fitted.for_rows(X, (fitted.schema.n_columns,), np.float64, fill)


def _rounded_up(values: np.ndarray, remainders: np.ndarray | None) -> np.ndarray:
    """An integer is at most a float64 threshold exactly if the next float64 at or above it is."""
    return values if remainders is None else np.where(remainders > 0, np.nextafter(values, np.inf), values)
