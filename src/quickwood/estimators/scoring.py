"""`oob_score_`: the training rows' out-of-bag predictions, judged by a metric or by one of scikit-learn's scorers."""

import inspect
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from quickwood.fitted.model import Fitted
from quickwood.predict.spread import units_of

_WANTS_PROBABILITIES = re.compile("prob|score|decision")  # in the name of a metric's second parameter
_OF_PROBABILITIES = ("log_loss", "d2_log_loss_score")  # older releases name theirs y_pred
_MOST_COPIES = 1 << 22


def out_of_bag_score(scoring: Any, fitted: Fitted, targets: np.ndarray, means: np.ndarray) -> Any:
    """`scoring` is the parameter `oob_score`. Rows with no weight or no prediction are left out."""
    weights = np.ones(len(means)) if fitted.weights is None else fitted.weights
    rows = np.flatnonzero(~np.isnan(means[:, 0]) & (weights > 0))
    if not len(rows):
        return np.nan
    judge = _judge_of(scoring, fitted, targets, means)
    if np.ptp(weights[rows]) == 0:
        return judge(rows)
    if not callable(scoring) or _takes_weights(getattr(scoring, "_score_func", scoring)):
        return judge(rows, sample_weight=weights[rows])
    return judge(rows.repeat(_copies(weights[rows])))


def _judge_of(scoring: Any, fitted: Fitted, targets: np.ndarray, means: np.ndarray) -> Callable[..., Any]:
    """A function of the rows' numbers, and perhaps of their `sample_weight`."""
    truth = targets[:, 0] if targets.shape[1] == 1 else targets
    if isinstance(scoring, str) or len(_required(scoring)) > 2:
        from sklearn.metrics import get_scorer

        replay = (_ReplayedClassifier if fitted.classes else _ReplayedRegressor)(fitted, means)
        labels = _labels_of(fitted, targets).reshape(truth.shape)
        return lambda rows, **weights: get_scorer(scoring)(replay, rows, labels[rows], **weights)
    metric = scoring if callable(scoring) else share_right if fitted.classes else _r2_at_any_scale
    if not fitted.classes:
        guesses = means.reshape(truth.shape)
    elif _wants_probabilities(metric):  # as scikit-learn's metrics take them: of two classes, the second's
        guesses = means[:, 1::2].reshape(truth.shape) if set(fitted.forest.n_classes) == {2} else means
    else:  # like scikit-learn, give a metric the classes' numbers and not their labels
        guesses = np.column_stack([own.argmax(axis=1) for own in fitted.by_output(means)]).reshape(truth.shape)
    return lambda rows, **weights: metric(truth[rows], guesses[rows], **weights)


def _labels_of(fitted: Fitted, targets: np.ndarray) -> np.ndarray:
    if not fitted.classes:
        return targets
    return np.column_stack([classes[own] for classes, own in zip(fitted.classes, targets.T, strict=True)])


def _parameters(function: Any) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # True, or a built-in
        return []


def _required(function: Any) -> list[str]:
    """A metric takes the truth and the predictions, and a scorer the estimator, X and the truth."""
    return [
        own.name for own in _parameters(function) if own.kind <= own.POSITIONAL_OR_KEYWORD and own.default is own.empty
    ]


def _takes_weights(function: Any) -> bool:
    return any(own.name == "sample_weight" for own in _parameters(function))


def _wants_probabilities(metric: Any) -> bool:
    names = [own.name for own in _parameters(metric)]
    is_known = getattr(getattr(metric, "func", metric), "__name__", "") in _OF_PROBABILITIES
    return is_known or bool(names[1:] and _WANTS_PROBABILITIES.search(names[1]))


def _copies(weights: np.ndarray) -> np.ndarray:
    """For a metric that takes no weights: how often to repeat each row. Whole weights stay exact if there is room."""
    room = max(_MOST_COPIES, 4 * len(weights))
    if (weights % 1).any() or weights.sum() > room:
        weights = weights / weights.sum() * min(room, 1000 * len(weights))
    return np.diff(np.rint(np.cumsum(weights)), prepend=0).astype(np.intp)


def share_right(truth: np.ndarray, guesses: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    return float(np.average((truth == guesses).reshape(len(truth), -1).all(axis=1), weights=sample_weight))


def _r2_at_any_scale(truth: np.ndarray, guesses: np.ndarray, sample_weight: np.ndarray | None = None) -> float:
    """scikit-learn's R². Importing `sklearn.metrics` for it would double the time that a small job takes."""
    units = units_of(truth.reshape(len(truth), -1))
    weights = None if sample_weight is None else sample_weight / sample_weight.max()
    centre = np.average(truth, 0, weights)
    errors, spreads = (np.average(((truth - other) / units) ** 2, 0, weights) for other in (guesses, centre))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(spreads > 0, 1 - errors / spreads, errors == 0).mean()) if len(truth) > 1 else np.nan


class _Replayed(BaseEstimator):
    """What a scorer takes for the fitted estimator. Its X is the numbers of training rows."""

    def __init__(self, fitted: Fitted, means: np.ndarray) -> None:
        self.fitted, self.means = fitted, means


class _ReplayedRegressor(RegressorMixin, _Replayed):
    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.means[rows, 0] if self.means.shape[1] == 1 else self.means[rows]


class _ReplayedClassifier(ClassifierMixin, _Replayed):
    @property
    def classes_(self) -> Any:
        return self.fitted.classes[0] if len(self.fitted.classes) == 1 else list(self.fitted.classes)

    def predict(self, rows: np.ndarray) -> np.ndarray:
        return self.fitted.labels(self.means[rows])

    def predict_proba(self, rows: np.ndarray) -> Any:
        return self.means[rows] if len(self.fitted.classes) == 1 else self.fitted.by_output(self.means[rows])
