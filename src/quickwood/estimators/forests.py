"""Random forests and extra trees."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar

import numpy as np

from quickwood.estimators.base import Training
from quickwood.estimators.conformal import (
    check_calibration,
    checked_coverage,
    rows_to_cover,
    shares_by_class,
    spread_floor,
)
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from quickwood.forest import class_starts
from quickwood.matrix import Matrix
from quickwood.prediction.out_of_bag import OutOfBag
from quickwood.prediction.spread import units_of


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
        guesses = self.oob_decision_function_.argmax(axis=1).compress(scored, axis=0)
        truth = training.problem.targets.compress(scored, axis=0).reshape(guesses.shape)
        metric = self.oob_score if callable(self.oob_score) else share_right
        self.oob_score_ = metric(truth, guesses) if scored.any() else np.nan

    def _calibrate(self, training: Training, out_of_bag: OutOfBag) -> None:
        rows, n_classes = np.flatnonzero(training.has_weight & (out_of_bag.n_votes > 0)), self._forest.n_classes
        groups = training.problem.targets[rows] + class_starts(n_classes)
        true_shares = out_of_bag.sums.take(rows[:, None] * sum(n_classes) + groups) / out_of_bag.n_votes[rows, None]
        self._true_shares_ = np.sort(true_shares.T.copy())
        self._class_sizes_ = np.bincount(groups.ravel(), minlength=sum(n_classes))
        self._true_shares_by_class_ = shares_by_class(true_shares, groups, self._class_sizes_)
        self._voted_hard_ = self._votes_hard()

    def _has_out_of_bag(self) -> bool:
        return vars(self).get("_voted_hard_") == self._votes_hard()

    def _check_loaded(self) -> None:
        if "_voted_hard_" in vars(self):
            check_calibration(self, {"_class_sizes_": (self._forest.width,)})
            size = int(self._class_sizes_.astype(np.int64, casting="safe").sum())
            shape = (self.n_outputs_, size // self.n_outputs_)
            check_calibration(self, {"_true_shares_": shape, "_true_shares_by_class_": (size,)})

    def _least_shares(self, coverage: Fraction, per_class: bool) -> np.ndarray:
        """For each class, the share of the vote that puts it in a set."""
        if not per_class:
            needed = rows_to_cover(coverage, self._true_shares_.shape[1])
            return self._true_shares_[:, -needed].repeat(self._forest.n_classes)
        labels = [label for classes in self._classes for label in classes.tolist()]
        sizes = zip(labels, self._class_sizes_.tolist(), strict=True)
        needed_each = [rows_to_cover(coverage, size, f"rows of class {label!r}") for label, size in sizes]
        return self._true_shares_by_class_[np.cumsum(self._class_sizes_) - needed_each]

    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> Any:
        """Sets that hold the true class for about `coverage` of new rows, as (rows, classes) of bool.

        It needs a fit with `oob_score=True`. With `per_class`, that share holds within each true class, so rare
        classes are not neglected. A set always holds the predicted class. With several outputs, a list of them.
        """
        self._check_calibrated("predict_set")
        least, shares = self._least_shares(checked_coverage(coverage), per_class), self._values(X)
        sets = [part.copy() for part in self._by_output(shares >= least)]
        for chosen, part in zip(sets, self._by_output(shares), strict=True):
            chosen[np.arange(len(part)), part.argmax(axis=1)] = True
        return sets[0] if self.n_outputs_ == 1 else sets


def share_right(truth: np.ndarray, guesses: np.ndarray) -> float:
    return float((truth == guesses).reshape(len(truth), -1).all(axis=1).mean())


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(Regressor, Ensemble):
    max_features: Any = 1.0

    _tree_class = DecisionTreeRegressor

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        self.oob_prediction_ = means[:, 0] if self.n_outputs_ == 1 else means
        truth = training.problem.targets.reshape(self.oob_prediction_.shape)
        metric = self.oob_score if callable(self.oob_score) else _r2_at_any_scale
        self.oob_score_ = metric(truth[scored], self.oob_prediction_[scored]) if scored.any() else np.nan

    def _calibrate(self, training: Training, out_of_bag: OutOfBag) -> None:
        assert out_of_bag.moments is not None
        rows = training.has_weight & (out_of_bag.n_votes > 1)  # one tree has no spread
        centres, spreads = (part[rows] for part in out_of_bag.moments.centres_and_spreads(out_of_bag.n_votes[:, None]))
        errors = np.abs(training.problem.targets[rows] - centres)
        self._spread_floors_ = np.array(list(map(spread_floor, errors.T, spreads.T, out_of_bag.moments.units)))
        self._scaled_errors_ = np.sort(errors / (spreads + self._spread_floors_), axis=0)

    def _has_out_of_bag(self) -> bool:
        return "_scaled_errors_" in vars(self)

    def _check_loaded(self) -> None:
        if self._has_out_of_bag():
            n_rows, n_outputs = np.size(self._scaled_errors_) // self.n_outputs_, self.n_outputs_
            check_calibration(self, {"_scaled_errors_": (n_rows, n_outputs), "_spread_floors_": (n_outputs,)})

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Intervals that hold the target for about `coverage` of new rows, as (rows, 2): low and high.

        It needs a fit with `oob_score=True`. An interval is wider where the trees disagree more. With several
        outputs the shape is (rows, outputs, 2), and each output has that coverage on its own.
        """
        self._check_calibrated("predict_interval")
        factors = self._scaled_errors_[rows_to_cover(checked_coverage(coverage), len(self._scaled_errors_)) - 1]
        predictor = self._predictor()

        def fill(matrix: Matrix, bounds: np.ndarray) -> None:
            values, moments = predictor.values_and_moments(matrix, self._n_threads())
            centres, spreads = moments.centres_and_spreads(predictor.forest.n_trees)
            reach = factors * (spreads + self._spread_floors_)
            # `values`, which `predict` gives, differ from the centres by rounding alone.
            bounds[..., 0], bounds[..., 1] = np.minimum(centres - reach, values), np.maximum(centres + reach, values)

        bounds = self._for_rows(X, (self.n_outputs_, 2), np.float64, fill)
        return bounds[:, 0] if self.n_outputs_ == 1 else bounds


def _r2_at_any_scale(truth: np.ndarray, guesses: np.ndarray) -> float:
    """scikit-learn's R². Importing `sklearn.metrics` for it would double the time that a small job takes."""
    units = units_of(truth.reshape(len(truth), -1))
    errors, spreads = ((((truth - other) / units) ** 2).sum(axis=0) for other in (guesses, truth.mean(axis=0)))
    with np.errstate(divide="ignore", invalid="ignore"):
        return float(np.where(spreads > 0, 1 - errors / spreads, errors == 0).mean()) if len(truth) > 1 else np.nan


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
