"""Fills the coarse table by comparing every entry with every cut, which needs no order and no scatter."""

import numpy as np

from quickwood.grow.flags import COUNTED, REGRESSION
from quickwood.grow.search.state import Search
from quickwood.native.lanes import LANES, Lanes, lane_numbers, select, zeros
from quickwood.native.memory import Amount, Span
from quickwood.native.moves import load, load_double, load_like, store
from quickwood.native.reductions import lane_sum
from quickwood.native.routines import kernel


@kernel
def tally(search: Search, keys: Span[np.int32], by_lane: bool, cuts: Lanes, at: int) -> None:
    """Fill the coarse table for these cuts, from its place `at` on, in one pass over the entries.

    An entry has one key or, `by_lane`, a key for each cut.
    """
    column, n_groups, stride, left = search.column, search.node.n_groups, search.coarse.stride, search.coarse.left + at
    amounts, starts = column.amounts, column.group_starts
    weight = counted = zeros(amounts, cuts)
    above = cuts + 1  # LLVM turns `<=` round, and then cannot fold the mask into the addition
    for group in range(n_groups):
        sums = zeros(amounts, cuts)
        for entry in range(starts[group], starts[group + 1]):
            goes_left = (load_like(keys, entry * LANES, cuts) < above) if by_lane else (keys[entry] < above)
            sums += select(goes_left, amounts[entry], 0)
            if REGRESSION:
                weight += select(goes_left, column.weights[entry], 0)
            if COUNTED:
                counted += select(goes_left, column.counts[entry], 0)
        store(left, group * stride, sums)
        if not REGRESSION:
            weight += sums
    store(left, n_groups * stride, weight)
    if COUNTED:
        store(left, (n_groups + 1) * stride, counted)


@kernel
def _sum_left(search: Search, amounts: Span[Amount], start: int, end: int, n_cuts: int, plane: int) -> None:
    """One plane of the coarse table, for so few cuts that it pays to put entries in the lanes instead."""
    keys, cuts, found = search.column.keys, search.coarse.cuts, zeros(amounts, lane_numbers())
    for place in range(n_cuts):
        above, sums = cuts[place] + 1, zeros(amounts, found)
        for at in range(start, end, LANES):
            sums += select((load(keys, at) < above) & (lane_numbers() < end - at), load(amounts, at), 0)
        found = select(lane_numbers() >= place, lane_sum(sums), found)
    store(search.coarse.left, plane * search.coarse.stride, found)


@kernel
def _tally_across(search: Search, n_cuts: int) -> None:
    column, table, n_groups = search.column, search.coarse, search.node.n_groups
    weight = zeros(table.left, lane_numbers())
    for group in range(n_groups):
        _sum_left(search, column.amounts, column.group_starts[group], column.group_starts[group + 1], n_cuts, group)
        weight += load(table.left, group * table.stride)
    if REGRESSION:
        _sum_left(search, column.weights, 0, column.size, n_cuts, n_groups)
    else:
        store(table.left, n_groups * table.stride, weight)
    if COUNTED:
        _sum_left(search, column.counts, 0, column.size, n_cuts, n_groups + 1)


@kernel
def tally_cuts(search: Search, n_cuts: int) -> None:
    if n_cuts <= search.most_cuts_across and search.column.size > n_cuts * search.node.n_planes * 8:
        _tally_across(search, n_cuts)
    elif n_cuts <= LANES:
        tally(search, search.column.keys, False, load(search.coarse.cuts, 0), 0)
    else:
        for at in range(0, n_cuts, 2 * LANES):
            tally(search, search.column.keys, False, load_double(search.coarse.cuts, at), at)
