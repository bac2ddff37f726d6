"""Fit and predict beside the peers, each in its own process: python benchmarks/peers.py [DATA_FOLDER]

All get the same trees, depth, leaf size, features per node and threads. Without a folder, only the
generated workloads run.
"""

import argparse
import dataclasses
import importlib
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import joblib
import numpy as np
from shapes import SHAPES
from sklearn.metrics import r2_score
from timing import best_time, geometric_mean
from workloads import WORKLOADS, load

MODULES = {"quickwood": "quickwood", "oneDAL": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"}


class ScikitLike:
    def __init__(self, library, workload, n_features, threads):
        name = ("ExtraTrees" if workload.extra_trees else "RandomForest") + (
            "Regressor" if workload.regression else "Classifier"
        )
        self.library = library
        self.model = getattr(importlib.import_module(MODULES[library]), name)(
            workload.n_trees,
            max_features=workload.max_features(n_features),
            max_depth=workload.max_depth,
            min_samples_leaf=workload.leaf_size,
            n_jobs=threads,
            random_state=0,
        )
        self.predict = self.model.predict if workload.regression else self.model.predict_proba

    def fit(self, X, y):
        self.model.fit(X, y)
        if self.library == "oneDAL" and not hasattr(self.model, "_onedal_estimator"):
            raise RuntimeError("oneDAL fell back to scikit-learn")


class Ydf:
    def __init__(self, _, workload, n_features, threads):
        import ydf

        ydf.verbose(0)
        self.engine, self.regression = {"num_threads": threads}, workload.regression
        self.learner = ydf.RandomForestLearner(
            "y",
            task=ydf.Task.REGRESSION if workload.regression else ydf.Task.CLASSIFICATION,
            num_trees=workload.n_trees,
            num_candidate_attributes=workload.max_features(n_features),
            max_depth=-1 if workload.max_depth is None else workload.max_depth + 1,  # it counts the root
            min_examples=workload.leaf_size,
            winner_take_all=False,
            compute_oob_performances=False,
            num_threads=threads,
        )

    @staticmethod
    def columns(X):
        return {"x": X} if isinstance(X, np.ndarray) else {name: X[name].to_numpy() for name in X}

    def fit(self, X, y):
        self.model = self.learner.train(self.columns(X) | {"y": y})

    def predict(self, X):
        try:
            predicted = self.model.predict(self.columns(X), **self.engine)
        except ValueError as error:
            if "too many nodes" not in str(error):
                raise
            self.engine["use_slow_engine"] = True  # its fast engines refuse the largest trees
            return self.predict(X)
        if self.regression:
            return predicted
        shares = np.column_stack([1 - predicted, predicted]) if predicted.ndim == 1 else predicted
        order = np.argsort([int(label) for label in self.model.label_classes()])
        return shares if (np.diff(order) > 0).all() else shares[:, order]


def measure(library, workload, data, threads):
    """Seconds to fit, seconds to predict, and the test score."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = data
    model = (Ydf if library == "YDF" else ScikitLike)(library, workload, X.shape[1], threads)
    if library in ("quickwood", "oneDAL"):  # both load their code on first use
        model.fit(X[:2000], y[:2000])
    fit, predicted = best_time(model.fit, X, y, budget=1.0), model.predict(X_test)
    predict = best_time(model.predict, X_test, budget=0.3)
    if workload.regression:
        return fit, predict, r2_score(y_test, predicted)
    return fit, predict, np.mean(np.unique(y)[predicted.argmax(axis=1)] == y_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--shapes", action="store_true", help="run the second suite, of unusual shapes and settings")
    parser.add_argument("--only", nargs="+", help="names of workloads")
    parser.add_argument("--peers", nargs="+", default=["oneDAL", "scikit-learn", "YDF"])
    parser.add_argument("--threads", type=int, default=joblib.cpu_count())
    options = parser.parse_args()
    suite, peers = SHAPES if options.shapes else WORKLOADS, options.peers
    titles = ["workload", "our fit, s", *(f"fit: {peer}" for peer in peers), "our predict, ms"]
    titles += [*(f"predict: {peer}" for peer in peers), "our score", *(f"score: {peer}" for peer in peers)]
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    pools = {library: ProcessPoolExecutor(1, get_context("spawn")) for library in ["quickwood", *peers]}
    ratios = []
    for name in options.only or [name for name in suite if options.folder or not suite[name].needs_files]:
        data = load(suite[name], options.folder)
        settings = dataclasses.replace(suite[name], source=None, layout=None)  # functions cannot be sent
        ours, *theirs = (
            (np.nan,) * 3
            if library == "YDF" and suite[name].extra_trees
            else pool.submit(measure, library, settings, data, options.threads).result()
            for library, pool in pools.items()
        )
        fits, predicts, scores = np.transpose(theirs)
        ratios.append((fits / ours[0], predicts / ours[1]))
        cells = [name, f"{ours[0]:.3f}", *(f"{ratio:.1f}x" for ratio in ratios[-1][0]), f"{ours[1] * 1000:.2f}"]
        cells += [*(f"{ratio:.1f}x" for ratio in ratios[-1][1]), *(f"{score:.3f}" for score in (ours[2], *scores))]
        print("| " + " | ".join(cells).replace("nanx", "").replace("nan ", " ") + " |", flush=True)
    for task, table in zip(("fit", "predict"), np.transpose(ratios, (1, 0, 2)), strict=True):
        fastest = np.nanmin(table, axis=1)
        means = ", ".join(
            f"{geometric_mean(own[own > 0]):.1f}x {peer}" for peer, own in zip(peers, table.T, strict=True)
        )
        print(f"\n{task}: {means}; {geometric_mean(fastest):.1f}x the fastest peer, and at least {fastest.min():.1f}x")


if __name__ == "__main__":
    main()
