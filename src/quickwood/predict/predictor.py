"""Runs the walker over a matrix, on as many threads as pay."""

import threading
from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np

from quickwood.data.matrix import EXACT_IN_FLOAT32, Matrix
from quickwood.forest import Forest
from quickwood.forest.bags import SPARE_BYTES
from quickwood.forest.nodes import MASK_LEVELS, Trees, trees_of
from quickwood.native.routines import Routine, Variant, compile_together, variant_of
from quickwood.predict.log_odds import shares_of
from quickwood.predict.picking import Picked, with_picked_columns
from quickwood.predict.rounding import for_rounded_input
from quickwood.predict.spines import spines_of
from quickwood.predict.spread import Moments, units_of
from quickwood.predict.stages import descend_tile, encode_next_block, start_at_exits, start_below_crown, start_sifted
from quickwood.predict.state import MASKS, RECORDS, ROUNDED, SPARSE, SPREAD, TILE, Spines, Stages, Walk
from quickwood.predict.votes import gather_leaves, gather_values
from quickwood.predict.walker import walk_rows
from quickwood.predict.workspace import NEVER, new_sieve, new_walk, put_in_order
from quickwood.support.parallel import Tasks, run_workers, threads_that_pay

# A block's keys should stay in the cache. But each block reads every tree, so large forests want larger blocks.
_FEWEST_BLOCK_KEYS, _MOST_BLOCK_KEYS = 1 << 17, 1 << 20
_MOST_BLOCK_ROWS, _MOST_KEPT_KEYS = 1 << 15, 1 << 26
_FEWEST_COLUMN_ROWS, _LINE_ROWS, _MOST_WIDE_KEYS = 48, 128, 1 << 22
_FEWEST_SORTED_NODES, _NODES_PER_SORTED_ROW = 256, 16  # in a tree on one feature
_FEW_ROWS, _FEW_CELLS = 512, 1 << 13
_STEPS_PER_CLASS = 16  # with fewer for each row, looking for a settled class costs more than it saves
# Rough costs, in seconds.
_STEP, _CELL, _THREAD_START = 1e-9, 2e-10, 6e-5
_LEAST_SHARED, _LONG = 2.2e-4, 0.02


@cache
def _stages(variant: Variant, head_start: Routine | None, gather: Routine) -> Stages:
    stages = {"encode": encode_next_block, "head_start": head_start, "descend": descend_tile, "gather": gather}
    used = {name: stage for name, stage in stages.items() if stage}
    compile_together((stage, variant) for stage in (walk_rows, *used.values()))
    return Stages(**{name: stage.address(variant) for name, stage in used.items()})


