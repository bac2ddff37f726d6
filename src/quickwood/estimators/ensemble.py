"""What forests add to a `TreeModel`: sampling, warm starts, out-of-bag results and their list of trees."""

import dataclasses
import warnings
from collections import deque
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.data.targets import checked_weights
from quickwood.engine.problem import Problem
from quickwood.engine.training import tree_seeds
from quickwood.estimators.base import Training, TreeModel
from quickwood.estimators.growers import Grower, ThreadGrower
from quickwood.estimators.parameters import check_parameters, check_sampling, resolve_sampling, seed_of
from quickwood.estimators.trees import Tree
from quickwood.forest import Forest, class_starts, join
from quickwood.messages import outside_package
from quickwood.parallel import thread_count
from quickwood.prediction.out_of_bag import Bags, OutOfBag
from quickwood.progress import progress_bar
from quickwood.structure import Structure
from quickwood.training_data import training_data

# n_estimators="auto" looks at the out-of-bag loss at these sizes. Each is twice the one two before it.
AUTO_SIZES = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
_SETTLED = 0.01


@dataclass(frozen=True)
class ForestTraining(Training):
    sample_weight: np.ndarray | None  # as the user gave it, without class weights

    @property
    def has_weight(self) -> np.ndarray:
        return np.ones(len(self.problem.targets), bool) if self.sample_weight is None else self.sample_weight > 0


