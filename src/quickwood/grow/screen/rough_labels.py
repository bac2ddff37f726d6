"""Labels a regression node only as far as the screen needs. Most nodes never get an exact label for every entry.

One of modest size is labelled in 32-bit steps. A large one has histograms, and needs only the grid of its labels.
"""

import math

from quickwood.grow.flags import REGRESSION
from quickwood.grow.rules.node_sums import choose_grid, end_groups, set_min_weight
from quickwood.grow.screen.state import Screen
from quickwood.grow.search.state import Node
from quickwood.grow.state import Entries, Growth
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, reals, rounded, select
from quickwood.native.memory import call
from quickwood.native.moves import load, store, store_pairs
from quickwood.native.primitives import bit_length, whole
from quickwood.native.reductions import lane_max, lane_sum
from quickwood.native.routines import kernel, routine

MOST_WEIGHT = 1 << 15
_MOST_PACKED_BITS = 10
_LEAST_SQUARES = 1e-250  # below this, squares may have underflowed
_GRID_STEPS = 2.0**-18  # times the weight to the power 1.5: twice what the exact labels' rounding can move a sum


@kernel
def start_node(screen: Screen, node: Node) -> None:
    screen.weight, screen.weight_bits = whole(node.weight), bit_length(whole(node.weight))
    screen.least_weight = larger(node.min_count, whole(node.min_weight) + (whole(node.min_weight) < node.min_weight))


@kernel
def _moments(entries: Entries, node: Node) -> tuple[int, float, float]:
    """The weight, and the sum and the sum of squares about the first target."""
    targets, weights, totals, squares = entries.targets + node.start, ints(0), reals(0.0), reals(0.0)
    for at in range(0, node.size, LANES):
        own = select(lane_numbers() < node.size - at, load(entries.weights, node.start + at), 0)
        errors = load(targets, at) - targets[0]
        weights, totals, squares = weights + own, totals + errors * own, squares + errors * own * errors
    return lane_sum(weights), lane_sum(totals), lane_sum(squares)


@kernel
def _count_in_steps(screen: Screen, entries: Entries, node: Node, mean: float) -> None:
    targets, bits, widest = entries.targets + node.start, screen.weight_bits, ints(0)
    for at in range(0, node.size, LANES):
        weights = select(lane_numbers() < node.size - at, load(entries.weights, node.start + at), 0)
        steps = ints(rounded((load(targets, at) - targets[0] - mean) * screen.per_unit * weights))
        store(screen.steps, at, steps)
        store(screen.entry_weights, at, weights)
        if screen.is_compared:
            store(screen.packed, at, (steps << bits) + weights)
        else:
            sizes = larger(steps, 0 - steps)
            store_pairs(screen.pairs, at, sizes + ((1 << bits) - 1) & -(1 << bits) | weights, steps)
            widest = larger(widest, sizes)
    screen.widest = lane_max(widest) + (2 << bits)


@kernel
def _label_large(work: Growth, least_squares: float) -> None:
    """`narrow` finds the labels' centre. A cut that comes near the perfect score leads to the plain search."""
    node = work.search.node
    node.group_starts[0] = 0
    end_groups(node, 1, node.weight)
    choose_grid(node, work.sample.entries.targets + node.start)
    node.gain_unit = node.label_unit * node.label_unit
    node.perfect_score = 0.9 * least_squares / node.label_unit / node.label_unit


@routine
def label_roughly(work: Growth) -> int:
    """In place of `label_node`, which it calls for a node that does not suit it."""
    screen, node, entries = work.screen, work.search.node, work.sample.entries
    is_large, weight, total, squares = node.size >= screen.fewest_for_histograms, 0, 0.0, 0.0
    if (is_large or node.size <= screen.most_rough) and node.size > work.preview.most_entries:
        weight, total, squares = _moments(entries, node)
    screen.is_labelled = squares < _LEAST_SQUARES or (weight >= MOST_WEIGHT and not is_large)
    screen.is_rough = not (screen.is_labelled or is_large)
    if screen.is_labelled:
        return call(work.routines.label_node, work)
    node.weight, mean = weight, total / weight
    set_min_weight(work)
    if is_large:
        _label_large(work, squares * (1 - node.size * 2.0**-52) - total * mean)
        return 1
    start_node(screen, node)
    screen.is_compared = node.size <= screen.most_compared and screen.weight_bits <= _MOST_PACKED_BITS
    # By Cauchy and Schwarz, the sizes of all steps add up to at most this. Half of it is the largest sum.
    most_steps = 1 << (31 - screen.weight_bits if screen.is_compared else 30)
    screen.per_unit = most_steps / math.sqrt(weight * (squares - total * mean))
    _count_in_steps(screen, entries, node, mean)
    screen.n_groups, screen.perfect_root = 1, most_steps / weight
    screen.slack = (node.size + weight * math.sqrt(weight) * _GRID_STEPS) / math.sqrt(weight - 1)
    return 1


@kernel
def label_exactly(work: Growth) -> None:
    screen, node = work.screen, work.search.node
    if REGRESSION and not screen.is_labelled:
        call(work.routines.label_node, work)
        screen.is_labelled = True
        if screen.is_rough:
            per_label = screen.per_unit * node.label_unit
            screen.gain_of_merit = node.weight / (per_label * per_label)
