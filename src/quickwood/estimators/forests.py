"""Random forests and extra trees."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn

import numpy as np

from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.honest import Honest, HonestRegressor
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.estimators.training import Training
from quickwood.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor
from quickwood.fitted.calibration import IntervalCalibration, SetCalibration, checked_coverage
from quickwood.fitted.model import Fitted
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.support.docstrings import documented


def _refuse_uncalibrated(name: str) -> NoReturn:
    raise ValueError(
        f"{name} is calibrated on out-of-bag results, and this forest has none. Fit it with oob_score=True "
        "and bootstrap=True. Changing estimators_ or voting after the fit makes them void."
    )


@dataclass(repr=False, eq=False, kw_only=True)
class ForestClassifier(Classifier, Ensemble):
    """A forest whose trees vote.

    Parameters
    ----------
    voting : "soft" or "hard"
        "soft" averages the leaves' class shares, and "hard" gives each tree one vote. It can be changed after the fit.

    Attributes
    ----------
    oob_decision_function_ : array of shape (rows, classes) or (rows, classes, outputs)
        With `oob_score`, each training row's shares among the trees that left it out. NaN if every tree drew it.
    """

    max_features: Any = "sqrt"
    voting: str = "soft"

    _tree_class = DecisionTreeClassifier
    _parts: ClassVar = Ensemble._parts | {"sets": SetCalibration}

    def _check_out_of_bag(self, training: Training) -> None:
        if len(training.classes) > 1 and set(training.problem.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score needs two classes in each."
            )

    def _out_of_bag_results(self, fitted: Fitted, means: np.ndarray) -> dict[str, Any]:
        shares = means if len(fitted.classes) == 1 else np.stack(fitted.by_output(means), axis=2)
        return {"oob_decision_function_": shares}

    def _new_parts(self, fitted: Fitted, training: Training, judge: Fitted, votes: OutOfBag | None) -> list[Any]:
        return [SetCalibration.of(judge, votes, training.problem.targets)] if votes else []

    def _has_out_of_bag(self, fitted: Fitted) -> bool:
        calibration = fitted.part(SetCalibration)
        return calibration is not None and calibration.voting == fitted.voting

    @documented
    def predict_set(self, X: Any, coverage: float = 0.9, *, per_class: bool = False) -> Any:
        """Give sets that hold the true class for about `coverage` of new rows. It needs a fit with `oob_score`.

        Parameters
        ----------
        per_class : bool
            Reach that share within each true class, so that rare classes are not neglected. The sets are then larger.

        Returns
        -------
        array of bool, of shape (rows, classes)
            In the order of `classes_`. A set always holds the predicted class. With several outputs, a list of them.

        Examples
        --------
        {classifier}
        >>> model.classes_[model.predict_set(X[:1], coverage=0.95)[0]]
        array([0])
        """
        fitted = self._current()
        if not ((calibration := fitted.part(SetCalibration)) and self._has_out_of_bag(fitted)):
            _refuse_uncalibrated("predict_set")
        sets = calibration.sets(fitted, X, checked_coverage(coverage), per_class)
        return sets[0] if len(sets) == 1 else sets


@dataclass(repr=False, eq=False, kw_only=True)
class ForestRegressor(Regressor, Ensemble):
    """A forest whose trees are averaged.

    Attributes
    ----------
    oob_prediction_ : array of shape (rows,) or (rows, outputs)
        With `oob_score`, each training row's mean over the trees that left it out. NaN if every tree drew it.
    """

    max_features: Any = 1.0

    _tree_class = DecisionTreeRegressor
    _parts: ClassVar = Ensemble._parts | {"intervals": IntervalCalibration}

    def _out_of_bag_results(self, fitted: Fitted, means: np.ndarray) -> dict[str, Any]:
        return {"oob_prediction_": means[:, 0] if means.shape[1] == 1 else means}

    def _new_parts(self, fitted: Fitted, training: Training, judge: Fitted, votes: OutOfBag | None) -> list[Any]:
        return [IntervalCalibration.of(judge, votes, training.problem.targets)] if votes else []

    def _has_out_of_bag(self, fitted: Fitted) -> bool:
        return IntervalCalibration in fitted.parts

    @documented
    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """Give intervals that hold the target for about `coverage` of new rows. It needs a fit with `oob_score`.

        An interval is wider where the trees disagree more. With several outputs, each has that coverage on its own.

        Returns
        -------
        array of shape (rows, 2) or (rows, outputs, 2)
            Low and high, both included.

        Examples
        --------
        {regressor}
        >>> low, high = model.predict_interval(X[:1], coverage=0.8)[0]
        >>> print(low < model.predict(X[:1])[0] < high)
        True
        """
        fitted = self._current()
        calibration = fitted.part(IntervalCalibration) or _refuse_uncalibrated("predict_interval")
        bounds = calibration.intervals(fitted, X, checked_coverage(coverage))
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class RandomForestClassifier(ForestClassifier, Honest):
    """Breiman's random forest for classes: each tree draws a sample of the rows, and tries every cut of a few features.

    Examples
    --------
    {classifier}
    >>> print(model.oob_score_ > 0.9)
    True
    """


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class RandomForestRegressor(ForestRegressor, HonestRegressor):
    """Breiman's random forest for numbers: each tree draws a sample of the rows, and tries every cut of its features.

    Examples
    --------
    {regressor}
    >>> print(model.oob_score_ > 0.3)
    True
    """


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesClassifier(ForestClassifier, Honest):
    """Like `RandomForestClassifier`, but each feature gets one random cut, and every tree takes every row.

    Examples
    --------
    {iris}
    >>> from quickwood import ExtraTreesClassifier
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """

    bootstrap: bool = False
    splitter: ClassVar[str] = "random"


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class ExtraTreesRegressor(ForestRegressor, HonestRegressor):
    """Like `RandomForestRegressor`, but each feature gets one random cut, and every tree takes every row.

    Examples
    --------
    {diabetes}
    >>> from quickwood import ExtraTreesRegressor
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict(X[:2])
    array([151.,  75.])
    """

    bootstrap: bool = False
    splitter: ClassVar[str] = "random"
