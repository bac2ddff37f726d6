"""Finds the exact best cut of one feature in one node.

Each path fills a table with what lies left of some cuts, and hands it to the same scoring.

- small: compare every entry with every key, many keys at a time. No order is needed.
- histogram: with few distinct keys, a bin for each key is already exact.
- bounded: otherwise score the edges of wider bins, and bound what each bin could hide.
- sorted: sort only the entries of the bins whose bound reaches the best score so far.
"""

from quickwood.data.matrix import count_below
from quickwood.grow.flags import COUNTED, MISSING, RANDOM_CUTS, REAL_AMOUNTS, REGRESSION
from quickwood.grow.search.comparisons import tally_cuts
from quickwood.grow.search.histograms import accumulate, bin_origin, clear, fill_histogram
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.scoring import open_bins, score_cuts
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.state import MISSING_KEY, Growth
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers, larger, select, smaller
from quickwood.native.moves import load, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.routines import kernel, routine

# Where one path overtakes another. They change the speed, and never the result.
_SMALL_NODE, _SMALL_REAL_NODE = 96, 64
_BIN_RATE = 4
_MOST_WIDE_BINS = 512
FINE_CUTS = 128


@kernel
def _collect_open(work: Growth, shift: int, folded: int) -> int:
    """List the entries that lie in open bins, with their keys and groups. Return how many there are."""
    column, scratch, origin = work.column, work.scratch, bin_origin(work.column, shift)
    keys, positions, n_near = column.keys, scratch.positions, 0
    for at in range(0, column.size, LANES):
        lanes = load(keys, at)
        near = (folded >> ((lanes - origin) >> shift & 31) & 1 != 0) & (lane_numbers() < column.size - at)
        near &= (lanes > column.low) & (lanes < column.high)
        store_selected(positions, n_near, lane_numbers() + at, near)
        n_near += count(near)
    n_open, open_keys, marks = 0, scratch.keys, scratch.marks
    for at in range(n_near):
        entry = positions[at]
        positions[n_open], open_keys[n_open] = entry, keys[entry]
        n_open += marks[(keys[entry] - origin) >> shift]
    return n_open


@kernel
def _fill_fine(work: Growth, shift: int, first: int, n_open: int) -> tuple[int, int]:
    """Put the sorted open entries from `first` on into the fine table, a place for each key, while they fit.

    Returns the next entry and the places used. The bins that are skipped enter as lumps.
    """
    column, scratch, fine, coarse, node = work.column, work.scratch, work.fine, work.coarse, work.node
    left, stride, n_groups, keys, order = fine.left, fine.stride, node.n_groups, scratch.keys, scratch.order
    origin, place = bin_origin(column, shift), -1
    previous = keys[order[first - 1]] if first else origin - 1
    for at in range(first, n_open):
        key, entry = keys[order[at]], scratch.positions[order[at]]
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
def _search_open_bins(work: Growth, shift: int, folded: int) -> None:
    fine, n_planes = work.fine, work.node.n_planes
    n_open = _collect_open(work, shift, folded)
    order_by_key(work.scratch, work.scratch.keys, n_open, work.column.low, work.column.high)
    done = n_cuts = 0
    while done < n_open:
        for plane in range(n_planes):
            work.scratch.carry[plane] = fine.left[plane * fine.stride + n_cuts - 1] if done else 0
        clear(fine, n_planes, smaller(n_open - done, FINE_CUTS))
        for plane in range(n_planes):
            fine.left[plane * fine.stride] = work.scratch.carry[plane]
        done, n_cuts = _fill_fine(work, shift, done, n_open)
        store(fine.cuts, n_cuts, MISSING_KEY)
        accumulate(fine, n_planes, n_cuts)
        score_cuts(work, fine, n_cuts)


@kernel
def _choose_shift(work: Growth) -> int:
    """How many low bits of a key its bin ignores. A bin costs about as much as an entry for each plane."""
    column = work.column
    affordable = larger(LANES, whole(column.size * _BIN_RATE / (work.node.n_planes + 5)))
    if column.high - column.low < smaller(3 * affordable, work.scratch.most_bins):
        return 0
    most = smaller(affordable, smaller(_MOST_WIDE_BINS, work.scratch.most_bins))
    shift = bit_length(column.high - column.low) - bit_length(most)
    return shift + ((column.high - column.low) >> shift >= most)


@kernel
def _place_edges(work: Growth, shift: int) -> int:
    """Make each bin's highest key a cut. Return how many bins there are."""
    column, apart = work.column, shift > 0
    last = ((column.high - bin_origin(column, shift)) >> shift) + apart
    for at in range(0, last + 1, LANES):
        edges = smaller(smaller(lane_numbers() + at, last - apart) << shift, column.high - apart - column.low)
        store(work.coarse.cuts, at, select(lane_numbers() + at < last, edges + column.low, column.high))
    return last + 1


@kernel
def _sum_missing(work: Growth) -> None:
    """The missing values are what the highest cut leaves on its right."""
    table, at = work.coarse, 0
    while table.cuts[at] < work.column.high:
        at += 1
    for plane in range(work.node.n_planes):
        work.scratch.missing[plane] = work.node.totals[plane] - table.left[plane * table.stride + at]


@routine
def search(work: Growth) -> int:
    """Offer the best cut of `work.column` to `work.best`."""
    column, cuts, shift = work.column, work.coarse.cuts, 0
    n_cuts = column.high - column.low + 1
    if RANDOM_CUTS:
        n_cuts = 1 + column.has_missing  # the highest cut sets the missing values apart
        only_cut = draw_cut(work, column.feature, column.low, column.high)
        store(cuts, 0, select((lane_numbers() > 0) & (n_cuts > 1), column.high, only_cut))
        tally_cuts(work, n_cuts)
    elif column.size <= smaller(n_cuts, _SMALL_REAL_NODE if REAL_AMOUNTS else _SMALL_NODE):
        n_cuts = column.size
        for at in range(0, n_cuts, LANES):
            store(cuts, at, smaller(load(column.keys, at), column.high))
        tally_cuts(work, n_cuts)
    else:
        shift = _choose_shift(work)
        n_cuts = _place_edges(work, shift)
        if n_cuts <= 2 * LANES and shift == 0:
            tally_cuts(work, n_cuts)
        else:
            fill_histogram(work, shift, n_cuts)
    if MISSING and column.has_missing:
        _sum_missing(work)
    score_cuts(work, work.coarse, n_cuts)
    if not RANDOM_CUTS and shift:
        folded = open_bins(work, n_cuts)
        if folded:
            _search_open_bins(work, shift, folded)
    return 0
