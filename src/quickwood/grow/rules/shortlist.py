"""Estimates Gini gains in float32, so that only the cuts near the best are scored exactly."""

import math

import numpy as np

from quickwood.grow.flags import COUNTED, MONOTONIC
from quickwood.grow.search.state import Search, Table
from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import LANES, Ints, first_lane, ints, larger, mask_bits, select, singles, smaller
from quickwood.native.memory import view
from quickwood.native.moves import load, store
from quickwood.native.primitives import whole
from quickwood.native.reductions import lane_max
from quickwood.native.routines import REAL_AMOUNTS, kernel

_ROUNDING = 2.0**-20
_FEWEST = 32


@kernel
def _merits(search: Search, table: Table, at: int) -> Ints:
    """As `screen.state` defines them, but of two classes for only one."""
    node, weights = search.node, load(table.left, search.node.n_groups * table.stride + at)
    left, right, squares = singles(weights), singles(whole(node.weight) - weights), singles(0)
    for group in range(node.n_groups - (node.n_groups == 2)):
        excess = singles(load(table.left, group * table.stride + at)) - left * (node.totals[group] * (1 / node.weight))
        squares += excess * excess
    allowed = smaller(left, right) > 0
    if COUNTED:
        counts = load(table.left, (node.n_groups + 1) * table.stride + at)
        allowed &= smaller(counts, whole(node.totals[node.n_groups + 1]) - counts) >= node.min_count
    return select(allowed, single_bits(squares / (left * right)), -1)


@kernel
def shortlist_by_gini(search: Search, table: Table, n_cuts: int) -> tuple[int, int]:
    node, merits, tops = search.node, view(search.scores, np.int32), ints(-1)
    if REAL_AMOUNTS or MONOTONIC or n_cuts <= _FEWEST or search.column.has_missing or node.min_weight > 1:
        return 0, n_cuts
    for at in range(0, n_cuts, LANES):
        found = _merits(search, table, at)
        store(merits, at, found)
        tops = larger(tops, found)
    gain = search.best.score - node.parent_score * (1 + 1e-13)
    merit = larger(
        first_lane(from_single_bits(ints(larger(lane_max(tops), 0)))), gain / (node.weight * (1 + (node.n_groups == 2)))
    )
    root = larger(0.0, math.sqrt(merit) * (1 - _ROUNDING * node.n_groups) - _ROUNDING * math.sqrt(node.weight))
    floor, first, end = single_bits(singles(root * root)), n_cuts, 0
    for at in range(0, n_cuts, LANES):
        is_near = mask_bits(load(merits, at) >= floor) != 0
        first, end = smaller(first, select(is_near, at, n_cuts)), select(is_near, at + LANES, end)
    return first, end
