"""For data that fit on a worker: rank once, give each worker a copy, and spread the trees."""

import math
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from quickwood.dask.cluster import Cluster, checked_cluster
from quickwood.estimators.backends import ThreadBackend
from quickwood.forest import Forest, join
from quickwood.grow.batches import grow_forest
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem, Settings

_BATCHES_PER_THREAD = 32  # so that the last batch, or one that is lost, is a small part of the fit
_MOST_BATCH_ROWS = 1 << 22  # rows times trees: some seconds of work, and a modest result
_MOST_SENDS = 4


class ReplicatedBackend(ThreadBackend):
    """Ranks and out-of-bag sums are the client's work, exactly as in a local fit."""

    def __init__(self, cluster: Cluster, problem: Problem, settings: Settings, n_threads: int) -> None:
        super().__init__(problem, settings, n_threads)
        self.cluster = cluster
        self.copies: Any = None
        self.keepers: list[Any] = []

    def grow(self, seeds: np.ndarray, progress: Callable[[int], None]) -> Forest:
        n_for_size = math.ceil(len(seeds) * self.prepared.most_entries / _MOST_BATCH_ROWS)
        batches = np.array_split(seeds, min(len(seeds), max(n_for_size, _BATCHES_PER_THREAD * self.cluster.n_threads)))
        grown: list[Any] = [None] * len(batches)
        # Dask runs a dead worker's tasks again, but it cannot remake data whose last copy died with it.
        for sends_left in reversed(range(_MOST_SENDS)):
            try:
                self._grow_missing(batches, grown, progress)
                break
            except (CancelledError, OSError) as error:
                self.cluster, self.copies = checked_cluster(self.cluster.client), None
                if not sends_left:
                    raise RuntimeError(f"Workers lost the data {_MOST_SENDS} times. See their logs.") from error
        return join(grown, self.n_threads)

    def _grow_missing(self, batches: list[np.ndarray], grown: list[Any], progress: Callable[[int], None]) -> None:
        if self.copies is None:
            self.copies, self.keepers = self.cluster.send(self.prepared)
        missing = [number for number, forest in enumerate(grown) if forest is None]
        tasks = self.cluster.spread(_grow_trees, self.copies, [batches[number] for number in missing])
        try:
            for at, forest in self.cluster.results(tasks):
                grown[missing[at]] = forest
                progress(forest.n_trees)
        except BaseException:
            self.keepers.clear()  # a traceback that is kept must not keep the copies
            raise


def _grow_trees(prepared: Prepared, seeds: np.ndarray) -> Forest:
    return grow_forest(prepared, seeds, n_threads=1)  # a task owns one of the worker's threads
