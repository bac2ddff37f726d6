"""What all exports ask of a model."""

import inspect
from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.forest import Forest
from quickwood.structure import COMBINATION, Structure, in_parts


def check_model(model: Any) -> None:
    if not isinstance(model, TreeModel):
        raise TypeError(f"Expected a quickwood forest or tree, got {type(model).__module__}.{type(model).__name__}.")
    model._fitted_forest()


def voting_forest(model: Any, target: str) -> Forest:
    """The forest whose leaves' values, averaged, are the model's predictions."""
    check_model(model)
    if "quantiles" in inspect.signature(model.predict).parameters:
        raise ValueError(
            f"{target} cannot express {type(model).__name__}: its quantiles come from the training targets, "
            "and are no average over trees. Export a RandomForestRegressor for the mean."
        )
    return model._predictor().forest


def checked_parts(model: Any, forest: Forest, target: str) -> Iterator[Structure]:
    """A few trees at a time, whose splits each test one column against a float64 or a set of levels."""
    for part in in_parts(forest):
        if (part.kinds == COMBINATION).any():
            raise ValueError(
                f"{target} cannot express a split on a sum of features. Fit with n_combined_features=1 to export."
            )
        if part.threshold_remainders.any():
            raise ValueError(
                f"{target} cannot express a split in {first_column(model, part, part.threshold_remainders)}: "
                "it lies between 64-bit integers or times that no float64 tells apart. "
                "Subtract an origin from that column, or round it, and fit again."
            )
        yield part


def first_column(model: Any, part: Structure, marked: np.ndarray) -> str:
    """For a message, the column of the first marked node."""
    return f"column {model._schema.name_of(int(part.features[np.flatnonzero(marked)[0]]))!r}"
