"""Sparse input beside scikit-learn, each in its own process: python benchmarks/sparse_input.py"""

import importlib
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from resources import peak_growth, resident
from scipy import sparse
from timing import best_time

SHAPE, DENSITY, N_TREES = (50_000, 20_000), 0.002, 100


def make_data(shape, seed):
    X = sparse.random_array(shape, density=DENSITY, format="csr", dtype=np.float32, rng=seed)
    return X, X @ np.random.default_rng(0).normal(size=shape[1]) ** 3 > 0


def measure(library):
    model = importlib.import_module(library).RandomForestClassifier(N_TREES, n_jobs=-1, random_state=0)
    (X, y), (X_test, y_test) = make_data(SHAPE, 1), make_data((10_000, SHAPE[1]), 2)
    model.fit(X[:300], y[:300]).predict(X_test)
    start = time.perf_counter()
    growth = peak_growth(model.fit, X, y)
    fit, predict = time.perf_counter() - start, best_time(model.predict_proba, X_test)
    return fit, predict, growth / 1e6, resident("VmHWM") / 1e6, model.score(X_test, y_test)


if __name__ == "__main__":
    print("| library | fit, s | predict, s | fit adds, MB | whole process, MB | accuracy |\n|---|---|---|---|---|---|")
    for library in ("quickwood", "sklearn.ensemble"):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            print(
                "| {} | {:.2f} | {:.3f} | {:.0f} | {:.0f} | {:.3f} |".format(
                    library, *pool.submit(measure, library).result()
                )
            )
