"""Applies a node's best split: divides its entries, and adds its children to the draft."""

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
from quickwood.native.lanes import LANES, ints, lane_numbers, select
from quickwood.native.memory import call
from quickwood.native.moves import load, store
from quickwood.native.partition import partition
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel


@kernel
def _describe_cut(sample: Sample, node: Node, best: Best, draft: Draft) -> None:
    """Note the rows beside the cut and, if training did not decide it, where missing values go."""
    split, size, keys, cut = draft.nodes + node.number * DRAFT_FIELDS, node.size, best.keys, best.cut
    rows, weights = sample.entries.rows + node.start, sample.entries.weights + node.start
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
    split[FEATURE], split[ROW_BELOW] = best.feature, lane_max(select(lows == low, low_rows, 0))
    split[ROW_ABOVE] = select(high == MISSING_KEY, ONLY_MISSING, lane_max(select(highs == high, high_rows, 0)))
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
def divide_entries(sample: Sample, node: Node, best: Best) -> int:
    entries, start, size, spare = sample.entries, node.start, node.size, sample.spare_ints
    n_left = partition(entries.rows + start, spare, best.keys, size, best.cut)
    partition(entries.weights + start, spare, best.keys, size, best.cut)
    if sample.n_groups > 1:
        partition(entries.groups + start, spare, best.keys, size, best.cut)
    if sample.has_targets:
        partition(entries.targets + start, sample.spare_reals, best.keys, size, best.cut)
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