def walk_of_changing_tree(trees: Trees, matrix: Matrix, stop: np.ndarray) -> tuple[Walk, int]:
    """A walk of every row, and the address of the walker for it. It assumes nothing of the one tree that it is given.

    If memory allows, dense rows are one block, and so need to be encoded only once.
    """
    (n_rows, n_features), is_sparse = matrix.shape, matrix.is_sparse
    variant = variant_of({MASKS: trees.n_masked, RECORDS: True, SPARSE: is_sparse})
    is_whole = not is_sparse and n_rows * n_features <= _MOST_KEPT_KEYS
    block_rows = n_rows if is_whole else max(1, min(TILE, _MOST_BLOCK_KEYS // n_features))
    head_start = None if is_sparse or block_rows < _FEWEST_COLUMN_ROWS else start_below_crown
    walk = new_walk(trees, matrix, block_rows, stop, by_columns=head_start is not None)
    walk.fill(end_row=n_rows, stages=_stages(variant, head_start, gather_values))
    if is_sparse:  # with no spine, and pairs start at the root
        spines = Spines(ends=np.zeros(1, np.int64), starts=np.zeros(n_features + 1, np.int64))
        walk.fill(spines=spines, exits=np.empty(block_rows, np.int64))
    return walk, walk_rows.address(variant)


class Predictor:
    """Walks one forest. Any number of threads may use it at once."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.trees = forest, trees_of(forest)
        self.width, self._most_levels = forest.width, int(forest.n_levels.max())
        self._is_sifted = len(forest.records) and MASK_LEVELS < self._most_levels < EXACT_IN_FLOAT32
        self.variant = variant_of({MASKS: self.trees.n_masked, RECORDS: len(forest.records)})
        depth = (len(forest.nodes) // forest.n_trees).bit_length()
        self._row_seconds = forest.n_trees * depth * _STEP + forest.n_features * _CELL
        has_votes = len(forest.n_classes) == 1 and not forest.holds_log_odds
        self._stops_early = has_votes and forest.n_trees * depth > _STEPS_PER_CLASS * self.width
        self._link = shares_of if forest.holds_log_odds else np.ndarray.copy
        # At most this many rows are quickest through `few_values`.
        limits = _FEW_CELLS // max(forest.n_features, self.width), int(_LEAST_SHARED / self._row_seconds)
        self.few_rows = max(1, min(_FEWEST_COLUMN_ROWS if self._is_sifted else _FEW_ROWS, *limits))
        self._local = threading.local()

    def values(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """The mean of the trees' values, as (rows, width). Log-odds become shares."""
        values = np.empty((matrix.shape[0], self.width))
        self.fill_values(matrix, values, n_threads)
        return values

    def fill_values(self, matrix: Matrix, values: np.ndarray, n_threads: int) -> None:
        def task(rows: slice, walk: Callable[..., None]) -> None:
            walk(sums=values[rows])
            if self.forest.holds_log_odds:
                values[rows] = shares_of(values[rows])

        if self._is_few(matrix):
            values[:] = self.few_values(matrix.values)
        else:
            self._run(matrix, n_threads, task)

    def fill_reduced(
        self, matrix: Matrix, results: np.ndarray, reduce: Callable[[np.ndarray], np.ndarray], n_threads: int
    ) -> None:
        """Write `reduce(values)`, a few rows at a time, so that the values of all the rows are never held.

        For one output of classes, `reduce` may rely only on which class leads: the other shares can be short.
        """

        def task(rows: slice, walk: Callable[..., None]) -> None:
            values = np.empty((rows.stop - rows.start, self.width))
            walk(sums=values, wants_leader=self._stops_early)
            results[rows] = reduce(values)

        if self._is_few(matrix):
            results[:] = reduce(self.few_values(matrix.values))
        else:
            self._run(matrix, n_threads, task)

    def values_and_moments(self, matrix: Matrix, n_threads: int) -> tuple[np.ndarray, Moments]:
        """`values` of a regression forest, and how its trees are spread about them."""
        values, moments = np.empty((matrix.shape[0], self.width)), Moments(matrix.shape[0], self.units)
        self._run(matrix, n_threads, lambda rows, walk: walk(sums=values[rows], **moments.fields(rows)), spread=True)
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

    @cached_property
    def _picked(self) -> Picked | None:
        return None if self._is_sifted else with_picked_columns(self.forest)

    def _picked_for(self, matrix: Matrix) -> Picked | None:
        picked = None if matrix.is_sparse or matrix.remainders is not None else self._picked
        return picked if picked and (picked.pays_along_rows or matrix.lies_by_columns) else None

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
            walk = self._new_walk(Matrix(inputs), self.few_rows, None, NEVER)
            walk.fill(sums=sums, stages=_stages(self.variant, None, gather_values))
            self._local.ready = walk, inputs, sums
        walk.end_row = n_rows = len(rows)
        inputs[:n_rows] = rows
        walk_rows(walk, self.variant)
        return self._link(sums[:n_rows])

    def leaves(self, matrix: Matrix, n_threads: int) -> np.ndarray:
        """The number, within its tree, of the leaf that each row reaches, as (rows, trees)."""
        leaves = np.empty((matrix.shape[0], self.forest.n_trees), np.int64)
        self.fill_leaves(matrix, leaves, n_threads)
        return leaves

    def fill_leaves(self, matrix: Matrix, leaves: np.ndarray, n_threads: int) -> None:
        self._run(matrix, n_threads, lambda rows, walk: walk(leaves=leaves[rows], wants_leaves=True), gather_leaves)

    def leaves_out_of_bag(self, matrix: Matrix, in_bag: np.ndarray, n_threads: int) -> np.ndarray:
        """`leaves` as int32 (trees, rows), with -1 where the row's bit in `in_bag` is set."""
        leaves = self.leaves(matrix, n_threads).T.astype(np.int32, order="C")
        # Or-ing with all ones is several times as fast as assigning through a random mask.
        leaves |= -np.unpackbits(in_bag, axis=1, count=matrix.shape[0], bitorder="little").view(np.int8)
        return leaves

    def add_out_of_bag(
        self,
        matrix: Matrix,
        in_bag: np.ndarray,
        sums: np.ndarray,
        n_votes: np.ndarray,
        n_threads: int,
        moments: Moments | None = None,
    ) -> None:
        """Add each tree's values to the `sums` of the rows whose bit in `in_bag` is clear, and count the votes."""

        def task(rows: slice, walk: Callable[..., None]) -> None:
            spread = moments.fields(rows) if moments else {}
            bag = {"is_out_of_bag": True, "skipped": in_bag, "skipped_stride": in_bag.shape[1]}
            walk(sums=sums[rows], n_votes=n_votes[rows], **bag, **spread)

        self._run(matrix, n_threads, task, spread=moments is not None)

    def gather_by(
        self,
        gather: Routine,
        matrix: Matrix,
        fields: Callable[[slice], dict[str, Any]],
        in_bag: np.ndarray | None,
        n_threads: int,
    ) -> None:
        """Hand each row's leaves, in the order of the trees, to another routine, whose own `fields` these are."""
        skipped = np.zeros(matrix.shape[0] // 8 + 2 * SPARE_BYTES, np.uint8) if in_bag is None else in_bag
        bag = {"is_out_of_bag": True, "skipped": skipped, "skipped_stride": 0 if in_bag is None else in_bag.shape[1]}
        self._run(matrix, n_threads, lambda rows, walk: walk(**bag, **fields(rows)), gather)

    def _run(
        self,
        matrix: Matrix,
        n_threads: int,
        task: Callable[[slice, Any], None],
        gather: Routine = gather_values,
        spread: bool = False,
    ) -> None:
        """`task` gets some rows, and a function that walks them once it is told where the results go."""
        if self._rounding:
            return self._rounding._run(matrix, n_threads, task, gather, spread)
        (n_rows, n_features), variant = (
            matrix.shape,
            self.variant | variant_of({SPREAD: spread, SPARSE: matrix.is_sparse}),
        )
        if n_features != self.forest.n_features:
            raise ValueError(f"X has {n_features} features, but the forest has {self.forest.n_features}.")
        seconds = n_rows * self._row_seconds
        n_threads = min(n_rows if seconds > _LEAST_SHARED else 1, threads_that_pay(n_threads, seconds, _THREAD_START))
        # Equal blocks, as many for each thread. A task is enough blocks to hide the Python around it.
        n_blocks = -(-n_rows // (self._most_block_rows(matrix) * n_threads)) * n_threads
        block_rows = -(-n_rows // n_blocks)
        task_rows = block_rows * max(1, min(n_blocks // (8 * n_threads), _MOST_BLOCK_ROWS // block_rows))
        head_start = self._head_start(matrix, block_rows)
        is_in_order = head_start is start_sifted and not self._is_sifted
        task_rows, stages = block_rows if is_in_order else task_rows, _stages(variant, head_start, gather)

        def worker(tasks: Tasks) -> None:
            walk = self._new_walk(matrix, block_rows, head_start, tasks.stop)
            walk.stages = stages

            def walk_into(**results: Any) -> None:
                walk.fill(**results)
                walk_rows(walk, variant)

            for number in tasks:
                walk.first_row, walk.end_row = number * task_rows, min(n_rows, (number + 1) * task_rows)
                if is_in_order:
                    put_in_order(walk, matrix.values[walk.first_row : walk.end_row, 0])
                task(slice(walk.first_row, walk.end_row), walk_into)

        run_workers(worker, -(-n_rows // task_rows), n_threads, long=seconds > _LONG)

    def _most_block_rows(self, matrix: Matrix) -> int:
        forest = self.forest
        if matrix.is_sparse:
            return max(1, min(TILE, _MOST_BLOCK_KEYS // (forest.n_features + forest.n_trees)))
        picked = self._picked_for(matrix)
        n_columns, n_keys = (picked.trees if picked else forest).n_features, max(_FEWEST_BLOCK_KEYS, len(forest.nodes))
        n_keys = _MOST_BLOCK_KEYS if self._is_sifted else min(n_keys, _MOST_BLOCK_KEYS)
        if matrix.lies_by_columns:  # fewer rows would use only a part of each cache line
            n_keys = max(n_keys, min(_LINE_ROWS * n_columns, _MOST_WIDE_KEYS))
        return max(1, min(_MOST_BLOCK_ROWS, n_keys // (n_columns + 2 * self.width)))

    def _head_start(self, matrix: Matrix, block_rows: int) -> Routine | None:
        if matrix.is_sparse:
            return start_at_exits
        if block_rows < _FEWEST_COLUMN_ROWS:
            return None
        is_one_number = matrix.shape[1] == 1 and not self._most_levels and matrix.remainders is None
        is_deep = (
            _FEWEST_SORTED_NODES < len(self.forest.nodes) / self.forest.n_trees < _NODES_PER_SORTED_ROW * block_rows
        )
        return start_sifted if self._is_sifted or (is_one_number and is_deep) else start_below_crown

    def _new_walk(self, matrix: Matrix, block_rows: int, head_start: Routine | None, stop: np.ndarray) -> Walk:
        picked = self._picked_for(matrix)
        walk = new_walk(picked.trees if picked else self.trees, matrix, block_rows, stop, head_start is not None)
        walk.add_room(skipped=block_rows // 8)
        if picked:
            walk.fill(picks=True, picked=picked.columns)
        if head_start is start_at_exits:
            walk.fill(spines=self._spines, exits=np.empty((block_rows, self.forest.n_trees), np.int64))
        elif head_start is start_sifted:
            walk.fill(sieve=new_sieve(block_rows, self._most_levels))
        return walk
