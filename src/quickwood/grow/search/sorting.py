"""A stable sort of keys, for the few entries whose order the search needs."""

import numpy as np

from quickwood.grow.state import MISSING_KEY, Scratch
from quickwood.native.lanes import LANES, count, ints, larger, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import load, load_double, store
from quickwood.native.primitives import bit_length, whole
from quickwood.native.reductions import last_lane, running_sum
from quickwood.native.routines import kernel

MOST_DIGITS = 1 << 11
_MOST_TO_COUNT = 192


@kernel
def _order_by_counting(scratch: Scratch, keys: Span[np.int32], size: int) -> None:
    """Each key's place is the number of keys below it, plus the equal ones that came earlier."""
    order, taken = scratch.order, scratch.digits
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
def _order_by_radix(scratch: Scratch, keys: Span[np.int32], size: int, low: int, high: int) -> None:
    bits, widest = bit_length(larger(high - low, 1)), smaller(bit_length(size), 11)
    n_passes = whole((bits + widest - 1) / widest)
    width = whole((bits + n_passes - 1) / n_passes)
    mask, starts = (1 << width) - 1, scratch.digits + 1
    source, target = (scratch.spare, scratch.order) if n_passes & 1 else (scratch.order, scratch.spare)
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
def order_by_key(scratch: Scratch, keys: Span[np.int32], size: int, low: int, high: int) -> None:
    """Put `argsort(keys[:size])` in `scratch.order`. What follows the keys is overwritten."""
    if size <= _MOST_TO_COUNT:
        _order_by_counting(scratch, keys, size)
    else:
        _order_by_radix(scratch, keys, size, low, high)
