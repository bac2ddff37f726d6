"""Reads the cells of a CSV file as text.

Arrow reads a regular file directly. One that it refuses or might misread (rows of unequal length, line breaks in
cells, spaces before quotes, a header that comes again) is first copied row by row to a regular one, which also finds
the row that is at fault.
"""

import csv
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from quickwood.support.wording import counted
from quickwood.tables.dialects import SAMPLE_ROWS, Dialect, Row, find_dialect, read_rows
from quickwood.tables.layout import Expected, find_layout, is_blank
from quickwood.tables.names import distinct_names
from quickwood.tables.options import Decision, Option, Options, TableError, no_rows, shown
from quickwood.tables.text import find_encoding, open_bytes, read_lines

_BLOCK_BYTES = 1 << 22
_COMMA_DECIMAL = re.compile(r"-?[\d.]+,(?:\d\d?|\d{4,})|-?0,\d+")


class DelimitedSource:
    typed = False

    def __init__(
        self,
        path: Path,
        file: str,
        options: Options,
        scratch: Path,
        expected: Expected,
        of_workbook: list[Decision] | None = None,
    ) -> None:
        self.file, self._path, self._in_utf8, self._options = file, path, path, options
        self._of_workbook, self._dialect, self._copy = of_workbook, Dialect(), scratch / "regular.csv"
        if of_workbook is None:
            encoding = find_encoding(path, file, options.encoding)
            self._dialect = find_dialect(path, file, encoding, options)
        skip, self._n_repeats = options.skip or 0, 0
        head = list(islice(self._rows(), skip + SAMPLE_ROWS))
        if all(map(is_blank, head[skip:])):
            raise TableError(f"{file} is empty{f' below row {skip}' if skip else ''}.")
        self._layout = find_layout(head, options, expected)
        has_commas = any("," in cell and _COMMA_DECIMAL.fullmatch(cell) for row in head for cell in row)
        self.has_points = of_workbook is not None or (self._dialect.delimiter in ", " and not has_commas)
        header, width = self._layout.header or [], self._layout.width
        if 0 < len(header) == width - 1:  # no row names, so the rows must just end with a separator
            for number, row in islice(enumerate(head, 1), self._layout.start, None):
                if not is_blank(row[len(header) :]):
                    raise self._unequal(number, row, len(header))
        header = header[: max((place + 1 for place, name in enumerate(header) if name), default=0)]
        header += [""] * (width - len(header))
        self.names, self.named = distinct_names(header), list(map(bool, header))
        self._block_bytes = max(_BLOCK_BYTES, 1024 * len(header))
        lines = list(islice(read_lines(path, file, self._dialect.encoding), len(head)))
        if (
            self._dialect.in_runs
            or self._dialect.has_bare_times
            or any(self._dialect.delimiter + ' "' in line for line in lines)
        ):
            self._make_regular()
        elif any("\n" in cell or "\r" in cell for row in head[: self._layout.start] for cell in row):
            self._make_regular()  # Arrow counts the rows to skip as lines
        elif self._dialect.encoding != "utf-8":
            # Arrow can decode too, but calls Python from its own thread, and then an early exit hangs.
            self._in_utf8 = scratch / "decoded.csv"
            with self._in_utf8.open("w", encoding="utf-8", newline="") as text:
                text.writelines(read_lines(path, file, self._dialect.encoding))

    @property
    def decisions(self) -> list[Decision]:
        repeats = [Decision(f"skipped {counted(self._n_repeats, 'row')} where the header comes again")]
        own = [*self._layout.decisions, *repeats * bool(self._n_repeats)]
        return [*(self._of_workbook or self._dialect.decisions()), *own]

    def _rows(self) -> Iterator[Row]:
        return read_rows(self._path, self.file, self._dialect)

    def _data_rows(self) -> Iterator[tuple[int, Row]]:
        """With their numbers. A blank line is no row, except in a table of one column."""
        repeats, n_repeats = self._layout.repeats, 0
        for number, row in islice(enumerate(self._rows(), 1), self._layout.start, None):
            if repeats.may_be(row):
                if repeats.is_repeat(row):
                    n_repeats += 1
                    continue
                if repeats.is_other_header(row):
                    problem = "is a second header, unlike the first. Give both parts the same columns, in one order."
                    raise TableError(f"{self.file}, row {number}: {self._shown(row)} {problem}")
            if len(row) > 1 or len(self.names) == 1 or not is_blank(row):
                yield number, row
        self._n_repeats = n_repeats

    def row_number(self, index: int) -> int:
        return next(islice(self._data_rows(), index, None))[0]

    def _shown(self, row: Row) -> str:
        return shown(self._dialect.delimiter.join(row))

    def _unequal(self, number: int, row: Row, width: int) -> TableError:
        problem = f"{self._shown(row)} has {counted(len(row), 'cell')}, but the table has {width} columns."
        is_spaced = self._dialect.delimiter == "\t" and len(" ".join(row).split()) == width
        return TableError(f"{self.file}, row {number}: {problem}", *[Option("delimiter", " ")] * is_spaced)

    def _make_regular(self) -> None:
        if self._of_workbook is None and self._dialect.encoding == "utf-8":  # the start of it may be plain ASCII
            encoding = find_encoding(self._path, self.file, self._options.encoding, whole=True)
            self._dialect = replace(self._dialect, encoding=encoding)
        width = len(self.names)
        # A separator at the end of a line may come and go. Any other difference would put cells in the wrong columns.
        fewest = max((place + 1 for place, named in enumerate(self.named) if named), default=width)
        with self._copy.open("w", encoding="utf-8", newline="") as text:
            writer = csv.writer(text)
            for number, row in self._data_rows():
                if len(row) != width:
                    if not is_blank(row[width:] if len(row) >= fewest else row):
                        raise self._unequal(number, row, width)
                    row = row[:width] + [""] * (width - len(row))
                writer.writerow(row)

    def _arguments(self, places: list[int]) -> dict[str, Any]:
        regular = self._copy.exists()
        return {
            "input_file": open_bytes(self._copy if regular else self._in_utf8),
            "read_options": pa.csv.ReadOptions(
                column_names=self.names, skip_rows=0 if regular else self._layout.start, block_size=self._block_bytes
            ),
            "parse_options": pa.csv.ParseOptions(
                delimiter="," if regular else self._dialect.delimiter,
                newlines_in_values=regular,
                ignore_empty_lines=len(self.names) > 1,
            ),
            "convert_options": pa.csv.ConvertOptions(
                column_types=dict.fromkeys(self.names, pa.string()),
                include_columns=[self.names[place] for place in places],
                null_values=[""],
                strings_can_be_null=True,
            ),
        }

    def read(self, unwanted: Collection[int]) -> pa.Table:
        places = list(range(len(self.names)))
        if not self._copy.exists():
            try:
                return self._checked(pa.csv.read_csv(**self._arguments(places)))
            except pa.ArrowInvalid:
                self._make_regular()
        if not self._copy.stat().st_size:
            raise no_rows(self.file)
        return pa.csv.read_csv(**self._arguments(places))

    def batches(self, places: list[int]) -> Iterator[pa.Table]:
        done = 0
        if not self._copy.exists():
            try:
                for batch in pa.csv.open_csv(**self._arguments(list(range(len(self.names))))):
                    yield self._checked(pa.Table.from_batches([batch])).select(places)
                    done += len(batch)
                return
            except pa.ArrowInvalid:
                self._make_regular()
        for batch in pa.csv.open_csv(**self._arguments(places)) if self._copy.stat().st_size else ():
            if len(batch) > done:
                yield pa.Table.from_batches([batch[done:]])
            done = max(0, done - len(batch))

    def _checked(self, table: pa.Table) -> pa.Table:
        if self._layout.repeats.may_be_in(table) or any(_is_misquoted(own) for cells in table for own in cells.chunks):
            raise pa.ArrowInvalid("an irregular file")
        return table


def _is_misquoted(cells: pa.Array) -> bool:
    """Arrow takes no notice of a quote that is never closed, or of a backslash before one. Both leave traces."""
    text = np.frombuffer(cells.buffers()[2] or b"", np.uint8)
    least = text.min(initial=255)
    is_suspect = least <= ord("\r") or (least <= ord('"') and (text == ord('"')).any())
    return bool(is_suspect) and pc.any(pc.match_substring_regex(cells, r'[\r\n]|\\.*"')).as_py()
