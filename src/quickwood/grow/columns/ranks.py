"""Replaces each column, once, by the ranks of its values. Trees are grown on ranks alone."""

from typing import Any

import numpy as np
from scipy import sparse

from quickwood.data.matrix import Cells, Matrix, read_dense
from quickwood.native.lanes import LANES, ints, larger, mask_bits, reals, rounded, select, smaller
from quickwood.native.memory import Span, Struct, prefetch, reserve, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import bit_length, bits_of, whole
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import compile_together, kernel, routine
from quickwood.support.parallel import Tasks, run_workers

_BLOCK_CELLS = 1 << 17
MOST_BLOCK_CELLS = 1 << 20
ROW_TILE = 64
WORD = 4  # ranks of any width are read and written as four bytes
_SPACING = 1.7 * 2**30  # with the most ranks that there can be, it still fits 31 bits
_PENDING, _DONE = 1, 0
_AHEAD = 32


class Ranks(Struct):
    """Equal values share a rank. NaN, if there is any, has a column's highest rank.

    Ranks have no gaps, unless they are `spaced` for extra trees: then they grow in proportion to the values,
    so that a cut drawn evenly between two ranks is even between their values too.

    A column's ranks take one to four bytes each. They are stored column by column, which suits large
    nodes, and for large inputs row by row as well, which suits small nodes.
    """

    spaced: int
    n_rows: int
    n_columns: int
    by_column: Span[np.uint8]
    column_starts: Span[np.int64]
    widths: Span[np.int32]
    by_row: Span[np.uint8]
    row_width: int  # 0 if there is no copy by rows
    row_offsets: Span[np.int64]
    highest_ranks: Span[np.int32]
    missing_ranks: Span[np.int32]  # -1 for a column without NaN
    used: Span[np.int64]  # how much of `by_column` is taken


class _Block(Struct):
    """One thread's scratch, for a few neighbouring columns."""

    ranks: Ranks
    n_levels: Span[np.int32]
    source: Cells
    first: int
    size: int
    stride: int
    values: Span[np.float64]
    sortable: Span[np.int64]  # a value's leading bits, then its row
    states: Span[np.int32]
    row_ranks: Span[np.int32]
    table: Span[np.int32]
    table_size: int


@kernel
def _commit(block: _Block, column: int, n_ranks: int, has_missing: bool) -> None:
    """Move a finished column out of the scratch, in as few bytes as it needs."""
    ranks, n = block.ranks, block.ranks.n_rows
    width = (bit_length(larger(n_ranks - 1, 1)) + 7) >> 3
    ranks.column_starts[column] = start = reserve(ranks.used, n * width + WORD)
    ranks.widths[column], ranks.highest_ranks[column] = width, n_ranks - 1
    ranks.missing_ranks[column] = n_ranks - 1 if has_missing else -1
    packed, row_ranks = ranks.by_column + start, block.row_ranks
    for row in range(n):
        view(packed + row * width, np.int32)[0] = row_ranks[row]


@kernel
def _rank_by_table(block: _Block, column: int, values: Span[np.float64], low: float, size: int) -> None:
    """Whole numbers in a short range need no sort. The slot after the range stands for NaN."""
    n, row_ranks, table = block.ranks.n_rows, block.row_ranks, block.table
    for slot in range(size):  # a category's rank is its code, whether or not lower codes are present
        table[slot] = block.n_levels[column] > 0 or block.ranks.spaced > 0
    table[size] = 0
    for at in range(0, n, LANES):
        store(row_ranks, at, smaller(size, load(values, at) - low))
    for row in range(n):
        table[row_ranks[row]] = 1
    has_missing, n_ranks = table[size] > 0, 0
    for slot in range(size + 1):
        table[slot], n_ranks = n_ranks, n_ranks + table[slot]
    if n_ranks < size + has_missing:
        for row in range(n):
            row_ranks[row] = table[row_ranks[row]]
    _commit(block, column, n_ranks, has_missing)


@kernel
def _ordered_bits(value: float) -> int:
    bits = bits_of(value + 0.0) if value == value else 0x7FF8000000000000
    return bits ^ ((bits >> 63) & 0x7FFFFFFFFFFFFFFF)


