"""Lays trees out in the order in which SHAP visits their nodes, with all that does not depend on the row."""

import numpy as np

from quickwood.forest.nodes import Trees, leaf_outputs, leaf_value
from quickwood.native.lanes import larger
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine
from quickwood.structure import Structure

# A visit enters a node from its parent, which tests FEATURE. EARLIER is the level of the last visit on the
# path that tested the same feature, or 0. A tree's visits start where its nodes do, with the root.
NODE, PARENT, LEVEL, FEATURE, EARLIER, IS_RIGHT, IS_SECOND, IS_LEAF, VISIT_FIELDS = range(9)


class Tour(Struct):
    visits: Span[np.int32]
    shares: Span[np.float64]  # for each visit, the node's part of its parent's weight
    most_features: Span[np.int64]  # for each tree, the most distinct features on one path
    depth: int
    most_waiting: int  # the most second children on one path, whose siblings' sums must wait for them
    base: Span[np.float64]  # the sum, over the trees, of the weighted mean of the leaves


class _Planner(Struct):
    tour: Tour
    trees: Trees
    left: Span[np.int64]
    features: Span[np.int64]
    weights: Span[np.float64]
    stack: Span[np.int32]  # nodes to visit: number, parent, level, is second
    path: Span[np.int32]  # for each level: visit, distinct features, second children
    latest: Span[np.int32]  # for each feature, the last level of the path that tested it


@kernel
def _add_to_base(planner: _Planner, tree: int, node: int) -> None:
    trees, base = planner.trees, planner.tour.base
    share = planner.weights[node] / planner.weights[trees.node_starts[tree]]
    first, end = leaf_outputs(trees, node)
    for output in range(first, end):
        base[output] += share * leaf_value(trees, tree, node, output)


@kernel
def _retreat(planner: _Planner, depth: int, level: int) -> None:
    """Cut the path, which ends at `depth`, back to `level`."""
    for passed in range(depth, level, -1):
        visit = planner.tour.visits + planner.path[3 * passed] * VISIT_FIELDS
        planner.latest[visit[FEATURE]] = visit[EARLIER]


@kernel
def _add_visit(planner: _Planner, tree: int, number: int, entry: Span[np.int32]) -> None:
    tour, node, parent, level = planner.tour, entry[0], entry[1], entry[2]
    visit, feature, here = tour.visits + number * VISIT_FIELDS, planner.features[parent], planner.path + 3 * level
    visit[NODE], visit[PARENT], visit[LEVEL], visit[FEATURE], visit[IS_SECOND] = node, parent, level, feature, entry[3]
    visit[IS_RIGHT], visit[IS_LEAF] = node - planner.left[parent], planner.left[node] < 0
    visit[EARLIER], planner.latest[feature] = planner.latest[feature], level
    tour.shares[number] = larger(0.0, planner.weights[node] / planner.weights[parent])
    here[0], here[1], here[2] = number, here[-2] + (visit[EARLIER] == 0), here[-1] + entry[3]
    tour.most_features[tree] = larger(tour.most_features[tree], here[1])
    tour.depth, tour.most_waiting = larger(tour.depth, level), larger(tour.most_waiting, here[2])


@routine
def _plan(planner: _Planner) -> int:
    """The heavier child goes first, so that few sums wait however deep the tree is."""
    trees, stack = planner.trees, planner.stack
    for tree in range(trees.n_trees):
        stack[0], stack[2], size, depth = trees.node_starts[tree], 0, 1, 0
        for number in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            size -= 1
            node, level = stack[4 * size], stack[4 * size + 2]
            if level:
                _retreat(planner, depth, level - 1)
                _add_visit(planner, tree, number, stack + 4 * size)
            depth, left = level, planner.left[node]
            if left < 0:
                _add_to_base(planner, tree, node)
                continue
            right_first = np.int64(planner.weights[left + 1] > planner.weights[left])
            for is_second in range(1, -1, -1):
                entry = stack + 4 * size
                entry[0], entry[1], entry[2], entry[3] = left + (right_first ^ is_second), node, level + 1, is_second
                size += 1
        _retreat(planner, depth, 0)
    return 0


def tour_of(structure: Structure, trees: Trees, owners: np.ndarray) -> Tour:
    """`owners` gives the feature of each column."""
    forest, longest = structure.forest, int(np.diff(structure.forest.node_starts).max())
    tour = Tour(
        visits=np.empty((structure.size, VISIT_FIELDS), np.int32),
        shares=np.empty(structure.size),
        most_features=np.zeros(forest.n_trees, np.int64),
        base=np.zeros(forest.width),
    )
    planner = _Planner(
        tour=tour,
        trees=trees,
        left=structure.left,
        features=owners.astype(np.int64)[np.maximum(structure.features, 0)],
        weights=structure.weights,
        stack=np.empty((longest, 4), np.int32),
        path=np.zeros((longest, 3), np.int32),
        latest=np.zeros(forest.n_features, np.int32),
    )
    _plan(planner)
    tour.fill(depth=planner.tour.depth, most_waiting=planner.tour.most_waiting)
    return tour
