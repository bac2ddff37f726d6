"""Ishwaran's random survival forest, with scikit-survival's interface."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.data.dependence import check_name, is_name
from quickwood.data.lifetimes import Lifetimes, read_lifetimes
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.data.sources import source_of
from quickwood.data.targets import checked_weights
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.fixed_trees import FixedTrees
from quickwood.estimators.step_function import StepFunction, checked_times
from quickwood.estimators.training import Training
from quickwood.fitted.concordance import concordance
from quickwood.fitted.model import Fitted
from quickwood.fitted.survival import Curves, Survival, lifetimes_in, survival_of, training_matrix
from quickwood.forest import Forest
from quickwood.forest.hazards import codes_of
from quickwood.grow.rules.log_rank import LOG_RANK, log_rank
from quickwood.predict.curves import HAZARD, INCIDENCE, SURVIVAL, Steps, find_steps
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.support.docstrings import documented
from quickwood.support.warning import warn

_AUTO_ROWS, _AUTO_EVENTS = 3, 8


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class RandomSurvivalForest(FixedTrees, Ensemble):
    """A forest for the time until an event. Splits maximise the log-rank test, and each leaf holds a survival curve.

    It keeps the training times and events, and each leaf's hazard at the times of its own events. It does not keep X.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    min_samples_leaf : int, float or "auto"
        The fewest distinct in-bag rows in a leaf, or a share of all the rows. "auto" is 3 rows, that also have
        8 events or would expect as many at their parent's hazard. With under 256 events in all, it asks for fewer.
    min_weight_fraction_leaf : float
        The least share of a tree's distinct rows in a leaf, up to 0.5. It cannot go with `sample_weight`.
    min_impurity_decrease : float
        The least log-rank statistic of a split, divided by the weight of the tree's sample.
    oob_score : bool
        Score each training row by the trees that did not draw it.
    low_memory : bool
        Ignored, and accepted for scikit-survival's sake. Curves take little memory.

    Attributes
    ----------
    unique_times_ : array
        The distinct times in training, of events or not. Curves are given at these, unless others are asked for.
    is_event_time_ : array of bool
        Whether some row had an event at each.
    causes_ : array
        The numbers or names of the kinds of event. More than one makes them competing risks.
    n_outputs_ : int
        The number of causes.
    oob_prediction_ : array of shape (rows,) or (rows, causes)
        With `oob_score`, each training row's risk by the trees that left it out. NaN if every tree drew it.
    oob_score_ : float
        With `oob_score`, Harrell's concordance of those risks. With several causes, the mean of theirs.
    feature_importances_ : array of shape (features,)
        Each feature's share of the variance of the trees' risks, in training. It favours columns with many values:
        `oob_permutation_importance` is a better measure.

    Examples
    --------
    {survival forest}
    >>> print(model.oob_score_ > 0.6)
    True
    """

    min_samples_split: float = 6
    min_samples_leaf: Any = "auto"
    max_features: Any = "sqrt"
    low_memory: bool = False

    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]
    criterion: ClassVar[str] = LOG_RANK.name
    _criteria = (LOG_RANK.name,)
    _parts: ClassVar = {"lifetimes": Lifetimes, "survival": Survival}
    __metadata_request__fit: ClassVar = {"groups": False, "entry": False}

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, entry: Any = None, groups: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees.

        Parameters
        ----------
        y : frame, dict or structured array
            With the columns `event` and `time`, and perhaps `entry`. As in scikit-survival, an array of two fields may
            have other names. An event is true or false, or a word such as "yes" or "no". For competing risks it is 0
            for none and 1, 2 and so on for the causes, or "censored" and their names.
        entry : array of shape (rows,), str or None
            When each row came under watch, if that was after time 0, or the name of the column of X that says so,
            which is then no feature. A row counts as at risk only after it.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator is unchanged.

        Examples
        --------
        {survival forest}
        >>> len(model.fit(X, y, entry=y["time"] * X[:, 2] / 2))
        100
        """
        source = source_of(X)
        if is_name(entry):
            check_name(entry, source.names, "entry")
            named: Any = source
            entry, source = named.column(named.names.index(entry), entry, False), named.without(entry)
        return super().fit(source, read_lifetimes(y, source.shape[0], entry), sample_weight, groups=groups)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.n_estimators == "auto":
            raise ValueError('n_estimators="auto" needs a squared error, which a survival forest lacks. Give a count.')
        if callable(self.oob_score) or isinstance(self.oob_score, str):
            raise ValueError("A survival forest's oob_score is True or False. Score oob_prediction_ by other metrics.")

    def _encode_targets(self, table: np.ndarray, weights: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        return table, (), weights

    def _training_of(
        self, schema: Schema, matrix: Matrix, y: Any, sample_weight: Any, earlier: Fitted | None
    ) -> Training:
        lifetimes, weights = read_lifetimes(y, matrix.shape[0]), checked_weights(sample_weight, matrix.shape[0])
        event_times = lifetimes.distinct_times(weights, of_events=True)
        _check_events(lifetimes, event_times, earlier)
        codes = codes_of(lifetimes, event_times)
        training = super()._training_of(schema, matrix, codes if codes.shape[1] > 1 else codes[:, 0], weights, earlier)
        n_events = np.count_nonzero(training.weights_of(lifetimes.events))
        is_auto = self.min_samples_leaf == "auto"
        min_events = min(_AUTO_EVENTS, math.sqrt(n_events) / 2) * is_auto
        settings = dataclasses.replace(
            training.settings,
            rule=log_rank(len(lifetimes.causes), len(event_times), min_events),
            min_samples_leaf=_AUTO_ROWS if is_auto else training.settings.min_samples_leaf,
            min_weight_fraction_leaf=0.0,
        )
        return dataclasses.replace(training, settings=settings, parts=(lifetimes,))

    def _tuned(self, training: Training) -> Training:
        """The grower's weights are expected events here, so a least share of the weight becomes a count of rows."""
        if not self.min_weight_fraction_leaf:
            return training
        size = math.ceil(self.min_weight_fraction_leaf * _distinct_rows(training))
        size = max(size, training.settings.min_samples_leaf)
        return dataclasses.replace(training, settings=dataclasses.replace(training.settings, min_samples_leaf=size))

    def _check_same_rows(self, earlier: Fitted, X: Any, y: Any) -> None:
        training_matrix(earlier, X, y)

    def _new_fitted(self, training: Training, forest: Forest, hash_X: Any) -> Fitted:
        """Training rows are to be recognised whether or not their entries are given."""
        problem = dataclasses.replace(training.problem, targets=training.problem.targets[:, :1])
        return super()._new_fitted(dataclasses.replace(training, problem=problem), forest, hash_X)

    def _new_parts(self, fitted: Fitted, training: Training, judge: Fitted, votes: OutOfBag | None) -> list[Any]:
        assert fitted.bags is not None
        problem, earlier = training.planned, training.earlier
        first = earlier.forest.n_trees if earlier else 0
        steps = find_steps(
            fitted.forest, fitted.bags, first, problem.matrix, problem.targets, problem.weights, fitted.n_threads
        )
        joined = Steps.joined([survival_of(earlier).steps, *steps] if earlier else steps)
        event_times = lifetimes_in(fitted).distinct_times(fitted.weights, of_events=True)
        return [Survival(event_times, joined)]

    def _out_of_bag_results(self, fitted: Fitted, means: np.ndarray) -> dict[str, Any]:
        return {"oob_prediction_": means[:, 0] if means.shape[1] == 1 else means}

    def _score(self, judge: Fitted, targets: np.ndarray, means: np.ndarray) -> float:
        return concordance(lifetimes_in(judge), means, judge.weights)

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        survival, lifetimes = survival_of(fitted), lifetimes_in(fitted)
        return super()._attributes_of(fitted) | {
            "unique_times_": (times := lifetimes.distinct_times(fitted.weights, of_events=False)),
            "is_event_time_": np.isin(times, survival.event_times),
            "causes_": lifetimes.causes.copy(),
        }

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Give each row's risk: its cumulative hazard, summed over the distinct event times in training.

        Returns
        -------
        array of shape (rows,) or (rows, causes)
            The higher, the sooner the event. For each of several causes it is the sum of the cumulative incidence.

        Examples
        --------
        {survival forest}
        >>> low, high = model.predict([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]])
        >>> print(low < high)
        True
        """
        risks = self._current().values(X)
        return risks[:, 0] if risks.shape[1] == 1 else risks

    @documented
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Give Harrell's concordance: the share of pairs in which the row with the higher risk has its event first.

        Parameters
        ----------
        y : frame, dict or structured array
            As in `fit`.

        Returns
        -------
        float
            0.5 is chance. With several causes, the mean of theirs. NaN if no pair can be compared.

        Examples
        --------
        {survival forest}
        >>> print(model.score(X, y) > model.oob_score_)
        True
        """
        risks = (fitted := self._current()).values(X)
        lifetimes = read_lifetimes(y, len(risks), causes=lifetimes_in(fitted).causes)
        return concordance(lifetimes, risks, checked_weights(sample_weight, len(risks)))

    @documented
    def predict_survival_function(self, X: Any, return_array: bool = False, times: Any = None) -> np.ndarray:
        """Give the chance of lasting beyond each time with no event: the mean of the leaves' Kaplan-Meier curves.

        Parameters
        ----------
        return_array : bool
            Give the values at `unique_times_`, and not functions.
        times : float, list of floats or None
            Give an array of the values at these times. After the last time in training, a curve stays level.

        Returns
        -------
        array of `StepFunction`, or of shape (rows, times)
            The first is the default, as in scikit-survival.

        Examples
        --------
        {survival forest}
        >>> model.predict_survival_function(X[:3], times=[0.5, 1]).shape
        (3, 2)
        """
        return self._curves(X, SURVIVAL, return_array, times)

    @documented
    def predict_cumulative_hazard_function(self, X: Any, return_array: bool = False, times: Any = None) -> np.ndarray:
        """Give the hazard of any event, summed up to each time: the mean of the leaves' Nelson-Aalen curves.

        Parameters
        ----------
        return_array : bool
            As in `predict_survival_function`.
        times : float, list of floats or None
            As in `predict_survival_function`.

        Returns
        -------
        array of `StepFunction`, or of shape (rows, times)
            The first is the default, as in scikit-survival.

        Examples
        --------
        {survival forest}
        >>> model.predict_cumulative_hazard_function(X[:3], times=0).ravel()
        array([0., 0., 0.])
        """
        return self._curves(X, HAZARD, return_array, times)

    @documented
    def predict_cumulative_incidence(self, X: Any, times: Any = None) -> np.ndarray:
        """Give the chance of an event of each cause by each time: the mean of the leaves' Aalen-Johansen curves.

        Parameters
        ----------
        times : float, list of floats or None
            None is `unique_times_`.

        Returns
        -------
        array of shape (rows, causes, times)
            In the order of `causes_`. With the survival curve, they add up to 1.

        Examples
        --------
        {survival forest}
        >>> y["event"] = y["event"] * (1 + (X[:, 1] > 0.5))
        >>> model.fit(X, y).predict_cumulative_incidence(X[:3], times=[1, 2, 3, 4]).shape
        (3, 2, 4)
        """
        return self._curves(X, INCIDENCE, True, times)

    def _curves(self, X: Any, kind: int, return_array: bool, times: Any) -> np.ndarray:
        fitted = self._current()
        if times is not None:
            return Curves(fitted, X).at(checked_times(times), kind)
        grid = lifetimes_in(fitted).distinct_times(fitted.weights, of_events=False)
        curves, start = Curves(fitted, X).at(grid, kind), float(kind == SURVIVAL)
        return curves if return_array else np.fromiter((StepFunction(grid, own, start) for own in curves), object)

    @documented
    def predict_median_time(self, X: Any) -> np.ndarray:
        """Give the first time at which the survival curve is at most one half.

        Returns
        -------
        array of shape (rows,)
            Infinity where the curve stays above one half for as long as the training rows were watched.

        Examples
        --------
        {survival forest}
        >>> late, soon = model.predict_median_time([[0.1, 0.5, 0.5], [0.9, 0.5, 0.5]])
        >>> print(late > soon)
        True
        """
        return Curves(self._current(), X).medians()

    @documented
    def predict_restricted_mean(self, X: Any, horizon: float) -> np.ndarray:
        """Give the mean time without an event, up to a horizon: the area under the survival curve.

        Parameters
        ----------
        horizon : float
            Above 0. Beyond the last time in training there is a warning, since nothing is known of that stretch.

        Returns
        -------
        array of shape (rows,)
            From 0 to `horizon`.

        Examples
        --------
        {survival forest}
        >>> print(model.predict_restricted_mean(X, horizon=1).max() <= 1)
        True
        """
        fitted, limit = self._current(), np.asarray(horizon)
        if limit.ndim or limit.dtype.kind not in "fiu" or not 0 < limit < np.inf:
            raise ValueError(f"horizon must be a finite number above 0. Got {horizon!r:.80}.")
        if limit > (last := lifetimes_in(fitted).times.max()):
            warn(f"The horizon {horizon:g} is beyond {last:g}, the last time in training. No later event is counted.")
        return Curves(fitted, X).restricted_means(float(limit))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required, tags.target_tags.multi_output = True, False
        return tags


def _check_events(lifetimes: Lifetimes, event_times: np.ndarray, earlier: Fitted | None) -> None:
    if not len(event_times):
        among = " that has weight" * bool(lifetimes.events.any())
        raise ValueError(f"There are no events: every row{among} is censored, so there is nothing to learn.")
    if lifetimes.causes.tolist() == [1, 2] and lifetimes.events.all():
        warn("event holds 1 and 2 but no 0, so they are two causes. If 1 means censored, as it may in R, subtract 1.")
    if earlier:
        known = lifetimes_in(earlier)
        is_same = known.ends_like(lifetimes) and np.array_equal(known.entries, lifetimes.entries)
        if not (is_same and np.array_equal(survival_of(earlier).event_times, event_times)):
            raise ValueError("warm_start needs the same times and events as before, on which risks depend. Fit afresh.")


def _distinct_rows(training: Training) -> int:
    """In a tree's sample."""
    if training.weights is not None and np.ptp(training.weights[training.weights > 0]):
        raise ValueError("min_weight_fraction_leaf counts rows here, so it cannot go with unequal weights.")
    plan = training.planned.sampling
    return int(
        np.count_nonzero(plan.counts(0) if plan else training.weights_of(np.ones(len(training.problem.targets))))
    )
