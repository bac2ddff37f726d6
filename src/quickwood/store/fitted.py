"""A fitted model's forest, schema, classes and samples as plain values, which files and pickles both hold.

Nothing here refers to a class of this package, so the classes are free to change.
"""

import dataclasses
from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, DESCRIPTIONS
from quickwood.data.schema import Schema
from quickwood.engine.sampling import Sampling
from quickwood.estimators.parameters import MOST_DRAWS, MOST_ENTRIES, MOST_FEATURES
from quickwood.forest import Forest
from quickwood.prediction.out_of_bag import Bags
from quickwood.store.refusals import is_whole, require
from quickwood.store.tree_checks import check_forest

HELD = ("_forest", "_schema", "_classes", "_bags")  # the attributes that the plain form stands for
_LEVEL_TYPES = {str, int, float, bool, np.longdouble}


def to_plain(attributes: dict[str, Any]) -> dict[str, Any]:
    forest, schema = attributes["_forest"], attributes["_schema"].to_json()
    plain = {
        "forest": {
            field.name: getattr(forest, field.name) for field in dataclasses.fields(forest) if field.name != "n_classes"
        },
        "schema": schema
        | {name: list(map(list, schema[name])) for name in ("kinds", "levels")}
        | {"in_nanoseconds": list(schema["in_nanoseconds"])},
        "classes": list(attributes["_classes"]),
    }
    if "_bags" in attributes:
        plain["bags"] = _plain_bags(attributes["_bags"])
    return plain


def from_plain(plain: dict[str, Any]) -> dict[str, Any]:
    """The attributes, once everything that a kernel will follow has been checked."""
    schema, classes = Schema.from_json(plain["schema"]), list(plain["classes"])
    for labels in classes:
        require(isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels), "an output has no classes")
    parts = dict(plain["forest"])
    parts |= {name: np.asarray(part) for name, part in parts.items() if isinstance(part, np.memmap)}  # from joblib
    parts["n_levels"] = parts["n_levels"].copy()  # a warm start keeps it after it has let go of the file
    forest = Forest(**parts, n_classes=tuple(map(len, classes)))
    _check_schema(schema, forest.n_levels)
    check_forest(forest)
    attributes = {"_forest": forest, "_schema": schema, "_classes": classes}
    if "bags" in plain:
        attributes["_bags"] = _bags_from(plain["bags"], forest)
    return attributes


def _check_schema(schema: Schema, n_levels: np.ndarray) -> None:
    size = schema.n_features
    require(is_whole(size, 1, MOST_FEATURES) and size == len(n_levels), "the schema and the trees differ in columns")
    if schema.names is not None:
        require(len(schema.names) == size and set(map(type, schema.names)) <= _LEVEL_TYPES, "a column has no name")
    for feature in [*schema.kinds, *schema.levels, *schema.in_nanoseconds]:
        require(is_whole(feature, 0, size - 1), "the schema describes a column that it does not have")
    require(set(schema.kinds.values()) <= DESCRIPTIONS.keys(), "a column is of an unknown kind")
    categories = {feature for feature, kind in schema.kinds.items() if kind == CATEGORY}
    require(categories == schema.levels.keys(), "the category columns are not those that have levels")
    for levels in schema.levels.values():
        are_plain = type(levels) is list and set(map(type, levels)) <= _LEVEL_TYPES
        require(are_plain and 0 < len(set(levels)) == len(levels), "a column's levels are not distinct text or numbers")
    require(np.array_equal(schema.n_levels, n_levels), "the schema and the trees differ in their counts of levels")


def _plain_bags(bags: Bags) -> dict[str, Any]:
    """Equal weights are held once, however many warm starts used them, and equal runs in a row are joined."""
    places: dict[bytes, int] = {}
    draws: dict[Sampling | None, Any] = {None: None}
    weights: list[Any] = []
    runs: list[dict[str, Any]] = []
    for n_trees, sampling in bags.runs:
        if sampling is not None and sampling not in draws:
            place = None if sampling.weights is None else places.setdefault(sampling.weights.tobytes(), len(places))
            if place == len(weights):
                weights.append(sampling.weights)
            sizes = {"n_rows": int(sampling.n_rows), "n_draws": int(sampling.n_draws)}
            draws[sampling] = sizes | {"replace": bool(sampling.replace), "weights": place}
        if runs and runs[-1]["sampling"] == draws[sampling]:
            runs[-1]["n_trees"] += int(n_trees)
        elif n_trees:
            runs.append({"n_trees": int(n_trees), "sampling": draws[sampling]})
    return {"n_rows": int(bags.n_rows), "runs": runs, "weights": weights}


def _bags_from(plain: dict[str, Any], forest: Forest) -> Bags:
    require(is_whole(plain["n_rows"], 0, MOST_ENTRIES), "the number of training rows is impossible")
    tables = [(weights, np.count_nonzero(weights)) for weights in map(_checked_weights, plain["weights"])]
    runs = tuple((run["n_trees"], _sampling_from(run["sampling"], tables)) for run in plain["runs"])
    sizes = [n_trees for n_trees, _ in runs]
    are_counts = all(is_whole(size, 1, forest.n_trees) for size in sizes)
    require(are_counts and sum(sizes) == forest.n_trees, "the samples do not match the trees")
    return Bags(plain["n_rows"], runs)


def _checked_weights(weights: np.ndarray) -> np.ndarray:
    is_vector = weights.dtype == np.float64 and weights.ndim == 1 and len(weights)
    require(is_vector and weights.min() >= 0 and 0 < weights.max() < np.inf, "the sampling weights are impossible")
    return np.array(weights)  # a copy, for a warm start's sake


def _sampling_from(plain: dict[str, Any] | None, tables: list[tuple[np.ndarray, Any]]) -> Sampling | None:
    if plain is None:
        return None
    n_rows, n_draws, replace, place = (plain[name] for name in ("n_rows", "n_draws", "replace", "weights"))
    require(is_whole(n_rows, 1, MOST_ENTRIES) and type(replace) is bool, "a sample has an impossible number of rows")
    require(place is None or is_whole(place, 0, len(tables) - 1), "a sample lacks its weights")
    weights, n_available = (None, n_rows) if place is None else tables[place]
    require(weights is None or len(weights) == n_rows, "a sample does not have one weight for each row")
    require(is_whole(n_draws, 1, MOST_DRAWS if replace else n_available), "a sample has an impossible number of draws")
    return Sampling(n_rows, n_draws, replace, weights)
