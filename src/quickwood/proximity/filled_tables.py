"""Puts imputed values into a copy of the user's table, without converting any cell that was observed."""

import datetime
import decimal
from numbers import Integral, Number
from typing import Any

import narwhals as nw
import numpy as np

from quickwood.data.sources import ArraySource, FrameSource, Source

Fills = dict[int, tuple[np.ndarray, list[Any]]]  # for each feature that has gaps: their rows and their cells
_DIGITS = decimal.Context(decimal.MAX_PREC)


def cell_of(source: Source, row: int, feature: int) -> Any:
    return source.rows(slice(row, row + 1)).as_lists(np.arange(source.shape[1]))[0][feature]


def numbers_like(example: Any, values: np.ndarray) -> list[Any]:
    """Cells of the example's type. Integers and truth values are rounded."""
    if isinstance(example, bool | np.bool_):
        return (values > 0.5).tolist()
    if isinstance(example, Integral):
        return [round(value) for value in values.tolist()]
    if isinstance(example, decimal.Decimal):
        return [decimal.Decimal(value).quantize(example, context=_DIGITS) for value in values.tolist()]
    return values.tolist()


def times_after(example: Any, microseconds: np.ndarray) -> list[Any]:
    """The dates, times or durations that lie this long after the example."""
    steps = microseconds.astype("m8[us]")
    if isinstance(example, np.generic):
        return list(example + steps)
    if isinstance(example, datetime.time):
        return [
            (datetime.datetime.combine(datetime.date(2000, 1, 2), example) + step).time() for step in steps.tolist()
        ]
    if zone := getattr(example, "tzinfo", None):  # Python adds to the wall clock, which summer time moves
        return [(example.astimezone(datetime.UTC) + step).astimezone(zone) for step in steps.tolist()]
    return [example + step for step in steps.tolist()]


def filled(source: Source, places: np.ndarray, fills: Fills) -> Any:
    """The source's columns at `places`, with the gaps filled."""
    if isinstance(source, ArraySource):
        return _filled_array(source.cells, fills)
    if isinstance(source, FrameSource):
        return _filled_frame(source, places, fills)
    names = [source.names[place] for place in places]
    records = [{name: record[name] for name in names} for record in source.records]
    for feature, (rows, cells) in fills.items():
        for row, cell in zip(rows, cells, strict=True):
            records[row][names[feature]] = cell
    return records


def _filled_array(array: np.ndarray, fills: Fills) -> np.ndarray:
    can_hold = all(
        isinstance(cells[0], Number) if array.dtype.kind == "f" else array.dtype.kind in "mM"
        for _, cells in fills.values()
    )
    array = np.array(array, array.dtype if can_hold else object)
    for feature, (rows, cells) in fills.items():
        array[rows, feature] = np.fromiter(cells, object, len(cells)) if array.dtype == object else cells
    return array


def _filled_frame(source: FrameSource, places: np.ndarray, fills: Fills) -> Any:
    names, library = [source.names[place] for place in places], nw.get_native_namespace(source.frame)
    frame = source.native.iloc[:, places].copy() if source.is_pandas else source.frame.select(names).to_native()
    for feature, (rows, cells) in fills.items():
        column = frame.iloc[:, feature] if source.is_pandas else frame[names[feature]]
        dtype = nw.from_native(column, series_only=True).dtype
        keeps_dtype = len(rows) < len(column) or _suits(dtype, cells[0])
        if keeps_dtype and (dtype.is_integer() or dtype == nw.Boolean) and isinstance(cells[0], float):
            cells = numbers_like(0 if dtype.is_integer() else False, np.array(cells))
        order = np.arange(len(column))  # in the column followed by the new cells
        order[rows] = len(column) + np.arange(len(rows))
        if source.is_pandas:
            frame.isetitem(feature, _pandas_column(library, column, cells, order, keeps_dtype))
        elif source.frame.implementation.is_polars():
            new = library.Series(column.name, cells, strict=False)
            frame = frame.with_columns(library.concat([column, new.cast(column.dtype)])[order] if keeps_dtype else new)
        else:
            new = _arrow_column(library, column, cells, order) if keeps_dtype else library.array(cells)
            frame = frame.set_column(feature, frame.field(feature).with_type(new.type), new)
    return frame


def _suits(dtype: Any, cell: Any) -> bool:
    """Whether a column with no values has a type that suits its cells, or only one that a reader made up."""
    if dtype in (nw.Categorical, nw.Enum, nw.String):
        return isinstance(cell, str)
    if dtype.is_numeric():
        return isinstance(cell, Number) and not isinstance(cell, bool)
    return isinstance(cell, bool) if dtype == nw.Boolean else dtype.is_temporal() and not isinstance(cell, str | Number)


def _pandas_column(pandas: Any, column: Any, cells: list[Any], order: np.ndarray, keeps_dtype: bool) -> Any:
    new = pandas.Series(cells, dtype=object if keeps_dtype and column.dtype == object else None)
    if keeps_dtype:
        if isinstance(column.dtype, pandas.CategoricalDtype):
            column = column.cat.add_categories(new[~new.isin(column.cat.categories)].unique())
        new = pandas.concat([column, new.astype(column.dtype)]).iloc[order]
    return new.set_axis(column.index)


def _arrow_column(arrow: Any, column: Any, cells: list[Any], order: np.ndarray) -> Any:
    is_coded = arrow.types.is_dictionary(column.type)
    new = arrow.array(cells, column.type) if is_coded else arrow.array(cells).cast(column.type, safe=False)
    return arrow.chunked_array([*column.chunks, new]).take(order)
