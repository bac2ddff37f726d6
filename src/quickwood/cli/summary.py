"""A model's features and parameters, as the commands list them."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.cli.recipe import Recipe
from quickwood.data.columns import CATEGORY, DATE, INSTANT, NUMBER
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of

if TYPE_CHECKING:
    from quickwood.cli.preparing import FitInput


def feature_list(schema: Schema) -> list[dict[str, Any]]:
    """The kind is number, category or date. A duration is a number."""
    plain = {CATEGORY: CATEGORY, DATE: DATE, INSTANT: DATE}
    return [
        {"name": name, "kind": plain.get(schema.kinds.get(at, NUMBER), NUMBER)}
        for at, name in enumerate(schema.display_names)
    ]


def fit_json(model: TreeModel, prepared: "FitInput", shares: np.ndarray, own: dict[str, Any]) -> dict[str, Any]:
    """What `fit --json` has for every task, around the task's `own`."""
    features = zip(feature_list(fitted_of(model, any_kind=True).schema), shares.tolist(), strict=True)
    return {
        "task": prepared.task,
        "target": prepared.recipe.target,
        "n_rows": fitted_of(model, any_kind=True).n_rows,
        **own,
        "features": [feature | {"importance": share} for feature, share in features],
        "decisions": [dataclasses.asdict(note) for note in prepared.notes],
        "parameters": model.get_params(),
    }


def describe(model: TreeModel) -> dict[str, Any]:
    """What `quickwood show` prints."""
    fitted = fitted_of(model, any_kind=True)
    features, classes = feature_list(fitted.schema), [own.tolist() for own in fitted.classes]
    for at, levels in fitted.schema.levels.items():
        features[at]["levels"] = levels
    return {
        "estimator": type(model).__name__,
        "task": fitted.task,
        "target": Recipe.of(model).target,
        "classes": classes[0] if len(classes) == 1 else classes or None,
        "n_rows": fitted.bags and fitted.n_rows,
        "n_trees": fitted.forest.n_trees,
        "n_nodes": len(fitted.forest.nodes),
        "oob_score": getattr(model, "oob_score_", None),
        "features": features,
        "parameters": model.get_params(),
    }
