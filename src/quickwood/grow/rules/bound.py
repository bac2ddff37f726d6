"""Bounds the scores of the cuts inside a bin, for sums of squares and for divergences."""

import math

from quickwood.grow.flags import DIVERGENCE, REGRESSION
from quickwood.grow.search.scoring import left_of, n_sides
from quickwood.grow.search.state import Node, Search
from quickwood.native.lanes import (
    LANES,
    Mask,
    ints,
    lane_numbers,
    larger,
    magnitude,
    mask_bits,
    reals,
    select,
    singles,
    smaller,
)
from quickwood.native.moves import load, store
from quickwood.native.routines import REAL_AMOUNTS, kernel

_ROUNDING = 1e-12
_SINGLE_ROUNDING = 2.0**-19  # of a group's sum. Whole amounts are bounded in float32, which is twice as quick.


@kernel
def _group_emphasis(node: Node, group: int) -> float:
    """Divergence is at most chi-squared, which is the Gini gain with each group divided by its share."""
    return node.weight / node.totals[group] if DIVERGENCE else 1.0


@kernel
def _longest_step(node: Node) -> float:
    """The farthest that one unit of weight can move the vector of excesses."""
    most = rest = 0.0
    for group in range(node.n_groups):
        emphasis, share = _group_emphasis(node, group), node.totals[group] / node.weight
        most = larger(most, emphasis * (node.widest * node.widest if REGRESSION else 1 - 2 * share))
        rest += emphasis * share * share
    return math.sqrt(most if REGRESSION else most + rest)


@kernel
def _may_lead(search: Search, at: int, missing_left: int, step: float, needed: float) -> Mask:
    """Whether a cut inside each of these bins could gain as much as `needed`.

    With W the node's weight, and a group's excess E = L - l * share, a cut gains sum(E**2) * W / (l * (W - l)).
    Inside a bin, E is at its highest if all that raises it comes first, and at its lowest if that comes
    last. The denominator is least at one of the bin's edges, but an excess takes weight to build up, so
    l need not be taken nearer to 0 or to W than |E| / `step`.
    """
    node, table, per_weight = search.node, search.coarse, 1 / search.node.weight
    one, error = (reals(1.0), 0.0) if REAL_AMOUNTS else (singles(1.0), _SINGLE_ROUNDING)
    before = one * left_of(search, table, node.n_groups, at - 1, missing_left)
    after = one * left_of(search, table, node.n_groups, at, missing_left)
    mass, weights = after - before, table.left + node.n_groups * table.stride
    reach = farthest = one - one
    is_pair = not REGRESSION and not DIVERGENCE and node.n_groups == 2  # the two excesses are then of one size
    for group in range(node.n_groups - is_pair):
        share = node.totals[group] * per_weight
        start = one * left_of(search, table, group, at - 1, missing_left)
        inside = one * left_of(search, table, group, at, missing_left) - start
        change = inside - mass * share
        if REGRESSION:
            spread = load(table.left, (node.n_planes + group) * table.stride + at)
        else:
            spread = inside * (1 - 2 * share) + (mass * share + 2 * error * node.totals[group])
        # The highest and the lowest excess lie `spread / 2` to either side of the mean of the two edges.
        excess = magnitude(start - before * share + change * 0.5) + spread * 0.5
        reach += excess * excess * _group_emphasis(node, group)
        farthest = larger(farthest, excess * math.sqrt(_group_emphasis(node, group)) if DIVERGENCE else excess)
    least_weight = larger(farthest * (1 / step), node.min_weight)
    near = smaller(larger(before, least_weight), after)
    far = larger(smaller(after, node.weight - least_weight), before)
    denominator = smaller(near * (node.weight - near), far * (node.weight - far)) - error * node.weight * node.weight
    return (reach * (node.weight * (1 + is_pair)) >= denominator * needed) & (load(weights, at) > load(weights, at - 1))


@kernel
def open_by_bound(search: Search, n_bins: int) -> int:
    node, best, marks = search.node, search.best.score, search.bins.is_open
    rounding = _ROUNDING * (magnitude(best) + (node.weight + magnitude(node.totals[0]) if DIVERGENCE else 0.0))
    needed = larger(
        0.0, (best - node.parent_score - rounding) * (1 - (1e-9 if REAL_AMOUNTS else _SINGLE_ROUNDING * node.n_groups))
    )
    step, folded = _longest_step(node), 0
    for at in range(0, n_bins, LANES):
        found = ints(0)
        for missing_left in range(n_sides(search.column)):
            found = select(_may_lead(search, at, missing_left, step, needed), 1, found)
        # The first and the last bin hold one key each.
        found = select((lane_numbers() + at > 0) & (lane_numbers() + at < n_bins - 1), found, 0)
        store(marks, at, found)
        folded |= mask_bits(found != 0) << (at & LANES)
    return folded
