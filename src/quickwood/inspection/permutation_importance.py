"""Breiman's permutation importance, on the rows that each tree did not see."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import seed_of
from quickwood.forest import Forest
from quickwood.forest.nodes import trees_of
from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.importances import Importances, RunningSpread
from quickwood.inspection.names import output_names
from quickwood.inspection.permutation_kernel import MOST_TILE_ROWS, Permuter, Tile, encode_rows, permute_trees
from quickwood.inspection.routing import mixer_for, variant_for
from quickwood.predict.predictor import Predictor
from quickwood.predict.state import Walk
from quickwood.predict.workspace import NEVER, new_walk
from quickwood.support.docstrings import documented
from quickwood.support.parallel import Tasks, run_workers
from quickwood.support.progress import progress_bar

_MOST_RISES, _MOST_BAG_BITS = 1 << 21, 1 << 29  # in a batch of trees
_MOST_DETOURS = 1 << 20
_PAIRS_PER_TASK, _QUICK_ROWS = 1 << 13, 1 << 17


@documented
def oob_permutation_importance(
    model: TreeModel,
    X: Any,
    y: Any,
    *,
    groups: Mapping[Any, Any] | None = None,
    random_state: Any = 0,
    progress: bool | None = None,
) -> Importances:
    """Breiman's importance: the rise in a tree's out-of-bag error when a feature is permuted.

    X and y must be the training data.

    Parameters
    ----------
    groups : dict or None
        Maps a name to columns that are permuted together. Groups may not overlap. Other columns are scored one by one.

    Returns
    -------
    Importances
        The rise in the error rate, or in the mean squared error.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import oob_permutation_importance
    >>> found = oob_permutation_importance(model, X, y, groups={"sepal": [0, 1], "petal": [2, 3]})
    >>> found.feature_names[found.importances_mean.argmax()]
    'petal'
    """
    data = HeldOut(model, X, y)
    names, feature_groups = _grouping(data.fitted.schema, groups or {})
    run, spread = _Permutations(data, feature_groups, len(names), seed_of(random_state)), RunningSpread(len(names))
    batch_size = max(1, min(_MOST_RISES // len(names), _MOST_BAG_BITS // data.n_rows))
    with progress_bar(data.forest.n_trees, "tree", progress) as advance:
        for _, batch, in_bag in data.batches(batch_size):
            spread.add(run.scores(batch, in_bag, advance))
    measure = f"rise in out-of-bag {'error rate' if data.forest.n_classes else 'squared error'} when permuted"
    if not run.by_class:
        return Importances(measure, names, *spread.summary())
    rises, sizes = map(sum, zip(*run.class_totals, strict=True))
    return Importances(
        measure, names, *spread.summary(), output_names(data.fitted), rises / np.where(sizes, sizes, np.nan)
    )


def _grouping(schema: Schema, groups: Mapping[Any, Any]) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each column's group. The features that no group lists follow, each on its own."""
    if not isinstance(groups, Mapping):
        raise TypeError('groups must map names to columns, as in {"size": ["height", "width"]}.')
    feature_groups = np.full(schema.n_features, -1, np.int32)
    for number, (name, columns) in enumerate(groups.items()):
        features = schema.feature_numbers(columns)
        if not features or (feature_groups[features] >= 0).any():
            raise ValueError(f"Group {name!r} must have at least one column, and none that another group has.")
        feature_groups[features] = number
    rest = np.flatnonzero(feature_groups < 0)
    feature_groups[rest] = len(groups) + np.arange(len(rest))
    return [*map(str, groups), *(schema.display_names[feature] for feature in rest.tolist())], feature_groups[
        schema.owners
    ]


class _Permutations:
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

    def scores(self, batch: Forest, in_bag: np.ndarray, advance: Callable[[int], None]) -> np.ndarray:
        """The mean rise in loss, as (trees that left some row out, groups)."""
        data, trees = self.data, trees_of(batch.with_hard_votes() if batch.n_classes else batch)
        rises, sizes = np.zeros((batch.n_trees, self.n_groups)), np.zeros(batch.n_trees)
        step = max(1, _PAIRS_PER_TASK // data.n_rows)

        def worker(tasks: Tasks) -> None:
            walk = self._new_walk(tasks.stop)
            walk.fill(trees=trees, stop=tasks.stop)
            job = self._new_job(walk)
            job.fill(seeds=batch.seeds, in_bag=in_bag, in_bag_stride=in_bag.shape[1], rises=rises, sizes=sizes)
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

    def _new_job(self, walk: Walk) -> Permuter:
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
            rows=np.empty(data.n_rows + 1, np.int32),
            by_class=self.by_class,
            class_rises=class_rises,
            class_sizes=class_sizes,
        )
