"""Runs one of Python's survival forests for survival.py, as survival.R does for R's. It needs no quickwood."""

import os
import sys
import time

import numpy as np
import pandas as pd

_MOST_CELLS = 1 << 28  # rows times distinct times times trees, at once


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, **options), time.process_time() - start


def scikit_survival(X, y, X_test, grid, n_trees):
    """A few trees at a time, since a whole forest may not fit in memory."""
    from sksurv.ensemble import RandomSurvivalForest
    from sksurv.util import Surv

    step, seconds, found = max(1, _MOST_CELLS // (len(X) * y.time.nunique())), np.zeros(2), 0
    for first in range(0, n_trees, step):
        model = RandomSurvivalForest(min(step, n_trees - first), random_state=first)
        seconds[0] += timed(model.fit, X, Surv.from_arrays(y.event > 0, y.time))[1]
        curves, taken = timed(model.predict_survival_function, X_test, return_array=True)
        seconds[1] += taken
        chances = np.pad(1 - curves, ((0, 0), (1, 0)))[:, np.searchsorted(model.unique_times_, grid, "right")]
        found += np.column_stack([model.predict(X_test), chances]) * len(model) / n_trees
    return seconds, found


def comprisk(X, y, X_test, grid, n_trees):
    from comprisk import CompetingRiskForest

    arguments = X, y.time.to_numpy(), y.event.to_numpy()
    CompetingRiskForest(2, n_jobs=1, device="cpu").fit(*arguments).predict_cif(X_test[:2])  # it compiles
    model, fit = timed(CompetingRiskForest(n_trees, n_jobs=1, device="cpu", random_state=0).fit, *arguments)
    risks = [model.predict_risk(X_test, cause + 1) for cause in range(y.event.max())]
    chances = model.predict_cif(X_test, grid).reshape(len(X_test), -1)
    return [fit, timed(model.predict_cif, X_test)[1]], np.column_stack([*risks, chances])


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    rows, run = pd.read_csv("rows.csv"), {"scikit-survival": scikit_survival, "comprisk": comprisk}[sys.argv[2]]
    is_test, X = rows.is_test == 1, rows.drop(columns=["is_test", "time", "event"]).to_numpy(float)
    seconds, found = run(X[~is_test], rows[~is_test], X[is_test], np.loadtxt("grid.csv"), int(sys.argv[3]))
    np.append(seconds, found).tofile("results")
