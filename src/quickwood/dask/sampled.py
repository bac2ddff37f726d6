"""For data too large for a worker: bring each tree's sample together, from all the partitions.

The client holds y, and draws each tree's rows exactly as a local fit would. Trees grow in waves. A wave
reads every partition once, and cuts from it a piece for each thread of the cluster, with the rows that the
thread's trees drew. The thread joins its pieces, and grows each tree on its own rows alone.
"""

import itertools
import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask import delayed

from quickwood.dask.blocks import joined, take
from quickwood.dask.cluster import Cluster, SameVersion
from quickwood.dask.out_of_bag import PartitionedOutOfBag
from quickwood.dask.survey import Survey
from quickwood.data.schema import Schema
from quickwood.fitted.fingerprint import hash_rows
from quickwood.forest import Forest, join, narrowest
from quickwood.forest.sampling import Sampler, Sampling
from quickwood.grow.batches import grow_forest
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem, Settings
from quickwood.predict.out_of_bag import OutOfBag


@dataclass(frozen=True)
class Group:
    """Trees that one task grows. Rows are counted among those that any of them drew."""

    seeds: np.ndarray
    rows: list[np.ndarray]  # for each tree
    counts: list[np.ndarray]  # how often it drew each of them
    targets: np.ndarray
    weights: np.ndarray | None
    n_classes: tuple[int, ...]
    settings: Settings


class SampledBackend:
    """`problem.matrix` only stands in for X, which is in the survey's blocks."""

    def __init__(
        self, cluster: Cluster, survey: Survey, schema: Schema, problem: Problem, settings: Settings, n_threads: int
    ) -> None:
        assert problem.sampling is not None
        self.cluster, self.survey, self.schema, self.n_threads = cluster, survey, schema, n_threads
        self.problem, self.settings, self.sampling = problem, settings, problem.sampling

    def new_out_of_bag(self) -> OutOfBag:
        width = sum(self.problem.n_classes) or self.problem.targets.shape[1]
        return PartitionedOutOfBag(self.cluster, self.survey, self.schema, self.problem.matrix, width)

    def hash_rows(self, used: np.ndarray) -> np.ndarray:
        shared, blocks = delayed((self.schema, used), traverse=False), self.survey.checked_blocks()
        return np.concatenate(self.cluster.gather([delayed(SameVersion(_hash))(block, shared) for block in blocks]))

    def grow(self, seeds: np.ndarray, progress: Callable[[int], None]) -> Forest:
        footprint, n_threads = self.survey.footprint(self.problem.targets.shape[1]), self.cluster.n_threads
        most_trees = footprint.most_trees(self.cluster.room_per_thread, self.sampling.mean_rows)
        forests: list[Any] = []
        for wave in np.array_split(seeds, math.ceil(len(seeds) / (most_trees * n_threads))):
            forests += self.cluster.gather(self._tasks(np.array_split(wave, min(len(wave), n_threads))))
            progress(len(wave))
        return join(forests, self.n_threads)

    def _tasks(self, batches: list[np.ndarray]) -> list[Any]:
        starts, groups, cuts = self.survey.starts, [], []
        for seeds in batches:
            rows, group = self._draw(seeds)
            bounds = itertools.pairwise(np.searchsorted(rows, starts))
            cuts.append([narrowest(rows[first:end] - starts[at]) for at, (first, end) in enumerate(bounds)])
            groups.append(delayed(group, traverse=False))
        pieces = [
            delayed(_cut)(block, [own[at] for own in cuts]) for at, block in enumerate(self.survey.checked_blocks())
        ]
        schema = delayed(self.schema, traverse=False)
        return [
            delayed(SameVersion(_grow_group))(group, schema, *(delayed(operator.getitem)(own, at) for own in pieces))
            for at, group in enumerate(groups)
        ]

    def _draw(self, seeds: np.ndarray) -> tuple[np.ndarray, Group]:
        """The rows that any of these trees drew, in order, and the group."""
        drawn, counts, problem = [], [], self.problem
        has_weight = True if problem.weights is None else problem.weights > 0
        for seed in seeds.tolist():
            of_each_row = self.sampling.counts(seed)
            drawn.append(np.flatnonzero((of_each_row > 0) & has_weight))
            counts.append(narrowest(of_each_row[drawn[-1]]))
        rows, places = np.unique(np.concatenate(drawn), return_inverse=True)
        by_tree = np.split(narrowest(places), np.cumsum([len(own) for own in drawn[:-1]], dtype=np.int64))
        weights = None if problem.weights is None else problem.weights[rows]
        return rows, Group(seeds, by_tree, counts, problem.targets[rows], weights, problem.n_classes, self.settings)


def _hash(block: Any, shared: tuple[Schema, np.ndarray]) -> np.ndarray:
    return hash_rows(shared[0].encode(block), shared[1], n_threads=1)


def _cut(block: Any, wanted: list[np.ndarray]) -> list[Any]:
    return [take(block, rows) for rows in wanted]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Drawn(Sampling):
    """A sample that has been drawn already."""

    times: np.ndarray
    is_random = False

    def sampler(self) -> Sampler:
        return Sampler(counts=self.times.astype(np.int32))


def _grow_group(group: Group, schema: Schema, *pieces: Any) -> Forest:
    sample = joined(list(pieces))
    return join([_grow_tree(group, tree, schema, sample) for tree in range(len(group.seeds))])


def _grow_tree(group: Group, tree: int, schema: Schema, sample: Any) -> Forest:
    # Ranked alone, so that no tree depends on which others share its group, or on the number of workers.
    rows, counts = group.rows[tree], group.counts[tree]
    matrix, drawn = schema.encode(take(sample, rows)), _Drawn(len(rows), int(counts.sum()), times=counts)
    weights = None if group.weights is None else group.weights[rows]
    problem = Problem(matrix, schema.n_levels, group.targets[rows], group.n_classes, weights, drawn)
    return grow_forest(Prepared(problem, group.settings, n_threads=1), group.seeds[tree : tree + 1], n_threads=1)
