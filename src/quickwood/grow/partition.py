"""Applies a node's best split: divides its entries, and adds its children to the draft."""

from typing import Any

from quickwood.grow.flags import REGRESSION
from quickwood.grow.search.random_cuts import cut_part
from quickwood.grow.search.state import MISSING_KEY, Best, Node
from quickwood.grow.state import (
    CHILD,
    DRAFT_FIELDS,
    END,
    FEATURE,
    LEAF,
    ONLY_MISSING,
    PARENT,
    ROW_ABOVE,
    ROW_BELOW,
    START,
    Draft,
    Growth,
    Sample,
)
from quickwood.native.compress import store_others, store_selected
from quickwood.native.lanes import LANES, Lanes, count, ints, lane_numbers, larger, select, smaller
from quickwood.native.memory import Span, call
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel


@kernel
def _describe_cut(sample: Sample, node: Node, best: Best, draft: Draft) -> None:
    """Note the rows beside the cut and, if training did not decide it, where missing values go."""
    split, size, keys, cut = draft.nodes + node.number * DRAFT_FIELDS, node.size, best.keys, best.cut
    rows, weights = sample.entries.rows + node.start, sample.entries.weights + node.start
    lows, highs, lead = ints(-1), ints(MISSING_KEY), ints(0)
    for at in range(0, size, LANES):
        lanes, inside = load(keys, at), lane_numbers() < size - at
        is_right, weight = lanes > cut, select(inside, load(weights, at), 0)
        lows = larger(lows, select(is_right, -1, select(inside, lanes, -1)))
        highs = smaller(highs, select(is_right & inside, lanes, MISSING_KEY))
        lead += select(is_right, 0 - weight, weight)
    low, high, low_rows, high_rows = lane_max(lows), lane_min(highs), ints(0), ints(0)
    for at in range(0, size, LANES):
        lanes, own = load(keys, at), select(lane_numbers() < size - at, load(rows, at), 0)
        low_rows, high_rows = (
            larger(low_rows, select(lanes == low, own, 0)),
            larger(high_rows, select(lanes == high, own, 0)),
        )
    for at in range(0, size if best.missing_left else 0, LANES):
        store(keys, at, select(load(keys, at) == MISSING_KEY, cut, load(keys, at)))
    split[FEATURE], split[ROW_BELOW] = best.feature, lane_max(low_rows)
    split[ROW_ABOVE] = select(high == MISSING_KEY, ONLY_MISSING, lane_max(high_rows))
    if draft.has_random_cuts:
        draft.cut_parts[node.number] = cut_part(node, cut, low, high)
    left_lead = lane_sum(lead) * 1.0
    if sample.has_real_weights:
        left_lead = 0.0
        for at in range(size):
            left_lead += select(keys[at] <= cut, 1, -1) * sample.row_weights[rows[at]]
    best.heavier_left = left_lead > 0
    draft.missing_left[node.number] = best.missing_left if best.has_missing else best.heavier_left


@kernel
def add_leaf(draft: Draft, parent: int, start: int, end: int) -> None:
    leaf = draft.nodes + draft.size * DRAFT_FIELDS
    leaf[FEATURE], leaf[PARENT], leaf[START], leaf[END] = LEAF, parent, start, end
    draft.size += 1


@kernel
def add_children(draft: Draft, node: Node, n_left: int) -> None:
    draft.nodes[node.number * DRAFT_FIELDS + CHILD] = draft.size
    add_leaf(draft, node.number, node.start, node.start + n_left)
    add_leaf(draft, node.number, node.start + n_left, node.start + node.size)


@kernel
def _part(plane: Span[Any], spare: Span[Any], at: int, n_left: int, left: Lanes) -> None:
    lanes = load(plane, at)
    store_selected(plane, n_left, lanes, left)
    store_others(spare, at - n_left, lanes, left)


@kernel
def divide_entries(sample: Sample, node: Node, best: Best) -> int:
    """A stable partition without branches. Those that go right wait in spare planes."""
    entries, start, size, keys, cut = sample.entries, node.start, node.size, best.keys, best.cut
    rows, weights, groups = entries.rows + start, entries.weights + start, entries.groups + start
    targets, spare, spare_targets = entries.targets + start * sample.has_targets, sample.spare_ints, sample.spare_reals
    spare_weights, spare_groups, has_groups = spare + (size + LANES), spare + 2 * (size + LANES), sample.n_groups > 1
    next_rows, next_weights, next_groups = load(rows, size), load(weights, size), load(groups, size)
    next_targets, n_left = load(targets, size * sample.has_targets), 0
    for at in range(0, size, LANES):
        left = (load(keys, at) <= cut) & (lane_numbers() < size - at)
        _part(rows, spare, at, n_left, left)
        _part(weights, spare_weights, at, n_left, left)
        if has_groups if REGRESSION else True:
            _part(groups, spare_groups, at, n_left, left)
        if REGRESSION:
            _part(targets, spare_targets, at, n_left, left)
        n_left += count(left)
    for at in range(0, size - n_left, LANES):
        store(rows, n_left + at, load(spare, at))
        store(weights, n_left + at, load(spare_weights, at))
        if has_groups if REGRESSION else True:
            store(groups, n_left + at, load(spare_groups, at))
        if REGRESSION:
            store(targets, n_left + at, load(spare_targets, at))
    store(rows, size, next_rows)
    store(weights, size, next_weights)
    store(groups, size, next_groups)
    if REGRESSION:
        store(targets, size, next_targets)
    return n_left


@kernel
def apply_split(work: Growth) -> None:
    node, best, draft, routines = work.search.node, work.search.best, work.draft, work.routines
    best.keys = work.keys + best.place
    _describe_cut(work.sample, node, best, draft)
    if routines.record_levels and work.levels.n_levels[best.feature]:
        call(routines.record_levels, work)
    elif routines.record_combination:
        call(routines.record_combination, work)
    if draft.is_pruned:
        draft.gains[node.number] = best.gain
    add_children(draft, node, divide_entries(work.sample, node, best))
    if routines.describe_children:
        call(routines.describe_children, work)
