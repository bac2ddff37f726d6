"""SHAP values: how each feature moves each row's prediction away from the forest's mean."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import roots_legendre

from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.fitted.model import Fitted
from quickwood.inspection import plots
from quickwood.inspection.names import output_names
from quickwood.inspection.results import Result, largest_first
from quickwood.inspection.routing import variant_for
from quickwood.inspection.shap_kernel import TERMS, Explainer, Path, Sums, explain_rows
from quickwood.inspection.shap_order import Tour, tour_of
from quickwood.native.lanes import LANES
from quickwood.native.memory import aligned
from quickwood.predict.predictor import Predictor
from quickwood.predict.workspace import new_walk
from quickwood.structure import COMBINATION, Structure, in_parts
from quickwood.support.docstrings import documented
from quickwood.support.extras import require
from quickwood.support.parallel import Tasks, run_workers
from quickwood.support.progress import progress_bar

_MOST_BLOCK_ROWS = 128
_MOST_SCRATCH = 1 << 22  # numbers for each thread, where fewer rows can keep to that
_QUICK_WORK = 1 << 28


@documented
@dataclass(frozen=True, repr=False, eq=False)
class ShapValues(Result):
    """`base_values` plus the sum of `values` over the features is `predict_proba`, or a regressor's `predict`.

    For an `AutoForestClassifier` it is the log-odds instead.

    Attributes
    ----------
    values : array of shape (rows, features) or (rows, features, outputs)
        The last axis is for a classifier's classes, or a regressor's several outputs.
    base_values : array of shape (rows,) or (rows, outputs)
        The forest's mean, which is the same in every row.
    data : array of shape (rows, features)
        X as the model sees it: levels are their codes.
    feature_names : list of str
        In the order of training.
    output_names : list of str
        The classes or outputs.
    are_log_odds : bool
        If so, `predict_proba` is the logistic function of each sum for two classes, and their softmax for more.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import shap_values
    >>> shap_values(model, X[:2]).values.shape
    (2, 4, 3)
    """

    values: np.ndarray
    base_values: np.ndarray  # (rows,) or (rows, outputs); the same in every row
    feature_names: list[str]
    output_names: list[str]
    _matrix: Matrix
    _schema: Schema
    are_log_odds: bool = False

    @property
    def data(self) -> np.ndarray:
        """X as the model sees it: levels are their codes."""
        return self._matrix.column_block(0, len(self.feature_names)).values

    @property
    def _by_output(self) -> np.ndarray:
        return self.values.reshape(*self.values.shape[:2], -1)

    @documented
    def to_explanation(self) -> Any:
        """Give a `shap.Explanation`, for the plots of the shap package.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import shap_values
        >>> shap_values(model, X[:2]).to_explanation().shape
        (2, 4, 3)
        """
        data = self.data
        shown = data.astype(object) if self._schema.levels else None
        for feature in self._schema.levels:
            levels = self._schema.levels_by_code(feature)
            codes = np.nan_to_num(data[:, feature], nan=len(levels)).astype(int)
            shown[:, feature] = np.array([*levels, np.nan, "(unseen)"], object)[codes]  # type: ignore[index]
        return require("shap", "shap").Explanation(
            self.values,
            self.base_values,
            data,
            display_data=shown,
            feature_names=self.feature_names,
            output_names=self.output_names if self.values.ndim == 3 else None,
        )

    def _title(self) -> str:
        return f"Mean absolute SHAP value over {len(self.values)} rows" + ", in log-odds" * self.are_log_odds

    def _summary(self) -> dict[str, Any]:
        sizes = np.abs(self._by_output).mean(axis=0)
        order, prefix = largest_first(sizes.sum(axis=1)), "shap " * (self.values.ndim == 3)
        columns = {prefix + name: own[order] for name, own in zip(self.output_names, sizes.T, strict=True)}
        return {"feature": [self.feature_names[at] for at in order], **columns}

    def _columns(self) -> dict[str, Any]:
        rows, features, outputs = np.indices(self._by_output.shape).reshape(3, -1)
        columns = {"row": rows, "feature": np.array(self.feature_names, object)[features].tolist()}
        if self.values.ndim == 3:
            columns["output"] = np.array(self.output_names, object)[outputs].tolist()
        return {**columns, "shap": self.values.ravel()}

    @documented
    def plot(self, ax: Any = None, *, output: Any = None, max_features: int = 15) -> Any:
        """Draw a dot for each row and feature, coloured by the feature's value, and return the Figure.

        Parameters
        ----------
        output : label or None
            The class or output. By default it is the last.
        max_features : int
            The most features to show.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import shap_values
        >>> figure = shap_values(model, X).plot()
        """
        return plots.shap_summary(self, ax, output, max_features)


@documented
def shap_values(model: TreeModel, X: Any, *, progress: bool | None = None) -> ShapValues:
    """Exact path-dependent TreeSHAP values of any rows, for class shares or a regressor's prediction.

    Returns
    -------
    ShapValues
        They are dense even for sparse X: 8 bytes for each row, feature and class.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import shap_values
    >>> found = shap_values(model, X)
    >>> print(abs(found.base_values + found.values.sum(axis=1) - model.predict_proba(X)).max() < 1e-12)
    True
    """
    model, X = forest_and_rows(model, X)
    fitted = fitted_of(model)
    forest, matrix = fitted.predictor.forest, fitted.encode(X)
    n_rows = matrix.shape[0]
    values, base = np.zeros((n_rows, fitted.schema.n_features, forest.width)), np.zeros(forest.width)
    with progress_bar(n_rows * forest.n_trees, "path", progress) as advance:
        for part in in_parts(forest):
            base += _add_trees(part, fitted, matrix, values, advance)
    values /= forest.n_trees
    bases = np.tile(base / forest.n_trees, (n_rows, 1))
    if forest.width == 1 and not forest.n_classes:
        values, bases = values[..., 0], bases[:, 0]
    names = list(fitted.schema.display_names), output_names(fitted)
    return ShapValues(values, bases, *names, matrix, fitted.schema, forest.holds_log_odds)


def _add_trees(
    structure: Structure, fitted: Fitted, matrix: Matrix, values: np.ndarray, advance: Callable[[int], None]
) -> np.ndarray:
    """Add these trees' SHAP values to `values`, and return the sum of their base values."""
    forest, (n_rows, n_features, _), n_threads = structure.forest, values.shape, fitted.n_threads
    if len(forest.records) and (structure.kinds == COMBINATION).any():
        raise ValueError(
            "SHAP values need splits on one feature each: a split on combined features does not say where a row "
            "goes when only some of them are known. Fit with n_combined_features=1, or use oob_permutation_importance."
        )
    predictor = Predictor(forest)
    tour, variant = tour_of(structure, predictor.trees, fitted.schema.owners), variant_for(predictor, matrix)
    quadrature, base = _quadrature(tour.held["most_features"]), tour.held["base"]
    n_points, n_sums = min(LANES, quadrature["point_counts"].max()), (tour.most_waiting + 1) * forest.width
    per_row = n_points * (tour.depth + n_sums) + n_features * (forest.width + 2)
    block_rows = -(-min(_MOST_BLOCK_ROWS, 1 + _MOST_SCRATCH // int(per_row), -(-n_rows // n_threads)) // LANES) * LANES

    def worker(tasks: Tasks) -> None:
        job = Explainer(
            walk=new_walk(predictor.trees, matrix, block_rows, tasks.stop, by_columns=True),
            tour=tour,
            path=_new_path(tour, block_rows, n_points),
            sums=_new_sums(n_sums, forest.width, block_rows * n_points),
            implied=int(base.argmax()) if len(forest.n_classes) == 1 else -1,
            credits=aligned(n_features * forest.width * block_rows),
            n_features=n_features,
            results=values,
            **quadrature,
        )
        for block in tasks:
            job.first_row, job.end_row = block * block_rows, min(n_rows, (block + 1) * block_rows)
            explain_rows(job, variant)
            advance((job.end_row - job.first_row) * forest.n_trees)

    explain_rows.entry(variant)
    work_per_row = structure.size * forest.width * int(quadrature["point_counts"].max())
    run_workers(worker, -(-n_rows // block_rows), n_threads, long=block_rows * work_per_row > _QUICK_WORK)
    return base


_gauss_legendre = functools.lru_cache(64)(roots_legendre)


def _quadrature(most_features: np.ndarray) -> dict[str, np.ndarray]:
    """Points and weights on [0, 1] for each tree, padded so that whole lanes can be loaded."""
    counts = np.maximum(1, (most_features + 1) // 2)
    sizes, places = np.unique(counts, return_inverse=True)
    points, weights = np.hstack([*map(_gauss_legendre, sizes.tolist()), np.zeros((2, LANES))])
    starts = (np.cumsum(sizes) - sizes)[places]
    return {"point_starts": starts, "point_counts": counts, "points": (points + 1) / 2, "point_weights": weights / 2}


def _new_path(tour: Tour, block_rows: int, n_points: int) -> Path:
    n_levels = tour.depth + 1
    return Path(
        features=np.empty(n_levels, np.int64),
        covers=np.empty(n_levels),
        terms=aligned(n_levels * TERMS),
        states=aligned(n_levels * block_rows, np.int32),
        products=aligned(n_levels * block_rows * n_points),
        first_sums=np.empty(n_levels, np.int64),
    )


def _new_sums(n_sums: int, width: int, size: int) -> Sums:
    return Sums(
        outputs=np.empty(n_sums, np.int64),
        below=np.empty(n_sums, np.int64),
        top=np.full(width, -1, np.int64),
        slots=np.arange(n_sums, dtype=np.int64),
        values=aligned(n_sums * size),
    )
