"""A model's features and parameters, as the commands list them."""

from typing import Any

from quickwood.cli.recipe import Recipe
from quickwood.data.columns import CATEGORY, DATE, INSTANT, NUMBER
from quickwood.estimators.base import fitted_of


def kinds_of(model: Any) -> list[str]:
    """number, category or date. A duration is a number."""
    plain = {CATEGORY: CATEGORY, DATE: DATE, INSTANT: DATE}
    return [plain.get(fitted_of(model).schema.kinds.get(at, NUMBER), NUMBER) for at in range(model.n_features_in_)]


def feature_list(model: Any) -> list[dict[str, Any]]:
    return [
        {"name": name, "kind": kind}
        for name, kind in zip(fitted_of(model).schema.display_names, kinds_of(model), strict=True)
    ]


def describe(model: Any) -> dict[str, Any]:
    """What `quickwood show` prints."""
    fitted = fitted_of(model)
    features, classes = feature_list(model), [own.tolist() for own in fitted.classes]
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
