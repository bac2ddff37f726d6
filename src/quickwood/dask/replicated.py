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
from quickwood.grow.prepared import Prepared, Variation
from quickwood.grow.problem import Problem, Settings
from quickwood.predict.workspace import NEVER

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

    def grow(self, seeds: np.ndarray, progress: Callable[[int], None], variation: Variation | None = None) -> Forest:
        n_for_size = math.ceil(len(seeds) * self.prepared.most_entries / _MOST_BATCH_ROWS)
        n_for_threads = self.cluster.n_threads * (1 if variation else _BATCHES_PER_THREAD)  # each prepares it anew
        batches = [(own, variation) for own in np.array_split(seeds, min(len(seeds), max(n_for_size, n_for_threads)))]
        return join(self.map(_grow_trees, batches, lambda forest: progress(forest.n_trees)), self.n_threads)

    def map(self, function: Callable[..., Any], items: list[Any], report: Callable[[Any], Any] = id) -> list[Any]:
        """`report` is given each result as it comes."""
        results: list[Any] = [None] * len(items)
        # Dask runs a dead worker's tasks again, but it cannot remake data whose last copy died with it.
        for sends_left in reversed(range(_MOST_SENDS)):
            try:
                self._run_missing(function, items, results, report)
                break
            except (CancelledError, OSError) as error:
                self.cluster, self.copies = checked_cluster(self.cluster.client), None
                if not sends_left:
                    raise RuntimeError(f"Workers lost the data {_MOST_SENDS} times. See their logs.") from error
        return results

    def _run_missing(self, function: Callable[..., Any], items: list[Any], results: list[Any], report: Any) -> None:
        if self.copies is None:
            self.copies, self.keepers = self.cluster.send(self.prepared)
        missing = [number for number, result in enumerate(results) if result is None]
        tasks = self.cluster.spread(_grow_on_worker, self.copies, [_Job(function, items[number]) for number in missing])
        try:
            for at, result in self.cluster.results(tasks):
                results[missing[at]] = result
                report(result)
        except BaseException:
            self.keepers.clear()  # a traceback that is kept must not keep the copies
            raise


class _Job:
    """Dask would look inside a tuple or a dataclass."""

    def __init__(self, function: Callable[..., Any], item: Any) -> None:
        self.function, self.item = function, item


def _grow_on_worker(prepared: Prepared, job: _Job) -> Any:
    return job.function(prepared, job.item, NEVER)


def _grow_trees(prepared: Prepared, batch: tuple[np.ndarray, Variation | None], _: np.ndarray) -> Forest:
    return grow_forest(prepared.varied(batch[1]), batch[0], n_threads=1)  # a task owns one of the worker's threads
