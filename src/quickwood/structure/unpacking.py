"""Spells out how a forest's nodes hang together, what each split tests, and what each leaf holds."""

from typing import Any

import numpy as np
from scipy import sparse

from quickwood.forest.nodes import (
    COMBINED,
    KIND,
    MASKED,
    MISSING_LEFT,
    RECORD,
    RECORD_FEATURE,
    REMAINDER,
    SIGN,
    THRESHOLD,
    WIDE,
    Trees,
    feature_of,
    is_record,
    leaf_outputs,
    leaf_value,
    left_offset,
    link_at,
    payload_of,
    record_at,
)
from quickwood.native.floats import from_single_bits
from quickwood.native.lanes import first_lane, ints, select, smaller
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import kernel, routine

UNDEFINED = -2  # a leaf's feature and threshold, as in scikit-learn
NO_FORM = -1


class _Links(Struct):
    trees: Trees
    left: Span[np.int64]
    parents: Span[np.int64]
    depths: Span[np.int64]


@routine
def _unpack_links(job: _Links) -> int:
    trees, left, parents, depths = job.trees, job.left, job.parents, job.depths
    spare = trees.node_starts[trees.n_trees]  # stands for a leaf's children, to save a branch
    for tree in range(trees.n_trees):
        parents[trees.node_starts[tree]], depths[trees.node_starts[tree]] = -1, 0
        for node in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            offset = left_offset(trees, tree, node)
            left[node], child = select(offset > 0, node + offset, -1), select(offset > 0, node + offset, spare)
            parents[child] = parents[child + 1] = node
            depths[child] = depths[child + 1] = depths[node] + 1
    return 0


def unpack_links(trees: Trees, size: int) -> dict[str, np.ndarray]:
    arrays = {name: np.empty(size + 2, np.int64) for name in ("left", "parents", "depths")}
    _unpack_links(_Links(trees=trees, **arrays))
    return {name: array[:size] for name, array in arrays.items()}


class _Tests(Struct):
    trees: Trees
    features: Span[np.int64]
    forms: Span[np.int8]
    missing_left: Span[np.uint8]
    thresholds: Span[np.float64]
    remainders: Span[np.int32]
    records: Span[np.int64]


@kernel
def _unpack_record(job: _Tests, tree: int, node: int) -> None:
    record = record_at(job.trees, tree, node)
    job.features[node], job.forms[node] = record[RECORD_FEATURE], record[KIND]
    job.missing_left[node], job.thresholds[node] = record[MISSING_LEFT], np.nan
    job.records[node] = job.trees.record_starts[tree] + payload_of(job.trees.nodes, node) - RECORD
    if record[KIND] == WIDE or record[KIND] == COMBINED:
        job.thresholds[node] = view(record + THRESHOLD, np.float64)[0]
    if record[KIND] == WIDE:
        job.remainders[node] = record[REMAINDER]


@kernel
def _unpack_link(job: _Tests, node: int) -> None:
    link, key, links = link_at(job.trees.nodes, node), payload_of(job.trees.nodes, node), job.trees.links
    is_leaf, is_mask = link == 0, link & links.mask_bit != 0
    threshold = first_lane(from_single_bits(ints(key ^ ((~key >> 31) | SIGN))))  # undoes `threshold_keys`
    job.features[node] = select(is_leaf, UNDEFINED, feature_of(job.trees.links, link))
    job.forms[node] = select(is_leaf, NO_FORM, select(is_mask, MASKED, WIDE))
    job.missing_left[node] = link & links.missing_bit != 0
    job.thresholds[node] = select(is_leaf, UNDEFINED, select(is_mask, np.nan, threshold))
    job.remainders[node], job.records[node] = 0, -1


@routine
def _unpack_tests(job: _Tests) -> int:
    trees = job.trees
    for tree in range(trees.n_trees):
        for node in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            _unpack_link(job, node)
            if is_record(trees.nodes, node):
                _unpack_record(job, tree, node)
    return 0


def unpack_tests(trees: Trees, size: int) -> dict[str, np.ndarray]:
    arrays = {name: np.empty(size, dtype) for name, (dtype,) in _Tests.dtypes.items()}
    _unpack_tests(_Tests(trees=trees, **arrays))
    return arrays


class _LeafValues(Struct):
    trees: Trees
    room: int  # for values. One spare place follows, and takes those that do not fit.
    starts: Span[np.int64]
    columns: Span[np.int64]
    values: Span[np.float64]


@routine
def _unpack_leaf_values(job: _LeafValues) -> int:
    """Returns how many are not 0."""
    trees, size = job.trees, 0
    for tree in range(trees.n_trees):
        for node in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            if not left_offset(trees, tree, node):
                first, end = leaf_outputs(trees, node)
                for output in range(first, end):
                    value, place = leaf_value(trees, tree, node, output), smaller(size, job.room)
                    job.columns[place], job.values[place] = output, value
                    size += value != 0
            job.starts[node + 1] = size
    return size


def unpack_leaf_values(trees: Trees, size: int) -> Any:
    starts, room, needed = np.zeros(size + 1, np.int64), -1, size
    while needed > room:
        room, columns, values = needed, np.empty(needed + 1, np.int64), np.empty(needed + 1)
        needed = _unpack_leaf_values(_LeafValues(trees=trees, room=room, starts=starts, columns=columns, values=values))
    return sparse.csr_array((values[:needed], columns[:needed], starts), (size, trees.width))
