"""The one walker. Many (row, tree) pairs step down together, so that no step waits for another.

With many rows a tile is one tree and `TILE` rows; with few, it is all the rows and many trees.
"""

import numpy as np

from quickwood.native.lanes import larger, select, smaller
from quickwood.native.memory import Span, is_raised, prefetch, view
from quickwood.native.primitives import is_below, whole
from quickwood.native.routines import kernel, routine
from quickwood.nodes import OFFSET
from quickwood.prediction.encoding import encode_dense, scatter_sparse
from quickwood.prediction.records import record_goes_left
from quickwood.prediction.spines import find_exits
from quickwood.prediction.state import (
    LEAVES,
    MASKS,
    MOMENT_FIELDS,
    ORIGIN,
    OUT_OF_BAG,
    SPARSE,
    SPREAD,
    SQUARES,
    TILE,
    TOTAL,
    Walk,
)
from quickwood.prediction.trees import is_record, record_at

_STEPS = 3
_LINE_WORDS, _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS = 16, 64, 1 << 20
_LOW_WORD = 2**32 - 1


@kernel
def step(nodes: Span[np.uint32], keys: Span[np.uint32], at: int, mask: int, shift: int, stride: int) -> int:
    """The next node. A link of 0 leads to itself."""
    link, payload = nodes[2 * at], nodes[2 * at + 1]
    key = keys[(link & mask) * stride if SPARSE else link & mask]
    if MASKS:
        is_mask = 0 - (link >> (shift - 1) & 1)
        key, payload = key & (payload | ~is_mask), payload & ~is_mask
    return at + (link >> shift) + is_below(payload, key)


@kernel
def _step_by_record(walk: Walk, at: int, pair: int) -> int:
    record = record_at(walk.trees, walk.pair_trees[pair], at)
    return at + record[OFFSET] + 1 - record_goes_left(record, walk.cells, walk.pair_rows[pair])


@kernel
def _advance(walk: Walk, n_walking: int, lists_stopped: bool) -> int:
    """A few steps for every pair. Those that stop drop out of the list, without a branch. Return how many go on."""
    nodes, places, tags, reached, stopped = walk.trees.nodes, walk.places, walk.tags, walk.reached, walk.stopped
    keys, mask, shift, stride = walk.keys, walk.column_mask, walk.trees.column_bits + 2, walk.column_stride
    n_kept = 0
    for pair in range(n_walking):
        at, tag = places[pair], tags[pair]
        for _ in range(_STEPS):
            at = step(nodes, keys + (tag & _LOW_WORD), at, mask, shift, stride)
        places[n_kept], tags[n_kept], reached[tag >> 32] = at, tag, at
        if lists_stopped:
            stopped[pair - n_kept] = tag
        n_kept += nodes[2 * at] != 0
    return n_kept


@kernel
def _pass_records(walk: Walk, n_walking: int, n_stopped: int) -> int:
    """Send on the pairs that have stopped at a record, and not at a leaf. Return how many are walking now."""
    nodes, stopped, reached, n_held = walk.trees.nodes, walk.stopped, walk.reached, 0
    for at in range(n_stopped):
        stopped[n_held] = tag = stopped[at]
        n_held += is_record(nodes, reached[tag >> 32])
    for at in range(n_held):
        pair = stopped[at] >> 32
        walk.places[n_walking + at], walk.tags[n_walking + at] = _step_by_record(walk, reached[pair], pair), stopped[at]
    return n_walking + n_held


@kernel
def descend(walk: Walk, n_walking: int) -> None:
    """Take every pair to its leaf."""
    has_records = walk.trees.record_starts[walk.trees.n_trees] > 0
    while n_walking and has_records:
        n_kept = _advance(walk, n_walking, True)
        n_walking = _pass_records(walk, n_kept, n_walking - n_kept)
    while n_walking:
        n_walking = _advance(walk, n_walking, False)


