"""Turns a draft into a finished tree: ranks become thresholds, and leaves get their values."""

import numpy as np

from quickwood.data.matrix import Cells, read_cell
from quickwood.forest.nodes import (
    KIND,
    MASK,
    MASKED,
    MASKED_WORDS,
    MISSING_LEFT,
    NODE_WORDS,
    OFFSET,
    RECORD,
    RECORD_FEATURE,
    REMAINDER,
    THRESHOLD,
    WIDE,
    WIDE_WORDS,
    new_link,
    threshold_keys,
)
from quickwood.grow.flags import GIVEN_THRESHOLDS, MONOTONIC, RANDOM_CUTS, REGRESSION, SPLIT_VALUES
from quickwood.grow.rules.leaves import matrix_row, total_weight
from quickwood.grow.rules.rule import describe
from quickwood.grow.state import (
    CHILD,
    DRAFT_FIELDS,
    DROPPED,
    END,
    FEATURE,
    FORM,
    HAS_MASK,
    HAS_RECORD,
    LEAF,
    ONLY_MISSING,
    PAYLOAD,
    ROW_ABOVE,
    ROW_BELOW,
    START,
    Draft,
    Growth,
    Output,
    Sample,
)
from quickwood.native.lanes import first_lane, larger, reals, select, smaller
from quickwood.native.memory import Span, prefetch, view
from quickwood.native.primitives import bits_of, from_bits, whole
from quickwood.native.routines import kernel, routine

_SHORT_MASK = -(1 << 29)  # keeps as many bits of a float64 as a float32 has
BATCH, _AHEAD = 256, 16


@kernel
def new_record(output: Output, kind: int, size: int) -> tuple[Span[np.int32], int]:
    """Room for a record, and its place in the tree. On overflow it is the spare room after the end."""
    start = output.n_records
    output.n_records += size
    record = output.records + smaller(start, output.records_room)
    # Packing fills in the rest of the head, but not of a split that is pruned.
    record[KIND], record[RECORD_FEATURE], record[OFFSET], record[MISSING_LEFT] = kind, 0, 0, 0
    return record, start - output.tree_records


@kernel
def shorten(value: float) -> float:
    """Round down to the 24 significant bits of a float32, whatever the exponent."""
    bits = bits_of(value)
    return from_bits((bits + select(bits < 0, ~_SHORT_MASK, 0)) & _SHORT_MASK)


@kernel
def threshold_of(draft: Draft, sample: Sample, cells: Cells, number: int) -> tuple[float, int]:
    """The midpoint of the values beside the cut. It is shortened to a float32 where that hardly moves it."""
    if GIVEN_THRESHOLDS:
        return draft.thresholds[number], 0
    split = draft.nodes + number * DRAFT_FIELDS
    if split[ROW_ABOVE] == ONLY_MISSING:
        return np.inf, 0
    low, low_remainder = read_cell(cells, matrix_row(sample, split[ROW_BELOW]), split[FEATURE])
    high, high_remainder = read_cell(cells, matrix_row(sample, split[ROW_ABOVE]), split[FEATURE])
    part = draft.cut_parts[number] if RANDOM_CUTS else 0.5
    middle = low * (1 - part) + high * part
    if not low < middle < high:
        return low, (low_remainder + high_remainder) >> 1 if low == high else low_remainder
    # Between two float32 values, rounding down keeps every float32 on its side. Otherwise round up, so
    # that a query at the very midpoint still goes left.
    were_short = (shorten(low) == low) & (shorten(high) == high) & (low_remainder == 0)
    above = -shorten(-middle)
    hardly_moves = (above - middle <= (high * 0.5 - low * 0.5) * 0.125) & (above < high)
    return select(were_short, shorten(middle), select(hardly_moves, above, middle)), 0


@kernel
def _pack_split(work: Growth, number: int, offset: int) -> tuple[int, int]:
    """The link and the payload."""
    split, output = work.draft.nodes + number * DRAFT_FIELDS, work.output
    missing_left, place = work.draft.missing_left[number], split[PAYLOAD]
    link = new_link(output.links, split[FEATURE], missing_left, offset)
    if split[FORM] == HAS_RECORD:
        record = output.records + smaller(output.tree_records + place, output.records_room)
    elif split[FORM] == HAS_MASK:
        if link >> 32 == 0:
            return link | output.links.mask_bit, split[PAYLOAD]
        record, place = new_record(output, MASKED, MASKED_WORDS)
        record[MASK] = split[PAYLOAD]
    else:
        threshold, remainder = threshold_of(work.draft, work.sample, work.cells, number)
        if link >> 32 == 0 and remainder == 0 and np.float32(threshold) == threshold:
            return link, first_lane(threshold_keys(reals(threshold)))
        record, place = new_record(output, WIDE, WIDE_WORDS)
        view(record + THRESHOLD, np.float64)[0], record[REMAINDER] = threshold, remainder
    record[RECORD_FEATURE], record[OFFSET], record[MISSING_LEFT] = split[FEATURE], offset, missing_left
    return 0, RECORD + place


