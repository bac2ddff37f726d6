"""Splits one node: draws features, has each searched, and applies the winner."""

from typing import Any

import numpy as np

from quickwood.forest.streams import FIRST_COMBINATION, FIRST_NODE
from quickwood.grow.columns.dense import gather_ranks, locate_ranks, mark_missing
from quickwood.grow.features import draw_feature, set_aside
from quickwood.grow.partition import add_children, apply_split
from quickwood.grow.search.random_cuts import cut_part, draw_cut
from quickwood.grow.search.state import Node
from quickwood.grow.state import (
    CONSTANT,
    DRAFT_FIELDS,
    END,
    FEATURE,
    NOT_PREVIEWED,
    ONLY_MISSING,
    PREVIEWED,
    ROW_ABOVE,
    ROW_BELOW,
    START,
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
    note_column(work, call(work.routines.search_column, work.search) != 0)
    return work.search.best.score >= work.search.node.perfect_score or is_raised(work.stop)


@kernel
def _room_of_keys(node: Node) -> int:
    return (node.size + 2 * LANES) & -LANES


@kernel
def keys_have_room(work: Growth) -> bool:
    """For all the features that the node tries."""
    return _room_of_keys(work.search.node) * work.features.most_tried <= work.key_room


@kernel
def note_column(work: Growth, leads: bool) -> None:
    node, column, best = work.search.node, work.search.column, work.search.best
    best.feature = select(leads, column.feature, best.feature)
    best.has_missing = select(leads, column.has_missing, best.has_missing)
    best.pool, best.place = select(leads, column.pool, best.pool), select(leads, column.place, best.place)
    best.terms_key = select(leads, column.terms_key, best.terms_key)
    # The leader's keys must outlive the others'. Where there is room, each feature simply has its own.
    room = _room_of_keys(node)
    if keys_have_room(work):
        column.place += room
    elif leads:
        column.place = room - column.place
    column.keys = work.keys + column.place


@kernel
def load_column(work: Growth, feature: int, n_left: int) -> bool:
    """Return False if the feature is of no use here or in any descendant."""
    column, routines = work.search.column, work.routines
    gather_ranks(work, feature)
    if column.low == column.high:
        return False
    if routines.order_levels and work.levels.n_levels[feature]:
        is_useful = call(routines.order_levels, work) != 0
        column.salt = column.pool * work.combinations.n_terms
        return is_useful
    if routines.combine:
        column.terms_key = random_bits(work.search.node.key, FIRST_COMBINATION - n_left)
        column.salt = column.terms_key * work.combinations.n_terms
        call(routines.combine, work)
    elif column.high == work.ranks.missing_ranks[feature]:
        mark_missing(column, column.high)
    return True


@kernel
def _search_dense(work: Growth) -> None:
    key, column, features = work.search.node.key, work.search.column, work.features
    n_drawn, n_left, n_left_last_round = features.n_constant, features.most_tried, features.most_tried
    while n_left and n_drawn < features.size:
        if not load_column(work, draw_feature(features, features.order, features.size, n_drawn, key), n_left):
            features.n_constant = set_aside(features.order, n_drawn, features.n_constant, True)
        elif column.low < column.high or column.has_missing:
            n_left = 0 if try_column(work) else n_left - 1
        n_drawn += 1
        if work.routines.combine and n_drawn == features.size and n_left < n_left_last_round:
            n_drawn, n_left_last_round = features.n_constant, n_left  # there are more combinations than features


@kernel
def _search_previewed(work: Growth) -> None:
    """`_search_dense`, which looks most results up. Nothing branches on them, because that could not be predicted."""
    node, column, best, preview = work.search.node, work.search.column, work.search.best, work.preview
    features, column.size, is_previewed = work.features, node.size, False
    call(work.routines.preview_features, work)
    n_drawn, n_left = features.n_constant, features.most_tried
    while n_left and n_drawn < features.size and best.score < node.perfect_score:
        feature = draw_feature(features, features.order, features.size, n_drawn, node.key)
        state = preview.states[feature]
        if state == NOT_PREVIEWED:
            state = PREVIEWED if load_column(work, feature, n_left) else CONSTANT
            if state == PREVIEWED and (column.low < column.high or column.has_missing):
                try_column(work)
                n_left, is_previewed = n_left - 1, is_previewed & (best.feature != feature)
        else:
            leads = preview.scores[feature] > best.score
            best.score, best.feature = larger(best.score, preview.scores[feature]), select(leads, feature, best.feature)
            n_left, is_previewed = n_left - (state == PREVIEWED), is_previewed | leads
        features.n_constant = set_aside(features.order, n_drawn, features.n_constant, state == CONSTANT)
        n_drawn += 1
    if is_previewed:
        gather_ranks(work, best.feature)
        best.cut, best.place, best.has_missing, best.missing_left = preview.cuts[best.feature], column.place, 0, 0


@kernel
def may_split(work: Growth, number: int, depth: int) -> bool:
    """The tests that need no pass over a leaf's entries. A group is one class unless there are targets."""
    leaf, groups = work.draft.nodes + number * DRAFT_FIELDS, work.sample.entries.groups
    mixed = (groups[leaf[START]] != groups[leaf[END] - 1]) | (work.sample.has_targets != 0)
    return mixed & (leaf[END] - leaf[START] >= work.limits.min_split) & (depth < work.limits.max_depth)


@kernel
def _swap_if(plane: Span[Any], at: int, swapped: int) -> None:
    plane[at], plane[at + 1] = plane[at + swapped], plane[at + 1 - swapped]


@kernel
def cut_pair(work: Growth, one: int, other: int) -> int:
    """A third of a regression tree's splits part two entries, where the first feature that differs is perfect.

    Return whether `other` goes left, or -1 if no feature differs.
    """
    node, entries, features, draft = work.search.node, work.sample.entries, work.features, work.draft
    for n_drawn in range(features.n_constant, features.size):
        feature = draw_feature(features, features.order, features.size, n_drawn, node.key)
        source, stride, mask = locate_ranks(work.ranks, feature, 2)
        first = view(source + entries.rows[one] * stride, np.int32)[0] & mask
        second = view(source + entries.rows[other] * stride, np.int32)[0] & mask
        if first == second:
            features.n_constant = set_aside(features.order, n_drawn, features.n_constant, True)
            continue
        split, low, high = draft.nodes + node.number * DRAFT_FIELDS, smaller(first, second), larger(first, second)
        left, right = select(second < first, other, one), select(second < first, one, other)
        is_missing = high == work.ranks.missing_ranks[feature]
        split[FEATURE], split[ROW_BELOW] = feature, entries.rows[left]
        split[ROW_ABOVE] = select(is_missing, ONLY_MISSING, entries.rows[right])
        if draft.has_random_cuts:
            cut = draw_cut(node, work.search.column, feature, low, high)
            draft.cut_parts[node.number] = cut_part(node, cut, low, high)
        draft.missing_left[node.number] = (entries.weights[left] > entries.weights[right]) & (not is_missing)
        return whole(second < first)
    return -1


@kernel
def _split_pair(work: Growth) -> int:
    entries, start = work.sample.entries, work.search.node.start
    if work.sample.has_targets and entries.targets[start] == entries.targets[start + 1]:
        return 0
    swapped = cut_pair(work, start, start + 1)
    if swapped < 0:
        return 0
    _swap_if(entries.rows, start, swapped)
    _swap_if(entries.weights, start, swapped)
    _swap_if(entries.groups, start, swapped)
    _swap_if(entries.targets, start * work.sample.has_targets, swapped)
    add_children(work.draft, work.search.node, 1)
    return 1


@routine
def split_node(work: Growth) -> int:
    """Try to split the leaf `node.number`. Return whether it now has children."""
    node, column, best = work.search.node, work.search.column, work.search.best
    leaf = work.draft.nodes + node.number * DRAFT_FIELDS
    node.start, node.size = leaf[START], leaf[END] - leaf[START]
    node.key = random_bits(work.tree_key, FIRST_NODE + node.number)
    best.score, best.feature, column.place, column.keys = NO_SCORE, -1, 0, work.keys
    if node.size == 2 and work.splits_pairs:
        return _split_pair(work)
    if not call(work.routines.label_roughly or work.routines.label_node, work):
        return 0
    if work.routines.restrict_features:
        call(work.routines.restrict_features, work)
    if work.routines.search_sparse:
        call(work.routines.search_sparse, work)
    elif node.size <= work.preview.most_entries:
        _search_previewed(work)
    elif not (work.routines.screen_features and call(work.routines.screen_features, work)):
        _search_dense(work)
    best.gain = larger(0.0, (best.score - node.parent_score) * node.gain_unit / work.sample.weight)
    if best.feature < 0 or best.gain * (1 + 1e-12) < work.limits.min_decrease:
        return 0
    apply_split(work)
    return 1
