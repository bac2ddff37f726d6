"""Scores a table of candidate cuts, and bounds the scores of the cuts between them.

With L and R the sums of a group on each side, and l and r the two sides' weights, the score to maximise is

    Gini, squared error:  sum of  L**2 / l + R**2 / r
    entropy, Poisson:     sum of  L * log(L / (l * share)) + R * log(R / (r * share))

where `share` is the group's sum per unit of weight in the whole node.
"""

import math

import numpy as np

from quickwood.grow.flags import COUNTED, DIVERGENCE, MISSING, MONOTONIC, REGRESSION
from quickwood.grow.state import MISSING_KEY, Growth, Table
from quickwood.native.floats import nearest_exponent, power_of_two
from quickwood.native.lanes import (
    LANES,
    Ints,
    Lanes,
    Mask,
    Reals,
    ints,
    lane_numbers,
    larger,
    magnitude,
    mask_bits,
    reals,
    select,
    smaller,
)
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel

_ROUNDING = 1e-12


@kernel
def _left_of(work: Growth, table: Table, plane: int, at: int, missing_left: int) -> Reals:
    sums = reals(load(table.left, plane * table.stride + at))
    if MISSING:
        sums += missing_left * work.scratch.missing[plane]
    return sums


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
def obeys_constraints(work: Growth, left: Lanes, right: Lanes) -> Mask:
    """Whether the two sides' values lie within the node's bounds, and in the order that the feature asks."""
    node = work.node
    low, high = work.draft.bounds[2 * node.number], work.draft.bounds[2 * node.number + 1]
    if REGRESSION:  # one step of slack, for the rounding of targets to the grid
        low = (low - node.target_origin) / node.target_unit - 1
        high = (high - node.target_origin) / node.target_unit + 1
    ordered = (right - left) * work.limits.directions[work.column.feature] >= 0
    return ordered & (smaller(left, right) >= low) & (larger(left, right) <= high)


@kernel
def cut_scores(work: Growth, table: Table, at: int, missing_left: int) -> Reals:
    node = work.node
    left_weight = _left_of(work, table, node.n_groups, at, missing_left)
    right_weight = node.weight - left_weight
    left_part = right_part = left = right = reals(0.0)
    for group in range(node.n_groups):
        left = _left_of(work, table, group, at, missing_left)
        right = node.totals[group] - left
        if DIVERGENCE:
            share = node.totals[group] / node.weight
            left_part += _divergence(left, left_weight * share)
            right_part += _divergence(right, right_weight * share)
        else:
            left_part += left * left
            right_part += right * right
    if DIVERGENCE:
        scores = left_part + right_part
    else:  # one division, so that whole numbers tie exactly
        scores = (left_part * right_weight + right_part * left_weight) / (left_weight * right_weight)
    allowed = smaller(left_weight, right_weight) >= node.min_weight
    if COUNTED:
        left_count = _left_of(work, table, node.n_groups + 1, at, missing_left)
        allowed &= smaller(left_count, node.totals[node.n_groups + 1] - left_count) >= work.limits.min_leaf
    if MONOTONIC:  # the last group is the one output, or the positive class
        allowed &= obeys_constraints(work, left / left_weight, right / right_weight)
    return select(allowed, scores, -np.inf)


@kernel
def offer(work: Growth, scores: Lanes, cuts: Lanes, missing_left: int) -> None:
    """Keep the best of these cuts if it leads. Ties go to the first feature drawn, then the lowest cut."""
    best = work.best
    score = lane_max(scores)
    cut = lane_min(select(scores == score, cuts, MISSING_KEY))
    # No branch waits for these scores, so the next feature's work starts while they are worked out.
    leads = (score > best.score) | ((score == best.score) & (cut < best.tie_cut))
    best.score = larger(best.score, score)
    best.cut, best.tie_cut = select(leads, cut, best.cut), select(leads, cut, best.tie_cut)
    if MISSING:
        best.missing_left = select(leads, missing_left, best.missing_left)


@kernel
def n_sides(work: Growth) -> int:
    """2 if missing values must be tried on the left as well as on the right."""
    return 1 + work.column.has_missing if MISSING else 1


@kernel
def better_cuts(top_scores: Lanes, top_cuts: Lanes, scores: Lanes, cuts: Lanes) -> Ints:
    """In each lane, the cut with the higher score, or the lower cut of a tie."""
    return select((scores > top_scores) | ((scores == top_scores) & (cuts < top_cuts)), cuts, top_cuts)


