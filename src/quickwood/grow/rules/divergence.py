"""Entropy and Poisson deviance, which are one rule.

With L and R the sums of a group on each side, l and r the two sides' weights, and `share` the group's sum per unit of
weight in the whole node, a cut's score is the sum over the groups of

    L * log(L / (l * share)) + R * log(R / (r * share)).
"""

import math
from typing import Any

import numpy as np

from quickwood.grow.flags import REGRESSION
from quickwood.grow.rules.bound import open_by_bound
from quickwood.grow.rules.leaves import class_shares, describe_means, entry_weight
from quickwood.grow.rules.node_sums import label_by_targets, sum_groups
from quickwood.grow.rules.rule import Rule
from quickwood.grow.search.scoring import left_of
from quickwood.grow.search.state import Node, Search, Table
from quickwood.grow.state import Sample
from quickwood.native.floats import nearest_exponent, power_of_two
from quickwood.native.lanes import Lanes, Reals, larger, reals, select
from quickwood.native.memory import Span
from quickwood.native.routines import kernel


@kernel
def _label_classes(sample: Sample, node: Node) -> bool:
    sum_groups(sample.entries, node)
    node.gain_unit /= node.n_outputs * math.log(2.0)
    return node.n_groups > node.n_outputs


@kernel
def _log(values: Lanes) -> Reals:
    """The natural logarithm, from the series of 2 * atanh((m - 1) / (m + 1)) with m near 1."""
    exponents = nearest_exponent(values)
    near_one = values * power_of_two(0 - exponents)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    u = ratio * ratio
    u2 = u * u
    u4 = u2 * u2
    low = (2 + 2 / 3 * u) + u2 * (2 / 5 + 2 / 7 * u)
    high = (2 / 9 + 2 / 11 * u) + u2 * (2 / 13 + 2 / 15 * u) + u4 * (2 / 17 + 2 / 19 * u)
    return ratio * (low + u4 * high) + exponents * 0.6931471805599453


@kernel
def _divergence(sums: Lanes, expected: Lanes) -> Reals:
    # A Poisson leaf must have a positive mean. For entropy, 0 * log(0) is 0.
    return select(sums > 0, sums * _log(sums / expected), -np.inf if REGRESSION else 0.0)


@kernel
def _score(search: Search, table: Table, at: int, missing_left: int, left_weight: Lanes) -> Reals:
    node, left_part, right_part = search.node, reals(0.0), reals(0.0)
    for group in range(node.n_groups):
        left, share = left_of(search, table, group, at, missing_left), node.totals[group] / node.weight
        left_part += _divergence(left, left_weight * share)
        right_part += _divergence(node.totals[group] - left, (node.weight - left_weight) * share)
    return left_part + right_part


@kernel
def _describe_rates(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    describe_means(sample, start, end, weight, values)
    loss, targets = 0.0, sample.entries.targets
    for at in range(start, end):
        if targets[at] > 0:
            loss += entry_weight(sample, at) * (targets[at] * math.log(targets[at] / values[sample.entries.groups[at]]))
    return larger(0.0, loss / (weight * sample.n_outputs))


_SHARED: dict[str, Any] = {"is_divergence": True, "previews": True, "condenses_zeros": True}
ENTROPY = Rule("entropy", _label_classes, class_shares, _score, open_by_bound, has_classes=True, **_SHARED)
POISSON = Rule("poisson", label_by_targets, _describe_rates, _score, open_by_bound, **_SHARED)
