"""A model's features and parameters, as the commands list them."""

from typing import Any

from quickwood.cli.recipe import Recipe
from quickwood.data.columns import CATEGORY, DATE, INSTANT, NUMBER
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of


def feature_list(schema: Schema) -> list[dict[str, Any]]:
    """The kind is number, category or date. A duration is a number."""
    plain = {CATEGORY: CATEGORY, DATE: DATE, INSTANT: DATE}
    return [
        {"name": name, "kind": plain.get(schema.kinds.get(at, NUMBER), NUMBER)}
        for at, name in enumerate(schema.display_names)
    ]


def describe(model: TreeModel) -> dict[str, Any]:
    """What `quickwood show` prints."""
    fitted = fitted_of(model)
    features, classes = feature_list(fitted.schema), [own.tolist() for own in fitted.classes]
    for at, levels in fitted.schema.levels.items():
        features[at]["levels"] = levels
    return {
        "estimator": type(model).__name__,
        "task": "classification" if classes else "regression",
        "target": Recipe.of(model).target,
        "classes": classes[0] if len(classes) == 1 else classes or None,
        "n_rows": fitted.bags and fitted.n_rows,
        "n_trees": fitted.forest.n_trees,
        "n_nodes": len(fitted.forest.nodes),
        "oob_score": getattr(model, "oob_score_", None),
        "features": features,
        "parameters": model.get_params(),
    }
