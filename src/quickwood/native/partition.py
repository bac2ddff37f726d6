"""A stable partition without branches."""

from typing import Any

import numpy as np

from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.routines import kernel


@kernel
def partition(plane: Span[Any], spare: Span[Any], keys: Span[np.int32], size: int, cut: int) -> int:
    """Move the elements whose key is at most `cut` to the front, keeping their order. Return how many."""
    beyond, n_left, n_right = load(plane, size), 0, 0
    for at in range(0, size, LANES):
        lanes, lane_keys, inside = load(plane, at), load(keys, at), lane_numbers() < size - at
        left, right = (lane_keys <= cut) & inside, (lane_keys > cut) & inside
        store_selected(plane, n_left, lanes, left)
        store_selected(spare, n_right, lanes, right)
        n_left += count(left)
        n_right += count(right)
    for at in range(0, n_right, LANES):
        store(plane, n_left + at, load(spare, at))
    store(plane, size, beyond)
    return n_left
