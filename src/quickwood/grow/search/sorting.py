"""A stable sort of keys, for the few entries whose order the search needs."""

from quickwood.grow.search.state import MISSING_KEY, Sorter
from quickwood.native.lanes import LANES, count, ints, larger, smaller
from quickwood.native.moves import load, load_double, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.reductions import last_lane, running_sum
from quickwood.native.routines import kernel

MOST_DIGITS = 1 << 11
_MOST_TO_COUNT = 192


@kernel
def _order_by_counting(sorter: Sorter, size: int) -> None:
    """Each key's place is the number of keys below it, plus the equal ones that came earlier."""
    keys, order, taken = sorter.keys, sorter.order, sorter.digits
    store(keys, size, MISSING_KEY)
    store(keys, size + LANES, MISSING_KEY)
    for at in range(0, size, LANES):
        store(taken, at, 0)
    for entry in range(size):
        place = 0
        for at in range(0, size, 2 * LANES):
            place += count(load_double(keys, at) < keys[entry])
        order[place + taken[place]] = entry
        taken[place] += 1


@kernel
def _order_by_radix(sorter: Sorter, size: int, low: int, high: int) -> None:
    bits, widest = bit_length(larger(high - low, 1)), smaller(bit_length(size), 11)
    n_passes = whole((bits + widest - 1) / widest)
    width = whole((bits + n_passes - 1) / n_passes)
    keys, mask, starts = sorter.keys, (1 << width) - 1, sorter.digits + 1
    source, target = (sorter.spare, sorter.order) if n_passes & 1 else (sorter.order, sorter.spare)
    for shift in range(0, n_passes * width, width):
        for at in range(0, mask + 1, LANES):
            store(starts, at, 0)
        for entry in range(size):
            starts[(keys[entry] - low) >> shift & mask] += 1
        carry = ints(0)
        for at in range(0, mask + 1, LANES):
            ends = running_sum(load(starts, at)) + carry
            store(starts, at, ends - load(starts, at))
            carry = last_lane(ends)
        for at in range(size):
            entry = source[at] if shift else at
            digit = (keys[entry] - low) >> shift & mask
            target[starts[digit]] = entry
            starts[digit] += 1
        source, target = target, source


@kernel
def order_by_key(sorter: Sorter, size: int, low: int, high: int) -> None:
    """Put `argsort(sorter.keys[:size])` in `sorter.order`. What follows the keys is overwritten."""
    if size <= _MOST_TO_COUNT:
        _order_by_counting(sorter, size)
    else:
        _order_by_radix(sorter, size, low, high)
