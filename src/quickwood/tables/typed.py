"""Columns that come with a type, as Parquet's do."""

import contextlib
import graphlib
from collections.abc import Callable
from itertools import pairwise

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import dates, numbers
from quickwood.tables.cells import ORDERED, Cells, only, plain, texts, without
from quickwood.tables.options import Option, TableError, bad_column, shown
from quickwood.tables.spellings import Place


def kind_of(cells: Cells) -> str:
    return "empty" if cells.null_count == len(cells) else kind_by_type(cells)


def kind_by_type(cells: Cells) -> str:
    if pa.types.is_string(cells.type) or cells.type == ORDERED:
        return "category"
    return "date" if pa.types.is_timestamp(cells.type) else "time" if pa.types.is_duration(cells.type) else "number"


def simplified(cells: Cells, place: Place, na: tuple[str, ...]) -> Cells:
    """As text, numbers, timestamps or durations, with null in place of the markers in `na`."""
    cells = plain(cells)
    kind, types = cells.type, pa.types
    if types.is_date(kind):
        return cells.cast(dates.NAIVE)
    if types.is_time(kind):
        return cells.cast(pa.time64("us"), safe=False).cast(pa.int64()).cast(dates.CLOCK)
    if types.is_timestamp(kind) or types.is_duration(kind) or types.is_boolean(kind):
        return cells
    if types.is_decimal(kind):  # databases export 64-bit integers so
        cells = numbers.plain_numbers(cells.cast(pa.string()))
    elif types.is_float16(kind) or types.is_null(kind):
        cells = cells.cast(pa.float32())
    elif not (types.is_integer(kind) or types.is_floating(kind)):
        return without(as_text(cells, place), na)[0]
    cells = numbers.without_values(cells, na)
    return only(cells, pc.invert(pc.is_nan(cells))) if types.is_floating(cells.type) else cells


def as_text(cells: Cells, place: Place) -> Cells:
    try:
        return plain(cells).cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise bad_column(place.source.file, place.name, f"the type {shown(cells.type)} is not supported") from error


def in_declared_order(stored: Cells, place: Place, read: Callable[[Cells], Cells]) -> Cells:
    """An ordered column with one list of levels, used or not. `read` gives each level its spelling, or null."""
    declared = [read(pa.chunked_array([chunk.dictionary.cast(pa.string())])) for chunk in stored.chunks]
    lists = dict.fromkeys(tuple(pc.unique(own).drop_null().to_pylist()) for own in declared)
    # Each file of a folder may declare only some of the levels.
    order = graphlib.TopologicalSorter[str]({level: () for own in lists for level in own})
    for lower, upper in (pair for own in lists for pair in pairwise(own)):
        order.add(upper, lower)
    levels: list[str] = []
    with contextlib.suppress(graphlib.CycleError):
        order.prepare()
    while len(ready := order.get_ready()) == 1:
        levels += ready
        order.done(*ready)
    if len(levels) < len({level for own in lists for level in own}):
        problem = f"{place.source.file}, column {shown(place.name)}: its parts declare no one order of the levels."
        raise TableError(problem, Option("categorical", place.name))
    known = texts(levels)
    codes = (pc.index_in(own, known).take(chunk.indices) for own, chunk in zip(declared, stored.chunks, strict=True))
    chunks = [pa.DictionaryArray.from_arrays(chunk, known, ordered=True) for own in codes for chunk in own.chunks]
    return pa.chunked_array(chunks, ORDERED)
