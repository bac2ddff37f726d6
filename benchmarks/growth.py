"""What ten times the rows, columns, classes, groups, times or trees cost: python benchmarks/growth.py

Each size runs in a process of its own, on one thread. Memory is how far the fit raises the process's, model included.
"""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from resources import make_data, peak_growth
from timing import best_time

import quickwood
from quickwood.causal import CausalForest
from quickwood.survival import RandomSurvivalForest

SIZES = {"rows": 20_000, "columns": 20, "trees": 20, "classes": 4, "groups": 500, "times": 500}
FORESTS = {
    "classes": (quickwood.RandomForestClassifier, "classes", "groups"),
    "regression": (quickwood.RandomForestRegressor,),
    "quantiles": (quickwood.QuantileForestRegressor,),
    "survival": (RandomSurvivalForest, "times"),
    "isolation": (quickwood.IsolationForest,),
    "causal": (CausalForest,),
}
N_PREDICTED = 10_000


def training(forest, sizes, n_rows, has_groups):
    X, y = make_data(n_rows, sizes["columns"], sizes["classes"] * (forest == "classes"))
    is_odd = np.arange(n_rows) % 2 == 1
    if forest == "survival":
        y = np.rec.fromarrays([is_odd, 1.0 + y.argsort().argsort() * sizes["times"] // n_rows], names="event,time")
    extras = {"groups": np.arange(n_rows) % sizes["groups"]} if has_groups else {}
    return X, y, extras | ({"treatment": is_odd} if forest == "causal" else {})


def measure(forest, sizes, has_groups):
    model = FORESTS[forest][0](n_estimators=sizes["trees"], n_jobs=1, random_state=0)
    X, y, extras = training(forest, sizes, 10_000, has_groups)
    model.fit(X, y, **extras).predict(X)
    model, (X, y, extras) = type(model)(**model.get_params()), training(forest, sizes, sizes["rows"], has_groups)
    memory = peak_growth(lambda: model.fit(X, y, **extras))
    return np.array([best_time(lambda: model.fit(X, y, **extras)), best_time(model.predict, X[:N_PREDICTED]), memory])


def in_process(*args):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *args).result()


def main():
    print("| forest | ten times the | fit time | time for 10,000 rows | fit's memory, MB |\n|---|---|---|---|---|")
    for forest, (_, *own) in FORESTS.items():
        plain = in_process(forest, SIZES, False)
        for name in ("rows", "columns", "trees", *own):
            before = in_process(forest, SIZES, True) if name == "groups" else plain
            after = in_process(forest, SIZES | {name: 10 * SIZES[name]}, name == "groups")
            (fit, predict), memory = after[:2] / before[:2], f"{before[2] / 1e6:.0f} to {after[2] / 1e6:.0f}"
            print(f"| {forest} | {name} | {fit:.1f}x | {predict:.1f}x | {memory} |", flush=True)


if __name__ == "__main__":
    main()
