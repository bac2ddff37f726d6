"""What a served model costs: python benchmarks/serving.py DATA_FOLDER

Every library has 100 full-depth trees with the same features per node. ONNX Runtime runs our own forest, and the
others grow theirs. Each call gets different rows, already in the form that the library likes best.
An ONNX export takes float64, and is fastest with hard votes, so beside ONNX Runtime we are timed with both as well.
"""

import argparse
import dataclasses
import itertools
import pickle
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import joblib
import numpy as np
import onnxruntime
import pandas as pd
from libraries import ScikitLike, Ydf
from timing import best_time
from workloads import WORKLOADS, load

import quickwood
from quickwood.convert import to_onnx

SETS = ("adult", "covertype", "protein")
SIZES = (1, 10, 100, 10_000, 1_000_000)
THREADS = joblib.cpu_count()


class Timer:
    """Times calls on batches drawn from the test rows."""

    def __init__(self, rows, seconds, longest):
        self.rows, self.seconds, self.longest = rows, seconds, longest

    def batches(self, size):
        order = np.resize(np.random.default_rng(size).permutation(len(self.rows)), max(size, min(2000 * size, 50_000)))
        return np.split(self.rows[order[: len(order) // size * size]], len(order) // size)

    def median(self, predict, size, prepare=lambda batch: batch):
        """Seconds a call. Preparing its input is not counted."""
        times, batches = [], self.batches(size)
        predict(prepare(batches[-1][:100]))
        end = time.perf_counter() + self.seconds
        for batch in map(prepare, itertools.cycle(batches)):
            start = time.perf_counter()
            predict(batch)
            times.append(time.perf_counter() - start)
            if start + times[-1] > end:
                return float(np.median(times))

    def by_size(self, predict, prepare=lambda batch: batch, sizes=SIZES, scaling=True):
        """Seconds for each size, and how many rows that was measured on."""
        found = {}
        for size in sizes:
            rows = size
            if scaling and size > 10_000:
                rows = int(np.clip(10_000 * self.longest / found[10_000][0], 10_000, size))
            found[size] = self.median(predict, rows, prepare) * size / rows, rows
        return found


def onnx_predictor(exported, output, threads):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(exported, options, ["CPUExecutionProvider"])
    return lambda rows: session.run([output], {"X": rows})[0]


def as_doubles(rows):
    return rows.astype(np.float64)


def traced_bytes(function, *args):
    """The result, the bytes that are still held after the call, and the most that were held during it."""
    tracemalloc.start()
    try:
        return function(*args), *tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


def file_figures(ours, theirs, folder):
    model_path, pickle_path = Path(folder, "model.qw"), Path(folder, "model.pickle")
    ours.save(model_path)
    pickle_path.write_bytes(pickle.dumps(theirs, pickle.HIGHEST_PROTOCOL))

    def unpickle():
        with pickle_path.open("rb") as file:
            pickle.load(file)

    n_nodes, their_nodes = len(ours._current().forest.nodes), sum(tree.tree_.node_count for tree in theirs)
    loading, unpickling = best_time(quickwood.load, model_path, budget=0.2), best_time(unpickle, most=5)
    _, held, _ = traced_bytes(lambda: quickwood.load(model_path, memory_map=False))
    return {
        "nodes, ours and scikit-learn's": f"{n_nodes:,} and {their_nodes:,}",
        "bytes a node on disk": f"{model_path.stat().st_size / n_nodes:.1f}",
        "bytes a node in memory": f"{held / n_nodes:.1f}",
        "bytes a node in scikit-learn's pickle": f"{pickle_path.stat().st_size / their_nodes:.0f}",
        "load": f"{loading * 1e3:.1f} ms",
        "load against unpickling scikit-learn's": f"{unpickling / loading:.1f}x",
    }


def time_peers(timer, workload, X, y, exported, expected):
    """For each peer and number of threads, `Timer.by_size`. Then YDF's time for a frame, and scikit-learn's forest."""
    times, names = {}, list(X.columns)
    for threads in {1, THREADS}:
        predict = onnx_predictor(exported, "prediction" if workload.regression else "probabilities", threads)
        np.testing.assert_allclose(predict(as_doubles(timer.rows[: len(expected)])), expected, rtol=1e-9)
        times["ONNX Runtime", threads] = timer.by_size(predict, as_doubles, SIZES if threads == THREADS else SIZES[:3])
        del predict
    for library in ("oneDAL", "scikit-learn"):
        peer = ScikitLike(library, workload, len(names), THREADS)
        peer.fit(X.to_numpy(), y)
        for threads in {1, THREADS}:
            peer.model.n_jobs = threads
            times[library, threads] = timer.by_size(peer.predict, sizes=SIZES if threads == THREADS else SIZES[:3])
    ydf = Ydf("YDF", workload, len(names), THREADS)
    ydf.fit(X, y)
    for threads in {1, THREADS}:
        times["YDF", threads] = timer.by_size(
            lambda columns, threads=threads: ydf.model.predict(columns, num_threads=threads),
            lambda rows: dict(zip(names, rows.T.copy(), strict=True)),
            SIZES if threads == THREADS else SIZES[:3],
        )
    as_frame = timer.median(lambda frame: ydf.model.predict(frame, num_threads=1), 1, frames_with(names))
    return times, as_frame, peer.model


def frames_with(names):
    return lambda rows: pd.DataFrame(rows, columns=names)


def measure(name, options, folder):
    workload = dataclasses.replace(WORKLOADS[name], n_trees=options.trees)
    X, y, X_test, _ = load(workload, options.folder)
    names, timer = [f"x{at}" for at in range(X.shape[1])], Timer(X_test, options.seconds, options.longest)
    X, y = pd.DataFrame(X[: options.rows], columns=names), y[: options.rows]
    ours = ScikitLike("quickwood", workload, len(names), None)
    ours.fit(X, y)
    ours.model.save(Path(folder, "served.qw"))
    served = quickwood.load(Path(folder, "served.qw"))
    predict = served.predict if workload.regression else served.predict_proba
    own = timer.by_size(predict, scaling=False)
    as_dict = timer.median(predict, 1, lambda rows: dict(zip(names, rows[0].tolist(), strict=True)))
    as_frame = timer.median(predict, 1, frames_with(names))
    runs = (traced_bytes(predict, timer.batches(size)[0]) for size in (250_000, 1_000_000))
    smaller, larger = ((peak - result.nbytes) / 1e6 for result, _, peak in runs)
    if not workload.regression:  # the same splits, but ONNX needs a second copy of a tree that has impure leaves
        served.set_params(voting="hard")
    exported = to_onnx(served).SerializeToString()
    peers, ydf_frame, theirs = time_peers(timer, workload, X, y, exported, predict(X_test[:100]))
    like_onnx = timer.by_size(predict, as_doubles, scaling=False)
    figures = {
        "one array row": f"{own[1][0] * 1e6:.1f} µs",
        "the same against one-thread ONNX Runtime": f"{peers['ONNX Runtime', 1][1][0] / like_onnx[1][0]:.1f}x",
        "one dict": f"{as_dict * 1e6:.1f} µs",
        "one-row frame": f"{as_frame * 1e6:.0f} µs",
        "the same against YDF": f"{ydf_frame / as_frame:.1f}x",
    }
    for size in SIZES:
        ratio, fastest, rows = min(
            (times[size][0] / (like_onnx if peer == "ONNX Runtime" else own)[size][0], peer, times[size][1])
            for (peer, _), times in peers.items()
            if size in times
        )
        source = fastest if rows == size else f"{fastest}, scaled from {rows:,} rows"
        figures[f"batch of {size:,} against the fastest peer"] = f"{ratio:.1f}x ({own[size][0] * 1e3:.3g} ms; {source})"
    figures["memory beyond input and output, 250,000 and 1,000,000 rows"] = f"{smaller:.1f} and {larger:.1f} MB"
    return figures | file_figures(ours.model, theirs, folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--only", nargs="+", default=SETS, choices=SETS)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--rows", type=int, help="train on this many rows")
    parser.add_argument("--seconds", type=float, default=0.1, help="how long to repeat each call")
    parser.add_argument("--longest", type=float, default=1.0, help="a peer's call of more seconds is cut, and scaled")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        columns = [measure(name, options, folder) for name in options.only]
    print("| figure | " + " | ".join(options.only) + " |\n" + "|---" * (len(columns) + 1) + "|")
    for title in columns[0]:
        print("| " + " | ".join([title, *(column[title] for column in columns)]) + " |")


if __name__ == "__main__":
    main()
