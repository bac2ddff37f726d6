"""Predictions that a model may fairly be judged on: never from a tree that was grown on the row."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.data.targets import as_table, class_numbers, numeric_targets
from quickwood.estimators.base import fitted_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.wrapped import Unwrapped
from quickwood.fitted.model import Fitted
from quickwood.fitted.training_data import check_training, training_data
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.support.docstrings import documented

OUT_OF_BAG, HELD_OUT, NEW = "out-of-bag", "held-out", "new"
_MOST_SEEN = 0.05  # of rows that are scored as new


@documented
@dataclass(frozen=True)
class Predictions:
    """What a model said of some rows, beside the truth.

    Attributes
    ----------
    source : "out-of-bag", "held-out" or "new"
        What the rows were to the model.
    rows : array of shape (rows,)
        Their places in X.
    truth : array of shape (rows,)
        Numbers, or places among `classes`.
    values : array of shape (rows,) or (rows, classes)
        Predicted numbers, or a share for each class.
    classes : list
        The model's, and then any that only y has. Empty in regression.
    groups : array of shape (rows,), or None
        Rows with the same number are not independent.
    weights : array of shape (rows,), or None
        Of mean 1.
    counts : array of shape (rows,)
        The weights, or else ones.
    guesses : array of shape (rows,)
        Predicted numbers, or the places of the leading classes.
    losses : array of shape (rows,)
        Each row's squared error, which for classes is its Brier score.
    shares_of_truth : array of shape (rows,)
        For classes, the share that the true one got.
    class_counts : array of shape (classes,)
        For classes, the total count of each true one.
    variation : float
        The mean squared error of the best constant prediction: the Gini impurity, or the variance.
    skill : float
        The share of the variation that the model accounts for.

    Examples
    --------
    {classifier}
    >>> from quickwood.evaluation import assess
    >>> assess(model, X, y).predictions.source
    'out-of-bag'
    """

    source: str
    rows: np.ndarray  # places in X
    truth: np.ndarray
    values: np.ndarray
    classes: list[Any]  # the model's, then any that only y has; empty in regression
    groups: np.ndarray | None = None  # rows with the same number are not independent
    weights: np.ndarray | None = None  # of mean 1

    @documented
    def mean(self, numbers: np.ndarray) -> float:
        """Average a number for each row, by the rows' weights.

        Parameters
        ----------
        numbers : array of shape (rows,)
            In the order of `rows`.

        Examples
        --------
        {classifier}
        >>> from quickwood.evaluation import assess
        >>> found = assess(model, X, y).predictions
        >>> found.mean(found.guesses == found.truth) > 0.9
        True
        """
        return float(np.average(numbers, weights=self.weights))

    def _within(self, blocks: np.ndarray | None) -> "Predictions":
        """`blocks` has a number for each row of X."""
        return self if blocks is None else replace(self, groups=np.unique(blocks[self.rows], return_inverse=True)[1])

    @cached_property
    def counts(self) -> np.ndarray:
        """What each row counts for."""
        return np.ones(len(self.rows)) if self.weights is None else self.weights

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
        return np.bincount(self.truth, self.weights, len(self.classes))

    @cached_property
    def variation(self) -> float:
        """The mean squared error of the best constant prediction: the Gini impurity, or the variance."""
        if self.classes:
            return float(1 - ((self.class_counts / len(self.truth)) ** 2).sum())
        return self.mean((self.truth - self.mean(self.truth)) ** 2)

    @property
    def skill(self) -> float:
        """The share of the variation that the model accounts for."""
        return float(1 - self.mean(self.losses) / self.variation) if self.variation > 0 else 0.0


def honest_predictions(fitted: Fitted, X: Any, y: Any) -> Predictions:
    """Out-of-bag predictions if X is the training data, and otherwise the model's ordinary ones."""
    if (n_outputs := fitted.forest.n_outputs) > 1:
        raise ValueError(f"Only a model of one target can be evaluated, and this one has {n_outputs}.")
    matrix = fitted.encode(X)
    if not is_training_data(fitted, matrix):
        found = from_values(fitted, y, fitted.predictor.values(matrix, fitted.n_threads), NEW)
        refuse_seen_rows(fitted, matrix, found.truth[:, None])
        return found
    training_data(fitted, X, y)
    refuse_unsampled(fitted)
    return from_values(fitted, y, fitted.add_votes(OutOfBag(matrix, fitted.forest.width)).means(), OUT_OF_BAG)


