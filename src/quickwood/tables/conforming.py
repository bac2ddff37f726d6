"""Turns one column of each batch into what a fitted model expects there."""

from typing import Any

import pyarrow as pa

from quickwood.tables import dates, numbers
from quickwood.tables.cells import (
    MISSING_IN_TEXT,
    MISSING_IN_VALUES,
    Cells,
    is_ordered,
    n_present,
    nothing,
    replaced,
    tidied,
    without,
)
from quickwood.tables.levels import KnownLevels
from quickwood.tables.options import Options, TableError, shown
from quickwood.tables.sources import Source
from quickwood.tables.spellings import (
    Place,
    Readings,
    date_readings,
    disagreement,
    narrowed,
    number_readings,
    plain_readings,
)
from quickwood.tables.typed import as_text, in_declared_order, kind_by_type, simplified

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
        self.looked_ahead = False
        self.levels = KnownLevels(levels) if n_words else None
        self.markers = set(MISSING_IN_TEXT if n_words else MISSING_IN_VALUES).difference(options.not_na, levels)
        self.markers.update(options.na, [""] if "" not in levels or not source.typed else [])

    def read(self, cells: Cells, offset: int) -> Cells:
        place = Place(self.source, self.name, offset)
        if self.kind == "empty":
            return nothing(cells, pa.float64())
        if self.levels and is_ordered(cells.type):
            return in_declared_order(cells, place, lambda levels: self.read(levels, offset))
        if self.source.typed:
            cells = simplified(cells, place, self.options.na)
            if kind_by_type(cells) == {"instant": "date", "duration": "time"}.get(self.kind, self.kind) != "category":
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
        if readings := plain_readings(cells, self.spellings, self.source.has_points):
            return cells, readings
        cells = replaced(self._cleaned(cells), _TRUTHS)
        return cells, number_readings(cells, self.spellings, self.source.has_points)

    def _values(self, raw: Cells, place: Place) -> Cells:
        cells, readings = self._readings(raw)
        if self.kind == "number":
            place.refuse_odd(cells, next(iter(readings.values())), "is not a number as the model needs here")
        else:
            place.refuse_odd_dates(cells, readings, "is not a date as the model needs here")
        self.spellings = list(readings)
        if disagreement(readings) is not None:
            readings = self._settled(readings)
            place.refuse_ambiguous(cells, readings)
            self.spellings = list(readings)
        values = next(iter(readings.values()))
        if self.kind == "number":
            return numbers.without_values(values, self.options.na)
        if n_present(values) and (values.type.tz is None) != (self.kind == "date"):
            problem = "has a time zone" if self.kind == "date" else "has no time zone"
            raise place.error(cells, cells.is_valid(), f"{problem}, unlike the dates that the model was fitted on")
        return values

    def _settled(self, readings: Readings) -> Readings:
        """Looks ahead in the file, once, for a cell that fits only one spelling, here or else in a like column."""
        peers = [own for own in self.siblings if own.kind == self.kind]
        for raw in () if self.looked_ahead else self.source.batches([own.at for own in peers]):
            for own, column in zip(peers, raw.columns, strict=True):
                column = simplified(column, Place(self.source, own.name), ()) if self.source.typed else column
                if len(own.spellings) > 1 and pa.types.is_string(column.type):
                    own.spellings = list(own._readings(column)[1])
            if len(self.spellings) == 1:
                return narrowed(readings, set(self.spellings))
        for own in peers:
            own.looked_ahead = True
        found = {own.spellings[0] for own in peers if len(own.spellings) == 1}
        return narrowed({spelling: readings[spelling] for spelling in self.spellings}, found)
