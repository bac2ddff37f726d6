"""Meinshausen's quantile regression forest."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.estimators.backends import Backend
from quickwood.estimators.base import Training
from quickwood.estimators.forests import ForestRegressor
from quickwood.estimators.planning import with_sampling
from quickwood.fitted.model import Fitted
from quickwood.fitted.quantiles import Quantiles
from quickwood.forest import PARTS, Forest
from quickwood.forest.bags import Bags
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem
from quickwood.predict.leaf_index import find_members
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.support.docstrings import documented

_LEAF_SIZES = (1, 3, 8, 20, 50, 125, 300)
_TRIAL_ROWS, _TRIAL_TREES = 5000, 64
_LEAST_GAIN = 0.995  # a row has few trees out of bag, which small leaves suffer most from


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class QuantileForestRegressor(ForestRegressor):
    """A `RandomForestRegressor` of one output that also predicts any quantiles of the target.

    Unlike other models, it keeps the training targets, and which of them lie in each leaf. It does not keep X.
    It takes no `monotonic_cst`.

    Parameters
    ----------
    min_samples_leaf : int, float or "auto"
        The fewest distinct in-bag rows in a leaf, or a share of all the rows. "auto" chooses the size by out-of-bag
        pinball loss, and also calibrates the quantiles.

    Attributes
    ----------
    min_samples_leaf_ : int
        The size that "auto" chose.

    Examples
    --------
    {quantile forest}
    >>> low, median, high = model.predict(X[:1], quantiles=[0.05, 0.5, 0.95])[0]
    >>> print(low < median < high)
    True
    """

    min_samples_leaf: Any = "auto"

    _parts: ClassVar = ForestRegressor._parts | {"quantiles": Quantiles}

    def _read_forest_training(self, X: Any, y: Any, sample_weight: Any, earlier: Fitted | None = None) -> Training:
        training = super()._read_forest_training(X, y, sample_weight, earlier)
        if (n_outputs := training.problem.targets.shape[1]) > 1:
            raise ValueError(f"{type(self).__name__} takes one output, but y has {n_outputs}. Fit a forest for each.")
        if training.settings.monotonic is not None:
            raise ValueError("monotonic_cst holds for means, not for quantiles. Use RandomForestRegressor, or None.")
        return training

    def _fit_training(self, training: Training, new_backend: Callable[..., Backend]) -> Self:
        if self.min_samples_leaf == "auto":
            size = (training.earlier and _quantiles_of(training.earlier).leaf_size) or self._best_leaf_size(training)
            training = dataclasses.replace(
                training, settings=dataclasses.replace(training.settings, min_samples_leaf=size)
            )
        return super()._fit_training(training, new_backend)

    def _best_leaf_size(self, training: Training) -> int:
        """Small forests on a sample of the rows try ever larger leaves, until the out-of-bag pinball loss rises."""
        whole, weights, n_threads = training.problem, training.weights, self._n_threads()
        rows = np.arange(len(whole.targets)) if weights is None else np.flatnonzero(weights)
        rows = np.sort(rows[np.argsort(tree_seeds(0, len(rows)))[:_TRIAL_ROWS]])
        weights = None if weights is None else weights[rows]
        problem = Problem(whole.matrix.rows(rows), whole.n_levels, whole.targets[rows], (), weights)
        problem, best, least = with_sampling(problem, None, True, False), 1, np.inf
        for size in (size for size in _LEAF_SIZES if 4 * size <= len(rows)):
            prepared = Prepared(problem, dataclasses.replace(training.settings, min_samples_leaf=size), n_threads)
            forest = grow_forest(prepared, tree_seeds(0, _TRIAL_TREES), n_threads)
            bags = Bags(len(rows), ((_TRIAL_TREES, problem.sampling),))
            fitted = Fitted("", forest, training.schema, (), bags, weights=weights, n_jobs=n_threads)
            loss = _new_quantiles(fitted, problem, size).judged(fitted, problem.matrix).pinball_loss
            if loss >= least * _LEAST_GAIN:
                break
            best, least = size, loss
        return best

    def _with_parts(self, fitted: Fitted, training: Training, votes: OutOfBag | None) -> Fitted:
        is_auto = self.min_samples_leaf == "auto"
        quantiles = _new_quantiles(fitted, training.problem, training.settings.min_samples_leaf * is_auto)
        if is_auto and fitted.has_samples and len(fitted.fingerprints) == 1:
            quantiles = quantiles.calibrated(fitted, training.problem.matrix)
        return super()._with_parts(fitted, training, votes).with_parts(quantiles)

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        size = _quantiles_of(fitted).leaf_size
        return super()._attributes_of(fitted) | ({"min_samples_leaf_": size} if size else {})

    def _parts_for_trees(self, fitted: Fitted, trees: list[Forest]) -> list[Any]:
        forest, quantiles = fitted.forest, _quantiles_of(fitted)
        places = {seed: number for number, seed in enumerate(forest.seeds.tolist())}
        numbers = [places.get(int(tree.seeds[0]), 0) for tree in trees]
        if not all(_is_same(tree, forest.trees(at, at + 1)) for tree, at in zip(trees, numbers, strict=True)):
            raise ValueError(
                f"estimators_ of a {type(self).__name__} takes only its own trees, because the training rows in "
                "another tree's leaves are not known. Add trees with warm_start=True."
            )
        return [dataclasses.replace(quantiles, members=quantiles.members.of_trees(numbers, forest.node_starts))]

    @documented
    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """Give the mean, or some quantiles of the target.

        Parameters
        ----------
        quantiles : float, list of floats or None
            From 0 to 1. None gives the mean of the trees.

        Returns
        -------
        array of shape (rows,) or (rows, quantiles)
            The second shape is for a list.

        Examples
        --------
        {quantile forest}
        >>> model.predict(X[:3], quantiles=[0.1, 0.9]).shape
        (3, 2)
        """
        if quantiles is None:
            return super().predict(X)
        fitted = self._current()
        results = _quantiles_of(fitted).predict(fitted, X, _checked_levels(quantiles))
        return results if np.ndim(quantiles) else results[:, 0]

    @documented
    def oob_quantiles(self, quantiles: Any) -> np.ndarray:
        """Give quantiles for the training rows, each from the trees grown without it and without its own target.

        It needs `bootstrap`, but not `oob_score`.

        Parameters
        ----------
        quantiles : float or list of floats
            From 0 to 1.

        Returns
        -------
        array of shape (rows,) or (rows, quantiles)
            A row that was never out of bag, or had no weight, is NaN.

        Examples
        --------
        {quantile forest}
        >>> print((y <= model.oob_quantiles(0.9)).mean().round(1))
        0.9
        """
        fitted, levels = self._current(), _checked_levels(quantiles)
        if not fitted.has_samples:
            raise ValueError("Every tree took every row, so none is out of bag. Fit with bootstrap=True.")
        results = _quantiles_of(fitted).out_of_bag(fitted, levels)
        return results if np.ndim(quantiles) else results[:, 0]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _new_quantiles(fitted: Fitted, problem: Problem, leaf_size: int) -> Quantiles:
    members = find_members(fitted.forest, problem.matrix, problem.targets[:, 0], fitted.weights, fitted.n_threads)
    return Quantiles(members, leaf_size, np.empty((3, 0)))


def _quantiles_of(fitted: Fitted) -> Quantiles:
    if (quantiles := fitted.part(Quantiles)) is None:
        raise ValueError("The forest does not hold its leaves' training rows. Fit it again.")
    return quantiles


def _checked_levels(quantiles: Any) -> np.ndarray:
    levels = np.atleast_1d(quantiles)
    if (
        levels.dtype.kind not in "fiu"
        or levels.ndim > 1
        or not (levels.size and 0 <= levels.min() <= levels.max() <= 1)
    ):
        raise ValueError(f"quantiles must be a number from 0 to 1, or a list of them. Got {quantiles!r}.")
    return levels.astype(np.float64)


def _is_same(first: Forest, second: Forest) -> bool:
    return all(np.array_equal(getattr(first, part), getattr(second, part)) for part in ("seeds", *PARTS))
