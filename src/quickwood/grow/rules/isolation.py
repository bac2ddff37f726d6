"""Liu, Ting and Zhou's isolation tree: one feature at random, cut anywhere within the node's own range.

Nothing is searched, so the rule splits a node by itself, and reads the matrix in place of ranks. A node's depth is
kept as the target of its first entry. The one parameter says whether a row that was drawn twice counts twice.
"""

import dataclasses
import math
import sys

import numpy as np

from quickwood.data.matrix import Cells, read_cell
from quickwood.forest.streams import CUT_PART, FIRST_CUT, FIRST_NODE, GAP_SIDE
from quickwood.grow.columns.categories import NO_POOL
from quickwood.grow.columns.level_records import describe_levels
from quickwood.grow.features import draw_feature
from quickwood.grow.packing import shorten
from quickwood.grow.partition import add_children
from quickwood.grow.rules.rule import Rule
from quickwood.grow.state import DRAFT_FIELDS, END, FEATURE, FORM, START, Growth, Sample
from quickwood.native.lanes import LANES, count, ints, lane_numbers, larger, reals, select, smaller
from quickwood.native.memory import Span, is_raised, view
from quickwood.native.moves import load, store
from quickwood.native.partition import partition
from quickwood.native.primitives import fraction, random_bits, whole
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel, routine

_LARGEST = sys.float_info.max
_EULER = 0.5772156649015329
_HARDLY = 1 / 256  # of the range


@kernel
def expected_depth(size: float) -> float:
    """Of a row, in a tree that is grown in full on so many."""
    return size - 1 if size <= 2 else 2 * (math.log(size - 1) + _EULER) - 2 * (size - 1) / size


@kernel
def _describe(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    values[0] = sample.entries.targets[start] + expected_depth(weight if sample.parameters[0] else end - start)
    return 0.0


@kernel
def _read_values(
    cells: Cells, feature: int, rows: Span[np.int32], size: int, values: Span[np.float64]
) -> tuple[float, float, int]:
    """Return the least, the greatest, and how many are missing."""
    column, stride = cells.memory + (cells.origin + feature * cells.column_stride), cells.row_stride
    if cells.is_sparse:
        for at in range(size):
            values[at] = read_cell(cells, rows[at], feature)[0]
    elif cells.is_single:
        for at in range(size):
            values[at] = view(column + rows[at] * stride, np.float32)[0]
    else:
        for at in range(size):
            values[at] = view(column + rows[at] * stride, np.float64)[0]
    lows, highs, n_present = reals(np.inf), reals(-np.inf), 0
    for at in range(0, size, LANES):
        lanes = select(lane_numbers() < size - at, load(values, at), np.nan)
        lows, highs, n_present = smaller(lows, lanes), larger(highs, lanes), n_present + count(lanes == lanes)
    return lane_min(lows), lane_max(highs), size - n_present


@kernel
def _draw_threshold(low: float, high: float, part: float) -> float:
    """It is shortened to a float32 where that hardly moves it. An infinity is cut off at once."""
    threshold = larger(low, -_LARGEST) * (1 - part) + smaller(high, _LARGEST) * part
    threshold = select((low <= threshold) & (threshold < high), threshold, low)
    short = shorten(threshold)
    return select((short >= low) & (threshold - short <= (high - low) * _HARDLY), short, threshold)


@kernel
def _cut_numbers(work: Growth, low: float, high: float, n_missing: int) -> None:
    """A gap says nothing, so gaps go the way of a random other row. Only if no others differ are they set apart."""
    node, values, keys, n_right = work.search.node, work.sample.scratch, work.keys, 0
    threshold = _draw_threshold(low, high, fraction(random_bits(node.key, CUT_PART))) if low < high else np.inf
    for at in range(0, node.size, LANES):
        goes_right = (load(values, at) > threshold) & (lane_numbers() < node.size - at)
        store(keys, at, select(goes_right, 1, ints(0)))
        n_right += count(goes_right)
    gaps_right = (fraction(random_bits(node.key, GAP_SIDE)) * (node.size - n_missing) < n_right) | (low == high)
    for at in range(node.size if n_missing and gaps_right else 0):
        keys[at] |= values[at] != values[at]
    work.draft.thresholds[node.number], work.draft.missing_left[node.number] = threshold, not gaps_right
    work.draft.nodes[node.number * DRAFT_FIELDS + FORM] = 0


@kernel
def _cut_levels(work: Growth, feature: int) -> None:
    """Each level tosses a coin. Those that the node lacks are rare, and go with the fewer rows."""
    node, column, best, values = work.search.node, work.search.column, work.search.best, work.sample.scratch
    column.keys, column.size, column.high = work.sample.spare_ints, node.size, 0
    for at in range(node.size):
        column.keys[at] = code = whole(select(values[at] == values[at], values[at], work.levels.n_levels[feature]))
        column.high = larger(column.high, code)
    n_right = attempt = 0
    while n_right == 0 or n_right == node.size:
        coins, attempt, n_right = random_bits(node.key, FIRST_CUT + attempt), attempt + 1, 0
        for at in range(node.size):
            work.keys[at] = random_bits(coins, column.keys[at]) < 0
            n_right += work.keys[at]
    best.feature, best.keys, best.cut, best.pool = feature, work.keys, 0, NO_POOL
    best.heavier_left = work.draft.missing_left[node.number] = 2 * n_right < node.size
    describe_levels(work, 1 - best.heavier_left)


@kernel
def _mark_stored(work: Growth) -> None:
    """Most columns of a sparse matrix are all zero in the sample, and then need not be read."""
    cells, entries = work.cells, work.sample.entries
    for entry in range(entries.size):
        for at in range(cells.row_starts[entries.rows[entry]], cells.row_starts[entries.rows[entry] + 1]):
            work.features.stored_in[cells.columns[at]] = work.tree_key


@routine
def isolate_node(work: Growth) -> int:
    """A `split_node`. The root sets aside all but `most_tried` features, so the whole tree does without them."""
    node, features, entries, spare = work.search.node, work.features, work.sample.entries, work.sample.spare_ints
    split = work.draft.nodes + node.number * DRAFT_FIELDS
    node.start, node.size = start, size = split[START], split[END] - split[START]
    node.key = random_bits(work.tree_key, FIRST_NODE + node.number)
    if work.cells.is_sparse and node.number == 0:
        _mark_stored(work)
    while features.n_constant < features.size and not is_raised(work.stop):
        feature = draw_feature(features, features.order, features.size, features.n_constant, node.key)
        is_empty = work.cells.is_sparse and features.stored_in[feature] != work.tree_key
        if features.n_constant >= features.size - features.most_tried and not is_empty:
            low, high, n_missing = _read_values(work.cells, feature, entries.rows + start, size, work.sample.scratch)
            if low < high or 0 < n_missing < size:
                if work.levels.n_levels[feature]:
                    _cut_levels(work, feature)
                else:
                    _cut_numbers(work, low, high, n_missing)
                split[FEATURE], n_left = feature, partition(entries.rows + start, spare, work.keys, size, 0)
                if work.sampler.replaces or work.sampler.is_weighted:
                    partition(entries.weights + start, spare, work.keys, size, 0)
                entries.targets[start] = entries.targets[start + n_left] = entries.targets[start] + 1
                add_children(work.draft, node, n_left)
                return 1
        features.n_constant += 1
    return 0


ISOLATION = Rule("isolation", None, _describe, None, split_node=isolate_node, scratch_planes=1, parameters=(0,))
WEIGHTED_ISOLATION = dataclasses.replace(ISOLATION, parameters=(1,))
