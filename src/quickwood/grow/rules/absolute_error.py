"""Absolute error, whose score no table of sums can give.

A node's entries are in order of target. Taking them out of a linked list in order of key moves the
median only a step or so each time, which gives the error of every prefix and suffix in one pass each.
"""

import numpy as np

from quickwood.forest.packed import MEDIAN_CRITERION
from quickwood.grow.flags import MONOTONIC, RANDOM_CUTS
from quickwood.grow.rules.leaves import entry_weight
from quickwood.grow.rules.node_sums import label_by_targets
from quickwood.grow.rules.rule import Rule
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.scoring import n_sides, obeys_constraints, offer
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.search.state import MISSING_KEY, Search
from quickwood.grow.state import Sample
from quickwood.native.lanes import LANES, lane_numbers, magnitude, select, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel


@kernel
def _shrink(search: Search, group: int, size: int, from_front: bool, medians: Span[np.float64]) -> float:
    """Take one output's entries out in order of key, and subtract what remains' error from each cut's score.

    Cut t lies between the entries t and t + 1 of that order. Returns the error of all the entries.
    """
    node, order, state = search.node, search.sorter.order, search.medians
    amounts, weights = node.amounts + group * size, node.weights + group * size
    before, after, scores = state.before + 1, state.after + 1, state.scores
    for at in range(0, size, LANES):
        store(before, at, lane_numbers() + (at - 1))
        store(after, at, lane_numbers() + (at + 1))
    weight, total = node.weight / node.n_outputs, node.totals[group]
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
            state.left_weights[cut] = weight * node.n_outputs  # the last call leaves the left side's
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
def _offer_cuts(search: Search, size: int, missing_left: int) -> None:
    state, node, cuts = search.medians, search.node, search.medians.cuts
    for at in range(size):
        cuts[at] = search.sorter.keys[search.sorter.order[at]]
    for at in range(0, size - 1, LANES):
        n_left, left_weights = lane_numbers() + (at + 1), load(state.left_weights, at)
        allowed = (load(cuts, at) != load(cuts, at + 1)) & (load(cuts, at) >= search.column.low)
        allowed &= smaller(n_left, size - n_left) * node.n_outputs >= node.min_count
        allowed &= smaller(left_weights, node.weight - left_weights) >= node.min_weight
        if MONOTONIC:
            allowed &= obeys_constraints(search, load(state.left_medians, at), load(state.right_medians, at))
        offer(search.best, select(allowed, load(state.scores, at), -np.inf), load(cuts, at), missing_left)


@kernel
def _search(search: Search) -> None:
    node, column, keys, size = search.node, search.column, search.sorter.keys, search.node.group_starts[1]
    only_cut = draw_cut(node, column, column.feature, column.low, column.high) if RANDOM_CUTS else 0
    for missing_left in range(n_sides(column)):
        for at in range(0, size, LANES):
            store(search.medians.scores, at, 0.0)
        node.parent_score = 0.0
        for group in range(node.n_outputs):  # all outputs have the same keys, so their cuts line up
            for at in range(0, size, LANES):
                lanes = given = load(column.keys, group * size + at)
                if RANDOM_CUTS:
                    lanes = select(given <= only_cut, only_cut, column.high)
                store(
                    keys, at, select(given == MISSING_KEY, column.low - 1 if missing_left else column.high + 1, lanes)
                )
            order_by_key(search.sorter, size, column.low - 1, column.high + 1)
            _shrink(search, group, size, True, search.medians.right_medians)
            node.parent_score -= _shrink(search, group, size, False, search.medians.left_medians)
        _offer_cuts(search, size, missing_left)


@kernel
def _median(sample: Sample, start: int, end: int, weight: float) -> float:
    """Of entries in order of target. An even split of the weight gives the midpoint."""
    targets, at, lower = sample.entries.targets, start, entry_weight(sample, start)
    while 2 * lower < weight * (1 - 1e-15) and at + 1 < end:
        at += 1
        lower += entry_weight(sample, at)
    if 2 * lower <= weight * (1 + 1e-15) and at + 1 < end:
        return targets[at] * 0.5 + targets[at + 1] * 0.5
    return targets[at]


@kernel
def _describe(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    entries, n_rows, loss = sample.entries, whole((end - start) / sample.n_outputs), 0.0
    for output in range(sample.n_outputs):
        values[output] = _median(sample, start + output * n_rows, start + (output + 1) * n_rows, weight)
    for at in range(start, end):
        loss += entry_weight(sample, at) * magnitude(entries.targets[at] - values[entries.groups[at]])
    return loss / (weight * sample.n_outputs)


ABSOLUTE_ERROR = Rule(
    MEDIAN_CRITERION,
    label_by_targets,
    _describe,
    None,
    search_keys=_search,
    sorts_by_target=True,
    describes_splits=True,
)
