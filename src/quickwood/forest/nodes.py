"""The layout of a tree's nodes, which is spelled out here alone.

A node is two 32-bit words, a link and a payload. From its low bits up, a split's link holds

    column (feature + 1) | missing values go left | payload is a mask of levels | offset of the left child

and the right child follows the left. The payload is a threshold: the bits of a float32, made to order as
unsigned integers. A value goes left if it is at most the threshold, and a level if its bit is clear.

A link of 0 stops the fast walk. The payload then says why:

    at least 0       a leaf, and its row in the tree's table of values
    -1 - class       a leaf that holds one class alone
    RECORD + place   a split that needs more than 8 bytes, and its place in the tree's records
"""

import dataclasses
from typing import Any

import numpy as np

from quickwood.forest.packed import STARTS, Forest
from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import Ints, Lanes, select
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import kernel

RECORD = SIGN = -(2**31)
LEAST_CLASS = -(2**30)  # payloads below this are records
NODE_WORDS = 2

# A record is a run of 32-bit words, of which a float64 takes two. All kinds start alike.
KIND, RECORD_FEATURE, OFFSET, MISSING_LEFT, HEAD_WORDS = range(5)
WIDE, MASKED, LISTED, HASHED, COMBINED = range(5)
THRESHOLD, REMAINDER, WIDE_WORDS = 4, 6, 7  # a value up to their sum goes left
MASK, MASKED_WORDS = 4, 5  # of the levels that go right
OTHERS_LEFT, N_LISTED, LISTED_LEVELS = 4, 5, 6  # the sorted levels go the other way than unlisted and unseen ones
SALT, CUT, HASHED_WORDS = 5, 6, 7  # after OTHERS_LEFT, which is for unseen levels
N_TERMS, TERMS, TERM_WORDS, COEFFICIENT = 6, 7, 3, 1  # after THRESHOLD. A term is a feature and a float64.

# In a mask, bit 31 stands for unseen levels and bit 30 for missing values.
MASK_LEVELS, MISSING_BIT, UNSEEN_BIT = 30, 30, 31
ZERO_KEY = 2**31  # the key of 0.0
HASH_RANGE = 2**24


class Links(Struct):
    """Where a link's parts lie, which depends on the number of features."""

    column_mask: int
    missing_bit: int  # as a number. It is the next above the column, so the two can index a second copy of keys.
    mask_bit: int
    offset_shift: int


def links_for(n_features: int) -> Links:
    bits = int(n_features).bit_length()
    return Links(column_mask=(1 << bits) - 1, missing_bit=1 << bits, mask_bit=2 << bits, offset_shift=bits + 2)


@kernel
def new_link(links: Links, feature: Any, missing_left: Any, offset: Any) -> int:
    """Of a split at a threshold. If it needs more than 32 bits, the split needs a record."""
    return (feature + 1) | missing_left * links.missing_bit | offset << links.offset_shift


@kernel
def feature_of(links: Links, link: Any) -> int:
    """-1 for a link of 0."""
    return (link & links.column_mask) - 1


@kernel
def offset_of(links: Links, link: int) -> int:
    return link >> links.offset_shift


@kernel
def link_at(nodes: Span[np.uint32], node: int) -> int:
    return nodes[NODE_WORDS * node]


@kernel
def split_at(nodes: Span[np.uint32], node: int) -> int:
    """The payload without a sign, as a threshold's key or a mask is read."""
    return nodes[NODE_WORDS * node + 1]


@kernel
def single_keys(bits: Lanes) -> Ints:
    """The keys of the float32 with these bits."""
    return bits ^ ((bits >> 31) | SIGN)


@kernel
def threshold_keys(values: Lanes) -> Ints:
    """Keys such that `x <= t` exactly if `key(x) <= key(t)` as unsigned integers, for any float32 t."""
    bits = single_bits(values + 0.0)
    return single_keys(bits) + select(from_single_bits(bits) < values, 1, 0)


@kernel
def hash_levels(codes: Any, salt: int) -> Ints:
    """A random order of levels, as keys of 24 bits."""
    mixed = (codes ^ salt) * 0x2C1B3C6D
    mixed = (mixed ^ (mixed >> 15 & 0x1FFFF)) * 0x297A2D39
    mixed = (mixed ^ (mixed >> 15 & 0x1FFFF)) * 0x2C1B3C6D
    return mixed >> 8 & (HASH_RANGE - 1)


class Trees(Struct):
    n_trees: int
    n_features: int
    width: int
    links: Links
    has_pure_leaves: int  # whether a leaf may name a class in place of values
    nodes: Span[np.uint32]
    node_starts: Span[np.int64]
    values: Span[np.float64]
    value_starts: Span[np.int64]
    records: Span[np.int32]
    record_starts: Span[np.int64]
    n_masked: int
    masked: Span[np.int32]  # the features with few enough levels for a mask


def trees_on(n_levels: np.ndarray, **fields: Any) -> Trees:
    """For features with these counts of levels."""
    masked = np.flatnonzero((n_levels > 0) & (n_levels <= MASK_LEVELS)).astype(np.int32)
    size = len(n_levels)
    return Trees(n_features=size, links=links_for(size), n_masked=len(masked), masked=masked, **fields)


def trees_of(forest: Forest) -> Trees:
    return trees_on(
        forest.n_levels,
        n_trees=forest.n_trees,
        width=forest.width,
        has_pure_leaves=len(forest.n_classes) == 1,
        nodes=forest.nodes.view(np.uint32),
        **{name: getattr(forest, name) for name in ("values", "records", *STARTS)},
    )


def without_pure_leaves(forest: Forest) -> Forest:
    """The same trees of one output, with a row of values for every leaf. A tree's first rows are the classes'."""
    if not forest.n_classes:
        return forest
    nodes, width, starts = forest.nodes.copy(), forest.width, forest.value_starts
    is_leaf = (nodes[:, 0] == 0) & (nodes[:, 1] >= LEAST_CLASS)
    payloads = nodes[is_leaf, 1]
    nodes[is_leaf, 1] = np.where(payloads < 0, -1 - payloads, payloads + width)
    values = np.insert(forest.values, starts[:-1].repeat(width), np.tile(np.eye(width), (forest.n_trees, 1)), axis=0)
    tables: dict[str, Any] = {"values": values, "impurities": np.zeros(len(values), np.uint8)}
    return dataclasses.replace(forest, nodes=nodes, value_starts=starts + width * np.arange(len(starts)), **tables)


@kernel
def payload_of(nodes: Span[np.uint32], node: int) -> int:
    """With its sign, as a leaf's or a record's is read."""
    return view(nodes, np.int32)[NODE_WORDS * node + 1]


@kernel
def is_record(nodes: Span[np.uint32], node: int) -> bool:
    return (link_at(nodes, node) == 0) & (payload_of(nodes, node) < LEAST_CLASS)


@kernel
def record_at(trees: Trees, tree: int, node: int) -> Span[np.int32]:
    return trees.records + (trees.record_starts[tree] + payload_of(trees.nodes, node) - RECORD)


@kernel
def features_read(record: Span[np.int32]) -> tuple[Span[np.int32], int]:
    """Where a record's features start, `TERM_WORDS` apart, and how many they are."""
    if record[KIND] == COMBINED:
        return record + TERMS, record[N_TERMS]
    return record + RECORD_FEATURE, 1


@kernel
def left_offset(trees: Trees, tree: int, node: int) -> int:
    """How far after a node its left child lies. 0 for a leaf."""
    if is_record(trees.nodes, node):
        return record_at(trees, tree, node)[OFFSET]
    return offset_of(trees.links, link_at(trees.nodes, node))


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
