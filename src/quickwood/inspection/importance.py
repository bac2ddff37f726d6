"""Feature importances that are measured on rows that a tree did not see."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.data.schema import Schema
from quickwood.estimators.parameters import seed_of
from quickwood.forest import Forest
from quickwood.inspection.held_out import HeldOut, HeldOutTree
from quickwood.inspection.names import feature_numbers, output_names
from quickwood.inspection.permutation import MOST_TILE_ROWS, Permuter, Tile, encode_rows, permute_trees
from quickwood.inspection.results import Result, largest_first
from quickwood.inspection.routing import mixer_for, variant_for
from quickwood.parallel import Tasks, run_workers, thread_count
from quickwood.plotting import axes_or_new, label
from quickwood.prediction.predictor import Predictor
from quickwood.prediction.state import Walk
from quickwood.prediction.trees import trees_of
from quickwood.prediction.workspace import NEVER, new_walk
from quickwood.progress import progress_bar

_MOST_RISES, _MOST_BAG_BITS = 1 << 21, 1 << 29  # in a batch of trees
_MOST_DETOURS = 1 << 20
_PAIRS_PER_TASK, _QUICK_ROWS = 1 << 13, 1 << 17


@dataclass(frozen=True, repr=False, eq=False)
class Importances(Result):
    """Each tree gives each feature a score. These are the scores' mean and standard deviation over the trees."""

    measure: str
    feature_names: list[str]  # or the names of groups
    importances_mean: np.ndarray
    importances_std: np.ndarray
    n_trees: int  # that left some row out
    class_names: list[str] | None = None
    class_importances: np.ndarray | None = None  # (features, classes): the rise in each class's own error rate

    @property
    def standard_errors(self) -> np.ndarray:
        """How far the mean would move with other trees on the same data. NaN for one tree."""
        return self.importances_std / np.sqrt(self.n_trees - 1 or np.nan)

    def _title(self) -> str:
        return f"{self.measure[0].upper() + self.measure[1:]}, over {self.n_trees} trees"

    def _columns(self) -> dict[str, Any]:
        order = largest_first(self.importances_mean)
        columns = {"importance": self.importances_mean, "std": self.importances_std, "std_error": self.standard_errors}
        if self.class_names and self.class_importances is not None:
            columns |= {
                f"class {name}": own for name, own in zip(self.class_names, self.class_importances.T, strict=True)
            }
        return {"feature": [self.feature_names[at] for at in order]} | {key: own[order] for key, own in columns.items()}

    def plot(self, ax: Any = None, *, max_features: int = 20) -> Any:
        """Bars for the most important features, with two standard errors each way. Returns the Figure."""
        shown = largest_first(self.importances_mean)[:max_features]
        ax = axes_or_new(ax, 6.4, 1.1 + 0.28 * len(shown))
        ax.barh(range(len(shown)), self.importances_mean[shown], xerr=2 * self.standard_errors[shown], ecolor="0.2")
        ax.axvline(0, color="0.2", linewidth=0.8)
        ax.set_yticks(range(len(shown)), [label(self.feature_names[at]) for at in shown])
        ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel=self.measure)
        return ax.figure


