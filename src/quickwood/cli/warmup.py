"""Compiles ahead of time, by doing on tiny data what users commonly do.

Machine code is specialised, by the criterion and by whether there are categories or missing values, among other
things. A mix that is not listed here still works, and compiles on first use.
"""

import copy
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from quickwood import inspection
from quickwood.estimators.forests import RandomForestClassifier, RandomForestRegressor

_N_ROWS = 300
_TASKS = {"two classes": 2, "many classes": 5, "regression": None}
# The levels of each category column. Few levels and many are stored differently.
_COLUMNS = {"numbers": (), "few levels": (3,), "many levels": (60,), "few and many levels": (3, 60)}
_LEAF_SIZES = (1, 3)  # all sizes above 1 share their code


def warm_up(announce: Callable[[str], None] = lambda step: None) -> None:
    """Fit, load, predict and explain, for each common kind of data."""
    for (task, n_classes), (columns, n_levels) in itertools.product(_TASKS.items(), _COLUMNS.items()):
        kind = RandomForestClassifier if n_classes else RandomForestRegressor
        for has_gaps, leaf_size in itertools.product((False, True), _LEAF_SIZES):
            X, y = _data(n_classes, n_levels, has_gaps)
            X[:, -1] += 1e12 * (leaf_size > 1)  # thresholds that float32 cannot hold are walked differently
            model = kind(40, min_samples_leaf=leaf_size, categorical_features=[*range(len(n_levels))], random_state=0)
            model.set_params(oob_score=True).fit(X, y)
            _use(copy.deepcopy(model), X, y)  # a copy is checked as a loaded file is
        announce(f"{task}, {columns}")


def _data(n_classes: int | None, n_levels: tuple[int, ...], has_gaps: bool) -> tuple[np.ndarray, np.ndarray]:
    random = np.random.default_rng(0)
    n_values = (*n_levels, 2, *[1000] * 9)
    X = random.integers(n_values, size=(_N_ROWS, len(n_values))).astype(np.float64)
    if has_gaps:
        X[::7] = np.nan
    return X, random.integers(n_classes or _N_ROWS, size=_N_ROWS)


def _use(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    for rows in (X[:1], X.repeat(8, axis=0)):  # few rows take another route
        model.predict(rows)
        (model.predict_set if hasattr(model, "classes_") else model.predict_interval)(rows)
    inspection.oob_curve(model, X, y)
    inspection.unbiased_importance(model, X, y)
    inspection.partial_dependence(model, X[:8], 0)
    inspection.shap_values(model, X[:1])
