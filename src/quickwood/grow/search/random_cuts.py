"""The random cuts of extra trees. Their keys are spaced like the values, so cuts are drawn among keys."""

from quickwood.forest.streams import CUT_PART, FIRST_CUT
from quickwood.grow.search.state import Column, Node
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.routines import kernel


@kernel
def draw_cut(node: Node, column: Column, feature: int, low: int, high: int) -> int:
    """The one cut that is tried for a feature."""
    return low + below(random_bits(node.key + column.salt, FIRST_CUT + feature), high - low)


@kernel
def cut_part(node: Node, cut: int, low: int, high: int) -> float:
    """Cut k stands for any threshold from key k up to the next. Pick one, as a part of the way from low to high."""
    return (cut - low + fraction(random_bits(node.key, CUT_PART))) / (high - low)
