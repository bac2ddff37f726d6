"""The engine's input: a dense or sparse matrix of floats, which can also hold 64-bit integers exactly."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy import sparse

from quickwood.native.lanes import select
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import kernel

EXACT_IN_FLOAT32, EXACT_IN_FLOAT64 = 2**24, 2**53
_KERNEL_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


class Cells(Struct):
    """A matrix, as kernels see it. Strides are in bytes. A sparse matrix is one long row of stored values."""

    memory: Span[np.uint8]
    origin: int
    row_stride: int
    column_stride: int
    is_single: int
    n_columns: int
    has_remainders: int
    remainders: Span[np.int16]
    is_sparse: int
    row_starts: Span[np.int64]
    columns: Span[np.int32]


@kernel
def read_dense(cells: Cells, row: int, column: int) -> float:
    cell = cells.memory + (cells.origin + row * cells.row_stride + column * cells.column_stride)
    if cells.is_single:
        return view(cell, np.float32)[0]
    return view(cell, np.float64)[0]


@kernel
def read_cell(cells: Cells, row: int, column: int) -> tuple[float, int]:
    """The value and the remainder of one cell."""
    if cells.is_sparse:
        at, end = cells.row_starts[row], cells.row_starts[row + 1]
        at += count_below(cells.columns + at, end - at, column)
        if at == end or cells.columns[at] != column:
            return 0.0, 0
        row, column = 0, at
    remainder = cells.remainders[row * cells.n_columns + column] if cells.has_remainders else 0
    return read_dense(cells, row, column), remainder


@kernel
def count_below(ordered: Span[Any], size: int, value: Any) -> int:
    """How many of the first `size` elements are less than `value`: a binary search without branches."""
    at = 0
    while size > 0:
        half = size >> 1
        at += select(ordered[at + half] < value, size - half, 0)
        size = half
    return at


@dataclass(frozen=True, slots=True)
class Matrix:
    """Cell (i, j) is `values[i, j] + remainders[i, j]`.

    `values` is float32 or float64: an array with any strides, or CSR in canonical form. `remainders` exists
    only if some integer has no exact float64. It is never negative, so cells order as (value, remainder)
    pairs. It is a C-ordered array like `values`, or like a sparse matrix's `data`.
    """

    values: Any
    remainders: np.ndarray | None = None

    @classmethod
    def from_numbers(cls, numbers: Any) -> "Matrix":
        """Wrap an array or a sparse matrix of any real dtype, without a copy where that is possible."""
        if isinstance(numbers, np.ndarray):
            return cls(*exact_floats(numbers))
        rows = sparse.csr_array(numbers)
        rows.check_format(full_check=True)
        if not rows.has_canonical_format:
            rows = rows.copy()
            rows.sum_duplicates()
        data, remainders = exact_floats(rows.data)
        return cls(sparse.csr_array((data, rows.indices, rows.indptr), shape=rows.shape), remainders)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.values, np.ndarray)

    @property
    def lies_by_columns(self) -> bool:
        return not self.is_sparse and abs(self.values.strides[0]) < abs(self.values.strides[1])

    def stored_column(self) -> "Matrix":
        """The stored values of a sparse matrix and then one zero, as a dense column."""
        parts = [part for part in (self.values.data, self.remainders) if part is not None]
        return Matrix(*(np.pad(part, (0, 1))[:, None] for part in parts))

    def _remainder_matrix(self) -> Any:
        if not self.is_sparse:
            return self.remainders
        return sparse.csr_array((self.remainders, self.values.indices, self.values.indptr), self.shape)

    def rows(self, chosen: slice | np.ndarray) -> "Matrix":
        if self.remainders is None:
            return Matrix(self.values[chosen])
        remainders = self._remainder_matrix()[chosen]
        return Matrix(self.values[chosen], remainders.data if self.is_sparse else remainders)

    def dense(self) -> "Matrix":
        if not self.is_sparse:
            return self
        return Matrix(self.values.toarray(), None if self.remainders is None else self._remainder_matrix().toarray())

    def remainder_block(self, start: int, stop: int) -> np.ndarray:
        """The remainders of some columns, as a dense array."""
        return Matrix(self._remainder_matrix()).column_block(start, stop).values

    def column_block(self, start: int, stop: int) -> "Matrix":
        """Some columns, as a dense matrix without remainders."""
        block = self.values[:, start:stop]
        return Matrix(block.toarray() if self.is_sparse else block)

    def cells(self) -> Cells:
        values = self.values.data[None, :] if self.is_sparse else self.values
        memory, origin = _memory_of(values)
        cells = Cells(
            memory=memory,
            origin=origin,
            row_stride=values.strides[0],
            column_stride=values.strides[1],
            is_single=values.itemsize == 4,
            n_columns=self.shape[1],
        )
        if self.is_sparse:
            cells.fill(
                is_sparse=True,
                row_starts=np.ascontiguousarray(self.values.indptr, np.int64),
                columns=np.ascontiguousarray(self.values.indices, np.int32),
            )
        if self.remainders is not None:
            cells.fill(has_remainders=True, remainders=self.remainders)
        return cells


def _memory_of(values: np.ndarray) -> tuple[np.ndarray, int]:
    """The bytes from an array's lowest address to its highest, and where its first cell lies in them."""
    if values.flags.forc:
        return values.ravel("K").view(np.uint8), 0
    reaches = [(size - 1) * stride for size, stride in zip(values.shape, values.strides, strict=True)]
    lowest = values[tuple(slice(-1, None) if reach < 0 else slice(1) for reach in reaches)].view(np.uint8)
    size = sum(map(abs, reaches)) + values.itemsize
    return as_strided(lowest, (size,), (1,), writeable=False), -sum(min(reach, 0) for reach in reaches)


def exact_floats(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Floats and, if they are needed, remainders, whose sums equal `numbers`."""
    dtype = numbers.dtype
    if dtype in _KERNEL_FLOATS:
        return numbers, None
    if dtype.kind == "f" and dtype.itemsize >= 4:
        with np.errstate(over="ignore"):
            floats = numbers.astype(np.float32 if dtype.itemsize == 4 else np.float64, copy=False)
        if dtype.itemsize > 8 and not np.array_equal(floats, numbers, equal_nan=True):
            raise ValueError(f"X holds {dtype} values that float64 cannot. Round them with X.astype(float).")
        return floats, None
    largest = 0 if dtype.itemsize <= 2 else max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
    if largest <= EXACT_IN_FLOAT64:
        return numbers.astype(np.float32 if largest <= EXACT_IN_FLOAT32 else np.float64), None
    # Split off the low bits, so that both parts convert exactly and their sum is rounded once.
    low = numbers & 2047
    high = (numbers - low).astype(np.float64)
    floats = high + low
    too_high = floats - high > low
    floats[too_high] = np.nextafter(floats[too_high], -np.inf)
    return floats, (low - (floats - high)).astype(np.int16, order="C")
