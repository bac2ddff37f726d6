"""Grows a forest on threads, a batch of trees at a time."""

from collections.abc import Callable

import numpy as np

from quickwood.forest import Forest
from quickwood.grow.collecting import Collector
from quickwood.grow.prepared import Prepared
from quickwood.grow.state import Growth
from quickwood.grow.tree_loop import grow_trees
from quickwood.grow.workspace import new_output, new_workspace
from quickwood.support.parallel import Tasks, run_workers, threads_that_pay

_BATCH_VISITS = 1 << 20  # entries times features tried, enough to hide the Python around a batch
_QUICK_VISITS = 1 << 16
_VISIT, _THREAD_START = 1e-8, 2.5e-4  # rough costs, in seconds


def tree_seeds(seed: int, n_trees: int) -> np.ndarray:
    """The first `n_trees` of an endless list, so a longer forest starts with the same trees."""
    return (np.random.SeedSequence(seed).generate_state(n_trees, np.uint64) >> 1).astype(np.int64)


def grow_forest(
    prepared: Prepared, seeds: np.ndarray, n_threads: int, progress: Callable[[int], None] = lambda _: None
) -> Forest:
    """One tree for each seed. `progress` is told how many more are finished."""
    prepared.routines  # noqa: B018 (compile here, where Ctrl-C is heard)
    visits = prepared.most_entries * (1 if prepared.rule.split_node else prepared.settings.max_features + 2)
    n_threads = threads_that_pay(n_threads, visits * len(seeds) * _VISIT, _THREAD_START)
    # As many batches as fill every thread equally.
    rounds = -(-len(seeds) // (n_threads * max(1, _BATCH_VISITS // visits)))
    n_batches = min(len(seeds), rounds * n_threads)
    bounds, most_trees = [len(seeds) * at // n_batches for at in range(n_batches + 1)], -(-len(seeds) // n_batches)
    collector, sizes = Collector(prepared, n_batches), np.zeros((len(seeds), 3), np.int64)

    def worker(tasks: Tasks) -> None:
        work, n_leaves = new_workspace(prepared, tasks.stop), most_trees * prepared.most_leaves
        values_room = min(2 * n_leaves, 1 + 16 * n_leaves // prepared.width)
        work.fill(seeds=seeds, tree_sizes=sizes, output=new_output(prepared, most_trees, values_room, 16 * n_leaves))
        for task in tasks:
            _grow_batch(prepared, work, bounds[task], bounds[task + 1], most_trees)
            if not tasks.stop[0]:
                collector.add(task, work.output, work.held["output"].held)
                progress(bounds[task + 1] - bounds[task])

    run_workers(worker, n_batches, n_threads, long=visits > _QUICK_VISITS)
    return collector.forest(seeds, sizes, n_threads)


def _grow_batch(prepared: Prepared, work: Growth, first: int, end: int, most_trees: int) -> None:
    """How many values and records trees need cannot be known in advance. If room runs out, start again."""
    work.first_tree, work.next_tree, work.end_tree = first, first, end
    while not grow_trees(work, prepared.variant):
        used, factor = work.output, 1.5 * (end - first) / (work.next_tree + 1 - first)
        values_room = max(used.values_room, int(used.n_values * factor))
        records_room = max(used.records_room, int(used.n_records * factor))
        work.fill(output=new_output(prepared, most_trees, values_room, records_room), next_tree=first)
