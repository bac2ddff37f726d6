"""Stores a split on categories: as a mask, as a list of levels, or as a cut in a random order."""

import numpy as np

from quickwood.forest.nodes import (
    CUT,
    HASHED,
    HASHED_WORDS,
    LISTED,
    LISTED_LEVELS,
    MASK_LEVELS,
    MISSING_BIT,
    N_LISTED,
    OTHERS_LEFT,
    SALT,
    hash_levels,
)
from quickwood.grow.columns.categories import AT_RANDOM
from quickwood.grow.columns.dense import gather_ranks
from quickwood.grow.columns.level_plans import salt_of
from quickwood.grow.packing import new_record
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.search.state import Best, Column, Search
from quickwood.grow.state import DRAFT_FIELDS, FORM, HAS_MASK, HAS_RECORD, PAYLOAD, Growth, Output
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, select
from quickwood.native.memory import Span
from quickwood.native.moves import load
from quickwood.native.primitives import whole
from quickwood.native.reductions import lane_max, lane_or
from quickwood.native.routines import kernel, routine


@kernel
def _hash_at_cut(best: Best, column: Column, salt: int) -> int:
    highest = ints(0)
    for at in range(0, column.size, LANES):
        goes_left = (load(best.keys, at) <= best.cut) & (lane_numbers() < column.size - at)
        highest = larger(highest, select(goes_left, hash_levels(load(column.keys, at), salt), 0))
    return lane_max(highest)


@kernel
def _mask_of_split(best: Best, column: Column, others_left: int, missing_code: int) -> int:
    """A bit for each level that goes right."""
    lefts = rights = ints(0)
    for at in range(0, column.size, LANES):
        lanes, goes_left = load(column.keys, at), load(best.keys, at) <= best.cut
        bits = select(lane_numbers() < column.size - at, 1 << select(lanes == missing_code, MISSING_BIT, lanes), 0)
        lefts, rights = lefts | select(goes_left, bits, 0), rights | select(goes_left, 0, bits)
    absent_right = select(others_left != 0, 0, ~(1 << MISSING_BIT)) | (best.heavier_left == 0) << MISSING_BIT
    return lane_or(rights) | (absent_right & ~lane_or(lefts))


@kernel
def _list_levels(search: Search, marks: Span[np.int32], output: Output, others_left: int, missing_code: int) -> int:
    """Record the levels that do not go with the others. Return the record's place."""
    best, codes, listed, n_listed = search.best, search.column.keys, search.sorter.keys, 0
    marks[missing_code] = 1
    for entry in range(search.column.size):
        listed[n_listed] = code = codes[entry]
        n_listed += (marks[code] == 0) & ((best.keys[entry] <= best.cut) != others_left)
        marks[code] = 1
    for entry in range(search.column.size):
        marks[codes[entry]] = 0
    marks[missing_code] = 0
    if n_listed == 0:  # the split sets the missing values apart. List a code that no level has.
        listed[0], n_listed = missing_code, 1
    order_by_key(search.sorter, n_listed, 0, missing_code)
    record, place = new_record(output, LISTED, LISTED_LEVELS + n_listed)
    if output.n_records <= output.records_room:
        record[OTHERS_LEFT], record[N_LISTED] = others_left, n_listed
        for at in range(n_listed):
            record[LISTED_LEVELS + at] = listed[search.sorter.order[at]]
    return place


@kernel
def describe_levels(work: Growth, others_left: int) -> None:
    """The column holds the entries' codes, and `best` the keys that part them."""
    best, column, number = work.search.best, work.search.column, work.search.node.number
    split, missing_code = work.draft.nodes + number * DRAFT_FIELDS, work.levels.n_levels[best.feature]
    if missing_code <= MASK_LEVELS:
        split[PAYLOAD], split[FORM] = _mask_of_split(best, column, others_left, missing_code), HAS_MASK
        work.draft.missing_left[number] = split[PAYLOAD] >> MISSING_BIT & 1 == 0
        return
    if column.high == missing_code:
        entry = 0
        while column.keys[entry] != missing_code:
            entry += 1
        work.draft.missing_left[number] = best.keys[entry] <= best.cut
    if best.pool == AT_RANDOM:
        record, place = new_record(work.output, HASHED, HASHED_WORDS)
        record[OTHERS_LEFT], record[SALT] = others_left, salt_of(work.tree_key, best.feature)
        record[CUT] = _hash_at_cut(best, column, record[SALT])
    else:
        place = _list_levels(work.search, work.levels.level_counts, work.output, others_left, missing_code)
    split[PAYLOAD], split[FORM] = place, HAS_RECORD


@routine
def record_levels(work: Growth) -> int:
    """Describe the winning split by its levels. Absent ones follow the pool, or else the heavier child."""
    best = work.search.best
    gather_ranks(work, best.feature)
    describe_levels(work, best.heavier_left if best.pool < 0 else whole(best.pool <= best.cut))
    return 0
