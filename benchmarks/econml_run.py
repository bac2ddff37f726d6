"""Times econml for causal_peers.py, as grf.R times grf. It runs in a Python of its own, with an older scikit-learn."""

import csv
import os
import sys
import time
from pathlib import Path

import numpy as np
from econml.dml import CausalForestDML
from econml.grf import RegressionForest


def timed(name, call):
    start = np.array([time.perf_counter(), time.process_time()])
    call()
    (np.array([time.perf_counter(), time.process_time()]) - start).tofile(f"out_{name}")


os.chdir(sys.argv[1])
settings = next(csv.DictReader(Path("settings.csv").read_text().splitlines()))
n_trees, threads = int(settings["n_trees"]), int(settings["threads"])
X, new = (np.fromfile(name).reshape(-1, int(settings["n_features"])) for name in ("X", "X_new"))
# Its two folds each grow these forests on half of the rows, which is about the work of grf's centring.
centring = {"n_estimators": max(50, n_trees // 4), "inference": False, "max_samples": 0.5, "n_jobs": threads}
model = CausalForestDML(
    model_y=RegressionForest(**centring), model_t=RegressionForest(**centring), n_estimators=n_trees, n_jobs=threads
)
timed("fit_seconds", lambda: model.fit(np.fromfile("y"), np.fromfile("treatment"), X=X))
timed("predict_seconds", lambda: model.effect_interval(new))
