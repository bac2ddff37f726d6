"""Two worker processes against two local threads, and a data set larger than the workers' memory.

    python benchmarks/cluster.py [--seconds 30] [--memory-mb 750]

It takes about 150 s, and at the default size 10 GB of memory and 5 GB in the temporary folder.
"""

import argparse
import math
import pickle
import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from sklearn.base import clone
from workloads import synthetic

from quickwood import RandomForestClassifier
from quickwood.dask import fit
from quickwood.estimators.backends import ThreadBackend
from quickwood.forest import PARTS
from quickwood.grow.batches import tree_seeds

NETWORK = 10e9 / 8  # bytes a second, assumed in the estimate
ESTIMATED_TREES = 1000
N_COLUMNS, N_CLASSES, FILE_ROWS = 40, 4, 50_000


def timed(function, *args):
    start = time.perf_counter()
    return function(*args), time.perf_counter() - start


def two_workers(memory_limit):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
    )


def same_forest(first, second):
    return all(
        np.array_equal(getattr(first._current().forest, part), getattr(second._current().forest, part))
        for part in PARTS
    )


def yes_or_no(holds):
    return "yes" if holds else "NO"


def costs(X, y):
    """Seconds to rank and for one tree on one thread, and the bytes sent to a worker and returned for a tree."""
    training = RandomForestClassifier()._read_forest_training(X, y, None)
    grower, ranking = timed(ThreadBackend, training.problem, training.settings, 2)
    forest, seconds = timed(grower.grow, tree_seeds(0, 8), lambda _: None)
    return ranking, seconds * 2 / 8, len(pickle.dumps(grower.prepared)), len(pickle.dumps(forest)) / 8


def speed(least_seconds, n_rows):
    X, y = synthetic(n_rows)
    RandomForestClassifier(2).fit(X[:5000], y[:5000])  # compile
    measured = costs(X, y)
    model = RandomForestClassifier(2 * math.ceil(1.15 * least_seconds / measured[1]), n_jobs=2, random_state=0)
    local, local_seconds = timed(clone(model).fit, X, y)
    with two_workers("auto") as cluster, Client(cluster):
        fit(RandomForestClassifier(8), X[:5000], y[:5000])  # the workers import, and load compiled code
        spread, seconds = timed(fit, clone(model), X, y)
    ratio, same = local_seconds / seconds, same_forest(local, spread)
    print(f"{n_rows} x {X.shape[1]}, {model.n_estimators} trees\n")
    print("| two threads | two workers | share of local speed | same forest |\n" + "|---" * 4 + "|")
    print(f"| {local_seconds:.1f} s | {seconds:.1f} s | {ratio:.0%} | {yes_or_no(same)} |\n")
    estimate(*measured)


def estimate(ranking, per_tree, bytes_out, bytes_back):
    print(
        f"Measured: ranking {ranking:.2f} s, {per_tree:.3f} s a tree, {bytes_out / 1e6:.0f} MB to each worker, "
        f"{bytes_back / 1e6:.2f} MB back for each tree.\n"
        f"An ESTIMATE for {ESTIMATED_TREES} trees, one-thread workers and a network of 10 Gbit/s:\n"
    )
    print("| workers | rank | send | grow | return | total | speed-up over one thread |\n" + "|---" * 7 + "|")
    for n_workers in (10, 100):
        # Two hops reach the first worker. Then each holder serves ten more at a time, over its one link.
        sending = (2 + 10 * math.ceil(math.log(n_workers, 11))) * bytes_out / NETWORK
        growing = math.ceil(ESTIMATED_TREES / n_workers) * per_tree
        steps = [ranking, sending, growing, ESTIMATED_TREES * bytes_back / NETWORK]
        cells = " | ".join(f"{step:.1f} s" for step in [*steps, sum(steps)])
        print(f"| {n_workers} | {cells} | {(ranking + ESTIMATED_TREES * per_tree) / sum(steps):.1f}x |")


def rows_of(labels, seed):
    centres = np.random.default_rng(0).normal(scale=0.3, size=(N_CLASSES, N_COLUMNS))
    cells = np.random.default_rng([1, seed]).standard_normal((N_COLUMNS, len(labels))).T
    cells += centres[labels]
    return pd.DataFrame(cells, columns=[f"x{at}" for at in range(N_COLUMNS)], copy=False)


def write_sorted_by_class(folder, n_files):
    """Returns the same rows in memory."""
    y = np.repeat(np.arange(n_files) * N_CLASSES // n_files, FILE_ROWS)
    X = np.empty((len(y), N_COLUMNS), order="F")
    for number in range(n_files):
        rows = slice(number * FILE_ROWS, (number + 1) * FILE_ROWS)
        X[rows] = frame = rows_of(y[rows], number)
        frame.assign(target=y[rows]).to_parquet(
            Path(folder, f"{number:05}.parquet"), compression=None, use_dictionary=False
        )
    return X, y


def peak_bytes(dask_worker):
    """As Dask's monitor saw it, twice a second."""
    return max(dask_worker.monitor.quantities["memory"])


def larger_than_memory(limit, times, n_trees):
    model = RandomForestClassifier(n_trees, max_samples=10_000, random_state=0)
    n_files = math.ceil(times * 2 * limit / (FILE_ROWS * N_COLUMNS * 8))
    with tempfile.TemporaryDirectory() as folder:
        X, y = write_sorted_by_class(folder, n_files)
        local, size = clone(model).fit(X, y), X.nbytes
        del X
        with two_workers(limit) as cluster, Client(cluster) as client:
            started, frame = set(client.nthreads()), dd.read_parquet(folder)
            spread, seconds = timed(fit, clone(model), frame.drop(columns="target"), frame["target"])
            n_killed, peak = len(started - set(client.nthreads())), max(client.run(peak_bytes).values())
    truth = np.arange(100_000) % N_CLASSES
    test = rows_of(truth, n_files)
    scores = local.score(test.to_numpy(), truth), spread.score(test, truth)
    print(f"\n{len(y)} x {N_COLUMNS} in {n_files} Parquet files, sorted by class; {n_trees} trees, max_samples=10000\n")
    print(
        "| data / workers' limits | fit | peak of a worker | workers killed | local accuracy | accuracy "
        "| same forest |\n" + "|---" * 7 + "|"
    )
    print(
        f"| {size / (2 * limit):.1f}x | {seconds:.1f} s | {peak / 1e6:.0f} of {limit / 1e6:.0f} MB | {n_killed} "
        f"| {scores[0]:.2%} | {scores[1]:.2%} | {yes_or_no(same_forest(local, spread))} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", nargs="?", help="accepted as in the other benchmarks; these data are generated")
    parser.add_argument("--only", choices=["speed", "memory"])
    parser.add_argument("--seconds", type=float, default=30, help="the least time of the local fit")
    parser.add_argument("--rows", type=int, default=500_000, help="in the test of speed")
    parser.add_argument("--memory-mb", type=int, default=750, help="each worker's limit")
    parser.add_argument("--times", type=float, default=3, help="the data's size over the sum of the limits")
    parser.add_argument("--trees", type=int, default=20, help="in the test of memory")
    options = parser.parse_args()
    if options.only != "memory":
        speed(options.seconds, options.rows)
    if options.only != "speed":
        larger_than_memory(options.memory_mb * 10**6, options.times, options.trees)
