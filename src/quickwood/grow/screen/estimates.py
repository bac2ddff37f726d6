"""Bounds the cuts of one column in a regression node of modest size, from its entries in 32-bit integers."""

import math

import numpy as np

from quickwood.grow.flags import COUNTED
from quickwood.grow.screen.bounds import bound_bins
from quickwood.grow.screen.state import BY_ENTRY, N_PLACES, NO_MERIT, ORIGIN, SHIFT, Screen
from quickwood.grow.search.histograms import bin_origin, find_bins
from quickwood.grow.search.state import Node, Search
from quickwood.native.floats import single_bits
from quickwood.native.lanes import (
    LANES,
    Ints,
    Lanes,
    Reals,
    every_other,
    ints,
    lane_numbers,
    larger,
    magnitude,
    reals,
    rounded,
    select,
    singles,
    smaller,
)
from quickwood.native.memory import Span, view
from quickwood.native.moves import load, load_double, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.reductions import lane_max, lane_sum, last_lane, running_sum
from quickwood.native.routines import kernel

MOST_BINS, MOST_WEIGHT = 256, 1 << 15
_MOST_PACKED_BITS = 10
_ENTRIES_PER_BIN = 3
SINGLE_ROUNDING = 2e-5


@kernel
def _excesses(node: Node, at: int) -> Reals:
    excesses = load(node.amounts, at) - load(node.weights, at) * (node.totals[0] / node.weight)
    return select(lane_numbers() < node.size - at, excesses, 0.0)


@kernel
def is_compared(screen: Screen, node: Node) -> bool:
    return node.size <= screen.most_compared and screen.weight_bits <= _MOST_PACKED_BITS


@kernel
def count_in_steps(screen: Screen, node: Node) -> None:
    """Give the entries their whole excesses, in steps so fine that any sum of them just fits."""
    sizes, bits, weights = reals(0.0), screen.weight_bits, node.weights
    for at in range(0, node.size, LANES):
        sizes += magnitude(_excesses(node, at))
    # Half of the total size is the largest sum, which leaves room for rounding.
    per_unit = (1 << (31 - bits if is_compared(screen, node) else 30)) / lane_sum(sizes)
    for at in range(0, node.size, LANES):
        steps = ints(rounded(_excesses(node, at) * per_unit))
        store(screen.packed, at, (steps << bits) + ints(load(weights, at)) if is_compared(screen, node) else steps)
    for at in range(0 if is_compared(screen, node) else node.size):
        step = screen.packed[at]
        screen.pairs[at] = step << 32 | (abs(step) + (1 << bits) - 1) & -(1 << bits) | whole(weights[at])
    screen.n_groups, screen.gain_of_merit = 1, node.weight / (per_unit * per_unit)
    screen.widest = node.widest * per_unit + (2 << bits)
    screen.slack = node.size / math.sqrt(node.weight - 1)


@kernel
def _merits(screen: Screen, node: Node, keys: Span[np.int32], cuts: Lanes) -> Ints:
    packed, bits, weight, above = screen.packed, screen.weight_bits, screen.weight, cuts + 1
    sums = counts = ints(0)
    for entry in range(node.size):
        sums += select(keys[entry] < above, packed[entry], 0)
        if COUNTED:
            counts += select(keys[entry] < above, ints(1), 0)
    left, excess = sums & ((1 << bits) - 1), singles(sums >> bits)
    is_cut = smaller(left, weight - left) >= screen.least_weight
    if COUNTED:
        is_cut &= smaller(counts, node.size - counts) >= node.min_count
    return select(is_cut, single_bits(excess * excess / (singles(left) * singles(weight - left))), NO_MERIT)


@kernel
def start_node(screen: Screen, node: Node) -> None:
    screen.weight, screen.weight_bits = whole(node.weight), bit_length(whole(node.weight))
    screen.least_weight = larger(node.min_count, whole(node.min_weight) + (whole(node.min_weight) < node.min_weight))


@kernel
def compare_cuts(screen: Screen, search: Search, waiting: Span[np.int32], merits: Span[np.int32]) -> int:
    """Estimate every cut, and return the highest merit."""
    column, tops = search.column, ints(NO_MERIT)
    keys, size, low = column.keys, column.size, column.low
    by_entry, n_places = column.high - low >= size, smaller(size, column.high - low)
    for at in range(0, n_places, LANES):
        found = _merits(screen, search.node, keys, select(by_entry, load(keys, at), lane_numbers() + (at + low)))
        store(merits, at, found)
        tops = larger(tops, found)
    waiting[N_PLACES], waiting[ORIGIN], waiting[SHIFT] = n_places, low, select(by_entry, BY_ENTRY, 0)
    top = lane_max(tops)
    screen.reached = larger(screen.reached, top)
    return top


@kernel
def bin_cuts(screen: Screen, search: Search, waiting: Span[np.int32], merits: Span[np.int32]) -> int:
    """Bound the cuts in each bin, and return the highest merit."""
    column, planes, bits = search.column, screen.planes, screen.weight_bits
    span, most = column.high - column.low, smaller(MOST_BINS, larger(LANES, whole(column.size / _ENTRIES_PER_BIN))) - 3
    shift = 0 if span < smaller(2 * most, MOST_BINS) else bit_length(span) - bit_length(most)
    shift += (shift > 0 or span >= MOST_BINS) and span >> shift > most
    n_bins = ((column.high - bin_origin(column, shift)) >> shift) + (shift > 0) + 1
    find_bins(search, shift)
    bins, pairs, sums, words = search.bins.of_entries, screen.pairs, screen.pair_sums, view(screen.pair_sums, np.int32)
    for entry in range(column.size):
        sums[bins[entry]] += pairs[entry]
        if COUNTED:
            screen.bin_counts[bins[entry]] += 1
    weight = excess = count = ints(0)
    for at in range(0, n_bins, LANES):
        both = load_double(words, 2 * at)
        store(words, 2 * at, both & 0)
        lows = every_other(both, False)
        weight, excess = (
            last_lane(weight) + running_sum(lows & ((1 << bits) - 1)),
            last_lane(excess) + running_sum(every_other(both, True)),
        )
        store(planes.weights, at, weight)
        store(planes.excesses, at, excess)
        store(planes.spreads, at, lows & -(1 << bits))
        if COUNTED:
            count = last_lane(count) + running_sum(load(screen.bin_counts, at))
            store(planes.counts, at, count)
            store(screen.bin_counts, at, 0)
    waiting[N_PLACES], waiting[ORIGIN], waiting[SHIFT] = n_bins, bin_origin(column, shift), shift
    return bound_bins(screen, search.node, n_bins, 1 if shift else MOST_BINS + LANES, merits)
