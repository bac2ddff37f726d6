"""The one cut that an extra tree tries for a feature."""

import numpy as np

from quickwood.engine.state import Growth
from quickwood.matrix import count_below
from quickwood.native.lanes import select, smaller
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.routines import kernel

_CUT_STREAM = 1 << 40


@kernel
def draw_cut(work: Growth) -> int:
    """Draw a threshold evenly between the node's extreme values, and return the key at or below it."""
    column, gap = work.column, work.column.high - work.column.low
    bits = random_bits(work.node.key, _CUT_STREAM + column.feature) ^ select(work.routines.combine != 0, column.recipe, 0)
    column.threshold = np.nan
    if work.levels.n_levels[column.feature] == 0 and not work.routines.combine and gap > 0:
        values = work.sorted_values + (work.ranks.witness_starts[ranked_column(work, column.feature)] + column.low)
        low, high, part = values[0], values[gap], fraction(bits)
        threshold = low * (1 - part) + high * part
        if low < threshold < high:
            column.threshold = threshold
            return column.low + count_below(values + 1, gap - 1, threshold)
    # A combination's keys are evenly spaced, and levels and infinities have no scale: cut evenly by key.
    return column.low + below(bits, gap)


@kernel
def ranked_column(work: Growth, feature: int) -> int:
    """A sparse matrix's values are ranked together, as one column."""
    return smaller(feature, work.ranks.n_columns - 1)
