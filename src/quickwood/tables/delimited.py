"""Reads the cells of a CSV file as text.

Arrow reads a regular file directly. One that it refuses or might misread (rows of unequal length, line breaks in
cells, spaces before quotes) is first copied row by row to a regular one, which also finds the row that is at fault.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from quickwood.tables.dialects import SAMPLE_ROWS, Dialect, find_dialect, read_rows
from quickwood.tables.layout import Expected, Row, find_layout, is_blank
from quickwood.tables.names import distinct_names
from quickwood.tables.options import Decision, Options, TableError, no_rows, shown
from quickwood.tables.text import find_encoding, open_bytes, read_lines
from quickwood.wording import counted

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
        skip = options.skip or 0
        head = list(islice(self._rows(), skip + SAMPLE_ROWS))
        if all(map(is_blank, head[skip:])):
            raise TableError(f"{file} is empty{f' below row {skip}' if skip else ''}.")
        self._layout = find_layout(head, options, expected)
        has_commas = any("," in cell and _COMMA_DECIMAL.fullmatch(cell) for row in head for cell in row)
        self.has_points = of_workbook is not None or (self._dialect.delimiter in ", " and not has_commas)
        header = self._layout.header or []
        header = header[: max((place + 1 for place, name in enumerate(header) if name), default=0)]
        if header and len(header) == self._layout.width - 1 and self._has_row_names(head):
            header = ["", *header]
        header += [""] * (self._layout.width - len(header))
        self.names, self.named = distinct_names(header), list(map(bool, header))
        self._block_bytes = max(_BLOCK_BYTES, 1024 * len(header))
        lines = list(islice(read_lines(path, file, self._dialect.encoding), len(head)))
        if self._dialect.delimiter == " " or any(self._dialect.delimiter + ' "' in line for line in lines):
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
        return [*(self._of_workbook or self._dialect.decisions()), *self._layout.decisions]

    def _has_row_names(self, head: list[Row]) -> bool:
        """R's write.table gives its first column no cell in the header. That column is never blank, nor repeats."""
        rows = [row for row in head[self._layout.start :] if not is_blank(row)]
        short = len(self._layout.header or ()) == self._layout.width - 1
        if short and any(row[-1].strip() for row in rows):
            if len({row[0] for row in rows}) < len(rows) or len(rows) < 2:
                raise self._unequal(self._layout.start + 1, rows[0], self._layout.width - 1)
            return True
        return False

    def _rows(self) -> Iterator[Row]:
        return read_rows(self._path, self.file, self._dialect)

    def _data_rows(self) -> Iterator[tuple[int, Row]]:
        """With their numbers. A blank line is no row, except in a table of one column."""
        for number, row in islice(enumerate(self._rows(), 1), self._layout.start, None):
            if len(row) > 1 or len(self.names) == 1 or not is_blank(row):
                yield number, row

    def row_number(self, index: int) -> int:
        return next(islice(self._data_rows(), index, None))[0]

    def _unequal(self, number: int, row: Row, width: int) -> TableError:
        start = shown(self._dialect.delimiter.join(row))
        return TableError(
            f"{self.file}, row {number}: {start} has {counted(len(row), 'cell')}, but the table has {width} columns."
        )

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

    def read(self) -> pa.Table:
        places = list(range(len(self.names)))
        if not self._copy.exists():
            try:
                return _checked(pa.csv.read_csv(**self._arguments(places)))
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
                    yield _checked(pa.Table.from_batches([batch])).select(places)
                    done += len(batch)
                return
            except pa.ArrowInvalid:
                self._make_regular()
        for batch in pa.csv.open_csv(**self._arguments(places)) if self._copy.stat().st_size else ():
            if len(batch) > done:
                yield pa.Table.from_batches([batch[done:]])
            done = max(0, done - len(batch))


def _checked(table: pa.Table) -> pa.Table:
    """Arrow lets a quote that is never closed swallow the rows below it, which leaves a line break in a cell."""
    for column in table.columns:
        for chunk in column.chunks:
            text = np.frombuffer(chunk.buffers()[2] or b"", np.uint8)
            if text.min(initial=255) <= ord("\r") and pc.any(pc.match_substring_regex(chunk, "[\r\n]")).as_py():
                raise pa.ArrowInvalid("a line break in a cell")
    return table
