"""Splits one node: draws features, has each searched, and divides the entries by the winner."""

from typing import Any

import numpy as np

from quickwood.engine.random_cuts import draw_cut, note_cut_part
from quickwood.engine.state import (
    CHILD,
    DRAFT_FIELDS,
    FEATURE,
    HIGH,
    LEAF,
    LOW,
    MISSING_KEY,
    ONLY_MISSING,
    Column,
    Growth,
)
from quickwood.native.compress import store_selected
from quickwood.native.lanes import (
    LANES,
    count,
    gather_words,
    ints,
    lane_max,
    lane_min,
    lane_numbers,
    lane_sum,
    larger,
    load,
    select,
    smaller,
    store,
)
from quickwood.native.memory import Span, call, is_raised, view
from quickwood.native.primitives import below, random_bits, whole
from quickwood.native.routines import kernel, routine

_ROW_ORDER_BYTES = 1 << 19
_LINE = 64
NO_SCORE = -1e300


@kernel
def mark_missing(column: Column, missing_rank: int) -> None:
    """Give missing values their key, and find the highest of the others."""
    keys, highs = column.keys, ints(column.low)
    for at in range(0, column.size, LANES):
        lanes = load(keys, at)
        highs = select(lanes == missing_rank, highs, larger(highs, lanes))
        store(keys, at, select(lanes == missing_rank, MISSING_KEY, lanes))
    column.high, column.has_missing = lane_max(highs), True


@kernel
def read_keys(column: Column, source: Span[np.uint8], rows: Span[np.int32], stride: int, mask: int) -> None:
    """Look up each row's key, and find their range. The last lanes are filled up with the first key."""
    keys, size, first = column.keys, column.size, view(source + rows[0] * stride, np.int32)[0] & mask
    lows = highs = ints(first)
    for at in range(0, size, LANES):
        lanes = select(lane_numbers() < size - at, gather_words(source, rows + at, stride) & mask, first)
        store(keys, at, lanes)
        lows, highs = smaller(lows, lanes), larger(highs, lanes)
    column.low, column.high, column.has_missing = lane_min(lows), lane_max(highs), False


@kernel
def _locate_ranks(work: Growth, feature: int, n_rows: int) -> tuple[Span[np.uint8], int, int]:
    """Where to read a feature's ranks for so many rows: the start, the stride and the mask of a rank."""
    ranks, width = work.ranks, work.ranks.widths[feature]
    if ranks.row_width and n_rows * larger(ranks.row_width, _LINE) <= _ROW_ORDER_BYTES:
        return ranks.by_row + ranks.row_offsets[feature], ranks.row_width, (1 << 8 * width) - 1
    return ranks.by_column + ranks.column_starts[feature], width, (1 << 8 * width) - 1


@kernel
def gather_ranks(work: Growth, feature: int) -> None:
    source, stride, mask = _locate_ranks(work, feature, work.column.size)
    read_keys(work.column, source, work.entries.rows + work.node.start, stride, mask)


@kernel
def set_aside(features: Span[np.int32], at: int, n_constant: int) -> int:
    """Move a feature that is constant to the front, where the node's descendants skip it."""
    features[at], features[n_constant] = features[n_constant], features[at]
    return n_constant + 1


@kernel
def draw_feature(work: Growth, features: Span[np.int32], n_features: int, n_drawn: int) -> int:
    """One step of a Fisher-Yates shuffle."""
    pick = n_drawn + below(random_bits(work.node.key, n_drawn), n_features - n_drawn)
    feature = features[pick]
    features[pick], features[n_drawn] = features[n_drawn], feature
    work.column.feature = feature
    return feature


@kernel
def try_column(work: Growth) -> bool:
    """Search the column. Return whether that ends the node's search."""
    best, column = work.best, work.column
    best.tie_cut = -1
    call(work.routines.search, work)
    leads = best.tie_cut >= 0
    best.feature, best.has_missing = (
        select(leads, column.feature, best.feature),
        select(leads, column.has_missing, best.has_missing),
    )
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
            node.n_constant = set_aside(features, n_drawn, node.n_constant)
        elif column.low < column.high or column.has_missing:
            n_left = 0 if try_column(work) else n_left - 1
        n_drawn += 1
        if routines.combine and n_drawn == work.n_features and n_left < n_left_last_round:
            n_drawn, n_left_last_round = node.n_constant, n_left  # there are more combinations than features


@kernel
def _partition(plane: Span[Any], spare: Span[Any], keys: Span[np.int32], size: int, cut: int) -> int:
    """Move the elements whose key is at most `cut` to the front, keeping their order. Return how many."""
    beyond, n_left, n_right = load(plane, size), 0, 0
    for at in range(0, size, LANES):
        lanes, lane_keys, inside = load(plane, at), load(keys, at), lane_numbers() < size - at
        left, right = (lane_keys <= cut) & inside, (lane_keys > cut) & inside
        store_selected(plane, n_left, lanes, left)
        store_selected(spare, n_right, lanes, right)
        n_left += count(left)
        n_right += count(right)
    for at in range(0, n_right, LANES):
        store(plane, n_left + at, load(spare, at))
    store(plane, size, beyond)
    return n_left


