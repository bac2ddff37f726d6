"""How far the trees of a regression forest disagree about each row."""

import math

import numpy as np

from quickwood.predict.state import MOMENT_FIELDS, ORIGIN, SQUARES, TOTAL

_LEAST_EXPONENT = -1000  # so that a unit has a finite reciprocal


def units_of(values: np.ndarray) -> np.ndarray:
    """For each column, a power of two near its largest magnitude. Dividing by it rounds nothing."""
    largest = [max(column.max(initial=0), -column.min(initial=0)) for column in values.T]
    return np.array([math.ldexp(1, max(math.frexp(size)[1] - 1, _LEAST_EXPONENT)) for size in largest])


class Moments:
    """Running sums of the trees' values and of their squares, for each row and output.

    Values are counted in `units`, so that no square overflows or vanishes, and from the row's first value,
    so that an offset cancels and trees that agree have a spread of exactly 0.
    """

    def __init__(self, n_rows: int, units: np.ndarray) -> None:
        self.units, self.table = units, np.zeros((n_rows, len(units), MOMENT_FIELDS))
        self.table[..., ORIGIN] = np.nan

    def fields(self, rows: slice) -> dict[str, np.ndarray]:
        """What a `Walk` over these rows needs."""
        return {"moments": self.table[rows], "per_unit": 1 / self.units}

    def centres_and_spreads(self, n_votes: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation of each row's votes, of which there must be two or more."""
        shifts = self.table[..., TOTAL] / np.maximum(n_votes, 1)
        squares = np.maximum(self.table[..., SQUARES] - self.table[..., TOTAL] * shifts, 0)
        spreads = np.sqrt(squares / np.maximum(n_votes - 1, 1))
        return (self.table[..., ORIGIN] + shifts) * self.units, spreads * self.units
