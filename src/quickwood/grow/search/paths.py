"""Finds the exact best cut of one feature in one node.

Each path fills a table with what lies left of some cuts, and hands it to the same scoring.

- small: compare every entry with every key, many keys at a time. No order is needed.
- histogram: with few distinct keys, a bin for each key is already exact.
- bounded: otherwise score the edges of wider bins, and bound what each bin could hide.
- sorted: sort only the entries of the bins whose bound reaches the best score so far.
"""

from quickwood.data.matrix import count_below
from quickwood.grow.flags import COUNTED, MISSING, RANDOM_CUTS, REGRESSION
from quickwood.grow.search.comparisons import tally_cuts
from quickwood.grow.search.histograms import accumulate, bin_origin, clear, fill_histogram, range_reaching
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.scoring import score_cuts
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.search.state import MISSING_KEY, Search
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers, larger, select, smaller
from quickwood.native.moves import load, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.routines import hook, kernel, routine

_BIN_RATE = 6
_MOST_WIDE_BINS = 512  # unless each would have over 64 entries
FINE_CUTS = 128


@hook
def search_keys(search: Search) -> None:
    """Offer the best cut of `search.column` to `search.best`."""


@hook
def open_bins(search: Search, n_bins: int) -> int:
    """Mark the wide bins that could hide a leading cut. Return a bit for each, folded into 32 bits."""


@kernel
def open_every_bin(search: Search, n_bins: int) -> int:
    """For a score that has no bound."""
    for at in range(0, n_bins, LANES):
        store(search.bins.is_open, at, 1)
    return -1


@kernel
def _collect_open(search: Search, shift: int, n_bins: int, folded: int) -> int:
    """List the entries that lie in open bins, with their keys and groups. Return how many there are."""
    column, origin = search.column, bin_origin(search.column, shift)
    keys, positions, n_near = column.keys, search.bins.open_entries, 0
    first, last = range_reaching(search.bins.is_open, n_bins, 1, keys, False)
    low, high = larger(origin + (first << shift) - 1, column.low), smaller(origin + (last + 1 << shift), column.high)
    for at in range(0, column.size, LANES):
        lanes = load(keys, at)
        near = (folded >> ((lanes - origin) >> shift & 31) & 1 != 0) & (lane_numbers() < column.size - at)
        near &= (lanes > low) & (lanes < high)
        store_selected(positions, n_near, lane_numbers() + at, near)
        n_near += count(near)
    n_open, open_keys, marks = 0, search.sorter.keys, search.bins.is_open
    for at in range(n_near):
        entry = positions[at]
        positions[n_open], open_keys[n_open] = entry, keys[entry]
        n_open += marks[(keys[entry] - origin) >> shift]
    return n_open


@kernel
def _fill_fine(search: Search, shift: int, first: int, n_open: int) -> tuple[int, int]:
    """Put the sorted open entries from `first` on into the fine table, a place for each key, while they fit.

    Returns the next entry and the places used. The bins that are skipped enter as lumps.
    """
    column, sorter, fine, coarse, node = search.column, search.sorter, search.fine, search.coarse, search.node
    left, stride, n_groups, keys, order = fine.left, fine.stride, node.n_groups, sorter.keys, sorter.order
    origin, place = bin_origin(column, shift), -1
    previous = keys[order[first - 1]] if first else origin - 1
    for at in range(first, n_open):
        key, entry = keys[order[at]], search.bins.open_entries[order[at]]
        place += key != previous
        if place == FINE_CUTS:
            return at, place
        this_bin, last_bin = (key - origin) >> shift, (previous - origin) >> shift
        if this_bin > last_bin + 1:
            for plane in range(node.n_planes):
                edges = coarse.left + plane * coarse.stride
                left[plane * stride + place] += edges[this_bin - 1] - edges[last_bin]
        amount = column.amounts[entry]
        left[(count_below(column.group_starts, n_groups, entry + 1) - 1) * stride + place] += amount
        left[n_groups * stride + place] += column.weights[entry] if REGRESSION else amount
        if COUNTED:
            left[(n_groups + 1) * stride + place] += column.counts[entry]
        fine.cuts[place] = previous = key
    return n_open, place + 1


