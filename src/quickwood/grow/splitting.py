"""Splits one node: draws features, has each searched, and applies the winner."""

from typing import Any

import numpy as np

from quickwood.grow.columns.dense import draw_feature, gather_ranks, locate_ranks, mark_missing, set_aside
from quickwood.grow.partition import add_children, apply_split
from quickwood.grow.search.random_cuts import draw_cut, note_cut_part
from quickwood.grow.state import (
    CONSTANT,
    DRAFT_FIELDS,
    FEATURE,
    HIGH,
    LOW,
    NOT_PREVIEWED,
    ONLY_MISSING,
    PREVIEWED,
    Growth,
)
from quickwood.native.lanes import LANES, larger, select, smaller
from quickwood.native.memory import Span, call, is_raised, view
from quickwood.native.primitives import random_bits, whole
from quickwood.native.routines import kernel, routine

NO_SCORE = -1e300


@kernel
def try_column(work: Growth) -> bool:
    """Search the column. Return whether that ends the node's search."""
    best, column = work.best, work.column
    best.tie_cut = -1
    call(work.routines.search, work)
    leads = best.tie_cut >= 0
    best.feature = select(leads, column.feature, best.feature)
    best.has_missing = select(leads, column.has_missing, best.has_missing)
    best.recipe, best.place = select(leads, column.recipe, best.recipe), select(leads, column.place, best.place)
    # The leader's keys must outlive the others'. Where there is room, each feature simply has its own.
    room = (work.node.end - work.node.start + 2 * LANES) & -LANES
    if room * work.limits.max_features <= work.key_room:
        column.place += room
    elif leads:
        column.place = room - column.place
    column.keys = work.keys + column.place
    return best.score >= work.node.perfect_score or is_raised(work.stop)


@kernel
def _load_column(work: Growth, feature: int, n_left: int) -> bool:
    """Fill `work.column`. Return False if the feature is of no use here or in any descendant."""
    column, routines = work.column, work.routines
    gather_ranks(work, feature)
    if column.low == column.high:
        return False
    if routines.order_levels and work.levels.n_levels[feature]:
        return call(routines.order_levels, work) != 0
    if routines.combine:
        column.recipe = random_bits(work.node.key, -2 - n_left)
        call(routines.combine, work)
    elif column.high == work.ranks.missing_ranks[feature]:
        mark_missing(column, column.high)
    return True


@kernel
def _search_dense(work: Growth) -> None:
    node, column, features, routines = work.node, work.column, work.features, work.routines
    column.size = node.end - node.start
    n_drawn, n_left = node.n_constant, work.limits.max_features
    n_left_last_round = n_left
    while n_left and n_drawn < work.n_features:
        if not _load_column(work, draw_feature(work, features, work.n_features, n_drawn), n_left):
            node.n_constant = set_aside(features, n_drawn, node.n_constant, True)
        elif column.low < column.high or column.has_missing:
            n_left = 0 if try_column(work) else n_left - 1
        n_drawn += 1
        if routines.combine and n_drawn == work.n_features and n_left < n_left_last_round:
            n_drawn, n_left_last_round = node.n_constant, n_left  # there are more combinations than features


@kernel
def _search_previewed(work: Growth) -> None:
    """`_search_dense`, which looks most results up. Nothing branches on them, because that could not be predicted."""
    node, column, best, preview, features = work.node, work.column, work.best, work.preview, work.features
    column.size = node.end - node.start
    call(work.routines.preview, work)
    n_drawn, n_left, is_previewed = node.n_constant, work.limits.max_features, False
    while n_left and n_drawn < work.n_features and best.score < node.perfect_score:
        feature = draw_feature(work, features, work.n_features, n_drawn)
        state = preview.states[feature]
        if state == NOT_PREVIEWED:
            state = PREVIEWED if _load_column(work, feature, n_left) else CONSTANT
            if state == PREVIEWED and (column.low < column.high or column.has_missing):
                try_column(work)
                n_left, is_previewed = n_left - 1, is_previewed & (best.feature != feature)
        else:
            leads = preview.scores[feature] > best.score
            best.score, best.feature = larger(best.score, preview.scores[feature]), select(leads, feature, best.feature)
            n_left, is_previewed = n_left - (state == PREVIEWED), is_previewed | leads
        node.n_constant = set_aside(features, n_drawn, node.n_constant, state == CONSTANT)
        n_drawn += 1
    if is_previewed:
        gather_ranks(work, best.feature)
        best.cut, best.place, best.has_missing, best.missing_left = preview.cuts[best.feature], column.place, 0, 0


