"""Allocates what one thread walks in."""

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.forest.nodes import ZERO_KEY, Trees
from quickwood.native.lanes import LANES
from quickwood.native.memory import aligned
from quickwood.native.moves import QUADRUPLE
from quickwood.predict.state import CROWN_EXITS, TILE, Crown, Pairs, Sieve, Walk

NEVER = np.zeros(1, np.int64)  # a stop flag that nobody raises


def new_walk(trees: Trees, matrix: Matrix, block_rows: int, stop: np.ndarray, by_columns: bool = False) -> Walk:
    """Room for blocks of this many rows. The keys of sparse input always lie `by_columns`."""
    walk = Walk(
        trees=trees,
        cells=matrix.cells(),
        pairs=Pairs.with_room(TILE),
        crown=Crown.with_room(3 * CROWN_EXITS),
        stop=stop,
        block_rows=block_rows,
        row_stride=1,
    )
    size, second_copy = trees.n_features + 1, trees.links.missing_bit
    if matrix.is_sparse:
        has_missing = bool(np.isnan(matrix.values.data.min(initial=0)))
        keys: np.ndarray = np.full((second_copy * has_missing + size, block_rows), ZERO_KEY, np.uint32)
        keys[0] = 0
        walk.fill(keys=keys, column_stride=block_rows, column_mask=(second_copy << has_missing) - 1)
    elif by_columns:
        stride = (-(-block_rows // LANES) | 1) * LANES  # an odd number of cache lines, or columns would collide
        keys = aligned((second_copy + size + LANES) * stride + QUADRUPLE, np.uint32, np.empty)
        keys[:stride] = 0
        walk.fill(keys=keys, column_stride=stride, staged_values=np.empty(max(size, block_rows)))
        walk.fill(staged_keys=aligned(LANES * (size + LANES), np.int32, np.empty))
    else:
        keys = np.empty(block_rows * (second_copy + size + LANES), np.uint32)
        walk.fill(keys=keys, row_stride=size, column_stride=1, staged_values=np.empty(size))
    return walk


def new_sieve(block_rows: int, most_levels: int) -> Sieve:
    sieve = Sieve(spare_code=most_levels + 1, rows=np.zeros(block_rows + 2 * LANES, np.int32))
    lists = dict.fromkeys(["sides", "spare", "exits"], block_rows)
    return sieve.add_room(marks=most_levels + 2, stack=3 * (block_rows + 2), **lists)


def put_in_order(walk: Walk, values: np.ndarray) -> None:
    """Tell the sieve the order of a block's rows, which have one feature."""
    walk.held["sieve"].held["rows"][: len(values)], walk.sieve.is_in_order = values.argsort(), True
