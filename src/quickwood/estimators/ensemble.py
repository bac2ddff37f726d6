"""How a forest is fitted: sampling, warm starts and out-of-bag results."""

import dataclasses
from collections import deque
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.data.dependence import Dependence, read_dependence
from quickwood.estimators.auto_size import AUTO_SIZES, has_settled
from quickwood.estimators.backends import Backend, ThreadBackend
from quickwood.estimators.parameters import check_parameters, check_sampling, seed_of
from quickwood.estimators.planning import Drawing, by_class_number
from quickwood.estimators.scoring import out_of_bag_score
from quickwood.estimators.training import Training
from quickwood.estimators.tree_list import TreeList
from quickwood.fitted.model import Fitted
from quickwood.fitted.timeline import Timeline
from quickwood.fitted.training_data import training_data
from quickwood.forest import Forest, join
from quickwood.forest.bags import Bags
from quickwood.forest.sampling import in_pairs
from quickwood.grow.batches import tree_seeds
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.structure import Structure
from quickwood.support.docstrings import documented
from quickwood.support.progress import progress_bar
from quickwood.support.warning import warn

_FEWEST_REHEARSED = 50


@dataclass(repr=False, eq=False)
class Ensemble(TreeList):
    """Many trees, each on its own sample.

    Parameters
    ----------
    n_estimators : int or "auto"
        The number of trees. "auto" needs `bootstrap`. It stops at the first of 64, 96, 128, 192 and so on, up to 2048,
        at which endless trees would lower the out-of-bag squared error or Brier score by under 1%.
    bootstrap : bool
        Whether each tree draws its own rows. If not, every tree takes every row.
    replace : bool
        Whether a tree can draw a row twice.
    max_samples : int, float, dict, "balanced" or None
        Draws for each tree: a count, or a share of the total weight. None is one for each row that has weight. With
        `replace=False`, a share is of the rows that have any weight, and None is 0.632. A classifier also takes a dict
        of counts or shares for some of the classes, or "balanced", which draws as many from each class as from the
        smallest. With `groups`, it counts groups.
    oob_score : bool, str or callable
        Score each training row by the trees that did not draw it. True gives accuracy or R². It may also be one of
        scikit-learn's scorers or its name, such as "roc_auc", or a metric. A metric gets the classes' places in
        `classes_`. It gets probabilities if it is `log_loss`, or its second parameter's name has `score` or `prob`
        in it.
    warm_start : bool
        Let a fit keep the trees, and add more. The result equals one longer fit.

    Attributes
    ----------
    oob_score_ : float
        With `oob_score`, the score of the training rows that some tree left out. With `time`, it is the score of the
        last quarter of the rows, by trees that were grown on the rest.
    """

    n_estimators: Any = 100
    _: KW_ONLY
    bootstrap: bool = True
    replace: bool = True
    max_samples: Any = None
    oob_score: Any = False
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    splitter: ClassVar[str] = "best"
    _is_forest = True
    _parts: ClassVar[dict[str, type]] = {"timeline": Timeline}
    # With metadata routing, `groups` are mostly meant for the splitter. `set_fit_request` asks for them here too.
    __metadata_request__fit: ClassVar = {"groups": False, "time": False}

    # The task's side of out-of-bag results, in `quickwood.estimators.forests`.

    def _check_out_of_bag(self, training: Training) -> None:
        """Refuse targets that have no out-of-bag score."""

    def _out_of_bag_results(self, fitted: Fitted, means: np.ndarray) -> dict[str, Any]:
        """`oob_prediction_` and its like."""
        return {}

    def _score(self, judge: Fitted, targets: np.ndarray, means: np.ndarray) -> Any:
        return out_of_bag_score(self.oob_score, judge, targets, means)

    def _new_parts(self, fitted: Fitted, training: Training, judge: Fitted, votes: OutOfBag | None) -> list[Any]:
        """What this kind of forest keeps beyond its trees.

        The out-of-bag rows of `judge` stand for new ones. With `oob_score`, `votes` are theirs.
        """
        return []

    def _needs_judge(self) -> bool:
        return bool(self.oob_score)

    def _tuned(self, training: Training) -> Training:
        """With any settings that the forest chooses by itself."""
        return training

    def _parts_for_trees(self, fitted: Fitted, trees: list[Forest]) -> list[Any]:
        return [part for part in (fitted.part(Timeline),) if part]

    def _has_out_of_bag(self, fitted: Fitted) -> bool:
        """Whether there are out-of-bag results, of the forest as it predicts now."""
        return hasattr(self, "oob_score_")

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None, time: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's `sample_weight` sets how often it is drawn.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator is unchanged.

        Examples
        --------
        {classifier}
        >>> len(model.fit(X, y, sample_weight=1 + y))
        100
        """
        earlier = self._earlier()
        if earlier and self.n_estimators == earlier.forest.n_trees:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            if not self.oob_score or self._has_out_of_bag(earlier):
                return self
        return self._fit_training(self._read_forest_training(X, y, sample_weight, groups, time), ThreadBackend)

    def _check_parameters(self) -> None:
        check_parameters(self)
        check_sampling(self)

    def _earlier(self) -> Fitted | None:
        """What a warm start goes on from."""
        return self._current() if self.warm_start and self.__sklearn_is_fitted__() else None

    def _read_forest_training(
        self, X: Any, y: Any, sample_weight: Any, groups: Any = None, time: Any = None
    ) -> Training:
        (X, dependence), earlier = read_dependence(X, groups, time), self._earlier()
        training = self._for_forest(self._read_training(X, y, sample_weight, earlier), dependence)
        if earlier and self.oob_score:
            self._check_same_rows(earlier, X, y)
            _check_same_groups(earlier, training)
        return training

    def _for_forest(self, training: Training, dependence: Dependence) -> Training:
        """Check what only a forest cares about, and say how its trees draw."""
        _check_same_task(training)
        if self.oob_score:
            self._check_out_of_bag(training)
        dependence.check(training.weights)
        max_samples = by_class_number(self.max_samples, training.classes)
        drawing = Drawing(max_samples, bool(self.replace), training.settings.balance_each_sample)
        return dataclasses.replace(
            training,
            weights=dependence.judging_weights(training.weights),
            drawing=drawing if self.bootstrap else None,
            dependence=dependence,
            parts=training.parts + (() if dependence.stretches is None else (Timeline(dependence.stretches),)),
        )

    def _check_same_rows(self, earlier: Fitted, X: Any, y: Any) -> None:
        """Were the rows shuffled, the earlier trees would be scored on rows that they have seen."""
        try:
            training_data(earlier, X, y)
        except ValueError as error:
            raise ValueError(
                "Out-of-bag results need one training set, but warm_start has been given other rows, or the same "
                "in another order. Set oob_score=False, or fit afresh."
            ) from error

    def _fit_training(self, training: Training, new_backend: Callable[..., Backend]) -> Self:
        """`new_backend(problem, settings, n_threads)` decides where the trees grow."""
        training = self._tuned(training)
        earlier, problem = training.earlier, training.planned
        n_earlier = earlier.forest.n_trees if earlier else 0
        # Only an int names the same stream twice, so otherwise a warm start goes on with the first one.
        seed = earlier.seed if earlier and not isinstance(self.random_state, Integral) else seed_of(self.random_state)
        sizes = AUTO_SIZES if self.n_estimators == "auto" else (self._checked_size(n_earlier),)
        new_run = (max(0, sizes[-1] - n_earlier), problem.sampling)
        bags = Bags(len(problem.targets), (*(earlier.bags.runs if earlier and earlier.bags else ()), new_run))
        backend = new_backend(problem, training.settings, self._n_threads())
        seeds, is_honest = tree_seeds(seed, sizes[-1]), problem.sampling and problem.sampling.is_honest
        forest, votes = self._grow(training, backend, in_pairs(seeds) if is_honest else seeds, sizes, bags)
        fitted = self._new_fitted(training, forest, backend.hash_rows)
        fitted, results = dataclasses.replace(fitted, bags=bags.of_trees(0, forest.n_trees), seed=seed), {}
        del backend  # its ranks are large
        judge, targets = fitted, problem.targets
        if self.oob_score:
            fitted.add_votes(votes)
            _warn_of_unscored(votes.n_votes if fitted.weights is None else votes.n_votes[fitted.weights > 0])
            results = self._out_of_bag_results(fitted, means := votes.means())
        if training.is_later is not None and self._needs_judge():
            judge, votes = self._rehearsed(training, fitted, new_backend)
            means = votes.means()
        if self.oob_score:
            results["oob_score_"] = self._score(judge, targets, means)
        parts = self._new_parts(fitted, training, judge, votes if self.oob_score else None)
        self._become(fitted.with_parts(*parts), **results)
        return self

    def _rehearsed(
        self, training: Training, fitted: Fitted, new_backend: Callable[..., Backend] = ThreadBackend
    ) -> tuple[Fitted, OutOfBag]:
        """A forest like `fitted` whose out-of-bag rows stand for new ones, and their votes."""
        n_trees = fitted.forest.n_trees
        if training.dependence.groups is None:  # every tree then votes on a later row, and not a third of them
            n_trees = max(min(n_trees, _FEWEST_REHEARSED), n_trees // 2)
        judge, backend = training.rehearse(fitted.forest.seeds[:n_trees], new_backend, fitted.n_threads, fitted.voting)
        return judge, judge.add_votes(backend.new_out_of_bag())

    def _judge_for(self, X: Any, y: Any, dependence: Dependence) -> tuple[Fitted, OutOfBag]:
        """`_rehearsed`, from the training data of a forest that is fitted already."""
        fitted = self._current()
        training = self._for_forest(self._read_training(X, y, fitted.weights, fitted), dependence)
        return self._rehearsed(self._tuned(training), fitted)

    def _checked_size(self, n_earlier: int) -> int:
        if self.n_estimators < n_earlier:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={n_earlier} "
                "when warm_start==True"
            )
        return int(self.n_estimators)

    def _grow(
        self, training: Training, backend: Backend, seeds: np.ndarray, sizes: tuple[int, ...], bags: Bags
    ) -> tuple[Forest, OutOfBag]:
        """Grow to each of the sizes in turn, until the out-of-bag loss has settled."""
        forest: Any = training.earlier and training.earlier.forest
        n_threads, votes, n_grown = self._n_threads(), backend.new_out_of_bag(), forest.n_trees if forest else 0
        recent: deque[np.ndarray] = deque(maxlen=3)
        with progress_bar(sizes[0] - n_grown if len(sizes) == 1 else None, "tree", self.verbose) as advance:
            for size in sizes:
                if size > n_grown:
                    more = backend.grow(seeds[n_grown:size], advance)
                    forest, n_grown = join([forest, more], n_threads) if forest else more, size
                if len(sizes) > 1:
                    votes.add_up_to(size, forest, bags, self._usage()["voting"] == "hard", n_threads)
                    recent.append(votes.means())
                    if len(recent) == 3 and has_settled(training.planned, training.weights, recent[0], recent[2]):
                        break
        return forest, votes

    @documented
    def apply(self, X: Any) -> np.ndarray:
        """Find the leaf that each row reaches in each tree.

        Returns
        -------
        array of shape (rows, trees)
            The leaves' numbers among the nodes of their trees.

        Examples
        --------
        {classifier}
        >>> model.apply(X[:2]).shape
        (2, 100)
        """
        return self._current().leaves(X)

    @documented
    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """Find the nodes that each row passes in each tree.

        Returns
        -------
        paths : sparse matrix of shape (rows, nodes)
            A 1 for each node that a row passes.
        starts : array of shape (trees + 1,)
            The column at which each tree starts, and then the number of nodes.

        Examples
        --------
        {classifier}
        >>> paths, starts = model.decision_path(X[:2])
        >>> paths.shape == (2, int(starts[-1]))
        True
        """
        fitted = self._current()
        return Structure(fitted.forest).paths(fitted.leaves(X), fitted.n_threads), fitted.forest.node_starts.copy()


def _check_same_task(training: Training) -> None:
    """Of a warm start."""
    if (earlier := training.earlier) is None:
        return
    same_outputs = (training.settings.rule.n_outputs or training.problem.targets.shape[1]) == earlier.forest.n_outputs
    if not (same_outputs and all(map(np.array_equal, training.classes, earlier.classes))):
        raise ValueError("warm_start needs a y with the same outputs and classes as before. Set warm_start=False.")
    if training.settings.rule.name != earlier.forest.criterion and not earlier.forest.holds_log_odds:
        raise ValueError(
            f"warm_start cannot change the criterion from {earlier.forest.criterion!r}. Set warm_start=False."
        )


def _check_same_groups(earlier: Fitted, training: Training) -> None:
    groups, known = training.dependence.groups, earlier.groups
    if (groups is None) != (known is None) or not (groups is None or known is None or _is_within(groups, known)):
        raise ValueError(
            "Out-of-bag results need trees that all drew the same groups, but warm_start has been given others. "
            "Set oob_score=False, or fit afresh."
        )


def _is_within(groups: np.ndarray, others: np.ndarray) -> bool:
    """Whether each of `groups` lies within one of the others."""
    found = np.zeros(groups.max() + 1, others.dtype)
    found[groups] = others
    return np.array_equal(found[groups], others)


def _warn_of_unscored(n_votes: np.ndarray) -> None:
    if not n_votes.all():
        warn(
            f"Some inputs do not have OOB scores: {np.count_nonzero(n_votes == 0)} of {len(n_votes)} rows were in "
            "every tree's sample. They are NaN, and are left out of oob_score_. More trees would cover them."
        )