@kernel
def may_split(work: Growth, number: int, depth: int) -> bool:
    """The tests that need no pass over a leaf's entries. A group is one class unless this is regression."""
    leaf, groups = work.draft.nodes + number * DRAFT_FIELDS, work.entries.groups
    mixed = (groups[leaf[LOW]] != groups[leaf[HIGH] - 1]) | (work.is_regression != 0)
    return mixed & (leaf[HIGH] - leaf[LOW] >= work.limits.min_split) & (depth < work.limits.max_depth)


@kernel
def _swap_if(plane: Span[Any], at: int, swapped: int) -> None:
    plane[at], plane[at + 1] = plane[at + swapped], plane[at + 1 - swapped]


@kernel
def _split_pair(work: Growth) -> int:
    """A third of a regression tree's splits part two rows, where the first feature that differs is perfect."""
    node, entries, ranks, start = work.node, work.entries, work.ranks, work.node.start
    if work.is_regression and entries.targets[start] == entries.targets[start + 1]:
        return 0
    for n_drawn in range(node.n_constant, work.n_features):
        feature = draw_feature(work, work.features, work.n_features, n_drawn)
        source, stride, mask = locate_ranks(work, feature, 2)
        first = view(source + entries.rows[start] * stride, np.int32)[0] & mask
        second = view(source + entries.rows[start + 1] * stride, np.int32)[0] & mask
        if first == second:
            node.n_constant = set_aside(work.features, n_drawn, node.n_constant, True)
            continue
        split, swapped = work.draft.nodes + node.number * DRAFT_FIELDS, whole(second < first)
        is_missing = larger(first, second) == ranks.missing_ranks[feature]
        _swap_if(entries.rows, start, swapped)
        _swap_if(entries.weights, start, swapped)
        _swap_if(entries.groups, start, swapped)
        _swap_if(entries.targets, start * work.is_regression, swapped)
        split[FEATURE], split[LOW] = feature, entries.rows[start]
        split[HIGH] = select(is_missing, ONLY_MISSING, entries.rows[start + 1])
        if work.has_random_cuts:
            low, high = smaller(first, second), larger(first, second)
            note_cut_part(work, draw_cut(work, feature, low, high), low, high)
        work.draft.missing_left[node.number] = (entries.weights[start] > entries.weights[start + 1]) & (not is_missing)
        add_children(work, split, start + 1)
        return 1
    return 0


@routine
def split_node(work: Growth) -> int:
    """Try to split the leaf `work.node.number`. Return whether it now has children."""
    node, best = work.node, work.best
    leaf = work.draft.nodes + node.number * DRAFT_FIELDS
    node.start, node.end, node.key = leaf[LOW], leaf[HIGH], random_bits(work.tree_key, 1 + node.number)
    best.score, best.feature, work.column.place, work.column.keys = NO_SCORE, -1, 0, work.keys
    if node.end - node.start == 2 and work.splits_pairs:
        return _split_pair(work)
    if not call(work.routines.summarise, work):
        return 0
    if work.routines.search_sparse:
        call(work.routines.search_sparse, work)
    elif node.end - node.start <= work.preview.most_entries:
        _search_previewed(work)
    else:
        _search_dense(work)
    best.gain = larger(0.0, (best.score - node.parent_score) * node.gain_unit / work.tree_weight)
    if best.feature < 0 or best.gain * (1 + 1e-12) < work.limits.min_decrease:
        return 0
    apply_split(work)
    return 1
