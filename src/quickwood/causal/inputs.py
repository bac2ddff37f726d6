"""Reads a study's treatment, instrument and propensity, and refuses one from which no effect can be learnt."""

from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from quickwood.data.columns import CATEGORY, NUMBER, Column
from quickwood.data.dependence import check_name, is_name
from quickwood.data.sources import Source, column_of
from quickwood.data.targets import LARGEST_TARGET
from quickwood.support.wording import counted, shortened

_FEWEST_ROWS, _FEWEST_GROUPS = 10, 4
_GRID = 2.0**26


class Scaled(NamedTuple):
    """Values of about unit spread. They are rounded, so that in any unit they have the same bits and the same trees."""

    values: np.ndarray
    origin: float
    unit: float
    is_binary: bool  # the values are 0 and 1

    @classmethod
    def of(cls, numbers: np.ndarray, weights: np.ndarray | None) -> "Scaled":
        own = numbers if weights is None else numbers[weights > 0]
        origin, unit = float(own.min()), float(np.ptp(own)) or 1.0
        if not (is_binary := bool(((own == own.min()) | (own == own.max())).all())):
            origin, unit = float(own.mean()), float(np.std(own / unit) * unit)
        return cls(numbers, origin, unit, is_binary).like(numbers)

    def like(self, numbers: np.ndarray) -> "Scaled":
        return self._replace(values=np.rint((numbers - self.origin) / self.unit * _GRID) / _GRID)


def take_numbers(source: Any, **arguments: Any) -> tuple[Source, dict[str, np.ndarray]]:
    """Each argument that was given, as floats, and X without the columns that they name."""
    found, n_rows = {}, source.shape[0]
    for argument, given in arguments.items():
        if argument == "propensity" and isinstance(given, float | np.floating):
            given = np.full(n_rows, given)
        if is_name(given):
            check_name(given, source.names, argument)
            found[argument] = numbers_of(source.column(source.names.index(given), given, False), argument)
            source = source.without(given)
        elif given is not None:
            found[argument] = numbers_of(column_of(given, argument, n_rows, False), argument)
    return source, found


def numbers_of(column: Column, argument: str) -> np.ndarray:
    if (missing := column.is_missing()).any():
        raise ValueError(
            f"{argument} is missing in {missing.sum():,} of the rows, first in row {missing.argmax()}. Drop those rows."
        )
    if column.kind == CATEGORY:
        levels = column.distinct or []
        if not all(isinstance(level, Real | np.bool_) for level in levels):
            raise ValueError(
                f"{argument} must hold numbers, or true and false, but it holds text. Say which value counts as 1, as "
                f"in {argument} == {shortened(levels[0])!r}."
            )
        numbers = np.array(levels, np.float64)[column.values]
    elif column.kind == NUMBER:
        numbers = column.values.astype(np.float64)
    else:
        raise ValueError(f"{argument} must hold numbers, or true and false, and not dates or times. Convert it.")
    if np.abs(numbers).max() > LARGEST_TARGET:
        raise ValueError(f"{argument} is infinite or beyond {LARGEST_TARGET} in row {np.abs(numbers).argmax()}.")
    return numbers


def check_varies(numbers: np.ndarray, argument: str, weights: np.ndarray | None, groups: np.ndarray | None) -> None:
    """Each of two arms needs enough rows and groups. Of more values, so do those that differ from the commonest."""
    rows = slice(None) if weights is None else weights > 0
    among, numbers = " among the rows that have weight" * (weights is not None), numbers[rows]
    values, sizes = np.unique(numbers, return_counts=True)
    if len(values) == 1:
        raise ValueError(
            f"{argument} is constant{among}: it is {values[0]:g} in {counted(len(numbers), 'sample')}, so there is "
            "nothing to compare."
        )
    usual = values[sizes.argmax()]
    arms = {f"{value:g}": numbers == value for value in values} if len(values) == 2 else {}
    for value, arm in (arms or {f"other than {usual:g}": numbers != usual}).items():
        needs = [(int(arm.sum()), _FEWEST_ROWS, "row")]
        needs += [] if groups is None else [(len(np.unique(groups[rows][arm])), _FEWEST_GROUPS, "group")]
        for size, least, noun in needs:
            if size < least:
                raise ValueError(
                    f"Too few {noun}s in an arm{among}: {argument} is {value} in only {counted(size, noun)}, and an "
                    f"effect needs at least {least}."
                )


def known_propensities(given: np.ndarray, assigned: Scaled) -> np.ndarray:
    """In the units of what was assigned."""
    if not assigned.is_binary:
        return assigned.like(given).values
    if given.min() < 0 or given.max() > 1:
        raise ValueError(f"propensity is a chance, from 0 to 1, but it runs from {given.min():g} to {given.max():g}.")
    return given
