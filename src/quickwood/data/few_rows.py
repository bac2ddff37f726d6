"""Encodes a few rows cell by cell, which is far quicker than making a column of each.

It is only a shortcut. Whatever needs a warning, an error or more than a float64 is left to `Schema`.
"""

from collections.abc import Callable, Iterable
from functools import partial
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.data.calendar import parts_of_moment, zone_named
from quickwood.data.columns import CATEGORY, EMPTY, NUMBER, spelled_number
from quickwood.data.matrix import EXACT_IN_FLOAT64
from quickwood.data.times import nanoseconds_of

if TYPE_CHECKING:
    from quickwood.data.schema import Schema

_FLOATS, _INTEGERS = (float, np.float32), {int, bool, np.int64}


class FewRows:
    def __init__(self, schema: "Schema") -> None:
        self._readers = [_reader(schema, feature) for feature in range(schema.n_features)]
        self._calendars = [(feature, zone_named(zone)) for feature, zone in schema.calendars.items()]

    def encode(self, rows: Iterable[Iterable[Any]]) -> np.ndarray | None:
        """Rows of the features in order, as the matrix's values. None if any cell needs the long way."""
        encoded = []
        try:
            for row in rows:
                cells = [
                    cell if read is _number and type(cell) is float else read(cell)
                    for read, cell in zip(self._readers, row, strict=True)
                ]
                for feature, zone in self._calendars:
                    cells += parts_of_moment(cells[feature], zone)
                encoded.append(cells)
        except (KeyError, TypeError, ValueError, OverflowError):
            return None
        return np.array(encoded, np.float64)


def _reader(schema: "Schema", feature: int) -> Callable[[Any], float]:
    kind = schema.kinds.get(feature, NUMBER)
    if kind == CATEGORY:
        return _level_reader(schema.codes[feature], True not in schema.text_or_not(feature))
    if kind in (NUMBER, EMPTY):
        return _number if kind == NUMBER else _nothing
    return _only_a_gap if feature in schema.in_nanoseconds else partial(_microseconds, kind)


def _number(cell: Any) -> float:
    if type(cell) is str and type(cell := spelled_number(cell)) is float:
        return cell
    if abs(cell) <= EXACT_IN_FLOAT64 if type(cell) in _INTEGERS else isinstance(cell, _FLOATS):
        return cell
    return _only_a_gap(cell)


def _level_reader(codes: dict[Any, int], are_numbers: bool) -> Callable[[Any], float]:
    def read(cell: Any) -> float:
        if are_numbers and type(cell) is str:
            cell = spelled_number(cell)
        return nan if cell is None or cell != cell else codes[cell]

    return read


def _microseconds(kind: str, cell: Any) -> float:
    if (count := nanoseconds_of(cell, kind)) is None:
        return nan
    whole, finer = divmod(count, 1000)
    return _number(whole) + finer / 1000


def _nothing(cell: Any) -> float:
    return nan


def _only_a_gap(cell: Any) -> float:
    if cell is None or cell != cell:
        return nan
    raise ValueError
