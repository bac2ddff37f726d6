"""One column of any library, reduced to NumPy arrays and a kind."""

import datetime
import decimal
import itertools
import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np

from quickwood.data.calendar import UTC

NUMBER, CATEGORY, DATE, INSTANT, DURATION, EMPTY = "number", "category", "date", "instant", "duration", "empty"
TIMES = DATE, INSTANT, DURATION
_PLAIN_LEVELS = {str, int, float, bool}
_WORDS = {"": None, "true": True, "false": False}
DESCRIPTIONS = {
    NUMBER: "numbers",
    CATEGORY: "text or categories",
    DATE: "dates without a time zone",
    INSTANT: "dates with a time zone",
    DURATION: "durations",
    EMPTY: "no values",
}


@dataclass(frozen=True)
class Column:
    """`values` are numbers, datetime64 (in UTC for instants), timedelta64, or indices into `distinct`."""

    kind: str
    values: np.ndarray
    missing: np.ndarray | None = None  # for what NaN, NaT or an index of -1 does not mark
    distinct: list[Any] | None = None
    is_text: bool = False  # and not a type that declares it a category
    is_ordered: bool = False  # then `distinct` is every declared level, in order
    zone: Any = UTC  # of instants: a tzinfo or its name

    def is_missing(self) -> np.ndarray:
        marked = self.values < 0 if self.kind == CATEGORY else self.values != self.values
        return marked if self.missing is None else marked | self.missing

    def is_empty(self) -> bool:
        """Whether every row is missing. The first row nearly always tells."""
        first = Column(self.kind, self.values[:1], None if self.missing is None else self.missing[:1])
        return bool(first.is_missing()[0] and self.is_missing().all())

    def as_numbers(self) -> "Column":
        """Categories as the numbers that they are or spell. If any is a word, the column is unchanged."""
        if not self.distinct or (found := spelled_numbers(self.distinct)) is None:
            return self
        column = from_objects(found, None, False)
        return Column(NUMBER, column.values[self.values], column.is_missing()[self.values] | self.is_missing())

    def with_number_levels(self) -> "Column":
        """A category whose text is replaced, level by level, by any number that it spells."""
        levels = [(spelled_numbers([level]) or [level])[0] for level in self.distinct or ()]
        return _with_present_levels(self.values, levels)

    def without_order(self) -> "Column":
        """An ordered category with only the levels that are present."""
        if not self.is_ordered or self.distinct is None:
            return self
        return _with_present_levels(self.values, self.distinct)

    def as_category(self) -> "Column":
        if self.kind == CATEGORY:
            return self.without_order()
        present, codes = ~self.is_missing(), np.full(len(self.values), -1)
        distinct, codes[present] = np.unique(self.values[present], return_inverse=True)
        if distinct.dtype.kind in "mM":
            distinct = distinct.astype(f"{distinct.dtype.kind}8[us]")
        return Column(CATEGORY, codes, distinct=as_levels(distinct.tolist()))


def spelled_numbers(cells: list[Any]) -> list[Any] | None:
    """The cells with their text read as numbers, and blanks as None. None if any text is something else."""
    try:
        return [spelled_number(cell) if isinstance(cell, str) else cell for cell in cells]
    except ValueError:
        return None


def spelled_number(text: str) -> float | None:
    """None for a blank, and ValueError for any word but true and false. Integers stay exact."""
    if "_" in text:  # Python reads 1_2 as 12
        raise ValueError(text)
    if "." in text:
        return float(text)
    if text.strip(" +-").isdecimal():
        return int(text)
    return _WORDS[word] if (word := text.strip().lower()) in _WORDS else float(text)


def _with_present_levels(codes: np.ndarray, declared: list[Any]) -> Column:
    """-1 and a declared None are missing."""
    is_present = np.bincount(codes + 1, minlength=len(declared) + 1)[1:] > 0
    is_present &= [not is_null(level) for level in declared]
    places = np.append(np.where(is_present, np.cumsum(is_present) - 1, -1), -1)
    return Column(CATEGORY, places[codes], distinct=as_levels(list(itertools.compress(declared, is_present))))


def as_level(value: Any) -> Any:
    """Levels are text or numbers, so that they mean the same in every library and in a saved model."""
    if isinstance(value, np.number | np.bool_):
        return value.item()
    if isinstance(value, decimal.Decimal):
        return float(value)
    if isinstance(value, datetime.date) and not isinstance(value, datetime.datetime):
        value = datetime.datetime(value.year, value.month, value.day)
    return value if type(value) in (int, float, bool) else str(value)


