"""Partial dependence: the mean prediction when one or two features are set to each value of a grid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.fitted.effects import Study, solve
from quickwood.forest.nodes import trees_of
from quickwood.inspection import plots
from quickwood.inspection.dependence_kernel import ON_GRID, POINTS, Halting, Sweep, halt_at_grid_features, sweep_rows
from quickwood.inspection.grids import Points, default_grid, given_grid
from quickwood.inspection.names import output_names
from quickwood.inspection.results import Result
from quickwood.inspection.routing import mixer_for, variant_for
from quickwood.native.lanes import LANES
from quickwood.predict.log_odds import shares_of
from quickwood.predict.predictor import Predictor
from quickwood.predict.state import TILE
from quickwood.predict.workspace import new_walk
from quickwood.support.docstrings import documented
from quickwood.support.parallel import Tasks, run_workers
from quickwood.support.progress import progress_bar

MOST_POINTS = 1_000_000
_BLOCK_CELLS, _FEWEST_BLOCKS, _MOST_BLOCK_SUMS = 1 << 17, 4, 1 << 22
_QUICK_PAIRS = 1 << 14


@documented
@dataclass(frozen=True, repr=False, eq=False)
class PartialDependence(Result):
    """What `partial_dependence` gives. Classes count as outputs.

    Attributes
    ----------
    feature_names : list of str
        The one or two features.
    grid_values : list of arrays
        The values that each was set to.
    is_categorical : list of bool
        Whether those values are levels.
    output_names : list of str
        The classes or outputs.
    is_classifier : bool
        Whether the predictions are class shares.
    average : array of shape (outputs, *grid)
        The mean prediction at each point.
    individual : array of shape (outputs, rows, *grid), or None
        Each row's own predictions, if they were asked for.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import partial_dependence
    >>> partial_dependence(model, X, 2, grid_resolution=5, individual=True).individual.shape
    (3, 150, 5)
    """

    feature_names: list[str]
    grid_values: list[np.ndarray]
    is_categorical: list[bool]
    output_names: list[str]
    is_classifier: bool
    average: np.ndarray
    individual: np.ndarray | None

    def _title(self) -> str:
        return f"Partial dependence on {' and '.join(self.feature_names)}"

    def _columns(self) -> dict[str, Any]:
        places, columns = np.indices(self.average.shape[1:]).reshape(len(self.grid_values), -1), {}
        for name, grid, own in zip(self.feature_names, self.grid_values, places, strict=True):
            columns[name] = grid[own].tolist() if grid.dtype == object else grid[own]
        for name, average in zip(self.output_names, self.average, strict=True):
            heading = f"class {name}" if self.is_classifier else name
            while heading in columns:
                heading += "_"
            columns[heading] = average.ravel()
        return columns

    @documented
    def plot(self, ax: Any = None, *, output: Any = None) -> Any:
        """Draw curves for one feature, or a heat map for two, and return the Figure.

        Parameters
        ----------
        output : label or None
            The class or output. A heat map, individual curves and two classes show the last by default.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import partial_dependence
        >>> figure = partial_dependence(model, X, 2).plot()
        """
        return plots.dependence(self, ax, output)


@documented
def partial_dependence(
    model: TreeModel,
    X: Any,
    features: Any,
    *,
    grid: Mapping[Any, Any] | None = None,
    grid_resolution: int = 40,
    percentiles: tuple[float, float] = (0.05, 0.95),
    individual: bool = False,
    progress: bool | None = None,
) -> PartialDependence:
    """The mean prediction for the rows of X, with one or two `features` set to each point of a grid.

    Parameters
    ----------
    features : str, int or list
        One feature or two, by name or by position.
    grid : dict or None
        Maps a feature to the values to try, up to a million points in all.
    grid_resolution : int
        The most points of a feature that `grid` leaves out: its distinct values if they are so few, and otherwise
        even steps. For a category, its commonest levels.
    percentiles : pair of floats
        Where those steps start and end, as shares of the rows.
    individual : bool
        Also keep each row's own curve.

    Returns
    -------
    PartialDependence
        Of `predict_proba`, of a regressor's mean, or of a causal forest's effect.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import partial_dependence
    >>> partial_dependence(model, X, [2, 3], grid={2: [1, 4, 6], 3: [0.2, 2]}).average.shape
    (3, 3, 2)
    """
    model, X = forest_and_rows(model, X)
    fitted = fitted_of(model, any_kind=True)
    schema, predictor, study = fitted.schema, fitted.predictor, fitted.part(Study)
    numbers = schema.feature_numbers(features)
    if len(numbers) not in (1, 2) or len(set(numbers)) < len(numbers):
        raise ValueError(f"features must be one feature or two different ones, got {features!r}.")
    if not (isinstance(grid_resolution, Integral) and 2 <= grid_resolution <= MOST_POINTS):
        raise ValueError(f"grid_resolution must be a whole number from 2 to {MOST_POINTS}, got {grid_resolution!r}.")
    if not (np.shape(percentiles) == (2,) and 0 <= percentiles[0] < percentiles[1] <= 1):
        raise ValueError(f"percentiles must be two rising numbers from 0 to 1, got {percentiles!r}.")
    if grid is not None and not (isinstance(grid, Mapping) and set(schema.feature_numbers(grid)) <= set(numbers)):
        raise ValueError('grid must map some of the features to their values, as in {"age": [20, 40, 60]}.')
    matrix = fitted.encode(X)
    given = dict(zip(schema.feature_numbers(grid), grid.values(), strict=True)) if grid else {}
    grids = [
        given_grid(schema, at, given[at])
        if at in given
        else default_grid(schema, matrix, at, grid_resolution, percentiles)
        for at in numbers
    ]
    shape = tuple(map(len, grids))
    if np.prod(shape) > MOST_POINTS:
        raise ValueError(f"The grid has {np.prod(shape)} points, but the limit is {MOST_POINTS}. Make it coarser.")
    run = _Sweeps(predictor, matrix, Points(schema, numbers, grids), individual, study and study.unit)
    with progress_bar(matrix.shape[0] * len(run.points.order), "point", progress) as advance:
        average = run.average(fitted.n_threads, advance)
    return PartialDependence(
        [schema.display_names[at] for at in numbers],
        grids,
        [at in schema.levels for at in numbers],
        ["effect"] if study else output_names(fitted),
        bool(predictor.forest.n_classes),
        average.reshape(-1, *shape),
        None if run.curves is None else run.curves.reshape(run.width, -1, *shape),
    )


class _Sweeps:
    """Runs `sweep_rows` on threads. Blocks of rows do not depend on the threads, so neither do the sums."""

    def __init__(
        self, predictor: Predictor, matrix: Matrix, points: Points, individual: bool, unit: float | None
    ) -> None:
        """With a `unit`, the leaves are a causal forest's, and each row's mean leaf gives an effect."""
        self.predictor, self.matrix, self.points = predictor, matrix, points
        self.unit, self.width = unit, 1 if unit else predictor.width
        forest, (n_rows, n_features) = predictor.forest, matrix.shape
        self.groups = np.zeros(n_features, np.int32)
        self.groups[points.columns] = ON_GRID
        nodes, self.halting = np.empty(forest.nodes.shape, np.uint32), trees_of(forest)
        halt_at_grid_features(Halting(trees=predictor.trees, groups=self.groups, nodes=nodes))
        self.halting.fill(nodes=nodes)
        most_rows = max(_BLOCK_CELLS // (min(POINTS, len(points.order) + LANES) * forest.width), TILE // 2)
        self.block_rows = max(1, min(most_rows, 8 * _BLOCK_CELLS // n_features, max(64, -(-n_rows // _FEWEST_BLOCKS))))
        self.n_blocks = -(-n_rows // self.block_rows)
        self.curves = np.empty((self.width, n_rows, len(points.order))) if individual else None

    def average(self, n_threads: int, advance: Callable[[int], None]) -> np.ndarray:
        """(outputs, points). The blocks' sums are held for a bounded number of tasks, and then added in order."""
        totals = np.zeros((self.width, len(self.points.order)))
        n_tasks = self.n_blocks * -(-len(self.points.order) // POINTS)
        step = max(1, _MOST_BLOCK_SUMS // (POINTS * self.predictor.width))
        for first in range(0, n_tasks, step):
            for places, sums in self._run(range(first, min(first + step, n_tasks)), n_threads, advance):
                totals[:, places] += sums
        return totals / self.matrix.shape[0]

    def _run(self, numbers: range, n_threads: int, advance: Callable[[int], None]) -> list[Any]:
        results: list[Any] = [None] * len(numbers)
        variant, n_trees = variant_for(self.predictor, self.matrix), self.predictor.forest.n_trees

        def worker(tasks: Tasks) -> None:
            job, loaded = self._new_job(tasks.stop), None
            for task in tasks:
                tile, block = divmod(numbers[task], self.n_blocks)
                chosen, first = slice(tile * POINTS, (tile + 1) * POINTS), block * self.block_rows
                if tile != loaded:
                    grid, loaded = self.points.matrix(chosen, self.matrix.is_sparse), tile
                    job.fill(grid=new_walk(self.predictor.trees, grid, POINTS, tasks.stop, by_columns=True))
                    job.fill(mixer=mixer_for(self.groups, grid), n_points=grid.shape[0])
                end, places = min(first + self.block_rows, self.matrix.shape[0]), self.points.order[chosen]
                sums = np.zeros((end - first, self.predictor.width, -(-len(places) // LANES) * LANES))
                job.fill(first_row=first, end_row=end, sums=sums, stride=sums.shape[2])
                sweep_rows(job, variant)
                if self.unit:
                    sums = solve(sums.swapaxes(1, 2))[:, None] * (self.unit * n_trees)
                if self.predictor.forest.holds_log_odds:
                    sums = shares_of(sums / n_trees) * n_trees
                results[task] = places, sums.sum(axis=0)[:, : len(places)] / n_trees
                if self.curves is not None:
                    self.curves[:, first:end, places] = sums[:, :, : len(places)].transpose(1, 0, 2) / n_trees
                advance((end - first) * len(places))

        sweep_rows.entry(variant)
        run_workers(worker, len(numbers), n_threads, long=self.block_rows * n_trees > _QUICK_PAIRS)
        return results

    def _new_job(self, stop: np.ndarray) -> Sweep:
        walk = new_walk(self.halting, self.matrix, self.block_rows, stop)
        lists = {name: np.empty(TILE, np.int64) for name in ("points", "at_splits", "at_leaves")}
        return Sweep(walk=walk, stack=np.empty((TILE * POINTS + 1, 3), np.int64), **lists)
