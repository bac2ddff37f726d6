"""Decides the splits that do not fit in a node. These read the input itself, not its keys."""

import numpy as np

from quickwood.data.matrix import Cells, Matrix, read_cell
from quickwood.forest.nodes import (
    BODY,
    COMBINED,
    HASHED,
    KIND,
    LISTED,
    MASKED,
    MISSING_LEFT,
    RECORD_FEATURE,
    UNSEEN_BIT,
    hash_levels,
)
from quickwood.native.lanes import LANES, first_lane, ints, lane_numbers, larger, mask_bits, select, smaller
from quickwood.native.memory import Span, Struct, view
from quickwood.native.moves import load_first
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine


@kernel
def _combination(cells: Cells, row: int, body: Span[np.int32]) -> float:
    total = 0.0
    for term in range(body[2]):
        words = body + (3 + 3 * term)
        total += view(words + 1, np.float64)[0] * read_cell(cells, row, words[0])[0]
    return total


@kernel
def _is_listed(levels: Span[np.int32], size: int, code: int) -> bool:
    """Halve a sorted list only until two vectors cover it. Most are that short to begin with."""
    while size > 2 * LANES:
        levels += select(levels[size >> 1] <= code, size >> 1, 0)
        size -= size >> 1
    head, tail = load_first(levels, 0, size), load_first(levels, larger(size - LANES, 0), smaller(size, LANES))
    return mask_bits(((head == code) | (tail == code)) & (lane_numbers() < size)) != 0


@kernel
def record_goes_left(record: Span[np.int32], cells: Cells, row: int) -> bool:
    kind, body = record[KIND], record + BODY
    value, remainder = read_cell(cells, row, record[RECORD_FEATURE])
    if kind == COMBINED:
        value = _combination(cells, row, body)
    if value != value:
        return record[MISSING_LEFT] != 0
    if kind == LISTED:
        return body[0] != _is_listed(body + 2, body[1], whole(value))
    if kind == HASHED:
        return select(value < 0, body[0], first_lane(hash_levels(ints(value), body[1])) <= body[2]) != 0
    if kind == MASKED:
        return body[0] >> whole(select(value < 0, UNSEEN_BIT, value)) & 1 == 0
    threshold = view(body, np.float64)[0]
    return value < threshold or (value == threshold and (kind == COMBINED or remainder <= body[2]))


class _Routing(Struct):
    record: Span[np.int32]
    cells: Cells
    n_rows: int
    goes_left: Span[np.uint8]


@routine
def _route_rows(job: _Routing) -> int:
    for row in range(job.n_rows):
        job.goes_left[row] = record_goes_left(job.record, job.cells, row)
    return 0


def rows_going_left(record: np.ndarray, rows: Matrix) -> np.ndarray:
    goes_left = np.empty(rows.shape[0], np.uint8)
    _route_rows(_Routing(record=record, cells=rows.cells(), n_rows=len(goes_left), goes_left=goes_left))
    return goes_left.view(bool)
