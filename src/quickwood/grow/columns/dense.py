"""Draws features, and reads their keys for a node's entries."""

import numpy as np

from quickwood.grow.state import MISSING_KEY, Column, Growth
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, select, smaller
from quickwood.native.memory import Span, view
from quickwood.native.moves import gather_words, load, store
from quickwood.native.primitives import below, random_bits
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
    for at in range(0, size, LANES):
        lanes = select(lane_numbers() < size - at, gather_words(source, rows + at, stride) & mask, first)
        store(keys, at, lanes)
        lows, highs = smaller(lows, lanes), larger(highs, lanes)
    column.low, column.high, column.has_missing = lane_min(lows), lane_max(highs), False


@kernel
def locate_ranks(work: Growth, feature: int, n_rows: int) -> tuple[Span[np.uint8], int, int]:
    """Where to read a feature's ranks for so many rows: the start, the stride and the mask of a rank."""
    ranks, width = work.ranks, work.ranks.widths[feature]
    if ranks.row_width and n_rows * larger(ranks.row_width, _LINE) <= _ROW_ORDER_BYTES:
        return ranks.by_row + ranks.row_offsets[feature], ranks.row_width, (1 << 8 * width) - 1
    return ranks.by_column + ranks.column_starts[feature], width, (1 << 8 * width) - 1


@kernel
def gather_ranks(work: Growth, feature: int) -> None:
    source, stride, mask = locate_ranks(work, feature, work.column.size)
    read_keys(work.column, source, work.entries.rows + work.node.start, stride, mask)


@kernel
def set_aside(features: Span[np.int32], at: int, n_constant: int, is_constant: bool) -> int:
    """Move a feature that is constant to the front, where the node's descendants skip it."""
    front = select(is_constant, n_constant, at)
    features[at], features[front] = features[front], features[at]
    return n_constant + is_constant


@kernel
def draw_feature(work: Growth, features: Span[np.int32], n_features: int, n_drawn: int) -> int:
    """One step of a Fisher-Yates shuffle."""
    pick = n_drawn + below(random_bits(work.node.key, n_drawn), n_features - n_drawn)
    feature = features[pick]
    features[pick], features[n_drawn] = features[n_drawn], feature
    work.column.feature = feature
    return feature
