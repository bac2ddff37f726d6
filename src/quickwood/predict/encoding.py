"""Encodes a block of rows as keys, so that every step of a walk is one unsigned comparison.

Column 0 is always 0, which holds a walk at its leaf, and feature f is column f + 1. NaN is the highest key.
A block with NaN has a second copy of each column, in which NaN is the lowest key. It lies where a link's
"missing values go left" bit points, so the walk itself never tests for NaN.

Keys lie column by column, where lanes can test many rows at once, unless the rows are few or very wide.
"""

from typing import Any

import numpy as np

from quickwood.data.matrix import read_dense
from quickwood.forest.nodes import MISSING_BIT, SIGN, UNSEEN_BIT, ZERO_KEY, single_keys, threshold_keys
from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import LANES, Ints, Lanes, first_lane, ints, mask_bits, reals, select, singles, smaller
from quickwood.native.memory import Span, prefetch, view
from quickwood.native.moves import gather, load, load_first, store, transpose
from quickwood.native.routines import kernel
from quickwood.predict.state import MASKS, ROUNDED, SPARSE, Walk

NAN_KEY = -1
_BYTES_AHEAD = 4096
_INFINITE_BITS = 0x7F800000


@kernel
def _keys_of(lanes: Lanes) -> Ints:
    return select(lanes == lanes, threshold_keys(from_single_bits(single_bits(lanes)) if ROUNDED else lanes), NAN_KEY)


@kernel
def key_of(value: float, remainder: int) -> int:
    lanes = reals(value)
    just_above = remainder > 0 and first_lane(from_single_bits(single_bits(lanes))) == value
    return first_lane(_keys_of(lanes)) + just_above


@kernel
def _source(walk: Walk, feature: int) -> int:
    return walk.picked[feature] if walk.picks else feature


@kernel
def _prefetch_picked(walk: Walk, row: Span[Any], first: int) -> None:
    for at in range(first, first + LANES):
        prefetch(row, walk.picked[at])


@kernel
def _encode_line(walk: Walk, row: int, column: int, along_row: bool, size: int, keys: Span[np.int32]) -> int:
    """Encode `size` cells of a row or of a column, and fill up the last lanes. Returns 0 if there is no NaN."""
    cells, missing, picks = walk.cells, 0, (walk.picks != 0) & along_row
    start = cells.memory + (cells.origin + row * cells.row_stride + column * cells.column_stride)
    stride, values = cells.column_stride if along_row else cells.row_stride, view(start, np.float64)
    if cells.is_single and stride == 4:
        for at in range(0, size, LANES):
            if picks:
                _prefetch_picked(walk, view(start + cells.row_stride, np.int32), at)
                bits = gather(view(start, np.int32), walk.picked + at)
            else:
                prefetch(start, 4 * at + _BYTES_AHEAD)
                bits = load_first(view(start, np.int32), at, size - at)
            is_nan = bits & ~SIGN > _INFINITE_BITS
            store(keys, at, select(is_nan, NAN_KEY, single_keys(select(bits == SIGN, 0, bits))))
            missing |= mask_bits(is_nan)
        return missing
    if cells.is_single or stride != 8:
        values, picks = walk.staged_values, False
        for at in range(size):
            values[at] = read_dense(cells, row, _source(walk, at)) if along_row else read_dense(cells, row + at, column)
    for at in range(0, size, LANES):
        if picks:
            _prefetch_picked(walk, view(start + cells.row_stride, np.float64), at)
            lanes = gather(values, walk.picked + at)
        else:
            prefetch(start, 8 * at + _BYTES_AHEAD)
            prefetch(start, 8 * at + _BYTES_AHEAD + 64)
            lanes = load_first(values, at, size - at)
        store(keys, at, _keys_of(lanes))
        missing |= mask_bits(lanes != lanes)
    return missing