def as_levels(values: list[Any]) -> list[Any]:
    return values if set(map(type, values)) <= _PLAIN_LEVELS else list(map(as_level, values))


def sorted_levels(levels: Iterable[Any]) -> list[Any]:
    """The distinct ones. Numbers come before text."""
    distinct = set(levels)
    texts = {level for level in distinct if isinstance(level, str)}
    return sorted(distinct - texts) + sorted(texts)


def is_null(value: Any) -> bool:
    """None, NaN, NaT or pandas' NA."""
    same = value == value
    return value is None or (not same if isinstance(same, bool | np.bool_) else type(same).__name__ == "NAType")


def from_array(values: np.ndarray, name: Any, categorical: bool) -> Column:
    """A NumPy column. Text is a category; numbers stay numbers until `as_category`."""
    kind = values.dtype.kind
    if kind in "biuf":
        return Column(NUMBER, values)
    if kind in "mM":
        return Column(DURATION if kind == "m" else DATE, values)
    if kind in "OUST":
        return from_objects((values.astype(str) if kind == "S" else values).tolist(), name, categorical)
    raise TypeError(f"Column {name!r} has the unsupported type {values.dtype}. Convert it or drop it.")


def _kind_of_type(of: type) -> str | None:
    if issubclass(of, datetime.timedelta | np.timedelta64 | datetime.time):
        return DURATION
    if issubclass(of, numbers.Real | decimal.Decimal | np.bool_):
        return NUMBER
    return CATEGORY if issubclass(of, str) else DATE if issubclass(of, datetime.date | np.datetime64) else None


def from_objects(cells: list[Any], name: Any, categorical: bool) -> Column:
    """Python values, which must all be of one kind unless the column is known to be `categorical`."""
    missing = np.fromiter((type(cell) is not str and is_null(cell) for cell in cells), bool, len(cells))
    present = [cell for cell, absent in zip(cells, missing, strict=True) if not absent] if missing.any() else cells
    examples = {_kind_of_type(of): of for of in set(map(type, present))}
    if None in examples and not (categorical and issubclass(examples[None], Hashable)):
        raise TypeError(
            f"Column {name!r} holds values of the unsupported type {examples[None].__name__}: each argument "
            "must be a string, a real number, a date or a duration. Convert the column or drop it."
        )
    kind = next(iter(examples), EMPTY)
    if examples.keys() == {NUMBER, CATEGORY} and not categorical and (spelled := spelled_numbers(cells)):
        return from_objects(spelled, name, categorical)
    if len(examples) > 1 and not categorical:
        first, second = (next(cell for cell in present if type(cell) is of) for of in list(examples.values())[:2])
        raise ValueError(
            f"Column {name!r} mixes kinds of values, such as {first!r} and {second!r}. "
            "Make them all numbers or all text, or list the column in categorical_features."
        )
    if kind in (CATEGORY, None) or len(examples) > 1:
        indices: dict[Any, int] = {}
        codes = np.full(len(cells), -1)
        codes[~missing] = [indices.setdefault(cell, len(indices)) for cell in present]
        return Column(CATEGORY, codes, distinct=as_levels(list(indices)), is_text=True)
    zones = {str(own): own for own in (getattr(cell, "tzinfo", None) for cell in present)} if kind == DATE else {}
    if len(zones) > 1 and "None" in zones:
        raise ValueError(f"Column {name!r} mixes dates with and without a time zone. Give them all one.")
    found = _numbers(present) if kind in (NUMBER, EMPTY) else np.array([_as_numpy_time(cell) for cell in present])
    values = np.zeros(len(cells), found.dtype)
    values[~missing] = found
    if zones.keys() - {"None"}:
        return Column(INSTANT, values, missing, zone=zones.popitem()[1] if len(zones) == 1 else UTC)
    return Column(kind, values, missing)


def _numbers(cells: list[Any]) -> np.ndarray:
    """Integers stay integers, because float64 would merge large ones."""
    if cells and all(isinstance(cell, numbers.Integral) for cell in cells):
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= min(cells) and max(cells) <= np.iinfo(dtype).max:
                return np.array(cells, dtype)
    return np.array(cells, np.float64)


def _as_numpy_time(cell: Any) -> Any:
    if hasattr(cell, "to_numpy"):  # pandas' scalars, which have nanoseconds
        return cell.to_numpy()
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(datetime.date.min, cell.replace(tzinfo=None)) - datetime.datetime.min
    if getattr(cell, "tzinfo", None) is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.timedelta64(cell) if isinstance(cell, datetime.timedelta | np.timedelta64) else np.datetime64(cell)