@kernel
def _search_open_bins(search: Search, shift: int, n_bins: int, folded: int) -> None:
    fine, n_planes = search.fine, search.node.n_planes
    n_open = _collect_open(search, shift, n_bins, folded)
    order_by_key(search.sorter, n_open, search.column.low, search.column.high)
    done = n_cuts = 0
    while done < n_open:
        for plane in range(n_planes):
            search.bins.carry[plane] = fine.left[plane * fine.stride + n_cuts - 1] if done else 0
        clear(fine, n_planes, smaller(n_open - done, FINE_CUTS))
        for plane in range(n_planes):
            fine.left[plane * fine.stride] = search.bins.carry[plane]
        done, n_cuts = _fill_fine(search, shift, done, n_open)
        store(fine.cuts, n_cuts, MISSING_KEY)
        accumulate(fine, n_planes, n_cuts)
        score_cuts(search, fine, n_cuts)


@kernel
def _choose_shift(search: Search) -> int:
    """How many low bits of a key its bin ignores. A bin costs about as much as an entry for each plane."""
    column = search.column
    affordable = larger(LANES, whole(column.size * _BIN_RATE / (search.node.n_planes + 5)))
    if column.high - column.low < smaller(3 * affordable, search.bins.most):
        return 0
    most = smaller(affordable, smaller(larger(_MOST_WIDE_BINS, column.size >> 6), search.bins.most))
    shift = bit_length(column.high - column.low) - bit_length(most)
    return shift + ((column.high - column.low) >> shift >= most)


@kernel
def _place_edges(search: Search, shift: int) -> int:
    """Make each bin's highest key a cut. Return how many bins there are."""
    column, apart = search.column, shift > 0
    last = ((column.high - bin_origin(column, shift)) >> shift) + apart
    for at in range(0, last + 1, LANES):
        edges = smaller(smaller(lane_numbers() + at, last - apart) << shift, column.high - apart - column.low)
        store(search.coarse.cuts, at, select(lane_numbers() + at < last, edges + column.low, column.high))
    return last + 1


@kernel
def _sum_missing(search: Search) -> None:
    """The missing values are what the highest cut leaves on its right."""
    table, at = search.coarse, 0
    while table.cuts[at] < search.column.high:
        at += 1
    for plane in range(search.node.n_planes):
        search.missing[plane] = search.node.totals[plane] - table.left[plane * table.stride + at]


@kernel
def search_by_sums(search: Search) -> None:
    column, cuts, shift = search.column, search.coarse.cuts, 0
    n_cuts = column.high - column.low + 1
    if RANDOM_CUTS:
        n_cuts = 1 + column.has_missing  # the highest cut sets the missing values apart
        only_cut = draw_cut(search.node, column, column.feature, column.low, column.high)
        store(cuts, 0, select((lane_numbers() > 0) & (n_cuts > 1), column.high, only_cut))
        tally_cuts(search, n_cuts)
    elif column.size <= smaller(n_cuts, search.most_compared_entries):
        n_cuts = column.size
        for at in range(0, n_cuts, LANES):
            store(cuts, at, smaller(load(column.keys, at), column.high))
        tally_cuts(search, n_cuts)
    else:
        shift = _choose_shift(search)
        n_cuts = _place_edges(search, shift)
        if n_cuts <= search.most_compared_cuts and shift == 0:
            tally_cuts(search, n_cuts)
        else:
            fill_histogram(search, shift, n_cuts)
    if MISSING and column.has_missing:
        _sum_missing(search)
    score_cuts(search, search.coarse, n_cuts)
    if not RANDOM_CUTS and shift:
        folded = open_bins(search, n_cuts)
        if folded:
            _search_open_bins(search, shift, n_cuts, folded)


@routine
def search_column(search: Search) -> int:
    """Return whether the column has taken the lead."""
    search.best.tie_cut = -1
    search_keys(search)
    return search.best.tie_cut >= 0
