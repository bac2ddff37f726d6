"""From lines to rows: what separates the cells, and how they are quoted."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice, takewhile
from pathlib import Path

from quickwood.tables.dates import CLOCK_LIKE, DATE_LIKE
from quickwood.tables.options import Decision, Option, Options, TableError
from quickwood.tables.text import read_lines

Row = list[str]
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
SAMPLE_ROWS, _LONGEST_CELL = 200, 1_000_000
_QUOTED = r'"(?:[^"]|"")*+"'
_QUOTED_OR_TAB = re.compile(rf"(?<!\S)({_QUOTED})|\t")
_QUOTED_OR_TIME = re.compile(rf"(?<!\S)(?:({_QUOTED})|\d{{4}}-\d\d-\d\d \d\d:\d\d:[\d.]+(?!\S))")
_NUMBER = r"[-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_ONE_VALUE = re.compile(rf"-?\d{{1,3}}(?: \d{{3}})+(?:[.,]\d+)?|{DATE_LIKE}|{CLOCK_LIKE}", re.IGNORECASE)
_SEVERAL_VALUES = re.compile(rf'^{_NUMBER}(?: {_NUMBER})+$|\S  +\S|\S "')


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    delimiter: str = ","
    in_runs: bool = False  # whether any run of spaces and tabs is one separator
    has_bare_times: bool = False  # whether the space between a date and its time, without quotes, is none

    def decisions(self) -> list[Decision]:
        separators = _DELIMITER_NAMES.get(self.delimiter, repr(self.delimiter))
        return [
            Decision(f"encoded as {self.encoding}", Option("encoding")),
            Decision(f"separated by {separators}", Option("delimiter")),
        ]


def read_rows(path: Path, file: str, dialect: Dialect) -> Iterator[Row]:
    """Slower than Arrow, but it takes rows of any length and notices a stray quote."""
    lines = read_lines(path, file, dialect.encoding)
    lines = map(_with_quoted_times, lines) if dialect.has_bare_times else lines
    rows = _rows(lines, dialect.delimiter, dialect.in_runs, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        where = f"{file}, row {number + 1}"
        if "limit" in str(error):
            problem = f"a cell is longer than {csv.field_size_limit():,} characters, or its quote is never closed."
            raise TableError(f"{where}: {problem}") from error
        problem = f"a quoted cell does not end where it should ({error})."
        advice = "Put the whole cell in quotes, and double each quote inside it."
        if not number:
            raise TableError(
                f"{where}: {problem} {advice} Or the cells have another separator.", Option("delimiter")
            ) from error
        raise TableError(f"{where}: {problem} {advice}") from error


def _rows(lines: Iterable[str], delimiter: str, in_runs: bool = False, strict: bool = False) -> Iterator[Row]:
    between = re.escape(" \t" if in_runs else delimiter)
    well_quoted = re.compile(rf'(?: *(?:{_QUOTED}|[^"{between}]*+)(?:[{between}]|\s*$))*+').fullmatch

    def standard(line: str) -> str:
        if '\\"' in line and not well_quoted(line) and well_quoted(doubled := line.replace('\\"', '""')):
            line = doubled  # R's write.table puts a backslash before a quote in text, but not before a backslash
        if in_runs:
            line = line.strip(" \t\r\n") + "\n"
            if "\t" in line:
                line = _QUOTED_OR_TAB.sub(lambda own: own[1] or " ", line) if '"' in line else line.replace("\t", " ")
        return line

    lines = (standard(line) if in_runs or "\\" in line else line for line in lines)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=in_runs or delimiter != " ", strict=strict)


def _with_quoted_times(line: str) -> str:
    return _QUOTED_OR_TIME.sub(lambda own: own[1] or f'"{own[0]}"', line)


def find_dialect(path: Path, file: str, encoding: str, options: Options) -> Dialect:
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
    below = islice(read_lines(path, file, encoding), options.skip, None)
    lines = list(islice(filter(str.strip, below), SAMPLE_ROWS // 2))
    if not lines:
        raise TableError(f"{file} is empty{f' below row {options.skip}' if options.skip else ''}.")
    if re.match(r'\s*(?:\[?\{"|[\[{]\s*$|<\?xml|<!doctype|<html|%PDF)', lines[0], re.IGNORECASE):
        raise TableError(f"{file} starts with {lines[0][:20]!r}, so it is not CSV, Parquet or an Excel workbook.")
    timed = lines
    if re.match(f'{_QUOTED} "', lines[0]) and _evenness(_split(lines, " ")) < 1:  # R quotes its names, but not times
        timed = list(map(_with_quoted_times, lines))
        timed = timed if _is_even(_split(timed, " "), timed) else lines
    delimiter = options.delimiter or _likeliest_delimiter(timed)
    return Dialect(encoding, delimiter, delimiter == " " and not _has_single_spaces(timed), timed != lines)


def _split(lines: list[str], delimiter: str, in_runs: bool = False) -> list[Row]:
    try:
        return list(_rows(lines, delimiter, in_runs))
    except csv.Error:
        return [[]]


def _evenness(rows: list[Row]) -> float:
    """The share of rows with the usual number of cells, if that is more than one."""
    widths = [len(row) for at, row in enumerate(rows) if not at or row != rows[0]]
    ((usual, _),) = Counter(widths[len(widths) // 2 :]).most_common(1)
    return widths.count(usual) / len(widths) if usual > 1 else 0


def _likeliest_delimiter(lines: list[str]) -> str:
    """The one that splits the most rows evenly. The comma loses ties, because it is also common in cells.

    The sniffers of DuckDB, CleverCSV and Python take `1,5;2,5` or `Lee, K;Ng, A` for commas, without an error.
    """
    if "," not in lines[0] and all(re.fullmatch(r"-?\d+(?:,\d+)?\s*", line) for line in lines if line != lines[0]):
        return ";"  # one column, perhaps with decimal commas
    between_names = re.match(rf'{_QUOTED}([!#-/:-@\\^`~])"', lines[0])
    splits = {own: _split(lines, own) for own in (between_names[1] if between_names else "") + "\t;|,"}
    best = max(splits, key=lambda own: _evenness(splits[own]))
    if not _evenness(splits[best]):
        return " " if _is_spaced(lines) else ","
    if not any(" " in line or "\t\t" in line for line in lines):
        return best
    top = next(at for at, line in enumerate(lines) if best in line)
    lines = lines if re.search(r"\d", lines[top]) else lines[top:]  # a title above the header says nothing
    return " " if _spaces_do_better(lines, best) else best


def _spaces_do_better(lines: list[str], rival: str) -> bool:
    """As where a tab stands for some of the spaces, or commas are only decimal ones."""
    rows, spaced, text = _split(lines, rival), _split(lines, " ", in_runs=True), "".join(lines)
    for cell in (cell for row in spaced for cell in row if rival in cell):
        if not re.fullmatch(r"-?\d+,\d+(?:e[-+]\d+)?", cell) and f'"{cell}"' not in text:
            return False
    if _evenness(rows) < 1:
        return _is_even(spaced, lines) or _has_single_spaces(lines)
    cells = [cell.strip() for row in rows[1:] for cell in row if " " in cell.strip() and f'"{cell}"' not in text]
    return _evenness(spaced) == 1 and bool(cells) and all(map(_holds_several, cells))


def _holds_several(cell: str) -> bool:
    return bool(_SEVERAL_VALUES.search(cell)) and not _ONE_VALUE.fullmatch(cell)


def _is_spaced(lines: list[str]) -> bool:
    """Whether spaces separate columns, and not the words of a single one. Numbers and quotes tell."""
    if all(_ONE_VALUE.fullmatch(line.strip()) for line in lines[1:] or lines) and len(lines[0].split()) < 2:
        return False
    rows, words = _split(lines, " ", in_runs=True), " ".join(lines).split()
    n_telling = sum(bool(re.fullmatch(rf'{_NUMBER}|".*|.*"', word)) for word in words)
    if _is_even(rows, lines) or _has_single_spaces(lines):
        return n_telling > 0
    return _evenness(rows) >= 0.5 and 2 * n_telling > len(words)  # below a title, or with a faulty row


def _is_even(rows: list[Row], lines: list[str]) -> bool:
    """Whether all rows have one width, but for a header that has no cell above R's row names."""
    header, below = rows[0], [row for row in rows if row != rows[0]]
    if not below or any(len(row) != len(header) + 1 for row in below):
        return _evenness(rows) == 1
    names = [row[0] for row in takewhile(header.__ne__, rows[1:])]
    has_numbers = any(re.fullmatch(_NUMBER, cell) for row in below for cell in row[1:])
    return len(set(names)) == len(names) and (lines[0].startswith('"') or below[0][0] == "1" or has_numbers)


def _has_single_spaces(lines: list[str]) -> bool:
    """Whether two spaces have an empty cell between them, as where R writes missing values as nothing."""
    single, runs = _split(lines, " "), _split(lines, " ", in_runs=True)
    if any("\t" in line for line in lines) or not _is_even(single, lines):
        return False
    return not _is_even(runs, lines) or (single == runs and lines[0].startswith('"'))
