"""Fills the coarse table by comparing every entry with every cut, which needs no order and no scatter."""

import numpy as np

from quickwood.grow.flags import COUNTED, REGRESSION
from quickwood.grow.state import Growth
from quickwood.native.lanes import LANES, Lanes, lane_numbers, select, zeros
from quickwood.native.memory import Amount, Span
from quickwood.native.moves import load, load_double, load_like, store
from quickwood.native.reductions import lane_sum
from quickwood.native.routines import kernel

_MOST_CUTS_ACROSS = 6


@kernel
def tally(work: Growth, keys: Span[np.int32], by_lane: bool, cuts: Lanes, at: int) -> None:
    """Fill the coarse table for these cuts, from its place `at` on, in one pass over the entries.

    An entry has one key or, `by_lane`, a key for each cut.
    """
    column, n_groups, stride, left = work.column, work.node.n_groups, work.coarse.stride, work.coarse.left + at
    amounts, starts = column.amounts, column.group_starts
    weight = counted = zeros(amounts, cuts)
    above = cuts + 1  # LLVM turns `<=` round, and then cannot fold the mask into the addition
    for group in range(n_groups):
        sums = zeros(amounts, cuts)
        for entry in range(starts[group], starts[group + 1]):
            goes_left = (load_like(keys, entry * LANES, cuts) < above) if by_lane else (keys[entry] < above)
            sums = select(goes_left, sums + amounts[entry], sums)
            if REGRESSION:
                weight = select(goes_left, weight + column.weights[entry], weight)
            if COUNTED:
                counted = select(goes_left, counted + column.counts[entry], counted)
        store(left, group * stride, sums)
        if not REGRESSION:
            weight += sums
    store(left, n_groups * stride, weight)
    if COUNTED:
        store(left, (n_groups + 1) * stride, counted)


@kernel
def _sum_left(work: Growth, amounts: Span[Amount], start: int, end: int, n_cuts: int, plane: int) -> None:
    """One plane of the coarse table, for so few cuts that it pays to put entries in the lanes instead."""
    keys, cuts, found = work.column.keys, work.coarse.cuts, zeros(amounts, lane_numbers())
    for place in range(n_cuts):
        above, sums = cuts[place] + 1, zeros(amounts, found)
        for at in range(start, end, LANES):
            sums = select((load(keys, at) < above) & (lane_numbers() < end - at), sums + load(amounts, at), sums)
        found = select(lane_numbers() >= place, lane_sum(sums), found)
    store(work.coarse.left, plane * work.coarse.stride, found)


@kernel
def _tally_across(work: Growth, n_cuts: int) -> None:
    column, table, n_groups = work.column, work.coarse, work.node.n_groups
    weight = zeros(table.left, lane_numbers())
    for group in range(n_groups):
        _sum_left(work, column.amounts, column.group_starts[group], column.group_starts[group + 1], n_cuts, group)
        weight += load(table.left, group * table.stride)
    if REGRESSION:
        _sum_left(work, column.weights, 0, column.size, n_cuts, n_groups)
    else:
        store(table.left, n_groups * table.stride, weight)
    if COUNTED:
        _sum_left(work, column.counts, 0, column.size, n_cuts, n_groups + 1)


@kernel
def tally_cuts(work: Growth, n_cuts: int) -> None:
    if n_cuts <= _MOST_CUTS_ACROSS and work.column.size > n_cuts * work.node.n_planes * 8:
        _tally_across(work, n_cuts)
    elif n_cuts <= LANES:
        tally(work, work.column.keys, False, load(work.coarse.cuts, 0), 0)
    else:
        for at in range(0, n_cuts, 2 * LANES):
            tally(work, work.column.keys, False, load_double(work.coarse.cuts, at), at)
