"""Predictions for training rows, each from the trees that were grown without it."""

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.predict.predictor import Predictor
from quickwood.predict.spread import Moments, units_of

_MOST_BAG_BYTES = 1 << 26


class OutOfBag:
    """Running sums, to which trees are added in order."""

    def __init__(self, matrix: Matrix, width: int, has_spread: bool = True) -> None:
        self.matrix, self.n_trees, self.has_spread = matrix, 0, has_spread
        self.sums, self.n_votes = np.zeros((matrix.shape[0], width)), np.zeros(matrix.shape[0], np.int32)
        self.moments: Moments | None = None  # in regression, once a tree has been added

    def add_up_to(self, stop: int, forest: Forest, bags: Bags, hard_votes: bool, n_threads: int) -> None:
        """Add the trees of `forest` that come before `stop` and have not been added yet."""
        if self.has_spread and self.moments is None and not forest.n_classes:
            self.moments = Moments(len(self.sums), units_of(forest.trees(0, stop).values))
        step = max(1, self._most_trees(forest))
        for start in range(self.n_trees, stop, step):
            self.n_trees = min(start + step, stop)
            trees, in_bag = forest.trees(start, self.n_trees), bags.in_bag(forest.seeds, start, self.n_trees, n_threads)
            self._add(trees.with_hard_votes() if hard_votes else trees, in_bag, n_threads)

    def _most_trees(self, forest: Forest) -> int:
        return 8 * _MOST_BAG_BYTES // len(self.sums)

    def _add(self, forest: Forest, in_bag: np.ndarray, n_threads: int) -> None:
        Predictor(forest).add_out_of_bag(self.matrix, in_bag, self.sums, self.n_votes, n_threads, self.moments)

    def filled_means(self) -> np.ndarray:
        """A row that was in every tree's bag gets the mean of all the votes."""
        overall = self.sums.sum(axis=0) / max(1, int(self.n_votes.sum()))
        return np.where(self.n_votes[:, None] > 0, self.means(), overall)

    def means(self) -> np.ndarray:
        """NaN for a row that was in every tree's bag."""
        return self.sums / np.where(self.n_votes > 0, self.n_votes, np.nan)[:, None]
