"""What all exports ask of a model."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.estimators.quantile import QuantileForestRegressor
from quickwood.forest import Forest
from quickwood.structure import COMBINATION, Structure, in_parts
from quickwood.training_data import fitted_forest


def voting_forest(model: Any, target: str) -> Forest:
    """The forest whose leaves' values, averaged, are the model's predictions."""
    fitted_forest(model)
    if not hasattr(model, "predict"):
        raise ValueError(f"{type(model).__name__} predicts nothing, so there is nothing to export to {target}.")
    if isinstance(model, QuantileForestRegressor):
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


def left_within_trees(part: Structure) -> np.ndarray:
    """Each left child, counted from the root of its own tree. -1 for a leaf."""
    return np.maximum(part.left - part.forest.node_starts[part.trees], -1)
