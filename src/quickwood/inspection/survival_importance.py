"""Permutation importance for a survival forest: the fall in a tree's out-of-bag concordance.

Concordance is no sum over rows. So the kernel only notes where each row lands, and the trees are scored here.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.fitted.concordance import mean_concordance, pairs_by_cause
from quickwood.fitted.survival import lifetimes_in, training_matrix
from quickwood.forest import Forest
from quickwood.forest.nodes import trees_of
from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.permutation_kernel import permute_trees
from quickwood.inspection.permutations import Permutations
from quickwood.support.parallel import Tasks, run_workers
from quickwood.support.room import check_room


class HeldOutLifetimes(HeldOut):
    def _read(self, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
        return training_matrix(self.fitted, X, y), np.zeros((self.fitted.n_rows, 1))


class ConcordancePermutations(Permutations):
    measure = "fall in out-of-bag concordance when permuted"

    def scores(self, batch: Forest, in_bag: np.ndarray, advance: Callable[[int], None]) -> np.ndarray:
        data, falls = self.data, np.zeros((batch.n_trees, self.n_groups))
        n_bytes = 4 * (self.n_groups + 1) * data.n_rows * data.fitted.n_threads
        check_room(n_bytes, f"Permuting {self.n_groups:,} features of {data.n_rows:,} rows", "Put them in groups.")

        def worker(tasks: Tasks) -> None:
            job = self.new_job(trees_of(batch), batch.seeds, in_bag, tasks.stop)
            reached = np.empty((self.n_groups + 1, data.n_rows), np.int32)
            job.fill(notes_leaves=True, reached=reached)
            for tree in tasks:
                reached[:], job.first_tree, job.end_tree = -1, tree, tree + 1
                permute_trees(job, self.variant)
                self._fill_falls(batch.trees(tree, tree + 1).values, reached, falls[tree], tasks)
                advance(1)

        permute_trees.entry(self.variant)
        run_workers(worker, batch.n_trees, data.fitted.n_threads)
        return falls[~np.isnan(falls[:, 0])]

    def _fill_falls(self, risks: np.ndarray, reached: np.ndarray, falls: np.ndarray, tasks: Tasks) -> None:
        """NaN if the rows that the tree left out have no pair to compare."""
        rows = np.flatnonzero(reached[-1] >= 0)
        pairs = pairs_by_cause(lifetimes_in(self.data.fitted).of_rows(rows), self.data.weights[rows])
        before = mean_concordance(pairs, risks[own := reached[-1, rows]])
        falls *= before
        for group in np.flatnonzero(reached[:-1].max(axis=1) >= 0):
            if tasks.stop[0]:
                return
            moved = reached[group, rows]
            falls[group] = before - mean_concordance(pairs, risks[np.where(moved < 0, own, moved)])
