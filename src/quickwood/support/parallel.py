"""Runs numbered tasks on threads. Kernels release the GIL, so threads are all that is needed."""

import functools
import itertools
import math
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, wait
from typing import Any, TypeVar

import joblib
import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS = 1024


class _Pool:
    """Daemon threads. Unlike an executor's, they still take work once the main thread has ended."""

    def __init__(self) -> None:
        self._idle: list[queue.SimpleQueue[Any]] = []  # the inbox of each thread that has no job

    def start(self, job: Callable[[], None], future: Future[None]) -> bool:
        """Returns False if no thread can be had: the system has no more, or Python is shutting down."""
        if sys.is_finalizing():
            return False
        try:
            inbox = self._idle.pop()
        except IndexError:
            inbox = queue.SimpleQueue()
            try:
                threading.Thread(target=self._serve, args=(inbox,), name="quickwood", daemon=True).start()
            except RuntimeError:
                return False
        inbox.put((job, future))
        return True

    def _serve(self, inbox: queue.SimpleQueue[Any]) -> None:
        while True:
            job, future = inbox.get()
            if future.set_running_or_notify_cancel():
                job()
            del job  # it holds its caller's data
            self._idle.append(inbox)  # before the caller wakes, which may want a thread again
            if future.running():
                future.set_result(None)


_pool = functools.cache(_Pool)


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
    tasks, errors = Tasks(n_tasks), []

    def guarded() -> None:
        try:
            worker(tasks)
        except BaseException as error:
            tasks.stop[0] = 1
            errors.append(error)

    futures: list[Future[None]] = []
    try:
        for _ in range(min(n_threads, n_tasks) - (not long)):
            futures.append(Future())
            if not _pool().start(guarded, futures[-1]):
                futures.pop()
                break
        if not long or (n_tasks and not futures):
            worker(tasks)
        for future in futures:
            while not future.done():
                wait([future], timeout=0.1)  # on Windows a wait without a limit ignores Ctrl-C
    except BaseException:
        tasks.stop[0] = 1
        wait([future for future in futures if not future.cancel()])
        raise
    if errors:
        del errors[1:]
        raise errors.pop()  # left in the list, its traceback would hold itself and the caller's data


def run_each(task: Callable[[int], None], n_tasks: int, n_threads: int) -> None:
    """Call `task(0)`, `task(1)` and so on, which must be short, on threads."""

    def worker(tasks: Iterable[int]) -> None:
        for number in tasks:
            task(number)

    if min(n_tasks, n_threads) > 1:
        run_workers(worker, n_tasks, n_threads)
    else:
        worker(range(n_tasks))


def map_each(function: Callable[[Item], Result], items: Sequence[Item], n_threads: int) -> list[Result]:
    """`map`, by `run_each`."""
    results: list[Any] = [None] * len(items)
    run_each(lambda number: results.__setitem__(number, function(items[number])), len(items), n_threads)
    return results
