"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from quickwood.estimators.base import Training
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.scoring import out_of_bag_score
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from quickwood.fitted.calibration import IntervalCalibration, SetCalibration, checked_coverage
from quickwood.fitted.model import Fitted
from quickwood.predict.out_of_bag import OutOfBag


def _refuse_uncalibrated(name: str) -> NoReturn:
    raise ValueError(
        f"{name} is calibrated on out-of-bag results, and this forest has none. Fit it with oob_score=True "
        "and bootstrap=True. Changing estimators_ or voting after the fit makes them void."
    )


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(Classifier, Ensemble):
    max_features: Any = "sqrt"
    voting: str = "soft"

    _tree_class = DecisionTreeClassifier
    _parts: ClassVar = {"sets": SetCalibration}

    def _check_out_of_bag(self, training: Training) -> None:
        if len(training.classes) > 1 and set(training.problem.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score needs two classes in each."
            )

    def _out_of_bag_results(self, fitted: Fitted, targets: np.ndarray, means: np.ndarray) -> dict[str, Any]:
        shares = means if len(fitted.classes) == 1 else np.stack(fitted.by_output(means), axis=2)
        return {
            "oob_decision_function_": shares,
            "oob_score_": out_of_bag_score(self.oob_score, fitted, targets, means),
        }

    def _with_parts(self, fitted: Fitted, training: Training, votes: OutOfBag | None) -> Fitted:
        return fitted.with_parts(SetCalibration.of(fitted, votes, training.problem.targets)) if votes else fitted

    def _has_out_of_bag(self, fitted: Fitted) -> bool:
        calibration = fitted.part(SetCalibration)
        return calibration is not None and calibration.voting == fitted.voting

    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> Any:
        """Sets that hold the true class for about `coverage` of new rows, as (rows, classes) of bool.

        It needs a fit with `oob_score=True`. With `per_class`, that share holds within each true class, so rare
        classes are not neglected. A set always holds the predicted class. With several outputs, a list of them.
        """
        fitted = self._current()
        if not ((calibration := fitted.part(SetCalibration)) and self._has_out_of_bag(fitted)):
            _refuse_uncalibrated("predict_set")
        sets = calibration.sets(fitted, X, checked_coverage(coverage), per_class)
        return sets[0] if len(sets) == 1 else sets


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(Regressor, Ensemble):
    max_features: Any = 1.0

    _tree_class = DecisionTreeRegressor
    _parts: ClassVar = {"intervals": IntervalCalibration}

    def _out_of_bag_results(self, fitted: Fitted, targets: np.ndarray, means: np.ndarray) -> dict[str, Any]:
        score = out_of_bag_score(self.oob_score, fitted, targets, means)
        return {"oob_prediction_": means[:, 0] if means.shape[1] == 1 else means, "oob_score_": score}

    def _with_parts(self, fitted: Fitted, training: Training, votes: OutOfBag | None) -> Fitted:
        return fitted.with_parts(IntervalCalibration.of(fitted, votes, training.problem.targets)) if votes else fitted

    def _has_out_of_bag(self, fitted: Fitted) -> bool:
        return IntervalCalibration in fitted.parts

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Intervals that hold the target for about `coverage` of new rows, as (rows, 2): low and high.

        It needs a fit with `oob_score=True`. An interval is wider where the trees disagree more. With several
        outputs the shape is (rows, outputs, 2), and each output has that coverage on its own.
        """
        fitted = self._current()
        calibration = fitted.part(IntervalCalibration) or _refuse_uncalibrated("predict_interval")
        bounds = calibration.intervals(fitted, X, checked_coverage(coverage))
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds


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
