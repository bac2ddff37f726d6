"""Runs numbered tasks on threads. Kernels release the GIL, so threads are all that is needed."""

import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 1024


@functools.cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS, thread_name_prefix="quickwood")


@functools.cache
def _cores_in_quota(affinity: int) -> int:
    return int(joblib.cpu_count())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean all the cores allowed, -2 all but one, and so on."""
    if n_jobs is not None and n_jobs > 0:
        return min(int(n_jobs), _MOST_THREADS)
    cores = _cores_in_quota(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)
    # joblib and Dask tell each worker process its share of the cores through this variable.
    share = os.environ.get("OMP_NUM_THREADS", "")
    if share.isdigit() and int(share) > 0:
        cores = min(cores, int(share))
    return max(1, cores + 1 + int(n_jobs or -1))


def threads_that_pay(most: int, seconds: float, start_seconds: float) -> int:
    """For work that takes one thread this long. Threads start one after another, since each start holds the GIL.

    Thread n costs one start and saves `seconds / (n - 1) - seconds / n`.
    """
    return min(most, int(0.5 + math.sqrt(0.25 + seconds / start_seconds)))


class Tasks:
    """The numbers 0 to `count` - 1, each handed to one of the threads that iterate over this."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.stop = np.zeros(1, np.int64)  # kernels that run long poll this
        self._numbers = itertools.count()
        self._lock = threading.Lock()

    def __iter__(self) -> Iterator[int]:
        while not self.stop[0]:
            with self._lock:
                number = next(self._numbers)
            if number >= self.count:
                return
            yield number


def run_workers(worker: Callable[[Tasks], None], n_tasks: int, n_threads: int, *, long: bool = False) -> None:
    """Call `worker` on each thread, until the tasks are used up. An error or Ctrl-C stops them all.

    If one task may be `long`, the calling thread only waits, so that it is free to take signals.
    """
    tasks = Tasks(n_tasks)

    def guarded() -> None:
        try:
            worker(tasks)
        except BaseException:
            tasks.stop[0] = 1
            raise

    futures = []
    try:
        for _ in range(min(n_threads, n_tasks) - (not long)):
            futures.append(_pool().submit(guarded))
        if not long:
            worker(tasks)
        for future in futures:
            while not future.done():
                wait([future], timeout=0.1)  # on Windows a wait without a limit ignores Ctrl-C
            future.result()
    except BaseException:
        tasks.stop[0] = 1
        wait(futures)
        raise


def run_each(task: Callable[[int], None], n_tasks: int, n_threads: int) -> None:
    """Call `task(0)`, `task(1)` and so on, which must be short, on threads."""

    def worker(tasks: Tasks) -> None:
        for number in tasks:
            task(number)

    run_workers(worker, n_tasks, n_threads)


def map_each(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """`map`, by `run_each`."""
    results: list[Any] = [None] * len(items)
    run_each(lambda number: results.__setitem__(number, function(items[number])), len(items), n_threads)
    return results
