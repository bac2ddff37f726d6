"""Encodes a block of rows as keys, so that every step of a walk is one unsigned comparison.

Column 0 is always 0, which holds a walk at its leaf, and feature f is column f + 1. NaN is the highest key.
A block with NaN has a second copy of each row, in which NaN is the lowest key. It lies where a link's
"missing values go left" bit points, so the walk itself never tests for NaN.
"""

from typing import Any

import numpy as np

from quickwood.matrix import read_dense
from quickwood.native.lanes import (
    LANES,
    Ints,
    Lanes,
    first_lane,
    from_single_bits,
    load,
    mask_bits,
    reals,
    select,
    single_bits,
    store,
)
from quickwood.native.memory import Span, view
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel
from quickwood.nodes import MISSING_BIT, UNSEEN_BIT, ZERO_KEY, threshold_keys
from quickwood.prediction.state import MASKS, ROUNDED, Walk


@kernel
def _keys_of(lanes: Lanes) -> Ints:
    return threshold_keys(from_single_bits(single_bits(lanes)) if ROUNDED else lanes)


@kernel
def key_of(value: float, remainder: int) -> int:
    lanes = reals(value)
    just_above = remainder > 0 and first_lane(from_single_bits(single_bits(lanes))) == value
    return first_lane(_keys_of(lanes)) + just_above


@kernel
def _encode_lanes(values: Span[Any], keys: Span[np.int32], size: int) -> int:
    """`size` must be whole lanes. Returns 0 if there is no NaN."""
    missing = 0
    for at in range(0, size, LANES):
        lanes = load(values, at)
        store(keys, at, select(lanes == lanes, _keys_of(lanes), -1))
        missing |= mask_bits(lanes != lanes)
    return missing


@kernel
def _encode_row(walk: Walk, row: int, keys: Span[np.int32]) -> int:
    cells, size = walk.cells, walk.trees.n_features
    source, whole = cells.memory + (cells.origin + row * cells.row_stride), (size + LANES - 1) & -LANES
    item = 4 if cells.is_single else 8
    # Reading whole lanes runs into the next row, which is harmless if that row is being encoded too.
    if cells.column_stride == item and cells.row_stride == size * item and (walk.end_row - row) * size >= whole:
        if cells.is_single:
            missing = _encode_lanes(view(source, np.float32), keys + 1, whole)
        else:
            missing = _encode_lanes(view(source, np.float64), keys + 1, whole)
    else:
        for feature in range(size):
            walk.row_values[feature] = read_dense(cells, row, feature)
        missing = _encode_lanes(walk.row_values, keys + 1, whole)
    keys[0] = 0
    if cells.has_remainders:
        for feature in range(size):
            if cells.remainders[row * size + feature]:
                keys[feature + 1] = key_of(read_dense(cells, row, feature), 1)
    return missing


@kernel
def _encode_levels(walk: Walk, row: int, keys: Span[np.int32]) -> None:
    """A level's key is its bit in a mask."""
    for at in range(walk.trees.n_masked):
        feature = walk.trees.masked[at]
        code = read_dense(walk.cells, row, feature)
        keys[feature + 1] = 1 << whole(select(code >= 0, code, select(code < 0, UNSEEN_BIT, MISSING_BIT)))


@kernel
def encode_dense(walk: Walk, first: int, end: int) -> None:
    size, second_copy, keys = walk.trees.n_features + 1, 1 << walk.trees.column_bits, view(walk.keys, np.int32)
    walk.row_stride, walk.column_mask, row = size, second_copy - 1, first
    while row < end:
        row_keys = keys + (row - first) * walk.row_stride
        missing = _encode_row(walk, row, row_keys)
        if MASKS:
            _encode_levels(walk, row, row_keys)
        row += 1
        if walk.row_stride > size:
            for at in range(0, size, LANES):
                store(walk.row_keys, at, select(load(row_keys, at) == -1, 0, load(row_keys, at)))
            for at in range(0, size, LANES):
                store(row_keys, second_copy + at, load(walk.row_keys, at))
        elif missing:  # start again, with two copies
            walk.row_stride, walk.column_mask, row = second_copy + size, 2 * second_copy - 1, first


@kernel
def scatter_sparse(walk: Walk, first: int, end: int, erase: bool) -> None:
    """Write the stored values into keys that otherwise stand for zero, or take them out again.

    Keys lie column by column here, because most of a block's rows read the same few columns.
    """
    cells, second_copy = walk.cells, (1 << walk.trees.column_bits) * walk.column_stride
    two_copies = walk.column_mask >> walk.trees.column_bits
    for row in range(first, end):
        keys = walk.keys + (row - first)
        for at in range(cells.row_starts[row], cells.row_starts[row + 1]):
            value, place = read_dense(cells, 0, at), (cells.columns[at] + 1) * walk.column_stride
            key = key_of(value, cells.remainders[at] if cells.has_remainders else 0)
            keys[place] = ZERO_KEY if erase else key if value == value else -1
            if two_copies:
                keys[place + second_copy] = ZERO_KEY if erase else key if value == value else 0
