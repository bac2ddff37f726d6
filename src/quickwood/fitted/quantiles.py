"""What a quantile forest keeps beyond its trees, and the quantiles that it gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.fitted.model import Fitted
from quickwood.grow.problem import Problem
from quickwood.predict.leaf_index import LeafIndex
from quickwood.predict.quantiles import Own, leaf_quantiles

_PAIRS_AT_ONCE = 1 << 21
_JUDGED_ROWS = 4000
_TAIL = np.array([0.002, 0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4])
_LEVELS = np.concatenate([_TAIL, [0.5], 1 - _TAIL[::-1]])
_TOLERATED, _SIGMAS = 0.015, 2.5  # how far the coverage from 5% to 95% may be off before levels are moved


@dataclass(frozen=True, eq=False)
class Quantiles:
    members: LeafIndex
    leaf_size: int  # if the forest chose it, and otherwise 0
    # If levels are calibrated: some levels, and the shares of targets below and up to their out-of-bag quantiles.
    shares: np.ndarray

    def check(self, fitted: Fitted) -> None:
        self.members.check(fitted.forest, fitted.n_rows)
        if self.shares.ndim != 2 or len(self.shares) != 3 or not ((self.shares >= 0) & (self.shares <= 1)).all():
            raise ValueError("The calibration does not match the trees.")

    def moved(self, levels: np.ndarray) -> np.ndarray:
        """The nearest levels that hold these shares of the targets. Where targets tie, a whole range does."""
        if not self.shares.size:
            return levels
        grid, below, up_to = self.shares
        return np.clip(levels, np.interp(levels, up_to, grid), np.interp(levels, below, grid))

    def predict(self, fitted: Fitted, X: Any, levels: np.ndarray) -> np.ndarray:
        forest, levels = fitted.forest, self.moved(levels)
        step = max(1, _PAIRS_AT_ONCE // forest.n_trees)

        def fill(matrix: Matrix, results: np.ndarray, n_threads: int) -> None:
            for start in range(0, len(results), step):
                leaves = fitted.predictor.leaves(matrix.rows(slice(start, start + step)), n_threads)
                results[start : start + step] = leaf_quantiles(
                    self.members, forest.node_starts, leaves, levels, n_threads
                )

        results = fitted.for_rows(X, levels.shape, np.float64, fill)
        if np.isnan(results[:, 0]).any():
            raise ValueError("Some rows reach only leaves that a warm start on other data left empty. Fit afresh.")
        return results

    def out_of_bag(self, fitted: Fitted, levels: np.ndarray) -> np.ndarray:
        """For every training row."""
        forest, members, levels = fitted.forest, self.members, self.moved(levels)
        leaves, groups = np.empty(members.ranks.shape, np.int32), fitted.groups
        groups = None if groups is None else groups[members.rows]
        for tree in range(forest.n_trees):
            leaves[tree] = self._leaves_out_of_bag(fitted, tree)
        results, step = np.full((fitted.n_rows, len(levels)), np.nan), max(1, _PAIRS_AT_ONCE // forest.n_trees)
        for start in range(0, len(members.rows), step):
            block = np.ascontiguousarray(leaves[:, start : start + step].T, np.int64)
            ranks = np.arange(start, start + len(block))
            own = Own(ranks, None if groups is None else groups[ranks], groups)
            found = leaf_quantiles(members, forest.node_starts, block, levels, fitted.n_threads, own)
            results[members.rows[ranks]] = found
        return results

    def _leaves_out_of_bag(self, fitted: Fitted, tree: int) -> np.ndarray:
        """For each rank, its leaf in this tree, or -1 if the tree drew it."""
        forest, leaves = fitted.forest, self.members.leaves(tree, fitted.forest.node_starts)
        in_bag = np.unpackbits(fitted.in_bag(tree, tree + 1)[0], bitorder="little").view(bool)[self.members.rows]
        counts, grown = np.bincount(leaves[in_bag]), forest.leaf_counts[slice(*forest.leaf_starts[tree : tree + 2])]
        if not np.array_equal(counts[counts > 0], grown):
            raise ValueError("Out-of-bag results need one training set, but warm_start was given several. Fit afresh.")
        return np.where(in_bag, -1, leaves)


def judged(fitted: Fitted, members: LeafIndex, problem: Problem) -> "Trial":
    """Out of bag, on a sample of the rows that have weight, spread evenly over the targets."""
    forest, targets = fitted.forest, problem.targets[:, 0]
    rows = np.argsort(targets, kind="stable")
    rows = rows if fitted.weights is None else rows[fitted.weights[rows] > 0]
    if not len(rows):
        return Trial(np.empty((0, len(_LEVELS))), np.empty(0))
    step = -(-len(rows) // max(1, min(_JUDGED_ROWS, _PAIRS_AT_ONCE // forest.n_trees)))
    rows = rows[step // 2 :: step]
    leaves = fitted.predictor.leaves(problem.matrix.rows(rows), fitted.n_threads)
    leaves[(fitted.in_bag(0, forest.n_trees)[:, rows >> 3] >> (rows & 7) & 1 == 1).T] = -1
    ranks = np.full(len(targets), len(members.rows))
    ranks[members.rows] = np.arange(len(members.rows))
    own = Own(
        ranks[rows], *((None, None) if (groups := fitted.groups) is None else (groups[rows], groups[members.rows]))
    )
    found = leaf_quantiles(members, forest.node_starts, leaves, _LEVELS, fitted.n_threads, own)
    known = ~np.isnan(found[:, 0])
    weights = np.ones(known.sum()) if fitted.weights is None else fitted.weights[rows[known]]
    return Trial(targets[rows[known], None] - found[known], weights / weights.sum())


@dataclass(frozen=True)
class Trial:
    excesses: np.ndarray  # (rows, levels): each target less its out-of-bag quantiles
    weights: np.ndarray  # that add up to 1

    @property
    def pinball_loss(self) -> float:
        """Each level's is divided by about what it would be for normal errors, so that the tails count too."""
        losses = self.weights @ np.maximum(_LEVELS * self.excesses, (_LEVELS - 1) * self.excesses)
        return float((losses / (_LEVELS * (1 - _LEVELS)) ** 0.75)[2:-2].sum())

    def shares(self) -> np.ndarray:
        """For `Quantiles`. Empty unless the levels clearly hold other shares of the targets than they say."""
        below, up_to = self.weights @ (self.excesses < 0), self.weights @ (self.excesses <= 0)
        low, high = np.clip(_LEVELS, below, up_to)[np.searchsorted(_LEVELS, [0.05, 0.94])]
        tolerated = max(_TOLERATED, _SIGMAS * 0.3 * float(np.linalg.norm(self.weights)))
        if not len(self.weights) or abs(high - low - 0.9) < tolerated:
            return np.empty((3, 0))
        shares = np.pad(np.minimum([_LEVELS, below, up_to], 1), ((0, 0), (1, 1)), constant_values=(0, 1))
        return shares * (1 - 1e-9) + 1e-9 * shares[0]  # strictly rising, to interpolate
