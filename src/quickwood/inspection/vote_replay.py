"""Replays the out-of-bag vote a tree at a time, and notes the errors of each tree and of the forest so far."""

from typing import Any

import numpy as np

from quickwood.forest.nodes import Trees, leaf_outputs, leaf_value, trees_of
from quickwood.inspection.held_out import IN_BAG, HeldOut
from quickwood.native.lanes import select
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine

WEIGHT, LOSS, MARGIN, SQUARED_MARGIN, TREE_FIELDS = range(5)


class _Replay(Struct):
    trees: Trees
    leaves: Span[np.int32]  # (trees, rows)
    n_rows: int
    n_outputs: int
    is_classifier: int
    output_ends: Span[np.int64]
    targets: Span[np.float64]
    weights: Span[np.float64]
    n_groups: int
    groups: Span[np.int64]  # of each row: its class, if errors are told apart by class
    has_rivals: int
    rivals: Span[np.int64]  # for each row, the class against which its margin is taken
    vote: Span[np.float64]  # one tree's, for one row. All zero between uses.
    # By row, so far:
    sums: Span[np.float64]
    n_votes: Span[np.float64]
    losses: Span[np.float64]
    # By tree:
    own: Span[np.float64]  # (trees, TREE_FIELDS), summed over the tree's rows
    totals: Span[np.float64]  # (trees, groups): the losses so far
    counts: Span[np.float64]  # the weight of the rows that have had a vote
    n_voted: Span[np.int64]


@kernel
def _loss(job: _Replay, row: int, sums: Span[np.float64], n_votes: float) -> float:
    """The squared error, or whether the leading class is wrong, averaged over the outputs."""
    loss, first = 0.0, 0
    for output in range(job.n_outputs):
        target, leader, most = job.targets[row * job.n_outputs + output], first, sums[first] / n_votes
        for at in range(first + 1, job.output_ends[output]):
            share = sums[at] / n_votes
            leader, most = select(share > most, at, leader), select(share > most, share, most)
        loss += np.float64(leader != target) if job.is_classifier else (most - target) * (most - target)
        first = job.output_ends[output]
    return loss / job.n_outputs


@kernel
def _cast_vote(job: _Replay, tree: int, row: int, leaf: int) -> None:
    own, sums, vote = job.own + tree * TREE_FIELDS, job.sums + row * job.trees.width, job.vote
    first, end = leaf_outputs(job.trees, leaf)
    for at in range(first, end):
        vote[at] = leaf_value(job.trees, tree, leaf, at)
        sums[at] += vote[at]
    job.n_votes[row] += 1
    weight = job.weights[row]
    job.losses[row] = weight * _loss(job, row, sums, job.n_votes[row])
    own[WEIGHT], own[LOSS] = own[WEIGHT] + weight, own[LOSS] + weight * _loss(job, row, vote, 1.0)
    if job.has_rivals:
        margin = vote[job.groups[row]] - vote[job.rivals[row]]
        own[MARGIN], own[SQUARED_MARGIN] = own[MARGIN] + weight * margin, own[SQUARED_MARGIN] + weight * margin * margin
    for at in range(first, end):
        vote[at] = 0.0


@routine
def _replay(job: _Replay) -> int:
    for tree in range(job.trees.n_trees):
        leaves, totals, counts = job.leaves + tree * job.n_rows, job.totals + tree * job.n_groups, job.counts
        for row in range(job.n_rows):
            if leaves[row] != IN_BAG:
                _cast_vote(job, tree, row, job.trees.node_starts[tree] + leaves[row])
            totals[job.groups[row]] += job.losses[row]
            counts[tree * job.n_groups + job.groups[row]] += select(job.n_votes[row] > 0, job.weights[row], 0.0)
            job.n_voted[tree] += job.n_votes[row] > 0
    return 0


class Replay:
    """The arrays of `_Replay`, once every tree has voted."""

    def __init__(self, data: HeldOut, hard_votes: bool, progress: bool | None, rivals: Any = None) -> None:
        forest, by_class = data.forest, len(data.forest.n_classes) == 1
        n_groups = forest.width if by_class else 1
        self.sums, self.n_votes = np.zeros((data.n_rows, forest.width)), np.zeros(data.n_rows)
        self.totals, self.counts = np.zeros((2, forest.n_trees, n_groups))
        self.own, self.n_voted = np.zeros((forest.n_trees, TREE_FIELDS)), np.zeros(forest.n_trees, np.int64)
        job = _Replay(
            n_rows=data.n_rows,
            n_outputs=data.n_outputs,
            is_classifier=bool(forest.n_classes),
            output_ends=np.cumsum(forest.output_sizes, dtype=np.int64),
            targets=np.ascontiguousarray(data.targets, np.float64),
            weights=data.weights,
            n_groups=n_groups,
            groups=data.targets[:, 0].astype(np.int64) if by_class else np.zeros(data.n_rows, np.int64),
            vote=np.zeros(forest.width),
            sums=self.sums,
            n_votes=self.n_votes,
            losses=np.zeros(data.n_rows),
        )
        if rivals is not None:
            job.fill(has_rivals=True, rivals=rivals.astype(np.int64))
        for first, batch, leaves in data.leaves(progress):
            job.fill(trees=trees_of(batch.with_hard_votes() if hard_votes else batch), leaves=leaves)
            job.fill(own=self.own[first:], totals=self.totals[first:], counts=self.counts[first:])
            job.fill(n_voted=self.n_voted[first:])
            _replay(job)
