"""Grows a twig depth first, with the draws and the numbers of nodes that `grow_depth_first` would give it."""

from typing import Any

import numpy as np

from quickwood.forest.streams import FIRST_NODE
from quickwood.grow.columns.categories import AT_RANDOM
from quickwood.grow.features import draw_feature, set_aside
from quickwood.grow.flags import MISSING, RANDOM_CUTS, REGRESSION
from quickwood.grow.partition import add_children
from quickwood.grow.search.random_cuts import cut_part
from quickwood.grow.search.state import MISSING_KEY
from quickwood.grow.splitting import cut_pair
from quickwood.grow.state import DRAFT_FIELDS, END, FEATURE, ONLY_MISSING, ROW_ABOVE, ROW_BELOW, START, Growth
from quickwood.grow.twigs.cuts import differ, has_cuts, list_cuts
from quickwood.grow.twigs.estimates import UNSURE, label_twig, likely_cut
from quickwood.grow.twigs.scoring import best_listed, find_alike, ideal_cut, label, like_first
from quickwood.grow.twigs.state import (
    DEPTH,
    MEMBERS,
    N_CONSTANT,
    NO_CUT,
    NUMBER,
    SIDE,
    TURN_SHIFT,
    WAITING_FIELDS,
    lanes_of,
)
from quickwood.native.lanes import LANES, Lanes, ints, lane_numbers, mask_bits, select
from quickwood.native.memory import Span, call
from quickwood.native.moves import load, store
from quickwood.native.primitives import bit_count, bit_length, lowest_bit, random_bits
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel, routine


@kernel
def _search(work: Growth, members: int) -> int:
    """As the ordinary search does, it draws no feature after one that has a perfect cut."""
    twig, features, key, ideal = work.twig, work.features, work.search.node.key, like_first(work, members)
    has_two_kinds = like_first(work, members ^ ideal) == members ^ ideal
    ideal, n_drawn, turn, twig.n_cuts = select(has_two_kinds, ideal, 0), features.n_constant, 0, 0
    is_labelled = REGRESSION and not (has_two_kinds or twig.has_steps)
    perfect = label(work, members) if is_labelled else np.inf
    best, best_cut, is_last = -np.inf, NO_CUT, False
    while not is_last:
        feature = draw_feature(features, features.order, features.size, n_drawn, key)
        if has_cuts(work, feature, members):
            first = twig.n_cuts
            if list_cuts(work, feature, turn, members, ideal):
                return ideal_cut(work, first, members, ideal)
            turn += 1
        else:
            is_constant = not differ(twig.ranks + feature * LANES, members)  # two levels can hash alike
            features.n_constant = set_aside(features.order, n_drawn, features.n_constant, is_constant)
        n_drawn += 1
        is_last = (turn == features.most_tried) | (n_drawn == features.size)
        if is_last or perfect < np.inf:
            cut = likely_cut(twig, members) if REGRESSION and twig.has_steps else UNSURE
            if cut != UNSURE:
                return cut
            if not is_labelled:
                label(work, members)
            top, cut = best_listed(work, members)
            best, best_cut, is_last = (
                select(top > best, top, best),
                select(top > best, cut, best_cut),
                is_last | (top >= perfect),
            )
    return best_cut


@kernel
def _record_levels(work: Growth, feature: int, members: int, left: int) -> None:
    """`record_levels` is shown a node of all the lanes, in which the others repeat a member."""
    twig, node, best, entries = work.twig, work.search.node, work.search.best, work.sample.entries
    first, rows, start = lowest_bit(left), entries.rows, node.start
    store(twig.cuts, 0, select(lanes_of(members), load(twig.rows, 0), twig.rows[first]))
    store(work.keys, LANES, select(lanes_of(members ^ left), ints(1), 0))
    best.feature, best.keys, best.cut, best.pool = feature, work.keys + LANES, 0, AT_RANDOM
    best.heavier_left, work.search.column.keys = work.draft.missing_left[node.number], work.keys
    entries.rows, node.start, node.size = twig.cuts, 0, LANES
    call(work.routines.record_levels, work)
    entries.rows, node.start, node.size = rows, start, bit_count(members)


