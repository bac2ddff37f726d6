"""Which rows lie in each leaf. Quantiles, forest weights and proximities all start from it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from quickwood.data.matrix import Matrix
from quickwood.forest import Forest
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine
from quickwood.predict.predictor import Predictor
from quickwood.support.parallel import Tasks, run_workers

_MOST_PAIRS = 1 << 20
_LEAST_TREES = 8
_LEAST_WEIGHT = 1e-280  # as a share of the largest, so that a leaf's weight has a finite reciprocal


@dataclass(frozen=True, eq=False)
class LeafIndex:
    """A row is known by its rank: its place among the rows of positive weight, in order of target."""

    rows: np.ndarray  # int32, for each rank: the number of the training row
    targets: np.ndarray  # float64, for each rank
    weights: np.ndarray  # float64, for each rank. Empty if the rows weigh the same, and so is `running`.
    ranks: np.ndarray  # int32, (trees, ranks): each tree's rows, in order of leaf and then of rank
    running: np.ndarray  # float64, like `ranks`: the weight of the leaf's rows up to and including this one
    ends: np.ndarray  # int32, for each node: where its rows end in its tree's `ranks`. Only leaves have rows.

    def check(self, forest: Forest, n_rows: int) -> None:
        """Raise if a kernel could follow these arrays out of bounds."""
        size = self.rows.size
        weighed = size if self.weights.size else 0
        layout = [
            (self.rows, np.int32, (size,), n_rows - 1),
            (self.targets, np.float64, (size,), None),
            (self.weights, np.float64, (weighed,), np.inf),
            (self.ranks, np.int32, (forest.n_trees, size), size - 1),
            (self.running, np.float64, (forest.n_trees, weighed), np.inf),
            (self.ends, np.int32, (len(forest.nodes),), size),
        ]
        for array, dtype, shape, most in layout:
            fits = size and array.dtype == dtype and array.shape == shape
            if not (fits and (most is None or 0 <= array.min(initial=0) <= array.max(initial=0) <= most)):
                raise ValueError("The leaves' training rows do not match the trees.")
        falls = np.flatnonzero(self.ends[1:] < self.ends[:-1]) + 1
        if not np.isin(falls, forest.node_starts).all() or (self.ends[forest.node_starts[1:] - 1] != size).any():
            raise ValueError("The leaves' training rows are out of order.")

    def of_trees(self, numbers: list[int], node_starts: np.ndarray) -> "LeafIndex":
        """The members of some of the trees."""
        ends = np.concatenate([self.ends[node_starts[tree] : node_starts[tree + 1]] for tree in numbers])
        return LeafIndex(self.rows, self.targets, self.weights, self.ranks[numbers], self.running[numbers], ends)

    def forest_weights(self, leaves: np.ndarray, node_starts: np.ndarray, n_rows: int) -> Any:
        """For rows with these leaves, a sparse (rows, training rows) matrix whose rows add up to 1.

        Each tree divides an equal mass among the training rows in the leaf, by their weights.
        """
        n_trees, n_ranks = self.ranks.shape
        starts = np.append(0, self.ends + (np.arange(n_trees) * n_ranks).repeat(np.diff(node_starts)))
        weights = self.weights[self.ranks] if len(self.weights) else np.ones(self.ranks.shape)
        members = sparse.csr_array((weights.ravel(), self.rows[self.ranks].ravel(), starts), (len(self.ends), n_rows))
        nodes, sizes = (leaves + node_starts[:-1]).ravel(), members.sum(axis=1)
        shares = 1 / np.where(sizes > 0, sizes * n_trees, np.inf)[nodes]
        return (
            sparse.csr_array((shares, nodes, np.arange(0, len(nodes) + 1, n_trees)), (len(leaves), len(sizes)))
            @ members
        )

    def leaves(self, tree: int, node_starts: np.ndarray) -> np.ndarray:
        """For each rank, its leaf in this tree."""
        ends, leaves = self.ends[node_starts[tree] : node_starts[tree + 1]], np.full(len(self.rows), -1, np.int32)
        leaves[self.ranks[tree]] = np.arange(len(ends), dtype=np.int32).repeat(np.diff(ends, prepend=0))
        return leaves


class _Grouping(Struct):
    n_ranks: int
    n_nodes: int
    rows: Span[np.int32]
    reached: Span[np.int64]  # for each training row, its leaf in this tree
    stride: int
    leaves: Span[np.int32]  # the same for each rank
    is_weighted: int
    weights: Span[np.float64]
    ranks: Span[np.int32]
    running: Span[np.float64]
    sizes: Span[np.int32]
    ends: Span[np.int32]


@kernel
def sort_by_leaf(
    leaves: Span[np.int32], n_rows: int, n_nodes: int, sizes: Span[np.int32], ends: Span[np.int32], rows: Span[np.int32]
) -> None:
    """A stable counting sort into `rows`. `sizes` starts as zeros, and ends as minus each leaf's size.

    Leaves come in order of node. If `n_nodes` is 0 they come as they are met, and other nodes cost nothing.
    """
    start = 0
    for row in range(n_rows):
        sizes[leaves[row]] += 1
    for at in range(n_nodes or n_rows):
        leaf = at if n_nodes else leaves[at]
        if sizes[leaf] >= 0:
            ends[leaf], start, sizes[leaf] = start, start + sizes[leaf], -sizes[leaf]
    for row in range(n_rows):
        rows[ends[leaves[row]]] = row
        ends[leaves[row]] += 1


@routine
def _group_by_leaf(job: _Grouping) -> int:
    """The sort is stable, so each leaf's rows stay in order of target."""
    leaves, ranks = job.leaves, job.ranks
    for rank in range(job.n_ranks):
        leaves[rank] = job.reached[job.rows[rank] * job.stride]
    sort_by_leaf(leaves, job.n_ranks, job.n_nodes, job.sizes, job.ends, ranks)
    previous, weight = -1, 0.0
    for at in range(job.n_ranks if job.is_weighted else 0):
        leaf = leaves[ranks[at]]
        weight = job.weights[ranks[at]] + (weight if leaf == previous else 0.0)
        job.running[at], previous = weight, leaf
    return 0


