"""Formats that store the types of their columns: Parquet, Feather, and folders of Parquet files."""

import copy
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TypeVar
from urllib.parse import unquote

import pyarrow as pa

from quickwood.tables.cells import ORDERED, Cells, cast_all, is_ordered, plain, texts, without
from quickwood.tables.names import distinct_names
from quickwood.tables.options import Decision, TableError, bad_column, unreadable

_PARQUET_START, _FEATHER_START = b"PAR1\x15", b"ARROW1\0"  # a column of a text file may be named PAR1
STORED_STARTS = (_PARQUET_START, _FEATHER_START)
_BATCH_CELLS = 1 << 21
_NO_VALUE = "__HIVE_DEFAULT_PARTITION__"
_Copied = TypeVar("_Copied")


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(8)


class _Part:
    """One file. It is open only while it is read, as a folder may hold more than can be open at once."""

    def __init__(self, path: Path, file: str) -> None:
        self.path, self.file = path, file
        self.is_feather = first_bytes(path).startswith(_FEATHER_START)
        with unreadable(file), self._open() as stream:
            self.schema = pa.ipc.open_file(stream).schema if self.is_feather else self._parquet(stream).schema_arrow
        self.types = dict(zip(distinct_names(self.schema.names), self.schema.types, strict=True))
        self.places = {name: place for place, name in enumerate(self.types)}
        self.row_groups: list[int] | None = None  # those of a piece of the file

    def _open(self) -> pa.NativeFile:
        return pa.OSFile(os.fsencode(self.path))  # Arrow would take some names for URLs

    def _parquet(self, stream: pa.NativeFile) -> "pa.parquet.ParquetFile":
        import pyarrow.parquet

        # Spark's INT96 would be read as nanoseconds, which wrap around outside the years 1677 to 2262.
        return pyarrow.parquet.ParquetFile(
            stream, buffer_size=1 << 20, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )

    def pieces(self, most_bytes: int) -> list["_Part"]:
        """Runs of row groups, each of which is one group or within `most_bytes` uncompressed."""
        if self.is_feather:
            return [self]
        with unreadable(self.file), self._open() as stream:
            about = self._parquet(stream).metadata
        runs, room = list[list[int]](), -1
        for group in range(about.num_row_groups):
            if (size := about.row_group(group).total_byte_size) > room:
                runs.append([])
                room = most_bytes
            runs[-1].append(group)
            room -= size
        return [_with(self, row_groups=run) for run in runs] if len(runs) > 1 else [self]

    def tables(self, names: list[str], n_rows: int | None) -> Iterator[pa.Table]:
        """Those of the columns that it has: whole, or about `n_rows` at a time."""
        names = [name for name in dict.fromkeys(names) if name in self.places]
        places = [self.places[name] for name in names]
        all_stored = self.schema.names
        stored = [all_stored[place] for place in places]
        tables: Iterator[pa.Table]
        with unreadable(self.file), self._open() as stream:
            if self.is_feather:
                reader = pa.ipc.open_file(stream)
                whole = (pa.Table.from_batches([reader.get_batch(at)]) for at in range(reader.num_record_batches))
                tables = (own.slice(at, n_rows) for own in whole for at in range(0, len(own), n_rows or len(own) + 1))
                stored = []
            else:
                stored = stored if len(set(all_stored)) == len(self.places) else []  # no name is repeated
                parquet, columns = self._parquet(stream), stored or None
                if n_rows:
                    batches = parquet.iter_batches(n_rows, self.row_groups, columns)
                    tables = (pa.Table.from_batches([own]) for own in batches)
                elif self.row_groups:
                    tables = iter([parquet.read_row_groups(self.row_groups, columns)])
                else:
                    tables = iter([parquet.read(columns if len(places) < len(all_stored) else None)])
            for table in tables:
                yield table.select(stored or places).rename_columns(names) if names else table.select([])


