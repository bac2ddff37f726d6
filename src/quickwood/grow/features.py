"""Draws the features that a node tries."""

import numpy as np

from quickwood.native.lanes import select
from quickwood.native.memory import Span
from quickwood.native.primitives import below, random_bits
from quickwood.native.routines import kernel


@kernel
def draw_feature(order: Span[np.int32], size: int, n_drawn: int, key: int) -> int:
    """One step of a Fisher-Yates shuffle."""
    pick = n_drawn + below(random_bits(key, n_drawn), size - n_drawn)
    feature = order[pick]
    order[pick], order[n_drawn] = order[n_drawn], feature
    return feature


@kernel
def set_aside(order: Span[np.int32], at: int, n_constant: int, is_constant: bool) -> int:
    """Move a feature that is constant to the front, where the node's descendants skip it."""
    front = select(is_constant, n_constant, at)
    order[at], order[front] = order[front], order[at]
    return n_constant + is_constant
