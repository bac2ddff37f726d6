"""Tuning by out-of-bag loss."""

import itertools
import warnings
from collections.abc import Collection
from typing import Any

from sklearn.base import clone

from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.parameters import resolve_max_features
from quickwood.evaluation.assessment import Assessment
from quickwood.evaluation.predictions import fitted_out_of_bag
from quickwood.support.progress import progress_bar

_LEAF_SIZES = (1, 3, 5, 10, 20, 50)
_FEATURE_SHARES = ("log2", "sqrt", 1 / 3, 2 / 3, 1.0)


def tune(model: Ensemble, X: Any, y: Any, fixed: Collection[str] = (), **dependence: Any) -> dict[str, Any]:
    """The leaf size and features per node with the least out-of-bag squared error. `fixed` ones stay as they are.

    It searches one parameter at a time, until neither can be bettered.
    """
    n_features = X.shape[1]
    counts = sorted({resolve_max_features(share, n_features) for share in _FEATURE_SHARES})
    choices = {"min_samples_leaf": _LEAF_SIZES, "max_features": counts}
    choices = {name: options for name, options in choices.items() if name not in fixed}
    start = {"min_samples_leaf": 1, "max_features": resolve_max_features(model.max_features, n_features)}
    best, skills = {name: start[name] for name in choices}, dict[tuple[int, ...], float]()
    with progress_bar(None, "forest", None) as advance, warnings.catch_warnings(action="ignore"):

        def skill(trial: dict[str, int]) -> float:
            if (key := tuple(trial.values())) not in skills:
                forest = clone(model).set_params(**trial, oob_score=True, verbose=0).fit(X, y, **dependence)
                plain = fitted_out_of_bag(forest, y)
                skills[key] = (Assessment(forest, X, y, plain).predictions if dependence else plain).skill
                advance(1)
            return skills[key]

        for turn, name in enumerate(itertools.cycle(choices)):
            earlier = best
            best = max([best, *(best | {name: option} for option in choices[name])], key=skill)
            if turn and best == earlier:
                break
    return best
