"""Conformal calibration: out-of-bag errors stand in for the errors on new rows."""

import math
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

_FLOORS = (0.25, 0.5, 1, 2, 4)  # in typical spreads
_TUNED_COVERAGE = 0.9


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


def spread_floor(errors: np.ndarray, spreads: np.ndarray, unit: float) -> float:
    """What is added to every spread, because trees can all agree and be wrong.

    The less the spread says about the error, the more is added: whichever gives the narrowest intervals.
    Medians and geometric means keep a few wild rows from deciding that.
    """
    if not spreads.any():
        return unit
    typical, place = np.median(spreads[spreads > 0]), int(_TUNED_COVERAGE * len(errors))

    def width(floor: float) -> float:
        scales = spreads / typical + floor
        return np.partition(errors / scales, place)[place] * np.exp(np.log(scales).mean())

    return float(max(min(_FLOORS, key=width) * typical, math.ulp(0)))


def shares_by_class(shares: np.ndarray, groups: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """All the shares, in order of class and then of size. `sizes` counts each class's."""
    ordered = shares.ravel()[np.argsort(groups.ravel().astype(np.min_scalar_type(len(sizes))), kind="stable")]
    for own in np.split(ordered, np.cumsum(sizes[:-1])):
        own.sort()
    return ordered


def check_calibration(model: Any, shapes: dict[str, tuple[int, ...]]) -> None:
    """Of a loaded model: these attributes must have these shapes, and nothing negative."""
    for name, shape in shapes.items():
        value = np.asarray(vars(model).get(name, np.nan))
        if value.shape != shape or not (value >= 0).all():
            raise ValueError(f"The calibration does not match the trees: {name} is missing or damaged.")
