"""The random cuts of extra trees. Their keys are spaced like the values, so cuts are drawn among keys."""

from quickwood.grow.state import Growth
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.routines import kernel

_CUT_STREAM = 1 << 40


@kernel
def draw_cut(work: Growth, feature: int, low: int, high: int) -> int:
    """The one cut that is tried for a feature. A recipe tells combinations of one feature apart."""
    bits = random_bits(work.node.key + work.column.recipe * work.combinations.n_terms, _CUT_STREAM + feature)
    return low + below(bits, high - low)


@kernel
def note_cut_part(work: Growth, cut: int, low: int, high: int) -> None:
    """Cut k stands for any threshold from key k up to the next. Pick one, as a part of the way from low to high."""
    within = fraction(random_bits(work.node.key, _CUT_STREAM - 1))
    work.draft.cut_parts[work.node.number] = (cut - low + within) / (high - low)
