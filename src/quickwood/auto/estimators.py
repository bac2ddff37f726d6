"""`AutoForestClassifier` and `AutoForestRegressor`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.auto.assembly import assembled
from quickwood.auto.ground import Ground
from quickwood.auto.kinds import EFFORTS, PLAIN
from quickwood.auto.losses import FOR_CLASSES, FOR_NUMBERS, Loss
from quickwood.auto.search import choose, regrown
from quickwood.estimators.backends import ThreadBackend
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.forests import ForestClassifier, ForestRegressor
from quickwood.estimators.parameters import seed_of
from quickwood.estimators.training import Training
from quickwood.fitted.mixture import Mixture, ordered_hash
from quickwood.fitted.model import Fitted
from quickwood.forest.packed import LOG_ODDS
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.predict.spread import units_of
from quickwood.support.docstrings import documented
from quickwood.support.progress import progress_bar

_FEWEST_ROWS, _FEWEST_GROUPS = 40, 10  # with fewer to judge by, any choice would be luck
_UNTUNED = "The rows or groups are too few to tune on, or the target does not vary, so this is a plain forest."


@dataclass(repr=False, eq=False, kw_only=True)
class AutoForest(Ensemble):
    """Chooses and mixes kinds of tree by their out-of-bag results.

    Parameters
    ----------
    effort : 1, 2 or 3
        A higher one tries more kinds of tree, and grows more of each.
    n_estimators : int or "auto"
        The trees of each bagged kind. "auto" doubles them for as long as that pays. Chains find their own length.
    max_features : int, float, "sqrt", "log2" or None
        Features tried in each node, by every kind of tree. None leaves each kind its own number.
    min_samples_leaf : int or float
        The fewest distinct in-bag rows in a leaf of any kind of tree. A float is a share of all the rows.

    Attributes
    ----------
    summary_ : str
        A few lines on what was chosen, and on what that gains over a plain forest.
    oob_score_ : float
        The accuracy or R² of the training rows, out of bag. With `time`, it is that of the last quarter of the rows,
        by trees that were grown on the rest.
    estimators_ : tuple of trees
        Of a regressor. Their leaves are scaled, so that only the mean of them all is a prediction.
    estimators_samples_ : list of arrays
        The rows that each tree drew. For a boosted tree, all the rows of its chain.
    """

    effort: int = 2
    scoring: str = ""
    n_estimators: Any = "auto"
    max_features: Any = None

    # These are not for the user to choose.
    bootstrap: ClassVar[bool] = True  # type: ignore[misc]
    replace: ClassVar[bool] = True  # type: ignore[misc]
    max_samples: ClassVar[None] = None  # type: ignore[misc]
    oob_score: ClassVar[bool] = True  # type: ignore[misc]
    warm_start: ClassVar[bool] = False  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    ccp_alpha: ClassVar[float] = 0.0  # type: ignore[misc]
    n_combined_features: ClassVar[int] = 1  # type: ignore[misc]
    _losses: ClassVar[dict[str, Any]]

    def _check_out_of_bag(self, training: Training) -> None:
        if (n_outputs := training.problem.targets.shape[1]) > 1:
            raise ValueError(
                f"{type(self).__name__} predicts one target, but y has {n_outputs} columns. Fit one for each, as "
                "sklearn.multioutput does, or use a plain forest."
            )
        if training.settings.balance_each_sample:
            raise ValueError(f'{type(self).__name__} weighs all its trees alike. Use class_weight="balanced".')

    def _tuned(self, training: Training) -> Training:
        """For the plain forest that it falls back on."""
        shape, is_fixed = training.problem.matrix.shape, self.max_features is not None
        return replace(training, settings=PLAIN.settings(training.settings, bool(training.classes), *shape, is_fixed))

    def _fit_training(self, training: Training, new_backend: Callable[..., Any]) -> Self:
        if not _can_tune(training):
            return super()._fit_training(training, new_backend)
        judge, whole, backend = self._mixtures(training, new_backend, seed_of(self.random_state), regrows=True)
        fitted = self._new_fitted(training, whole.forest, backend.hash_rows)
        fitted = replace(fitted, bags=whole.bags, seed=whole.seed).with_parts(*whole.parts.values())
        votes = fitted.add_votes(backend.new_out_of_bag())
        results = self._out_of_bag_results(fitted, votes.means())
        if judge is not whole:
            votes = judge.add_votes(backend.new_out_of_bag())
        results["oob_score_"] = self._score(judge, training.problem.targets, votes.means())
        self._become(fitted.with_parts(*self._new_parts(fitted, training, judge, votes)), **results)
        return self

    def _rehearsed(
        self, training: Training, fitted: Fitted, new_backend: Callable[..., Any] = ThreadBackend
    ) -> tuple[Fitted, OutOfBag]:
        if not (Mixture in fitted.parts and _can_tune(training)):
            return super()._rehearsed(training, fitted, new_backend)
        judge, _, backend = self._mixtures(training, new_backend, fitted.seed, regrows=False)
        return judge, judge.add_votes(backend.new_out_of_bag())

    def _mixtures(
        self, training: Training, new_backend: Callable[..., Any], seed: int, regrows: bool
    ) -> tuple[Fitted, Fitted, ThreadBackend]:
        """One whose out-of-bag rows stand for new ones, and one of all the rows. They differ only under `time`."""
        problem, groups, is_later = training.problem, training.dependence.groups, training.is_later
        weights = np.ones(len(problem.targets)) if problem.weights is None else problem.weights
        rows, origin, unit = weights > 0, 0.0, 1.0
        if not training.classes:
            unit = float(units_of(problem.targets[rows])[0])
            scaled = np.where(rows[:, None], problem.targets, 0) / unit
            centre = float(np.average(scaled[:, 0], weights=weights))
            spread = float(units_of(scaled[rows] - centre)[0])
            problem, origin, unit = replace(problem, targets=(scaled - centre) / spread), centre * unit, spread * unit
        backend = new_backend(problem, training.settings, self._n_threads())
        loss: type[Loss] = self._losses[self.scoring]
        judging: Any = training.dependence.judging_weights(weights)
        usage: dict[str, Any] = {"seed": seed, "n_jobs": self._n_threads()}

        def as_fitted(blend: Any, counts: np.ndarray | None) -> Fitted:
            forest, bags, mixture = assembled(
                blend, choice.gain, rows, origin, unit, ordered_hash(training.problem.targets)
            )
            own = Fitted(type(self).__name__, forest, training.schema, training.classes, bags, weights=counts, **usage)
            return own.with_parts(mixture)

        with progress_bar(None, "tree", self.verbose) as advance:
            fixed = None if groups is None else groups[rows], self.max_features is not None, seed, advance
            whole = ground = Ground(backend, EFFORTS[self.effort], loss, weights[rows], judging[rows], *fixed)
            if is_later is not None:
                ground = replace(whole, weights=(weights * ~is_later)[rows], judging_weights=(judging * is_later)[rows])
            choice = choose(ground, None if self.n_estimators == "auto" else int(self.n_estimators))
            judge = as_fitted(choice.blend, training.weights if is_later is None else training.weights_of(is_later))
            final = as_fitted(regrown(choice, whole), None) if regrows and is_later is not None else judge
        return judge, final, backend

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        mixture = fitted.part(Mixture)
        if fitted.forest.holds_log_odds and not mixture:
            raise ValueError("The trees hold log-odds, but are no mixture.")
        return super()._attributes_of(fitted) | {"summary_": mixture.summary() if mixture else _UNTUNED}

    @property  # type: ignore[misc]
    def estimators_(self) -> Any:
        """The trees, which were chosen together and so cannot be changed."""
        if self._current().forest.holds_log_odds:
            raise AttributeError(f"The trees of {type(self).__name__} hold log-odds, so none is a classifier alone.")
        return tuple(super().estimators_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        if tags.classifier_tags:
            tags.classifier_tags.multi_label = False
        return tags


def _can_tune(training: Training) -> bool:
    problem, groups, is_later = training.problem, training.dependence.groups, training.is_later
    has_weight = np.ones(len(problem.targets), bool) if problem.weights is None else problem.weights > 0
    grown, judged = (has_weight, has_weight) if is_later is None else (has_weight & ~is_later, has_weight & is_later)
    if min(grown.sum(), judged.sum()) < _FEWEST_ROWS or (problem.targets[grown] == problem.targets[grown][0]).all():
        return False
    return groups is None or len(np.unique(groups[grown])) >= _FEWEST_GROUPS


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class AutoForestClassifier(AutoForest, ForestClassifier):
    """A forest for classes that tunes itself: it mixes bagged and boosted trees, and calibrates their probabilities.

    Parameters
    ----------
    scoring : "log_loss" or "brier_score"
        The out-of-bag loss that every choice minimises. scikit-learn's names for them work too.
    class_weight : dict, "balanced" or None
        A factor for each class. "balanced" gives all the same total. The probabilities are then for classes of those
        sizes.

    Attributes
    ----------
    oob_decision_function_ : array of shape (rows, classes)
        Each training row's probabilities, by the trees and chains that left it out.

    Examples
    --------
    {iris}
    >>> from quickwood import AutoForestClassifier
    >>> AutoForestClassifier(random_state=0).fit(X, y).predict(X[:2])
    array([0, 0])
    """

    scoring: str = "log_loss"

    criterion: ClassVar[str] = "gini"  # type: ignore[misc]
    voting: ClassVar[str] = "soft"  # type: ignore[misc]
    _losses = FOR_CLASSES
    _criteria: ClassVar[Any] = ("gini", LOG_ODDS)
    _parts: ClassVar = ForestClassifier._parts | {"mixture": Mixture}


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class AutoForestRegressor(AutoForest, ForestRegressor):
    """A forest for numbers that tunes itself: it mixes bagged and boosted trees, and corrects them by their residuals.

    Parameters
    ----------
    scoring : "squared_error" or "absolute_error"
        The out-of-bag loss that every choice minimises. scikit-learn's names for them work too.

    Attributes
    ----------
    oob_prediction_ : array of shape (rows,)
        Each training row's prediction, by the trees and chains that left it out.

    Examples
    --------
    {diabetes}
    >>> from quickwood import AutoForestRegressor
    >>> print(AutoForestRegressor(random_state=0).fit(X, y).oob_score_ > 0.4)
    True
    """

    scoring: str = "squared_error"

    criterion: ClassVar[str] = "squared_error"  # type: ignore[misc]
    _losses = FOR_NUMBERS
    _criteria: ClassVar[Any] = ("squared_error",)
    _parts: ClassVar = ForestRegressor._parts | {"mixture": Mixture}