@kernel
def _describe_cut(work: Growth, members: int, cut: int) -> None:
    twig, draft, number = work.twig, work.draft, work.search.node.number
    feature, left, split = twig.tried[cut >> TURN_SHIFT], cut & SIDE, draft.nodes + number * DRAFT_FIELDS
    keys, gaps = load(twig.keys, feature * LANES), twig.gaps[feature] & members if MISSING else 0
    low, high = (
        lane_max(select(lanes_of(left & ~gaps), keys, -1)),
        lane_min(select(lanes_of(members ^ left), keys, MISSING_KEY)),
    )
    split[FEATURE], split[ROW_BELOW] = feature, twig.rows[lowest_bit(mask_bits(keys == low))]
    split[ROW_ABOVE] = select(members ^ left == gaps, ONLY_MISSING, twig.rows[lowest_bit(mask_bits(keys == high))])
    if RANDOM_CUTS:
        draft.cut_parts[number] = cut_part(work.search.node, twig.drawn_cuts[cut >> TURN_SHIFT], low, high)
    weights = select(lanes_of(members), load(work.sample.entries.weights, twig.start), 0)
    draft.missing_left[number] = select(
        gaps != 0, gaps & left != 0, lane_sum(select(lanes_of(left), weights, 0 - weights)) > 0
    )
    if work.levels.n_levels[feature]:
        _record_levels(work, feature, members, left)


@kernel
def _let_wait(work: Growth, top: int, number: int, depth: int, members: int) -> int:
    waiting, limits = work.twig.waiting + top, work.limits
    waiting[NUMBER], waiting[DEPTH], waiting[N_CONSTANT], waiting[MEMBERS] = (
        number,
        depth,
        work.features.n_constant,
        members,
    )
    may_split = (
        (bit_count(members) >= limits.min_split) & (depth < limits.max_depth) & (like_first(work, members) != members)
    )
    return top + WAITING_FIELDS * (may_split & (work.features.n_constant < work.features.size))


@kernel
def _move(plane: Span[Any], spare: Span[Any], places: Span[np.int32], size: int) -> None:
    store(spare, 0, load(plane, 0))
    for entry in range(size):
        plane[places[entry]] = spare[entry]


@kernel
def _sort_entries(work: Growth, starts: Lanes) -> None:
    """Put each where its leaf starts, after those before it."""
    twig, entries, places, free = work.twig, work.sample.entries, work.twig.cuts, work.twig.waiting
    store(places, 0, starts)
    store(free, 0, lane_numbers())
    for entry in range(twig.size):
        start = places[entry]
        places[entry], free[start] = free[start], free[start] + 1
    _move(entries.rows + twig.start, free, places, twig.size)
    _move(entries.weights + twig.start, free, places, twig.size)
    if REGRESSION:
        _move(entries.targets + twig.start, twig.amounts, places, twig.size)
    else:
        _move(entries.groups + twig.start, free, places, twig.size)


@routine
def grow_twig(work: Growth) -> int:
    """The whole subtree of the leaf `node.number`."""
    twig, node, draft, rows = work.twig, work.search.node, work.draft, work.sample.entries.rows
    leaf, starts = draft.nodes + node.number * DRAFT_FIELDS, ints(0)
    twig.start, twig.size, twig.stamp = leaf[START], leaf[END] - leaf[START], twig.stamp + 1
    store(twig.rows, 0, select(lane_numbers() < twig.size, load(rows, twig.start), rows[twig.start]))
    if REGRESSION:
        label_twig(work)
    else:
        find_alike(work)
    top = _let_wait(work, 0, node.number, twig.depth, (1 << twig.size) - 1)
    while top:
        top -= WAITING_FIELDS
        waiting = twig.waiting + top
        node.number, depth, members, work.features.n_constant = (
            waiting[NUMBER],
            waiting[DEPTH],
            waiting[MEMBERS],
            waiting[N_CONSTANT],
        )
        node.start, node.size = draft.nodes[node.number * DRAFT_FIELDS + START], bit_count(members)
        node.key = random_bits(work.tree_key, FIRST_NODE + node.number)
        if node.size == 2 and work.splits_pairs:
            first, second = lowest_bit(members), bit_length(members) - 1
            swapped = cut_pair(work, twig.start + first, twig.start + second)
            if swapped >= 0:
                add_children(draft, node, 1)
                starts += select(lane_numbers() == select(swapped != 0, first, second), ints(1), 0)
            continue
        cut = _search(work, members)
        if cut != NO_CUT:
            left = cut & SIDE
            _describe_cut(work, members, cut)
            add_children(draft, node, bit_count(left))
            starts += select(lanes_of(members ^ left), bit_count(left), 0)
            top = _let_wait(work, top, draft.size - 1, depth + 1, members ^ left)
            top = _let_wait(work, top, draft.size - 2, depth + 1, left)
    _sort_entries(work, starts)
    return 0
