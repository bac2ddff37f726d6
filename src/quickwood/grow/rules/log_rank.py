"""The log-rank test, in constant time for a cut (LeBlanc and Crowley, 1992).

In each node, let d be a row's event flag, and e the events that it could expect: the node's cumulative hazard over
the time for which the row was at risk. The log-rank numerator of a cut is exactly N, the sum of d - e on its left.
With l and r the sums of e on the two sides, the score is N**2 * (1 / l + 1 / r). That is `score_squares`, with
d - e for a row's amount and e for its weight.

Each competing cause is an output with its own d - e, and all of them take the e of all causes for their weight.
The targets are those of `hazards.codes_of`, and the parameters those of `log_rank`.
"""

import dataclasses
from typing import Any

import numpy as np

from quickwood.forest.hazards import delay_entries, event_of, fill_hazards, rank_of
from quickwood.grow.rules.bound import open_by_bound
from quickwood.grow.rules.leaves import columns_of, entry_weight
from quickwood.grow.rules.node_sums import sum_groups
from quickwood.grow.rules.rule import Rule
from quickwood.grow.rules.squares import score_squares
from quickwood.grow.search.scoring import left_of
from quickwood.grow.search.state import Node, Search, Table
from quickwood.grow.state import Sample
from quickwood.native.lanes import LANES, Lanes, Reals, lane_numbers, larger, mask_bits, reals, rounded, select, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.primitives import whole
from quickwood.native.reductions import lane_sum
from quickwood.native.routines import kernel

_N_EVENT_TIMES, _MIN_EVENTS = range(2)
_STEPS = 2.0**50  # the sizes of the amounts add up to at most twice the weights, which add up to below 1
_SLACK = 1 - 1e-6  # so that rounding does not refuse a child with just enough events
_WIDEST = 2.0**104  # the first event's e can be next to nothing


@kernel
def _is_delayed(sample: Sample) -> bool:
    return sample.n_columns > sample.n_outputs


@kernel
def _find_hazards(sample: Sample, start: int, size: int, hazards: Span[Any]) -> None:
    """Of the first output's entries. Their weights are left in `scratch`, and their entries in `spare_ints`."""
    codes, weights, joining = sample.entries.targets + start, sample.scratch, sample.scratch
    for at in range(size):
        weights[at] = entry_weight(sample, start + at)
    if _is_delayed(sample):
        for at in range(size):
            sample.spare_ints[at] = whole(columns_of(sample, start + at)[sample.n_outputs])
        joining = weights + size
        delay_entries(codes, weights, sample.spare_ints, size, joining)
    fill_hazards(codes, weights, joining, size, sample.n_outputs, hazards)


@kernel
def _expect_events(sample: Sample, node: Node, size: int, cause: int) -> None:
    """Turn a cause's hazards into its amounts, and add its e to the first output's weights."""
    codes, amounts, running, total = sample.entries.targets + node.start, node.amounts + cause * size, node.labels, 0.0
    is_delayed, row_weights, entries, weights = _is_delayed(sample), sample.scratch, sample.spare_ints, node.weights
    for at in range(size):
        running[at] = total = total + amounts[at]
    for at in range(size if is_delayed else 0):
        amounts[at] = select(entries[at] < 0, 0.0, running[larger(entries[at], 0)])
    for at in range(size):
        expected = row_weights[at] * (running[at] - amounts[at] if is_delayed else running[at])
        amounts[at] = select(event_of(codes[at]) == cause + 1, row_weights[at], 0.0) - expected
        weights[at] = weights[at] + expected if cause else expected


@kernel
def _grid_amounts(node: Node, start: int, end: int, group: int) -> int:
    """Return 0 if they are all 0."""
    sums, beyond, differing = reals(0.0), load(node.amounts, end), 0
    for at in range(start, end, LANES):
        steps = select(lane_numbers() < end - at, rounded(load(node.amounts, at) * node.weight_scale * _STEPS), 0.0)
        store(node.amounts, at, steps)
        sums, differing = sums + steps, differing | mask_bits(steps != 0.0)
    store(node.amounts, end, beyond)
    node.totals[group] = lane_sum(sums)
    return differing


@kernel
def _label(sample: Sample, node: Node) -> bool:
    size, differing = whole(node.size / node.n_outputs), 0
    _find_hazards(sample, node.start, size, node.amounts)
    for cause in range(node.n_outputs):
        _expect_events(sample, node, size, cause)
    for at in range(size, node.size):
        node.weights[at] = node.weights[at - size]
    sum_groups(sample.entries, node)
    for cause in range(node.n_outputs):
        differing |= _grid_amounts(node, cause * size, (cause + 1) * size, cause)
    node.label_unit, node.widest = 1 / _STEPS, _WIDEST
    node.gain_unit *= node.n_outputs / _STEPS / _STEPS
    row_weight = sample.weight * node.weight_scale * node.n_outputs / sample.entries.size
    node.min_events = sample.parameters[_MIN_EVENTS] * row_weight * node.n_outputs * _SLACK
    # A child has and expects at most the node's events, so with fewer than the limit no cut is allowed.
    return (differing != 0) & (node.weight >= node.min_events)


@kernel
def _score(search: Search, table: Table, at: int, missing_left: int, left_weight: Lanes) -> Reals:
    """Each child must have enough events, or expect them. Either alone would forbid the clearest splits."""
    node, excess = search.node, reals(0.0)
    for cause in range(node.n_groups):
        excess += left_of(search, table, cause, at, missing_left)
    excess *= node.n_groups / _STEPS
    events = smaller(left_weight + larger(excess, 0.0), node.weight - left_weight - smaller(excess, 0.0))
    return select(events >= node.min_events, score_squares(search, table, at, missing_left, left_weight), -np.inf)


@kernel
def _describe(sample: Sample, start: int, end: int, weight: float, risks: Span[np.float64]) -> float:
    """A risk is the cumulative hazard, or of several causes the incidence, summed over all the event times."""
    n_causes, hazards, alive = sample.n_outputs, sample.spare_reals, 1.0
    size = whole((end - start) / n_causes)
    _find_hazards(sample, start, size, hazards)
    for cause in range(n_causes):
        risks[cause] = 0.0
    for at in range(size):
        lasting, lost = (
            alive * (sample.parameters[_N_EVENT_TIMES] + 1 - rank_of(sample.entries.targets[start + at])),
            0.0,
        )
        for cause in range(n_causes):
            risks[cause] += lasting * hazards[cause * size + at]
            lost += hazards[cause * size + at]
        if n_causes > 1:
            alive *= larger(0.0, 1 - lost)
    return 0.0


LOG_RANK = Rule(
    "log_rank",
    _label,
    _describe,
    _score,
    open_by_bound,
    scratch_planes=2,
    reweighs=True,
    weighs_by_exposure=True,
    sorts_by_target=True,
    previews=True,
    condenses_zeros=True,
)


def log_rank(n_causes: int, n_event_times: int, min_events: float) -> Rule:
    """`min_events` counts distinct rows."""
    return dataclasses.replace(LOG_RANK, n_outputs=n_causes, parameters=(n_event_times, min_events))
