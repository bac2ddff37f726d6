"""A `Forest` as kernels see it, and how they read its nodes. Nodes are numbered across all the trees."""

import numpy as np

from quickwood.forest import STARTS, Forest
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import kernel
from quickwood.nodes import BODY, COMBINED, KIND, LEAST_CLASS, MASK_LEVELS, OFFSET, RECORD, RECORD_FEATURE, column_bits


class Trees(Struct):
    n_trees: int
    n_features: int
    width: int
    column_bits: int
    has_pure_leaves: int  # whether a leaf may name a class in place of values
    nodes: Span[np.uint32]
    node_starts: Span[np.int64]
    values: Span[np.float64]
    value_starts: Span[np.int64]
    records: Span[np.int32]
    record_starts: Span[np.int64]
    n_masked: int
    masked: Span[np.int32]  # the features with few enough levels for a mask


def trees_of(forest: Forest) -> Trees:
    masked = np.flatnonzero((forest.n_levels > 0) & (forest.n_levels <= MASK_LEVELS)).astype(np.int32)
    return Trees(
        n_trees=forest.n_trees,
        n_features=forest.n_features,
        width=forest.width,
        column_bits=column_bits(forest.n_features),
        has_pure_leaves=len(forest.n_classes) == 1,
        nodes=forest.nodes.view(np.uint32),
        n_masked=len(masked),
        masked=masked,
        **{name: getattr(forest, name) for name in ("values", "records", *STARTS)},
    )


@kernel
def payload_of(nodes: Span[np.uint32], node: int) -> int:
    """With its sign, as a leaf's or a record's is read."""
    return view(nodes, np.int32)[2 * node + 1]


@kernel
def is_record(nodes: Span[np.uint32], node: int) -> bool:
    return (nodes[2 * node] == 0) & (payload_of(nodes, node) < LEAST_CLASS)


@kernel
def record_at(trees: Trees, tree: int, node: int) -> Span[np.int32]:
    return trees.records + (trees.record_starts[tree] + payload_of(trees.nodes, node) - RECORD)


@kernel
def features_read(record: Span[np.int32]) -> tuple[Span[np.int32], int]:
    """Where a record's features start, three words apart, and how many they are."""
    if record[KIND] == COMBINED:
        return record + (BODY + 3), record[BODY + 2]
    return record + RECORD_FEATURE, 1


@kernel
def linked_feature(trees: Trees, link: int) -> int:
    """-1 for a link of 0."""
    return (link & ((1 << trees.column_bits) - 1)) - 1


@kernel
def left_offset(trees: Trees, tree: int, node: int) -> int:
    """How far after a node its left child lies. 0 for a leaf."""
    if is_record(trees.nodes, node):
        return record_at(trees, tree, node)[OFFSET]
    return trees.nodes[2 * node] >> (trees.column_bits + 2)


@kernel
def leaf_outputs(trees: Trees, leaf: int) -> tuple[int, int]:
    """The range of outputs, or of classes, outside which the leaf's values are 0."""
    payload = payload_of(trees.nodes, leaf)
    return (-1 - payload, -payload) if payload < 0 else (0, trees.width)


@kernel
def leaf_value(trees: Trees, tree: int, leaf: int, output: int) -> float:
    """For an output within `leaf_outputs`."""
    payload = payload_of(trees.nodes, leaf)
    return 1.0 if payload < 0 else trees.values[(trees.value_starts[tree] + payload) * trees.width + output]
