"""Chooses between the ways of reading a column of numbers or dates, and never guesses between two that both fit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.support.wording import counted
from quickwood.tables import dates, numbers
from quickwood.tables.cells import Cells, first_true, n_present, n_true
from quickwood.tables.options import Option, TableError, shown
from quickwood.tables.sources import Source

Readings = dict[str, Cells]  # the values under each spelling that is still possible


@dataclass
class Guess:
    """A column's kind, and its values under each spelling that fits."""

    kind: str
    readings: Readings
    cells: Cells
    markers: list[str] = field(default_factory=list)  # those found, and taken as missing
    notes: list[tuple[str, Option]] = field(default_factory=list)


@dataclass(frozen=True)
class Place:
    """A column of a file, from the row `offset` on."""

    source: Source
    name: str
    offset: int = 0

    def error(self, cells: Cells, faulty: Cells, problem: str, *fixes: Option) -> TableError:
        at = first_true(faulty)
        where = f"{self.source.file}, column {shown(self.name)}, row {self.source.row_number(self.offset + at)}"
        return TableError(f"{where}: {shown(cells[at].as_py())} {problem}.", *fixes)

    def refuse_odd(self, cells: Cells, values: Cells, problem: str, *fixes: Option) -> None:
        """Raises if a cell has text but got no value."""
        if values.null_count > cells.null_count:
            odd = pc.and_(cells.is_valid(), values.is_null())
            others = n_true(odd) - 1
            more = f" (and so for {counted(others, 'more cell')})" * (others > 0)
            distinct = pc.unique(cells.filter(odd))
            # A number as a marker would also blank the cells that spell it the other way.
            if len(distinct) <= 3 and not any(n_true(numbers.are_numbers(distinct, mark)) for mark in numbers.MARKS):
                fixes = (Option("na", distinct.to_pylist() if len(distinct) > 1 else distinct[0].as_py()), *fixes)
            raise self.error(cells, odd, problem + more, *fixes)

    def refuse_odd_dates(self, cells: Cells, readings: Readings, problem: str, *fixes: Option) -> None:
        """Offers another format only where one could help: none reads a mixture, or 30 February."""
        values = next(iter(readings.values()))
        if values.null_count > cells.null_count:
            fitting = [own for own in dates.ORDERS if dates.parse_dates(cells, own).null_count == cells.null_count]
            formats = [Option("date_format", own) for own in fitting]
            if not fitting and not n_present(values) and n_true(pc.match_substring_regex(cells, r"\d")):
                formats = [Option("date_format")]
            self.refuse_odd(cells, values, problem, *formats, *fixes)

    def refuse_ambiguous(self, cells: Cells, readings: Readings) -> None:
        if (differ := disagreement(readings)) is not None:
            at = first_true(differ)
            meanings = " or ".join(str(own[at].as_py()).removesuffix(" 00:00:00") for own in readings.values())
            fixes = [
                Option("decimal" if spelling in numbers.MARKS else "date_format", spelling) for spelling in readings
            ]
            raise self.error(cells, differ, f"could be {meanings}", *fixes)


def best_readings(cells: Cells, parse: Callable[[Cells, str], Cells], spellings: Iterable[str]) -> Readings:
    """Those that explain the most cells."""
    readings = {spelling: parse(cells, spelling) for spelling in spellings}
    most = max(map(n_present, readings.values()))
    return {spelling: values for spelling, values in readings.items() if n_present(values) == most}


def plain_readings(cells: Cells, marks: Sequence[str], has_points: bool) -> Readings | None:
    """The common case, in one pass over the text: numbers as a program writes them, with one meaning."""
    mark, values = ".", numbers.plain_numbers(cells)
    if values is None:
        mark, values, has_points = ",", numbers.comma_numbers(cells), False
    if values is None or (pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py()):
        return None
    if not numbers.has_mark(cells):
        return dict.fromkeys(marks, values)
    if mark in marks and (has_points or len(marks) == 1 or not numbers.reads_either_way(cells)):
        return {mark: values}
    return None


def number_readings(cells: Cells, marks: Sequence[str], has_points: bool) -> Readings:
    plain = plain_readings(cells, marks, has_points)
    return plain or best_readings(numbers.in_ascii(cells), numbers.parse_numbers, marks)


def date_readings(cells: Cells, orders: Iterable[str]) -> Readings:
    return best_readings(cells, dates.parse_dates, orders)


def disagreement(readings: Readings) -> Cells | None:
    """The cells whose value depends on the spelling, if there are any."""
    first, *others = readings.values()
    for other in others:
        if other is not first:
            left, right = (
                own if own.type == other.type == first.type else own.cast("float64", safe=False)
                for own in (first, other)
            )
            if n_true(differ := pc.not_equal(left, right)):
                return differ
    return None


def narrowed(readings: Readings, evidence: set[str]) -> Readings:
    """The one spelling that the rest of the file uses, if it is among the readings."""
    shared = evidence.intersection(readings)
    return {spelling: readings[spelling] for spelling in shared} if len(shared) == 1 else readings
