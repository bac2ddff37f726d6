"""Turns a draft into a finished tree: ranks become thresholds, and leaves get their values."""

import numpy as np

from quickwood.data.matrix import read_cell
from quickwood.forest.nodes import (
    BODY,
    KIND,
    MASKED,
    MISSING_LEFT,
    OFFSET,
    RECORD,
    RECORD_FEATURE,
    WIDE,
    threshold_keys,
)
from quickwood.grow.flags import MEDIANS, MONOTONIC, RANDOM_CUTS, REGRESSION
from quickwood.grow.partition import row_of
from quickwood.grow.rules.leaves import describe, total_weight
from quickwood.grow.state import (
    CHILD,
    DRAFT_FIELDS,
    DROPPED,
    FEATURE,
    HAS_MASK,
    HAS_RECORD,
    HIGH,
    LEAF,
    LOW,
    ONLY_MISSING,
    Growth,
    Output,
)
from quickwood.native.lanes import first_lane, larger, reals, select, smaller
from quickwood.native.memory import Span, prefetch, view
from quickwood.native.primitives import bits_of, from_bits
from quickwood.native.routines import kernel, routine

_SHORT_MASK = -(1 << 29)  # keeps as many bits of a float64 as a float32 has
_BATCH = 256


@kernel
def new_record(output: Output, kind: int, body_size: int) -> tuple[Span[np.int32], int]:
    """Room for a record, and its place in the tree. On overflow it is the spare room after the end."""
    start = output.n_records
    output.n_records += BODY + body_size
    record = output.records + smaller(start, output.records_room)
    record[KIND] = kind
    return record, start - output.tree_records


@kernel
def _shorten(value: float) -> float:
    """Round down to the 24 significant bits of a float32, whatever the exponent."""
    bits = bits_of(value)
    return from_bits((bits + select(bits < 0, ~_SHORT_MASK, 0)) & _SHORT_MASK)


@kernel
def _threshold(work: Growth, number: int) -> tuple[float, int]:
    """The midpoint of the values beside the cut. It is shortened to a float32 where that hardly moves it."""
    split = work.draft.nodes + number * DRAFT_FIELDS
    if split[HIGH] == ONLY_MISSING:
        return np.inf, 0
    low, low_remainder = read_cell(work.cells, row_of(work, split[LOW]), split[FEATURE])
    high, high_remainder = read_cell(work.cells, row_of(work, split[HIGH]), split[FEATURE])
    part = work.draft.cut_parts[number] if RANDOM_CUTS else 0.5
    middle = low * (1 - part) + high * part
    if not low < middle < high:
        return low, (low_remainder + high_remainder) >> 1 if low == high else low_remainder
    # Between two float32 values, rounding down keeps every float32 on its side. Otherwise round up, so
    # that a query at the very midpoint still goes left.
    were_short = (_shorten(low) == low) & (_shorten(high) == high) & (low_remainder == 0)
    above = -_shorten(-middle)
    hardly_moves = (above - middle <= (high * 0.5 - low * 0.5) * 0.125) & (above < high)
    return select(were_short, _shorten(middle), select(hardly_moves, above, middle)), 0


@kernel
def _pack_split(work: Growth, number: int, offset: int) -> tuple[int, int]:
    """The link and the payload."""
    split, output, bits = work.draft.nodes + number * DRAFT_FIELDS, work.output, work.output.column_bits
    missing_left, place = work.draft.missing_left[number], split[LOW]
    link = (split[FEATURE] + 1) | missing_left << bits | offset << (bits + 2)
    if split[HIGH] == HAS_RECORD:
        record = output.records + smaller(output.tree_records + place, output.records_room)
    elif split[HIGH] == HAS_MASK:
        if link >> 32 == 0:
            return link | 2 << bits, split[LOW]
        record, place = new_record(output, MASKED, 1)
        record[BODY] = split[LOW]
    else:
        threshold, remainder = _threshold(work, number)
        if link >> 32 == 0 and remainder == 0 and np.float32(threshold) == threshold:
            return link, first_lane(threshold_keys(reals(threshold)))
        record, place = new_record(output, WIDE, 3)
        view(record + BODY, np.float64)[0], record[BODY + 2] = threshold, remainder
    record[RECORD_FEATURE], record[OFFSET], record[MISSING_LEFT] = split[FEATURE], offset, missing_left
    return 0, RECORD + place


