"""Columns that come with a type, as Parquet's do."""

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import dates, numbers
from quickwood.tables.cells import Cells, only, without
from quickwood.tables.options import Option, TableError, shown
from quickwood.tables.spellings import Place


def kind_of(cells: Cells) -> str:
    if cells.null_count == len(cells):
        return "empty"
    if pa.types.is_string(cells.type):
        return "category"
    return "date" if pa.types.is_timestamp(cells.type) else "time" if pa.types.is_duration(cells.type) else "number"


def simplified(cells: Cells, place: Place, na: tuple[str, ...]) -> Cells:
    """As text, numbers, timestamps or durations, with null in place of the markers in `na`."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)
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
        return cells.cast(pa.string())
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        problem = f"{place.source.file}, column {shown(place.name)}: the type {shown(cells.type)} is not supported."
        raise TableError(problem, Option("drop", place.name)) from error
