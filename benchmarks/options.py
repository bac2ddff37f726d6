"""Fit time of each option, beside scikit-learn with the same option: python benchmarks/options.py"""

import argparse
import warnings

import numpy as np
import sklearn.ensemble
from timing import best_time
from workloads import synthetic

import quickwood

SIZES = {"small": (1_000, 100), "large": (50_000, 4)}  # rows and trees
DIRECTIONS = [1, -1] + [0] * 18
OPTIONS = {
    "gini": ("RandomForestClassifier", {}),
    "entropy": ("RandomForestClassifier", {"criterion": "entropy"}),
    "entropy, 10 classes": ("RandomForestClassifier", {"criterion": "entropy"}),
    "class_weight balanced": ("RandomForestClassifier", {"class_weight": "balanced"}),
    "class_weight balanced_subsample": ("RandomForestClassifier", {"class_weight": "balanced_subsample"}),
    "min_samples_leaf": ("RandomForestClassifier", {"min_samples_leaf": 20}),
    "min_weight_fraction_leaf": ("RandomForestClassifier", {"min_weight_fraction_leaf": 0.01}),
    "max_leaf_nodes": ("RandomForestClassifier", {"max_leaf_nodes": 64}),
    "min_impurity_decrease": ("RandomForestClassifier", {"min_impurity_decrease": 1e-3}),
    "ccp_alpha": ("RandomForestClassifier", {"ccp_alpha": 1e-3}),
    "oob_score": ("RandomForestClassifier", {"oob_score": True}),
    "classes, 4 outputs": ("RandomForestClassifier", {}),
    "extra trees, classes": ("ExtraTreesClassifier", {}),
    "squared_error": ("RandomForestRegressor", {}),
    "poisson": ("RandomForestRegressor", {"criterion": "poisson"}),
    "absolute_error": ("RandomForestRegressor", {"criterion": "absolute_error"}),
    "monotonic_cst": ("RandomForestRegressor", {"monotonic_cst": DIRECTIONS}),
    "regression, 4 outputs": ("RandomForestRegressor", {}),
    "extra trees, regression": ("ExtraTreesRegressor", {}),
}


def data_for(option, estimator, n_rows):
    X, y = synthetic(n_rows, 20, n_classes=10 if "10 classes" in option else 2)
    if "4 outputs" not in option and "Classifier" in estimator:
        return X, y
    rng = np.random.default_rng(0)
    signal = np.sin(X @ rng.normal(size=(20, 4)) / 8) + X[:, :1] / 4 + rng.normal(size=(n_rows, 4)) / 4
    targets = signal > 0 if "Classifier" in estimator else np.exp(signal / 2)
    return X, targets if "4 outputs" in option else targets[:, 0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("options", nargs="*", default=list(OPTIONS))
    warnings.simplefilter("ignore")
    print("| option | " + " | ".join(SIZES) + " |\n|---|---|---|")
    for option in parser.parse_args().options:
        estimator, parameters = OPTIONS[option]
        ratios = []
        for n_rows, n_trees in SIZES.values():
            X, y = data_for(option, estimator, n_rows)
            ours, theirs = (
                getattr(library, estimator)(n_trees, n_jobs=-1, random_state=0, **parameters)
                for library in (quickwood, sklearn.ensemble)
            )
            ours.fit(X, y)
            ratios.append(best_time(theirs.fit, X, y) / best_time(ours.fit, X, y))
        print(f"| {option} | " + " | ".join(f"{ratio:.1f}x" for ratio in ratios) + " |")


if __name__ == "__main__":
    main()
