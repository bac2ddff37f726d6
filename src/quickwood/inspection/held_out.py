"""The training rows that each tree did not see."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.fitted.mixture import Mixture
from quickwood.fitted.training_data import training_data
from quickwood.forest import Forest, class_starts
from quickwood.predict.predictor import Predictor
from quickwood.support.progress import progress_bar

_PAIRS_AT_ONCE = 1 << 21
IN_BAG = -1


class HeldOut:
    """A forest that left rows out of its trees, with its checked training data."""

    def __init__(self, model: TreeModel, X: Any, y: Any) -> None:
        model, X = forest_and_rows(model, X)
        self.fitted = fitted = fitted_of(model)
        self.forest = fitted.forest
        if fitted.task == "anomaly":
            fitted.require_targets("An out-of-bag tool")
        if not fitted.has_samples:
            raise ValueError(
                f"This {fitted.name} has no out-of-bag rows: its trees took every row, or their samples are "
                "not known. Fit a forest with bootstrap=True, or use sklearn.inspection on data that was held out."
            )
        if Mixture in fitted.parts:
            raise ValueError(
                f"This tool judges each tree by itself, but the trees of {fitted.name} predict only together. For "
                "out-of-bag scores and importances, use quickwood.evaluation.assess(model, X, y)."
            )
        if y is None:
            raise ValueError("Out-of-bag results need the training targets, but y is None.")
        self.matrix, targets = self._read(X, y)
        self.n_rows, self.n_outputs = targets.shape
        weights = np.ones(self.n_rows) if fitted.weights is None else fitted.weights / fitted.weights.max()
        self.weights = weights / weights[weights > 0].mean()
        # For each row and output: the number, or the class's column in the trees' values.
        self.targets = targets + class_starts(self.forest.n_classes) if self.forest.n_classes else targets

    def _read(self, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        self.fitted.require_targets("This tool")
        return training_data(self.fitted, X, y)

    def batches(self, size: int) -> Iterator[tuple[int, Forest, np.ndarray]]:
        """Up to `size` trees at a time: the number of the first, the trees, and their bits from `Bags.in_bag`.

        A row that has no weight counts as drawn by every tree, and so is never looked at.
        """
        any_left_out, weightless = False, np.packbits(self.weights == 0, bitorder="little")
        for first in range(0, self.forest.n_trees, size):
            end = min(first + size, self.forest.n_trees)
            in_bag = self.fitted.in_bag(first, end)
            in_bag[:, : len(weightless)] |= weightless
            any_left_out = any_left_out or bool((np.bitwise_count(in_bag).sum(axis=1) < self.n_rows).any())
            yield first, self.forest.trees(first, end), in_bag
        if not any_left_out:
            raise ValueError("This forest has no out-of-bag rows: every tree drew every row. Lower max_samples.")

    def leaves(self, progress: bool | None) -> Iterator[tuple[int, Forest, np.ndarray]]:
        """Like `batches`, but with each row's leaf in each tree, or `IN_BAG`, as (trees, rows)."""
        size = max(1, _PAIRS_AT_ONCE // max(self.n_rows, self.forest.n_features))
        with progress_bar(self.forest.n_trees, "tree", progress) as advance:
            for first, batch, in_bag in self.batches(size):
                yield first, batch, Predictor(batch).leaves_out_of_bag(self.matrix, in_bag, self.fitted.n_threads)
                advance(batch.n_trees)
