"""The one walker. It encodes a block of rows, and takes it through the trees a tile of pairs at a time.

With many rows a tile is one tree and `TILE` rows; with few, it is all the rows and many trees.
"""

import numpy as np

from quickwood.forest.nodes import NODE_WORDS
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, Mask, count, lane_numbers, larger, smaller
from quickwood.native.memory import Span, is_raised, prefetch, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine
from quickwood.predict.crowns import lay_out_crown, pass_crown
from quickwood.predict.encoding import encode_block
from quickwood.predict.sifting import sift
from quickwood.predict.spines import find_exits
from quickwood.predict.state import LEAVES, OUT_OF_BAG, RECORDS, SIFTED, SPARSE, TILE, Walk
from quickwood.predict.steps import arrive, descend
from quickwood.predict.votes import add_leaves, mark_settled

_LINE_WORDS, _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS = 16, 64, 1 << 20
_MOST_IN_TILE = 2**31 - 1
_CHECKS = 8  # how often rows are looked at for a settled class


@kernel
def _wanted(walk: Walk, tree: int, row: int, end: int, skips: bool) -> Mask:
    """Which of the block's rows from `row` on, short of `end`, the tree has to walk."""
    bits = 0
    if skips:
        place = row + walk.block if OUT_OF_BAG else row
        bits = view(walk.skipped + (tree * walk.skipped_stride + (place >> 3)), np.int32)[0] >> (place & 7)
    return (lane_numbers() < end - row) & ((1 << lane_numbers()) & bits == 0)


@kernel
def _sift_block(walk: Walk, tree: int, skips: bool) -> None:
    n_rows, size = walk.block_end - walk.block, 0
    for row in range(0, n_rows, LANES):
        wanted = _wanted(walk, tree, row, n_rows, skips)
        store_selected(walk.sieve.rows, size, lane_numbers() + row, wanted)
        size += count(wanted)
    store(walk.sieve.rows, size, 0)
    sift(walk, tree, size)


@kernel
def _head_start(walk: Walk, tree: int, first: int, end: int, skips: bool) -> Span[np.int32]:
    """For each of these rows of the block, a node on its way down the tree, as far down as is quick to find."""
    places = walk.pairs.reached
    if SPARSE:
        for row in range(first, end):
            places[row - first] = walk.exits[row * walk.trees.n_trees + tree] - walk.pairs.base
        return places
    if SIFTED and walk.sieve.spare_code:
        if first == 0:
            _sift_block(walk, tree, skips)
        return walk.sieve.exits + first
    if first == 0:
        lay_out_crown(walk, tree, walk.block_end - walk.block, skips)
    pass_crown(walk, first, end)
    return places


@kernel
def _start_pairs(walk: Walk, tree: int, first: int, end: int, skips: bool, n_pairs: int) -> int:
    """Add the tree's pairs with these rows of the block to the tile, and return its new size."""
    pairs, places = walk.pairs, _head_start(walk, tree, first, end, skips)
    for row in range(first, end, LANES):
        wanted, nodes = _wanted(walk, tree, row, end, skips), load(places, row - first)
        store_selected(pairs.nodes, n_pairs, nodes, wanted)
        store_selected(pairs.rows, n_pairs, lane_numbers() + row, wanted)
        if RECORDS:
            store(pairs.record_starts, n_pairs, walk.trees.record_starts[tree] - pairs.first_record)
        n_pairs += count(wanted)
    return n_pairs


@kernel
def _walk_tile(walk: Walk, first_tree: int, end_tree: int, first: int, end: int, skips: bool) -> None:
    ends = walk.pairs.tree_ends
    for tree in range(first_tree, end_tree):
        ends[tree - first_tree + 1] = _start_pairs(walk, tree, first, end, skips, ends[tree - first_tree])
    if walk.crown.is_whole_tree and end_tree == first_tree + 1:
        arrive(walk, ends[1])
    else:
        descend(walk, ends[end_tree - first_tree])
    for tree in range(first_tree, end_tree):
        add_leaves(walk, tree, ends[tree - first_tree], ends[tree - first_tree + 1])


@kernel
def _fetch_tree(walk: Walk, tree: int, n_rows: int) -> None:
    """If the rows will touch most of a tree, reading it in order is far quicker than missing each line in turn."""
    trees = walk.trees
    first, end = NODE_WORDS * trees.node_starts[tree], NODE_WORDS * trees.node_starts[tree + 1]
    if end - first <= smaller(n_rows * _FETCHED_WORDS_PER_ROW, _MOST_FETCHED_WORDS):
        for at in range(first, end, _LINE_WORDS):
            prefetch(trees.nodes, at)
        if trees.width <= 2 and not LEAVES:
            for at in range(trees.value_starts[tree] * trees.width, trees.value_starts[tree + 1] * trees.width, 8):
                prefetch(trees.values, at)


@kernel
def _walk_block(walk: Walk) -> None:
    """Values are added row by row in the order of the trees, so the batch size cannot change a sum."""
    starts, record_starts = walk.trees.node_starts, walk.trees.record_starts
    n_trees, n_rows = walk.trees.n_trees, walk.block_end - walk.block
    tree, tile_trees, skips, next_check = 0, larger(1, whole(TILE / n_rows)), bool(OUT_OF_BAG), (n_trees >> 1) + 1
    while tree < n_trees and not is_raised(walk.stop):
        if walk.wants_leader and tree >= next_check:
            mark_settled(walk, n_trees - tree)
            skips, next_check = True, tree + 1 + n_trees // (2 * _CHECKS)
        end_tree = smaller(tree + tile_trees, n_trees)
        if larger(starts[end_tree] - starts[tree], record_starts[end_tree] - record_starts[tree]) > _MOST_IN_TILE:
            end_tree = tree + 1
        walk.pairs.base, walk.pairs.first_record = starts[tree], record_starts[tree]
        if tile_trees == 1:
            _fetch_tree(walk, tree, n_rows)
        for first in range(0, n_rows, TILE):
            _walk_tile(walk, tree, end_tree, first, smaller(first + TILE, n_rows), skips)
        tree = end_tree


@routine
def walk_rows(walk: Walk) -> int:
    """Fill `leaves`, or put the mean of the trees' values in `sums`. Out of bag, add to `sums` instead."""
    width = walk.trees.width
    for block in range(walk.first_row, walk.end_row, walk.block_rows):
        encode_block(walk, block, smaller(block + walk.block_rows, walk.end_row))
        sums = walk.sums + (block - walk.first_row) * width
        n_sums = 0 if LEAVES or OUT_OF_BAG else (walk.block_end - block) * width
        for at in range(n_sums):
            sums[at] = 0.0
        if SPARSE:
            find_exits(walk)
        _walk_block(walk)
        for at in range(n_sums):
            sums[at] /= walk.trees.n_trees
    return 0
