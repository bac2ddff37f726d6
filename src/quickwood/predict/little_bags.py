"""The standard error of an honest forest's estimate, by little bags (Athey, Tibshirani and Wager, 2019).

Each pair of trees draws the same half of the rows, so the two covary as an endless forest varies between halves. That
is also how it varies between training sets. A tree's share r in the estimate's error is linear in its leaf's values.
"""

import numpy as np
from scipy.special import erfcx

from quickwood.data.matrix import Matrix
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine
from quickwood.predict.predictor import Predictor
from quickwood.predict.state import Pairing, Walk

_FIRST, _PRODUCTS, _SQUARES, _N_BAGS, _FIELDS = range(5)
_MOST_BAG_BYTES = 1 << 26


@kernel
def _add_tree(walk: Walk, tree: int, first: int, end: int, n_terms: int) -> None:
    trees, pairing, done = walk.trees, walk.pairing, walk.block - walk.first_row
    table, width = trees.values + trees.value_starts[tree] * trees.width, trees.width
    n_estimates = whole(width / n_terms)
    for pair in range(first, end):
        row, values = done + walk.pairs.rows[pair], table + walk.pairs.payloads[pair] * width
        slopes, origins = pairing.slopes + row * width, pairing.origins + row * width
        for estimate in range(n_estimates):
            share, sums = 0.0, pairing.sums + (row * n_estimates + estimate) * _FIELDS
            for at in range(estimate * n_terms, (estimate + 1) * n_terms):
                share += slopes[at] * (values[at] - origins[at])
            if tree & 1:
                sums[_PRODUCTS] += share * sums[_FIRST]
                sums[_SQUARES] += share * share + sums[_FIRST] * sums[_FIRST]
                sums[_N_BAGS] += 1
            else:
                sums[_FIRST] = share


@routine
def _gather_bags(walk: Walk) -> int:
    tile, ends = walk.tile, walk.pairs.tree_ends
    for at in range(tile.end_tree - tile.first_tree):
        _add_tree(walk, tile.first_tree + at, ends[at], ends[at + 1], walk.pairing.n_terms)
    return 0


class LittleBags:
    """Sums over the pairs of trees, for each row of a matrix.

    Each run of `n_terms` values of a leaf belongs to one estimate. Its r is the sum of `slopes * (values - origins)`,
    of which both are (rows, width).
    """

    def __init__(self, matrix: Matrix, origins: np.ndarray, slopes: np.ndarray, n_terms: int) -> None:
        self.matrix, self.origins, self.slopes, self.n_terms = matrix, origins, slopes, n_terms
        self.sums = np.zeros((len(origins), origins.shape[1] // n_terms, _FIELDS))

    def add(self, predictor: Predictor, n_threads: int, in_bag: np.ndarray | None = None) -> None:
        def fields(rows: slice) -> dict[str, Pairing]:
            arrays = {name: getattr(self, name)[rows] for name in ("origins", "slopes", "sums")}
            return {"pairing": Pairing(n_terms=self.n_terms, **arrays)}

        predictor.gather_by(_gather_bags, self.matrix, fields, in_bag, n_threads)

    def add_out_of_bag(self, forest: Forest, bags: Bags, n_threads: int) -> None:
        step = 2 * max(1, 4 * _MOST_BAG_BYTES // bags.n_rows)
        for start in range(0, forest.n_trees, step):
            stop = min(start + step, forest.n_trees)
            self.add(Predictor(forest.trees(start, stop)), n_threads, bags.in_bag(forest.seeds, start, stop, n_threads))

    def standard_errors(self, share_drawn: float) -> np.ndarray:
        """As (rows, estimates). NaN only where no bag was added, or a slope is NaN.

        The covariance is itself noisy, and can come out below 0. So this takes its posterior mean under a flat prior
        on the positive numbers.
        """
        n_bags = np.where(self.sums[..., _N_BAGS] > 0, self.sums[..., _N_BAGS], np.nan)
        covariance, square = self.sums[..., _PRODUCTS] / n_bags, self.sums[..., _SQUARES] / (2 * n_bags)
        noise = (square + np.abs(covariance)) / np.sqrt(2 * n_bags)
        lift = np.sqrt(2 / np.pi) / erfcx(-covariance / np.where(noise > 0, noise, 1) / np.sqrt(2))
        # Bags that hold another share than a half vary by another factor, as in the delete-d jackknife.
        return np.sqrt(np.maximum(covariance + noise * lift, 0) * share_drawn / (1 - share_drawn))


def share_drawn(forest: Forest, bags: Bags | None) -> float:
    """The share of the rows or groups in a little bag. Raise ValueError if the trees are not in little bags."""
    plans = {plan for n_trees, plan in (bags.runs if bags else ()) if n_trees}
    if not (plans and all(plan and plan.is_honest for plan in plans)):
        raise ValueError("Standard errors need a forest whose trees were all fitted with honest=True.")
    sizes, seconds = {(plan.n_draws, plan.n_units) for plan in plans if plan}, forest.seeds[1::2]
    if len(sizes) > 1 or not len(seconds) or (seconds ^ forest.seeds[: 2 * len(seconds) : 2] != 1).any():
        raise ValueError(
            "Standard errors need at least two trees, in the pairs in which they were grown, with one max_samples and "
            "on one training set. Fit afresh."
        )
    n_draws, n_units = sizes.pop()
    if n_draws >= n_units:
        raise ValueError("Standard errors need trees that leave some rows out. Set max_samples=None.")
    return n_draws / n_units
