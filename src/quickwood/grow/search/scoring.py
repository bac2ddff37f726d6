"""Scores a table of candidate cuts by the rule, and keeps the best that the limits allow."""

import numpy as np

from quickwood.grow.flags import COUNTED, MISSING, MONOTONIC, REGRESSION
from quickwood.grow.search.state import MISSING_KEY, Best, Column, Search, Table
from quickwood.native.lanes import LANES, Ints, Lanes, Mask, Reals, ints, larger, reals, select, smaller
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import hook, kernel


@hook
def score_lanes(search: Search, table: Table, at: int, missing_left: int, left_weight: Lanes) -> Reals:
    """The scores, to be maximised, of the cuts from `at` on. `left_of` gives their sums."""


@hook
def shortlist(search: Search, table: Table, n_cuts: int) -> tuple[int, int]:
    """Where the vectors of cuts that might lead start and end."""


@kernel
def every_cut(search: Search, table: Table, n_cuts: int) -> tuple[int, int]:
    return 0, n_cuts


@kernel
def left_of(search: Search, table: Table, plane: int, at: int, missing_left: int) -> Reals:
    sums = reals(load(table.left, plane * table.stride + at))
    if MISSING:
        sums += missing_left * search.missing[plane]
    return sums


@kernel
def obeys_constraints(search: Search, left: Lanes, right: Lanes) -> Mask:
    """Whether the two sides' values lie within the node's bounds, and in the order that the feature asks."""
    node = search.node
    low, high = node.least_value, node.most_value
    if REGRESSION:  # one step of slack, for the rounding of labels to the grid
        low = (low - node.label_origin) / node.label_unit - 1
        high = (high - node.label_origin) / node.label_unit + 1
    ordered = (right - left) * search.directions[search.column.feature] >= 0
    return ordered & (smaller(left, right) >= low) & (larger(left, right) <= high)


@kernel
def cut_scores(search: Search, table: Table, at: int, missing_left: int) -> Reals:
    node = search.node
    left_weight = left_of(search, table, node.n_groups, at, missing_left)
    scores, right_weight = score_lanes(search, table, at, missing_left, left_weight), node.weight - left_weight
    allowed = smaller(left_weight, right_weight) >= node.min_weight
    if COUNTED:
        left_count = left_of(search, table, node.n_groups + 1, at, missing_left)
        allowed &= smaller(left_count, node.totals[node.n_groups + 1] - left_count) >= node.min_count
    if MONOTONIC:  # the last group is the one output, or the positive class
        left = left_of(search, table, node.n_groups - 1, at, missing_left)
        allowed &= obeys_constraints(search, left / left_weight, (node.totals[node.n_groups - 1] - left) / right_weight)
    return select(allowed, scores, -np.inf)


@kernel
def offer(best: Best, scores: Lanes, cuts: Lanes, missing_left: int) -> None:
    """Keep the best of these cuts if it leads. Ties go to the first feature drawn, then the lowest cut."""
    top = lane_max(scores)
    _offer_cut(best, top, lane_min(select(scores == top, cuts, MISSING_KEY)), missing_left)


@kernel
def _offer_cut(best: Best, top: float, cut: int, missing_left: int) -> None:
    # No branch waits for these scores, so the next feature's search starts while they are worked out.
    leads = (top > best.score) | ((top == best.score) & (cut < best.tie_cut))
    best.score = larger(best.score, top)
    best.cut, best.tie_cut = select(leads, cut, best.cut), select(leads, cut, best.tie_cut)
    if MISSING:
        best.missing_left = select(leads, missing_left, best.missing_left)


@kernel
def n_sides(column: Column) -> int:
    """2 if missing values must be tried on the left as well as on the right."""
    return 1 + column.has_missing if MISSING else 1


@kernel
def better_cuts(top_scores: Lanes, top_cuts: Lanes, scores: Lanes, cuts: Lanes) -> Ints:
    """In each lane, the cut with the higher score, or the lower cut of a tie."""
    return select((scores > top_scores) | ((scores == top_scores) & (cuts < top_cuts)), cuts, top_cuts)


@kernel
def score_cuts(search: Search, table: Table, n_cuts: int) -> None:
    """Offer the best of the table's cuts. Lanes past the last cut must repeat a real one, or be higher."""
    first, end = shortlist(search, table, n_cuts)
    for missing_left in range(n_sides(search.column) * (first < end)):
        tops, scores = reals(-np.inf), search.scores
        for at in range(first, end, LANES):
            found = cut_scores(search, table, at, missing_left)
            store(scores, at, found)
            tops = larger(tops, found)
        top, cuts = lane_max(tops), ints(MISSING_KEY)
        for at in range(first, end, LANES):
            cuts = smaller(cuts, select(load(scores, at) == top, load(table.cuts, at), MISSING_KEY))
        _offer_cut(search.best, top, lane_min(cuts), missing_left)
