"""A tree's *spine* is the path of a row of zeros. On sparse data it is hundreds of nodes long.

A sparse row leaves it only at a split on one of its few stored features. With the spines' nodes listed
by feature, the row's walk can start where it leaves.
"""

from typing import Any

import numpy as np

from quickwood.forest.nodes import ZERO_KEY, Trees, feature_of, link_at, offset_of, split_at
from quickwood.native.lanes import select, smaller
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine
from quickwood.predict.state import Spines, Walk


class _Trace(Struct):
    trees: Trees
    ends: Span[np.int64]
    nodes: Span[np.int64]


@routine
def _trace(job: _Trace) -> int:
    """List the nodes of all the spines, and return how many there are. A record ends a spine."""
    nodes, n_listed = job.trees.nodes, 0
    for tree in range(job.trees.n_trees):
        at = job.trees.node_starts[tree]
        while link_at(nodes, at):
            job.nodes[n_listed] = at
            n_listed += 1
            at += (offset_of(job.trees.links, link_at(nodes, at))) + (split_at(nodes, at) < ZERO_KEY)
        job.ends[tree] = at
    return n_listed


def spines_of(trees: Trees) -> Spines:
    links, ends = trees.held["nodes"][:, 0], np.empty(trees.n_trees, np.int64)
    nodes = np.empty(len(links) // 2, np.int64)
    nodes = nodes[: _trace(_Trace(trees=trees, ends=ends, nodes=nodes))]
    features: Any = feature_of(trees.links, links[nodes].astype(np.int64))
    order = np.argsort(features)
    return Spines(
        ends=ends,
        starts=np.searchsorted(features[order], np.arange(trees.n_features + 1)).astype(np.int64),
        nodes=nodes[order],
        trees=np.searchsorted(trees.held["node_starts"], nodes[order], side="right").astype(np.int64) - 1,
    )


@kernel
def find_exits(walk: Walk) -> None:
    """For each row of the block and each tree, the node at which the row leaves the spine."""
    spines, cells, nodes, n_trees = walk.spines, walk.cells, walk.trees.nodes, walk.trees.n_trees
    for row in range(walk.block, walk.block_end):
        exits, keys = walk.exits + (row - walk.block) * n_trees, walk.keys + (row - walk.block)
        for tree in range(n_trees):
            exits[tree] = spines.ends[tree]
        for stored in range(cells.row_starts[row], cells.row_starts[row + 1]):
            for at in range(spines.starts[cells.columns[stored]], spines.starts[cells.columns[stored] + 1]):
                node, tree = spines.nodes[at], spines.trees[at]
                key, threshold = (
                    keys[(link_at(nodes, node) & walk.column_mask) * walk.column_stride],
                    split_at(nodes, node),
                )
                leaves = (threshold < key) != (threshold < ZERO_KEY)
                exits[tree] = select(leaves, smaller(exits[tree], node), exits[tree])
