"""Finds where the table starts among the first rows of a sheet or text file, and whether it has a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from quickwood.support.wording import counted
from quickwood.tables.cells import MISSING_IN_VALUES, folded
from quickwood.tables.dialects import Row
from quickwood.tables.options import Decision, Option, Options, shown
from quickwood.tables.repeats import Repeats

_BLANK, _VALUE, _WORD = range(3)
_MOST_REPEATED = 8  # rows above the data that are looked for again
_LOOKS_LIKE_VALUE = re.compile(
    r"[-+\u2212$€£¥(. ]*\d[-+\d.,:/' \u00a0\u202f]*(?:[eET][-+\d:.]+Z?|[%€£)]|[AP]M)?|[-+]?inf(?:inity)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Layout:
    header: Row | None
    start: int  # the number of rows above the data
    width: int
    decisions: list[Decision]
    repeats: Repeats


@dataclass(frozen=True)
class Expected:
    """What a fitted model knows of the file's columns."""

    names: Sequence[str] = ()
    levels: Collection[Any] = ()


def is_blank(row: Row) -> bool:
    return not any(map(str.strip, row))


class _Sample:
    """The first rows, and what their lower part, which is surely data, says of each column."""

    def __init__(self, rows: list[Row], options: Options, levels: Collection[Any]) -> None:
        self.levels = levels
        self.rows = [[cell.strip() for cell in row] for row in rows]
        self.markers = {"", *MISSING_IN_VALUES, *options.na}
        filled = self._without_repeated_names([row for row in self.rows if any(row)])
        self.lower = lower = filled[len(filled) // 2 :][:50]
        self.width = max(Counter(map(len, lower)).items(), key=lambda item: item[::-1])[0]
        self.n_used = len({place for row in lower for place, cell in enumerate(row) if cell})
        self.counts = [Counter(row[place] for row in filled if place < len(row)) for place in range(self.width)]
        sorts = [Counter(self.sort(row[place]) for row in lower if place < len(row)) for place in range(self.width)]
        self.of_values = [place for place, count in enumerate(sorts) if count[_VALUE] > count[_WORD]]
        self.of_words = [place for place, count in enumerate(sorts) if count[_WORD] > count[_VALUE]]

    def _without_repeated_names(self, rows: list[Row]) -> list[Row]:
        """A header that comes again must not pass for levels that do. Its words are in no other row."""
        copies = Counter(map(tuple, rows))
        if len(copies) == len(rows):
            return rows
        counts = Counter(cell for row in copies for cell in set(row))
        alone = {row for row, n in copies.items() if n > 1 and all(counts[cell] == 1 for cell in row if cell)}
        alone = {row for row in alone if _VALUE not in map(self.sort, row)}
        has_values = any(self.sort(cell) == _VALUE for cell in counts)
        if not has_values and not any(len(alone) == 1 < len(row) and len(rows) > 3 * copies[row] for row in alone):
            return rows  # among words only, a rare row of data can look the same
        return [*map(list, alone), *(row for row in rows if tuple(row) not in alone)]

    def sort(self, cell: str) -> int:
        return _BLANK if cell in self.markers else _VALUE if _LOOKS_LIKE_VALUE.fullmatch(cell) else _WORD

    def above_values(self, row: Row) -> Counter[int]:
        """What the row holds in the columns of numbers and dates."""
        return Counter(self.sort(row[place]) for place in self.of_values if place < len(row))

    def n_recurring(self, row: Row) -> int:
        """How many of the row's words come again in their column, as levels do and names do not."""
        cells = ((place, row[place]) for place in self.of_words if place < len(row) and row[place])
        return sum(self.counts[place][cell] > 1 or cell in self.levels for place, cell in cells)

    def is_full(self, row: Row) -> bool:
        """A title or a note fills few cells. pandas and R leave the first name blank."""
        if len(row) < self.n_used and not self.is_header(row):
            return False
        return 2 * sum(map(bool, row)) > self.n_used or (len(row) == self.width == 2 and bool(row[1]))

    def is_header(self, row: Row) -> bool:
        sorts, most_recur = self.above_values(row), 2 * self.n_recurring(row) > len(self.of_words)
        if sorts[_WORD] and sorts[_WORD] >= sorts[_VALUE]:
            return True
        if most_recur or not sorts[_VALUE]:
            is_index = self.of_values == [0] and not row[0] and all(row[1:])  # as pandas and R write one
            return not most_recur and (is_index or not self.of_values)
        # Columns may be named by numbers that rise: positions, years or wavelengths.
        names = self._rising(row)
        if not names or 2 * sum(bool(self._rising(own)) for own in self.lower) > len(self.lower):
            return bool(names and sorts[_WORD])
        counting = names == [names[0] + step for step in range(len(names))] and not 0 < names[0] < 1800
        return bool(sorts[_WORD]) or counting or len(names) >= 10

    def _rising(self, row: Row) -> list[float]:
        """The row's numbers, if each is above the one before."""
        values = [float(cell) for cell in row if re.fullmatch(r"-?\d+(?:\.\d+)?", cell)]
        return values if len(values) > 1 and all(left < right for left, right in pairwise(values)) else []

    def is_below_groups(self, row: Row, above: Row) -> bool:
        """Whether the row has the names, and the one above it the fewer names of their groups, or a long title."""
        sorts = self.above_values(row)
        are_names = sorts[_WORD] > 0 and not sorts[_VALUE] and not self.n_recurring(row)
        return are_names and self.is_full(row) and (_n_distinct(row) > _n_distinct(above) or len(above) > len(row))

    def is_units(self, row: Row) -> bool:
        """Words or dashes above the numbers and nowhere else, unlike a row of data with odd cells."""
        filled = {place: cell for place, cell in enumerate(row) if cell}
        if self.above_values(row)[_VALUE] or any(
            place not in self.of_values and cell != "-" for place, cell in filled.items()
        ):
            return False
        words = [place for place, cell in filled.items() if self.sort(cell) == _WORD]
        if any(self.counts[place][filled[place]] > 1 for place in words):
            return False
        return len(words) > 1 or (len(filled) < self.n_used > 2 and bool(words or "-" in row))

    def is_data(self, row: Row) -> bool:
        sorts = self.above_values(row)
        return len(row) == self.width and not sorts[_WORD] and bool(sorts[_VALUE] or self.n_recurring(row))


def find_layout(rows: list[Row], options: Options, expected: Expected) -> Layout:
    """`rows` are not all blank."""
    sample = _Sample(rows, options, expected.levels)
    filled = [at for at in range(options.skip or 0, len(rows)) if any(sample.rows[at])]
    _add_cell_above_row_names(sample, filled, options)
    top, has_header = _find_top(sample, filled, options, {folded(name) for name in expected.names})
    below, decisions = [at for at in filled if at > top], []
    if (
        has_header
        and below
        and options.skip is None
        and sample.is_below_groups(sample.rows[below[0]], sample.rows[top])
    ):
        top = below.pop(0)
    start = top + has_header
    if has_header and below and sample.is_units(units := sample.rows[below[0]]):
        start = below[0] + 1
        decisions.append(Decision(f"skipped row {start}, of units such as {shown(next(filter(None, units)))}"))
    if above := [at for at in filled if at < top]:
        example = shown(next(filter(None, sample.rows[above[0]])))
        text = f"skipped {counted(top, 'row')} above the table, starting with {example}"
        decisions.insert(0, Decision(text, Option("skip", 0)))
    text = f"row {top + 1} is the header" if has_header else "no header, so the columns are column1, column2, ..."
    decisions.append(Decision(text, Option("header", not has_header)))
    header = sample.rows[top] if has_header else None
    heading = list(filter(any, sample.rows[:start]))[-_MOST_REPEATED:] if header else []
    return Layout(header, start, sample.width, decisions, _repeats(sample, heading, header or [], start))


def _add_cell_above_row_names(sample: _Sample, filled: list[int], options: Options) -> None:
    """R's write.table gives its first column no cell in the header. That column is never blank, nor repeats."""
    rows = sample.rows
    at = next((at for at in filled if len(rows[at]) >= sample.width), 0) - 1
    if options.header is False or at not in filled or len(rows[at]) != sample.width - 1 or not rows[at][-1]:
        return
    below = list(takewhile(rows[at].__ne__, filter(any, rows[at + 1 :])))
    names = {row[0] for row in below}
    is_title = sample.is_header(below[0]) if sample.of_values else sample.width == 2
    is_title |= sample.width == 2 and " " in rows[at][0] and "1" not in names
    if len(names) == len(below) and (len(names) > 1 or "1" in names) and not is_title:
        rows[at] = ["", *rows[at]] if any(row[-1] for row in below) else rows[at]


def _repeats(sample: _Sample, above: list[Row], header: Row, start: int) -> Repeats:
    known, of_values = {",".join(row).casefold() for row in above}, set(sample.of_values)
    data = [row for row in sample.rows[start:] if len(row) == sample.width and ",".join(row).casefold() not in known]

    def is_own(cell: str, place: int) -> bool:
        if place >= sample.width or sample.sort(cell) == _BLANK or (sample.width == 1 and not sample.of_values):
            return False
        if sample.sort(cell) == _VALUE:  # as 0, 1, 2 above fractions
            return cell.isdecimal() and bool(data) and all("." in row[place] for row in data)
        return place in of_values or all(row[place] != cell for row in data)

    return Repeats(above, header, [[place for place, cell in enumerate(row) if is_own(cell, place)] for row in above])


def _n_distinct(row: Row) -> int:
    return len(set(row) - {""})


def _find_top(sample: _Sample, filled: list[int], options: Options, expected: set[str]) -> tuple[int, bool]:
    """The table's first row, and whether it is a header."""
    rows, candidates = sample.rows, filled if options.skip is None else filled[:1]
    if expected and options.header is not False:
        for at in candidates[:30]:
            if 2 * len(expected.intersection(map(folded, rows[at]))) > len(expected):
                return at, True
    full = next((at for at in candidates if sample.is_full(rows[at])), candidates[0])
    if options.header is not False and sample.is_header(rows[full]):
        return full, True
    # A header with many blanks, or data with many, may come before the first full row.
    above = [at for at in candidates if at < full]
    if options.header is not False:
        for at in above:
            if len(rows[at]) == sample.width and sample.above_values(rows[at])[_WORD] and _n_distinct(rows[at]) > 1:
                return at, True
    return next((at for at in above if sample.is_data(rows[at])), full), bool(options.header)
