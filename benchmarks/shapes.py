"""A second suite for `peers.py --shapes`: other data, shapes, layouts and settings."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from workloads import Workload, synthetic


def _binary():
    X, y = synthetic(40_000, 100)
    return (X > 0).astype(np.float32), y


def _ties():
    X, y = synthetic(60_000, 20)
    return np.maximum(X, 0).round(), y


def _friedman(n_rows, n_features):
    X, y = make_friedman1(n_rows, n_features, noise=1, random_state=0)
    return X.astype(np.float32), y


def _binary_regression():
    X, y = _friedman(20_000, 40)
    return (X > 0.5).astype(np.float32), y


def _one_feature():
    X, y = _friedman(200_000, 5)
    return X[:, 3:4].copy(), (y > np.median(y)).astype(int)


def _one_hot():
    X, y = synthetic(30_000, 14)
    levels = [np.eye(80, dtype=np.float32)[(column * 8 % 80).astype(int) % 80] for column in X.T[:4]]
    return np.hstack([X[:, 4:], *levels]), y


def _frame(X):
    return pd.DataFrame(X).add_prefix("x")


def _plain():
    return synthetic(50_000, 40)


def _large(n_rows, n_features, depth, all_features, regression):
    make = partial(_friedman if regression else synthetic, n_rows * 5 // 4, n_features)
    task, share = "regression" if regression else "classes", "all" if all_features else "a third"
    name = f"{task}, {n_rows:,} x {n_features}, depth {depth}, {share}"
    return name, Workload(make, 30, regression, all_features, a_third=True, max_depth=depth)


_LARGE = (
    (200_000, 10, 12, False),
    (200_000, 100, 8, False),
    (500_000, 20, 6, True),
    (500_000, 20, 10, True),
    (5_000_000, 10, 4, False),
)
LARGE_NODES = dict(_large(*shape, regression) for regression in (True, False) for shape in _LARGE)
SHAPES = {
    "tall": Workload(lambda: synthetic(600_000, 6), 4),
    "wide": Workload(lambda: synthetic(1_000, 5_000, n_informative=40), 50),
    "one feature": Workload(_one_feature, 20),
    "tiny": Workload(lambda: synthetic(150, 6), 100),
    "all 0/1": Workload(_binary, 20),
    "all 0/1, regression": Workload(_binary_regression, 20, regression=True, all_features=True),
    "one-hot": Workload(_one_hot, 20),
    "heavy ties": Workload(_ties, 20),
    "100 classes": Workload(lambda: synthetic(30_000, 30, n_classes=100), 10),
    "1:1000": Workload(lambda: synthetic(100_000, 20, weights=[0.999], flip_y=0), 20),
    "regression, all features": Workload(lambda: _friedman(30_000, 20), 10, regression=True, all_features=True),
    "stumps": Workload(lambda: synthetic(300_000, 20), 50, max_depth=1),
    "depth 5, regression": Workload(
        lambda: _friedman(100_000, 20), 30, regression=True, all_features=True, max_depth=5
    ),
    "depth 8": Workload(_plain, 40, max_depth=8),
    "leaf size 20": Workload(_plain, 20, leaf_size=20),
    "float64": Workload(_plain, 20, layout=lambda X: X.astype(np.float64) * 1.1),
    "Fortran order": Workload(_plain, 20, layout=np.asfortranarray),
    "data frame": Workload(_plain, 20, layout=_frame),
    "extra trees": Workload(_plain, 20, extra_trees=True),
    "extra trees, small": Workload(lambda: synthetic(1_000, 20), 200, extra_trees=True),
    "extra trees, regression": Workload(
        lambda: _friedman(30_000, 20), 10, regression=True, all_features=True, extra_trees=True
    ),
    "kddcup99": Workload("kddcup99_10pct", 10),
    "higgs": Workload("higgs_7500", 100),
    "mammography": Workload("mammography", 100),
    "zip_code": Workload("zip_code", 50),
    "abalone": Workload("abalone", 100, regression=True, all_features=True),
}
