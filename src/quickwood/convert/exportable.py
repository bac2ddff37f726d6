"""What all exports ask of a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.isolation import IsolationForest
from quickwood.estimators.quantile import QuantileForestRegressor
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest
from quickwood.structure import COMBINATION, Structure, in_parts


def exportable(model: TreeModel, target: str) -> Fitted:
    """The fitted model, if its predictions are the mean of its predictor's trees."""
    fitted = fitted_of(model)
    if fitted.task == "survival":
        raise ValueError(
            f"{target} cannot express {fitted.name}: its leaves hold curves of many lengths. Use quickwood.load."
        )
    if not isinstance(model, Classifier | Regressor | IsolationForest):
        raise ValueError(f"{fitted.name} predicts nothing, so there is nothing to export to {target}.")
    if isinstance(model, QuantileForestRegressor):
        raise ValueError(
            f"{target} cannot express {fitted.name}: its quantiles come from the training targets, "
            "and are no average over trees. Export a RandomForestRegressor for the mean."
        )
    return fitted


def schema_json(schema: Schema) -> dict[str, Any]:
    """For a client that encodes its own input. An id that is not kept is null, and gets the code of an unseen level."""
    levels = [[feature, schema.levels_by_code(feature, None)] for feature in sorted(schema.levels)]
    return {name: value for name, value in schema.to_plain().items() if name != "ids"} | {"levels": levels}


def checked_parts(fitted: Fitted, forest: Forest, target: str) -> Iterator[Structure]:
    """A few trees at a time, whose splits each test one column against a float64 or a set of levels."""
    for part in in_parts(forest):
        if (part.kinds == COMBINATION).any():
            raise ValueError(
                f"{target} cannot express a split on a sum of features. Fit with n_combined_features=1 to export."
            )
        if part.threshold_remainders.any():
            raise ValueError(
                f"{target} cannot express a split in {first_column(fitted, part, part.threshold_remainders)}: "
                "it lies between 64-bit integers or times that no float64 tells apart. "
                "Subtract an origin from that column, or round it, and fit again."
            )
        yield part


def first_column(fitted: Fitted, part: Structure, marked: np.ndarray) -> str:
    """For a message, the column of the first marked node."""
    return f"column {fitted.schema.name_of(int(part.features[np.flatnonzero(marked)[0]]))!r}"


def left_within_trees(part: Structure) -> np.ndarray:
    """Each left child, counted from the root of its own tree. -1 for a leaf."""
    return np.maximum(part.left - part.forest.node_starts[part.trees], -1)