@kernel
def _add_values(work: Growth, number: int, weight: float) -> None:
    """Append a row to the table of values. On overflow it is the spare row after the end."""
    output, leaf = work.output, work.draft.nodes + number * DRAFT_FIELDS
    row = smaller(output.n_values, output.values_room)
    values = output.values + row * work.n_groups
    output.n_values += 1
    if MEDIANS:
        known = work.draft.statistics + number * (work.n_groups + 1)
        for group in range(work.n_groups):
            values[group] = known[group]
        output.impurities[row] = known[work.n_groups]
    else:
        output.impurities[row] = describe(work, leaf[LOW], leaf[HIGH], weight, values)
    output.top_impurity = larger(output.top_impurity, output.impurities[row])
    if MONOTONIC:  # only rounding can have crossed a bound
        bounds, last = work.draft.bounds + 2 * number, work.n_groups - 1
        values[last] = smaller(larger(values[last], bounds[0]), bounds[1])
        if not REGRESSION and last:
            values[0] = 1 - values[1]


@kernel
def _pack_leaf(work: Growth, number: int, first_value: int) -> int:
    """The payload."""
    output, leaf, groups = work.output, work.draft.nodes + number * DRAFT_FIELDS, work.entries.groups
    start, end = leaf[LOW], leaf[HIGH]
    weight = total_weight(work, start, end)
    output.leaf_counts[output.n_leaves] = (end - start) / work.n_outputs
    output.leaf_weights[output.n_leaves] = weight
    output.top_count = larger(output.top_count, output.leaf_counts[output.n_leaves])
    output.top_weight, output.n_leaves = larger(output.top_weight, weight), output.n_leaves + 1
    if MEDIANS:
        return _place_of(work, number)
    if not REGRESSION:
        differing = 0
        # Entries of a pruned subtree are no longer in order of group.
        for at in range(start + 1 if work.routines.prune else end - 1, end):
            differing |= groups[at] ^ groups[start]
        if differing == 0:
            return -1 - groups[start]
    _add_values(work, number, weight)
    return output.n_values - 1 - first_value


@kernel
def _fetch_values(work: Growth, splits: Span[np.int32], n_splits: int) -> None:
    """Each value beside a cut is a cache miss. Let a batch of them overlap."""
    cells = work.cells
    for at in range(n_splits):
        split = work.draft.nodes + splits[at] * DRAFT_FIELDS
        first = cells.origin + split[FEATURE] * cells.column_stride
        prefetch(cells.memory, first + split[LOW] * cells.row_stride)
        prefetch(cells.memory, first + split[HIGH] * cells.row_stride)


@kernel
def _place_of(work: Growth, number: int) -> int:
    """Pruning has left each remaining node's new number in the stack."""
    return work.draft.stack[number] if work.routines.prune else number


@routine
def pack_tree(work: Growth) -> int:
    """Append the draft to the output. A batch is first sorted into splits and leaves, to spare a branch."""
    draft, output, first_value = work.draft, work.output, work.output.n_values
    nodes, splits, leaves = output.nodes + 2 * output.n_nodes, work.scratch.digits, work.scratch.digits + _BATCH
    for first in range(0, draft.size, _BATCH):
        n_splits = n_leaves = 0
        for number in range(first, smaller(first + _BATCH, draft.size)):
            feature = draft.nodes[number * DRAFT_FIELDS + FEATURE]
            splits[n_splits] = leaves[n_leaves] = number
            n_splits, n_leaves = n_splits + (feature >= 0), n_leaves + (feature == LEAF)
            if MEDIANS and feature != DROPPED:  # medians cannot be derived from the leaves, so each node has a row
                _add_values(work, number, 0.0)
        _fetch_values(work, splits, n_splits)
        for at in range(n_leaves):
            place = _place_of(work, leaves[at])
            nodes[2 * place], nodes[2 * place + 1] = 0, _pack_leaf(work, leaves[at], first_value)
        for at in range(n_splits):
            place = _place_of(work, splits[at])
            offset = _place_of(work, draft.nodes[splits[at] * DRAFT_FIELDS + CHILD]) - place
            nodes[2 * place], nodes[2 * place + 1] = _pack_split(work, splits[at], offset)
        output.n_nodes += n_splits + n_leaves
    return 0
