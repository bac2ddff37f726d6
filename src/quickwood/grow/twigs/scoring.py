"""Gives a twig's cuts the scores that `rules.squares` would."""

import numpy as np

from quickwood.grow.flags import REGRESSION
from quickwood.grow.rules.node_sums import grid_steps, half_scale_for
from quickwood.grow.rules.squares import ALMOST_ONE, squares_score
from quickwood.grow.search.scoring import better_cuts
from quickwood.grow.state import Growth
from quickwood.grow.twigs.state import NO_CUT, SIDE, lanes_of
from quickwood.native.lanes import LANES, Lanes, Reals, ints, lane_numbers, larger, mask_bits, reals, rounded, select
from quickwood.native.moves import load, store
from quickwood.native.primitives import lowest_bit
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel

_NEAR_AN_END = 2.0**-18  # of the range. Where a cut is as good as perfect, every target is far nearer.


@kernel
def find_alike(work: Growth) -> None:
    groups = work.sample.entries.groups + work.twig.start
    for entry in range(work.twig.size):
        work.twig.alike[entry] = mask_bits(load(groups, 0) == groups[entry])


@kernel
def like_first(work: Growth, members: int) -> int:
    return work.twig.alike[lowest_bit(members)] & members


@kernel
def label(work: Growth, members: int) -> float:
    """Return the score of a perfect cut, or infinity if none can come near it."""
    twig, entries, inside = work.twig, work.sample.entries, lanes_of(members)
    weights = select(inside, load(entries.weights, twig.start), 0)
    twig.weight = lane_sum(weights)
    if not REGRESSION:
        return np.inf
    targets = select(inside, load(entries.targets, twig.start), entries.targets[twig.start + lowest_bit(members)])
    low, high = lane_min(targets), lane_max(targets)
    half_scale = half_scale_for(high * 0.5 - low * 0.5, twig.weight)
    steps, top = grid_steps(targets, low, half_scale), grid_steps(reals(high), low, half_scale)
    is_between = (steps > top * _NEAR_AN_END) & (steps < top * (1 - _NEAR_AN_END))
    steps -= rounded(lane_sum(steps * weights) / twig.weight)
    store(twig.amounts, 0, steps * weights)
    twig.total = lane_sum(steps * weights)
    if mask_bits(is_between):
        return np.inf
    return lane_sum(steps * weights * steps) * ALMOST_ONE


@kernel
def _scores(work: Growth, members: int, cuts: Lanes) -> Reals:
    twig, weights, left_weight = work.twig, work.sample.entries.weights + work.twig.start, ints(0)
    left_part = right_part = reals(0.0)
    while members:
        group = members if REGRESSION else like_first(work, members)
        members, sums, weight, total = members ^ group, reals(0.0), ints(0), 0
        while group:
            entry, goes_right = lowest_bit(group), cuts & (group & -group) == 0
            group, weight = group & group - 1, weight + select(goes_right, 0, weights[entry])
            if REGRESSION:
                sums += select(goes_right, 0.0, twig.amounts[entry])
            else:
                total += weights[entry]
        left = sums if REGRESSION else reals(weight)
        right = (twig.total if REGRESSION else total) - left
        left_part, right_part, left_weight = left_part + left * left, right_part + right * right, left_weight + weight
    return squares_score(left_part, right_part, reals(left_weight), twig.weight - left_weight)


@kernel
def best_listed(work: Growth, members: int) -> tuple[float, int]:
    """The highest score and its cut. The list is then empty."""
    twig, tops, top_cuts = work.twig, reals(-np.inf), ints(NO_CUT)
    for at in range(0, twig.n_cuts, LANES):
        cuts = select(lane_numbers() < twig.n_cuts - at, load(twig.cuts, at), twig.cuts[0])
        scores = _scores(work, members, cuts)
        tops, top_cuts = larger(tops, scores), better_cuts(tops, top_cuts, scores, cuts)
    top, twig.n_cuts = lane_max(tops), 0
    return top, lane_min(select(tops == top, top_cuts, NO_CUT))


@kernel
def ideal_cut(work: Growth, first: int, members: int, ideal: int) -> int:
    """The lowest of the cuts from place `first` on that parts the `ideal` set from the rest."""
    twig, found = work.twig, ints(NO_CUT)
    for at in range(first, twig.n_cuts, LANES):
        cuts = load(twig.cuts, at)
        is_ideal = ((cuts & SIDE == ideal) | (cuts & SIDE == members ^ ideal)) & (lane_numbers() < twig.n_cuts - at)
        found = select(is_ideal & (cuts < found), cuts, found)
    return lane_min(found)
