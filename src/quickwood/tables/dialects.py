"""From lines to rows: what separates the cells, and how they are quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from quickwood.tables.options import Decision, Option, Options, TableError
from quickwood.tables.text import read_lines

_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
SAMPLE_ROWS, _LONGEST_CELL = 200, 1_000_000


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    delimiter: str = ","

    def decisions(self) -> list[Decision]:
        separators = _DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))
        return [
            Decision(f"encoded as {self.encoding}", Option("encoding")),
            Decision(f"separated by {separators}", Option("delimiter")),
        ]


def read_rows(path: Path, file: str, dialect: Dialect) -> Iterator[list[str]]:
    """Slower than Arrow, but it takes rows of any length and notices a stray quote."""
    lines = read_lines(path, file, dialect.encoding)
    if dialect.delimiter == " ":
        lines = (line.strip(" \r\n") + "\n" for line in lines)
    rows = csv.reader(lines, delimiter=dialect.delimiter, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        problem = (
            f"a quoted cell does not end where it should ({error}). Close the quote, or double a quote in the text."
        )
        if "limit" in str(error):
            problem = f"a cell is longer than {csv.field_size_limit():,} characters, or its quote is never closed."
        raise TableError(f"{file}, row {number + 1}: {problem}") from error


def find_dialect(path: Path, file: str, encoding: str, options: Options) -> Dialect:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    below = islice(read_lines(path, file, encoding), options.skip, None)
    lines = list(islice(filter(str.strip, below), SAMPLE_ROWS // 2))
    if not lines:
        raise TableError(f"{file} is empty{f' below row {options.skip}' if options.skip else ''}.")
    if re.match(r'\s*(?:\[?\{"|[\[{]\s*$|<\?xml|<!doctype|<html|%PDF)', lines[0], re.IGNORECASE):
        raise TableError(f"{file} starts with {lines[0][:20]!r}, so it is not CSV, Parquet or an Excel workbook.")
    return Dialect(encoding, options.delimiter or _likeliest_delimiter(lines))


def _likeliest_delimiter(lines: list[str]) -> str:
    """The one that splits the most rows evenly. The comma loses ties, because it is also common in cells.

    The sniffers of DuckDB, CleverCSV and Python take `1,5;2,5` or `Lee, K;Ng, A` for commas, without an error.
    """

    def evenness(delimiter: str) -> float:
        try:
            rows = csv.reader((line.strip(" \r\n") for line in lines), delimiter=delimiter, skipinitialspace=True)
            widths = list(map(len, rows))
        except csv.Error:
            return 0
        ((usual, _),) = Counter(widths[len(widths) // 2 :]).most_common(1)
        return widths.count(usual) / len(widths) if usual > 1 else 0

    if "," not in lines[0] and all(re.fullmatch(r"-?\d+(?:,\d+)?\s*", line) for line in lines[1:]):
        return ";"  # one column, perhaps with decimal commas
    best = max("\t;|,", key=evenness)
    if evenness(best):
        return best
    return " " if evenness(" ") == 1 and re.search(r"(?:^| )-?[\d.]+\s", "".join(lines)) else ","