@kernel
def score_cuts(work: Growth, table: Table, n_cuts: int) -> None:
    """Offer the best of the table's cuts. Lanes past the last cut must repeat a real one, or be higher."""
    for missing_left in range(n_sides(work)):
        top_scores, top_cuts = reals(-np.inf), ints(MISSING_KEY)
        for at in range(0, n_cuts, LANES):
            scores, cuts = cut_scores(work, table, at, missing_left), load(table.cuts, at)
            top_scores, top_cuts = larger(top_scores, scores), better_cuts(top_scores, top_cuts, scores, cuts)
        offer(work, top_scores, top_cuts, missing_left)


@kernel
def _group_emphasis(work: Growth, group: int) -> float:
    """Divergence is at most chi-squared, which is the Gini gain with each group divided by its share."""
    return work.node.weight / work.node.totals[group] if DIVERGENCE else 1.0


@kernel
def _longest_step(work: Growth) -> float:
    """The farthest that one unit of weight can move the vector of excesses."""
    node, most, rest = work.node, 0.0, 0.0
    for group in range(node.n_groups):
        emphasis, share = _group_emphasis(work, group), node.totals[group] / node.weight
        most = larger(most, emphasis * (node.widest * node.widest if REGRESSION else 1 - 2 * share))
        rest += emphasis * share * share
    return math.sqrt(most if REGRESSION else most + rest)


@kernel
def _may_lead(work: Growth, at: int, missing_left: int, step: float, needed: float) -> Mask:
    """Whether a cut inside each of these bins could gain as much as `needed`.

    With W the node's weight, and a group's excess E = L - l * share, a cut gains sum(E**2) * W / (l * (W - l)).
    Inside a bin, E is at its highest if all that raises it comes first, and at its lowest if that comes
    last. The denominator is least at one of the bin's edges, but an excess takes weight to build up, so
    l need not be taken nearer to 0 or to W than |E| / `step`.
    """
    node, table = work.node, work.coarse
    before = _left_of(work, table, node.n_groups, at - 1, missing_left)
    after = _left_of(work, table, node.n_groups, at, missing_left)
    mass = after - before
    reach = farthest = reals(0.0)
    for group in range(node.n_groups):
        share = node.totals[group] / node.weight
        start = _left_of(work, table, group, at - 1, missing_left)
        inside = _left_of(work, table, group, at, missing_left) - start
        change = inside - mass * share
        if REGRESSION:
            spread = load(table.left, (node.n_planes + group) * table.stride + at)
        else:
            spread = inside * (1 - share) + (mass - inside) * share
        # The highest and the lowest excess lie `spread / 2` to either side of the mean of the two edges.
        excess = magnitude(start - before * share + change * 0.5) + spread * 0.5
        reach += excess * excess * _group_emphasis(work, group)
        farthest = larger(farthest, excess * math.sqrt(_group_emphasis(work, group)) if DIVERGENCE else excess)
    least_weight = larger(farthest * (1 / step), node.min_weight)
    near = smaller(larger(before, least_weight), after)
    far = larger(smaller(after, node.weight - least_weight), before)
    denominator = smaller(near * (node.weight - near), far * (node.weight - far))
    return (reach * node.weight >= denominator * needed) & (mass > 0)


@kernel
def open_bins(work: Growth, n_bins: int) -> int:
    """Mark the bins that could hide a leading cut. Return a bit for each, folded into 32 bits."""
    node, best, marks = work.node, work.best.score, work.scratch.marks
    rounding = _ROUNDING * (magnitude(best) + (node.weight + magnitude(node.totals[0]) if DIVERGENCE else 0.0))
    needed = larger(0.0, (best - node.parent_score - rounding) * (1 - 1e-9))
    step, folded = _longest_step(work), 0
    for at in range(0, n_bins, LANES):
        found = ints(0)
        for missing_left in range(n_sides(work)):
            found = select(_may_lead(work, at, missing_left, step, needed), 1, found)
        # The first and the last bin hold one key each.
        found = select((lane_numbers() + at > 0) & (lane_numbers() + at < n_bins - 1), found, 0)
        store(marks, at, found)
        folded |= mask_bits(found != 0) << (at & LANES)
    return folded
