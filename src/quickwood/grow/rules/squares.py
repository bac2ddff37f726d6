"""Gini impurity and squared error, which are one rule: a class is a label of 1 in its own group.

With L and R the sums of a group on each side, and l and r the two sides' weights, a cut's score is the sum over the
groups of L**2 / l + R**2 / r.
"""

from typing import Any

import numpy as np

from quickwood.grow.rules.bound import open_by_bound
from quickwood.grow.rules.leaves import class_shares, describe_means, entry_weight
from quickwood.grow.rules.node_sums import sum_groups, sum_labels
from quickwood.grow.rules.rule import Rule
from quickwood.grow.rules.shortlist import shortlist_by_gini
from quickwood.grow.search.scoring import left_of
from quickwood.grow.search.state import Node, Search, Table
from quickwood.grow.state import Sample
from quickwood.native.lanes import Lanes, Reals, reals
from quickwood.native.memory import Span
from quickwood.native.routines import kernel

ALMOST_ONE = 1 - 2.0**-46


@kernel
def _set_extremes(node: Node, perfect: float) -> None:
    squares = 0.0
    for group in range(node.n_groups):
        squares += node.totals[group] * node.totals[group]
    node.parent_score, node.perfect_score = squares / node.weight, perfect / node.n_outputs * ALMOST_ONE


@kernel
def _label_classes(sample: Sample, node: Node) -> bool:
    sum_groups(sample.entries, node)
    _set_extremes(node, node.weight)
    return node.n_groups > node.n_outputs


@kernel
def sum_for_squares(sample: Sample, node: Node, labels: Span[np.float64]) -> bool:
    """How any rule that scores by `score_squares` ends its `label`."""
    squares = sum_labels(sample.entries, node, labels)
    node.gain_unit *= node.label_unit * node.label_unit
    _set_extremes(node, squares)
    return squares >= 0


@kernel
def _label_numbers(sample: Sample, node: Node) -> bool:
    return sum_for_squares(sample, node, sample.entries.targets + node.start)


@kernel
def squares_score(left_part: Lanes, right_part: Lanes, left_weight: Lanes, right_weight: Lanes) -> Reals:
    """One division, so that whole numbers tie exactly."""
    return (left_part * right_weight + right_part * left_weight) / (left_weight * right_weight)


@kernel
def score_squares(search: Search, table: Table, at: int, missing_left: int, left_weight: Lanes) -> Reals:
    node, right_weight = search.node, search.node.weight - left_weight
    left_part = right_part = reals(0.0)
    for group in range(node.n_groups):
        left = left_of(search, table, group, at, missing_left)
        right = node.totals[group] - left
        left_part += left * left
        right_part += right * right
    return squares_score(left_part, right_part, left_weight, right_weight)


@kernel
def _describe_numbers(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    if end - start == 1:
        values[0] = sample.entries.targets[start]
        return 0.0
    describe_means(sample, start, end, weight, values)
    loss = 0.0
    for at in range(start, end):
        error = sample.entries.targets[at] - values[sample.entries.groups[at]]
        loss += entry_weight(sample, at) * (error * error)
    return loss / (weight * sample.n_outputs)


_SHORTCUTS: dict[str, Any] = dict.fromkeys(["previews", "is_squares", "splits_pairs", "condenses_zeros"], True)
GINI = Rule(
    "gini",
    _label_classes,
    class_shares,
    score_squares,
    open_by_bound,
    shortlist_by_gini,
    has_classes=True,
    **_SHORTCUTS,
)
SQUARED_ERROR = Rule("squared_error", _label_numbers, _describe_numbers, score_squares, open_by_bound, **_SHORTCUTS)
