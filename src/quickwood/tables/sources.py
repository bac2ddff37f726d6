"""Opens a file of any supported format as a `Source` of raw columns."""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO, Protocol

import pyarrow as pa

from quickwood.tables.delimited import DelimitedSource
from quickwood.tables.layout import Expected
from quickwood.tables.options import Decision, Options, TableError, unreadable
from quickwood.tables.stored import STORED_STARTS, StoredSource, first_bytes
from quickwood.tables.workbooks import copy_sheet

_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Source(Protocol):
    file: str  # for messages
    names: list[str]
    named: list[bool]  # whether the file itself gave the name
    typed: bool  # whether the format has types. If not, every cell is text, and an empty one is null.
    has_points: bool  # whether the format leaves no doubt that the point of 1.234 is a decimal one

    @property
    def decisions(self) -> list[Decision]: ...

    def read(self, unwanted: Collection[int]) -> pa.Table:
        """All the columns. Those at the `unwanted` places may hold anything."""

    def batches(self, places: list[int]) -> Iterator[pa.Table]: ...

    def row_number(self, index: int) -> int:
        """The number that a person would see beside this row of data."""


@contextlib.contextmanager
def opened(path: str | os.PathLike[str], options: Options, expected: Expected) -> Iterator[Source]:
    """The format is told by the first bytes. Failures of the system or of Arrow inside the block name the file."""
    is_stdin = os.fspath(path) == "-"
    file = "standard input" if is_stdin else os.fspath(path)
    file = file if file.isprintable() else repr(file)
    with unreadable(file), tempfile.TemporaryDirectory(prefix="quickwood-", ignore_cleanup_errors=True) as folder:
        local = Path(path)
        if is_stdin or not (os.path.isfile(path) or os.path.isdir(path)):  # a pipe can be read only once
            local = Path(folder, "piped")
            with contextlib.nullcontext(sys.stdin.buffer) if is_stdin else open(path, "rb") as pipe:
                _save(pipe, local)
        try:
            yield _recognised(local, file, options, Path(folder), expected)
        except TableError as error:
            error.add_to("na", options.na)
            raise


def _save(pipe: IO[bytes], path: Path) -> None:
    with path.open("wb") as copy:
        shutil.copyfileobj(pipe, copy)


def _recognised(path: Path, file: str, options: Options, scratch: Path, expected: Expected) -> Source:
    start = b"" if path.is_dir() else first_bytes(path)
    if start.startswith(_WORKBOOK_STARTS):
        copy = scratch / "sheet.csv"
        decisions = copy_sheet(path, file, options, copy)
        return DelimitedSource(copy, file, options, scratch, expected, decisions)
    if options.sheet is not None:
        raise TableError(f"{file} is not a workbook, so it has no sheet {options.sheet!r}.")
    if path.is_dir() or start.startswith(STORED_STARTS):
        return StoredSource(path, file)
    return DelimitedSource(path, file, options, scratch, expected)
