"""How a forest is fitted: sampling, warm starts and out-of-bag results."""

import dataclasses
from collections import deque
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.engine.training import tree_seeds
from quickwood.estimators.auto_size import AUTO_SIZES, has_settled
from quickwood.estimators.base import Training
from quickwood.estimators.growers import Grower, ThreadGrower
from quickwood.estimators.parameters import check_parameters, check_sampling, resolve_sampling, seed_of
from quickwood.estimators.tree_list import TreeList
from quickwood.forest import Forest, join
from quickwood.prediction.out_of_bag import Bags, OutOfBag
from quickwood.progress import progress_bar
from quickwood.structure import Structure
from quickwood.training_data import training_data
from quickwood.warning import warn


@dataclass(repr=False, eq=False)
class Ensemble(TreeList):
    n_estimators: Any = 100
    _: KW_ONLY
    bootstrap: bool = True
    replace: bool = True
    max_samples: float | None = None
    oob_score: Any = False
    warm_start: bool = False
    n_jobs: int | None = None
    verbose: int = 0

    splitter: ClassVar[str] = "best"

    # The task's side of out-of-bag results, in `quickwood.estimators.forests`.

    def _check_out_of_bag(self, training: Training) -> None:
        """Refuse targets that have no out-of-bag score."""

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        raise NotImplementedError

    def _calibrate(self, training: Training, out_of_bag: OutOfBag) -> None:
        """Keep what intervals or sets need. Its names end in "_", so that `_adopt` forgets it with the trees."""
        raise NotImplementedError

    def _has_out_of_bag(self) -> bool:
        """Whether there are out-of-bag results, of the forest as it predicts now."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's `sample_weight` sets its chance of being drawn."""
        if self._is_warm() and self.n_estimators == len(self):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warn(message)
            if not self.oob_score or self._has_out_of_bag():
                return self
        return self._fit_training(self._read_forest_training(X, y, sample_weight, self._is_warm()), ThreadGrower)

    def _check_parameters(self) -> None:
        check_parameters(self)
        check_sampling(self)

    def _is_warm(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _fit_training(self, training: Training, new_grower: Callable[..., Grower]) -> Self:
        """`new_grower(problem, settings, n_threads)` decides where the trees grow."""
        is_warm = self._is_warm()
        earlier = self._fitted_forest() if is_warm else None
        n_earlier = earlier.n_trees if earlier else 0
        # Only an int names the same stream twice, so otherwise a warm start goes on with the first one.
        keeps_seed = is_warm and not isinstance(self.random_state, Integral)
        seed = self._seed if keeps_seed else seed_of(self.random_state)
        is_auto = self.n_estimators == "auto"
        sizes = AUTO_SIZES if is_auto else (self._checked_size(n_earlier),)
        new_run = (max(0, sizes[-1] - n_earlier), training.problem.sampling)
        bags = Bags(len(training.problem.targets), (*(self._bags.runs if is_warm else ()), new_run))
        grower = new_grower(training.problem, training.settings, self._n_threads())
        forest, out_of_bag = self._grow(training, grower, earlier, tree_seeds(seed, sizes[-1]), sizes, bags)
        del grower  # its ranks are large
        runs = tuple((end - first, sampling) for first, end, sampling in bags.between(0, forest.n_trees))
        self._finish_fit(training, forest, seed, Bags(bags.n_rows, runs), out_of_bag)
        return self

    def _read_forest_training(self, X: Any, y: Any, sample_weight: Any, is_warm: bool = False) -> Training:
        training = self._read_training(X, y, sample_weight, self._schema if is_warm else None)
        problem = training.problem
        if is_warm:
            self._check_same_task(training)
        if self.oob_score:
            self._check_out_of_bag(training)
            if is_warm:
                self._check_same_rows(X, y)
        if self.bootstrap:
            sampling = resolve_sampling(self, len(problem.targets), problem.targets.shape[1], problem.weights)
            problem = dataclasses.replace(problem, weights=None, sampling=sampling)
        return dataclasses.replace(training, problem=problem)

    def _check_same_rows(self, X: Any, y: Any) -> None:
        """Were the rows shuffled, the earlier trees would be scored on rows that they have seen."""
        try:
            training_data(self, X, y)
        except ValueError as error:
            raise ValueError(
                "Out-of-bag results need one training set, but warm_start has been given other rows, or the same "
                "in another order. Set oob_score=False, or fit afresh."
            ) from error

    def _check_same_task(self, training: Training) -> None:
        same_outputs = training.problem.targets.shape[1] == self.n_outputs_
        if not (same_outputs and all(map(np.array_equal, training.classes, self._classes))):
            raise ValueError("warm_start needs a y with the same outputs and classes as before. Set warm_start=False.")
        if training.settings.criterion != self._forest.criterion:
            raise ValueError(
                f"warm_start cannot change the criterion from {self._forest.criterion!r}. Set warm_start=False."
            )

    def _checked_size(self, n_earlier: int) -> int:
        if self.n_estimators < n_earlier:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to len(estimators_)={n_earlier} "
                "when warm_start==True"
            )
        return int(self.n_estimators)

    def _grow(
        self, training: Training, grower: Grower, forest: Any, seeds: np.ndarray, sizes: tuple[int, ...], bags: Bags
    ) -> tuple[Forest, OutOfBag]:
        """Grow to each of the sizes in turn, until the out-of-bag loss has settled."""
        n_threads, out_of_bag = self._n_threads(), grower.new_out_of_bag()
        recent: deque[np.ndarray] = deque(maxlen=3)
        n_grown = forest.n_trees if forest else 0
        with progress_bar(sizes[0] - n_grown if len(sizes) == 1 else None, "tree", self.verbose) as advance:
            for size in sizes:
                if size > n_grown:
                    more = grower.grow(seeds[n_grown:size], advance)
                    forest, n_grown = join([forest, more], n_threads) if forest else more, size
                if len(sizes) > 1:
                    self._vote_out_of_bag(out_of_bag, size, forest, bags)
                    recent.append(out_of_bag.means())
                    if len(recent) == 3 and has_settled(training.problem, recent[0], recent[2]):
                        break
        return forest, out_of_bag

    def _vote_out_of_bag(self, out_of_bag: OutOfBag, stop: int, forest: Forest, bags: Bags) -> None:
        out_of_bag.add_up_to(stop, forest, bags, self._votes_hard(), self._n_threads())

    def _finish_fit(self, training: Training, forest: Forest, seed: int, bags: Bags, out_of_bag: OutOfBag) -> None:
        if self.oob_score:
            self._vote_out_of_bag(out_of_bag, forest.n_trees, forest, bags)
        self._adopt(forest, training.schema, training.classes)
        self._seed, self._bags = seed, bags
        if self.oob_score:
            scored = out_of_bag.n_votes > 0
            if not scored.all():
                warn(
                    f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} of {len(scored)} rows were in "
                    "every tree's sample. They are NaN, and are left out of oob_score_. More trees would cover them."
                )
            self._set_out_of_bag(training, out_of_bag.means(), scored)
            self._calibrate(training, out_of_bag)

    def _check_calibrated(self, name: str) -> None:
        self._fitted_forest()
        if not self._has_out_of_bag():
            raise ValueError(
                f"{name} is calibrated on out-of-bag results, and this forest has none. Fit it with oob_score=True "
                "and bootstrap=True. Changing estimators_ or voting after the fit makes them void."
            )

    def apply(self, X: Any) -> np.ndarray:
        """The number of the leaf that each row reaches in each tree, as (rows, trees)."""
        return self._leaves(X)

    def decision_path(self, X: Any) -> tuple[Any, np.ndarray]:
        """A sparse (rows, nodes) matrix with a 1 for each node that a row passes, and where each tree starts."""
        forest = self._fitted_forest()
        return Structure(forest).paths(self._leaves(X), self._n_threads()), forest.node_starts.copy()
