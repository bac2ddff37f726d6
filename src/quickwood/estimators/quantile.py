"""Meinshausen's quantile regression forest."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from quickwood.data.dependence import Dependence
from quickwood.estimators.backends import ThreadBackend
from quickwood.estimators.forests import ForestRegressor
from quickwood.estimators.planning import Drawing
from quickwood.estimators.training import Training
from quickwood.fitted.model import Fitted
from quickwood.fitted.quantiles import Quantiles, judged
from quickwood.forest import PARTS, Forest
from quickwood.grow.batches import tree_seeds
from quickwood.predict.leaf_index import LeafIndex, find_members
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

    def _for_forest(self, training: Training, dependence: Dependence) -> Training:
        training = super()._for_forest(training, dependence)
        if (n_outputs := training.problem.targets.shape[1]) > 1:
            raise ValueError(f"{type(self).__name__} takes one output, but y has {n_outputs}. Fit a forest for each.")
        if training.settings.monotonic is not None:
            raise ValueError("monotonic_cst holds for means, not for quantiles. Use RandomForestRegressor, or None.")
        return training

    def _tuned(self, training: Training) -> Training:
        if self.min_samples_leaf != "auto":
            return training
        size = (training.earlier and _quantiles_of(training.earlier).leaf_size) or self._best_leaf_size(training)
        return _with_leaf_size(training, size)

    def _best_leaf_size(self, training: Training) -> int:
        """Small forests on a sample of the rows try ever larger leaves, until the out-of-bag pinball loss rises."""
        rows = (
            np.arange(len(training.problem.targets)) if training.weights is None else np.flatnonzero(training.weights)
        )
        rows = np.sort(rows[np.argsort(tree_seeds(0, len(rows)))[:_TRIAL_ROWS]])
        sample, best, least = dataclasses.replace(training.of_rows(rows), drawing=Drawing()), 1, np.inf
        for size in (size for size in _LEAF_SIZES if 4 * size <= len(rows)):
            trial = _with_leaf_size(sample, size)
            judge, _ = trial.rehearse(tree_seeds(0, _TRIAL_TREES), ThreadBackend, self._n_threads())
            loss = judged(judge, _members_of(judge, trial, trial.is_later), trial.problem).pinball_loss
            if loss >= least * _LEAST_GAIN:
                break
            best, least = size, loss
        return best

    def _needs_judge(self) -> bool:
        return bool(self.oob_score or (self.min_samples_leaf == "auto" and self.bootstrap))

    def _new_parts(self, fitted: Fitted, training: Training, judge: Fitted, votes: OutOfBag | None) -> list[Any]:
        is_auto, members, shares = self.min_samples_leaf == "auto", _members_of(fitted, training), np.empty((3, 0))
        if is_auto and fitted.has_samples and len(fitted.fingerprints) == 1:
            known = members if judge is fitted else _members_of(judge, training, training.is_later)
            shares = judged(judge, known, training.problem).shares()
        quantiles = Quantiles(members, training.settings.min_samples_leaf * is_auto, shares)
        return [*super()._new_parts(fitted, training, judge, votes), quantiles]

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
        members = quantiles.members.of_trees(numbers, forest.node_starts)
        return [*super()._parts_for_trees(fitted, trees), dataclasses.replace(quantiles, members=members)]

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
    def forest_weights(self, X: Any) -> Any:
        """Give the weight that each training row has in each row's prediction.

        Returns
        -------
        sparse matrix of shape (rows, training rows)
            Each of its rows adds up to 1. With it, any statistic of the targets can be estimated for a row.

        Examples
        --------
        {quantile forest}
        >>> (model.forest_weights(X[:2]) @ (y > 200)).shape
        (2,)
        """
        fitted = self._current()
        return _quantiles_of(fitted).members.forest_weights(fitted.leaves(X), fitted.forest.node_starts, fitted.n_rows)

    @documented
    def oob_quantiles(self, quantiles: Any) -> np.ndarray:
        """Give quantiles for the training rows, each from the trees grown without it and without its own target.

        It needs `bootstrap`, but not `oob_score`. With `groups`, the row's whole group is left out.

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


def _with_leaf_size(training: Training, size: int) -> Training:
    return dataclasses.replace(training, settings=dataclasses.replace(training.settings, min_samples_leaf=size))


def _members_of(fitted: Fitted, training: Training, is_held_out: np.ndarray | None = None) -> LeafIndex:
    problem, weights = training.problem, training.weights if is_held_out is None else training.weights_of(~is_held_out)
    return find_members(fitted.forest, problem.matrix, problem.targets[:, 0], weights, fitted.n_threads)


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
