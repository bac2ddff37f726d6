"""Finds the leaves of a model's rows, and runs the counting over them on threads."""

from typing import Any

import numpy as np

from quickwood.data.sources import source_of
from quickwood.fitted.model import Fitted
from quickwood.native.memory import aligned
from quickwood.native.routines import Flag
from quickwood.proximity.counting import OUT_OF_BAG, Counting, count_rows
from quickwood.proximity.leaf_sets import BLOCK, NOWHERE, counter_variant, index_leaves
from quickwood.proximity.unsupervised import training_rows
from quickwood.support.parallel import Tasks, run_workers
from quickwood.support.room import check_room

_TASK_ROWS = 256
_PAIR_BYTES = 20  # for each row and tree: its leaf, the same in order, and three entries of the index
_MOST_KEY_TREES = 32


def leaves_of(fitted: Fitted, X: Any, oob: bool = False) -> np.ndarray:
    """The leaves, as (trees, rows). Out of bag, a row is `NOWHERE` in the trees that drew it."""
    forest = (fitted := fitted.bagged).forest
    counter_variant(forest.n_trees)  # refuse too many trees before any work
    n_rows = source_of(X).shape[0]
    work = f"Following {n_rows:,} rows through {forest.n_trees} trees"
    check_room(n_rows * forest.n_trees * _PAIR_BYTES, work, "Use fewer rows or trees; top_k does not lower this.")
    if not oob:
        return fitted.leaves(X).T.astype(np.int32, order="C")
    if not fitted.has_samples:
        raise ValueError("oob=True needs a forest that quickwood fitted with bootstrap=True.")
    matrix, in_bag = training_rows(fitted, X), fitted.in_bag(0, forest.n_trees)
    return fitted.predictor.leaves_out_of_bag(matrix, in_bag, fitted.n_threads)


def _sort_keys(leaves: np.ndarray, n_values: list[int]) -> np.ndarray:
    """Keys that order rows by their leaf in the first tree, then in the second, for as many trees as fit."""
    keys, room = np.zeros(leaves.shape[1], np.int64), 2**62
    for own, size in zip(leaves, n_values, strict=False):
        if (room := room // size) == 0:
            break
        keys = keys * size + own
    return keys


class Meetings:
    """How often rows meet columns. Without `column_leaves`, the columns are the rows themselves.

    Both are put in an order that keeps like ones together. Then a leaf touches few blocks of columns,
    and a row finds in the cache what the row before it used.
    """

    def __init__(self, row_leaves: np.ndarray, column_leaves: np.ndarray | None, oob: bool, n_threads: int) -> None:
        (n_trees, self.n_rows), self._n_threads = row_leaves.shape, n_threads
        columns = row_leaves if column_leaves is None else column_leaves
        n_values = (columns[:_MOST_KEY_TREES].max(axis=1) + 2).tolist()
        keys = _sort_keys(columns, n_values)
        self._row_ids = column_ids = np.argsort(keys, kind="stable")
        columns, homes = columns.take(column_ids, axis=1), np.arange(self.n_rows)
        if column_leaves is None:
            row_leaves = columns
        else:
            row_keys = _sort_keys(row_leaves, n_values)
            self._row_ids = np.argsort(row_keys, kind="stable")
            row_leaves = row_leaves.take(self._row_ids, axis=1)
            homes = np.searchsorted(keys[column_ids][:-1], row_keys[self._row_ids])
        self.index, self.full_score = index_leaves(row_leaves, columns, self._n_threads), 1 if oob else n_trees
        self._variant = counter_variant(n_trees).union([OUT_OF_BAG] * bool(oob))
        self._fields: dict[str, Any] = {"is_square": column_leaves is None, "own_score": self.full_score}
        self._fields.update(homes=homes // BLOCK, row_ids=self._row_ids, column_ids=column_ids)
        if oob:
            left_out = np.zeros((self.n_rows, -(-n_trees // 64) * 64), bool)
            left_out[:, :n_trees] = (row_leaves != NOWHERE).T
            self._fields.update(left_out=np.packbits(left_out, axis=1).view(np.int64), bag_words=-(-n_trees // 64))

    def totals(self, mode: Flag, row_step: int = 1) -> np.ndarray:
        """The `LENGTHS` or the `SQUARES` of each row, or of a sample of one row in `row_step`."""
        totals = np.zeros(self.n_rows)
        self.count([mode], row_step, totals=totals)
        return totals if row_step == 1 else totals[self._row_ids[::row_step]]

    def count(self, modes: list[Flag], row_step: int = 1, **results: np.ndarray) -> None:
        index, variant, task_span = self.index, self._variant.union(modes), _TASK_ROWS * row_step

        def worker(tasks: Tasks) -> None:
            job = Counting(index=index, row_step=row_step, **self._fields, **results)
            job.fill(
                counters=aligned(index.n_blocks * BLOCK // 2, np.int32),
                n_touching=aligned(index.touch_stride, np.int32),
                found_sets=np.empty(index.n_trees, np.int64),
                sets=np.empty(index.n_trees + 1, np.int64),
            )
            for task in tasks:
                job.first_row, job.end_row = task * task_span, min(self.n_rows, (task + 1) * task_span)
                count_rows(job, variant)

        count_rows.entry(variant)
        run_workers(worker, -(-self.n_rows // task_span), self._n_threads)
