"""Gives every accepted form of X the same few operations."""

import itertools
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse

from quickwood.data.columns import Column, from_array, from_objects, from_pandas, from_series, spelled_number

_NUMBERS = "biuf"
_TALL = 1 << 14
_TEXT_REMEDY = 'List text columns in categorical_features. In a pipeline, call set_output(transform="pandas").'


class ArraySource:
    """A two-dimensional NumPy array or a sparse matrix. Its columns have no names."""

    names: list[Any] | None = None

    def __init__(self, cells: Any) -> None:
        self.cells = cells
        self.shape: tuple[int, int] = cells.shape

    def rows(self, chosen: slice | list[int]) -> "ArraySource":
        return ArraySource(self.cells[chosen])

    def column(self, place: int, name: Any, categorical: bool) -> Column:
        values = self.cells[:, place]
        if categorical or values.dtype.kind not in "OUST":
            return from_array(values, name, categorical)
        try:  # as in scikit-learn, an array's text is read as numbers
            cells = [
                spelled_number(cell) if isinstance(cell, str) else float(cell) if isinstance(cell, bytes) else cell
                for cell in values.tolist()
            ]
        except ValueError as error:
            raise ValueError(f"Column {name!r} is not numeric ({error}). {_TEXT_REMEDY}") from error
        return from_objects(cells, name, categorical)

    def number_blocks(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Plain numbers among `places`, many columns at a time: which of `places`, and their values."""
        if self.cells.dtype.kind in _NUMBERS:
            yield np.arange(len(places)), self.cells[:, places]

    def as_lists(self, places: np.ndarray) -> Sequence[Sequence[Any]]:
        """Rows of Python values, which is the quickest way to read very few."""
        return (
            self.cells[:, places].tolist() if self.cells.dtype.kind not in "mM" else [list(row) for row in self.cells]
        )

    def numbers(self) -> Any:
        """All of it as numbers, as scikit-learn reads an array of objects or of text."""
        if self.cells.dtype.kind in _NUMBERS:
            return self.cells
        try:
            return self.cells.astype(np.float64)
        except ValueError as error:
            raise ValueError(f"X is not numeric: {error}. {_TEXT_REMEDY}") from error


class FrameSource:
    """A pandas, Polars or Arrow table."""

    def __init__(self, frame: Any) -> None:
        self.native, self._lock = frame, threading.Lock()
        self.is_pandas = nw.dependencies.is_pandas_dataframe(frame)
        self.names: list[Any] = frame.columns.tolist() if self.is_pandas else _column_names(frame)
        self.shape: tuple[int, int] = frame.shape
        if len(set(self.names)) < len(self.names):
            repeated = [name for name, count in Counter(self.names).items() if count > 1]
            raise ValueError(f"X has duplicate column names: {repeated}. Rename or drop them.")

    @cached_property
    def frame(self) -> nw.DataFrame[Any]:
        return nw.from_native(self.native, eager_only=True)

    def rows(self, chosen: slice | list[int]) -> "FrameSource":
        return FrameSource(self.frame[chosen].to_native())

    def without(self, name: Any) -> "FrameSource":
        return FrameSource(self.native.drop(columns=[name]) if self.is_pandas else self.frame.drop(name).to_native())

    def column(self, place: int, name: Any, categorical: bool) -> Column:
        if self.is_pandas:
            with self._lock:  # pandas builds a frame's lookups lazily, and not safely across threads
                series = self.native.iloc[:, place]
            return from_pandas(series, name, categorical)
        return from_series(self.frame.get_column(self.names[place]), name, categorical)

    def number_blocks(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        # A column at a time costs tens of microseconds, which on a wide frame is more than the fit.
        dtypes = self.native.dtypes.tolist() if self.is_pandas else self.frame.schema.dtypes()
        groups: dict[Any, int] = {}
        group_of: list[int] = []
        for dtype, *same in (run for _, run in itertools.groupby(dtypes, id)):
            is_plain = isinstance(dtype, np.dtype) and dtype.kind in _NUMBERS if self.is_pandas else dtype.is_float()
            group_of += [groups.setdefault(dtype, len(groups)) if is_plain else -1] * (1 + len(same))
        own_groups = np.array(group_of)[places]
        for members in filter(len, (np.flatnonzero(own_groups == group) for group in groups.values())):
            chosen = places[members]
            whole = np.array_equal(chosen, np.arange(self.shape[1]))
            if self.shape[0] >= _TALL and not whole:
                continue  # threads share the columns, and each is copied less often
            block = self.native if whole else self.native.iloc[:, chosen] if self.is_pandas else self.frame[:, chosen]
            yield members, block.to_numpy() if self.is_pandas or not whole else self.frame.to_numpy()

    def as_lists(self, places: np.ndarray) -> Sequence[Sequence[Any]]:
        if self.is_pandas:
            try:
                return self.native.to_numpy(object)[:, places].tolist()
            except NotImplementedError:  # pandas cannot convert all of Arrow's types in bulk
                return list(self.native.iloc[:, places].itertuples(index=False, name=None))
        return [[row[place] for place in places] for row in self.frame.rows()]


def _column_names(frame: Any) -> list[Any]:
    return frame.column_names if nw.dependencies.is_pyarrow_table(frame) else nw.from_native(frame).columns


class RecordSource:
    """Dicts, one for each row. The columns are the keys that every row has."""

    def __init__(self, records: Sequence[Mapping[Any, Any]]) -> None:
        if not all(isinstance(record, Mapping) for record in records):
            raise TypeError("X mixes dicts with other kinds of rows.")
        self.records = records
        shared = set(records[0]).intersection(*records[1:])
        self.names: list[Any] = [name for name in records[0] if name in shared]
        self.shape = (len(records), len(self.names))

    def rows(self, chosen: slice | list[int]) -> "RecordSource":
        return RecordSource(self.records[chosen] if isinstance(chosen, slice) else [self.records[at] for at in chosen])

    def without(self, name: Any) -> "RecordSource":
        return RecordSource([{key: cell for key, cell in record.items() if key != name} for record in self.records])

    def column(self, place: int, name: Any, categorical: bool) -> Column:
        return from_objects([record[self.names[place]] for record in self.records], name, categorical)

    def number_blocks(self, places: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        yield from ()

    def as_lists(self, places: np.ndarray) -> Sequence[Sequence[Any]]:
        return [[record[self.names[place]] for place in places] for record in self.records]


Source = ArraySource | FrameSource | RecordSource


def column_of(values: Any, name: str, n_rows: int, categorical: bool) -> Column:
    """An argument that has a value for each row of X: a series, an array or a list."""
    is_series = nw.dependencies.is_into_series(values)
    cells = values if is_series else _as_array(values)
    if (shape := (len(cells),) if is_series else cells.shape) not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"{name} must have one value for each of the {n_rows} rows of X, but its shape is {shape}.")
    if nw.dependencies.is_pandas_series(values):
        return from_pandas(values, name, categorical)
    if is_series:
        return from_series(nw.from_native(values, series_only=True), name, categorical)
    return from_array(cells.ravel(), name, categorical)


def source_of(X: Any) -> Source:
    """Recognise X, and refuse it if it has no cells or not two dimensions."""
    source = _recognise(X)
    for size, noun in zip(source.shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {noun}(s) (shape={source.shape}) while a minimum of 1 is required.")
    return source


def _recognise(X: Any) -> Source:
    if isinstance(X, Source):
        return X
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return RecordSource([X])
    if isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        return RecordSource(X)
    if not isinstance(X, np.ndarray) and not sparse.issparse(X):
        if nw.dependencies.is_into_dataframe(X):
            return FrameSource(X.to_native() if isinstance(X, nw.DataFrame) else X)
        if hasattr(X, "collect") or hasattr(X, "compute"):
            raise TypeError(f"X is a lazy {type(X).__name__}. Collect it into memory first.")
    cells = X if sparse.issparse(X) else _as_array(X)
    if cells.ndim != 2:
        raise ValueError(
            f"Expected 2D array for X, got {cells.ndim}D array of shape {cells.shape} instead. Reshape your data "
            "with X.reshape(-1, 1) if it has a single feature, or X.reshape(1, -1) if it is a single sample."
        )
    if cells.dtype.kind == "c":
        raise ValueError("Complex data not supported in X.")
    return ArraySource(_as_rows(cells) if sparse.issparse(cells) else cells)


def _as_rows(matrix: Any) -> Any:
    if matrix.format in ("csc", "bsr"):  # SciPy's conversion trusts the indices
        type(matrix)(matrix).check_format(full_check=True)
    return sparse.csr_array(matrix)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray) and X.mask.any():
        return np.where(X.mask, np.nan, X.data if X.dtype.kind == "f" else X.data.astype(object))
    try:
        cells = np.asarray(X)
    except ValueError as error:
        raise ValueError(f"X must have the same number of values in every row: {error}") from error
    # NumPy turns the numbers of a mixed list into text.
    return np.asarray(X, object) if cells.dtype.kind in "US" and not isinstance(X, np.ndarray) else cells
