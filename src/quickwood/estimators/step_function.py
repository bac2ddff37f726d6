"""One row's curve, as scikit-survival gives it."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.support.docstrings import documented


@documented
@dataclass(frozen=True, eq=False)
class StepFunction:
    """A curve that can be called with a time, or with an array of them. After its last time it stays level.

    Attributes
    ----------
    x : array of shape (times,)
        The times at which it may step.
    y : array of shape (times,)
        Its value from each of them on.
    start : float
        Its value before the first.
    domain : pair of floats
        From 0 to the last time in training.

    Examples
    --------
    {survival forest}
    >>> curve = model.predict_survival_function(X[:1])[0]
    >>> print(curve(0), curve([1, 2]).shape)
    1.0 (2,)
    """

    x: np.ndarray
    y: np.ndarray
    start: float

    @property
    def domain(self) -> tuple[float, float]:
        return 0.0, float(self.x[-1])

    def __call__(self, times: Any) -> Any:
        places = np.searchsorted(self.x, checked_times(times), "right")
        values = np.where(places > 0, self.y[places - 1], self.start)
        return values if np.ndim(times) else values[0]


def checked_times(times: Any, name: str = "times") -> np.ndarray:
    given = np.atleast_1d(times)
    if given.dtype.kind not in "fiu" or given.ndim > 1 or not (given.size and 0 <= given.min() <= given.max() < np.inf):
        raise ValueError(f"{name} must be a finite number from 0, or a list of them. Got {times!r:.80}.")
    return given.astype(np.float64)