@kernel
def _start_pairs(walk: Walk, first_tree: int, end_tree: int, block: int, first: int, end: int) -> int:
    places, tags, rows, row_stride, n_pairs = walk.places, walk.tags, walk.pair_rows, walk.row_stride, 0
    trees = walk.pair_trees
    for tree in range(first_tree, end_tree):
        root = walk.trees.node_starts[tree]
        for row in range(first, end):
            if SPARSE:
                root = walk.exits[(row - block) * walk.trees.n_trees + tree]
            places[n_pairs], tags[n_pairs], rows[n_pairs] = root, n_pairs << 32 | (row - block) * row_stride, row
            trees[n_pairs] = tree
            if OUT_OF_BAG:
                n_pairs -= walk.in_bag[tree * walk.in_bag_stride + (row >> 3)] >> (row & 7) & 1
            n_pairs += 1
        walk.tree_ends[tree - first_tree + 1] = n_pairs
    return n_pairs


@kernel
def _add_to_moments(walk: Walk, row: int, values: Span[np.float64]) -> None:
    for output in range(walk.trees.width):
        moments = walk.moments + (row * walk.trees.width + output) * MOMENT_FIELDS
        value, origin = values[output] * walk.per_unit[output], moments[ORIGIN]
        moments[ORIGIN] = origin = select(origin == origin, origin, value)
        moments[TOTAL] += value - origin
        moments[SQUARES] += (value - origin) * (value - origin)


@kernel
def _add_leaves(walk: Walk, tree: int, first: int, end: int) -> None:
    trees, rows, reached, width = walk.trees, walk.pair_rows, walk.reached, walk.trees.width
    payloads, values = view(trees.nodes, np.int32) + 1, trees.values + trees.value_starts[tree] * width
    all_sums, first_row = walk.sums, walk.first_row
    for pair in range(first, end):
        row = rows[pair] - first_row
        if LEAVES:
            walk.leaves[row * trees.n_trees + tree] = reached[pair] - trees.node_starts[tree]
            continue
        payload, sums = payloads[2 * reached[pair]], all_sums + row * width
        if payload < 0:
            sums[-1 - payload] += 1.0
        elif width == 1:
            sums[0] += values[payload]
        else:
            for group in range(width):
                sums[group] += values[payload * width + group]
        if SPREAD:
            _add_to_moments(walk, row, values + payload * width)
        if OUT_OF_BAG:
            walk.n_votes[row] += 1


@kernel
def _fetch_tree(walk: Walk, tree: int, n_rows: int) -> None:
    """If the rows will touch most of a tree, reading it in order is far quicker than missing each line in turn."""
    trees = walk.trees
    first, end = 2 * trees.node_starts[tree], 2 * trees.node_starts[tree + 1]
    if end - first <= smaller(n_rows * _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS):
        for at in range(first, end, _LINE_WORDS):
            prefetch(trees.nodes, at)


@kernel
def _walk_block(walk: Walk, block: int, block_end: int) -> None:
    """Values are added row by row in the order of the trees, so the batch size cannot change a sum."""
    n_trees, tile_trees = walk.trees.n_trees, larger(1, whole(TILE / (block_end - block)))
    for first_tree in range(0, n_trees, tile_trees):
        end_tree = smaller(first_tree + tile_trees, n_trees)
        if tile_trees == 1:
            _fetch_tree(walk, first_tree, block_end - block)
        for first in range(block, block_end, TILE):
            descend(walk, _start_pairs(walk, first_tree, end_tree, block, first, smaller(first + TILE, block_end)))
            for tree in range(first_tree, end_tree):
                _add_leaves(walk, tree, walk.tree_ends[tree - first_tree], walk.tree_ends[tree - first_tree + 1])
        if is_raised(walk.stop):
            break


@routine
def walk_rows(walk: Walk) -> int:
    """Fill `leaves`, or put the mean of the trees' values in `sums`. Out of bag, add to `sums` instead."""
    width = walk.trees.width
    for block in range(walk.first_row, walk.end_row, walk.block_rows):
        block_end = smaller(block + walk.block_rows, walk.end_row)
        sums = walk.sums + (block - walk.first_row) * width
        n_sums = 0 if LEAVES or OUT_OF_BAG else (block_end - block) * width
        for at in range(n_sums):
            sums[at] = 0.0
        if SPARSE:
            scatter_sparse(walk, block, block_end, False)
            find_exits(walk, block, block_end)
        else:
            encode_dense(walk, block, block_end)
        _walk_block(walk, block, block_end)
        if SPARSE:
            scatter_sparse(walk, block, block_end, True)
        for at in range(n_sums):
            sums[at] /= walk.trees.n_trees
    return 0
