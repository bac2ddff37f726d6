"""Adds the leaves that a tile of pairs has reached to the rows' results."""

import numpy as np

from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers, larger, select, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, load_two, store
from quickwood.native.routines import kernel, routine
from quickwood.predict.state import MOMENT_FIELDS, ORIGIN, SPREAD, SQUARES, TOTAL, Walk

_ROUNDING = 1 + 1e-9


@kernel
def _add_to_moments(walk: Walk, row: int, values: Span[np.float64]) -> None:
    for output in range(walk.trees.width):
        moments = walk.moments + (row * walk.trees.width + output) * MOMENT_FIELDS
        value, origin = values[output] * walk.per_unit[output], moments[ORIGIN]
        moments[ORIGIN] = origin = select(origin == origin, origin, value)
        moments[TOTAL] += value - origin
        moments[SQUARES] += (value - origin) * (value - origin)


@kernel
def _add_votes(walk: Walk, sums: Span[np.float64], first: int, end: int) -> int:
    """Count the leaves of one class. List the other pairs' rows and payloads, and return how many they are."""
    pairs, cells, n_pure, n_others = walk.pairs, walk.pairs.links, 0, 0
    for at in range(first, end, LANES):
        rows, payloads, inside = load(pairs.rows, at), load(pairs.payloads, at), lane_numbers() < end - at
        is_pure, is_other = (payloads < 0) & inside, (payloads >= 0) & inside
        store_selected(cells, n_pure, rows * walk.trees.width - 1 - payloads, is_pure)
        store_selected(pairs.stopped_numbers, n_others, rows, is_other)
        store_selected(pairs.stopped_nodes, n_others, payloads, is_other)
        n_pure, n_others = n_pure + count(is_pure), n_others + count(is_other)
    for at in range(n_pure):
        sums[cells[at]] += 1.0
    return n_others


@kernel
def _add_values(walk: Walk, tree: int, rows: Span[np.int32], payloads: Span[np.int32], size: int, width: int) -> None:
    done, whole_lanes = walk.block - walk.first_row, width & -LANES
    sums, table = walk.sums + done * width, walk.trees.values + walk.trees.value_starts[tree] * width
    for pair in range(size):
        own, values = sums + rows[pair] * width, table + payloads[pair] * width
        for at in range(0, whole_lanes, LANES):
            store(own, at, load(own, at) + load(values, at))
        for at in range(whole_lanes, width - 1, 2):
            store(own, at, load_two(own, at) + load_two(values, at))
        if width & 1:
            own[width - 1] += values[width - 1]
        if SPREAD:
            _add_to_moments(walk, done + rows[pair], values)


@kernel
def _add_leaves(walk: Walk, tree: int, first: int, end: int) -> None:
    """For the pairs from `first` to `end`, which are all of this tree."""
    trees, pairs, done = walk.trees, walk.pairs, walk.block - walk.first_row
    if walk.is_out_of_bag:
        for pair in range(first, end):
            walk.n_votes[done + pairs.rows[pair]] += 1
    rows, payloads, size = pairs.rows + first, pairs.payloads + first, end - first
    if trees.has_pure_leaves:
        size = _add_votes(walk, walk.sums + done * trees.width, first, end)
        rows, payloads = pairs.stopped_numbers, pairs.stopped_nodes
    # Constant widths let the compiler unroll the commonest cases.
    if trees.width == 1:
        _add_values(walk, tree, rows, payloads, size, 1)
    elif trees.width == 2:
        _add_values(walk, tree, rows, payloads, size, 2)
    else:
        _add_values(walk, tree, rows, payloads, size, trees.width)


@routine
def gather_values(walk: Walk) -> int:
    """Add the values of the tile's leaves to `sums`."""
    tile, ends = walk.tile, walk.pairs.tree_ends
    for at in range(tile.end_tree - tile.first_tree):
        _add_leaves(walk, tile.first_tree + at, ends[at], ends[at + 1])
    return 0


@routine
def gather_leaves(walk: Walk) -> int:
    """Put the numbers of the tile's leaves in `leaves`."""
    tile, trees, pairs = walk.tile, walk.trees, walk.pairs
    for tree in range(tile.first_tree, tile.end_tree):
        leaves = walk.leaves + ((walk.block - walk.first_row) * trees.n_trees + tree)
        shift, ends = pairs.base - trees.node_starts[tree], pairs.tree_ends + (tree - tile.first_tree)
        for pair in range(ends[0], ends[1]):
            leaves[pairs.rows[pair] * trees.n_trees] = pairs.reached[pair] + shift
    return 0


@kernel
def mark_settled(walk: Walk, n_trees_left: int) -> None:
    """Skip the block's rows whose leading class is further ahead than the remaining trees can vote."""
    width, bits = walk.trees.width, 0
    for row in range(walk.block_end - walk.block):
        sums, best, second = walk.sums + (walk.block - walk.first_row + row) * width, 0.0, 0.0
        for at in range(width):
            best, second = larger(best, sums[at]), larger(second, smaller(best, sums[at]))
        bits = select(row & 7 == 0, 0, bits) | (best > (second + n_trees_left) * _ROUNDING) << (row & 7)
        walk.skipped[row >> 3] = bits