class _Moments:
    """The running mean and spread of the trees' scores."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(size), np.zeros(size)

    def add(self, scores: np.ndarray) -> None:
        """Take (trees, features)."""
        if len(scores):
            mean, total = scores.mean(axis=0), self.count + len(scores)
            shift = mean - self.mean
            self.squares += ((scores - mean) ** 2).sum(axis=0) + shift**2 * (self.count * len(scores) / total)
            self.count, self.mean = total, self.mean + shift * (len(scores) / total)

    def summary(self) -> tuple[np.ndarray, np.ndarray, int]:
        return self.mean, np.sqrt(self.squares / self.count), self.count


def unbiased_importance(model: Any, X: Any, y: Any, *, progress: bool | None = None) -> Importances:
    """The decrease in Gini impurity or variance that each feature brings, checked against out-of-bag rows.

    X and y must be the training data. A feature that says nothing of y scores 0 on average.
    """
    data = HeldOut(model, X, y)
    moments = _Moments(data.forest.n_features)
    for tree in data.trees(progress):
        moments.add(tree.structure.sum_by_feature(_held_out_gains(data, tree)))
    measure = f"out-of-bag decrease in {'Gini impurity' if data.forest.n_classes else 'variance'}"
    return Importances(measure, list(model._schema.display_names), *moments.summary())


def _held_out_gains(data: HeldOut, tree: HeldOutTree) -> np.ndarray:
    """A split's usual gain is n_left * n_right / n times the squared gap between its children's means.

    Here one factor of that square comes from the in-bag rows, and all the rest from the out-of-bag rows.
    """
    structure, size, width = tree.structure, tree.structure.size, data.forest.width
    if data.forest.n_classes:
        cells, amounts = tree.leaves[:, None] * width + data.columns[tree.rows], None
    else:  # centred, so that a large offset costs no digits
        cells = tree.leaves[:, None] * width + np.arange(width)
        amounts = (data.targets[tree.rows] - structure.values[0]).ravel()
    sums = structure.sum_upwards(np.bincount(cells.ravel(), amounts, size * width).astype(float).reshape(size, width))
    counts = structure.sum_upwards(np.bincount(tree.leaves, minlength=size).astype(float))
    left = structure.left[structure.splits]
    splits = structure.splits[(counts[left] > 0) & (counts[left + 1] > 0)]
    left, right, gains = structure.left[splits], structure.left[splits] + 1, np.zeros(size)
    gaps = (sums[left] * counts[right, None] - sums[right] * counts[left, None]) / counts[splits, None]
    gains[splits] = (gaps * (structure.values[left] - structure.values[right])).sum(axis=1)
    return gains / (len(tree.rows) * data.n_outputs)


def oob_permutation_importance(
    model: Any,
    X: Any,
    y: Any,
    *,
    groups: Mapping[Any, Any] | None = None,
    random_state: Any = 0,
    progress: bool | None = None,
) -> Importances:
    """Breiman's importance: the rise in a tree's out-of-bag error when a feature is permuted.

    X and y must be the training data. `groups` maps a name to columns that are permuted together.
    """
    data = HeldOut(model, X, y)
    names, feature_groups = _grouping(model._schema, groups or {})
    run, moments = _Permutations(data, feature_groups, len(names), seed_of(random_state)), _Moments(len(names))
    batch_size = max(1, min(_MOST_RISES // len(names), _MOST_BAG_BITS // data.n_rows))
    with progress_bar(data.forest.n_trees, "tree", progress) as advance:
        for _, batch, in_bag in data.batches(batch_size):
            moments.add(run.scores(batch, in_bag, advance))
    measure = f"rise in out-of-bag {'error rate' if data.forest.n_classes else 'squared error'} when permuted"
    if not run.by_class:
        return Importances(measure, names, *moments.summary())
    rises, sizes = map(sum, zip(*run.class_totals, strict=True))
    return Importances(measure, names, *moments.summary(), output_names(model), rises / np.where(sizes, sizes, np.nan))


def _grouping(schema: Schema, groups: Mapping[Any, Any]) -> tuple[list[str], np.ndarray]:
    """The groups' names, and each feature's group. The features that no group lists follow, each on its own."""
    if not isinstance(groups, Mapping):
        raise TypeError('groups must map names to columns, as in {"size": ["height", "width"]}.')
    feature_groups = np.full(schema.n_features, -1, np.int32)
    for number, (name, columns) in enumerate(groups.items()):
        features = feature_numbers(schema, columns)
        if not features or (feature_groups[features] >= 0).any():
            raise ValueError(f"Group {name!r} must have at least one column, and none that another group has.")
        feature_groups[features] = number
    rest = np.flatnonzero(feature_groups < 0)
    feature_groups[rest] = len(groups) + np.arange(len(rest))
    return [*map(str, groups), *(schema.display_names[feature] for feature in rest.tolist())], feature_groups


class _Permutations:
    """Runs `permute_trees` on threads, over rows that are encoded once."""

    def __init__(self, data: HeldOut, groups: np.ndarray, n_groups: int, seed: int) -> None:
        self.data, self.groups, self.n_groups, self.seed = data, groups, n_groups, seed
        self.predictor = Predictor(data.forest)
        self.variant, self.by_class = variant_for(self.predictor, data.matrix), len(data.forest.n_classes) == 1
        self.targets = np.ascontiguousarray(data.columns if data.forest.n_classes else data.targets, np.float64)
        self.column_groups = np.zeros((2, 1 << self.predictor.trees.column_bits), np.int32)
        self.column_groups[:, 1 : len(groups) + 1] = groups
        self.class_totals: list[tuple[np.ndarray, np.ndarray]] = []
        if not data.matrix.is_sparse:
            self.encoded = new_walk(self.predictor.trees, data.matrix, data.n_rows, NEVER)
            self.encoded.end_row = data.n_rows
            encode_rows(self.encoded, self.variant)

    def scores(self, batch: Forest, in_bag: np.ndarray, advance: Callable[[int], None]) -> np.ndarray:
        """The mean rise in loss, as (trees that left some row out, groups)."""
        data, trees = self.data, trees_of(batch.with_hard_votes() if batch.n_classes else batch)
        rises, sizes = np.zeros((batch.n_trees, self.n_groups)), np.zeros(batch.n_trees, np.int64)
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
        n_threads = thread_count(data.model._n_jobs())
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
            turned=np.zeros((self.n_groups, MOST_TILE_ROWS), np.uint8),
            **{name: np.empty(tile_rows + 1, np.int64) for name in ("key_starts", "leaves")},
            **{name: np.empty(most_detours, np.int64) for name in ("detours", "detour_nodes", "places", "tags")},
        )
        class_rises, class_sizes = np.zeros((self.n_groups, n_classes)), np.zeros(n_classes, np.int64)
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
            n_outputs=data.n_outputs,
            is_classifier=bool(data.forest.n_classes),
            seed=self.seed,
            rows=np.empty(data.n_rows + 1, np.int32),
            by_class=self.by_class,
            class_rises=class_rises,
            class_sizes=class_sizes,
        )
