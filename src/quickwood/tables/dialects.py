"""From bytes to rows: compression, encoding and dialect."""

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from quickwood.extras import require
from quickwood.tables.options import Decision, Option, Options, TableError

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_SAMPLE_BYTES, SAMPLE_ROWS, _LONGEST_CELL = 1 << 16, 200, 1_000_000
# What spreadsheets write. Rarer encodings would only steal guesses from these.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp932", "euc-kr", "gb18030"]
_ENCODINGS += ["big5", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"]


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


def open_bytes(path: Path) -> pa.NativeFile:
    """An open file, so that no library takes the name for a URL or a pattern."""
    stream = pa.OSFile(os.fsencode(path))
    start = stream.read(8)
    stream.seek(0)
    return pa.input_stream(
        stream, next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
    )


def read_lines(path: Path, file: str, encoding: str) -> Iterator[str]:
    """Raises at the very line that is not in the encoding, and not at the block that holds it."""
    codec = "utf-8-sig" if encoding == "utf-8" else encoding
    with io.TextIOWrapper(open_bytes(path), codec, "surrogateescape", newline="") as lines:
        number = 0
        try:
            for number, line in enumerate(lines, 1):  # noqa: B007
                line.encode()
                yield line
        except UnicodeError as error:
            raise TableError(
                f"{file}, line {max(1, number)}: this is not {encoding} text.", Option("encoding")
            ) from error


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


def find_encoding(path: Path, file: str, given: str | None, whole: bool = False) -> str:
    """Judged by the first lines that are not ASCII, at the start of the file or, if `whole`, anywhere in it."""
    if given is None:
        with io.BufferedReader(open_bytes(path)) as stream:
            lines = stream if whole else stream.readlines(_SAMPLE_BYTES)
            sample = b"".join(islice((line for line in lines if not line.isascii() or b"\0" in line), 200))
        if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
            return "utf-8"  # the detector takes longer to load than a small file takes to read
        given = _likeliest_encoding(sample)
        if given is None:
            raise TableError(f"{file} is not text, Parquet or an Excel workbook.")
    try:
        "".encode(given)
    except LookupError:
        raise TableError(f"{file}: {given!r} is not the name of an encoding, as 'utf-8' or 'cp1252' is.") from None
    name = codecs.lookup(given).name
    return "utf-8" if name in ("ascii", "utf-8-sig") else name


def _likeliest_encoding(sample: bytes) -> str | None:
    """A few accents fit many code pages about equally, and then the Western one is the usual one.

    chardet's own first choice reads £5 as Ł5, which would turn a column of prices into categories.
    """
    guesses = require("chardet", "cli").detect_all(sample, ignore_threshold=True, include_encodings=_ENCODINGS)
    close = [guess["encoding"] for guess in guesses if 2 * guess["confidence"] >= guesses[0]["confidence"]]
    return "cp1252" if "Windows-1252" in close and b"\0" not in sample else close[0]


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