def from_pandas(series: Any, name: Any, categorical: bool) -> Column:
    """The commonest types go without Narwhals, which would take longer than a short column does."""
    dtype = series.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return Column(NUMBER, series.to_numpy())
    if dtype.name == "category" and dtype.ordered:
        return _ordered(series.array.codes, dtype.categories.tolist())
    if dtype.name in ("str", "string", "category"):
        codes, distinct = series.array.factorize()
        if dtype.name == "category":  # an index is far quicker to list
            distinct = dtype.categories.take(distinct.codes)
        return Column(CATEGORY, codes, distinct=as_levels(distinct.tolist()), is_text=dtype.name != "category")
    if hasattr(dtype, "pyarrow_dtype"):
        series = series.array.__arrow_array__()
    return from_series(nw.from_native(series, series_only=True), name, categorical)


def from_series(series: nw.Series[Any], name: Any, categorical: bool) -> Column:
    """A pandas, Polars or Arrow column."""
    dtype = series.dtype
    if isinstance(dtype, nw.Categorical | nw.Enum) and series.implementation.is_pyarrow():
        return _from_dictionary(series.to_native())
    if isinstance(dtype, nw.Enum):
        return _ordered(_polars_codes(series.to_native()), list(dtype.categories))
    if isinstance(dtype, nw.String | nw.Categorical):
        codes, distinct = _factorize(series)
        # Narwhals judges a pandas column of objects by its first rows.
        if not isinstance(dtype, nw.String) or all(issubclass(of, str) for of in set(map(type, distinct))):
            return Column(CATEGORY, codes, distinct=as_levels(distinct), is_text=isinstance(dtype, nw.String))
    elif dtype.is_integer() or dtype == nw.Boolean:
        missing = series.is_null().to_numpy() if series.null_count() else None
        filled = series if missing is None else series.fill_null(False if dtype == nw.Boolean else 0)
        if (values := filled.to_numpy()).dtype.kind in "biu":
            return Column(NUMBER, values, missing)
    elif dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        if (values := series.to_numpy()).dtype.kind in "fmM":
            column = from_array(values, name, categorical)
            zone = getattr(series.to_native().dtype, "tz", None) if series.implementation.is_pandas() else None
            zone = zone or getattr(dtype, "time_zone", None)
            return Column(INSTANT, values, zone=zone) if zone else column
    elif dtype.is_nested():
        raise TypeError(f"Column {name!r} has the unsupported type {dtype}. Flatten it or drop it.")
    return from_objects(series.to_list(), name, categorical)


def _factorize(series: nw.Series[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each row's place among the distinct values, or -1, and those values."""
    native = series.to_native()
    if series.implementation.is_pandas_like():
        codes, distinct = native.factorize()
        return codes, distinct.tolist()
    if series.implementation.is_pyarrow():
        return _arrow_codes(native.dictionary_encode())
    polars = nw.get_native_namespace(series)
    distinct = (text := native.cast(polars.String)).unique().drop_nulls()
    return _polars_codes(text.cast(polars.Enum(distinct))), distinct.to_list()


def _polars_codes(enum: Any) -> np.ndarray:
    codes = enum.to_physical().cast(int)
    return (codes.fill_null(-1) if codes.null_count() else codes).to_numpy()


def _arrow_codes(encoded: Any) -> tuple[np.ndarray, list[Any]]:
    """Each chunk may have a dictionary of its own. Arrow cannot merge or decode all kinds, such as Polars' views."""
    places: dict[Any, int] = {}
    parts, dictionary, lookup = [], None, np.empty(0)
    for chunk in encoded.chunks:
        if dictionary is None or not chunk.dictionary.equals(dictionary):
            dictionary = chunk.dictionary
            lookup = np.array([*(places.setdefault(own, len(places)) for own in dictionary.to_pylist()), -1])
        codes = chunk.indices.cast("int64").fill_null(-1) if chunk.indices.null_count else chunk.indices
        parts.append(lookup.take(codes.to_numpy()))
    return np.concatenate(parts), list(places)


def _from_dictionary(encoded: Any) -> Column:
    codes, declared = _arrow_codes(encoded)
    return (_ordered if encoded.type.ordered and None not in declared else _with_present_levels)(codes, declared)


def _ordered(codes: np.ndarray, declared: list[Any]) -> Column:
    return Column(CATEGORY, codes.astype(np.intp), distinct=as_levels(declared), is_ordered=True)