class StoredSource:
    typed = True
    has_points = True

    def __init__(self, path: Path, file: str) -> None:
        self.file = file
        within = _files_in(path) if path.is_dir() else [Path()]
        if not within:
            raise TableError(f"{file} cannot be read: it is a folder that holds no Parquet files.")
        self._parts = [_Part(path / own, os.path.join(file, own) if own.name else file) for own in within]
        self._keys = _partition_keys(within)
        self.names = list(dict.fromkeys([*(name for part in self._parts for name in part.places), *self._keys]))
        self._types: dict[str, pa.DataType] = {}  # a piece is told those of the whole folder
        self.named = [not name.startswith("__index_level_") for name in self.names]
        self.decisions = [
            Decision(f"{'Feather' if self._parts[0].is_feather else 'Parquet'}, so the columns keep their types")
        ]

    def read(self, unwanted: Collection[int]) -> pa.Table:
        places = [place for place in range(len(self.names)) if place not in unwanted]
        tables = list(self._tables(places, None))
        table = pa.concat_tables(tables) if tables else pa.schema([]).empty_table()
        if tables and not unwanted:
            return table
        columns, unread = dict(zip(places, table.columns, strict=False)), pa.nulls(len(table))
        return pa.Table.from_arrays([columns.get(at, unread) for at in range(len(self.names))], self.names)

    def batches(self, places: list[int]) -> Iterator[pa.Table]:
        return self._tables(places, max(1, _BATCH_CELLS // len(places)))

    def row_number(self, index: int) -> int:
        return index + 1

    def pieces(self, names: list[str], most_bytes: int) -> list["StoredSource"]:
        """Sources of these columns, for other processes. Their rows, in order, are this one's, with the same types."""
        types = {name: self._common_type(name) for name in names}
        shared = _with(self, names=names, named=[True] * len(names), _types=types)
        return [
            _with(shared, _parts=[piece], _keys={name: own.take([at]) for name, own in self._keys.items()})
            for at, part in enumerate(self._parts)
            for piece in part.pieces(most_bytes)
        ]

    def without_rows(self) -> pa.Table:
        """Of a piece, its columns and their types."""
        return pa.schema(self._types).empty_table()

    def _tables(self, places: list[int], n_rows: int | None) -> Iterator[pa.Table]:
        names = [self.names[place] for place in places]
        types = [self._types.get(name) or self._common_type(name) for name in names]
        for at, part in enumerate(self._parts):
            for table in part.tables(names, n_rows):
                if table.column_names != names or table.schema.types != types:
                    columns = [self._column(table, name, kind, at) for name, kind in zip(names, types, strict=True)]
                    table = pa.Table.from_arrays(columns, names)
                yield table

    def _column(self, table: pa.Table, name: str, kind: pa.DataType, at: int) -> Cells:
        """Of a table from the file `at`, which may lack the column or have another type for it."""
        part = self._parts[at]
        if name in part.places and not pa.types.is_null(part.types[name]):
            cells = table[name]
        elif name in self._keys:
            cells = pa.chunked_array([pa.repeat(self._keys[name][at], len(table))])
        else:
            return pa.chunked_array([pa.nulls(len(table), kind)])
        if cells.type == kind:
            return cells
        try:
            if kind == ORDERED:
                return cells.cast(kind)
            return plain(cells).cast(kind, safe=not pa.types.is_timestamp(kind))  # nanoseconds may go
        except pa.ArrowException as error:
            raise bad_column(part.file, name, f"its values do not fit {kind}, which other files need") from error

    def _common_type(self, name: str) -> pa.DataType:
        """One that holds the column's values in every file."""
        found = {part.types[name]: part for part in self._parts if name in part.places}
        found.pop(pa.null(), None)
        if len(found) <= 1:
            return next(iter(found), self._keys[name].type if name in self._keys else pa.null())
        if all(map(is_ordered, found)):
            return ORDERED
        schemas = [pa.schema([(name, _widened(kind))]) for kind in found]
        try:
            return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
        except pa.ArrowException as error:
            kinds = " and ".join(f"{kind} in {part.file}" for kind, part in list(found.items())[:3])
            raise bad_column(self.file, name, f"its types do not go together: {kinds}") from error


def _with(original: _Copied, **changes: object) -> _Copied:
    changed = copy.copy(original)
    vars(changed).update(changes)
    return changed


def _widened(kind: pa.DataType) -> pa.DataType:
    """Arrow finds no common type for a dictionary and its values, or for dates and timestamps."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
        return pa.timestamp("us", getattr(kind, "tz", None) and "UTC")
    return pa.string() if pa.types.is_string_view(kind) else kind


def _files_in(folder: Path) -> list[Path]:
    """Relative paths. As Arrow does, it passes over files and folders that start with `_` or `.`."""
    found = []
    for parent, folders, files in os.walk(folder, onerror=_raise, followlinks=True):
        folders[:] = [name for name in folders if name[0] not in "._"]
        for path in (Path(parent, name) for name in files if name[0] not in "._"):
            if path.suffix in (".parquet", ".parq", ".pq") or (
                path.is_file() and first_bytes(path).startswith(_PARQUET_START)  # Hive gives no suffix
            ):
                found.append(path.relative_to(folder))
    # As in Dask, part.10 comes after part.9.
    return sorted(found, key=lambda own: [int(s) if s.isdecimal() else s for s in re.split(r"(\d+)", own.as_posix())])


def _raise(error: OSError) -> None:
    raise error


def _partition_keys(paths: list[Path]) -> dict[str, Cells]:
    """A column for each `name=value` among the folders, with a row for each file: of whole numbers, or else text."""
    pairs = ([part.partition("=") for part in path.parent.parts] for path in paths)
    keys = [{unquote(name): unquote(value) for name, equals, value in own if name and equals} for own in pairs]
    columns = {}
    for name in dict.fromkeys(name for own in keys for name in own):
        cells = without(pa.chunked_array([texts(own.get(name, _NO_VALUE) for own in keys)]), [_NO_VALUE])[0]
        columns[name] = cast_all(cells, pa.int64()) or cells
    return columns
