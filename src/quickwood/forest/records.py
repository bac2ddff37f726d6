"""Decides the splits that do not fit in a node. These read the input itself, not its keys."""

import numpy as np

from quickwood.data.matrix import Cells, Matrix, read_cell
from quickwood.forest.nodes import (
    COEFFICIENT,
    COMBINED,
    CUT,
    HASHED,
    KIND,
    LISTED,
    LISTED_LEVELS,
    MASK,
    MASKED,
    MISSING_LEFT,
    N_LISTED,
    N_TERMS,
    OTHERS_LEFT,
    RECORD_FEATURE,
    REMAINDER,
    SALT,
    TERM_WORDS,
    TERMS,
    THRESHOLD,
    UNSEEN_BIT,
    hash_levels,
)
from quickwood.native.lanes import LANES, first_lane, ints, lane_numbers, larger, mask_bits, select, smaller
from quickwood.native.memory import Span, Struct, view
from quickwood.native.moves import load_first
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine


@kernel
def _combination(cells: Cells, row: int, record: Span[np.int32]) -> float:
    total = 0.0
    for term in range(record[N_TERMS]):
        words = record + (TERMS + TERM_WORDS * term)
        total += view(words + COEFFICIENT, np.float64)[0] * read_cell(cells, row, words[0])[0]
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
    kind = record[KIND]
    value, remainder = read_cell(cells, row, record[RECORD_FEATURE])
    if kind == COMBINED:
        value = _combination(cells, row, record)
    if value != value:
        return record[MISSING_LEFT] != 0
    if kind == LISTED:
        return record[OTHERS_LEFT] != _is_listed(record + LISTED_LEVELS, record[N_LISTED], whole(value))
    if kind == HASHED:
        is_low = first_lane(hash_levels(ints(value), record[SALT])) <= record[CUT]
        return select(value < 0, record[OTHERS_LEFT], is_low) != 0
    if kind == MASKED:
        return record[MASK] >> whole(select(value < 0, UNSEEN_BIT, value)) & 1 == 0
    threshold = view(record + THRESHOLD, np.float64)[0]
    return value < threshold or (value == threshold and (kind == COMBINED or remainder <= record[REMAINDER]))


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
