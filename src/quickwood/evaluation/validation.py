"""Held-out splits for rows that are not independent, and tuning by out-of-bag loss."""

import dataclasses
import itertools
import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
from sklearn.base import clone

from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.parameters import resolve_max_features
from quickwood.evaluation.assessment import Assessment
from quickwood.evaluation.predictions import HELD_OUT, fitted_out_of_bag, from_values
from quickwood.support.progress import progress_bar

HELD_OUT_SHARE = 0.25
_TIME_BLOCKS = 80
_LEAF_SIZES = (1, 3, 5, 10, 20, 50)
_FEATURE_SHARES = ("log2", "sqrt", 1 / 3, 2 / 3, 1.0)


def hold_out_groups(groups: np.ndarray, seed: int) -> np.ndarray:
    """Whether each row is held out: whole groups, drawn at random. `groups` are numbers from 0 up."""
    return hold_out_latest(np.random.default_rng(seed).permutation(groups.max() + 1)[groups])


def hold_out_latest(times: np.ndarray) -> np.ndarray:
    """Whether each row is held out: the latest quarter, or the nearest to it that keeps equal times together."""
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        raise ValueError("it has only one value, so no rows can be held out")
    shares_after = 1 - counts.cumsum()[:-1] / len(times)
    return times > distinct[np.abs(shares_after - HELD_OUT_SHARE).argmin()]


def time_blocks(times: np.ndarray) -> np.ndarray:
    """Each row's stretch of time, as a group for error bars: rows that are close in time err alike."""
    return np.searchsorted(np.sort(times), times) * _TIME_BLOCKS // len(times)


def assess_held_out(model: TreeModel, X: Any, y: np.ndarray, is_held: np.ndarray, groups: np.ndarray) -> Assessment:
    """Fit a forest like `model` without the held-out rows of an Arrow table, and judge it on them."""
    twin, held_X, held_y = clone(model).fit(X.filter(~is_held), y[~is_held]), X.filter(is_held), y[is_held]
    found = from_values(fitted_of(twin), held_y, fitted_of(twin).values(held_X), HELD_OUT)
    numbers = np.unique(groups[is_held], return_inverse=True)[1]
    return Assessment(twin, held_X, held_y, dataclasses.replace(found, groups=numbers))


def tune(model: Ensemble, X: Any, y: Any, fixed: Collection[str] = ()) -> dict[str, Any]:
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
                forest = clone(model).set_params(**trial, oob_score=True, verbose=0).fit(X, y)
                skills[key] = fitted_out_of_bag(forest, y).skill
                advance(1)
            return skills[key]

        for turn, name in enumerate(itertools.cycle(choices)):
            earlier = best
            best = max([best, *(best | {name: option} for option in choices[name])], key=skill)
            if turn and best == earlier:
                break
    return best
