"""The leaf index as proximities count it: from each row's leaves to the other rows in them.

The rows that are looked up are *rows*, and those that are found are *columns*, as in the proximity matrix.
A leaf lists its columns, unless it holds more than 1 in 128 of them. Then it is a bit set, whose bits are
laid out so that shifting and masking a vector of them gives what to add to a vector of counters.
"""

import numpy as np

from quickwood.native.lanes import LANES
from quickwood.native.memory import Span, Struct, aligned, reserve
from quickwood.native.routines import Flag, Variant, kernel, routine, variant_of
from quickwood.predict.leaf_index import sort_by_leaf
from quickwood.support.parallel import Tasks, run_workers

WIDE_COUNTERS = Flag("wide_counters")  # 16 bits each, not 8
MOST_TREES = 2**15 - 1  # comparing counters in place needs the top bit of each
_MOST_NARROW_TREES = 2**7 - 1
BLOCK = 32 * LANES  # the columns in one vector of bits
NOWHERE = -1  # the leaf of a row in a tree that does not count for it
_LARGE_SHARE = 128
_PAIRS_PER_THREAD = 1 << 15


class LeafSets(Struct):
    n_trees: int
    n_rows: int
    n_columns: int
    n_blocks: int
    touch_stride: int
    most_listed: int
    sizes: Span[np.int32]  # (trees, rows): how many columns share the row's leaf
    places: Span[np.int32]  # (trees, rows): where in `lists` those columns start, or which of `bit_sets` they are
    lists: Span[np.int32]  # (trees, columns)
    bit_sets: Span[np.int32]  # (sets, blocks, lanes)
    touches: Span[np.int32]  # (sets, touch_stride): 1 for each block in which the set has a bit


class _Filing(Struct):
    index: LeafSets
    tree: int
    row_leaves: Span[np.int32]
    column_leaves: Span[np.int32]
    n_bit_sets: Span[np.int64]
    # For each node, and for `NOWHERE` just before them. All zero between calls.
    sizes: Span[np.int32]
    places: Span[np.int32]


@kernel
def counter_bits() -> int:
    return 16 if WIDE_COUNTERS else 8


@kernel
def _set_bit(bit_set: Span[np.int32], column: int) -> None:
    """The column's bit is in its counter's lane and field, shifted by the vector's number within the block."""
    word, field = (column >> 1, column & 1) if WIDE_COUNTERS else (column >> 2, column & 3)
    shift = (word & counter_bits() * LANES - 1) // LANES
    bit_set[column // BLOCK * LANES + word % LANES] |= 1 << field * counter_bits() + shift


@routine
def _file_tree(job: _Filing) -> int:
    index, leaves, sizes, places = job.index, job.column_leaves, job.sizes, job.places
    lists, start = index.lists + job.tree * index.n_columns, 0
    sort_by_leaf(leaves, index.n_columns, 0, sizes, places, lists)
    while start < index.n_columns:
        leaf = leaves[lists[start]]
        end, places[leaf], sizes[leaf] = places[leaf], start, (leaf != NOWHERE) * -sizes[leaf]
        if sizes[leaf] > index.most_listed:
            places[leaf] = reserve(job.n_bit_sets, 1)
            for at in range(start, end):
                _set_bit(index.bit_sets + places[leaf] * index.n_blocks * LANES, lists[at])
                index.touches[places[leaf] * index.touch_stride + lists[at] // BLOCK] = 1
        start = end
    for row in range(index.n_rows):
        at, leaf = job.tree * index.n_rows + row, job.row_leaves[row]
        index.sizes[at], index.places[at] = sizes[leaf], places[leaf]
    for column in range(index.n_columns):
        sizes[leaves[column]] = places[leaves[column]] = 0
    return 0


def counter_variant(n_trees: int) -> Variant:
    if n_trees > MOST_TREES:
        raise ValueError(f"The model has {n_trees} trees, but proximities are limited to {MOST_TREES}. Use fewer.")
    return variant_of({WIDE_COUNTERS: n_trees > _MOST_NARROW_TREES})


def index_leaves(row_leaves: np.ndarray, column_leaves: np.ndarray, n_threads: int) -> LeafSets:
    """Both arguments are C-ordered int32, as (trees, rows)."""
    n_trees, n_columns = column_leaves.shape
    n_blocks, most_listed = -(-n_columns // BLOCK), max(LANES, n_columns // _LARGE_SHARE)
    # Room for as many bit sets as there can be. Pages that are never written take no memory.
    most_sets, touch_stride = n_trees * (n_columns // (most_listed + 1)), -(-n_blocks // LANES) * LANES
    index = LeafSets(
        n_trees=n_trees,
        n_rows=row_leaves.shape[1],
        n_columns=n_columns,
        n_blocks=n_blocks,
        touch_stride=touch_stride,
        most_listed=most_listed,
        sizes=np.empty_like(row_leaves),
        places=np.empty_like(row_leaves),
        lists=np.empty_like(column_leaves),
        bit_sets=aligned(most_sets * n_blocks * LANES, np.int32),
        touches=aligned(most_sets * touch_stride, np.int32),
    )
    n_slots, n_bit_sets = max(row_leaves.max(), column_leaves.max()) + 2, np.zeros(1, np.int64)
    variant = counter_variant(n_trees)

    def worker(tasks: Tasks) -> None:
        scratch = {name: (np.zeros(n_slots, np.int32), 1) for name in ("sizes", "places")}
        job = _Filing(index=index, n_bit_sets=n_bit_sets, **scratch)
        for tree in tasks:
            job.fill(tree=tree, row_leaves=row_leaves[tree], column_leaves=column_leaves[tree])
            _file_tree(job, variant)

    _file_tree.entry(variant)
    run_workers(worker, n_trees, min(n_threads, 1 + column_leaves.size // _PAIRS_PER_THREAD))
    return index
