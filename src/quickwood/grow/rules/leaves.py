"""What the rules' leaves share: the weight of a run of entries, its class shares and its means."""

import numpy as np

from quickwood.grow.flags import MONOTONIC, REAL_WEIGHTS
from quickwood.grow.rules.rule import describe
from quickwood.grow.state import DRAFT_FIELDS, END, START, Growth, Sample
from quickwood.native.lanes import larger, smaller
from quickwood.native.memory import Span
from quickwood.native.routines import kernel, routine


@kernel
def matrix_row(sample: Sample, row: int) -> int:
    """From a row of the ranks."""
    return sample.template.rows[row] if sample.ranks_follow_template else row


@kernel
def columns_of(sample: Sample, at: int) -> Span[np.float64]:
    """All the targets of an entry's row."""
    return sample.columns + matrix_row(sample, sample.entries.rows[at]) * sample.n_columns


@kernel
def entry_weight(sample: Sample, at: int) -> float:
    return sample.row_weights[sample.entries.rows[at]] if REAL_WEIGHTS else sample.entries.weights[at]


@kernel
def total_weight(sample: Sample, start: int, end: int) -> float:
    """The weight of these entries' rows."""
    weight = 0.0 if REAL_WEIGHTS else 0
    for at in range(start, end):
        weight += entry_weight(sample, at) if REAL_WEIGHTS else sample.entries.weights[at]
    return weight / sample.n_outputs if sample.n_outputs > 1 else weight


@kernel
def describe_means(sample: Sample, start: int, end: int, weight: float, means: Span[np.float64]) -> None:
    """Taken about one of the targets, so that equal targets give back exactly that value."""
    targets, outputs, origins = sample.entries.targets, sample.entries.groups, sample.by_group
    for at in range(start, end):
        origins[outputs[at]], means[outputs[at]] = targets[at], 0.0
    for at in range(start, end):
        means[outputs[at]] += (targets[at] * 0.5 - origins[outputs[at]] * 0.5) * (entry_weight(sample, at) / weight)
    for output in range(sample.n_outputs):
        means[output] = origins[output] + means[output] + means[output]


@kernel
def class_shares(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    """They imply the impurity, so it is not stored."""
    for group in range(sample.n_groups):
        values[group] = 0.0
    for at in range(start, end):
        values[sample.entries.groups[at]] += entry_weight(sample, at)
    for group in range(sample.n_groups):
        values[group] /= weight
    return 0.0


@routine
def describe_children(work: Growth) -> int:
    """Work out the newest nodes' values now, for medians or for constraints, and narrow their bounds."""
    draft, width, first = work.draft, work.output.width + 1, larger(0, work.draft.size - 2)
    for number in range(first, draft.size):
        leaf, known = draft.nodes + number * DRAFT_FIELDS, draft.statistics + number * width
        weight = total_weight(work.sample, leaf[START], leaf[END])
        known[width - 1] = describe(work.sample, leaf[START], leaf[END], weight, known)
    if MONOTONIC:
        bounds = draft.bounds + 2 * first
        if first == 0:
            bounds[0], bounds[1] = -np.inf, np.inf
            return 0
        search = work.search
        low, high = search.node.least_value, search.node.most_value
        values, direction = draft.statistics + (first * width + width - 2), search.directions[search.best.feature]
        middle = smaller(larger(values[0] * 0.5 + values[width] * 0.5, low), high)
        bounds[0], bounds[1] = middle if direction < 0 else low, middle if direction > 0 else high
        bounds[2], bounds[3] = middle if direction > 0 else low, middle if direction < 0 else high
    return 0
