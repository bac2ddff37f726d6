"""Fills the coarse table by adding each entry to the bin of its key."""

import numpy as np

from quickwood.grow.flags import COUNTED, MISSING, REGRESSION
from quickwood.grow.search.state import MISSING_KEY, Column, Search, Table
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, magnitude, select, smaller, zeros
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min, last_lane, running_sum
from quickwood.native.routines import kernel


@kernel
def clear(table: Table, n_planes: int, n_cuts: int) -> None:
    for plane in range(n_planes):
        for at in range(0, n_cuts, LANES):
            store(table.left, plane * table.stride + at, 0)


@kernel
def accumulate(table: Table, n_planes: int, n_cuts: int) -> None:
    """Turn what lies at each cut into what lies at or left of it."""
    for plane in range(n_planes):
        left = table.left + plane * table.stride
        carry = zeros(left, lane_numbers())
        for at in range(0, n_cuts, LANES):
            sums = running_sum(load(left, at))
            store(left, at, sums + carry)
            carry += last_lane(sums)


@kernel
def bin_origin(column: Column, shift: int) -> int:
    """Where bins are counted from. Ties heap up at a column's ends, so wide bins leave each end a bin of its own."""
    return column.low - (1 << shift) + 1


@kernel
def find_bins(search: Search, shift: int) -> None:
    """Put each entry's bin in `bins.of_entries`."""
    column, origin = search.column, bin_origin(search.column, shift)
    for at in range(0, column.size, LANES):
        keys = load(column.keys, at)
        bins = (keys - origin) >> shift
        bins = select(keys == (column.high if shift else -1), bins + 1, bins)
        if MISSING:  # the last place of each plane is never read as a cut
            bins = select(keys == MISSING_KEY, search.coarse.stride - 2, bins)
        store(search.bins.of_entries, at, bins)


@kernel
def _add_class(search: Search, group: int, n_bins: int) -> None:
    column, bins, stride = search.column, search.bins.of_entries, search.coarse.stride
    sums, weights = search.coarse.left + group * stride, search.coarse.left + search.node.n_groups * stride
    for entry in range(column.group_starts[group], column.group_starts[group + 1]):
        sums[bins[entry]] += column.amounts[entry]
    for at in range(0, n_bins, LANES):
        store(weights, at, load(weights, at) + load(sums, at))


@kernel
def _add_output(search: Search, group: int, shift: int) -> None:
    """A wide bin also sums its spread, which bounds what it can hide."""
    column, node, table = search.column, search.node, search.coarse
    sums, weights = table.left + group * table.stride, table.left + node.n_groups * table.stride
    spreads, mean = sums + node.n_planes * table.stride, node.totals[group] * node.n_outputs / node.weight
    for entry in range(column.group_starts[group], column.group_starts[group + 1]):
        place, amount, weight = search.bins.of_entries[entry], column.amounts[entry], column.weights[entry]
        sums[place] += amount
        weights[place] += weight
        if shift:
            spreads[place] += magnitude(amount - mean * weight)


@kernel
def fill_histogram(search: Search, shift: int, n_bins: int) -> None:
    node, table = search.node, search.coarse
    find_bins(search, shift)
    clear(table, node.n_planes + node.n_groups if REGRESSION else node.n_planes, n_bins)
    for group in range(node.n_groups):
        if REGRESSION:
            _add_output(search, group, shift)
        else:
            _add_class(search, group, n_bins)
    for entry in range(search.column.size if COUNTED else 0):
        table.left[(node.n_groups + 1) * table.stride + search.bins.of_entries[entry]] += search.column.counts[entry]
    accumulate(table, node.n_planes, n_bins)


@kernel
def range_reaching(marks: Span[np.int32], size: int, least: int, keys: Span[np.int32], by_key: bool) -> tuple[int, int]:
    """The first and the last place whose mark is at least `least` or, `by_key`, the range of those places' keys."""
    lows, highs = ints(MISSING_KEY), ints(-1)
    for at in range(0, size, LANES):
        reaches, places = load(marks, at) >= least, load(keys, at) if by_key else lane_numbers() + at
        lows, highs = smaller(lows, select(reaches, places, MISSING_KEY)), larger(highs, select(reaches, places, -1))
    return lane_min(lows), lane_max(highs)
