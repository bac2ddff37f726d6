"""Brings the plain form of a model that an earlier release saved up to the present format."""

import json
from typing import Any

import numpy as np

_MEMBERS = ("rows", "targets", "weights", "ranks", "running", "ends")


def migrated(version: str, plain: dict[str, Any], parameters: dict[str, Any], attributes: dict[str, Any]) -> Any:
    """Whatever belongs to the fitted model is taken out of `attributes`."""
    return _from_format_1(plain, parameters, attributes) if version == "1" else plain


def _from_format_1(plain: dict[str, Any], parameters: dict[str, Any], attributes: dict[str, Any]) -> dict[str, Any]:
    """It kept its parts as private attributes, drew rows straight by their weights, and counted each row once."""
    parts: dict[str, Any] = {}
    if "_voted_hard_" in attributes:
        by_output, sizes = (
            attributes.pop("_true_shares_"),
            attributes.pop("_class_sizes_").astype(np.int64, casting="safe"),
        )
        by_class = np.split(attributes.pop("_true_shares_by_class_"), np.cumsum(sizes[:-1]))
        parts["sets"] = {
            "voting": "hard" if attributes.pop("_voted_hard_") else "soft",
            "by_output": _scores(-by_output[:, ::-1].ravel(), [by_output.shape[1]] * len(by_output)),
            "by_class": _scores(np.concatenate([-own[::-1] for own in by_class]), sizes),
        }
    if "_scaled_errors_" in attributes:
        errors = attributes.pop("_scaled_errors_")
        scores = _scores(errors.T.ravel(), [len(errors), 0] * errors.shape[1])
        parts["intervals"] = {"floors": attributes.pop("_spread_floors_"), "scores": scores}
    if "_member_rows_" in attributes:
        members = {name: attributes.pop(f"_member_{name}_") for name in _MEMBERS}
        parts["quantiles"] = {"members": members, "leaf_size": 0, "shares": np.empty((3, 0))}
    if "_synthetic_seed" in attributes:
        parts["synthetic"] = {"seed": attributes.pop("_synthetic_seed")}
    if "recipe_" in attributes:  # only the command line knew of groups and time
        recipe = json.loads(attributes["recipe_"])
        if column := recipe.pop("split_column", None):
            attributes["split_columns_"] = {"groups" if recipe.get("split_kind") == "category" else "time": column}
        attributes["recipe_"] = json.dumps(recipe)
    bags, class_weight = plain.get("bags"), parameters.get("class_weight")
    is_balanced = isinstance(class_weight, str) and class_weight == "balanced_subsample"
    return plain | {
        "schema": plain["schema"] | {"ordered": [], "ids": [], "calendars": []},
        "bags": bags and bags | {"arrays": bags["weights"], "runs": [_run(run, is_balanced) for run in bags["runs"]]},
        "seed": attributes.pop("_seed") if bags else 0,
        "weights": None,
        "fingerprints": [],
        "parts": parts,
    }


def _scores(values: np.ndarray, sizes: Any) -> dict[str, np.ndarray]:
    return {"values": values, "weights": np.empty(0), "sizes": np.array(sizes, np.int64)}


def _run(run: dict[str, Any], is_balanced: bool) -> dict[str, Any]:
    plan = run["sampling"]
    later = dict.fromkeys(["units", "chances", "strata"]) | {"is_reweighted": is_balanced, "has_groups": False}
    return run | {"sampling": plan and plan | later | {"rates": plan["weights"]}}
