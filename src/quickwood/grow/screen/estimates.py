"""Bounds the cuts of one column in a regression node of modest size, from its entries in 32-bit integers."""

import numpy as np

from quickwood.grow.flags import COUNTED
from quickwood.grow.screen.bounds import bound_bins
from quickwood.grow.screen.state import BY_ENTRY, N_PLACES, NO_MERIT, ORIGIN, SHIFT, Screen
from quickwood.grow.search.histograms import bin_origin, find_bins
from quickwood.grow.search.state import Column, Node, Search
from quickwood.native.floats import single_bits
from quickwood.native.lanes import LANES, Ints, Lanes, every_other, ints, lane_numbers, larger, select, singles, smaller
from quickwood.native.memory import Span, view
from quickwood.native.moves import load, load_double, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.reductions import lane_max, lane_sum, last_lane, running_sum
from quickwood.native.routines import kernel

MOST_BINS = 256
_ENTRIES_PER_BIN = 3
_MOST_ACROSS, _ENTRIES_ACROSS = 5, 16  # cuts for which entries go in the lanes, and entries for each of them


@kernel
def merits_of(screen: Screen, node: Node, excesses: Lanes, weights: Lanes, counts: Lanes) -> Ints:
    """From what lies left of each cut."""
    is_cut, excess = smaller(weights, screen.weight - weights) >= screen.least_weight, singles(excesses)
    if COUNTED:
        is_cut &= smaller(counts, node.size - counts) >= node.min_count
    return select(
        is_cut, single_bits(excess * excess / (singles(weights) * singles(screen.weight - weights))), NO_MERIT
    )


@kernel
def sums_below(screen: Screen, column: Column, key: int) -> tuple[int, int, int]:
    """The excess, the weight and the count of the entries below this key. Spare lanes have no weight."""
    excesses = weights = counts = ints(0)
    for at in range(0, column.size, LANES):
        is_below, own = load(column.keys, at) < key, load(screen.entry_weights, at)
        excesses, weights = excesses + select(is_below, load(screen.steps, at), 0), weights + select(is_below, own, 0)
        if COUNTED:
            counts += select(is_below, smaller(own, 1), 0)
    return lane_sum(excesses), lane_sum(weights), lane_sum(counts)


@kernel
def _merits_across(screen: Screen, node: Node, column: Column) -> Ints:
    """For so few cuts that it pays to put entries in the lanes."""
    excesses = weights = counts = ints(0)
    for place in range(column.high - column.low):
        (excess, weight, count), is_own = sums_below(screen, column, column.low + place + 1), lane_numbers() == place
        excesses, weights = select(is_own, excess, excesses), select(is_own, weight, weights)
        counts = select(is_own, count, counts)
    return merits_of(screen, node, excesses, weights, counts)


@kernel
def _merits(screen: Screen, node: Node, keys: Span[np.int32], cuts: Lanes) -> Ints:
    packed, bits, above = screen.packed, screen.weight_bits, cuts + 1
    sums = counts = ints(0)
    for entry in range(node.size):
        sums += select(keys[entry] < above, packed[entry], 0)
        if COUNTED:
            counts += select(keys[entry] < above, ints(1), 0)
    return merits_of(screen, node, sums >> bits, sums & ((1 << bits) - 1), counts)


@kernel
def has_few_cuts(column: Column) -> bool:
    return column.high - column.low <= smaller(_MOST_ACROSS, whole(column.size / _ENTRIES_ACROSS))


@kernel
def compare_cuts(screen: Screen, search: Search, waiting: Span[np.int32], merits: Span[np.int32]) -> int:
    """Estimate every cut, and return the highest merit."""
    column, tops = search.column, ints(NO_MERIT)
    keys, size, low = column.keys, column.size, column.low
    by_entry, n_places = column.high - low >= size, smaller(size, column.high - low)
    for at in range(0, n_places, LANES):
        if has_few_cuts(column):
            found = _merits_across(screen, search.node, column)
        else:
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