@routine
def _start_block(block: _Block) -> int:
    """Read the block, rank the columns that need no sort, and return how many are left to sort."""
    n, source, stride, copy = block.ranks.n_rows, block.source, block.stride, block.values
    for tile in range(0, n, ROW_TILE):
        for place in range(block.size):
            for row in range(tile, smaller(tile + ROW_TILE, n)):
                copy[place * stride + row] = read_dense(source, row, place)
    n_pending, row_mask = 0, (1 << bit_length(n)) - 1
    for place in range(block.size):
        values, column = copy + place * stride, block.first + place
        store(values, n, np.nan)
        lows, highs, fractional = reals(np.inf), reals(-np.inf), 0
        for at in range(0, n, LANES):
            lanes = load(values, at)
            lows, highs = smaller(lows, lanes), larger(highs, lanes)
            fractional |= mask_bits((rounded(lanes) != lanes) & (lanes == lanes))
        low, high = lane_min(lows), lane_max(highs)
        if block.n_levels[column]:
            low, high = 0.0, block.n_levels[column] - 1.0
        if fractional == 0 and 0 <= high - low < block.table_size and low > -(2.0**53) and high < 2.0**53:
            _rank_by_table(block, column, values, low, whole(high - low) + 1)
            block.states[place] = _DONE
            continue
        sortable = block.sortable + n_pending * n
        for row in range(n):
            sortable[row] = (_ordered_bits(values[row]) & ~row_mask) | row
        block.states[place] = _PENDING
        n_pending += 1
    return n_pending


@kernel
def _finish_order(order: Span[np.int64], values: Span[np.float64], n: int, row_mask: int) -> bool:
    """Order the values whose leading bits are equal, by insertion. Give up if that would be slow."""
    budget = 4 * n
    for end in range(1, n):
        moving, at = order[end], end
        while at and (order[at - 1] ^ moving) & ~row_mask == 0:
            if not values[order[at - 1] & row_mask] > values[moving & row_mask]:
                break
            order[at] = order[at - 1]
            at -= 1
        order[at] = moving
        budget -= end - at
        if budget < 0:
            return False
    return True


@kernel
def _space_out(
    row_ranks: Span[np.int32], order: Span[np.int64], values: Span[np.float64], n: int, row_mask: int
) -> None:
    """Add to each rank its value's share of the finite range. The rank itself keeps close values apart."""
    first, last = 0, n - 1
    while first < last and values[order[first] & row_mask] == -np.inf:
        first += 1
    while first < last and not values[order[last] & row_mask] < np.inf:
        last -= 1
    low, high = values[order[first] & row_mask], values[order[last] & row_mask]
    if low < high:
        scale = _SPACING / larger(1e-290, high * 0.5 - low * 0.5)
        for at in range(0, n, LANES):
            steps = smaller(_SPACING, larger(0.0, (load(values, at) * 0.5 - low * 0.5) * scale))
            store(
                row_ranks, at, load(row_ranks, at) + ints(select(load(values, at) == load(values, at), steps, _SPACING))
            )


@routine
def _finish_block(block: _Block) -> int:
    """Turn sorted columns into ranks. Return how many were too crowded for that, and are still pending."""
    n, order, n_crowded = block.ranks.n_rows, block.sortable, 0
    row_mask, row_ranks = (1 << bit_length(n)) - 1, block.row_ranks
    is_whole = block.source.is_single != 0  # the leading bits are then all the bits
    for place in range(block.size):
        if block.states[place] == _DONE:
            continue
        values = block.values + place * block.stride
        if is_whole or _finish_order(order, values, n, row_mask):
            rank, previous = -1, ~order[0]
            for at in range(n):
                row = order[at] & row_mask
                prefetch(row_ranks, order[smaller(at + _AHEAD, n - 1)] & row_mask)
                is_new = (order[at] ^ previous) & ~row_mask != 0
                rank += is_new if is_whole else is_new or values[row] > values[previous & row_mask]
                row_ranks[row], previous = rank, order[at]
            if block.ranks.spaced:
                _space_out(row_ranks, order, values, n, row_mask)
            last = previous & row_mask
            _commit(block, block.first + place, row_ranks[last] + 1, values[last] != values[last])
            block.states[place] = _DONE
        else:
            n_crowded += 1
        order += n
    return n_crowded


