"""The one walker. It encodes a block of rows, and takes it through the trees a tile of pairs at a time.

With many rows a tile is one tree and `TILE` rows; with few, it is all the rows and many trees.
"""

import numpy as np

from quickwood.forest.nodes import NODE_WORDS
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, ints, lane_numbers, larger, smaller
from quickwood.native.memory import Span, call, is_raised, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine
from quickwood.predict.stages import wanted_rows
from quickwood.predict.state import RECORDS, TILE, Walk
from quickwood.predict.votes import mark_settled

_LINE_WORDS, _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS = 16, 100, 1 << 20
_NEAR_WORDS = 1 << 18  # so few stay in the cache
_MOST_IN_TILE = 2**31 - 1
_CHECKS = 8  # how often rows are looked at for a settled class


@kernel
def _start_pairs(walk: Walk, tree: int, n_pairs: int) -> int:
    """Add the tree's pairs to the tile, and return its new size."""
    pairs, first, end = walk.pairs, walk.tile.first_row, walk.tile.end_row
    if walk.stages.head_start:
        walk.tile.tree = tree
        call(walk.stages.head_start, walk)
    root = ints(walk.trees.node_starts[tree] - pairs.base)
    for row in range(first, end, LANES):
        wanted = wanted_rows(walk, tree, row, end)
        nodes = load(pairs.reached, row - first) if walk.stages.head_start else root
        if walk.tile.skips:
            store_selected(pairs.nodes, n_pairs, nodes, wanted)
            store_selected(pairs.rows, n_pairs, lane_numbers() + row, wanted)
        else:
            store(pairs.nodes, n_pairs, nodes)
            store(pairs.rows, n_pairs, lane_numbers() + row)
        if RECORDS:
            store(pairs.record_starts, n_pairs, walk.trees.record_starts[tree] - pairs.first_record)
        n_pairs += count(wanted) if walk.tile.skips else smaller(LANES, end - row)
    return n_pairs


@kernel
def _walk_tile(walk: Walk) -> None:
    tile, ends = walk.tile, walk.pairs.tree_ends
    for at in range(tile.end_tree - tile.first_tree):
        ends[at + 1] = _start_pairs(walk, tile.first_tree + at, ends[at])
    call(walk.stages.descend, walk)
    call(walk.stages.gather, walk)


@kernel
def _touch(words: Span[np.uint32], first: int, end: int) -> int:
    """Read a word of each cache line. A processor may drop a burst of prefetches, but not of loads."""
    found = 0
    for at in range(first, end, _LINE_WORDS):
        found |= words[at]
    return found


@kernel
def _fetch_trees(walk: Walk, tree: int, end_tree: int, n_rows: int) -> None:
    """If the rows will touch most of these trees, reading them in order is far quicker than missing each line."""
    trees, n_words = walk.trees, 2 * walk.trees.width
    first, end = NODE_WORDS * trees.node_starts[tree], NODE_WORDS * trees.node_starts[end_tree]
    most = smaller(n_rows * (end_tree - tree) * _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS)
    is_fetched = end - first <= most and n_rows >= LANES
    walk.tile.is_far = not is_fetched or end - first > _NEAR_WORDS
    walk.tile.is_cold = not is_fetched and 2 * n_rows > TILE
    if is_fetched:
        walk.tile.touched = _touch(trees.nodes, first, end)
        if trees.width <= 2 and not walk.wants_leaves:
            first, end = n_words * trees.value_starts[tree], n_words * trees.value_starts[end_tree]
            walk.tile.touched |= _touch(view(trees.values, np.uint32), first, end)


@kernel
def _walk_block(walk: Walk) -> None:
    """Values are added row by row in the order of the trees, so the batch size cannot change a sum."""
    starts, record_starts = walk.trees.node_starts, walk.trees.record_starts
    n_trees, n_rows = walk.trees.n_trees, walk.block_end - walk.block
    tile, tile_trees = walk.tile, larger(1, whole(TILE / n_rows))
    tree, tile.skips, next_check = 0, walk.is_out_of_bag, (n_trees >> 1) + 1
    while tree < n_trees and not is_raised(walk.stop):
        if walk.wants_leader and tree >= next_check:
            mark_settled(walk, n_trees - tree)
            tile.skips, next_check = True, tree + 1 + n_trees // (2 * _CHECKS)
        end_tree = smaller(tree + tile_trees, n_trees)
        if larger(starts[end_tree] - starts[tree], record_starts[end_tree] - record_starts[tree]) > _MOST_IN_TILE:
            end_tree = tree + 1
        walk.pairs.base, walk.pairs.first_record = starts[tree], record_starts[tree]
        _fetch_trees(walk, tree, end_tree, n_rows)
        tile.first_tree, tile.end_tree = tree, end_tree
        for first in range(0, n_rows, TILE):
            tile.first_row, tile.end_row = first, smaller(first + TILE, n_rows)
            _walk_tile(walk)
        tree = end_tree


@routine
def walk_rows(walk: Walk) -> int:
    """Fill `leaves`, or put the mean of the trees' values in `sums`. Out of bag, add to `sums` instead."""
    width = walk.trees.width
    for block in range(walk.first_row, walk.end_row, walk.block_rows):
        walk.next_block = block
        if not walk.is_encoded:
            call(walk.stages.encode, walk)
        sums = walk.sums + (block - walk.first_row) * width
        n_sums = 0 if walk.wants_leaves or walk.is_out_of_bag else (walk.block_end - block) * width
        for at in range(n_sums):
            sums[at] = 0.0
        _walk_block(walk)
        for at in range(n_sums):
            sums[at] /= walk.trees.n_trees
    return 0
