"""Applies a node's best split: divides its entries, and adds its children to the draft."""

import numpy as np

from quickwood.grow.search.random_cuts import note_cut_part
from quickwood.grow.state import CHILD, DRAFT_FIELDS, FEATURE, HIGH, LEAF, LOW, MISSING_KEY, ONLY_MISSING, Growth
from quickwood.native.lanes import LANES, ints, lane_numbers, select
from quickwood.native.memory import Span, call
from quickwood.native.moves import load, store
from quickwood.native.partition import partition
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel


@kernel
def row_of(work: Growth, name: int) -> int:
    """In the sparse search, an entry names its place in the template and not its row."""
    return work.template.rows[name] if work.routines.search_sparse else name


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
            left_lead += select(keys[at] <= cut, 1, -1) * work.row_weights[rows[at]]
    best.heavier_left = left_lead > 0
    work.draft.missing_left[node.number] = best.missing_left if best.has_missing else best.heavier_left


@kernel
def add_leaf(work: Growth, start: int, end: int) -> None:
    leaf = work.draft.nodes + work.draft.size * DRAFT_FIELDS
    leaf[FEATURE], leaf[LOW], leaf[HIGH] = LEAF, start, end
    work.draft.size += 1


@kernel
def add_children(work: Growth, split: Span[np.int32], middle: int) -> None:
    split[CHILD] = work.draft.size
    add_leaf(work, work.node.start, middle)
    add_leaf(work, middle, work.node.end)


@kernel
def apply_split(work: Growth) -> None:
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
    n_left = partition(entries.rows + start, spare, best.keys, size, best.cut)
    partition(entries.weights + start, spare, best.keys, size, best.cut)
    if work.n_groups > 1:
        partition(entries.groups + start, spare, best.keys, size, best.cut)
    if work.is_regression:
        partition(entries.targets + start, work.scratch.reals, best.keys, size, best.cut)
    add_children(work, split, start + n_left)
    if routines.describe_children:
        call(routines.describe_children, work)
