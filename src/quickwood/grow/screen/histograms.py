"""Bounds all features of a large node from one histogram, which the larger of two siblings gets by subtraction."""

import math

import numpy as np

from quickwood.grow.flags import COUNTED, REGRESSION
from quickwood.grow.screen.bounds import bound_bins
from quickwood.grow.screen.state import CELL, COUNT, N_BINS, N_PLACES, ORIGIN, SHIFT, SQUARES, SUM, WEIGHT, Histograms
from quickwood.grow.state import Growth
from quickwood.native.lanes import LANES, ints, larger, mask_bits, smaller
from quickwood.native.memory import Amount, Span, is_raised, prefetch
from quickwood.native.moves import load, load_four, store
from quickwood.native.primitives import whole
from quickwood.native.reductions import last_lane, running_sum
from quickwood.native.routines import kernel, routine

_AHEAD, _BETWEEN_POLLS = 16, 1 << 16
_STEPS = 2.0**29
_LEAST_SQUARES = 1e-280  # below this, squares may have underflowed
_ROUNDING = 1e-9  # of a sum, as a share of its terms' sizes at the root


@kernel
def _add_entries(work: Growth, sums: Span[Amount], start: int, end: int) -> None:
    histograms, entries, n_features = work.screen.histograms, work.sample.entries, work.features.size
    terms, cell, rows, all_bins = (
        histograms.terms,
        CELL if REGRESSION else histograms.cell,
        entries.rows,
        histograms.bins,
    )
    for at in range(start, end):
        prefetch(all_bins, rows[at + _AHEAD] * n_features)
        prefetch(all_bins, rows[at + _AHEAD] * n_features + n_features - 1)
        bins, weight = all_bins + rows[at] * n_features, entries.weights[at]
        if REGRESSION:
            target = entries.targets[at] - histograms.centre
            terms[WEIGHT], terms[SUM], terms[SQUARES], terms[COUNT] = (
                weight,
                weight * target,
                weight * target * target,
                1,
            )
            added = load_four(terms, 0)
            for feature in range(n_features):
                place = (feature * N_BINS + bins[feature]) * CELL
                store(sums, place, load_four(sums, place) + added)
        else:
            own = sums + entries.groups[at] * N_BINS
            for feature in range(n_features):
                own[feature * cell * N_BINS + bins[feature]] += weight
                if COUNTED:
                    sums[((feature + 1) * cell - 1) * N_BINS + bins[feature]] += 1


@kernel
def _fill_slot(work: Growth, slot: int, start: int, size: int) -> Span[Amount]:
    histograms, room = work.screen.histograms, work.features.size * N_BINS * work.screen.histograms.cell
    sums, histograms.starts[slot], histograms.sizes[slot] = histograms.sums + slot * room, start, size
    for at in range(0, room, LANES):
        store(sums, at, 0)
    for first in range(start, start + size, _BETWEEN_POLLS):
        if not is_raised(work.stop):
            _add_entries(work, sums, first, smaller(first + _BETWEEN_POLLS, start + size))
    return sums


@kernel
def _find_slots(histograms: Histograms, start: int, size: int, is_depth_first: bool) -> tuple[int, int]:
    """The slot that holds these entries at one of its ends, or -1, and the slot that is least worth keeping."""
    holder, spare, least = -1, 0, 1 << 62
    for slot in range(histograms.n_slots):
        first, held = histograms.starts[slot], histograms.sizes[slot]
        worth = 0 if is_depth_first and first + held <= start else held
        if held >= size and (first == start or first + held == start + size):
            holder = slot
        elif worth < least:
            spare, least = slot, worth
    return holder, spare


@routine
def fill_histograms(work: Growth) -> int:
    """A node's entries keep their places as its descendants are split, so a run of entries names a node."""
    histograms, node = work.screen.histograms, work.search.node
    for slot in range(0 if node.number else histograms.n_slots):
        histograms.sizes[slot] = 0
    holder, spare = _find_slots(histograms, node.start, node.size, work.routines.grow_depth_first != 0)
    room = work.features.size * N_BINS * histograms.cell
    if holder < 0:
        histograms.own = _fill_slot(work, spare, node.start, node.size)
    else:
        histograms.own = whole_sums = histograms.sums + holder * room
        first, n_others = histograms.starts[holder], histograms.sizes[holder] - node.size
        others = first + node.size if first == node.start else first
        if n_others > node.size:
            histograms.own = part = _fill_slot(work, spare, node.start, node.size)
            histograms.starts[holder], histograms.sizes[holder] = others, n_others
        elif n_others:
            part = _fill_slot(work, spare, others, n_others)
            histograms.starts[holder], histograms.sizes[holder] = node.start, node.size
        else:
            part = whole_sums
        for at in range(0, room if n_others else 0, LANES):
            store(whole_sums, at, load(whole_sums, at) - load(part, at))
    return 0


