"""Reaches a cluster, checks that it can do the work, and collects results from it."""

import contextlib
import itertools
import queue
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import dask
from dask.utils import funcname
from distributed import Client, get_client
from distributed.comm import get_address_host
from distributed.protocol import serialize
from distributed.system import MEMORY_LIMIT
from distributed.utils import nbytes

import quickwood
from quickwood.dask.footprint import room_within
from quickwood.support.docstrings import documented

_WAIT_FOR_WORKERS = 30  # seconds
_WAIT_FOR_RESULT = 10  # seconds between looks at the workers


@dataclass(frozen=True)
class Cluster:
    """A client whose workers have been checked."""

    client: Any
    workers: list[tuple[int, int]]  # for each: its threads, and the bytes that a fit may use
    addresses: list[str]

    @property
    def n_threads(self) -> int:
        return sum(n_threads for n_threads, _ in self.workers)

    @property
    def room_per_thread(self) -> int:
        """On the tightest worker, since any task may land there."""
        return min(room // n_threads for n_threads, room in self.workers)

    def send(self, data: Any) -> tuple[Any, list[Any]]:
        """A future of the data, and futures that keep its copies. A worker fetches one for its first task on it.

        Dask's memory manager drops a copy for which no task waits, so each gets a task that no worker can run.
        For the same reason `scatter(broadcast=True)` never ends where a copy takes longer than the manager's round.
        """
        (sent,) = self.client.scatter([data], hash=False)
        never = {"resources": {"quickwood-never": 1}, "pure": False}
        return sent, self.client.map(_keep_copy, [sent] * len(self.workers), **never)

    def spread(self, function: Callable[..., Any], sent: Any, items: list[Any]) -> list[Any]:
        """A delayed `function(sent, item)` for each item, on all the workers."""
        task = dask.delayed(SameVersion(function))
        if len(items) > 2 * self.n_threads:  # so many tasks wait on the scheduler, for any thread that is free
            return [task(sent, item) for item in items]
        # Fewer would all go to the worker that has the data.
        threads = zip(self.addresses, self.workers, strict=True)
        turns = sorted((turn, address) for address, (n_threads, _) in threads for turn in range(n_threads))
        tasks = []
        for item, (_, address) in zip(items, itertools.cycle(turns)):
            with dask.annotate(workers=[address], allow_other_workers=True):
                tasks.append(task(sent, item))
        return tasks

    def results(self, tasks: list[Any]) -> Iterator[tuple[int, Any]]:
        """Run delayed tasks, and give each one's number and result as it finishes. Leaving cancels the rest."""
        with warnings.catch_warnings():
            # Row numbers travel in the graph on purpose: there they outlive any worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self.client.compute(tasks, optimize_graph=False)
        numbers = {future.key: number for number, future in enumerate(futures)}
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        try:
            for future in futures:
                future.add_done_callback(finished.put)
            for _ in futures:
                future = self._next(finished)
                yield numbers[future.key], future.result()
                future.release()
        finally:
            for future in futures:
                future.release()

    def _next(self, finished: queue.SimpleQueue[Any]) -> Any:
        """Dask pauses a worker that is short of memory. If nothing can be freed, it would wait for ever."""
        n_stalls = 0
        while n_stalls < 2:
            with contextlib.suppress(queue.Empty):
                return finished.get(timeout=_WAIT_FOR_RESULT)
            _check_running(self.client)
            stalled = self.client.run(_is_stalled, on_error="ignore")
            n_stalls = n_stalls + 1 if stalled and all(stalled.values()) else 0
        raise MemoryError(
            "Every worker has paused for lack of memory. Give the workers more (each needs about 700 MB to start "
            "with), or make the partitions or max_samples smaller."
        )

    def gather(self, tasks: list[Any]) -> list[Any]:
        results = dict(self.results(tasks))
        return [results[number] for number in range(len(tasks))]


@documented
def connect(address: str, timeout: float = 5) -> Any:
    """Connect to a Dask scheduler, and check that its cluster has workers and this version of quickwood.

    Parameters
    ----------
    address : str
        Such as "tcp://HOST:8786".
    timeout : float
        Seconds to wait for an answer, before ConnectionError.

    Returns
    -------
    distributed.Client
        It becomes the current client.

    Examples
    --------
    {cluster}
    >>> from quickwood.dask import connect
    >>> with cluster, connect(cluster.scheduler_address) as client:
    ...     print(len(client.nthreads()))
    1
    """
    if not address:
        raise ValueError("The scheduler's address is empty. It looks like tcp://HOST:8786.")
    try:
        client = Client(address, timeout=timeout)
    except OSError as error:
        raise ConnectionError(
            f"No Dask scheduler answered at {address} within {timeout:g} s. Check the address, and that it is running."
        ) from error
    except ValueError as error:
        raise ValueError(f"{address!r} is not a scheduler's address, like tcp://HOST:8786: {error}") from error
    with contextlib.ExitStack() as on_failure:
        on_failure.callback(client.close)
        checked_cluster(client)
        on_failure.pop_all()
    return client


def checked_cluster(client: Any) -> Cluster:
    """The cluster of `client`, or of the current client."""
    client = _current_client() if client is None else client
    if not isinstance(client, Client):
        raise TypeError(f"client must be a dask.distributed.Client, got {client!r}. For an address, use connect().")
    check_versions(client)
    try:
        if not client.nthreads():
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
    except TimeoutError as error:
        raise ConnectionError(f"No worker joined {client.scheduler.address} in {_WAIT_FOR_WORKERS} s.") from error
    found = client.run(_resources, on_error="ignore")
    if not found:
        raise ConnectionError(f"No worker of {client.scheduler.address} answered. See the workers' logs.")
    neighbours = Counter(map(get_address_host, found))
    workers = [
        (n_threads, room_within(limit or on_host // neighbours[get_address_host(address)]))
        for address, (n_threads, limit, on_host) in found.items()
    ]
    return Cluster(client, workers, list(found))


def _current_client() -> Any:
    try:
        return get_client()
    except ValueError as error:
        raise ValueError("There is no Dask client. Create a dask.distributed.Client, or call connect().") from error


def _resources(dask_worker: Any) -> tuple[int, int | None, int]:
    return dask_worker.state.nthreads, dask_worker.memory_manager.memory_limit, MEMORY_LIMIT


def _keep_copy(data: Any) -> None:
    """Only its name matters, on the dashboard."""


def _is_stalled(dask_worker: Any) -> bool:
    return dask_worker.status.name == "paused" and not dask_worker.state.executing_count


def _check_running(client: Any) -> None:
    if client.status != "running":
        raise ConnectionError(f"The Dask client was closed, or has lost its scheduler (its status is {client.status}).")


def check_versions(client: Any) -> None:
    """The scheduler counts too, because it unpickles the tasks."""
    _check_running(client)

    def version() -> str | None:  # nested, so that it is pickled by value and needs no quickwood to load
        try:
            return __import__("quickwood").__version__
        except ImportError:
            return None

    found = {f"Worker {address}": own for address, own in client.run(version, on_error="ignore").items()}
    for place, own in (found | {"The scheduler": client.run_on_scheduler(version)}).items():
        _refuse_other_version(place, own, quickwood.__version__)


def _refuse_other_version(place: str, own: str | None, wanted: str) -> None:
    if own != wanted:
        has = f"quickwood {own}" if own else "no quickwood"
        raise RuntimeError(
            f'{place} has {has}, but the client has {wanted}. Install "quickwood[dask]=={wanted}" there.'
        )


class SameVersion:
    """A task's function, which also refuses a worker of another version that joins after the first check."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.version, self.__name__ = function, quickwood.__version__, funcname(function)

    def __call__(self, *args: Any) -> Any:
        _refuse_other_version("A worker", quickwood.__version__, self.version)
        return self.function(*args)


class Sized:
    """A value that many tasks share. Dask takes any object for a few bytes, and would move it about as if it were."""

    def __init__(self, value: Any) -> None:
        self.value, self.size = value, sum(map(nbytes, serialize(value, on_error="raise")[1]))

    def __sizeof__(self) -> int:
        return self.size
