"""Fills the coarse table by adding each entry to the bin of its key."""

from quickwood.grow.flags import COUNTED, MISSING, REGRESSION
from quickwood.grow.state import MISSING_KEY, Column, Growth, Table
from quickwood.native.lanes import LANES, lane_numbers, magnitude, select, zeros
from quickwood.native.moves import load, store
from quickwood.native.reductions import last_lane, running_sum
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
def _find_bins(work: Growth, shift: int) -> None:
    """Put each entry's bin in `scratch.positions`."""
    column, origin = work.column, bin_origin(work.column, shift)
    for at in range(0, column.size, LANES):
        keys = load(column.keys, at)
        bins = (keys - origin) >> shift
        bins = select(keys == (column.high if shift else -1), bins + 1, bins)
        if MISSING:  # the last place of each plane is never read as a cut
            bins = select(keys == MISSING_KEY, work.coarse.stride - 2, bins)
        store(work.scratch.positions, at, bins)


@kernel
def _add_class(work: Growth, group: int, n_bins: int) -> None:
    column, bins, stride = work.column, work.scratch.positions, work.coarse.stride
    sums, weights = work.coarse.left + group * stride, work.coarse.left + work.node.n_groups * stride
    for entry in range(column.group_starts[group], column.group_starts[group + 1]):
        sums[bins[entry]] += column.amounts[entry]
    for at in range(0, n_bins, LANES):
        store(weights, at, load(weights, at) + load(sums, at))


@kernel
def _add_output(work: Growth, group: int, shift: int) -> None:
    """A wide bin also sums its spread, which bounds what it can hide."""
    column, node, table = work.column, work.node, work.coarse
    sums, weights = table.left + group * table.stride, table.left + node.n_groups * table.stride
    spreads, mean = sums + node.n_planes * table.stride, node.totals[group] * work.n_outputs / node.weight
    for entry in range(column.group_starts[group], column.group_starts[group + 1]):
        place, amount, weight = work.scratch.positions[entry], column.amounts[entry], column.weights[entry]
        sums[place] += amount
        weights[place] += weight
        if shift:
            spreads[place] += magnitude(amount - mean * weight)


@kernel
def fill_histogram(work: Growth, shift: int, n_bins: int) -> None:
    node, table = work.node, work.coarse
    _find_bins(work, shift)
    clear(table, node.n_planes + node.n_groups if REGRESSION else node.n_planes, n_bins)
    for group in range(node.n_groups):
        if REGRESSION:
            _add_output(work, group, shift)
        else:
            _add_class(work, group, n_bins)
    for entry in range(work.column.size if COUNTED else 0):
        table.left[(node.n_groups + 1) * table.stride + work.scratch.positions[entry]] += work.column.counts[entry]
    accumulate(table, node.n_planes, n_bins)