def refuse_unsampled(fitted: Fitted) -> None:
    if not fitted.has_samples:
        raise ValueError(
            "This is the training data, and the model has no out-of-bag rows in it, so any score would flatter. "
            "Pass rows that were held out, or fit a forest with bootstrap=True."
        )


def refuse_seen_rows(fitted: Fitted, matrix: Matrix, targets: np.ndarray) -> None:
    shares = (own.share_seen(matrix, targets, fitted.n_threads) for own in fitted.fingerprints)
    if (share := max(shares, default=0)) > _MOST_SEEN:
        amount = "These are training rows" if share > 0.95 else f"About {share:.0%} of these rows are training rows"
        raise ValueError(
            f"{amount}, so a score on them would flatter the model. Give only rows that it has not seen"
            + ", or exactly its training rows in their original order, to be scored out of bag" * fitted.has_samples
            + "."
        )


def wrapper_predictions(fitted: Fitted, inner: Unwrapped, plain: Predictions, y: Any) -> Predictions | None:
    """Those of a wrapper that changes the forest's own, which are `plain`."""
    for step in inner.target_readers if plain.source == NEW and len(plain.rows) == fitted.n_rows else ():
        if type(step).fit_transform.__qualname__ != "TransformerMixin.fit_transform":
            raise ValueError(
                f"These are as many rows as the model was fitted on, and {type(step).__name__} encodes training rows "
                "differently in the fit, so they cannot be told from new ones. Give another number of new rows."
            )
    if (outer := inner.outer) is None:
        return None
    if plain.source != NEW:
        raise ValueError(f"These are training rows, and a {type(outer).__name__} can only be judged on new ones.")
    if fitted.classes:
        return from_values(replace(fitted, classes=(outer.classes_,)), y, outer.predict_proba(inner.outer_X), NEW)
    return from_values(fitted, y, outer.predict(inner.outer_X).reshape(-1, 1), NEW)


def fitted_out_of_bag(model: Ensemble, y: Any) -> Predictions:
    """What a forest that has just been fitted to y with `oob_score=True` already holds."""
    fitted = fitted_of(model)
    values = model.oob_decision_function_ if fitted.classes else model.oob_prediction_[:, None]
    return from_values(fitted, y, values, OUT_OF_BAG)


def from_values(fitted: Fitted, y: Any, values: np.ndarray, source: str) -> Predictions:
    """Pair y with the model's (rows, width) values. Rows whose values are NaN, or that had no weight, are left out."""
    table, weights = as_table(y, len(values), warn_of_column=False), fitted.weights if source == OUT_OF_BAG else None
    rows = np.flatnonzero(~np.isnan(values[:, 0]) & (True if weights is None else weights > 0))
    if table.shape[1] > 1:
        raise ValueError(f"y has {table.shape[1]} columns, but the model predicts one.")
    if not len(rows):
        raise ValueError("No row was ever out of bag, so there is nothing to score. Use more rows or more trees.")
    weights = None if weights is None else weights[rows] / weights[rows].mean()
    if not fitted.classes:
        return Predictions(source, rows, numeric_targets(table)[rows, 0], values[rows, 0], [], weights=weights)
    classes, truth = _class_places(fitted.classes[0].tolist(), table[:, 0])
    values = np.pad(values[rows], ((0, 0), (0, len(classes) - values.shape[1])))
    return Predictions(source, rows, truth[rows], values, classes, weights=weights)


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


def is_training_data(fitted: Fitted, matrix: Matrix) -> bool:
    try:
        check_training(fitted, matrix)
    except ValueError:
        return False
    return matrix.shape[0] == fitted.n_rows  # many new rows can fill all the leaves of a lone tree
