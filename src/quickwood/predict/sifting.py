"""Takes a whole block of rows down one tree, split by split, as training does.

A split on many levels is slow to decide for one row, but lanes decide it quickly for all the rows that reach it.
So a tree that has such splits is sifted in place of passing its crown, for as long as rows stay together.

A tree on one feature is very deep. It is sifted too, with the rows in order, so that a split only cuts a run in two.
"""

import numpy as np

from quickwood.data.matrix import count_below
from quickwood.forest.nodes import (
    CUT,
    HASHED,
    KIND,
    LISTED,
    LISTED_LEVELS,
    MISSING_LEFT,
    N_LISTED,
    OTHERS_LEFT,
    RECORD_FEATURE,
    SALT,
    hash_levels,
    is_record,
    left_offset,
    link_at,
    record_at,
    split_at,
)
from quickwood.native.lanes import LANES, Ints, Lanes, Mask, ints, is_above, larger, select, smaller
from quickwood.native.memory import Span, view
from quickwood.native.moves import gather, store
from quickwood.native.partition import partition
from quickwood.native.routines import kernel
from quickwood.predict.crowns import split_test
from quickwood.predict.encoding import NAN_KEY, codes_of
from quickwood.predict.state import Walk

_SPLIT_STEPS, _RECORD_WORD_STEPS = 24, 2  # what sifting a split costs, and passing a record, in plain steps
_FEWEST_IN_ORDER = 12  # rows, for which a search is quicker than a step for each


@kernel
def _keys_of(walk: Walk, column: int, rows: Span[np.int32]) -> Ints:
    return gather(walk.keys + column * walk.column_stride, rows)


@kernel
def _mark(marks: Span[np.int32], record: Span[np.int32], mark: int) -> None:
    for at in range(record[N_LISTED]):
        marks[record[LISTED_LEVELS + at]] = mark


@kernel
def _levels_go_left(walk: Walk, record: Span[np.int32], keys: Lanes) -> Mask:
    """`record_goes_left`, for lanes. A listed level has a mark."""
    sieve, codes = walk.sieve, codes_of(keys, walk.sieve.spare_code)
    if record[KIND] == LISTED:
        store(sieve.spare, 0, codes)
        goes_left = gather(sieve.marks, sieve.spare) != record[OTHERS_LEFT]
    else:
        goes_left = select(keys < 0, hash_levels(codes, record[SALT]) <= record[CUT], record[OTHERS_LEFT] != 0)
    return select(keys == NAN_KEY, record[MISSING_LEFT] != 0, goes_left)


@kernel
def _choose_sides(walk: Walk, tree: int, node: int, rows: Span[np.int32], size: int) -> bool:
    """Put 1 in `sieve.sides` for each row that goes right. Return False if the rows had better go on singly."""
    sieve, link, payload = walk.sieve, link_at(walk.trees.nodes, node), split_at(walk.trees.nodes, node)
    if link:
        mask, threshold = split_test(link, payload, walk.trees.links)
        for at in range(0, size, LANES):
            keys = _keys_of(walk, link & walk.column_mask, rows + at)
            store(sieve.sides, at, select(is_above(keys & mask, threshold), 1, 0))
        return True
    if not is_record(walk.trees.nodes, node):
        return False
    record = record_at(walk.trees, tree, node)
    is_listed = record[KIND] == LISTED and record[N_LISTED] <= LANES * size
    if not (is_listed or record[KIND] == HASHED):
        return False
    if is_listed:
        _mark(sieve.marks, record, 1)
    for at in range(0, size, LANES):
        keys = _keys_of(walk, record[RECORD_FEATURE] + 1, rows + at)
        store(sieve.sides, at, select(_levels_go_left(walk, record, keys), 0, ints(1)))
    if is_listed:
        _mark(sieve.marks, record, 0)
    return True


@kernel
def _divide(walk: Walk, tree: int, node: int, start: int, size: int) -> int:
    """Bring the rows that go left to the front, and return how many they are, or -1 if they had better go on singly."""
    sieve, link = walk.sieve, link_at(walk.trees.nodes, node)
    if sieve.is_in_order:
        if link & walk.column_mask != 1:  # a leaf, a record, or a split that takes missing values out of order
            return -1
        return count_below(view(sieve.sides, np.uint32) + start, size, split_at(walk.trees.nodes, node) + 1)
    if not _choose_sides(walk, tree, node, sieve.rows + start, size):
        return -1
    return partition(sieve.rows + start, sieve.spare, sieve.sides, size, 0)


@kernel
def sift(walk: Walk, tree: int, n_rows: int) -> None:
    """Put in `sieve.exits` the node from which each of `sieve.rows` must go on. A stack item is a node and its rows."""
    sieve, trees, stack, top = walk.sieve, walk.trees, walk.sieve.stack, 3
    n_splits = (trees.node_starts[tree + 1] - trees.node_starts[tree]) >> 1
    n_words = trees.record_starts[tree + 1] - trees.record_starts[tree]
    fewest = larger(3, _SPLIT_STEPS * n_splits // (1 + n_splits + _RECORD_WORD_STEPS * n_words))
    fewest = _FEWEST_IN_ORDER if sieve.is_in_order else fewest
    stack[0], stack[1], stack[2] = trees.node_starts[tree], 0, n_rows
    while top:
        top -= 3
        node, start, size = stack[top], stack[top + 1], stack[top + 2]
        rows = sieve.rows + start
        n_left = -1 if size < fewest else _divide(walk, tree, node, start, size)
        if n_left < 0:
            for at in range(size):
                sieve.exits[rows[at]] = node - walk.pairs.base
            continue
        left = node + left_offset(trees, tree, node)
        stack[top], stack[top + 1], stack[top + 2] = left + 1, start + n_left, size - n_left
        top += 3 * smaller(size - n_left, 1)
        stack[top], stack[top + 1], stack[top + 2] = left, start, n_left
        top += 3 * smaller(n_left, 1)
