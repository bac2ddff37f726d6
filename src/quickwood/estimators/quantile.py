"""Meinshausen's quantile regression forest."""

import dataclasses
from typing import Any

import numpy as np

from quickwood.estimators.base import Training
from quickwood.estimators.forests import ForestRegressor
from quickwood.estimators.trees import Tree
from quickwood.forest import PARTS, Forest
from quickwood.matrix import Matrix
from quickwood.prediction.members import Members, find_members
from quickwood.prediction.out_of_bag import Bags, OutOfBag
from quickwood.prediction.quantiles import leaf_quantiles

_PAIRS_AT_ONCE = 1 << 21
# Each array of `Members` is an attribute of its own, which is how it comes to be saved.
_ATTRIBUTES = {field.name: f"_member_{field.name}_" for field in dataclasses.fields(Members)}


class QuantileForestRegressor(ForestRegressor):
    """A `RandomForestRegressor` of one output that also predicts any quantiles of the target.

    It takes the same parameters and grows the same trees. Unlike other models, it keeps the training targets,
    and which of them lie in each leaf. It does not keep X.
    """

    def _read_forest_training(self, X: Any, y: Any, sample_weight: Any, is_warm: bool = False) -> Training:
        training = super()._read_forest_training(X, y, sample_weight, is_warm)
        if (n_outputs := training.problem.targets.shape[1]) > 1:
            raise ValueError(f"{type(self).__name__} takes one output, but y has {n_outputs}. Fit a forest for each.")
        if training.settings.monotonic is not None:
            raise ValueError("monotonic_cst holds for means, not for quantiles. Use RandomForestRegressor, or None.")
        return training

    def _finish_fit(self, training: Training, forest: Forest, seed: int, bags: Bags, out_of_bag: OutOfBag) -> None:
        problem = training.problem
        members = find_members(forest, problem.matrix, problem.targets[:, 0], training.sample_weight, self._n_threads())
        super()._finish_fit(training, forest, seed, bags, out_of_bag)
        self._keep(members)

    def _keep(self, members: Members) -> None:
        for name, attribute in _ATTRIBUTES.items():
            setattr(self, attribute, getattr(members, name))

    def _members(self) -> Members:
        arrays = {name: vars(self).get(attribute) for name, attribute in _ATTRIBUTES.items()}
        if not all(isinstance(array, np.ndarray) for array in arrays.values()):
            raise ValueError("The forest does not hold its leaves' training rows. Fit it again.")
        return Members(**arrays)  # type: ignore[arg-type]

    def _check_loaded(self) -> None:
        super()._check_loaded()
        self._members().check(self._forest, self._bags.n_rows)

    def _replace_trees(self, trees: list[Tree]) -> None:
        forest, members = self._forest, self._members()
        places = {seed: number for number, seed in enumerate(forest.seeds.tolist())}
        numbers = [places.get(int(tree._forest.seeds[0]), 0) for tree in trees]
        if not all(_is_same(tree._forest, forest.trees(at, at + 1)) for tree, at in zip(trees, numbers, strict=True)):
            raise ValueError(
                f"estimators_ of a {type(self).__name__} takes only its own trees, because the training rows in "
                "another tree's leaves are not known. Add trees with warm_start=True."
            )
        super()._replace_trees(trees)
        self._keep(members.of_trees(numbers, forest.node_starts))

    def predict(self, X: Any, quantiles: Any = None) -> np.ndarray:
        """The mean, or these quantiles of the target: (rows,) for one number, and (rows, quantiles) for a list."""
        if quantiles is None:
            return super().predict(X)
        predictor, members, levels = self._predictor(), self._members(), self._checked_quantiles(quantiles)
        node_starts, step = predictor.forest.node_starts, max(1, _PAIRS_AT_ONCE // predictor.forest.n_trees)

        def fill(matrix: Matrix, results: np.ndarray) -> None:
            for start in range(0, len(results), step):
                leaves = predictor.leaves(matrix.rows(slice(start, start + step)), self._n_threads())
                results[start : start + step] = leaf_quantiles(members, node_starts, leaves, levels, self._n_threads())

        results = self._for_rows(X, levels.shape, np.float64, fill)
        if np.isnan(results[:, 0]).any():
            raise ValueError("Some rows reach only leaves that a warm start on other data left empty. Fit afresh.")
        return results if np.ndim(quantiles) else results[:, 0]

    def oob_quantiles(self, quantiles: Any) -> np.ndarray:
        """`predict` for the training rows, each from the trees grown without it and without its own target.

        A row that was never out of bag, or had no weight, is NaN. It needs `bootstrap`, but not `oob_score`.
        """
        forest, members, levels = self._fitted_forest(), self._members(), self._checked_quantiles(quantiles)
        if not self._has_samples():
            raise ValueError("Every tree took every row, so none is out of bag. Fit with bootstrap=True.")
        leaves = np.empty(members.ranks.shape, np.int32)
        for tree in range(forest.n_trees):
            leaves[tree] = self._leaves_out_of_bag(members, tree)
        results, step = np.full((self._bags.n_rows, len(levels)), np.nan), max(1, _PAIRS_AT_ONCE // forest.n_trees)
        for start in range(0, len(members.rows), step):
            block = np.ascontiguousarray(leaves[:, start : start + step].T, np.int64)
            found = leaf_quantiles(members, forest.node_starts, block, levels, self._n_threads(), first_rank=start)
            results[members.rows[start : start + step]] = found
        return results if np.ndim(quantiles) else results[:, 0]

    def _leaves_out_of_bag(self, members: Members, tree: int) -> np.ndarray:
        """For each rank, its leaf in this tree, or -1 if the tree drew it."""
        forest, leaves = self._forest, members.leaves(tree, self._forest.node_starts)
        bits = self._bags.in_bag(forest.seeds, tree, tree + 1, 1)[0]
        in_bag = np.unpackbits(bits, bitorder="little").view(bool)[members.rows]
        counts, grown = np.bincount(leaves[in_bag]), forest.leaf_counts[slice(*forest.leaf_starts[tree : tree + 2])]
        if not np.array_equal(counts[counts > 0], grown):
            raise ValueError("Out-of-bag results need one training set, but warm_start was given several. Fit afresh.")
        return np.where(in_bag, -1, leaves)

    @staticmethod
    def _checked_quantiles(quantiles: Any) -> np.ndarray:
        levels = np.atleast_1d(quantiles)
        if (
            levels.dtype.kind not in "fiu"
            or levels.ndim > 1
            or not (levels.size and 0 <= levels.min() <= levels.max() <= 1)
        ):
            raise ValueError(f"quantiles must be a number from 0 to 1, or a list of them. Got {quantiles!r}.")
        return levels.astype(np.float64)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags


def _is_same(first: Forest, second: Forest) -> bool:
    return all(np.array_equal(getattr(first, part), getattr(second, part)) for part in ("seeds", *PARTS))