@kernel
def _encode_cells(walk: Walk) -> int:
    """The input is read in the order in which it lies, and turned if the keys lie the other way."""
    cells, n_rows, n_features = walk.cells, walk.block_end - walk.block, walk.trees.n_features
    keys, stride, missing = view(walk.keys, np.int32), walk.column_stride, 0
    by_columns = stride > 1 and abs(cells.row_stride) < abs(cells.column_stride)
    staged_stride = (n_features + LANES - 1) & -LANES
    for line in range(n_features if by_columns else n_rows):
        if by_columns:
            row, column, size, target = walk.block, _source(walk, line), n_rows, keys + (line + 1) * stride
        else:
            row, column, size = walk.block + line, 0, n_features
            target = walk.staged_keys + (line & LANES - 1) * staged_stride
            if stride == 1:
                keys[line * walk.row_stride], target = 0, keys + (line * walk.row_stride + 1)
        missing |= _encode_line(walk, row, column, not by_columns, size, target)
        if stride > 1 and not by_columns and (line & LANES - 1 == LANES - 1 or line == n_rows - 1):
            for at in range(0, n_features, LANES):
                transpose(walk.staged_keys + at, staged_stride, keys + ((at + 1) * stride + (line & -LANES)), stride)
    return missing


@kernel
def _add_remainders(walk: Walk) -> None:
    cells, n_features = walk.cells, walk.trees.n_features
    for row in range(walk.block, walk.block_end):
        for feature in range(n_features):
            if cells.remainders[row * n_features + feature]:
                place = (row - walk.block) * walk.row_stride + (feature + 1) * walk.column_stride
                walk.keys[place] = key_of(read_dense(cells, row, feature), 1)


@kernel
def codes_of(keys: Lanes, spare: int) -> Ints:
    """The levels' codes, below `spare`, or else `spare`. A negative code's key lacks the top bit."""
    return select(keys < 0, ints(smaller(spare, singles(from_single_bits(keys ^ SIGN)))), spare)


@kernel
def _level_bits(keys: Lanes) -> Ints:
    return 1 << select(keys == NAN_KEY, MISSING_BIT, codes_of(keys, UNSEEN_BIT))


@kernel
def _encode_levels(walk: Walk) -> None:
    """A level's key is its bit in a mask."""
    for at in range(walk.trees.n_masked):
        keys = view(walk.keys, np.int32) + (walk.trees.masked[at] + 1) * walk.column_stride
        if walk.column_stride > 1:
            for row in range(0, walk.block_end - walk.block, LANES):
                store(keys, row, _level_bits(load(keys, row)))
        else:
            for place in range(0, (walk.block_end - walk.block) * walk.row_stride, walk.row_stride):
                keys[place] = first_lane(_level_bits(ints(keys[place])))


@kernel
def _add_second_copy(walk: Walk) -> None:
    size, shift = (walk.trees.n_features + 1) * walk.column_stride, walk.column_stride * walk.trees.links.missing_bit
    for row in range(walk.block_end - walk.block if walk.column_stride == 1 else 1):
        keys = view(walk.keys, np.int32) + row * walk.row_stride
        for at in range(0, size, LANES):
            store(keys, shift + at, select(load(keys, at) == NAN_KEY, 0, load(keys, at)))


@kernel
def _encode_dense(walk: Walk) -> None:
    second_copy = walk.trees.links.missing_bit
    while True:
        missing = _encode_cells(walk)
        if not missing or walk.column_stride > 1 or walk.row_stride > second_copy:
            break
        walk.row_stride = second_copy + ((walk.trees.n_features + LANES) & -LANES)  # start again, with room for two
    if walk.cells.has_remainders:
        _add_remainders(walk)
    if MASKS:
        _encode_levels(walk)
    walk.column_mask = (2 * second_copy if missing else second_copy) - 1
    if missing:
        _add_second_copy(walk)


@kernel
def _scatter_sparse(walk: Walk, erase: bool) -> None:
    """Write the block's stored values into keys that otherwise stand for zero, or take them out again."""
    cells, second_copy = walk.cells, walk.column_stride * walk.trees.links.missing_bit
    two_copies = walk.column_mask & walk.trees.links.missing_bit
    for row in range(walk.block, walk.block_end):
        keys = walk.keys + (row - walk.block)
        for at in range(cells.row_starts[row], cells.row_starts[row + 1]):
            place = (cells.columns[at] + 1) * walk.column_stride
            key = key_of(read_dense(cells, 0, at), cells.remainders[at] if cells.has_remainders else 0)
            keys[place] = ZERO_KEY if erase else key
            if two_copies:
                keys[place + second_copy] = ZERO_KEY if erase else 0 if key == NAN_KEY else key


@kernel
def encode_block(walk: Walk, first: int, end: int) -> None:
    """Encode these rows in place of the last ones."""
    if SPARSE:
        _scatter_sparse(walk, True)
    walk.block, walk.block_end = first, end
    if SPARSE:
        _scatter_sparse(walk, False)
    else:
        _encode_dense(walk)
