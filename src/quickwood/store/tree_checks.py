"""Checks a `Forest` from outside, so that no kernel can follow it out of bounds or round a loop."""

import numpy as np

from quickwood.forest import PARTS, STARTS, Forest
from quickwood.forest.nodes import (
    COMBINED,
    HASHED,
    HASHED_WORDS,
    HEAD_WORDS,
    KIND,
    LEAST_CLASS,
    LISTED,
    LISTED_LEVELS,
    MASK_LEVELS,
    MASKED,
    MASKED_WORDS,
    MISSING_LEFT,
    N_LISTED,
    N_TERMS,
    NODE_WORDS,
    OFFSET,
    OTHERS_LEFT,
    RECORD,
    RECORD_FEATURE,
    TERM_WORDS,
    TERMS,
    THRESHOLD,
    WIDE,
    WIDE_WORDS,
    Trees,
    link_at,
    offset_of,
    payload_of,
    split_at,
    trees_of,
)
from quickwood.forest.packed import CLASS_CRITERIA
from quickwood.native.lanes import select, smaller
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import kernel, routine
from quickwood.store.refusals import require
from quickwood.support.parallel import run_each, thread_count

_NUMBER, _FEW_LEVELS, _MANY_LEVELS, _NO_FEATURE = range(4)  # the first two equal a link's mask flag
_LOWEST_KEY, _HIGHEST_KEY = 0x007FFFFF, 0xFF800000  # of the two infinities
_BAD_SPLIT, _BAD_LEAF, _BAD_RECORD, _BAD_SHAPE = 1, 2, 3, 4
_FAULTS = {
    _BAD_SPLIT: "a split has an impossible column or threshold",
    _BAD_LEAF: "a leaf points at no value or class",
    _BAD_RECORD: "a split has an impossible record",
    _BAD_SHAPE: "its nodes do not form a tree",
}
_NODES_PER_TASK = 1 << 20
# For each array: the types that it may have, and how many dimensions.
_EXACT_NUMBERS = ("u1", "u2", "u4", "f8")
_LAYOUT = {
    "n_levels": (("i4",), 1),
    "seeds": (("i8",), 1),
    "nodes": (("i4",), 2),
    "leaf_counts": (_EXACT_NUMBERS[:3], 1),
    "leaf_weights": (_EXACT_NUMBERS, 1),
    "values": (("f8",), 2),
    "impurities": (_EXACT_NUMBERS, 1),
    "records": (("i4",), 1),
} | dict.fromkeys(STARTS, (("i8",), 1))


class _Check(Struct):
    trees: Trees
    n_levels: Span[np.int32]
    column_kinds: Span[np.uint8]  # for each column of a link, and one beyond
    n_pure_classes: int  # how many classes a leaf can name in its payload
    has_parent: Span[np.uint8]  # for each pair of siblings in a tree, and a spare
    tree: int
    end_tree: int


@kernel
def _is_number(check: _Check, feature: int) -> bool:
    return 0 <= feature < check.trees.n_features and check.n_levels[feature] == 0


@kernel
def _record_size(check: _Check, record: Span[np.int32], room: int) -> int:
    """How many words the record takes, or 0 if it is impossible or does not fit."""
    if room <= HEAD_WORDS or not 0 <= record[RECORD_FEATURE] < check.trees.n_features or record[MISSING_LEFT] >> 1:
        return 0
    kind, column = record[KIND], check.column_kinds[record[RECORD_FEATURE] + 1]
    if kind == MASKED:
        return MASKED_WORDS * (column == _FEW_LEVELS)
    if room < WIDE_WORDS:  # which no other kind is shorter than
        return 0
    if kind in (WIDE, COMBINED):
        if column != _NUMBER or np.isnan(view(record + THRESHOLD, np.float64)[0]):
            return 0
        if kind == WIDE:
            return WIDE_WORDS
        size = TERMS + TERM_WORDS * record[N_TERMS]
        if not 0 < record[N_TERMS] <= check.trees.n_features or size > room:
            return 0
        for at in range(TERMS, size, TERM_WORDS):
            if not _is_number(check, record[at]):
                return 0
        return size
    if column == _NUMBER or record[OTHERS_LEFT] >> 1:
        return 0
    if kind == HASHED:
        return HASHED_WORDS
    last, size = -1, LISTED_LEVELS + record[N_LISTED]
    if kind != LISTED or not LISTED_LEVELS < size <= room:
        return 0
    for at in range(LISTED_LEVELS, size):
        if not last < record[at] <= check.n_levels[record[RECORD_FEATURE]]:
            return 0
        last = record[at]
    return size


