"""Resolves the parameters that say how trees may use each feature. They name features, and trees see columns."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.data.schema import Schema
from quickwood.grow.problem import NO_LIMIT, Problem, Restrictions

if TYPE_CHECKING:
    from quickwood.estimators.base import TreeModel

INTERACTION_PRESETS = {"no_interactions": 1, "pairwise": 2}  # the most features on a path
_MOST_MEMBERSHIPS = 1 << 28


def constraints_of(model: "TreeModel", schema: Schema, problem: Problem) -> dict[str, Any]:
    """Fields of `Settings`."""
    monotonic, weights = directions_of(model.monotonic_cst, schema), _chances(model.feature_weights, schema)
    is_usable = np.ones(schema.n_columns, bool) if weights is None else weights > 0
    if monotonic is not None:
        _check_monotonic(monotonic, problem)
        is_usable[schema.n_features :] &= monotonic[schema.owners[schema.n_features :]] == 0  # weekdays come round
        monotonic = monotonic if monotonic.any() else None
    for name, given in (
        ("monotonic_cst", monotonic),
        ("feature_weights", weights),
        ("interaction_cst", model.interaction_cst),
    ):
        if given is not None and model.n_combined_features > 1:
            raise ValueError(f"{name} cannot hold for sums of features. Set n_combined_features=1 or {name}=None.")
    is_free = model.interaction_cst is None and is_usable.all()
    return {
        "monotonic": monotonic,
        "feature_weights": weights if weights is not None and np.ptp(weights[is_usable]) else None,
        "restrictions": None if is_free else _restrictions(model.interaction_cst, schema, is_usable),
    }


def _for_each_feature(given: Any, schema: Schema, default: float, name: str) -> np.ndarray:
    """From a list, or from a dict or a pandas series that names some of the features."""
    is_labelled = hasattr(given, "keys") and (isinstance(given, Mapping) or isinstance(given.keys()[0], str))
    try:
        values = np.array([given[key] for key in given.keys()] if is_labelled else given, np.float64)  # noqa: SIM118
    except (TypeError, ValueError):
        raise ValueError(f"{name} must give a number for each feature, as a list or by name. Got {given!r}.") from None
    if is_labelled:
        named, values = values, np.full(schema.n_features, default, np.float64)
        values[schema.feature_numbers(given.keys(), f"{name} is wrong: X")] = named
    if values.shape != (schema.n_features,):
        raise ValueError(f"{name} has shape {len(given)} but the input data X has {schema.n_features} features.")
    return values


def directions_of(given: Any, schema: Schema) -> np.ndarray | None:
    """`monotonic_cst` for each column."""
    if given is None:
        return None
    values = _for_each_feature(given, schema, 0, "monotonic_cst")
    if not np.isin(values, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(values)}.")
    return np.pad(values.astype(np.int8), (0, schema.n_columns - schema.n_features))


def _check_monotonic(directions: np.ndarray, problem: Problem) -> None:
    if problem.targets.shape[1] > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with multiple outputs: monotonic_cst needs a 1-D y."
        )
    if sum(problem.n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification. Drop monotonic_cst."
        )
    if directions[problem.n_levels > 0].any():
        raise ValueError(
            "Categorical features cannot have monotonic constraints. Set monotonic_cst to 0 for "
            "all categorical_features, or make the column an ordered categorical."
        )


def _chances(given: Any, schema: Schema) -> np.ndarray | None:
    if given is None:
        return None
    weights = _for_each_feature(given, schema, 1, "feature_weights")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise ValueError("feature_weights must be finite and not negative, and leave some feature a weight above 0.")
    return weights[schema.owners]


def _restrictions(given: Any, schema: Schema, is_usable: np.ndarray) -> Restrictions:
    if given is None or isinstance(given, str):
        anything = np.ones((schema.n_columns, 1), bool)
        return Restrictions(is_usable, schema.owners, INTERACTION_PRESETS.get(given, NO_LIMIT), anything)  # type: ignore[arg-type]
    if len(given) * schema.n_columns > _MOST_MEMBERSHIPS:
        raise ValueError(f'interaction_cst has too many sets: {len(given):,}. For every pair, use "pairwise".')
    sets = np.zeros((schema.n_features, len(given) + 1), bool)
    for number, features in enumerate(given):
        if isinstance(features, str) or not hasattr(features, "__iter__"):
            raise ValueError(f'interaction_cst must be a list of lists, such as [["a", "b"], ["c"]]. Got {given!r}.')
        sets[schema.feature_numbers(features, "interaction_cst is wrong: X"), number] = True
    sets[:, -1] = ~sets.any(axis=1)
    return Restrictions(is_usable, schema.owners, NO_LIMIT, sets[schema.owners])