@kernel
def choose_steps(work: Growth) -> tuple[float, float]:
    """The mean of the targets as the histograms hold them, and the steps in one of their units."""
    screen, node, histograms = work.screen, work.search.node, work.screen.histograms
    if not REGRESSION:
        per_unit, is_pair = _STEPS / node.weight, node.n_groups == 2
        screen.n_groups, screen.widest = node.n_groups - is_pair, per_unit * 1.001 + 4
        screen.gain_of_merit = (1 + is_pair) * node.weight / (per_unit * per_unit)
        screen.slack = 8 * node.n_groups / math.sqrt(node.weight - 1)
        return 0.0, per_unit
    total = squares = 0.0
    for at in range(0, N_BINS * CELL, CELL):
        total, squares = total + histograms.own[at + SUM], squares + histograms.own[at + SQUARES]
    histograms.root_squares = histograms.root_squares if node.number else larger(squares, _LEAST_SQUARES)
    mean, error = total / node.weight, _ROUNDING * histograms.root_squares
    # No sum of excesses is larger than this, by Cauchy and Schwarz. The labels' grid rounds by a unit for each weight.
    per_unit = _STEPS / math.sqrt(node.weight * (larger(0.0, squares - mean * total) + N_BINS * error))
    drift = _ROUNDING * math.sqrt(work.sample.weight * histograms.root_squares) + node.weight * node.label_unit
    per_label = per_unit * node.label_unit
    screen.n_groups, screen.gain_of_merit = 1, node.weight / (per_label * per_label)
    screen.widest, screen.slack = (
        node.widest * per_label * 1.001 + 4,
        4 * (drift * per_unit + 2) / math.sqrt(node.weight - 1),
    )
    return mean, per_unit


@kernel
def _planes_of_numbers(work: Growth, sums: Span[Amount], mean: float, per_unit: float) -> None:
    planes, error = work.screen.planes, _ROUNDING * work.screen.histograms.root_squares
    weight = total = count = 0.0
    for at in range(N_BINS):
        cell = sums + at * CELL
        weight, total, count = weight + cell[WEIGHT], total + cell[SUM], count + cell[COUNT]
        squares = larger(0.0, cell[SQUARES] - mean * (2 * cell[SUM] - mean * cell[WEIGHT])) + error
        planes.weights[at], planes.counts[at] = whole(weight), whole(count)
        planes.excesses[at] = whole((total - mean * weight) * per_unit)
        planes.spreads[at] = whole(math.sqrt(cell[WEIGHT] * squares) * per_unit) + 1


@kernel
def _planes_of_classes(work: Growth, sums: Span[Amount], per_unit: float) -> None:
    screen, node, planes, groups = work.screen, work.search.node, work.screen.planes, work.sample.entries.groups
    weight = count = ints(0)
    for at in range(0, N_BINS, LANES):
        masses = ints(0)
        for group in range(work.sample.n_groups):
            masses += ints(load(sums, group * N_BINS + at))
        weight = last_lane(weight) + running_sum(masses)
        store(planes.weights, at, weight)
        if COUNTED:
            count = last_lane(count) + running_sum(ints(load(sums, work.sample.n_groups * N_BINS + at)))
            store(planes.counts, at, count)
    for group in range(screen.n_groups):
        own, share = sums + groups[node.start + node.group_starts[group]] * N_BINS, node.totals[group] / node.weight
        left = ints(0)
        for at in range(0, N_BINS, LANES):
            inside, weight = ints(load(own, at)), load(planes.weights, at)
            left, outside = last_lane(left) + running_sum(inside), weight - load(planes.weights, at - 1) - inside
            store(planes.excesses, group * planes.stride + at, (left - weight * share) * per_unit)
            store(planes.spreads, group * planes.stride + at, (inside * (1 - share) + outside * share) * per_unit + 1)


@kernel
def read_histogram(work: Growth, feature: int, mean: float, per_unit: float) -> bool:
    """Fill the planes. Return whether the bins show that the feature varies."""
    histograms, weights = work.screen.histograms, work.screen.planes.weights
    sums = histograms.own + feature * N_BINS * histograms.cell
    if REGRESSION:
        _planes_of_numbers(work, sums, mean, per_unit)
    else:
        _planes_of_classes(work, sums, per_unit)
    parting = 0
    for at in range(0, N_BINS, LANES):
        parting |= mask_bits((load(weights, at) > 0) & (load(weights, at) < work.screen.weight))
    return parting != 0


@kernel
def bound_histogram(work: Growth, feature: int, waiting: Span[np.int32], merits: Span[np.int32]) -> int:
    shift = work.screen.histograms.shifts[feature]
    waiting[N_PLACES], waiting[ORIGIN], waiting[SHIFT] = N_BINS, 1 - (1 << shift), shift
    return bound_bins(work.screen, work.search.node, N_BINS, 1 if shift else N_BINS, merits)
