"""Compiles ahead of time, by doing on tiny data what users commonly do.

Machine code is specialised, by the criterion and by whether there are categories or missing values, among other
things. A mix that is not listed here still works, and compiles on first use.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from quickwood import inspection
from quickwood.estimators.forests import RandomForestClassifier, RandomForestRegressor

_N_ROWS = 300
_TASKS = {"two classes": 2, "many classes": 5, "regression": None}
_COLUMNS = {
    "numbers": (False, False),
    "numbers with gaps": (True, False),
    "categories": (False, True),
    "categories and gaps": (True, True),
}


def warm_up(announce: Callable[[str], None] = lambda step: None) -> None:
    """Fit, predict and explain with the default parameters, for each common kind of data."""
    for (task, n_classes), (columns, traits) in itertools.product(_TASKS.items(), _COLUMNS.items()):
        kind = RandomForestClassifier if n_classes else RandomForestRegressor
        for dtype in (np.float32, np.float64):
            X, y, categories = _data(n_classes, dtype, *traits)
            _use(kind(40, oob_score=True, categorical_features=categories, random_state=0).fit(X, y), X, y)
        announce(f"{task}, {columns}")


def _data(n_classes: int | None, dtype: Any, has_gaps: bool, has_categories: bool) -> tuple[Any, Any, list[int] | None]:
    random = np.random.default_rng(0)
    X, y = random.random((_N_ROWS, 4)).astype(dtype), random.integers(n_classes or _N_ROWS, size=_N_ROWS)
    if has_categories:  # few levels and many are stored differently
        X[:, :2] = np.floor(X[:, :2] * (3, 60))
    if has_gaps:
        X[::7] = np.nan
    return X, y, [0, 1] if has_categories else None


def _use(model: Any, X: np.ndarray, y: np.ndarray) -> None:
    for rows in (X[:1], X):
        model.predict(rows)
        model._values(rows)
        (model.predict_set if model._classes else model.predict_interval)(rows)
    inspection.unbiased_importance(model, X, y)
    inspection.partial_dependence(model, X[:8], 0)
    inspection.shap_values(model, X[:1])