@kernel
def _add_values(draft: Draft, sample: Sample, output: Output, number: int, weight: float) -> None:
    """Append a row to the table of values. On overflow it is the spare row after the end."""
    leaf, row = draft.nodes + number * DRAFT_FIELDS, smaller(output.n_values, output.values_room)
    values = output.values + row * output.width
    output.n_values += 1
    if SPLIT_VALUES or draft.is_described:
        known = draft.statistics + number * (output.width + 1)
        for at in range(output.width):
            values[at] = known[at]
        impurity = known[output.width]
    else:
        impurity = describe(sample, leaf[START], leaf[END], weight, values)
    if impurity != output.impurities[row]:  # pure leaves then take no memory here
        output.impurities[row] = impurity
    output.top_impurity = larger(output.top_impurity, impurity)
    if MONOTONIC:  # only rounding can have crossed a bound
        bounds, last = draft.bounds + 2 * number, output.width - 1
        values[last] = smaller(larger(values[last], bounds[0]), bounds[1])
        if not REGRESSION and last:
            values[0] = 1 - values[1]


@kernel
def _pack_leaf(draft: Draft, sample: Sample, output: Output, number: int, first_value: int) -> int:
    """The payload."""
    leaf, groups = draft.nodes + number * DRAFT_FIELDS, sample.entries.groups
    start, end = leaf[START], leaf[END]
    weight = total_weight(sample, start, end)
    output.leaf_counts[output.n_leaves] = (
        whole((end - start) / sample.n_outputs) if sample.n_outputs > 1 else end - start
    )
    output.leaf_weights[output.n_leaves] = weight
    output.top_count = larger(output.top_count, output.leaf_counts[output.n_leaves])
    output.top_weight, output.n_leaves = larger(output.top_weight, weight), output.n_leaves + 1
    if SPLIT_VALUES:
        return _place_of(draft, number)
    if not REGRESSION:
        differing = 0
        # Entries of a pruned subtree are no longer in order of group.
        for at in range(start + 1 if draft.is_pruned else end - 1, end):
            differing |= groups[at] ^ groups[start]
        if differing == 0:
            return -1 - groups[start]
    _add_values(draft, sample, output, number, weight)
    return output.n_values - 1 - first_value


@kernel
def _fetch_values(draft: Draft, cells: Cells, number: int) -> None:
    """Each value beside a cut is a cache miss. Let them overlap."""
    split = draft.nodes + number * DRAFT_FIELDS
    first = cells.origin + split[FEATURE] * cells.column_stride
    prefetch(cells.memory, first + split[ROW_BELOW] * cells.row_stride)
    prefetch(cells.memory, first + split[ROW_ABOVE] * cells.row_stride)


@kernel
def _place_of(draft: Draft, number: int) -> int:
    return draft.places[number] if draft.is_pruned else number


@routine
def pack_tree(work: Growth) -> int:
    """Append the draft to the output. A batch is first sorted into splits and leaves, to spare a branch."""
    draft, output, first_value = work.draft, work.output, work.output.n_values
    nodes, splits, leaves = output.nodes + NODE_WORDS * output.n_nodes, output.splits, output.leaves
    for first in range(0, draft.size, BATCH):
        n_splits = n_leaves = 0
        for number in range(first, smaller(first + BATCH, draft.size)):
            feature = draft.nodes[number * DRAFT_FIELDS + FEATURE]
            splits[n_splits] = leaves[n_leaves] = number
            n_splits, n_leaves = n_splits + (feature >= 0), n_leaves + (feature == LEAF)
            if SPLIT_VALUES and feature != DROPPED:
                _add_values(draft, work.sample, output, number, 0.0)
        for at in range(smaller(_AHEAD, n_splits)):
            _fetch_values(draft, work.cells, splits[at])
        for at in range(n_leaves):
            node = nodes + NODE_WORDS * _place_of(draft, leaves[at])
            node[0], node[1] = 0, _pack_leaf(draft, work.sample, output, leaves[at], first_value)
        for at in range(n_splits):
            _fetch_values(draft, work.cells, splits[smaller(at + _AHEAD, n_splits - 1)])
            place = _place_of(draft, splits[at])
            offset = _place_of(draft, draft.nodes[splits[at] * DRAFT_FIELDS + CHILD]) - place
            node = nodes + NODE_WORDS * place
            node[0], node[1] = _pack_split(work, splits[at], offset)
        output.n_nodes += n_splits + n_leaves
    return 0
