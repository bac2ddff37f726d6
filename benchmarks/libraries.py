"""Each library, set to grow a workload's forest as nearly as it can."""

import importlib
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from timing import best_time

MODULES = {"quickwood": "quickwood", "oneDAL": "sklearnex.ensemble", "scikit-learn": "sklearn.ensemble"}
FIT_BUDGET, PREDICT_BUDGET = 1.0, 0.3  # seconds for repeats
RSCRIPT = os.environ.get("RSCRIPT", "Rscript")
SLOW_ENGINE, SCALED = "‡", "§"


@dataclass
class Timing:
    fit: float  # seconds
    predict: float
    predicted: np.ndarray
    fit_mark: str = ""
    predict_mark: str = ""


class InPython:
    def timed(self, X, y, X_test):
        fit, predicted = best_time(self.fit, X, y, budget=FIT_BUDGET), self.predict(X_test)
        return Timing(fit, best_time(self.predict, X_test, budget=PREDICT_BUDGET), predicted)


class ScikitLike(InPython):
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

    def timed(self, X, y, X_test):
        if self.library != "scikit-learn":  # the others load their code on first use
            self.fit(X[:2000], y[:2000])
        found = super().timed(X, y, X_test)
        if self.library == "scikit-learn":  # its threads can cost more than they save
            self.model.n_jobs = 1
            found.predict = min(found.predict, best_time(self.predict, X_test, budget=PREDICT_BUDGET))
        return found


class Ydf(InPython):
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

    def timed(self, X, y, X_test):
        found = super().timed(X, y, X_test)
        found.predict_mark = SLOW_ENGINE * ("use_slow_engine" in self.engine)
        return found


class LightGbm(InPython):
    """Its forest mode. It grows one tree after another, so a long fit is stopped early and its times are scaled."""

    LONGEST = 4.0  # seconds

    def __init__(self, _, workload, n_features, threads):
        self.lightgbm, self.workload = importlib.import_module("lightgbm"), workload
        self.parameters = {
            "boosting": "rf",
            "bagging_fraction": 0.632,  # it cannot draw with replacement
            "bagging_freq": 1,
            "feature_fraction_bynode": workload.max_features(n_features) / n_features,
            "max_depth": workload.max_depth or -1,
            "min_data_in_leaf": workload.leaf_size,
            "min_sum_hessian_in_leaf": 1e-9,
            "histogram_pool_size": 1024,  # MB. A histogram for each leaf of a full tree would not fit in memory.
            "num_threads": threads,
            "verbose": -1,
        }

    def fit(self, X, y):
        n_classes = 0 if self.workload.regression else int(y.max()) + 1
        task = {0: {"objective": "regression"}, 2: {"objective": "binary"}}.get(n_classes)
        leaves = min(2 ** min(self.workload.max_depth or 17, 17), int(0.7 * len(y)))  # 2**17 is its limit
        parameters = self.parameters | (task or {"objective": "multiclass", "num_class": n_classes})
        parameters["num_leaves"] = leaves
        self.model = self.lightgbm.Booster(parameters, self.lightgbm.Dataset(X, y, params=parameters))
        start, n_grown = time.perf_counter(), 0
        while n_grown < self.workload.n_trees and time.perf_counter() - start < self.LONGEST:
            self.model.update()
            n_grown += 1
        self.scale = self.workload.n_trees / n_grown
        self.seconds_left = (time.perf_counter() - start) * (self.scale - 1)

    def predict(self, X):
        predicted = self.model.predict(X, num_threads=self.parameters["num_threads"])
        is_binary = predicted.ndim == 1 and not self.workload.regression
        return np.column_stack([1 - predicted, predicted]) if is_binary else predicted

    def timed(self, X, y, X_test):
        found, mark = super().timed(X, y, X_test), SCALED * (self.scale > 1)
        return Timing(found.fit + self.seconds_left, found.predict * self.scale, found.predicted, mark, mark)


class XgbRf(InPython):
    def __init__(self, _, workload, n_features, threads):
        self.model = getattr(
            importlib.import_module("xgboost"), "XGBRF" + ("Regressor" if workload.regression else "Classifier")
        )(
            n_estimators=workload.n_trees,
            subsample=0.632,  # it cannot draw with replacement
            colsample_bynode=workload.max_features(n_features) / n_features,
            max_depth=workload.max_depth or 0,
            min_child_weight=workload.leaf_size * (1 if workload.regression else 0.2),  # a sum of curvatures
            n_jobs=threads,
        )
        self.fit, self.predict = self.model.fit, self.model.predict if workload.regression else self.model.predict_proba


class Ranger:
    """Timed inside R, so that neither R's start nor the passing of data counts."""

    def __init__(self, _, workload, n_features, threads):
        shared = ("n_trees", "regression", "extra_trees", "max_depth", "leaf_size")
        self.settings = {name: int(getattr(workload, name) or 0) for name in shared}
        self.settings |= {"n_features": n_features, "max_features": workload.max_features(n_features)}
        self.settings |= {"threads": threads, "fit_budget": FIT_BUDGET, "predict_budget": PREDICT_BUDGET}

    def timed(self, X, y, X_test):
        with tempfile.TemporaryDirectory() as folder:
            for name, values in (("X", X), ("y", y), ("X_test", X_test)):
                np.ascontiguousarray(values, np.float64).tofile(Path(folder, name))
            pd.DataFrame([self.settings]).to_csv(Path(folder, "settings.csv"), index=False)
            subprocess.run([RSCRIPT, Path(__file__).with_name("ranger.R"), folder], check=True)
            results = np.fromfile(Path(folder, "results"))
        return Timing(
            *results[:2], results[2:] if self.settings["regression"] else results[2:].reshape(len(X_test), -1)
        )


LIBRARIES = dict.fromkeys(MODULES, ScikitLike) | {"YDF": Ydf, "ranger": Ranger, "LightGBM": LightGbm, "XGBRF": XgbRf}
WITHOUT_EXTRA_TREES = ("YDF", "LightGBM", "XGBRF")
