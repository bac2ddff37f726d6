"""The search for absolute error, whose score no table of sums can give.

A node's entries are in order of target. Taking them out of a linked list in order of key moves the
median only a step or so each time, which gives the error of every prefix and suffix in one pass each.
"""

import numpy as np

from quickwood.grow.flags import MONOTONIC, RANDOM_CUTS
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.scoring import n_sides, obeys_constraints, offer
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.state import MISSING_KEY, Growth
from quickwood.native.lanes import LANES, lane_numbers, select, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.routines import kernel, routine


@kernel
def _shrink(work: Growth, group: int, size: int, from_front: bool, medians: Span[np.float64]) -> float:
    """Take one output's entries out in order of key, and subtract what remains' error from each cut's score.

    Cut t lies between the entries t and t + 1 of that order. Returns the error of all the entries.
    """
    node, order, state = work.node, work.scratch.order, work.medians
    amounts, weights = node.amounts + group * size, node.weights + group * size
    before, after, scores = state.before + 1, state.after + 1, state.scores
    for at in range(0, size, LANES):
        store(before, at, lane_numbers() + (at - 1))
        store(after, at, lane_numbers() + (at + 1))
    weight, total = node.weight / work.n_outputs, node.totals[group]
    middle, lower_weight, lower_total, whole_error = 0, 0.0, 0.0, 0.0  # what lies below the entry `middle`
    for n_removed in range(size):
        while 2 * lower_weight >= weight:
            middle = before[middle]
            lower_weight, lower_total = lower_weight - weights[middle], lower_total - amounts[middle]
        while 2 * (lower_weight + weights[middle]) < weight:
            lower_weight, lower_total = lower_weight + weights[middle], lower_total + amounts[middle]
            middle = after[middle]
        median = amounts[middle] / weights[middle]
        error = (total - 2 * lower_total) - median * (weight - 2 * lower_weight)
        cut = n_removed - 1 if from_front else size - 1 - n_removed
        if n_removed:
            scores[cut] -= error
            state.left_weights[cut] = weight * work.n_outputs  # the last call leaves the left side's
            if MONOTONIC:
                even = 2 * (lower_weight + weights[middle]) == weight
                medians[cut] = (median + amounts[after[middle]] / weights[after[middle]]) / 2 if even else median
        else:
            whole_error = error
        entry = order[cut + from_front]
        after[before[entry]], before[after[entry]] = after[entry], before[entry]
        weight, total = weight - weights[entry], total - amounts[entry]
        lower_weight -= select(entry < middle, weights[entry], 0.0)
        lower_total -= select(entry < middle, amounts[entry], 0.0)
        middle = select(entry == middle, after[entry], middle)
    return whole_error


@kernel
def _offer_cuts(work: Growth, size: int, missing_left: int) -> None:
    state, node, cuts = work.medians, work.node, work.scratch.positions
    for at in range(size):
        cuts[at] = work.scratch.keys[work.scratch.order[at]]
    for at in range(0, size - 1, LANES):
        n_left, left_weights = lane_numbers() + (at + 1), load(state.left_weights, at)
        allowed = (load(cuts, at) != load(cuts, at + 1)) & (load(cuts, at) >= work.column.low)
        allowed &= smaller(n_left, size - n_left) * work.n_outputs >= work.limits.min_leaf
        allowed &= smaller(left_weights, node.weight - left_weights) >= node.min_weight
        if MONOTONIC:
            allowed &= obeys_constraints(work, load(state.left_medians, at), load(state.right_medians, at))
        offer(work, select(allowed, load(state.scores, at), -np.inf), load(cuts, at), missing_left)


@routine
def search_medians(work: Growth) -> int:
    column, keys, size = work.column, work.scratch.keys, work.node.group_starts[1]
    only_cut = draw_cut(work, column.feature, column.low, column.high) if RANDOM_CUTS else 0
    for missing_left in range(n_sides(work)):
        for at in range(0, size, LANES):
            store(work.medians.scores, at, 0.0)
        work.node.parent_score = 0.0
        for group in range(work.n_outputs):  # all outputs have the same keys, so their cuts line up
            for at in range(0, size, LANES):
                lanes = given = load(column.keys, group * size + at)
                if RANDOM_CUTS:
                    lanes = select(given <= only_cut, only_cut, column.high)
                store(
                    keys, at, select(given == MISSING_KEY, column.low - 1 if missing_left else column.high + 1, lanes)
                )
            order_by_key(work.scratch, keys, size, column.low - 1, column.high + 1)
            _shrink(work, group, size, True, work.medians.right_medians)
            work.node.parent_score -= _shrink(work, group, size, False, work.medians.left_medians)
        _offer_cuts(work, size, missing_left)
    return 0
