"""An impurity importance that is checked against rows that a tree did not see."""

from typing import Any

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.inspection.held_out import IN_BAG, HeldOut
from quickwood.inspection.importances import Importances, RunningSpread
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine
from quickwood.structure import Structure
from quickwood.structure.arrays import CACHED_CELLS, part_bounds
from quickwood.support.docstrings import documented
from quickwood.support.parallel import map_each


class _Check(Struct):
    n_trees: int
    n_rows: int
    n_outputs: int
    first: int  # the first column of this block of values
    width: int  # of the block
    is_classifier: int
    node_starts: Span[np.int64]
    left: Span[np.int64]
    values: Span[np.float64]  # of the in-bag rows
    leaves: Span[np.int32]
    targets: Span[np.float64]
    weights: Span[np.float64]
    sums: Span[np.float64]  # (nodes, width + 1): the out-of-bag rows' targets, and then their weight
    gains: Span[np.float64]


@routine
def _sum_leaves(job: _Check) -> int:
    """Numbers are centred on the root's value, so that a large offset costs no digits."""
    for tree in range(job.n_trees):
        root, leaves = job.node_starts[tree], job.leaves + tree * job.n_rows
        for row in range(job.n_rows):
            if leaves[row] != IN_BAG:
                sums = job.sums + (root + leaves[row]) * (job.width + 1)
                sums[job.width] += job.weights[row]
                for output in range(job.n_outputs):
                    target = job.targets[row * job.n_outputs + output]
                    column = (np.int64(target) if job.is_classifier else output) - job.first
                    if 0 <= column < job.width:
                        amount = 1.0 if job.is_classifier else target - job.values[root * job.width + column]
                        sums[column] += amount * job.weights[row]
    return 0


@kernel
def _gain(job: _Check, left: int) -> float:
    """A split's usual gain is n_left * n_right / n times the squared gap between its children's means.

    Here one factor of that square comes from the in-bag rows, and all the rest from the out-of-bag rows.
    """
    width, sums, values = job.width, job.sums + left * (job.width + 1), job.values + left * job.width
    n_left, n_right, gain = sums[width], sums[2 * width + 1], 0.0
    for at in range(width):
        gain += (sums[at] * n_right - sums[width + 1 + at] * n_left) * (values[at] - values[width + at])
    return gain / (n_left + n_right) if n_left * n_right > 0 else 0.0


@routine
def _check_splits(job: _Check) -> int:
    for node in range(job.node_starts[job.n_trees]):
        job.gains[node] += _gain(job, job.left[node]) if job.left[node] >= 0 else 0.0
    return 0


def _scores(part: Structure, leaves: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The gains by feature, as (trees that left some row out, features)."""
    forest, gains = part.forest, np.zeros(part.size)
    job = _Check(
        n_trees=forest.n_trees,
        n_rows=len(targets),
        n_outputs=forest.n_outputs,
        is_classifier=bool(forest.n_classes),
        node_starts=forest.node_starts,
        left=part.left,
        leaves=leaves,
        targets=targets,
        weights=weights,
        gains=gains,
    )
    for first, values in part.value_blocks():
        sums = np.zeros((part.size, values.shape[1] + 1))
        job.fill(first=first, width=values.shape[1], values=values, sums=sums)
        _sum_leaves(job)
        sizes = part.sum_upwards(sums)[forest.node_starts[:-1], -1]
        _check_splits(job)
    return part.sum_by_feature(gains)[sizes > 0] / (sizes[sizes > 0, None] * forest.n_outputs)


@documented
def unbiased_importance(model: TreeModel, X: Any, y: Any, *, progress: bool | None = None) -> Importances:
    """The decrease in Gini impurity or variance that each feature brings, checked against out-of-bag rows.

    X and y must be the training data. A feature that says nothing of y scores 0 on average.

    Returns
    -------
    Importances
        On the scale of Gini impurity or variance. A score may be negative.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import unbiased_importance
    >>> print(unbiased_importance(model, X, y).importances_mean > 0.1)
    [False False  True  True]
    """
    data = HeldOut(model, X, y)
    spread, targets = RunningSpread(data.fitted.schema.n_features), np.ascontiguousarray(data.targets, np.float64)
    for _, batch, leaves in data.leaves(progress):

        def score(bounds: tuple[int, int], batch: Any = batch, leaves: np.ndarray = leaves) -> np.ndarray:
            part = Structure(batch.trees(*bounds))
            return data.fitted.schema.by_feature(_scores(part, leaves[slice(*bounds)], targets, data.weights))

        spread.add(np.concatenate(map_each(score, part_bounds(batch, CACHED_CELLS), data.fitted.n_threads)))
    measure = f"out-of-bag decrease in {'Gini impurity' if data.forest.n_classes else 'variance'}"
    return Importances(measure, list(data.fitted.schema.display_names), *spread.summary())
