"""Works out what inner nodes hold from their leaves, and adds up numbers by subtree or by feature.

Children come after their parent, so one pass backwards meets them first.
"""

import math
from collections.abc import Iterator

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.nodes import (
    TERM_WORDS,
    Trees,
    feature_of,
    features_read,
    is_record,
    leaf_outputs,
    leaf_value,
    left_offset,
    link_at,
    record_at,
)
from quickwood.native.lanes import larger, smaller
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import Flag, kernel, routine, variant_of

_DIVERGENCE = Flag("divergence")


class _Statistics(Struct):
    trees: Trees
    leaf_weights: Span[np.float64]
    unit: float  # of a gain
    first: int  # the first column of this block of values
    width: int  # of the block
    weights: Span[np.float64]
    values: Span[np.float64]  # (nodes, width), zeros to begin with
    gains: Span[np.float64]  # until the last block, the sum of distances so far


@kernel
def _divergence(child: float, parent: float) -> float:
    return child * math.log(child / parent) if child > 0 and parent > 0 else 0.0


@kernel
def _merge_children(job: _Statistics, node: int, left: int) -> None:
    """A split gains the weighted distance of its children's values from its own."""
    width, left_weight, right_weight = job.width, job.weights[left], job.weights[left + 1]
    job.weights[node] = weight = left_weight + right_weight
    left_share, right_share, gain = left_weight / weight, right_weight / weight, job.gains[node] if job.first else 0.0
    values, children = job.values + node * width, job.values + left * width
    for output in range(width):
        first, second = children[output], children[width + output]
        values[output] = mean = first * left_share + second * right_share
        if _DIVERGENCE:
            gain += _divergence(first, mean) * left_weight + _divergence(second, mean) * right_weight
        else:
            gain += (first - second) * (first - second)
    if job.first + width == job.trees.width:
        gain = larger(0.0, gain if _DIVERGENCE else gain * left_share * right_weight) * job.unit
    job.gains[node] = gain


@routine
def _derive_statistics(job: _Statistics) -> int:
    trees = job.trees
    n_leaves = (trees.node_starts[trees.n_trees] + trees.n_trees) >> 1
    for tree in range(trees.n_trees - 1, -1, -1):
        for node in range(trees.node_starts[tree + 1] - 1, trees.node_starts[tree] - 1, -1):
            offset = left_offset(trees, tree, node)
            if offset:
                _merge_children(job, node, node + offset)
                continue
            n_leaves -= 1
            job.weights[node], job.gains[node] = job.leaf_weights[n_leaves], 0.0
            first, end = leaf_outputs(trees, node)
            for output in range(larger(first, job.first), smaller(end, job.first + job.width)):
                job.values[node * job.width + output - job.first] = leaf_value(trees, tree, node, output)
    return 0


def derive_statistics(forest: Forest, trees: Trees, step: int) -> Iterator[tuple[int, dict[str, np.ndarray]]]:
    """Each node's weight, its rows' mean values, and its split's gain. Absolute error has other values and gains.

    The values come in blocks of `step` columns, each after the number of its first. The last completes the gains.
    """
    size, unit = len(forest.nodes), 1 / forest.n_outputs / (math.log(2) if forest.criterion == "entropy" else 1)
    arrays = {"weights": np.empty(size), "gains": np.empty(size)}
    job = _Statistics(trees=trees, leaf_weights=forest.leaf_weights.astype(np.float64), unit=unit, **arrays)
    for first in range(0, forest.width, step):
        values = np.zeros((size, min(step, forest.width - first)))
        job.fill(first=first, width=values.shape[1], values=values)
        _derive_statistics(job, variant_of({_DIVERGENCE: forest.criterion in ("entropy", "poisson")}))
        yield first, arrays | {"values": values}


class Summing(Struct):
    trees: Trees
    width: int
    table: Span[np.float64]  # (nodes, width)
    sums: Span[np.float64]  # (trees, 1 + features). The first is a spare, for the leaves.


@routine
def sum_upwards(job: Summing) -> int:
    trees, table, width = job.trees, job.table, job.width
    for tree in range(trees.n_trees):
        for node in range(trees.node_starts[tree + 1] - 1, trees.node_starts[tree] - 1, -1):
            offset = left_offset(trees, tree, node)
            own, left = table + node * width, table + (node + offset) * width
            for at in range(width if offset else 0):
                own[at] += left[at] + left[width + at]
    return 0


@routine
def sum_by_feature(job: Summing) -> int:
    trees = job.trees
    for tree in range(trees.n_trees):
        sums = job.sums + (tree * (1 + trees.n_features) + 1)
        for node in range(trees.node_starts[tree], trees.node_starts[tree + 1]):
            if is_record(trees.nodes, node):
                features, n_features = features_read(record_at(trees, tree, node))
                for term in range(n_features):
                    sums[features[TERM_WORDS * term]] += job.table[node] / n_features
            else:
                sums[feature_of(trees.links, link_at(trees.nodes, node))] += job.table[node]
    return 0
