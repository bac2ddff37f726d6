"""Fit and predict beside the peers, each in its own process: python benchmarks/peers.py [DATA_FOLDER]

All get the same trees, depth, leaf size, features per node and threads. Without a folder, only the
generated workloads run.
"""

import argparse
import dataclasses
import re
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import joblib
import numpy as np
from libraries import LIBRARIES, WITHOUT_EXTRA_TREES
from shapes import LARGE_NODES, SHAPES
from sklearn.metrics import r2_score
from timing import geometric_mean
from workloads import WORKLOADS, load, untuned

PEERS = [name for name in LIBRARIES if name != "quickwood"]
SMALL, FEWEST_ROWS = "†", 5000  # on fewer rows, a ratio mostly shows a peer's cost of a call


def measure(library, workload, data, thread_counts):
    """The best times among the numbers of threads, and the test score."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = data
    classes, y = (None, y) if workload.regression else np.unique(y, return_inverse=True)
    runs = [LIBRARIES[library](library, workload, X.shape[1], own).timed(X, y, X_test) for own in thread_counts]
    best = dataclasses.replace(runs[0], fit=min(run.fit for run in runs), predict=min(run.predict for run in runs))
    if workload.regression:
        return best, r2_score(y_test, best.predicted)
    return best, np.mean(classes[best.predicted.argmax(axis=1)] == y_test)


def _line(cells):
    print(line := "| " + " | ".join(cells) + " |", flush=True)
    return line


def compare(workloads, folder, peers, threads):
    """Prints a Markdown table as it is measured, and returns it."""
    titles = ["workload", "our fit, s", *(f"fit: {peer}" for peer in peers), "our predict, ms"]
    titles += [*(f"predict: {peer}" for peer in peers), "our score", *(f"score: {peer}" for peer in peers)]
    lines = [_line(titles), _line(["---"] * len(titles))]
    pools = {library: ProcessPoolExecutor(1, get_context("spawn")) for library in ["quickwood", *peers]}
    for name, workload in workloads.items():
        data = load(workload, folder)
        is_small = len(data[1]) + len(data[3]) < FEWEST_ROWS
        settings = dataclasses.replace(workload, source=None, layout=None)  # functions cannot be sent
        ours, score = pools["quickwood"].submit(measure, "quickwood", settings, data, [threads]).result()
        columns = [[f"{ours.fit:.3f}", f"{ours.predict * 1000:.2f}", f"{score:.3f}"]]
        for peer in peers:
            if workload.extra_trees and peer in WITHOUT_EXTRA_TREES:
                columns.append([""] * 3)
                continue
            own, score = pools[peer].submit(measure, peer, settings, data, [threads] + [1] * is_small).result()
            fit, predict = f"{own.fit / ours.fit:.1f}x", f"{own.predict / ours.predict:.1f}x"
            columns.append([fit + own.fit_mark, predict + own.predict_mark, f"{score:.3f}{own.fit_mark}"])
        lines.append(_line([name + SMALL * is_small, *np.transpose(columns).ravel()]))
    for pool in pools.values():
        pool.shutdown()
    return "\n".join(lines)


def ratios_in(table):
    """From such a table, {(task, peer): {workload: ratio}}, without the small sets."""
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in table.strip().splitlines())
    return {
        tuple(title.split(": ")): {
            row[0]: float(row[at].partition("x")[0]) for row in rows if row[at] and SMALL not in row[0]
        }
        for at, title in enumerate(titles)
        if re.match("(fit|predict): ", title)
    }


def summary(table):
    lines = []
    for task in ("fit", "predict"):
        by_peer = {peer: own for (done, peer), own in ratios_in(table).items() if done == task and own}
        fastest = [min(own.get(name, np.inf) for own in by_peer.values()) for name in set().union(*by_peer.values())]
        if fastest:
            means = ", ".join(f"{geometric_mean(own.values()):.1f}x {peer}" for peer, own in by_peer.items())
            overall = f"{geometric_mean(fastest):.1f}x the fastest peer, and at least {min(fastest):.1f}x"
            lines.append(f"- {task.capitalize()}: {means}; {overall}.")
    return "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--shapes", action="store_true", help="run unusual shapes and settings")
    which.add_argument("--suite", action="store_true", help="run the folder's suite/, on which nothing was tuned")
    which.add_argument("--large-nodes", action="store_true", help="run tall data with limited depth")
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    if options.suite and not options.folder:
        parser.error("--suite needs the data folder")
    known = untuned(options.folder) if options.suite else SHAPES if options.shapes else WORKLOADS
    known = LARGE_NODES if options.large_nodes else known
    names = options.only or [name for name, own in known.items() if options.folder or not own.needs_files]
    table = compare({name: known[name] for name in names}, options.folder, options.peers, options.threads)
    print(f"\n{summary(table)}")


if __name__ == "__main__":
    main()
