"""Fills a grown draft's leaves with the rows that had no say in its splits."""

import numpy as np

from quickwood.data.matrix import read_dense
from quickwood.forest.nodes import KIND, MASK, MASKED, MISSING_LEFT, RECORD_FEATURE, REMAINDER, THRESHOLD, WIDE
from quickwood.forest.records import record_goes_left
from quickwood.grow.flags import SPLIT_VALUES
from quickwood.grow.packing import threshold_of
from quickwood.grow.partition import divide_entries
from quickwood.grow.pruning import renumber
from quickwood.grow.rules.leaves import matrix_row, total_weight
from quickwood.grow.rules.rule import describe
from quickwood.grow.state import (
    CHILD,
    DRAFT_FIELDS,
    END,
    FEATURE,
    FORM,
    HAS_MASK,
    HAS_RECORD,
    LEAF,
    PAYLOAD,
    START,
    Draft,
    Growth,
)
from quickwood.grow.tree_loop import collect_entries
from quickwood.native.lanes import magnitude
from quickwood.native.memory import Span, call, is_raised, view
from quickwood.native.routines import kernel, routine


@kernel
def _as_record(work: Growth, number: int) -> Span[np.int32]:
    """The split as prediction will decide it. Ranks cannot, since these rows may lie between the two beside a cut."""
    split, record = work.draft.nodes + number * DRAFT_FIELDS, work.sample.spare_ints
    if split[FORM] == HAS_RECORD:
        record = work.output.records + (work.output.tree_records + split[PAYLOAD])
    elif split[FORM] == HAS_MASK:
        record[KIND], record[MASK] = MASKED, split[PAYLOAD]
    else:
        threshold, remainder = threshold_of(work.draft, work.sample, work.cells, number)
        record[KIND], view(record + THRESHOLD, np.float64)[0], record[REMAINDER] = WIDE, threshold, remainder
    record[RECORD_FEATURE], record[MISSING_LEFT] = split[FEATURE], work.draft.missing_left[number]
    return record


@kernel
def _send_down(work: Growth, number: int, start: int, end: int) -> int:
    """Divide these entries by the node's split. Return how many go left."""
    sample, node, best, record = work.sample, work.search.node, work.search.best, _as_record(work, number)
    node.start, node.size, best.keys, best.cut = start, end - start, work.keys, 0
    cells, keys, rows, feature = work.cells, work.keys, sample.entries.rows + start, record[RECORD_FEATURE]
    is_plain = record[KIND] == WIDE and not cells.is_sparse
    threshold = view(record + THRESHOLD, np.float64)[0] if is_plain else np.nan
    for at in range(end - start):
        # Most rows are settled without a branch that could not be predicted.
        value = read_dense(cells, rows[at], feature) if is_plain else np.nan
        keys[at] = value > threshold
        if not magnitude(value - threshold) > 0:
            keys[at] = 1 - record_goes_left(record, cells, matrix_row(sample, rows[at]))
    return divide_entries(sample, node, best)


@kernel
def _give_way(draft: Draft, number: int, child: int) -> None:
    for field in range(DRAFT_FIELDS):
        draft.nodes[number * DRAFT_FIELDS + field] = draft.nodes[child * DRAFT_FIELDS + field]
    draft.missing_left[number] = draft.missing_left[child]
    if draft.has_random_cuts:
        draft.cut_parts[number] = draft.cut_parts[child]


@routine
def fill_leaves(work: Growth) -> int:
    """A split that sends all its rows one way gives way to that child. A stack item is a node and its entries."""
    draft, sample, stack, top = work.draft, work.sample, work.draft.waiting, 3
    collect_entries(sample, work.sampler.filling)
    if work.routines.weigh_entries:
        call(work.routines.weigh_entries, sample)
    stack[0], stack[1], stack[2] = 0, 0, sample.entries.size
    while top:
        top -= 3
        number, start, end = stack[top], stack[top + 1], stack[top + 2]
        node = draft.nodes + number * DRAFT_FIELDS
        if SPLIT_VALUES:
            known = draft.statistics + number * (work.output.width + 1)
            known[work.output.width] = describe(sample, start, end, total_weight(sample, start, end), known)
        # A tree whose records overflowed, or that was stopped, is never used.
        if node[FEATURE] == LEAF or work.output.n_records > work.output.records_room or is_raised(work.stop):
            node[FEATURE], node[START], node[END] = LEAF, start, end
            continue
        middle = start + _send_down(work, number, start, end)
        if start < middle < end:
            stack[top], stack[top + 1] = node[CHILD] + 1, middle
            stack[top + 3], stack[top + 4], stack[top + 5] = node[CHILD], start, middle
            top += 6
        else:
            _give_way(draft, number, node[CHILD] + (middle == start))
            top += 3
    renumber(draft)
    return 0
