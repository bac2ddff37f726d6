"""Reads a file a batch at a time, as a fitted model's schema says."""

import os
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.support.docstrings import documented
from quickwood.tables.conforming import ColumnReader
from quickwood.tables.layout import Expected
from quickwood.tables.names import Finder, unnamed
from quickwood.tables.options import Option, Options, TableError, no_rows, several
from quickwood.tables.rows import filled_rows
from quickwood.tables.sources import Source, opened
from quickwood.tables.spellings import Place
from quickwood.tables.typed import as_text

if TYPE_CHECKING:
    from quickwood.data.schema import Schema


class Batch(NamedTuple):
    """The same rows twice: typed for the model, and the columns asked for in `keep` as the file has them."""

    features: pa.Table
    kept: pa.Table


@documented
def stream_table(
    path: str | os.PathLike[str], schema: "Schema", *, keep: Iterable[str | int] | str | int = (), **options: Any
) -> Iterator[Batch]:
    """The rows of a file, in order and in bounded memory. Nothing is guessed that the schema knows.

    Parameters
    ----------
    schema : Schema
        A fitted model's: `quickwood.estimators.base.fitted_of(model).schema`.
    keep : list
        Columns to pass on as the file's own text, by name or by position from 1.
    **options : keywords
        Those of `inspect_table` that are not lists of columns.

    Yields
    ------
    features : pyarrow.Table
        A few megabytes of rows, typed for the model.
    kept : pyarrow.Table
        The same rows of the columns in `keep`.

    Examples
    --------
    {pets.csv}
    >>> from quickwood import DecisionTreeClassifier
    >>> from quickwood.estimators.base import fitted_of
    >>> from quickwood.tables import read_table, stream_table
    >>> table = read_table("pets.csv")
    >>> model = DecisionTreeClassifier().fit(table.select(["Weight"]), table["Kind"])
    >>> for features, kept in stream_table("pets.csv", fitted_of(model).schema):
    ...     print(model.predict(features))
    ['cat' 'dog' 'dog']
    """
    settings = Options(**options)
    expected = Expected(schema.display_names, {level for own in schema.levels.values() for level in own})
    with opened(path, settings, expected) as source:
        finder = Finder(source.names, source.file)
        features, kept = _feature_places(source, finder, schema, settings), [finder.place(key) for key in several(keep)]
        kept = list(dict.fromkeys(kept))
        readers: list[ColumnReader] = []
        for feature, at in enumerate(features):
            kind, levels = schema.kinds.get(feature, "number"), schema.example_levels(feature)
            readers.append(ColumnReader(source, at, kind, levels, settings, readers))
        places, offset = sorted({*features, *kept}) if source.typed else list(range(len(source.names))), 0
        for raw in source.batches(places) if source.typed else _without_empty_end(source.batches(places)):
            cells = dict(zip(places, raw.columns, strict=True))
            columns = [reader.read(cells[reader.at], offset) for reader in readers]
            originals = [as_text(cells[at], Place(source, source.names[at])) for at in kept]
            yield Batch(
                pa.Table.from_arrays(columns, schema.display_names),
                pa.Table.from_arrays(originals, [source.names[at] for at in kept]) if kept else raw.select([]),
            )
            offset += len(raw)
        if not offset:
            raise no_rows(source.file)


def _without_empty_end(batches: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Empty rows amid the data stay, so that results line up with the file. Those below it are only padding."""
    n_held = 0
    for raw in batches:
        filled = filled_rows(raw)
        at = None if filled is None else pc.indices_nonzero(filled)
        end = len(raw) if at is None else at[-1].as_py() + 1 if len(at) else 0
        if end:
            while n_held:
                blank = pa.nulls(min(n_held, len(raw)), pa.string())
                yield pa.Table.from_arrays([blank] * raw.num_columns, raw.column_names)
                n_held -= len(blank)
            yield raw.slice(0, end)
        n_held += len(raw) - end


def _feature_places(source: Source, finder: Finder, schema: "Schema", options: Options) -> list[int]:
    names, width = schema.display_names, len(source.names)
    places = [finder.named(name) for name in names]
    if None not in places and len(set(places)) == len(places):
        return [place for place in places if place is not None]
    # Position decides only where one side has no names, and the file has just the model's columns.
    model_has_names = schema.names is not None and not all(
        isinstance(name, int) or (name[6:].isdecimal() and name == unnamed(int(name[6:]) - 1)) for name in schema.names
    )
    if not model_has_names or options.header is False:
        if width == len(names):
            return list(range(width))
        raise TableError(f"{source.file} has {width} columns, but the model takes {len(names)}, by position.")
    if not any(source.named):
        problem = f"{source.file} has no header, so its columns cannot be matched to the model's by name."
        if width != len(names):
            raise TableError(f"{problem} Add a row of names.")
        raise TableError(f"{problem} It may have them in the model's order.", Option("header", False))
    absent = [
        name
        for name, place in zip(names, places, strict=True)
        if place is None or (source.names[place] != name and places.count(place) > 1)
    ]
    raise finder.absent(absent[0], ", which the model needs" + f" (nor {len(absent) - 1} more)" * (len(absent) > 1))
