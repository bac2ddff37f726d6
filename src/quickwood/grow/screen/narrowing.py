"""Hands the exact search only the promising keys of a column."""

import numpy as np

from quickwood.grow.flags import COUNTED, REGRESSION
from quickwood.grow.rules.node_sums import grid_steps
from quickwood.grow.screen.state import BY_ENTRY, N_PLACES, ORIGIN, SHIFT, Screen
from quickwood.grow.search.histograms import range_reaching
from quickwood.grow.search.state import MISSING_KEY, Column, Node, Search
from quickwood.grow.state import Entries
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, ints, lane_numbers, larger, reals, rounded, select, smaller, zeros
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel


@kernel
def promising_keys(column: Column, waiting: Span[np.int32], merits: Span[np.int32], floor: int) -> tuple[int, int]:
    """The lowest and the highest cut whose merit may reach the floor."""
    origin, shift, by_entry = waiting[ORIGIN], waiting[SHIFT], waiting[SHIFT] == BY_ENTRY
    low, high = range_reaching(merits, waiting[N_PLACES], floor, column.keys, by_entry)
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
def _narrow_group(screen: Screen, entries: Entries, search: Search, group: int, low: int, high: int, first: int) -> int:
    """Return the new size. In regression, entries get their labels only here, and they are not yet centred."""
    column, node, size, n_below = search.column, search.node, first, 0
    start, end = column.group_starts[group], column.group_starts[group + 1]
    amounts_below = amounts_above = amounts_open = zeros(screen.amounts, lane_numbers())
    weights_below = weights_above = ints(0)
    for at in range(start, end, LANES):
        keys, inside = load(column.keys, at), lane_numbers() < end - at
        is_below, is_open = keys < low, (keys >= low) & (keys <= high) & inside
        amounts = weights = select(inside, load(entries.weights, node.start + at), 0)
        if REGRESSION:
            targets = select(inside, load(entries.targets, node.start + at), node.minima[0])
            amounts = grid_steps(targets, node.minima[0], node.half_scale) * weights
            weights_below += select(is_below, weights, 0)
            weights_above += select(keys > high, weights, 0)
        amounts_below += select(is_below, amounts, 0)
        amounts_above += select(keys > high, amounts, 0)
        n_below += count(is_below & inside)
        if count(is_open):
            store_selected(screen.keys, size, keys, is_open)
            store_selected(screen.amounts, size, amounts, is_open)
            if REGRESSION:
                store_selected(screen.weights, size, reals(weights), is_open)
            size += count(is_open)
    for at in range(first, size, LANES):
        amounts_open += select(lane_numbers() < size - at, load(screen.amounts, at), 0)
        if COUNTED:
            store(screen.counts, at, 1)
    node.totals[group], n_above = (
        lane_sum(amounts_below + amounts_open + amounts_above),
        end - start - n_below - size + first,
    )
    size = _add_lump(screen, size, high + 1, lane_sum(amounts_above), lane_sum(weights_above), n_above)
    return _add_lump(screen, size, low - 1, lane_sum(amounts_below), lane_sum(weights_below), n_below)


@kernel
def _centre(screen: Screen, node: Node, size: int) -> None:
    """As `label_node` does."""
    centre = rounded(node.totals[0] / node.weight)
    for at in range(0, size, LANES):
        store(screen.amounts, at, load(screen.amounts, at) - centre * load(screen.weights, at))
    node.totals[0] -= centre * node.weight
    node.parent_score = node.totals[0] * node.totals[0] / node.weight


@kernel
def narrow(screen: Screen, entries: Entries, search: Search, low: int, high: int) -> None:
    """Point the column at a copy in which each group has one entry for all keys below `low`, and one above `high`."""
    column, node, size = search.column, search.node, 0
    for group in range(node.n_groups):
        screen.group_starts[group] = size
        size = _narrow_group(screen, entries, search, group, low, high, size)
    if REGRESSION:
        _centre(screen, node, size)
    screen.group_starts[node.n_groups], lows, highs = size, ints(MISSING_KEY), ints(0)
    store(screen.keys, size, screen.keys[0])
    for at in range(0, size, LANES):
        lows, highs = smaller(lows, load(screen.keys, at)), larger(highs, load(screen.keys, at))
    column.size, column.low, column.high, column.keys = size, lane_min(lows), lane_max(highs), screen.keys
    column.group_starts, column.amounts, column.weights = screen.group_starts, screen.amounts, screen.weights
    column.counts = screen.counts
