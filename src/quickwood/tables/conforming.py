"""Turns one column of each batch into what a fitted model expects there."""

from collections import Counter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import dates, numbers
from quickwood.tables.cells import (
    MISSING_IN_TEXT,
    MISSING_IN_VALUES,
    Cells,
    folded,
    n_present,
    nothing,
    replaced,
    tidied,
    tidied_text,
    without,
)
from quickwood.tables.options import Option, Options, TableError, shown
from quickwood.tables.sources import Source
from quickwood.tables.spellings import (
    Place,
    Readings,
    date_readings,
    disagreement,
    file_marks,
    narrowed,
    number_readings,
    plain_readings,
)
from quickwood.tables.typed import as_text, kind_of, simplified

_TRUTHS = {
    spelled: digit for word, digit in (("true", "1"), ("false", "0")) for spelled in (word, word.title(), word.upper())
}
_TYPES = {"number": pa.float64(), "date": dates.NAIVE, "instant": dates.ZONED, "duration": dates.CLOCK}


class ColumnReader:
    """Holds a column to one spelling of its numbers or dates from the first batch to the last."""

    def __init__(
        self, source: Source, at: int, kind: str, levels: list[Any], options: Options, siblings: list["ColumnReader"]
    ) -> None:
        self.source, self.at, self.options, self.siblings = source, at, options, siblings
        self.name, n_words = source.names[at], sum(isinstance(level, str) for level in levels)
        if 0 < n_words < len(levels):
            raise TableError(f"The model's levels of {shown(self.name)} mix text and numbers, which a file cannot.")
        self.kind = "number" if levels and not n_words else kind
        given, usual = (
            (options.decimal, numbers.MARKS) if self.kind == "number" else (options.date_format, dates.ORDERS)
        )
        self.spellings = [given] if given else list(usual)
        self.levels = _Levels(levels) if n_words else None
        self.markers = set(MISSING_IN_TEXT if n_words else MISSING_IN_VALUES).difference(options.not_na, levels)
        self.markers.update(options.na, [""] if "" not in levels or not source.typed else [])

    def read(self, cells: Cells, offset: int) -> Cells:
        place = Place(self.source, self.name, offset)
        if self.kind == "empty":
            return nothing(cells, pa.float64())
        if self.source.typed:
            cells = simplified(cells, place, self.options.na)
            if kind_of(cells) == {"instant": "date", "duration": "time"}.get(self.kind, self.kind) != "category":
                return cells
            cells = as_text(cells, place)
        if self.levels:
            return without(self.levels.matched(cells), self.markers)[0]
        if not n_present(cells):
            return nothing(cells, _TYPES[self.kind])
        if self.kind == "duration":
            cells = self._cleaned(cells)
            place.refuse_odd(cells, values := dates.parse_clocks(cells), "is not a time, which the model needs here")
            return values
        return self._values(cells, place)

    def _cleaned(self, cells: Cells) -> Cells:
        return without(tidied(cells), self.markers)[0]

    def _readings(self, cells: Cells) -> tuple[Cells, Readings]:
        if self.kind != "number":
            cells = self._cleaned(cells)
            return cells, date_readings(cells, self.spellings)
        if not self.options.na and (readings := plain_readings(cells, self.spellings)):
            return cells, readings
        cells = replaced(self._cleaned(cells), _TRUTHS)
        return cells, number_readings(cells, self.spellings)

    def _values(self, raw: Cells, place: Place) -> Cells:
        cells, readings = self._readings(raw)
        wanted = "a number" if self.kind == "number" else "a date"
        fixes = [] if self.kind == "number" else [Option("date_format")]
        place.refuse_odd(cells, next(iter(readings.values())), f"is not {wanted} as the model needs here", *fixes)
        self.spellings = list(readings)
        if disagreement(readings) is not None:
            readings = self._settled(cells, readings)
            place.refuse_ambiguous(cells, readings)
            self.spellings = list(readings)
        values = next(iter(readings.values()))
        if self.kind != "number" and n_present(values) and (values.type.tz is None) != (self.kind == "date"):
            problem = "has a time zone" if self.kind == "date" else "has no time zone"
            raise place.error(cells, cells.is_valid(), f"{problem}, unlike the dates that the model was fitted on")
        return values

    def _settled(self, cells: Cells, readings: Readings) -> Readings:
        """Looks through the file, no further than it must, for a cell that only one of the spellings fits."""
        is_number = self.kind == "number"
        peers = [own for own in self.siblings if not own.levels and own.kind == self.kind]
        for raw in self.source.batches([own.at for own in peers]):
            for own, column in zip(peers, raw.columns, strict=True):
                if len(own.spellings) > 1 and pa.types.is_string(column.type):
                    own.spellings = list(own._readings(column)[1])
            if len(self.spellings) == 1:
                return narrowed(readings, set(self.spellings))
        found = {own.spellings[0] for own in peers if len(own.spellings) == 1}
        readings = {spelling: readings[spelling] for spelling in self.spellings}
        return narrowed(readings, file_marks(self.source, found, cells) if is_number else found)


class _Levels:
    """Finds the known level that a cell spells in another letter case, with outer spaces, or as an equal number."""

    def __init__(self, levels: list[str]) -> None:
        self.known, keys = set(levels), list(map(_level_key, levels))
        counts = Counter(keys)
        self.alike = {key: level for key, level in zip(keys, levels, strict=True) if counts[key] == 1}

    def matched(self, cells: Cells) -> Cells:
        strangers = [text for text in pc.unique(cells).drop_null().to_pylist() if text not in self.known]
        found = {}
        for text, tidy in zip(strangers, map(tidied_text, strangers), strict=True):
            level = tidy if tidy in self.known else self.alike.get(_level_key(tidy), tidy)
            if level != text:
                found[text] = level
        return replaced(cells, found)


def _level_key(text: str) -> str:
    """A spreadsheet saves the code 007 as 7, and pandas as 7.0."""
    key = folded(text)
    digits = key.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else key
