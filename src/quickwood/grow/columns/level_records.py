"""Stores a split on categories: as a mask, as a list of levels, or as a cut in a random order."""

from quickwood.forest.nodes import BODY, HASHED, LISTED, MASK_LEVELS, MISSING_BIT, hash_levels
from quickwood.grow.columns.categories import AT_RANDOM
from quickwood.grow.columns.dense import gather_ranks
from quickwood.grow.columns.level_plans import salt
from quickwood.grow.packing import new_record
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.state import DRAFT_FIELDS, HAS_MASK, HAS_RECORD, HIGH, LOW, Growth
from quickwood.native.lanes import LANES, ints, lane_numbers, larger, select
from quickwood.native.moves import load
from quickwood.native.primitives import whole
from quickwood.native.reductions import lane_max, lane_or
from quickwood.native.routines import kernel, routine


@kernel
def _hash_at_cut(work: Growth) -> int:
    best, highest = work.best, ints(0)
    for at in range(0, work.column.size, LANES):
        goes_left = (load(best.keys, at) <= best.cut) & (lane_numbers() < work.column.size - at)
        highest = larger(
            highest, select(goes_left, hash_levels(load(work.column.keys, at), salt(work, best.feature)), 0)
        )
    return lane_max(highest)


@kernel
def _mask_of_split(work: Growth, others_left: int, missing_code: int) -> int:
    """A bit for each level that goes right."""
    best, codes, lefts, rights = work.best, work.column.keys, ints(0), ints(0)
    for at in range(0, work.column.size, LANES):
        lanes = load(codes, at)
        bits = select(lane_numbers() < work.column.size - at, 1 << select(lanes == missing_code, MISSING_BIT, lanes), 0)
        goes_left = load(best.keys, at) <= best.cut
        lefts, rights = lefts | select(goes_left, bits, 0), rights | select(goes_left, 0, bits)
    absent_right = select(others_left != 0, 0, ~(1 << MISSING_BIT)) | select(
        best.heavier_left != 0, 0, 1 << MISSING_BIT
    )
    return lane_or(rights) | (absent_right & ~lane_or(lefts))


@kernel
def _list_levels(work: Growth, others_left: int, missing_code: int) -> int:
    """Record the levels that do not go with the others. Return the record's place."""
    best, codes, marks, listed, n_listed = work.best, work.column.keys, work.levels.level_counts, work.scratch.keys, 0
    marks[missing_code] = 1
    for entry in range(work.column.size):
        listed[n_listed] = code = codes[entry]
        n_listed += (marks[code] == 0) & ((best.keys[entry] <= best.cut) != others_left)
        marks[code] = 1
    for entry in range(work.column.size):
        marks[codes[entry]] = 0
    marks[missing_code] = 0
    if n_listed == 0:  # the split sets the missing values apart. List a code that no level has.
        listed[0], n_listed = missing_code, 1
    order_by_key(work.scratch, listed, n_listed, 0, missing_code)
    record, place = new_record(work.output, LISTED, 2 + n_listed)
    if work.output.n_records <= work.output.records_room:
        record[BODY], record[BODY + 1] = others_left, n_listed
        for at in range(n_listed):
            record[BODY + 2 + at] = listed[work.scratch.order[at]]
    return place


@routine
def record_levels(work: Growth) -> int:
    """Describe the winning split by its levels. Absent ones follow the pool, or else the heavier child."""
    best, number, missing_code = work.best, work.node.number, work.levels.n_levels[work.best.feature]
    split = work.draft.nodes + number * DRAFT_FIELDS
    others_left = best.heavier_left if best.recipe < 0 else whole(best.recipe <= best.cut)
    gather_ranks(work, best.feature)
    if missing_code <= MASK_LEVELS:
        split[LOW], split[HIGH] = _mask_of_split(work, others_left, missing_code), HAS_MASK
        work.draft.missing_left[number] = split[LOW] >> MISSING_BIT & 1 == 0
        return 0
    if work.column.high == missing_code:
        entry = 0
        while work.column.keys[entry] != missing_code:
            entry += 1
        work.draft.missing_left[number] = best.keys[entry] <= best.cut
    if best.recipe == AT_RANDOM:
        record, place = new_record(work.output, HASHED, 3)
        record[BODY], record[BODY + 1] = others_left, salt(work, best.feature)
        record[BODY + 2] = _hash_at_cut(work)
    else:
        place = _list_levels(work, others_left, missing_code)
    split[LOW], split[HIGH] = place, HAS_RECORD
    return 0