@dataclass(repr=False, eq=False)
class Ensemble(TreeModel):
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
    _tree_class: ClassVar[type[Tree]]
    _caches = (*TreeModel._caches, "_estimators", "_estimators_as_built")

    # The task's side of out-of-bag results, in `quickwood.estimators.forests`.

    def _check_out_of_bag(self, training: Training) -> None:
        """Refuse targets that have no out-of-bag score."""

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        raise NotImplementedError

    def _calibrate(self, training: ForestTraining, out_of_bag: OutOfBag) -> None:
        """Keep what intervals or sets need. Its names end in "_", so that `_adopt` forgets it with the trees."""
        raise NotImplementedError

    def _has_out_of_bag(self) -> bool:
        """Whether there are out-of-bag results, of the forest as it predicts now."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. With `bootstrap`, a row's `sample_weight` sets its chance of being drawn."""
        if self._is_warm() and self.n_estimators == len(self):
            message = "Warm-start fitting without increasing n_estimators does not fit new trees."
            warnings.warn(message, stacklevel=outside_package())
            if not self.oob_score or self._has_out_of_bag():
                return self
        return self._fit_training(self._read_forest_training(X, y, sample_weight, self._is_warm()), ThreadGrower)

    def _is_warm(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    def _fit_training(self, training: ForestTraining, new_grower: Callable[..., Grower]) -> Self:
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
        grower = new_grower(training.problem, training.settings, thread_count(self.n_jobs))
        forest, out_of_bag = self._grow(training, grower, earlier, tree_seeds(seed, sizes[-1]), sizes, bags)
        del grower  # its ranks are large
        runs = tuple((end - first, sampling) for first, end, sampling in bags.between(0, forest.n_trees))
        self._finish_fit(training, forest, seed, Bags(bags.n_rows, runs), out_of_bag)
        return self

    def _read_forest_training(self, X: Any, y: Any, sample_weight: Any, is_warm: bool = False) -> ForestTraining:
        check_parameters(self)
        check_sampling(self)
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
        given = checked_weights(sample_weight, len(problem.targets))
        return ForestTraining(training.schema, problem, training.settings, training.classes, given)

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
        n_threads, out_of_bag = thread_count(self.n_jobs), grower.new_out_of_bag()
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
                    if len(recent) == 3 and _has_settled(training.problem, recent[0], recent[2]):
                        break
        return forest, out_of_bag

    def _vote_out_of_bag(self, out_of_bag: OutOfBag, stop: int, forest: Forest, bags: Bags) -> None:
        out_of_bag.add_up_to(stop, forest, bags, getattr(self, "voting", "soft") == "hard", self.n_jobs)

    def _finish_fit(
        self, training: ForestTraining, forest: Forest, seed: int, bags: Bags, out_of_bag: OutOfBag
    ) -> None:
        if self.oob_score:
            self._vote_out_of_bag(out_of_bag, forest.n_trees, forest, bags)
        self._adopt(forest, training.schema, training.classes)
        self._seed, self._bags = seed, bags
        if self.oob_score:
            scored = out_of_bag.n_votes > 0
            if not scored.all():
                warnings.warn(
                    f"Some inputs do not have OOB scores: {np.count_nonzero(~scored)} of {len(scored)} rows were in "
                    "every tree's sample. They are NaN, and are left out of oob_score_. More trees would cover them.",
                    stacklevel=outside_package(),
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
        return Structure(forest).paths(self._leaves(X), thread_count(self.n_jobs)), forest.node_starts.copy()

    @property
    def estimator(self) -> Tree:
        """An unfitted tree with this forest's parameters."""
        shared = self._tree_class().get_params().keys() - {"class_weight", "random_state"}
        return self._tree_class(**{name: getattr(self, name) for name in shared})

    @property
    def estimator_(self) -> Tree:
        self._fitted_forest()
        return self.estimator

    @property
    def estimators_(self) -> list[Tree]:
        """The trees, as working estimators that share this forest's memory. Changing the list changes the forest."""
        forest = self._fitted_forest()
        if "_estimators" not in vars(self):
            trees, template = [], self.estimator_
            for number, seed in enumerate(forest.seeds.tolist()):
                trees.append(dataclasses.replace(template, random_state=seed))
                trees[-1]._adopt(forest.trees(number, number + 1), self._schema, self._classes)
            self._estimators, self._estimators_as_built = trees, trees.copy()
        return self._estimators

    @estimators_.setter
    def estimators_(self, trees: Any) -> None:
        trees = list(trees)
        for tree in trees:
            if not (isinstance(tree, Tree) and tree.__sklearn_is_fitted__() and self._can_hold(tree)):
                raise ValueError(
                    "estimators_ takes fitted quickwood trees with this forest's columns, classes and criterion."
                )
        if not trees:
            raise ValueError("estimators_ needs at least one tree.")
        self._replace_trees(trees)

    def _replace_trees(self, trees: list[Tree]) -> None:
        forest = self._forest
        # A tree from elsewhere is taken to have seen every row, so it never counts as out of bag.
        own = {
            forest.seeds[at]: run
            for first, end, run in self._bags.between(0, forest.n_trees)
            for at in range(first, end)
        }
        self._bags = Bags(self._bags.n_rows, tuple((1, own.get(tree._forest.seeds[0])) for tree in trees))
        self._adopt(join([tree._forest for tree in trees]), self._schema, self._classes)
        self._estimators, self._estimators_as_built = trees, trees.copy()

    def _can_hold(self, tree: Tree) -> bool:
        same_schema = tree._schema is self._schema or tree._schema.to_json() == self._schema.to_json()
        same_task = (tree._forest.criterion, tree._forest.width) == (self._forest.criterion, self._forest.width)
        return same_schema and same_task and all(map(np.array_equal, tree._classes, self._classes))

    def _fitted_forest(self) -> Forest:
        trees = vars(self).get("_estimators")
        if trees is not None and trees != self._estimators_as_built:
            self.estimators_ = trees
            self._estimators = trees
        return super()._fitted_forest()

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order of row, with repeats."""
        forest, samples = self._fitted_forest(), []
        for first, end, sampling in self._bags.between(0, forest.n_trees):
            if sampling is None and self.bootstrap:
                raise AttributeError("estimators_samples_ is unknown for trees that came from another forest.")
            rows = np.arange(sampling.n_rows if sampling else self._bags.n_rows, dtype=np.int32)
            samples += [
                rows.repeat(sampling.counts(seed) if sampling else 1) for seed in forest.seeds[first:end].tolist()
            ]
        return samples

    def __len__(self) -> int:
        return self._fitted_forest().n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)


def _has_settled(problem: Problem, halfway: np.ndarray, now: np.ndarray) -> bool:
    """Whether endless trees would lower the squared error, or the Brier score, by under 1%.

    What they would remove is the variance of the trees' mean. That is also the expected square of its
    change since there were half as many trees, which can be measured without the noise of the targets.
    """
    scored = ~np.isnan(halfway[:, 0])
    if not scored.any():
        return True
    truth = problem.targets[scored]
    if problem.n_classes:
        groups, truth = truth + class_starts(problem.n_classes), np.zeros_like(now[scored])
        np.put_along_axis(truth, groups, 1, axis=1)
    removable, loss = (((now[scored] - other) ** 2).sum(axis=1).mean() for other in (halfway[scored], truth))
    # A loss that is next to nothing need not be settled so finely.
    return bool(removable <= _SETTLED * max(loss, _SETTLED * truth.var(axis=0).sum()))