@kernel
def row_of(work: Growth, name: int) -> int:
    """In the sparse search, an entry names its place in the template and not its row."""
    return work.template.rows[name] if work.routines.search_sparse else name


@kernel
def weight_between(work: Growth, start: int, end: int) -> float:
    entries, weight = work.entries, 0.0
    for at in range(start, end):
        weight += work.row_weights[entries.rows[at]] if work.has_real_weights else entries.weights[at]
    return weight


@kernel
def _describe_cut(work: Growth, split: Span[np.int32]) -> None:
    """Note the rows beside the cut and, if training did not decide it, where missing values go."""
    best, node, size = work.best, work.node, work.node.end - work.node.start
    keys, rows, weights, cut = best.keys, work.entries.rows + node.start, work.entries.weights + node.start, best.cut
    lows, highs = ints(-1), ints(MISSING_KEY)
    low_rows = high_rows = lead = ints(0)
    for at in range(0, size, LANES):
        lanes, inside = load(keys, at), lane_numbers() < size - at
        is_low, is_high = (lanes <= cut) & (lanes > lows) & inside, (lanes > cut) & (lanes < highs) & inside
        lows, low_rows = select(is_low, lanes, lows), select(is_low, load(rows, at), low_rows)
        highs, high_rows = select(is_high, lanes, highs), select(is_high, load(rows, at), high_rows)
        lead += select(inside, select(lanes <= cut, load(weights, at), 0 - load(weights, at)), 0)
        if best.missing_left:
            store(keys, at, select(lanes == MISSING_KEY, cut, lanes))
    low, high = lane_max(lows), lane_min(highs)
    split[FEATURE], split[LOW] = best.feature, lane_max(select(lows == low, low_rows, 0))
    split[HIGH] = select(high == MISSING_KEY, ONLY_MISSING, lane_max(select(highs == high, high_rows, 0)))
    if work.has_random_cuts:
        note_cut_part(work, cut, low, high)
    left_lead = lane_sum(lead) * 1.0
    if work.has_real_weights:
        left_lead = 0.0
        for at in range(size):
            weight = work.row_weights[work.entries.rows[node.start + at]]
            left_lead += select(keys[at] <= cut, weight, -weight)
    best.heavier_left = left_lead > 0
    work.draft.missing_left[node.number] = best.missing_left if best.has_missing else best.heavier_left


@kernel
def add_leaf(work: Growth, start: int, end: int) -> None:
    leaf = work.draft.nodes + work.draft.size * DRAFT_FIELDS
    leaf[FEATURE], leaf[LOW], leaf[HIGH] = LEAF, start, end
    work.draft.size += 1


@kernel
def _add_children(work: Growth, split: Span[np.int32], middle: int) -> None:
    split[CHILD] = work.draft.size
    add_leaf(work, work.node.start, middle)
    add_leaf(work, middle, work.node.end)


@kernel
def _apply_split(work: Growth) -> None:
    node, best, entries, routines = work.node, work.best, work.entries, work.routines
    split, start, size = work.draft.nodes + node.number * DRAFT_FIELDS, node.start, node.end - node.start
    best.keys = work.keys + best.place
    _describe_cut(work, split)
    if routines.record_levels and work.levels.n_levels[best.feature]:
        call(routines.record_levels, work)
    elif routines.record_combination:
        call(routines.record_combination, work)
    if routines.prune:
        work.draft.gains[node.number] = best.gain
    spare = work.scratch.spare
    n_left = _partition(entries.rows + start, spare, best.keys, size, best.cut)
    _partition(entries.weights + start, spare, best.keys, size, best.cut)
    if work.n_groups > 1:
        _partition(entries.groups + start, spare, best.keys, size, best.cut)
    if work.is_regression:
        _partition(entries.targets + start, work.scratch.reals, best.keys, size, best.cut)
    _add_children(work, split, start + n_left)
    if routines.describe_children:
        call(routines.describe_children, work)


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
        source, stride, mask = _locate_ranks(work, feature, 2)
        first = view(source + entries.rows[start] * stride, np.int32)[0] & mask
        second = view(source + entries.rows[start + 1] * stride, np.int32)[0] & mask
        if first == second:
            node.n_constant = set_aside(work.features, n_drawn, node.n_constant)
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
            work.column.low, work.column.high = smaller(first, second), larger(first, second)
            note_cut_part(work, draw_cut(work), work.column.low, work.column.high)
        work.draft.missing_left[node.number] = (entries.weights[start] > entries.weights[start + 1]) & (not is_missing)
        _add_children(work, split, start + 1)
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
    else:
        _search_dense(work)
    best.gain = larger(0.0, (best.score - node.parent_score) * node.gain_unit / work.tree_weight)
    if best.feature < 0 or best.gain * (1 + 1e-12) < work.limits.min_decrease:
        return 0
    _apply_split(work)
    return 1
