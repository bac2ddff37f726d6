"""Hands the exact search only the promising keys of a column."""

import numpy as np

from quickwood.grow.flags import COUNTED, REGRESSION
from quickwood.grow.screen.state import BY_ENTRY, N_PLACES, ORIGIN, SHIFT, Screen
from quickwood.grow.search.state import MISSING_KEY, Column, Search
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, ints, lane_numbers, larger, select, smaller, zeros
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel


@kernel
def promising_places(
    keys: Span[np.int32], by_entry: bool, size: int, merits: Span[np.int32], floor: int
) -> tuple[int, int]:
    """The first and the last place whose merit reaches the floor or, `by_entry`, the range of their keys."""
    lows, highs = ints(MISSING_KEY), ints(-1)
    for at in range(0, size, LANES):
        is_open, places = load(merits, at) >= floor, load(keys, at) if by_entry else lane_numbers() + at
        lows, highs = smaller(lows, select(is_open, places, MISSING_KEY)), larger(highs, select(is_open, places, -1))
    return lane_min(lows), lane_max(highs)


@kernel
def promising_keys(column: Column, waiting: Span[np.int32], merits: Span[np.int32], floor: int) -> tuple[int, int]:
    """The lowest and the highest cut whose merit may reach the floor."""
    origin, shift, by_entry = waiting[ORIGIN], waiting[SHIFT], waiting[SHIFT] == BY_ENTRY
    low, high = promising_places(column.keys, by_entry, waiting[N_PLACES], merits, floor)
    if not by_entry:
        low, high = origin + (low << shift), origin + ((high + 1) << shift) - 1
    return larger(low, column.low), smaller(high, column.high)


@kernel
def _add_lump(screen: Screen, size: int, key: int, amount: float, weight: float, n_entries: int) -> int:
    screen.keys[size], screen.amounts[size] = key, amount
    if REGRESSION:
        screen.weights[size] = weight
    if COUNTED:
        screen.counts[size] = n_entries
    return size + (n_entries > 0)


@kernel
def narrow(screen: Screen, search: Search, low: int, high: int) -> None:
    """Point the column at a copy in which each group has one entry for all keys below `low`, and one above `high`."""
    column, node, size = search.column, search.node, 0
    keys, amounts, weights = column.keys, column.amounts, column.weights
    for group in range(node.n_groups):
        start, end, screen.group_starts[group] = column.group_starts[group], column.group_starts[group + 1], size
        amount_below = weight_below = zeros(amounts, lane_numbers())
        n_below, first = 0, size
        for at in range(start, end, LANES):
            lanes, inside = load(keys, at), lane_numbers() < end - at
            is_below, is_open = (lanes < low) & inside, (lanes >= low) & (lanes <= high) & inside
            amount_below += select(is_below, load(amounts, at), 0)
            if REGRESSION:
                weight_below += select(is_below, load(weights, at), 0)
            n_below += count(is_below)
            store_selected(search.bins.open_entries, size, lane_numbers() + at, is_open)
            size += count(is_open)
        amount, weight = node.totals[group] - lane_sum(amount_below), node.weight - lane_sum(weight_below)
        for at in range(first, size):
            entry = search.bins.open_entries[at]
            _add_lump(screen, at, keys[entry], amounts[entry], weights[entry] if REGRESSION else 0, 1)
            amount, weight = amount - amounts[entry], weight - (weights[entry] if REGRESSION else 0)
        size = _add_lump(screen, size, high + 1, amount, weight, end - start - n_below - (size - first))
        size = _add_lump(screen, size, low - 1, lane_sum(amount_below), lane_sum(weight_below), n_below)
    screen.group_starts[node.n_groups], lows, highs = size, ints(MISSING_KEY), ints(0)
    store(screen.keys, size, screen.keys[0])
    for at in range(0, size, LANES):
        lows, highs = smaller(lows, load(screen.keys, at)), larger(highs, load(screen.keys, at))
    column.size, column.low, column.high, column.keys = size, lane_min(lows), lane_max(highs), screen.keys
    column.group_starts, column.amounts, column.weights = screen.group_starts, screen.amounts, screen.weights
    column.counts = screen.counts
