"""Opens a file of any supported format as a `Source` of raw columns."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Protocol

import pyarrow as pa

from quickwood.tables.delimited import DelimitedSource
from quickwood.tables.layout import Expected
from quickwood.tables.names import distinct_names
from quickwood.tables.options import Decision, Options, TableError
from quickwood.tables.workbooks import copy_sheet

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BATCH_CELLS = 1 << 21


class Source(Protocol):
    file: str  # for messages
    names: list[str]
    named: list[bool]  # whether the file itself gave the name
    typed: bool  # whether the format has types. If not, every cell is text, and an empty one is null.
    has_points: bool  # whether the format leaves no doubt that the point of 1.234 is a decimal one

    @property
    def decisions(self) -> list[Decision]: ...

    def read(self) -> pa.Table: ...

    def batches(self, places: list[int]) -> Iterator[pa.Table]: ...

    def row_number(self, index: int) -> int:
        """The number that a person would see beside this row of data."""


class ParquetSource:
    typed = True
    has_points = True

    def __init__(self, path: Path, file: str) -> None:
        import pyarrow.parquet

        # An open file, because Arrow would take some names for URLs.
        self._parquet = pyarrow.parquet.ParquetFile(pa.OSFile(os.fsencode(path)), buffer_size=1 << 20, pre_buffer=False)
        self._stored = self._parquet.schema_arrow.names
        self.file, self.names = file, distinct_names(self._stored)
        self.named = [not name.startswith("__index_level_") for name in self.names]
        self.decisions = [Decision("Parquet, so the columns keep their types")]

    def read(self) -> pa.Table:
        return self._parquet.read().rename_columns(self.names)

    def batches(self, places: list[int]) -> Iterator[pa.Table]:
        stored = [self._stored[place] for place in places]
        repeats = len(set(self._stored)) < len(self._stored)
        for batch in self._parquet.iter_batches(
            max(1, _BATCH_CELLS // len(places)), columns=None if repeats else stored
        ):
            yield pa.Table.from_batches([batch]).select(places if repeats else stored)

    def row_number(self, index: int) -> int:
        return index + 1


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], options: Options, expected: Expected) -> Iterator[Source]:
    """The format is told by the first bytes. Failures of the system or of Arrow inside the block name the file."""
    is_stdin = os.fspath(path) == "-"
    file = "standard input" if is_stdin else os.fspath(path)
    file = file if file.isprintable() else repr(file)
    try:
        with tempfile.TemporaryDirectory(prefix="quickwood-", ignore_cleanup_errors=True) as folder:
            local = Path(path)
            if is_stdin or not local.is_file():  # a pipe can be read only once
                local = Path(folder, "piped")
                with contextlib.nullcontext(sys.stdin.buffer) if is_stdin else open(path, "rb") as pipe:
                    _save(pipe, local)
            yield _recognised(local, file, options, Path(folder), expected)
    except (OSError, EOFError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise TableError(f"{file} cannot be read: {' '.join(reason.split())[:200].rstrip('.')}.") from error


def _save(pipe: IO[bytes], path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)


def _recognised(path: Path, file: str, options: Options, scratch: Path, expected: Expected) -> Source:
    with path.open("rb") as stream:
        start = stream.read(5)
    if start.startswith(_WORKBOOK_STARTS):
        copy = scratch / "sheet.csv"
        decisions = copy_sheet(path, file, options, copy)
        return DelimitedSource(copy, file, options, scratch, expected, decisions)
    if options.sheet is not None:
        raise TableError(f"{file} is not a workbook, so it has no sheet {options.sheet!r}.")
    if start == b"PAR1\x15":  # a column of a text file may be named PAR1
        return ParquetSource(path, file)
    return DelimitedSource(path, file, options, scratch, expected)
