"""Prepares a node for the search: finds its groups, and puts its weights and targets on an exact grid.

Every amount is a whole multiple of one unit, and no sum reaches 2**53 units. Sums are therefore the same
in any order, so all search paths give a cut the same score, and a row of weight 2 equals two rows.
"""

import math

import numpy as np

from quickwood.grow.flags import COUNTED, DIVERGENCE, MEDIANS, REAL_WEIGHTS, REGRESSION
from quickwood.grow.state import Growth, Node
from quickwood.native.lanes import LANES, count, lane_numbers, larger, reals, rounded, select, smaller, zeros
from quickwood.native.moves import load, store
from quickwood.native.primitives import bits_of, from_bits
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel, routine

_GRID = 2.0**52
_ALMOST_ONE = 1 - 2.0**-46
_TINY = 2.0**-960


@kernel
def _inverse_power_above(value: float) -> float:
    """1 / p, for the least power of two p above `value`."""
    return from_bits((2045 - (bits_of(smaller(larger(value, _TINY), 2.0**1021)) >> 52)) << 52)


@kernel
def _grid_real_weights(work: Growth) -> float:
    """Scale the weights to sum to about 1, round them to the grid, and return the scale."""
    node, rows = work.node, work.entries.rows + work.node.start
    weights = node.weights if REGRESSION else node.amounts
    total = 0.0
    for at in range(node.end - node.start):
        weights[at] = work.row_weights[rows[at]]
        total += weights[at]
    scale = _inverse_power_above(total)
    for at in range(0, node.end - node.start, LANES):
        store(weights, at, larger(1.0, rounded(load(weights, at) * scale * _GRID)) * (1 / _GRID))
    return scale


@kernel
def _find_groups(work: Growth) -> None:
    """Record where each group starts, and its weight."""
    node, size = work.node, work.node.end - work.node.start
    groups, counts = work.entries.groups + node.start, work.entries.weights + node.start
    weights = node.weights if REGRESSION else node.amounts
    at, n_groups, weight = 0, 0, 0.0
    while at < size:
        group, sums, found = groups[at], zeros(weights, lane_numbers()), LANES
        node.group_starts[n_groups] = at
        while found == LANES:
            inside = (load(groups, at) == group) & (lane_numbers() < size - at)
            if REAL_WEIGHTS:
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
    node.group_starts[n_groups], node.totals[n_groups], node.totals[n_groups + 1] = size, weight, size
    node.n_groups, node.n_planes, node.weight = n_groups, n_groups + (2 if COUNTED else 1), weight


@kernel
def _half_range(work: Growth) -> float:
    """Half the widest range of any output, which cannot overflow. Leaves each minimum in `scratch.carry`."""
    node, targets, widest = work.node, work.entries.targets + work.node.start, 0.0
    for group in range(node.n_groups):
        start, end = node.group_starts[group], node.group_starts[group + 1]
        lows = highs = reals(targets[start])
        for at in range(start, end, LANES):
            lanes = select(lane_numbers() < end - at, load(targets, at), lows)
            lows, highs = smaller(lows, lanes), larger(highs, lanes)
        low, high = lane_min(lows), lane_max(highs)
        work.scratch.carry[group] = 0.0 if DIVERGENCE else low
        if high > low:
            widest = larger(widest, larger(high * 0.5 - work.scratch.carry[group] * 0.5, _TINY))
    return widest


@kernel
def _grid_targets(work: Growth, group: int, half_scale: float) -> float:
    """Write an output's weighted targets, centred on the node's mean. Return their sum of squares."""
    node, targets, origin = work.node, work.entries.targets + work.node.start, work.scratch.carry[group]
    start, end, amounts, weights = node.group_starts[group], node.group_starts[group + 1], node.amounts, node.weights
    sums = reals(0.0)
    for at in range(start, end, LANES):
        steps = rounded((load(targets, at) * 0.5 - origin * 0.5) * half_scale * _GRID)
        if DIVERGENCE:
            steps = select(load(targets, at) > 0, larger(steps, 1.0), 0.0)
        store(amounts, at, steps)
        sums += select(lane_numbers() < end - at, steps * load(weights, at), 0.0)
    centre = 0.0 if DIVERGENCE else rounded(lane_sum(sums) / node.totals[group])
    sums = squares = reals(0.0)
    for at in range(start, end, LANES):
        steps = load(amounts, at) - centre
        weighted = rounded(steps * load(weights, at)) if REAL_WEIGHTS else steps * load(weights, at)
        store(amounts, at, weighted)
        inside = lane_numbers() < end - at
        sums += select(inside, weighted, 0.0)
        squares += select(inside, weighted * steps, 0.0)
    node.totals[group] = lane_sum(sums)
    node.target_origin = origin + centre * node.target_unit
    return lane_sum(squares)


@kernel
def _squares_over_weight(node: Node) -> float:
    squares = 0.0
    for group in range(node.n_groups):
        squares += node.totals[group] * node.totals[group]
    return squares / node.weight


@routine
def summarise(work: Growth) -> int:
    """Return 0 if the node is pure, and otherwise get it ready."""
    node, weight_scale = work.node, 1.0
    if REAL_WEIGHTS:
        weight_scale = _grid_real_weights(work)
    _find_groups(work)
    node.gain_unit = 1 / weight_scale
    if REGRESSION:
        half_range = _half_range(work)
        if half_range == 0:
            return 0
        half_scale = _inverse_power_above(half_range) * _inverse_power_above(node.weight)
        node.target_unit = 2 / _GRID / half_scale
        node.widest = half_range * half_scale * _GRID + 1
        perfect = 0.0
        for group in range(node.n_groups):
            perfect += _grid_targets(work, group, half_scale)
        node.gain_unit *= node.target_unit if DIVERGENCE or MEDIANS else node.target_unit * node.target_unit
    else:
        if node.n_groups == work.n_outputs:
            return 0
        perfect = node.weight
    if DIVERGENCE or MEDIANS:
        node.parent_score, node.perfect_score = 0.0, np.inf
        node.gain_unit /= work.n_outputs * (1.0 if REGRESSION else math.log(2.0))
    else:
        node.parent_score = _squares_over_weight(node)
        node.perfect_score = perfect / work.n_outputs * _ALMOST_ONE
    least = work.limits.min_weight_fraction * work.tree_weight * weight_scale * work.n_outputs
    node.min_weight = larger(least, 0.5 / _GRID)
    return 1