@kernel
def _check_tree(check: _Check, tree: int) -> int:
    """If n splits point forward at n different pairs (1, 2), (3, 4) ... (2n - 1, 2n), they form one tree.

    Leaves and splits alternate at random, so both are tested without a branch.
    """
    trees, has_parent, kinds, n_classes = check.trees, check.has_parent, check.column_kinds, check.n_pure_classes
    words, size = (
        trees.nodes + NODE_WORDS * trees.node_starts[tree],
        trees.node_starts[tree + 1] - trees.node_starts[tree],
    )
    records, n_words = trees.records + trees.record_starts[tree], trees.record_starts[tree + 1]
    n_words, n_values = n_words - trees.record_starts[tree], trees.value_starts[tree + 1] - trees.value_starts[tree]
    links, beyond, n_pairs, unclaimed = trees.links, trees.n_features + 1, size >> 1, n_words
    for pair in range(n_pairs):
        has_parent[pair] = 0
    bad_split = bad_leaf = n_splits = 0
    for at in range(size):
        link, payload = link_at(words, at), payload_of(words, at)
        offset, is_mask, key = offset_of(links, link), link & links.mask_bit != 0, split_at(words, at)
        is_split, is_leaf = link != 0, link == 0
        if select(is_leaf, payload, 0) < LEAST_CLASS:
            taken = _record_size(check, records + (payload - RECORD), n_words - (payload - RECORD))
            unclaimed -= taken
            if taken == 0 or unclaimed < 0:  # splits that shared long records would make this loop quadratic
                return _BAD_RECORD
            offset, is_split, is_leaf = records[payload - RECORD + OFFSET], True, False
        is_nan = (is_mask == 0) & ((key < _LOWEST_KEY) | (key > _HIGHEST_KEY))
        bad_split |= (link != 0) & ((kinds[smaller(link & links.column_mask, beyond)] != is_mask) | is_nan)
        bad_leaf |= is_leaf & ((payload >= n_values) | (payload < -n_classes))
        left = at + offset
        has_parent[select((offset > 0) & (left & 1 == 1), smaller(left >> 1, n_pairs), n_pairs)] = 1
        n_splits += is_split
    n_reached = 0
    for pair in range(n_pairs):
        n_reached += has_parent[pair]
    if bad_split or bad_leaf:
        return _BAD_SPLIT if bad_split else _BAD_LEAF
    return 0 if n_splits == n_reached == n_pairs else _BAD_SHAPE


@routine
def check_trees(check: _Check) -> int:
    """The first fault, with `tree` left at the tree that has it, or 0."""
    while check.tree < check.end_tree:
        fault = _check_tree(check, check.tree)
        if fault:
            return fault
        check.tree += 1
    return 0


def _check_layout(forest: Forest) -> None:
    for name, (dtypes, n_dimensions) in _LAYOUT.items():
        array = getattr(forest, name)
        is_right = isinstance(array, np.ndarray) and array.dtype in dtypes and array.ndim == n_dimensions
        require(is_right and array.flags.c_contiguous, f"the array {name!r} has the wrong type or shape")
    require(forest.n_trees and forest.width and forest.nodes.shape[1] == 2, "the forest has no trees or no outputs")
    for name in STARTS:
        starts = getattr(forest, name)
        is_sorted = len(starts) == forest.n_trees + 1 and starts[0] == 0 and (starts[:-1] <= starts[1:]).all()
        require(is_sorted, f"{name!r} does not run from 0 upwards through the trees")
    require((np.diff(forest.node_starts) & 1).all(), "a tree has an even number of nodes")
    require(all(np.diff(getattr(forest, name)).max() < 2**31 for name in STARTS), "a tree is too large")
    for part, name in PARTS.items():
        require(len(getattr(forest, part)) == getattr(forest, name)[-1], f"the array {part!r} has the wrong length")


def _check_task(forest: Forest) -> None:
    require((forest.criterion in CLASS_CRITERIA) == bool(forest.n_classes), "the criterion does not suit the task")
    require(not forest.n_classes or sum(forest.n_classes) == forest.width, "the leaves' values do not fit the classes")
    has_all_rows = np.array_equal(forest.value_starts, forest.node_starts)
    require(not forest.holds_medians or has_all_rows, "a tree of medians lacks a value for each node")
    require(not np.isnan(forest.values.min(initial=0)), "a leaf's value is NaN")
    require(forest.leaf_weights.min() >= 0, "a leaf's weight is negative or NaN")


def check_forest(forest: Forest) -> None:
    """`n_levels` and `n_classes` must already have been checked against the schema and the classes."""
    _check_layout(forest)
    _check_task(forest)
    kinds = np.full(forest.n_features + 2, _NO_FEATURE, np.uint8)
    kinds[1:-1] = np.digitize(forest.n_levels, (1, MASK_LEVELS + 1))
    trees, sizes = trees_of(forest), np.diff(forest.node_starts)
    step = max(1, _NODES_PER_TASK * forest.n_trees // len(forest.nodes))

    def task(number: int) -> None:
        first, end = number * step, min((number + 1) * step, forest.n_trees)
        check = _Check(
            trees=trees,
            n_levels=forest.n_levels,
            column_kinds=kinds,
            n_pure_classes=forest.width if len(forest.n_classes) == 1 else 0,
            has_parent=np.empty(sizes[first:end].max() // 2 + 1, np.uint8),
            tree=first,
            end_tree=end,
        )
        if fault := check_trees(check):
            raise ValueError(f"in tree {check.tree}, {_FAULTS[fault]}")

    run_each(task, -(-forest.n_trees // step), thread_count(None))
