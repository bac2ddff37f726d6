"""The most merit that a cut in each bin could have, as `rules.bound` derives it."""

import numpy as np

from quickwood.grow.flags import COUNTED
from quickwood.grow.screen.state import NO_MERIT, Screen
from quickwood.grow.search.state import Node
from quickwood.native.floats import single_bits
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, magnitude, select, singles, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max
from quickwood.native.routines import kernel


@kernel
def bound_bins(screen: Screen, node: Node, n_bins: int, hides: int, merits: Span[np.int32]) -> int:
    """Return the highest. Only bins from number `hides` on hold more than one key."""
    planes, weight, least = screen.planes, screen.weight, screen.least_weight
    tops = reached = ints(NO_MERIT)
    per_step, counts, most_count = 1 / screen.widest, planes.counts, node.size - node.min_count
    for at in range(0, n_bins, LANES):
        before, after = load(planes.weights, at - 1), load(planes.weights, at)
        at_edge = reach = farthest = singles(0)
        for group in range(screen.n_groups):
            place = group * planes.stride + at
            start, end = singles(load(planes.excesses, place - 1)), singles(load(planes.excesses, place))
            excess = (magnitude(start + end) + singles(load(planes.spreads, place))) * 0.5
            at_edge, reach, farthest = at_edge + end * end, reach + excess * excess, larger(farthest, excess)
        is_cut, has_cuts = smaller(after, weight - after) >= least, (after > before) & (lane_numbers() >= hides - at)
        if COUNTED:
            is_cut &= (load(counts, at) >= node.min_count) & (load(counts, at) <= most_count)
        has_cuts &= (after >= least) & (before < weight - least)
        needed = larger(ints(farthest * per_step), least)
        near, far = smaller(larger(before, needed), after), larger(smaller(after, weight - needed), before)
        products = smaller(singles(near) * singles(weight - near), singles(far) * singles(weight - far))
        edges = select(is_cut, single_bits(at_edge / (singles(after) * singles(weight - after))), NO_MERIT)
        most = select(has_cuts, single_bits(reach / larger(products, 1)), select(after > before, edges, NO_MERIT))
        store(merits, at, most)
        tops, reached = larger(tops, most), larger(reached, edges)
    screen.reached = larger(screen.reached, lane_max(reached))
    return lane_max(tops)
