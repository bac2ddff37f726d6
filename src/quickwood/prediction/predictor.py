"""Runs the walker over a matrix, on as many threads as pay."""

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.forest import Forest
from quickwood.matrix import Matrix
from quickwood.native.lanes import LANES
from quickwood.native.routines import Flag, variant_of
from quickwood.nodes import ZERO_KEY
from quickwood.parallel import Tasks, run_workers, thread_count
from quickwood.prediction.rounding import for_rounded_input
from quickwood.prediction.spines import spines_of
from quickwood.prediction.spread import Moments, units_of
from quickwood.prediction.state import LEAVES, MASKS, OUT_OF_BAG, RECORDS, ROUNDED, SPARSE, SPREAD, TILE, Spines, Walk
from quickwood.prediction.trees import trees_of
from quickwood.prediction.walker import walk_rows

# A block's keys should stay in the cache. But each block reads every tree, so large trees want larger blocks.
_BLOCK_KEYS, _LARGE_BLOCK_KEYS = 1 << 17, 1 << 19
_LARGE_TREE_NODES = 1 << 15
_SPARSE_BLOCK_KEYS = 1 << 20
_MOST_BLOCK_ROWS = 1 << 14
_PAIRS_PER_THREAD = 1 << 12
_QUICK_PAIRS = 1 << 20
_FEW_CELLS = 1 << 13
_NEVER = np.zeros(1, np.int64)


