"""Lists the cuts that a feature offers in a node of a twig."""

import numpy as np

from quickwood.grow.columns.dense import locate_ranks
from quickwood.grow.flags import COUNTED, MISSING, RANDOM_CUTS
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.state import MISSING_KEY
from quickwood.grow.state import Growth
from quickwood.grow.twigs.state import ORDER_SHIFT, TURN_SHIFT, lanes_of
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, Ints, Lanes, Mask, count, ints, lane_numbers, mask_bits, select
from quickwood.native.memory import Span
from quickwood.native.moves import gather, gather_words, load, store
from quickwood.native.primitives import lowest_bit
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel


@kernel
def _order_levels(work: Growth, feature: int, members: int, codes: Lanes) -> Ints:
    """As `order_levels` does in so small a node. Two levels and gaps make the order depend on the node."""
    twig, levels, inside = work.twig, work.levels, lanes_of(members)
    if levels.n_levels[feature] <= 2:
        has_gaps = mask_bits(codes == 2) != 0
        twig.stamps[feature] *= not has_gaps
        if not has_gaps or lane_max(select(inside, codes, 0)) - lane_min(select(inside, codes, 2)) < 2:
            return ints(codes)
    store(twig.keys, feature * LANES, codes)
    return gather(levels.shuffled + levels.shuffled_starts[feature], twig.keys + feature * LANES)


@kernel
def _read_feature(work: Growth, feature: int, members: int) -> None:
    twig, at, has_levels = work.twig, feature * LANES, work.levels.n_levels[feature] != 0
    source, stride, mask = locate_ranks(work.ranks, feature, LANES)
    keys, sides = gather_words(source, twig.rows, stride) & mask, ints(0)
    store(twig.ranks, at, keys)
    twig.stamps[feature] = twig.stamp
    if MISSING:
        twig.gaps[feature] = 0 if has_levels else mask_bits(keys == work.ranks.missing_ranks[feature])
    if has_levels:
        keys = _order_levels(work, feature, members, keys)
    store(twig.keys, at, keys)
    if not RANDOM_CUTS:
        for entry in range(twig.size - 1, -1, -1):
            sides = sides + sides + select(keys < twig.keys[at + entry], ints(1), 0)
        store(twig.sides, at, sides ^ -1)


@kernel
def differ(values: Span[np.int32], members: int) -> bool:
    return mask_bits(load(values, 0) != values[lowest_bit(members)]) & members != 0


@kernel
def has_cuts(work: Growth, feature: int, members: int) -> bool:
    if work.twig.stamps[feature] != work.twig.stamp:
        _read_feature(work, feature, members)
    return differ(work.twig.keys + feature * LANES, members)


@kernel
def _sizes(sides: Lanes) -> Ints:
    sizes = sides - (sides >> 1 & 0x5555)
    sizes = (sizes & 0x3333) + (sizes >> 2 & 0x3333)
    sizes = sizes + (sizes >> 4) & 0x0F0F
    return sizes + (sizes >> 8) & 31


@kernel
def _add_cuts(work: Growth, members: int, sides: Lanes, is_cut: Mask, tags: Lanes, ideal: int) -> int:
    """Return a bit for each lane whose cut parts the `ideal` set from the rest."""
    twig, node = work.twig, work.search.node
    is_cut &= sides != members
    if COUNTED:
        is_cut &= (_sizes(sides) >= node.min_count) & (_sizes(sides) <= node.size - node.min_count)
    store_selected(twig.cuts, twig.n_cuts, sides | tags, is_cut)
    twig.n_cuts += count(is_cut)
    return mask_bits(is_cut & ((sides == ideal) | (sides == members ^ ideal))) if ideal else 0


@kernel
def list_cuts(work: Growth, feature: int, turn: int, members: int, ideal: int) -> bool:
    """Return whether one parts the `ideal` set from the rest."""
    twig, gaps = work.twig, work.twig.gaps[feature] & members if MISSING else 0
    twig.tried[turn], is_cut, tags = feature, lanes_of(members ^ gaps), ints(turn << TURN_SHIFT)
    if RANDOM_CUTS:  # the highest cut sets the missing values apart
        keys = load(twig.keys, feature * LANES)
        low, high = lane_min(select(is_cut, keys, MISSING_KEY)), lane_max(select(is_cut, keys, 0))
        twig.drawn_cuts[turn] = cut = draw_cut(work.search.node, work.search.column, feature, low, high)
        sides, is_cut = (
            select(lane_numbers() == 0, mask_bits(keys <= cut) & members, members ^ gaps),
            lane_numbers() < 2,
        )
    else:
        sides = load(twig.sides, feature * LANES) & members
    found = 0
    if MISSING and gaps:
        tags |= _sizes(sides) << ORDER_SHIFT + 1
        found = _add_cuts(work, members, sides | gaps, is_cut, tags | 1 << ORDER_SHIFT, ideal)
    return found | _add_cuts(work, members, sides, is_cut, tags, ideal) != 0
