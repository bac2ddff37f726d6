"""Gets a node ready for the search: finds its groups, and puts its weights and labels on an exact grid.

Every amount is a whole multiple of one unit, and no sum reaches 2**53 units. Sums are therefore the same
in any order, so all search paths give a cut the same score, and a row of weight 2 equals two rows.
"""

import numpy as np

from quickwood.grow.flags import COUNTED, DIVERGENCE, MONOTONIC, REAL_NODE_WEIGHTS, REAL_WEIGHTS, REGRESSION
from quickwood.grow.rules.rule import label
from quickwood.grow.search.state import Node
from quickwood.grow.state import Entries, Growth, Sample
from quickwood.native.lanes import (
    LANES,
    Lanes,
    Reals,
    count,
    lane_numbers,
    larger,
    reals,
    rounded,
    select,
    smaller,
    zeros,
)
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.primitives import bits_of, from_bits
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel, routine

_GRID = 2.0**52
_TINY = 2.0**-960


@kernel
def _inverse_power_above(value: float) -> float:
    """1 / p, for the least power of two p above `value`."""
    return from_bits((2045 - (bits_of(smaller(larger(value, _TINY), 2.0**1021)) >> 52)) << 52)


@kernel
def half_scale_for(half_range: float, weight: float) -> float:
    return _inverse_power_above(half_range) * _inverse_power_above(weight)


@kernel
def grid_steps(labels: Lanes, origin: float, half_scale: float) -> Reals:
    return rounded((labels * 0.5 - origin * 0.5) * half_scale * _GRID)


@kernel
def _grid_real_weights(node: Node) -> None:
    """Scale the weights to sum to about 1, and round them to the grid."""
    weights, total = node.weights if REGRESSION else node.amounts, 0.0
    for at in range(node.size):
        total += weights[at]
    node.weight_scale = _inverse_power_above(total)
    for at in range(0, node.size, LANES):
        store(weights, at, larger(1.0, rounded(load(weights, at) * node.weight_scale * _GRID)) * (1 / _GRID))


@kernel
def sum_groups(entries: Entries, node: Node) -> None:
    """Record where each group starts, and its weight. For classes, that is all that the search needs."""
    groups, counts, size = entries.groups + node.start, entries.weights + node.start, node.size
    weights, at, n_groups, weight = node.weights if REGRESSION else node.amounts, 0, 0, 0.0
    if REAL_NODE_WEIGHTS:
        _grid_real_weights(node)
    while at < size:
        group, sums, found = groups[at], zeros(weights, lane_numbers()), LANES
        node.group_starts[n_groups] = at
        while found == LANES:
            inside = (load(groups, at) == group) & (lane_numbers() < size - at)
            if REAL_NODE_WEIGHTS:
                sums += select(inside, load(weights, at), 0)
            else:
                store(weights, at, load(counts, at))
                sums += select(inside, load(counts, at), 0)
            found = count(inside)
            if found < LANES:
                at += found
                break
            at += LANES
        node.totals[n_groups] = lane_sum(sums)
        weight += node.totals[n_groups]
        n_groups += 1
    end_groups(node, n_groups, weight)


@kernel
def end_groups(node: Node, n_groups: int, weight: float) -> None:
    node.group_starts[n_groups], node.totals[n_groups], node.totals[n_groups + 1] = node.size, weight, node.size
    node.n_groups, node.n_planes, node.weight = n_groups, n_groups + (2 if COUNTED else 1), weight
    node.gain_unit, node.parent_score, node.perfect_score = 1 / node.weight_scale, 0.0, np.inf


@kernel
def _half_range(node: Node, labels: Span[np.float64]) -> float:
    """Half the widest range of any output, which cannot overflow."""
    widest = 0.0
    for group in range(node.n_groups):
        start, end = node.group_starts[group], node.group_starts[group + 1]
        lows = highs = reals(labels[start])
        for at in range(start, end, LANES):
            lanes = select(lane_numbers() < end - at, load(labels, at), lows)
            lows, highs = smaller(lows, lanes), larger(highs, lanes)
        low, high = lane_min(lows), lane_max(highs)
        node.minima[group] = 0.0 if DIVERGENCE else low
        if high > low:
            widest = larger(widest, larger(high * 0.5 - node.minima[group] * 0.5, _TINY))
    return widest


@kernel
def _grid_labels(node: Node, labels: Span[np.float64], group: int) -> float:
    """Write an output's weighted labels, centred on the node's mean. Return their sum of squares."""
    start, end, amounts, weights = node.group_starts[group], node.group_starts[group + 1], node.amounts, node.weights
    sums, origin = reals(0.0), node.minima[group]
    for at in range(start, end, LANES):
        steps = grid_steps(load(labels, at), origin, node.half_scale)
        if DIVERGENCE:
            steps = select(load(labels, at) > 0, larger(steps, 1.0), 0.0)
        store(amounts, at, steps)
        sums += select(lane_numbers() < end - at, steps * load(weights, at), 0.0)
    centre = 0.0 if DIVERGENCE else rounded(lane_sum(sums) / node.totals[group])
    sums = squares = reals(0.0)
    for at in range(start, end, LANES):
        steps = load(amounts, at) - centre
        weighted = rounded(steps * load(weights, at)) if REAL_NODE_WEIGHTS else steps * load(weights, at)
        store(amounts, at, weighted)
        inside = lane_numbers() < end - at
        sums += select(inside, weighted, 0.0)
        squares += select(inside, weighted * steps, 0.0)
    node.totals[group] = lane_sum(sums)
    node.label_origin = origin + centre * node.label_unit
    return lane_sum(squares)


@kernel
def choose_grid(node: Node, labels: Span[np.float64]) -> bool:
    """Return False if all labels are equal."""
    half_range = _half_range(node, labels)
    node.half_scale = half_scale_for(half_range, node.weight)
    node.label_unit, node.widest = 2 / _GRID / node.half_scale, half_range * node.half_scale * _GRID + 1
    return half_range > 0


@kernel
def sum_labels(entries: Entries, node: Node, labels: Span[np.float64]) -> float:
    """`sum_groups`, and then a label for each entry. Returns their sum of squares, or -1 if all are equal."""
    sum_groups(entries, node)
    if not choose_grid(node, labels):
        return -1.0
    squares = 0.0
    for group in range(node.n_groups):
        squares += _grid_labels(node, labels, group)
    return squares


@kernel
def label_by_targets(sample: Sample, node: Node) -> bool:
    """For a score that is a gain in the targets' own unit."""
    if sum_labels(sample.entries, node, sample.entries.targets + node.start) < 0:
        return False
    node.gain_unit = node.gain_unit * node.label_unit / node.n_outputs
    return True


@kernel
def set_min_weight(work: Growth) -> None:
    node, limits = work.search.node, work.limits
    least = limits.min_weight_fraction * work.sample.weight * node.weight_scale * node.n_outputs
    node.min_weight = larger(larger(least, limits.min_child_share * node.weight), 0.5 / _GRID)


@routine
def label_node(work: Growth) -> int:
    """Return 0 if the node is to stay a leaf."""
    sample, node = work.sample, work.search.node
    if REAL_WEIGHTS:
        weights = node.weights if REGRESSION else node.amounts
        for at in range(node.size):
            weights[at] = sample.row_weights[sample.entries.rows[node.start + at]]
    if not label(sample, node):
        return 0
    set_min_weight(work)
    if MONOTONIC:
        node.least_value, node.most_value = work.draft.bounds[2 * node.number], work.draft.bounds[2 * node.number + 1]
    return 1
