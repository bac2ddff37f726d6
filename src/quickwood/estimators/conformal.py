"""Conformal calibration: out-of-bag errors stand in for the errors on new rows."""

import math
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

_FLOOR = 0.25  # of the typical spread


def checked_coverage(coverage: Any) -> Fraction:
    """The decimal that was meant: 0.9 as a float is above 9/10, and would ask for one row too many."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a number above 0 and below 1, such as 0.9. Got {coverage!r}.")
    return Fraction(str(coverage))


def rows_to_cover(coverage: Fraction, n_rows: int, kind: str = "rows") -> int:
    """A new error is as likely to take any of n + 1 places among n known ones, so this many must be covered."""
    needed = math.ceil(coverage * (n_rows + 1))
    if needed > n_rows:
        raise ValueError(
            f"coverage={float(coverage)} needs at least {math.ceil(coverage / (1 - coverage))} {kind} with "
            f"out-of-bag results, but the fit had {n_rows}. Ask for less, or fit with more rows or trees."
        )
    return needed


def spread_floors(spreads: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each output, the least spread that a row is taken to have. Trees can all agree and be wrong."""
    positive = [column[column > 0] for column in spreads.T]
    typical = np.array([np.median(column) if len(column) else 0.0 for column in positive]) * _FLOOR
    return np.where(typical > 0, typical, units)


def shares_by_class(shares: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """For each output, the rows' shares in order of class and then of size, as (outputs, rows)."""
    return np.array([own[np.lexsort((own, groups))] for own, groups in zip(shares.T, classes.T, strict=True)])
