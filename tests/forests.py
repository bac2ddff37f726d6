"""Small fits that between them take every kind of column, criterion and search path."""

import hashlib
from functools import cache

import numpy as np
from scipy import sparse

from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

N_ROWS = 3000  # enough for wide bins at the root. The nodes below pass through every other path.


def _uniform(seed, *shape):
    """A bit generator's raw stream, unlike its distributions, is the same in every NumPy."""
    return (np.random.PCG64(seed).random_raw(shape) >> 11) / 2.0**53


@cache
def tables():
    numbers = _uniform(0, N_ROWS, 12)
    numbers[:, 4:9] = np.floor(numbers[:, 4:9] * [2, 5, 25, 300, 1])
    numbers[:, 9] = 1 + numbers[:, 9] * 1e-12
    gaps = np.where(_uniform(1, N_ROWS, 12) < 0.1, np.nan, numbers)
    levels = gaps.copy()
    levels[:, 10] = np.floor(numbers[:, 10] * 5 * N_ROWS)
    mostly_zero = np.hstack([numbers, _uniform(2, N_ROWS, 60)]) * (_uniform(3, N_ROWS, 72) < 0.03)
    return {
        "numbers": numbers,
        "gaps": gaps,
        "levels": levels,
        "sparse": sparse.csr_array(mostly_zero),
        "integers": 2**62 + np.floor(numbers * 50).astype(np.int64),
        "dates": np.floor(numbers * 1e15).astype("timedelta64[ns]"),  # as format 1 read dates
    }


@cache
def targets():
    X = tables()["numbers"]
    y = 4 * X[:, 0] * X[:, 1] + X[:, 5] % 2 + X[:, 7] % 3 / 2 + 2 * _uniform(4, N_ROWS)
    return {
        "number": y,
        "numbers": np.column_stack([y, X[:, 2] + y % 1]),
        "two": y > 2.5,
        "many": np.floor(y).astype(int),
        "labels": np.column_stack([y > 2, np.floor(y / 2)]).astype(int),
    }


@cache
def weights():
    return {None: None, "whole": np.floor(1 + 3 * _uniform(5, N_ROWS)), "real": 0.1 + _uniform(5, N_ROWS)}


# For each name: the estimator, the table, the target, the weights, and parameters.
FITS = {
    "gini": (RandomForestClassifier, "numbers", "two", None, {}),
    "gini, all features": (RandomForestClassifier, "numbers", "many", None, {"max_features": None}),
    "gini, gaps": (RandomForestClassifier, "gaps", "many", None, {}),
    "gini, levels": (RandomForestClassifier, "levels", "many", None, {}),
    "gini, sparse": (RandomForestClassifier, "sparse", "two", None, {}),
    "gini, integers": (RandomForestClassifier, "integers", "two", None, {}),
    "gini, outputs": (RandomForestClassifier, "numbers", "labels", None, {}),
    "gini, leaf size": (RandomForestClassifier, "numbers", "many", None, {"min_samples_leaf": 4}),
    "gini, sums": (RandomForestClassifier, "gaps", "two", None, {"n_combined_features": 3}),
    "gini, balanced samples": (RandomForestClassifier, "numbers", "many", None, {"class_weight": "balanced_subsample"}),
    "gini, no replacement": (RandomForestClassifier, "numbers", "two", None, {"replace": False}),
    "gini, best first": (RandomForestClassifier, "numbers", "many", None, {"max_leaf_nodes": 50}),
    "gini, whole weights": (DecisionTreeClassifier, "levels", "two", "whole", {}),
    "gini, real weights": (DecisionTreeClassifier, "numbers", "many", "real", {"min_weight_fraction_leaf": 0.002}),
    "gini, random cuts": (ExtraTreesClassifier, "gaps", "many", None, {}),
    "entropy": (RandomForestClassifier, "gaps", "many", None, {"criterion": "entropy"}),
    "squares": (RandomForestRegressor, "numbers", "number", None, {}),
    "squares, gaps": (RandomForestRegressor, "gaps", "number", None, {"max_features": 0.4}),
    "squares, levels": (RandomForestRegressor, "levels", "number", None, {}),
    "squares, sparse": (RandomForestRegressor, "sparse", "number", None, {"max_features": 0.3}),
    "squares, dates": (RandomForestRegressor, "dates", "number", None, {"max_samples": 0.5}),
    "squares, outputs": (RandomForestRegressor, "levels", "numbers", None, {}),
    "squares, leaf size": (QuantileForestRegressor, "numbers", "number", None, {"min_samples_leaf": 5}),
    "squares, monotonic": (RandomForestRegressor, "numbers", "number", None, {"monotonic_cst": [1, -1] + [0] * 10}),
    "squares, pruned": (RandomForestRegressor, "numbers", "number", None, {"ccp_alpha": 1e-3}),
    "squares, real weights": (DecisionTreeRegressor, "numbers", "number", "real", {"min_impurity_decrease": 1e-5}),
    "squares, random cuts": (ExtraTreesRegressor, "numbers", "number", None, {}),
    "poisson": (RandomForestRegressor, "numbers", "number", None, {"criterion": "poisson"}),
    "medians": (RandomForestRegressor, "gaps", "numbers", None, {"criterion": "absolute_error", "max_features": 3}),
}


def fit(name):
    kind, table, target, weight, parameters = FITS[name]
    parameters = parameters | ({"categorical_features": [4, 5, 6, 7, 10]} if table == "levels" else {})
    parameters |= {"n_estimators": 4} if hasattr(kind, "bootstrap") else {}
    return kind(random_state=7, **parameters).fit(tables()[table], targets()[target], weights()[weight])


def digest(model):
    """Of every split and every leaf's value. Impurities are left out, since they take a logarithm from the system."""
    forest = model._current().forest
    parts = (forest.nodes, forest.records, forest.values, forest.leaf_counts, forest.leaf_weights, forest.node_starts)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()[:16]