def rank_columns(matrix: Matrix, n_levels: np.ndarray, spaced: bool, n_threads: int) -> Ranks:
    """Rank every column. A column with `n_levels` above 0 holds category codes."""
    n, p = matrix.shape
    widest = WORD if spaced else -(-max(n, int(n_levels.max())).bit_length() // 8)
    ranks = Ranks(
        spaced=spaced,
        n_rows=n,
        n_columns=p,
        by_column=np.empty(p * (n * widest + WORD), np.uint8),  # only the part that is used is ever touched
        column_starts=np.empty(p, np.int64),
        widths=np.empty(p, np.int32),
        highest_ranks=np.empty(p, np.int32),
        missing_ranks=np.empty(p, np.int32),
        used=np.zeros(1, np.int64),
    )
    # Reading a row-ordered matrix a few columns at a time saves cache misses, if memory allows.
    size = max(1, _BLOCK_CELLS // n, min(8, MOST_BLOCK_CELLS // n, p // (8 * n_threads)))
    size = min(size, p if n * p < _BLOCK_CELLS // 8 else -(-p // n_threads))
    source = Matrix(sparse.csc_array(matrix.values)) if matrix.is_sparse else matrix
    needs_remainders = _columns_with_remainders(matrix)

    def worker(tasks: Tasks) -> None:
        block = _new_block(ranks, n_levels, size)
        for task in tasks:
            first, stop = task * size, min(p, (task + 1) * size)
            columns = source.column_block(first, stop)
            if needs_remainders[first:stop].any():
                columns = _as_ranks(columns, matrix.remainder_block(first, stop))
            if _rank_block(block, first, columns):
                for place in np.flatnonzero(block.held["states"][: stop - first]).tolist():
                    _rank_block(block, first + place, _as_ranks(columns.column_block(place, place + 1), 0))

    compile_together([(_start_block, frozenset()), (_finish_block, frozenset())])
    run_workers(worker, -(-p // size), n_threads, long=n > MOST_BLOCK_CELLS)
    return ranks


def _new_block(ranks: Ranks, n_levels: np.ndarray, size: int) -> _Block:
    n = ranks.n_rows
    table_size = max(min(2 * n, 1 << 18), int(n_levels.max()))
    return _Block(
        ranks=ranks,
        n_levels=n_levels,
        stride=n + LANES,
        values=np.empty(size * (n + LANES)),
        sortable=np.empty((size, n), np.int64),
        states=np.empty(size, np.int32),
        row_ranks=np.empty(n + LANES, np.int32),
        table=np.empty(table_size + 1, np.int32),
        table_size=table_size,
    )


def _rank_block(block: _Block, first: int, columns: Matrix) -> int:
    block.fill(source=columns.cells(), first=first, size=columns.shape[1])
    n_pending = _start_block(block)
    block.held["sortable"][:n_pending].sort(axis=1)  # NumPy's sort is vectorised and frees the GIL
    return _finish_block(block)


def _as_ranks(columns: Matrix, remainders: Any) -> Matrix:
    """The slow way, for values that differ only in their last bits: whole numbers in the same order."""
    pairs = columns.values.astype(np.complex128)
    pairs.imag = remainders
    order = np.column_stack([np.unique(column, return_inverse=True)[1] for column in pairs.T])
    exact = pairs.imag.any(axis=0) | np.isscalar(remainders)
    return Matrix(np.where(exact & ~np.isnan(pairs), order, pairs.real))


def _columns_with_remainders(matrix: Matrix) -> np.ndarray:
    if matrix.remainders is None:
        return np.zeros(matrix.shape[1], bool)
    if matrix.is_sparse:
        return np.bincount(matrix.values.indices, matrix.remainders, matrix.shape[1]) > 0
    return matrix.remainders.any(axis=0)
