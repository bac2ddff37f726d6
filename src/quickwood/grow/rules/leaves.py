"""The values and the impurity of a run of entries."""

import math

import numpy as np

from quickwood.grow.flags import DIVERGENCE, MEDIANS, MONOTONIC, REAL_WEIGHTS, REGRESSION
from quickwood.grow.state import DRAFT_FIELDS, HIGH, LOW, Growth
from quickwood.native.lanes import larger, magnitude, smaller
from quickwood.native.memory import Span
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine


@kernel
def entry_weight(work: Growth, at: int) -> float:
    return work.row_weights[work.entries.rows[at]] if REAL_WEIGHTS else work.entries.weights[at]


@kernel
def total_weight(work: Growth, start: int, end: int) -> float:
    """The weight of these entries' rows."""
    weight = 0.0
    for at in range(start, end):
        weight += entry_weight(work, at)
    return weight / work.n_outputs


@kernel
def _means(work: Growth, start: int, end: int, weight: float, means: Span[np.float64]) -> None:
    """Taken about one of the targets, so that equal targets give back exactly that value."""
    targets, outputs, origins = work.entries.targets, work.entries.groups, work.scratch.carry
    for at in range(start, end):
        origins[outputs[at]], means[outputs[at]] = targets[at], 0.0
    for at in range(start, end):
        means[outputs[at]] += (targets[at] * 0.5 - origins[outputs[at]] * 0.5) * (entry_weight(work, at) / weight)
    for output in range(work.n_outputs):
        means[output] = origins[output] + means[output] + means[output]


@kernel
def _median(work: Growth, start: int, end: int, weight: float) -> float:
    """Of entries in order of target. An even split of the weight gives the midpoint."""
    targets, at, lower = work.entries.targets, start, entry_weight(work, start)
    while 2 * lower < weight * (1 - 1e-15) and at + 1 < end:
        at += 1
        lower += entry_weight(work, at)
    if 2 * lower <= weight * (1 + 1e-15) and at + 1 < end:
        return targets[at] * 0.5 + targets[at + 1] * 0.5
    return targets[at]


@kernel
def _loss(target: float, value: float) -> float:
    if MEDIANS:
        return magnitude(target - value)
    if DIVERGENCE:
        return target * math.log(target / value) if target > 0 else 0.0
    return (target - value) * (target - value)


@kernel
def describe(work: Growth, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    """Write each group's value. Return the impurity in regression, where values do not imply it."""
    if not REGRESSION:
        for group in range(work.n_groups):
            values[group] = 0.0
        for at in range(start, end):
            values[work.entries.groups[at]] += entry_weight(work, at)
        for group in range(work.n_groups):
            values[group] /= weight
        return 0.0
    if end - start == 1:
        values[0] = work.entries.targets[start]
        return 0.0
    if MEDIANS:
        n_rows = whole((end - start) / work.n_outputs)
        for output in range(work.n_outputs):
            values[output] = _median(work, start + output * n_rows, start + (output + 1) * n_rows, weight)
    else:
        _means(work, start, end, weight, values)
    loss = 0.0
    for at in range(start, end):
        loss += entry_weight(work, at) * _loss(work.entries.targets[at], values[work.entries.groups[at]])
    return larger(0.0, loss / (weight * work.n_outputs))


@routine
def describe_children(work: Growth) -> int:
    """Work out the newest nodes' values now, for medians or for constraints, and narrow their bounds."""
    draft, width, first = work.draft, work.n_groups + 1, larger(0, work.draft.size - 2)
    for number in range(first, draft.size):
        leaf, known = draft.nodes + number * DRAFT_FIELDS, draft.statistics + number * width
        known[width - 1] = describe(work, leaf[LOW], leaf[HIGH], total_weight(work, leaf[LOW], leaf[HIGH]), known)
    if MONOTONIC:
        bounds = draft.bounds + 2 * first
        if first == 0:
            bounds[0], bounds[1] = -np.inf, np.inf
            return 0
        low, high = draft.bounds[2 * work.node.number], draft.bounds[2 * work.node.number + 1]
        values, direction = draft.statistics + (first * width + width - 2), work.limits.directions[work.best.feature]
        middle = smaller(larger(values[0] * 0.5 + values[width] * 0.5, low), high)
        bounds[0], bounds[1] = middle if direction < 0 else low, middle if direction > 0 else high
        bounds[2], bounds[3] = middle if direction > 0 else low, middle if direction < 0 else high
    return 0
