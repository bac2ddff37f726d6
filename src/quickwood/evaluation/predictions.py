"""Predictions that a model may fairly be judged on: never from a tree that was grown on the row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.targets import as_table, class_numbers, numeric_targets
from quickwood.matrix import Matrix
from quickwood.prediction.out_of_bag import OutOfBag
from quickwood.training_data import fitted_forest, training_data

OUT_OF_BAG, HELD_OUT, NEW = "out-of-bag", "held-out", "new"


@dataclass(frozen=True)
class Predictions:
    """`truth` holds numbers, or places among `classes`. `values` holds numbers, or a share for each class."""

    source: str
    rows: np.ndarray  # places in X
    truth: np.ndarray
    values: np.ndarray
    classes: list[Any]  # the model's, then any that only y has; empty in regression
    groups: np.ndarray | None = None  # rows with the same number are not independent

    @cached_property
    def guesses(self) -> np.ndarray:
        return self.values.argmax(axis=1) if self.classes else self.values

    @cached_property
    def losses(self) -> np.ndarray:
        """Each row's squared error, which for classes is its Brier score."""
        if not self.classes:
            return (self.values - self.truth) ** 2
        return (self.values**2).sum(axis=1) - 2 * self.shares_of_truth + 1

    @cached_property
    def shares_of_truth(self) -> np.ndarray:
        return self.values[np.arange(len(self.truth)), self.truth]

    @cached_property
    def class_counts(self) -> np.ndarray:
        return np.bincount(self.truth, minlength=len(self.classes))

    @cached_property
    def variation(self) -> float:
        """The mean squared error of the best constant prediction: the Gini impurity, or the variance."""
        return float(1 - ((self.class_counts / len(self.truth)) ** 2).sum() if self.classes else self.truth.var())

    @property
    def skill(self) -> float:
        """The share of the variation that the model accounts for."""
        return float(1 - self.losses.mean() / self.variation) if self.variation > 0 else 0.0


def honest_predictions(model: Any, X: Any, y: Any) -> Predictions:
    """Out-of-bag predictions if X is the training data, and otherwise the model's ordinary ones."""
    fitted_forest(model)
    if model.n_outputs_ > 1:
        raise ValueError(f"Only a model of one target can be evaluated, and this one has {model.n_outputs_}.")
    if not _is_training_data(model, X):
        return from_values(model, y, model._values(X), NEW)
    matrix, _ = training_data(model, X, y)
    if not model._has_samples():
        raise ValueError(
            "This is the training data, and the model has no out-of-bag rows in it, so any score would flatter. "
            "Pass rows that were held out, or fit a forest with bootstrap=True."
        )
    return from_values(model, y, out_of_bag_votes(model, matrix).means(), OUT_OF_BAG)


def fitted_out_of_bag(model: Any, y: Any) -> Predictions:
    """What a forest that has just been fitted to y with `oob_score=True` already holds."""
    values = model.oob_decision_function_ if model._classes else model.oob_prediction_[:, None]
    return from_values(model, y, values, OUT_OF_BAG)


def from_values(model: Any, y: Any, values: np.ndarray, source: str) -> Predictions:
    """Pair y with the model's (rows, width) values. Rows whose values are NaN are left out."""
    table, rows = as_table(y, len(values), warn_of_column=False), np.flatnonzero(~np.isnan(values[:, 0]))
    if table.shape[1] > 1:
        raise ValueError(f"y has {table.shape[1]} columns, but the model predicts one.")
    if not len(rows):
        raise ValueError("No row was ever out of bag, so there is nothing to score. Use more rows or more trees.")
    if not model._classes:
        return Predictions(source, rows, numeric_targets(table)[rows, 0], values[rows, 0], [])
    classes, truth = _class_places(model.classes_.tolist(), table[:, 0])
    return Predictions(
        source, rows, truth[rows], np.pad(values[rows], ((0, 0), (0, len(classes) - values.shape[1]))), classes
    )


def _class_places(known: list[Any], labels: np.ndarray) -> tuple[list[Any], np.ndarray]:
    present, numbers = class_numbers(labels)
    places = {label: place for place, label in enumerate(known)}
    lookup = np.array([places.setdefault(label, len(places)) for label in present.tolist()])
    if lookup.min() >= len(known):
        raise ValueError(
            f"The target holds none of the model's classes: it has {present.tolist()[0]!r}, "
            f"and the model has classes such as {known[0]!r}."
        )
    return list(places), lookup[numbers]


def _is_training_data(model: Any, X: Any) -> bool:
    try:
        matrix = training_data(model, X)
    except ValueError:  # if X is at fault, predicting will say so
        return False
    # A single tree records no number of rows, and many new rows can fill all of its leaves.
    return hasattr(model, "_bags") or matrix.shape[0] == model._forest.leaf_counts.sum()


def out_of_bag_votes(model: Any, matrix: Matrix) -> OutOfBag:
    forest = model._forest
    votes = OutOfBag(matrix, forest.width)
    model._vote_out_of_bag(votes, forest.n_trees, forest, model._bags)
    return votes