class Predictor:
    """Walks one forest. Any number of threads may use it at once."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.trees = forest, trees_of(forest)
        self.variant = variant_of({MASKS: self.trees.n_masked, RECORDS: len(forest.records)})
        self.width = forest.width
        # At most this many rows are quickest through `few_values`.
        self.few_rows = max(
            1, min(2 * _PAIRS_PER_THREAD // forest.n_trees, _FEW_CELLS // max(forest.n_features, self.width))
        )
        self._local = threading.local()

    def values(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The mean of the trees' values, as (rows, width)."""
        values = np.empty((matrix.shape[0], self.width))
        self.fill_values(matrix, values, n_jobs)
        return values

    def fill_values(self, matrix: Matrix, values: np.ndarray, n_jobs: int | None) -> None:
        if self._is_few(matrix):
            values[:] = self.few_values(matrix.values)
        else:
            self._run(matrix, n_jobs, lambda rows, walk: walk(sums=values[rows]))

    def fill_reduced(
        self, matrix: Matrix, results: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray], n_jobs: int | None
    ) -> None:
        """Write `reduce(values)`, a few rows at a time, so that the values of all the rows are never held."""

        def task(rows: slice, walk: Callable[..., None]) -> None:
            walk(sums=(values := np.empty((rows.stop - rows.start, self.width))))
            results[rows] = reduce(values)

        if self._is_few(matrix):
            results[:] = reduce(self.few_values(matrix.values))
        else:
            self._run(matrix, n_jobs, task)

    def values_and_moments(self, matrix: Matrix, n_jobs: int | None) -> tuple[np.ndarray, Moments]:
        """`values` of a regression forest, and how its trees are spread about them."""
        values, moments = np.empty((matrix.shape[0], self.width)), Moments(matrix.shape[0], self.units)
        self._run(matrix, n_jobs, lambda rows, walk: walk(sums=values[rows], **moments.fields(rows)), SPREAD)
        return values, moments

    @cached_property
    def units(self) -> np.ndarray:
        """For each output, a power of two near the largest value that a leaf has."""
        return units_of(self.forest.values)

    @cached_property
    def _rounding(self) -> "Predictor | None":
        """A quicker walker with the same results, for a forest that came from scikit-learn."""
        if ROUNDED in self.variant or (narrow := for_rounded_input(self.forest)) is None:
            return None
        rounding = Predictor(narrow)
        rounding.variant |= {ROUNDED}
        return rounding

    @cached_property
    def _spines(self) -> Spines:
        return spines_of(self.trees)

    def _is_few(self, matrix: Matrix) -> bool:
        return matrix.shape[0] <= self.few_rows and not matrix.is_sparse and matrix.remainders is None

    def few_values(self, rows: np.ndarray) -> np.ndarray:
        """`values` for up to `few_rows` rows that float64 holds exactly. It sets up nothing, and so is quick."""
        try:
            walk, inputs, sums = self._local.ready
        except AttributeError:
            if self._rounding:
                return self._rounding.few_values(rows)
            inputs, sums = np.zeros((self.few_rows, self.forest.n_features)), np.empty((self.few_rows, self.width))
            walk = self.new_walk(Matrix(inputs), self.few_rows, _NEVER)
            walk.fill(sums=sums)
            self._local.ready = walk, inputs, sums
        walk.end_row = n_rows = len(rows)
        inputs[:n_rows] = rows
        walk_rows(walk, self.variant)
        return sums[:n_rows].copy()

    def leaves(self, matrix: Matrix, n_jobs: int | None) -> np.ndarray:
        """The number, within its tree, of the leaf that each row reaches, as (rows, trees)."""
        leaves = np.empty((matrix.shape[0], self.forest.n_trees), np.int64)
        self.fill_leaves(matrix, leaves, n_jobs)
        return leaves

    def fill_leaves(self, matrix: Matrix, leaves: np.ndarray, n_jobs: int | None) -> None:
        self._run(matrix, n_jobs, lambda rows, walk: walk(leaves=leaves[rows]), LEAVES)

    def add_out_of_bag(
        self,
        matrix: Matrix,
        in_bag: np.ndarray,
        sums: np.ndarray,
        n_votes: np.ndarray,
        n_jobs: int | None,
        moments: Moments | None = None,
    ) -> None:
        """Add each tree's values to the `sums` of the rows whose bit in `in_bag` is clear, and count the votes."""

        def task(rows: slice, walk: Callable[..., None]) -> None:
            spread = moments.fields(rows) if moments else {}
            walk(sums=sums[rows], n_votes=n_votes[rows], in_bag=in_bag, in_bag_stride=in_bag.shape[1], **spread)

        self._run(matrix, n_jobs, task, *variant_of({OUT_OF_BAG: True, SPREAD: moments}))

    def _run(self, matrix: Matrix, n_jobs: int | None, task: Callable[[slice, Any], None], *mode: Flag) -> None:
        """`task` gets some rows, and a function that walks them once it is told where the results go."""
        if self._rounding:
            return self._rounding._run(matrix, n_jobs, task, *mode)
        (n_rows, n_features), variant = matrix.shape, self.variant.union(mode, [SPARSE] * matrix.is_sparse)
        if n_features != self.forest.n_features:
            raise ValueError(f"X has {n_features} features, but the forest has {self.forest.n_features}.")
        n_pairs = n_rows * self.forest.n_trees
        n_threads = max(1, min(thread_count(n_jobs), (n_pairs + n_rows * n_features // 64) // _PAIRS_PER_THREAD))
        if matrix.is_sparse:
            most_rows = max(1, min(TILE, _SPARSE_BLOCK_KEYS // (n_features + self.forest.n_trees)))
        else:
            is_large = len(self.forest.nodes) > _LARGE_TREE_NODES * self.forest.n_trees
            most_keys = _LARGE_BLOCK_KEYS if is_large else _BLOCK_KEYS
            most_rows = max(1, min(_MOST_BLOCK_ROWS, most_keys // (n_features + 2 * self.width)))
        # Equal blocks, as many for each thread. A task is enough blocks to hide the Python around it.
        n_blocks = -(-n_rows // (most_rows * n_threads)) * n_threads
        block_rows = -(-n_rows // n_blocks)
        task_rows = block_rows * max(1, min(n_blocks // (8 * n_threads), _MOST_BLOCK_ROWS // block_rows))

        def worker(tasks: Tasks) -> None:
            walk = self.new_walk(matrix, block_rows, tasks.stop)

            def walk_into(**results: Any) -> None:
                walk.fill(**results)
                walk_rows(walk, variant)

            for number in tasks:
                walk.first_row, walk.end_row = number * task_rows, min(n_rows, (number + 1) * task_rows)
                task(slice(walk.first_row, walk.end_row), walk_into)

        walk_rows.entry(variant)
        run_workers(worker, -(-n_rows // task_rows), n_threads, long=n_pairs > _QUICK_PAIRS)

    def new_walk(self, matrix: Matrix, block_rows: int, stop: np.ndarray) -> Walk:
        size, second_copy = self.forest.n_features + 1, 1 << self.trees.column_bits
        lists = ("places", "tags", "pair_rows", "pair_trees", "reached", "stopped", "tree_ends")
        walk = Walk(
            trees=self.trees,
            cells=matrix.cells(),
            stop=stop,
            block_rows=block_rows,
            column_stride=1,
            row_values=np.zeros(size + LANES),
            row_keys=np.empty(size + LANES, np.int32),
            **{name: np.zeros(TILE + 1, np.int64) for name in lists},
        )
        if not matrix.is_sparse:
            walk.fill(keys=np.empty(block_rows * (second_copy + size) + 2 * LANES, np.uint32))
            return walk
        has_missing = bool(np.isnan(matrix.values.data.min(initial=0)))
        keys = np.full((second_copy * has_missing + size, block_rows), ZERO_KEY, np.uint32)
        keys[0] = 0
        walk.fill(spines=self._spines, exits=np.empty((block_rows, self.forest.n_trees), np.int64))
        walk.fill(keys=keys, row_stride=1, column_stride=block_rows, column_mask=(second_copy << has_missing) - 1)
        return walk
