"""Reads a dense column's keys for a node's entries."""

import numpy as np

from quickwood.grow.columns.ranks import Ranks
from quickwood.grow.search.state import MISSING_KEY, Column
from quickwood.grow.state import Growth
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, select, smaller
from quickwood.native.memory import Span, view
from quickwood.native.moves import gather_words, load, store
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel

_ROW_ORDER_BYTES = 1 << 19
_LINE = 64


@kernel
def mark_missing(column: Column, missing_rank: int) -> None:
    """Give missing values their key, and find the highest of the others."""
    keys, highs = column.keys, ints(column.low)
    for at in range(0, column.size, LANES):
        lanes = load(keys, at)
        highs = select(lanes == missing_rank, highs, larger(highs, lanes))
        store(keys, at, select(lanes == missing_rank, MISSING_KEY, lanes))
    column.high, column.has_missing = lane_max(highs), True


@kernel
def read_keys(column: Column, source: Span[np.uint8], rows: Span[np.int32], stride: int, mask: int) -> None:
    """Look up each row's key, and find their range. The last lanes are filled up with the first key."""
    keys, size, first = column.keys, column.size, view(source + rows[0] * stride, np.int32)[0] & mask
    lows = highs = ints(first)
    for at in range(0, size if stride > 1 else 0, LANES):  # one product for many rows, and not one for each
        store(keys, at, load(rows, at) * stride)
    offsets = keys if stride > 1 else rows
    for at in range(0, size, LANES):
        lanes = select(lane_numbers() < size - at, gather_words(source, offsets + at, 1) & mask, first)
        store(keys, at, lanes)
        lows, highs = smaller(lows, lanes), larger(highs, lanes)
    column.low, column.high, column.has_missing = lane_min(lows), lane_max(highs), False


@kernel
def locate_ranks(ranks: Ranks, feature: int, n_rows: int) -> tuple[Span[np.uint8], int, int]:
    """Where to read a feature's ranks for so many rows: the start, the stride and the mask of a rank."""
    width = ranks.widths[feature]
    if ranks.row_width and n_rows * larger(ranks.row_width, _LINE) <= _ROW_ORDER_BYTES:
        return ranks.by_row + ranks.row_offsets[feature], ranks.row_width, (1 << 8 * width) - 1
    return ranks.by_column + ranks.column_starts[feature], width, (1 << 8 * width) - 1


@kernel
def gather_ranks(work: Growth, feature: int) -> None:
    """Fill the column with the feature's ranks of the node's entries."""
    node, column = work.search.node, work.search.column
    source, stride, mask = locate_ranks(work.ranks, feature, node.size)
    column.feature, column.size = feature, node.size
    read_keys(column, source, work.sample.entries.rows + node.start, stride, mask)
