"""Predicts each row at up to 64 grid points in one walk.

The walker takes a row down a copy of the trees in which every split on a grid feature looks like a leaf.
At such a split the row's grid points, a set of bits, divide between the children. Points that stay
together share all the rest of the work, and each still meets one leaf of each tree, in order.
"""

import numpy as np

from quickwood.forest.nodes import (
    OFFSET,
    TERM_WORDS,
    Trees,
    feature_of,
    features_read,
    is_record,
    leaf_outputs,
    leaf_value,
    link_at,
    offset_of,
    record_at,
    split_at,
)
from quickwood.inspection.routing import Mixer, lanes_go_right, mixed_goes_left
from quickwood.native.lanes import LANES, lane_numbers, mask_bits, select, smaller
from quickwood.native.memory import Span, Struct, is_raised, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import lowest_bit
from quickwood.native.routines import kernel, routine
from quickwood.predict.encoding import encode_block
from quickwood.predict.state import RECORDS, TILE, Walk
from quickwood.predict.steps import descend

POINTS = 64
ON_GRID = 1  # the group of the grid's features


class Halting(Struct):
    trees: Trees
    groups: Span[np.int32]
    nodes: Span[np.uint32]  # the result


@routine
def halt_at_grid_features(job: Halting) -> int:
    trees = job.trees
    for tree in range(trees.n_trees):
        for node in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            link, halts = link_at(trees.nodes, node), False
            if is_record(trees.nodes, node):
                features, n_features = features_read(record_at(trees, tree, node))
                for term in range(n_features):
                    halts |= job.groups[features[TERM_WORDS * term]] == ON_GRID
            else:
                halts = link != 0 and job.groups[feature_of(trees.links, link)] == ON_GRID
            view(job.nodes, np.int64)[node] = select(halts, 0, view(trees.nodes, np.int64)[node])
    return 0


class Sweep(Struct):
    walk: Walk  # of the rows, through the halting copy
    grid: Walk  # of the points, by columns, with the true trees
    mixer: Mixer
    first_row: int
    end_row: int
    n_points: int
    stride: int  # that many, rounded up to whole lanes
    stack: Span[np.int64]  # branches still to walk: node, row, points. A row's sets of points never overlap.
    points: Span[np.int64]  # for each of the walker's pairs
    at_splits: Span[np.int64]  # which pairs halted at a split
    at_leaves: Span[np.int64]
    sums: Span[np.float64]  # (rows, outputs, stride)


@kernel
def _divide(job: Sweep, tree: int, node: int, row: int, points: int) -> tuple[int, int]:
    """The left child, and the points that go right."""
    trees, right = job.grid.trees, 0
    link, payload = link_at(trees.nodes, node), split_at(trees.nodes, node)
    if RECORDS and link == 0:
        record = record_at(trees, tree, node)
        while points:
            point, points = lowest_bit(points), points & (points - 1)
            right |= (1 - mixed_goes_left(record, job.mixer, job.walk.cells, row, point, ON_GRID)) << point
        return node + record[OFFSET], right
    for first in range(0, job.stride, LANES):
        right |= mask_bits(lanes_go_right(job.grid, link, payload, first)) << first
    return node + (offset_of(trees.links, link)), right & points


@kernel
def _add_leaf(job: Sweep, tree: int, node: int, row: int, points: int) -> None:
    trees = job.grid.trees
    first_output, end_output = leaf_outputs(trees, node)
    for output in range(first_output, end_output):
        value = leaf_value(trees, tree, node, output)
        sums = job.sums + ((row - job.first_row) * trees.width + output) * job.stride
        for first in range(0, job.stride, LANES):
            chosen = (1 << lane_numbers()) & (points >> first) != 0
            store(sums, first, select(chosen, load(sums, first) + value, load(sums, first)))


@kernel
def _push(stack: Span[np.int64], size: int, node: int, row: int, points: int) -> int:
    stack[3 * size], stack[3 * size + 1], stack[3 * size + 2] = node, row, points
    return size + (points != 0)


@kernel
def _advance(job: Sweep, tree: int, size: int) -> int:
    """Walk a tile of branches from the top of the stack until they halt. Returns the stack's new size."""
    pairs, nodes, n_pairs = job.walk.pairs, job.grid.trees.nodes, smaller(size, TILE)
    size, root = size - n_pairs, pairs.base
    for pair in range(n_pairs):
        branch = job.stack + 3 * (size + pair)
        pairs.nodes[pair], pairs.rows[pair], job.points[pair] = branch[0] - root, branch[1] - job.first_row, branch[2]
    descend(job.walk, n_pairs)
    n_splits = 0
    for pair in range(n_pairs):  # sorted first, to spare a branch that cannot be predicted
        job.at_splits[n_splits] = job.at_leaves[pair - n_splits] = pair
        n_splits += (link_at(nodes, (root + pairs.reached[pair])) != 0) | is_record(nodes, root + pairs.reached[pair])
    for at in range(n_pairs - n_splits):
        pair = job.at_leaves[at]
        _add_leaf(job, tree, root + pairs.reached[pair], job.first_row + pairs.rows[pair], job.points[pair])
    for at in range(n_splits):
        pair = job.at_splits[at]
        row, points = job.first_row + pairs.rows[pair], job.points[pair]
        left, right = _divide(job, tree, root + pairs.reached[pair], row, points)
        size = _push(job.stack, _push(job.stack, size, left, row, points ^ right), left + 1, row, right)
    return size


@routine
def sweep_rows(job: Sweep) -> int:
    """Add each tree's values, at each of the grid's points, to `sums`."""
    walk = job.walk
    encode_block(walk, job.first_row, job.end_row)
    encode_block(job.grid, 0, job.n_points)
    all_points, walk.tile.is_far = (2 << (job.n_points - 1)) - 1, True  # no tree is read ahead here
    for tree in range(walk.trees.n_trees):
        walk.pairs.base, walk.pairs.first_record = walk.trees.node_starts[tree], walk.trees.record_starts[tree]
        for first in range(job.first_row, job.end_row, TILE):
            size = 0
            for row in range(first, smaller(first + TILE, job.end_row)):
                size = _push(job.stack, size, walk.trees.node_starts[tree], row, all_points)
            while size:
                size = _advance(job, tree, size)
            if is_raised(walk.stop):
                return 0
    return 0
