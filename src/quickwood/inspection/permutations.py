"""Permutes each group of features among each tree's out-of-bag rows, and scores the trees."""

from collections.abc import Callable

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.nodes import Trees, trees_of
from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.permutation_kernel import MOST_TILE_ROWS, Permuter, Tile, encode_rows, permute_trees
from quickwood.inspection.routing import mixer_for, variant_for
from quickwood.predict.predictor import Predictor
from quickwood.predict.state import Walk
from quickwood.predict.workspace import NEVER, new_walk
from quickwood.support.parallel import Tasks, run_workers

_MOST_DETOURS = 1 << 20
_PAIRS_PER_TASK, _QUICK_ROWS = 1 << 13, 1 << 17


class Permutations:
    """Runs `permute_trees` on threads, over rows that are encoded once."""

    def __init__(self, data: HeldOut, groups: np.ndarray, n_groups: int, seed: int) -> None:
        self.data, self.groups, self.n_groups, self.seed = data, groups, n_groups, seed
        self.predictor = Predictor(data.forest)
        self.variant, self.by_class = variant_for(self.predictor, data.matrix), len(data.forest.n_classes) == 1
        self.targets = np.ascontiguousarray(data.targets, np.float64)
        self.column_groups = np.zeros((2, self.predictor.trees.links.missing_bit), np.int32)
        self.column_groups[:, 1 : len(groups) + 1] = groups
        self.class_totals: list[tuple[np.ndarray, np.ndarray]] = []
        if not data.matrix.is_sparse:
            self.encoded = new_walk(self.predictor.trees, data.matrix, data.n_rows, NEVER)
            self.encoded.end_row = data.n_rows
            encode_rows(self.encoded, self.variant)

    @property
    def measure(self) -> str:
        return f"rise in out-of-bag {'error rate' if self.data.forest.n_classes else 'squared error'} when permuted"

    def scores(self, batch: Forest, in_bag: np.ndarray, advance: Callable[[int], None]) -> np.ndarray:
        """The mean rise in loss, as (trees that left some row out, groups)."""
        data, trees = self.data, trees_of(batch.with_hard_votes() if batch.n_classes else batch)
        rises, sizes = np.zeros((batch.n_trees, self.n_groups)), np.zeros(batch.n_trees)
        step = max(1, _PAIRS_PER_TASK // data.n_rows)

        def worker(tasks: Tasks) -> None:
            job = self.new_job(trees, batch.seeds, in_bag, tasks.stop)
            job.fill(rises=rises, sizes=sizes)
            for task in tasks:
                job.first_tree, job.end_tree = task * step, min(batch.n_trees, (task + 1) * step)
                permute_trees(job, self.variant)
                advance(job.end_tree - job.first_tree)

        permute_trees.entry(self.variant)
        n_threads = data.fitted.n_threads
        run_workers(worker, -(-batch.n_trees // step), n_threads, long=data.n_rows > _QUICK_ROWS)
        return rises[sizes > 0] / (sizes[sizes > 0, None] * data.n_outputs)

    def _new_walk(self, stop: np.ndarray) -> Walk:
        if self.data.matrix.is_sparse:
            return new_walk(self.predictor.trees, self.data.matrix, 1, stop)
        shared = self.encoded
        return Walk(
            cells=shared.held["cells"],
            keys=shared.held["keys"],
            row_stride=shared.row_stride,
            column_mask=shared.column_mask,
        )

    def new_job(self, trees: Trees, seeds: np.ndarray, in_bag: np.ndarray, stop: np.ndarray) -> Permuter:
        walk = self._new_walk(stop)
        walk.fill(trees=trees, stop=stop)
        data, n_classes = self.data, self.data.forest.width * self.by_class
        tile_rows = max(1, min(MOST_TILE_ROWS, _MOST_DETOURS // len(self.groups)))
        most_detours = tile_rows * (self.n_groups + len(self.groups)) + 1  # and the turns of one step
        tile = Tile(
            losses=np.empty(tile_rows),
            weights=np.empty(tile_rows),
            turned=np.zeros((self.n_groups, MOST_TILE_ROWS), np.uint8),
            **{name: np.empty(tile_rows + 1, np.int64) for name in ("key_starts", "leaves")},
            **{name: np.empty(most_detours, np.int64) for name in ("detours", "detour_nodes", "places", "tags")},
        )
        class_rises, class_sizes = np.zeros((self.n_groups, n_classes)), np.zeros(n_classes)
        self.class_totals.append((class_rises, class_sizes))
        return Permuter(
            walk=walk,
            tile=tile,
            mixer=mixer_for(self.groups, data.matrix),
            n_rows=data.n_rows,
            tile_rows=tile_rows,
            n_groups=self.n_groups,
            column_groups=self.column_groups,
            targets=self.targets,
            weights=data.weights,
            is_weighted=data.fitted.weights is not None,
            n_outputs=data.n_outputs,
            is_classifier=bool(data.forest.n_classes),
            seed=self.seed,
            seeds=seeds,
            in_bag=in_bag,
            in_bag_stride=in_bag.shape[1],
            rows=np.empty(data.n_rows + 1, np.int32),
            by_class=self.by_class,
            class_rises=class_rises,
            class_sizes=class_sizes,
        )
