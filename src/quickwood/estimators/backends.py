"""Where a forest's trees grow: on this machine's threads, unless `quickwood.dask` brings a grower of its own."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from quickwood.fitted.fingerprint import hash_rows
from quickwood.forest import Forest
from quickwood.grow.batches import grow_forest
from quickwood.grow.prepared import Prepared, Variation
from quickwood.grow.problem import Problem, Settings
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.support.parallel import Tasks, run_workers


class Backend(Protocol):
    def grow(self, seeds: np.ndarray, progress: Callable[[int], None]) -> Forest:
        """One tree for each seed. `progress` is told how many more are finished."""

    def new_out_of_bag(self) -> OutOfBag:
        """Empty sums for the training rows."""

    def hash_rows(self, used: np.ndarray) -> np.ndarray:
        """`fingerprint.hash_rows` of the training rows."""


class ThreadBackend:
    def __init__(self, problem: Problem, settings: Settings, n_threads: int) -> None:
        self.prepared, self.n_threads = Prepared(problem, settings, n_threads), n_threads
        self.matrix = problem.matrix

    def grow(self, seeds: np.ndarray, progress: Callable[[int], None], variation: Variation | None = None) -> Forest:
        return grow_forest(self.prepared.varied(variation), seeds, self.n_threads, progress)

    def map(self, function: Callable[[Prepared, Any, np.ndarray], Any], items: list[Any]) -> list[Any]:
        """Each `function(prepared, item, stop)`, on a thread of its own. It should poll the flag `stop`."""
        results: list[Any] = [None] * len(items)

        def worker(tasks: Tasks) -> None:
            for task in tasks:
                results[task] = function(self.prepared, items[task], tasks.stop)

        run_workers(worker, len(items), self.n_threads, long=True)
        return results

    def new_out_of_bag(self) -> OutOfBag:
        return OutOfBag(self.matrix, self.prepared.width)

    def hash_rows(self, used: np.ndarray) -> np.ndarray:
        return hash_rows(self.matrix, used, self.n_threads)
