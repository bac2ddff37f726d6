"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import r2_score

from quickwood.estimators.base import Training
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(Classifier, Ensemble):
    max_features: Any = "sqrt"
    voting: str = "soft"

    _tree_class = DecisionTreeClassifier

    def _check_out_of_bag(self, training: Training) -> None:
        if len(training.classes) > 1 and set(training.problem.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score needs two classes in each."
            )

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        self.oob_decision_function_ = means if self.n_outputs_ == 1 else np.stack(self._by_output(means), axis=2)
        # Like scikit-learn, give a scoring function the classes' numbers, not their labels.
        guesses = self.oob_decision_function_[scored].argmax(axis=1)
        truth = training.problem.targets[scored].reshape(guesses.shape)
        metric = self.oob_score if callable(self.oob_score) else _share_right
        self.oob_score_ = metric(truth, guesses) if scored.any() else np.nan


def _share_right(truth: np.ndarray, guesses: np.ndarray) -> float:
    return float((truth == guesses).reshape(len(truth), -1).all(axis=1).mean())


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(Regressor, Ensemble):
    max_features: Any = 1.0

    _tree_class = DecisionTreeRegressor

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        self.oob_prediction_ = means[:, 0] if self.n_outputs_ == 1 else means
        truth = training.problem.targets.reshape(self.oob_prediction_.shape)
        metric = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = metric(truth[scored], self.oob_prediction_[scored]) if scored.any() else np.nan


class RandomForestClassifier(ForestClassifier):
    """Breiman's random forest for classification, with exact splits.

    It takes the parameters of scikit-learn's class of the same name, and these:

    voting : "soft" averages the leaves' class shares; "hard" gives each tree one vote.
    replace : False draws each tree's rows without replacement.
    n_combined_features : above 1, split on random weighted sums of that many features (Forest-RC).
    n_estimators : may be "auto", which adds trees until the out-of-bag loss has settled.
    """


class RandomForestRegressor(ForestRegressor):
    """Breiman's random forest for regression, with exact splits.

    It takes the parameters of scikit-learn's class of the same name. `replace`, `n_combined_features`
    and `n_estimators="auto"` are as in `RandomForestClassifier`.
    """


@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier):
    """Like `RandomForestClassifier`, but each feature gets one random cut, and every tree takes every row."""

    bootstrap: bool = False
    splitter: ClassVar[str] = "random"


@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor):
    """Like `RandomForestRegressor`, but each feature gets one random cut, and every tree takes every row."""

    bootstrap: bool = False
    splitter: ClassVar[str] = "random"
