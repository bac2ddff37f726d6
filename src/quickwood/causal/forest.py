"""`CausalForest`."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import ndtri

from quickwood.causal.averages import Averages
from quickwood.causal.fitting import Fitting
from quickwood.causal.inputs import Scaled, check_varies, known_propensities, numbers_of, take_numbers
from quickwood.causal.ranking import ranking_curve
from quickwood.causal.results import Coefficients, Estimate, RankingCurve
from quickwood.causal.terms import terms_of
from quickwood.data.dependence import read_dependence
from quickwood.data.sources import column_of, source_of
from quickwood.data.targets import numeric_targets
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import InvalidParameterError, check_size, seed_of
from quickwood.estimators.planning import Drawing
from quickwood.estimators.training import Training
from quickwood.fitted.calibration import checked_coverage
from quickwood.fitted.effects import Study, study_of
from quickwood.fitted.fingerprint import hash_rows
from quickwood.fitted.model import Fitted
from quickwood.grow.rules.effects import EFFECT
from quickwood.structure.arrays import in_parts
from quickwood.support.docstrings import documented
from quickwood.support.progress import progress_bar

_LEAST_CHILD_SHARE = 0.05
_COUNTED_DEPTH = 4


@documented
@dataclass(repr=False, eq=False)
class CausalForest(TreeModel):
    """Estimates how much a treatment changes each row's outcome, by honest trees (Athey, Tibshirani and Wager).

    An effect is that of one more unit of the treatment. It is causal only if X holds all that sways both the treatment
    and the outcome, or the instrument is valid. The model keeps a few residuals for each training row, and not X.

    Parameters
    ----------
    n_estimators : int
        The number of trees, at least 2. The forests that centre the outcome and the treatment each have a quarter as
        many, and at least 50. Too few trees make the intervals wider.
    max_features : int, float, "sqrt", "log2", "auto" or None
        Features tried in each node, as in the other forests. "auto" is 20 more than the root of their number.
    max_samples : int, float or None
        The rows or groups that each pair of trees draws: a count, or a share below 1. None is half.
    min_samples_leaf : int or float
        The fewest rows in each child of a split, on each side of the node's mean treatment or instrument.

    Attributes
    ----------
    oob_prediction_ : array of shape (rows,)
        Each training row's effect, by the trees that left it out.
    oob_std_ : array of shape (rows,)
        Their standard errors.
    propensity_ : array of shape (rows,)
        Each training row's chance of the higher treatment, or instrument if there is one. Only if that has two values.
    n_outputs_ : int
        Always 1.
    feature_importances_ : array of shape (features,)
        Each feature's share of the splits in the top four levels of the trees, where level d counts 1 / d². It tells
        what the effect varies with, and means nothing unless `calibration_test` finds that it varies.

    Examples
    --------
    {causal forest}
    >>> print(model.predict([[0.2, 0.5, 0.5], [0.8, 0.5, 0.5]]).round().astype(int))
    [0 2]
    """

    n_estimators: int = 2000
    _: KW_ONLY
    max_features: Any = "auto"
    max_samples: Any = None
    min_samples_leaf: float = 5
    n_jobs: int | None = None
    verbose: int = 0

    # Limits on impurity or on leaves' values mean nothing here.
    min_weight_fraction_leaf: ClassVar[float] = 0.0  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    ccp_alpha: ClassVar[float] = 0.0  # type: ignore[misc]
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]
    criterion: ClassVar[str] = EFFECT.name
    splitter: ClassVar[str] = "best"
    _criteria = (EFFECT.name,)
    _is_forest = True
    _parts: ClassVar = {"study": Study}
    _refusal = (
        "its effects are ratios of the trees' means, and no row's true effect is known. Use its own methods, its "
        "feature_importances_, partial_dependence or report."
    )

    def _encode_targets(self, table: np.ndarray, weights: np.ndarray | None) -> tuple[np.ndarray, tuple[()], Any]:
        if table.shape[1] > 1:
            raise ValueError(f"{type(self).__name__} takes one outcome, but y has {table.shape[1]}. Fit one for each.")
        check_size(len(table), 1, 3)
        return numeric_targets(table), (), weights

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if not isinstance(self.n_estimators, Integral) or self.n_estimators < 2:
            raise InvalidParameterError(f"n_estimators must be an int of at least 2. Got {self.n_estimators!r}.")

    @documented
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        groups: Any = None,
        instrument: Any = None,
        propensity: Any = None,
    ) -> Self:
        """Take out what X predicts of the outcome and the treatment, and grow the trees on what is left.

        Parameters
        ----------
        y : array of shape (rows,)
            The outcome: numbers, or true and false.
        treatment : array of shape (rows,) or str
            Numbers, or true and false. It must be given. Like the next three, it can be the name of a column of X,
            which is then no feature.
        groups : array of shape (rows,), str or None
            Each row's school, village or other cluster. Trees draw whole groups, and all errors allow for them.
        instrument : array of shape (rows,), str or None
            Something that sways the treatment, and the outcome only through it, such as an offer made by lot.
        propensity : array of shape (rows,), float, str or None
            If it is known, each row's chance of the higher of two treatments, or its expected treatment if there are
            more. With an instrument, it is that of the instrument. None estimates it.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator is unchanged.

        Examples
        --------
        {causal forest}
        >>> model.fit(X, y, treatment=treated, propensity=0.5).oob_prediction_.shape
        (1000,)
        """
        if treatment is None:
            raise TypeError("A causal forest needs a treatment, as in fit(X, y, treatment=w).")
        source, given = take_numbers(source_of(X), treatment=treatment, instrument=instrument, propensity=propensity)
        source, dependence = read_dependence(source, groups, None)
        training = self._read_training(source, y, sample_weight)
        weights, known = training.weights, given.pop("propensity", None)
        for argument, numbers in given.items():
            check_varies(numbers, argument, weights, dependence.groups)
        scaled = {argument: Scaled.of(numbers, weights) for argument, numbers in given.items()}
        known = None if known is None else known_propensities(known, scaled.get("instrument", scaled["treatment"]))
        training = self._planned(dataclasses.replace(training, dependence=dependence))
        seed, n_threads, outcome = seed_of(self.random_state), self._n_threads(), training.problem.targets[:, 0]
        fitting = Fitting(training, seed, int(self.n_estimators), n_threads)
        with progress_bar(None, "tree", self.verbose) as fitting.advance:
            found = fitting.run(Scaled.of(outcome, weights), scaled["treatment"], scaled.get("instrument"), known)
        fitted = self._new_fitted(training, found[0], partial(hash_rows, training.problem.matrix, n_threads=n_threads))
        self._become(dataclasses.replace(fitted, bags=found[1], seed=seed).with_parts(found[2]))
        return self

    def _planned(self, training: Training) -> Training:
        if not isinstance(self.max_samples, float | np.floating | Integral | None):
            raise ValueError("A causal forest's max_samples is a count, a share or None.")
        leaf = 2 * training.settings.min_samples_leaf
        settings = dataclasses.replace(training.settings, min_samples_leaf=leaf, min_child_share=_LEAST_CHILD_SHARE)
        training = dataclasses.replace(
            training, settings=settings, drawing=Drawing(self.max_samples, False, False, True)
        )
        if (plan := training.planned.sampling) and plan.n_draws >= plan.n_units:
            raise ValueError("A causal forest needs rows that are out of bag, but max_samples draws all. Lower it.")
        return training

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        study = study_of(fitted)
        own = {"n_outputs_": 1, "oob_prediction_": study.effects * study.unit, "oob_std_": study.errors * study.unit}
        own |= {"propensity_": study.propensities.copy()} if study.is_binary else {}
        return super()._attributes_of(fitted) | own

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each feature's share of the splits near the roots."""
        fitted = self._current()
        counts = np.zeros((_COUNTED_DEPTH, fitted.forest.n_features))
        for part in in_parts(fitted.forest):
            counts += [part.sum_by_feature(1.0 * (part.depths == depth)).sum(axis=0) for depth in range(len(counts))]
        levels = np.arange(1, _COUNTED_DEPTH + 1)[:, None]
        shares = (counts / np.maximum(counts.sum(axis=1, keepdims=True), 1) / levels**2).sum(axis=0)
        return fitted.schema.by_feature(shares / (shares.sum() or 1))

    @documented
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give each row's effect. For the training rows, take `oob_prediction_` instead.

        Parameters
        ----------
        return_std : bool
            Also give their standard errors.

        Returns
        -------
        array of shape (rows,)
            Or two, with `return_std`. NaN only where the treatment varies in none of a row's leaves.

        Examples
        --------
        {causal forest}
        >>> effects, errors = model.predict(X[:2], return_std=True)
        >>> print(errors.min() > 0)
        True
        """
        fitted = self._current()
        found = np.ascontiguousarray(study_of(fitted).predict(fitted, X, bool(return_std)).T)
        return tuple(found) if return_std else found[0]

    @documented
    def predict_interval(self, X: Any = None, coverage: float = 0.95) -> np.ndarray:
        """Give a confidence interval for the mean effect among rows like each. It leaves out the forest's bias.

        Parameters
        ----------
        X : rows or None
            None is the training rows, out of bag.

        Returns
        -------
        array of shape (rows, 2)
            Low and high.

        Examples
        --------
        {causal forest}
        >>> model.predict_interval().shape
        (1000, 2)
        """
        reach, study = ndtri(0.5 + checked_coverage(coverage) / 2), study_of(fitted := self._current())
        own = (
            np.column_stack([study.effects, study.errors]) * study.unit if X is None else study.predict(fitted, X, True)
        )
        return own[:, :1] + own[:, 1:] * [-reach, reach]

    @documented
    def average_effect(self, on: str = "all", *, subset: Any = None) -> Estimate:
        """Estimate the mean effect in the training rows, doubly robustly.

        Parameters
        ----------
        on : "all", "treated", "control" or "overlap"
            Whose mean. "overlap" weighs rows by how much the treatment varies among their like. Any other is refused
            with a ValueError if over 1% of the rows have a propensity too near 0 or 1 for it.
        subset : array of bool, or None
            The training rows to use. Choose them by X, and never by the outcome or the treatment.

        Returns
        -------
        Estimate
            In units of the outcome for each unit of the treatment.

        Examples
        --------
        {causal forest}
        >>> round(model.average_effect(subset=X[:, 0] > 0.5).estimate)
        2
        """
        return Averages(self._current(), subset).average(on)

    @documented
    def best_linear_projection(self, A: Any = None, *, on: str = "all", subset: Any = None) -> Coefficients:
        """Fit the effect by a straight line in some columns. Its errors are valid even if the effect is not linear.

        Parameters
        ----------
        A : array, data frame or None
            Columns for the training rows, in order. A category gets a term for each level but the first.
        on : "all" or "overlap"
            As in `average_effect`.
        subset : array of bool, or None
            As in `average_effect`.

        Returns
        -------
        Coefficients
            The intercept, and then the columns.

        Examples
        --------
        {causal forest}
        >>> print(model.best_linear_projection(X)["A0"].p_value < 0.01)
        True
        """
        fitted = self._current()
        return Averages(fitted, subset).projection(terms_of(A, fitted.n_rows), on)

    @documented
    def calibration_test(self) -> Coefficients:
        """Check the out-of-bag effects against the outcomes.

        Returns
        -------
        Coefficients
            "mean" is near 1 if the effects are right on average, and "differential" if their differences are. A small
            p-value of the second, which is one-sided, shows that effects really differ.

        Examples
        --------
        {causal forest}
        >>> round(model.calibration_test()["mean"].estimate)
        1
        """
        return Averages(self._current()).calibration()

    @documented
    def rank_average_effect(self, priorities: Any, *, weighting: str = "autoc", subset: Any = None) -> RankingCurve:
        """Judge a rule for whom to treat first, by how far the effect in its top rows exceeds the average.

        Parameters
        ----------
        priorities : array of shape (rows,)
            For each training row. They must not have been learnt on these rows, as `oob_prediction_` was.
        weighting : "autoc" or "qini"
            The first is the area under the curve, and suits a few rows that gain much. The second weighs each point by
            its share of the rows.
        subset : array of bool, or None
            As in `average_effect`.

        Returns
        -------
        RankingCurve
            With errors from 200 halves of the rows or groups.

        Examples
        --------
        {causal forest}
        >>> print(model.rank_average_effect(X[:, 0]).p_value < 0.01)
        True
        """
        fitted = self._current()
        numbers = numbers_of(column_of(priorities, "priorities", fitted.n_rows, False), "priorities")
        return ranking_curve(Averages(fitted, subset), numbers, weighting, fitted.seed)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags
