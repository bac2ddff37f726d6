"""Settles a node from its estimates alone, if they leave only one cut that can win."""

import math

import numpy as np

from quickwood.grow.screen.estimates import merits_of, sums_below
from quickwood.grow.screen.narrowing import promising_keys
from quickwood.grow.screen.state import N_PLACES, NO_MERIT, ORIGIN, SHIFT, TOP, WAITING_FIELDS, Screen
from quickwood.grow.screen.waiting import recall
from quickwood.grow.search.histograms import range_reaching
from quickwood.grow.search.state import Column, Node
from quickwood.grow.splitting import note_column
from quickwood.grow.state import Growth
from quickwood.native.compress import store_selected
from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import (
    LANES,
    count,
    first_lane,
    ints,
    lane_numbers,
    larger,
    mask_bits,
    select,
    singles,
    smaller,
)
from quickwood.native.memory import Span
from quickwood.native.moves import gather, load, load_double, store
from quickwood.native.primitives import lowest_bit
from quickwood.native.reductions import lane_max
from quickwood.native.routines import kernel

MOST_NEAR = 128  # entries in a run of bins. More are left to the exact search.
_UNSETTLED = 2**31 - 1
_SINGLE_ROUNDING, _SCORE_ROUNDING = 2e-5, 1e-13


@kernel
def _value_of(merit: int) -> float:
    return first_lane(from_single_bits(ints(larger(merit, 0))))


@kernel
def floor_of(work: Growth) -> int:
    """A merit that the winning cut's estimate is sure to reach."""
    screen, node, merit = work.screen, work.search.node, _value_of(work.screen.reached)
    if screen.is_labelled or not screen.is_rough:
        exact, rounding = work.search.best.score - node.parent_score, _SCORE_ROUNDING * node.parent_score
        merit = larger(0.0, larger(merit, exact / screen.gain_of_merit) - rounding / screen.gain_of_merit)
    root = larger(0.0, math.sqrt(merit) * (1 - _SINGLE_ROUNDING) - screen.slack)
    return first_lane(single_bits(singles(root * root)))


@kernel
def _list_near(screen: Screen, column: Column, low: int, high: int) -> int:
    """The entries with keys in this range. Return how many they are, or any number past the limit."""
    n_near = 0
    for at in range(0, column.size, LANES):
        keys = load(column.keys, at)
        is_near = (keys >= low) & (keys <= high) & (lane_numbers() < column.size - at)
        store_selected(screen.near, smaller(n_near, MOST_NEAR), lane_numbers() + at, is_near)
        n_near += count(is_near)
    return n_near


@kernel
def _estimate_near(screen: Screen, node: Node, column: Column, low: int, n_near: int) -> int:
    """Give each of those its key in `screen.keys`, and that cut's merit. Return the highest."""
    (excess, weight, n_below), tops = sums_below(screen, column, low), ints(NO_MERIT)
    store(screen.near, n_near, screen.near[0])
    for at in range(0, n_near, LANES):
        cuts, excesses, weights, counts = (
            gather(column.keys, screen.near + at),
            ints(excess),
            ints(weight),
            ints(n_below),
        )
        for place in range(n_near):
            entry = screen.near[place]
            goes_left = column.keys[entry] < cuts + 1
            excesses += select(goes_left, screen.steps[entry], 0)
            weights += select(goes_left, screen.entry_weights[entry], 0)
            counts += select(goes_left, ints(1), 0)
        merits = merits_of(screen, node, excesses, weights, counts)
        store(screen.keys, at, cuts)
        store(screen.near_merits, at, merits)
        tops = larger(tops, merits)
    return lane_max(tops)


@kernel
def _offer(work: Growth, merit: int, low: int, high: int) -> None:
    """The cuts from `low` to `high` may win, and the best of them has this merit."""
    screen, best = work.screen, work.search.best
    leads = merit > screen.leading
    screen.rival = larger(screen.rival, select(low == high, smaller(merit, screen.leading), merit))
    screen.leading, best.cut = larger(screen.leading, merit), select(leads, low, best.cut)
    best.tie_cut |= leads


@kernel
def _offer_runs(work: Growth, waiting: Span[np.int32], merits: Span[np.int32], floor: int) -> int:
    """Look into each run of promising bins. Return the floor, which may have risen."""
    screen, column, origin, shift = work.screen, work.search.column, waiting[ORIGIN], waiting[SHIFT]
    for at in range(0, waiting[N_PLACES], 2 * LANES):
        bins = mask_bits(load_double(merits, at) >= floor) & ((1 << smaller(2 * LANES, waiting[N_PLACES] - at)) - 1)
        while bins:
            after = bins + (bins & -bins)
            low, high = origin + (at + lowest_bit(bins) << shift), origin + (at + lowest_bit(after) << shift) - 1
            low, high = larger(low, column.low), smaller(high, column.high)
            bins, n_near = bins & after, _list_near(screen, column, low, high)
            if n_near > MOST_NEAR:
                screen.rival = _UNSETTLED
                return floor
            top = _estimate_near(screen, work.search.node, column, low, n_near)
            if top >= floor:
                screen.reached = larger(screen.reached, top)
                floor = floor_of(work)
                low, high = range_reaching(screen.near_merits, n_near, floor, screen.keys, True)
                _offer(work, top, low, high)
    return floor


@kernel
def settle(work: Growth) -> bool:
    """Return whether `best` now has the winner, if there is any. Its gain is not worked out."""
    screen, column, best, floor = work.screen, work.search.column, work.search.best, floor_of(work)
    screen.leading = screen.rival = NO_MERIT
    for number in range(screen.n_waiting):
        waiting, merits = screen.waiting + number * WAITING_FIELDS, screen.merits + number * screen.stride
        if waiting[TOP] < floor or screen.rival == _UNSETTLED:
            continue
        recall(work, waiting)
        best.tie_cut = 0
        if waiting[SHIFT] > 0:
            floor = _offer_runs(work, waiting, merits, floor)
        else:
            low, high = promising_keys(column, waiting, merits, floor)
            are_alike = low == high or _list_near(screen, column, low + 1, high) == 0
            _offer(work, waiting[TOP], low, select(are_alike, low, high))
        note_column(work, best.tie_cut != 0)
    is_imperfect = math.sqrt(_value_of(screen.leading)) + screen.slack < 0.99 * screen.perfect_root
    has_no_cut = larger(screen.reached, larger(screen.leading, screen.rival)) == NO_MERIT
    return has_no_cut or (screen.rival < floor <= screen.leading and floor > 0 and is_imperfect)
