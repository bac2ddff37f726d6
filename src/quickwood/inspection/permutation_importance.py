"""Breiman's permutation importance, on the rows that each tree did not see."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.parameters import seed_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.importances import Importances, RunningSpread
from quickwood.inspection.names import output_names
from quickwood.inspection.permutations import Permutations
from quickwood.inspection.survival_importance import ConcordancePermutations, HeldOutLifetimes
from quickwood.support.docstrings import documented
from quickwood.support.progress import progress_bar

_MOST_RISES, _MOST_BAG_BITS = 1 << 21, 1 << 29  # in a batch of trees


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
        The rise in the error rate, or in the mean squared error. For a survival forest, the fall in concordance.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import oob_permutation_importance
    >>> found = oob_permutation_importance(model, X, y, groups={"sepal": [0, 1], "petal": [2, 3]})
    >>> found.feature_names[found.importances_mean.argmax()]
    'petal'
    """
    model, X = forest_and_rows(model, X)
    is_survival = fitted_of(model).task == "survival"
    data = (HeldOutLifetimes if is_survival else HeldOut)(model, X, y)
    names, feature_groups = _grouping(data.fitted.schema, groups or {})
    permutations = ConcordancePermutations if is_survival else Permutations
    run, spread = permutations(data, feature_groups, len(names), seed_of(random_state)), RunningSpread(len(names))
    batch_size = max(1, min(_MOST_RISES // len(names), _MOST_BAG_BITS // data.n_rows))
    with progress_bar(data.forest.n_trees, "tree", progress) as advance:
        for _, batch, in_bag in data.batches(batch_size):
            spread.add(run.scores(batch, in_bag, advance))
    if not spread.count:
        raise ValueError("No tree left out rows that it can be scored on. Use more rows or more trees.")
    if not run.by_class:
        return Importances(run.measure, names, *spread.summary())
    rises, sizes = map(sum, zip(*run.class_totals, strict=True))
    return Importances(
        run.measure, names, *spread.summary(), output_names(data.fitted), rises / np.where(sizes, sizes, np.nan)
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
    names = [*map(str, groups), *(schema.display_names[feature] for feature in rest.tolist())]
    return names, feature_groups[schema.owners]
