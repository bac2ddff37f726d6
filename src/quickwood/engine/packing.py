"""Turns a draft into a finished tree: ranks become thresholds, and leaves get their values."""

import numpy as np

from quickwood.engine.flags import MEDIANS, MONOTONIC, RANDOM_CUTS, REGRESSION
from quickwood.engine.leaves import describe, total_weight
from quickwood.engine.random_cuts import ranked_column
from quickwood.engine.ranks import value_of_rank
from quickwood.engine.state import (
    CHILD,
    DRAFT_FIELDS,
    DROPPED,
    FEATURE,
    HAS_MASK,
    HAS_RECORD,
    HIGH,
    LEAF,
    LOW,
    MISSING_KEY,
    Growth,
    Output,
)
from quickwood.native.lanes import first_lane, larger, reals, select, smaller
from quickwood.native.memory import Span, view
from quickwood.native.primitives import bits_of, from_bits
from quickwood.native.routines import kernel, routine
from quickwood.nodes import (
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

_SHORT_MASK = -(1 << 29)  # keeps as many bits of a float64 as a float32 has
_LOOK_AHEAD = 16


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
    if split[HIGH] == MISSING_KEY:
        return np.inf, 0
    column = ranked_column(work, split[FEATURE])
    low, low_remainder = value_of_rank(work.ranks, column, split[LOW])
    high, high_remainder = value_of_rank(work.ranks, column, split[HIGH])
    middle = low * 0.5 + high * 0.5
    if RANDOM_CUTS and low < work.draft.thresholds[number] < high:
        middle = work.draft.thresholds[number]
    if not low < middle < high:
        return low, (low_remainder + high_remainder) >> 1 if low == high else low_remainder
    short = _shorten(middle)
    were_short = (_shorten(low) == low) & (_shorten(high) == high) & (low_remainder == 0)
    hardly_moves = (middle - short <= (high * 0.5 - low * 0.5) * 0.125) & (short > low)
    return select(were_short | hardly_moves, short, middle), 0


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
    output.n_leaves += 1
    if not REGRESSION:
        differing = 0
        # Entries of a pruned subtree are no longer in order of group.
        for at in range(start + 1 if work.routines.prune else end - 1, end):
            differing |= groups[at] ^ groups[start]
        if differing == 0:
            return -1 - groups[start]
    _add_values(work, number, weight)
    return output.n_values - 1 - first_value


@routine
def pack_tree(work: Growth) -> int:
    """Append the draft to the output. Pruning has left each remaining node's new number in the stack."""
    draft, output, renumbered = work.draft, work.output, work.draft.stack
    first_value = output.n_values
    for number in range(draft.size):
        drafted = draft.nodes + number * DRAFT_FIELDS
        if drafted[FEATURE] == DROPPED:
            continue
        if drafted[FEATURE] == LEAF:
            link, payload = 0, _pack_leaf(work, number, first_value)
        else:
            child = drafted[CHILD]
            offset = renumbered[child] - renumbered[number] if work.routines.prune else child - number
            link, payload = _pack_split(work, number, offset)
            if MEDIANS:  # medians cannot be derived from the leaves, so every node has a row
                _add_values(work, number, 0.0)
        output.nodes[2 * output.n_nodes], output.nodes[2 * output.n_nodes + 1] = link, payload
        output.n_nodes += 1
    return 0
