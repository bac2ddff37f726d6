"""Finds the best cut of a regression twig's node from 32-bit labels, which all of the twig's nodes share."""

from quickwood.grow.state import Growth
from quickwood.grow.twigs.state import NO_CUT, SIDE, Twig
from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import (
    LANES,
    Ints,
    Lanes,
    ints,
    is_above,
    lane_numbers,
    larger,
    mask_bits,
    select,
    singles,
    smaller,
)
from quickwood.native.moves import load, store
from quickwood.native.primitives import lowest_bit, whole
from quickwood.native.reductions import lane_max, lane_min, lane_sum
from quickwood.native.routines import kernel

UNSURE = -1
_BITS = 7  # of a weight, which lies below its steps
_NEAR = 2.0**-17  # of the range. No cut is as good as perfect unless two targets are far nearer.
_ROUNDING = 2.0**-9


@kernel
def label_twig(work: Growth) -> None:
    """Note which targets are equal. Unless others nearly are, or weights are large, give each entry its steps."""
    twig, entries, inside = work.twig, work.sample.entries, lane_numbers() < work.twig.size
    weights, own = select(inside, load(entries.weights, twig.start), 0), entries.targets + twig.start
    targets, weight = select(inside, load(own, 0), own[0]), lane_sum(weights)
    low, most_steps = lane_min(targets), (1 << 30 - _BITS) / weight
    span = lane_max(targets) - low
    steps, reach, doubts = ints((targets - low) * (most_steps / larger(span, 1e-200))), whole(most_steps * _NEAR) + 2, 0
    store(twig.packed, 0, steps)
    for entry in range(twig.size):
        twig.alike[entry] = alike = mask_bits(targets == own[entry])
        doubts |= alike ^ mask_bits(is_above(steps + (reach - twig.packed[entry]), 2 * reach)) ^ SIDE
    store(twig.packed, 0, (steps * weights << _BITS) + weights)
    twig.has_steps = doubts == 0 and weight < 1 << _BITS
    twig.slack = (2 * weight + 16) * (2 * weight + 16) / _ROUNDING


@kernel
def _merits(twig: Twig, members: int, cuts: Lanes) -> Ints:
    """As `screen.state` defines them."""
    sums, total = ints(0), 0
    while members:
        packed = twig.packed[lowest_bit(members)]
        sums += select(cuts & (members & -members) == 0, 0, packed)
        members, total = members & members - 1, total + packed
    weight, left = total & (1 << _BITS) - 1, singles(sums & (1 << _BITS) - 1)
    excesses = singles(sums >> _BITS) - left * ((total >> _BITS) / weight)
    return single_bits(excesses * excesses / (left * (weight - left)))


@kernel
def likely_cut(twig: Twig, members: int) -> int:
    """The best of the listed cuts, or `UNSURE` if another that parts the members differently comes close.

    Rounding moves the root of a merit by at most s / 2, and (sqrt(m) - s)**2 >= m * (1 - e) - s**2 / e for any e.
    """
    if twig.n_cuts == 0:
        return NO_CUT
    tops = ints(0)
    store(twig.cuts, twig.n_cuts, twig.cuts[0])
    for at in range(0, twig.n_cuts, LANES):
        merits = _merits(twig, members, load(twig.cuts, at))
        store(twig.merits, at, merits)
        tops = larger(tops, merits)
    top = singles(from_single_bits(ints(lane_max(tops))))
    floor, found, others = single_bits(larger(singles(0), top * (1 - _ROUNDING) - twig.slack)), ints(NO_CUT), 0
    for at in range(0, twig.n_cuts, LANES):
        found = smaller(found, select(load(twig.merits, at) >= floor, load(twig.cuts, at), NO_CUT))
    cut = lane_min(found)
    for at in range(0, twig.n_cuts, LANES):
        changes = (load(twig.cuts, at) ^ cut) & SIDE
        others |= mask_bits((load(twig.merits, at) >= floor) & (changes != 0) & (changes != members))
    return UNSURE if others else cut
