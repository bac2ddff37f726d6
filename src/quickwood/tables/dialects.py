"""From bytes to rows: compression, encoding and dialect."""

import codecs
import csv
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pyarrow as pa

from quickwood.extras import require
from quickwood.tables.options import Decision, Option, TableError

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}
_SAMPLE_BYTES, SAMPLE_ROWS = 1 << 16, 200
# What spreadsheets write. Rarer encodings would only steal guesses from these.
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp932", "cp949", "gb18030"]
_ENCODINGS += ["big5", "cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256"]


@dataclass(frozen=True)
class Dialect:
    encoding: str = "utf-8"
    delimiter: str = ","
    escape: str | None = None  # other than by doubling the quote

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
    csv.field_size_limit(max(csv.field_size_limit(), 1 << 24))
    rows = csv.reader(lines, delimiter=dialect.delimiter, escapechar=dialect.escape, skipinitialspace=True, strict=True)
    number = 0
    try:
        for number, row in enumerate(rows, 1):  # noqa: B007
            yield row
    except csv.Error as error:
        problem = (
            f"a quoted cell does not end where it should ({error}). Close the quote, or double a quote in the text."
        )
        raise TableError(f"{file}, row {number + 1}: {problem}") from error


def find_encoding(path: Path, file: str, given: str | None, whole: bool = False) -> str:
    """Judged by the first lines that are not ASCII, at the start of the file or, if `whole`, anywhere in it."""
    if given is None:
        with io.BufferedReader(open_bytes(path)) as stream:
            lines = stream if whole else stream.readlines(_SAMPLE_BYTES)
            sample = b"".join(islice((line for line in lines if not line.isascii() or b"\0" in line), 200))
        if b"\0" not in sample and sample.decode(errors="ignore").encode() == sample:
            return "utf-8"  # the detector takes longer to load than a small file takes to read
        given = require("chardet", "cli").detect(sample, include_encodings=_ENCODINGS)["encoding"]
        if given is None:
            raise TableError(f"{file} is not text, Parquet or an Excel workbook.")
    try:
        "".encode(given)
    except LookupError:
        raise TableError(f"{file}: {given!r} is not the name of an encoding, as 'utf-8' or 'cp1252' is.") from None
    name = codecs.lookup(given).name
    return "utf-8" if name in ("ascii", "utf-8-sig") else name


def find_dialect(path: Path, file: str, encoding: str, delimiter: str | None, scratch: Path) -> Dialect:
    """DuckDB sees only a copy of some lines, under a plain name. They are from below any title."""
    filled = (line.rstrip("\r\n") for line in read_lines(path, file, encoding) if line.strip())
    lines = list(islice(filled, SAMPLE_ROWS))
    if not lines:
        raise TableError(f"{file} is empty.")
    if lines[0].lstrip().startswith(('{"', "[{", "<?xml", "<!DOCTYPE", "<html", "%PDF")) or lines[0] in ("{", "["):
        raise TableError(f"{file} starts with {lines[0][:20]!r}, so it is not CSV, Parquet or an Excel workbook.")
    lower, copy = lines[len(lines) // 4 :], scratch / "sample.csv"
    copy.write_text("\n".join(lower) + "\n", "utf-8")
    duckdb = require("duckdb", "cli")
    offline = {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "threads": "1"}
    literal = str(copy).replace("'", "''")
    query = f"""select Delimiter, Escape, len(Columns) from sniff_csv('{literal}',
        all_varchar=true, header=false, quote='"', comment='', ignore_errors=true, strict_mode=false)"""
    with duckdb.connect(config=offline) as connection:
        try:
            found, escape, width = connection.execute(query).fetchone()
        except duckdb.Error:
            found, escape, width = ",", None, 0  # reading the rows will say what is wrong, and where
    if width == 1 and _splits_at_spaces(lines):
        found = " "
    return Dialect(encoding, delimiter or found, "\\" if escape == "\\" else None)


def _splits_at_spaces(lines: list[str]) -> bool:
    """DuckDB does not try the space."""
    widths = [len(row) for row in csv.reader(map(str.strip, lines), delimiter=" ", skipinitialspace=True)]
    return len(set(widths)) == 1 and widths[0] > 1
