"""Fit and predict beside another checkout: python benchmarks/release.py DATA_FOLDER OTHER_CHECKOUT

The two take turns, on one thread, on the sets that nothing was tuned on. Their predictions must be equal.
"""

import argparse
import os
import sys
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from timing import best_time, geometric_mean
from workloads import load, untuned

ROUNDS = 5


def use(checkout):
    if hasattr(os, "sched_setaffinity"):  # on a shared machine, one core can be far slower than another
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    sys.path.insert(0, str(Path(checkout, "src")))


def measure(is_regression, parameters, X, y, X_test):
    import quickwood

    model = (quickwood.RandomForestRegressor if is_regression else quickwood.RandomForestClassifier)(**parameters)
    fit = best_time(model.fit, X, y, budget=0.02)
    predict = model.predict if is_regression else model.predict_proba
    return fit, best_time(predict, X_test, budget=0.01), predict(X_test)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("other", help="a folder whose src/ has the package: a checkout, or an installed wheel")
    parser.add_argument("--trees", type=int, default=30)
    parser.add_argument("--rows", type=int, default=10_000, help="to predict")
    options, ratios = parser.parse_args(), defaultdict(list)
    checkouts = options.other, Path(__file__).parents[1]
    pools = [ProcessPoolExecutor(1, get_context("spawn"), use, [own]) for own in checkouts]
    for workload in untuned(options.folder).values():
        X, y, X_test, _ = load(workload, options.folder)
        data, task = (
            (X, y, np.resize(X_test, (options.rows, X.shape[1]))),
            ("classes", "regression")[workload.regression],
        )
        usual = {"n_estimators": options.trees, "max_features": workload.max_features(X.shape[1]), "random_state": 0}
        settings = {"full depth": {}, "depth 8": {"max_depth": 8}}
        for name, own in (settings | ({"leaves of 5": {"min_samples_leaf": 5}} if workload.regression else {})).items():
            job = measure, workload.regression, usual | own | {"n_jobs": 1}, *data
            runs = [[pool.submit(*job).result() for pool in pools] for _ in range(ROUNDS)]
            np.testing.assert_array_equal(runs[0][0][2], runs[0][1][2])
            other, ours = np.min([[run[:2] for run in pair] for pair in runs], axis=0)
            ratios[f"{task}, {name}"].append(other / ours)
    for pool in pools:
        pool.shutdown()
    print("| forest | sets | fit | predict |\n|---|---|---|---|")
    for name, own in sorted(ratios.items()):
        cells = (f"{geometric_mean(one):.2f}x ({one.min():.2f} to {one.max():.2f})" for one in np.transpose(own))
        print(f"| {name} | {len(own)} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