def find_members(
    forest: Forest, matrix: Matrix, targets: np.ndarray, sample_weight: np.ndarray | None, n_threads: int
) -> LeafIndex:
    """Drop every training row down every tree, whether or not the tree drew it, as Meinshausen does."""
    rows, weights = np.argsort(targets, kind="stable").astype(np.int32), np.empty(0)
    if sample_weight is not None:
        rows = rows[sample_weight[rows] > 0]
        if np.ptp(sample_weight[rows]) > 0:
            weights = np.maximum(sample_weight[rows] / sample_weight.max(), _LEAST_WEIGHT)
    ranks, running = np.empty((forest.n_trees, len(rows)), np.int32), np.empty((forest.n_trees, len(weights)))
    members = LeafIndex(rows, targets[rows], weights, ranks, running, np.zeros(len(forest.nodes), np.int32))
    step = max(_LEAST_TREES, _MOST_PAIRS // len(targets))
    for first in range(0, forest.n_trees, step):
        reached = Predictor(forest.trees(first, min(first + step, forest.n_trees))).leaves(matrix, n_threads)
        _group_trees(members, forest.node_starts, first, reached, n_threads)
    return members


def _group_trees(members: LeafIndex, node_starts: np.ndarray, first: int, reached: np.ndarray, n_threads: int) -> None:
    def worker(tasks: Tasks) -> None:
        job = _Grouping(n_ranks=len(members.rows), rows=members.rows, leaves=np.empty_like(members.rows))
        job.fill(stride=reached.shape[1], is_weighted=len(members.weights), weights=members.weights)
        for number in tasks:
            tree = first + number
            ends = members.ends[node_starts[tree] : node_starts[tree + 1]]
            job.fill(n_nodes=len(ends), reached=(reached, number), sizes=np.zeros_like(ends), ends=ends)
            job.fill(ranks=members.ranks[tree], running=members.running[tree])
            _group_by_leaf(job)

    run_workers(worker, reached.shape[1], n_threads if len(reached) > 1 << 13 else 1)
