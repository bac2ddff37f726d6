"""`to_sklearn`. scikit-learn has no public way to build a tree, so this module alone uses its private state."""

import itertools
from collections.abc import Iterator, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.tree._tree import NODE_DTYPE, Tree

from quickwood.convert.exportable import checked_parts, exportable, first_column, left_within_trees
from quickwood.convert.sklearn_shared import OUT_OF_BAG_RESULTS, copy_attributes, shared_parameters
from quickwood.data.columns import EMPTY
from quickwood.data.matrix import Matrix
from quickwood.data.sources import source_of
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.constraints import directions_of
from quickwood.fitted.model import Fitted
from quickwood.predict.predictor import Predictor
from quickwood.predict.rounding import rounding_bounds
from quickwood.structure import LEVELS, THRESHOLD, Structure
from quickwood.support.docstrings import documented

_SEEDS = 2**32  # scikit-learn takes none larger
_PAIRS_AT_ONCE = 1 << 22
_REMEDY = "A model fitted on float32 always exports. If the column's values are large, subtract an origin first."


@documented
def to_sklearn(model: TreeModel, X: Any = None) -> BaseEstimator:
    """Export the model to scikit-learn, with the same nodes under the same numbers.

    Parameters
    ----------
    X : rows or None
        scikit-learn rounds its input to float32. Given X, the export is refused if that sends any of its rows to
        another leaf. Without X, it is refused if any split is finer than float32 can be trusted with.

    Returns
    -------
    estimator
        A fitted forest or tree of scikit-learn's.

    Examples
    --------
    {tree}
    >>> from quickwood.convert import to_sklearn
    >>> to_sklearn(model, X).predict(X[:2])
    array([0, 0])
    """
    forest = (fitted := exportable(model, "scikit-learn")).predictor.forest
    if forest.holds_log_odds:
        raise ValueError(
            f"scikit-learn's forests average shares, but the trees of {fitted.name} hold log-odds. "
            "Export it with to_onnx or to_treelite."
        )
    trees: list[Tree] = []
    for part in checked_parts(fitted, fitted.forest, "scikit-learn"):
        _refuse_levels(fitted, part)
        if X is None:
            _refuse_fine_thresholds(fitted, part)
        own = forest.trees(len(trees), len(trees) + part.forest.n_trees)
        trees += _trees(part, part.values if forest is fitted.forest else Structure(own).values)
    if X is not None:
        _refuse_moved_rows(fitted, X)
    return _as_forest(model, trees) if fitted.bags else _as_tree(model, trees[0])


def _refuse_levels(fitted: Fitted, part: Structure) -> None:
    if (part.kinds == LEVELS).any():
        raise ValueError(
            f"The export to scikit-learn cannot express the splits on categories in "
            f"{first_column(fitted, part, part.kinds == LEVELS)}: plot_tree and shap read only thresholds. "
            "Use quickwood.inspection, or fit on numeric codes."
        )


def _refuse_fine_thresholds(fitted: Fitted, part: Structure) -> None:
    """Training keeps a threshold in 64 bits only where the values beside it are a few float32 steps apart, or less."""
    thresholds = np.where(part.kinds == THRESHOLD, part.thresholds, 0)
    with np.errstate(over="ignore"):
        is_fine = thresholds.astype(np.float32) != thresholds
    is_fine[is_fine] = rounding_bounds(thresholds[is_fine])[0] != thresholds[is_fine]
    if is_fine.any():
        raise ValueError(
            f"scikit-learn rounds its input to float32, which may not separate the values on either side of "
            f"{thresholds[is_fine][0].item()!r} in {first_column(fitted, part, is_fine)}. Call to_sklearn(model, X) "
            f"to have the rows that you will use checked instead. {_REMEDY}"
        )


def _refuse_moved_rows(fitted: Fitted, X: Any) -> None:
    forest = fitted.forest
    for rows, exact in fitted.schema.encode_chunks(source_of(X), fitted.name, fitted.n_threads):
        with np.errstate(over="ignore"):
            rounded = Matrix(exact.values.astype(np.float32, copy=False))
        if rounded.values is exact.values:
            continue
        step = max(1, _PAIRS_AT_ONCE // exact.shape[0])
        for first in range(0, forest.n_trees, step):
            predictor = Predictor(forest.trees(first, min(first + step, forest.n_trees)))
            before, after = (predictor.leaves(matrix, fitted.n_threads) for matrix in (exact, rounded))
            if (before != after).any():
                row, number = np.argwhere(before != after)[0]
                part = Structure(predictor.forest.trees(number, number + 1))
                shared = part.paths(np.array([[before[row, number]], [after[row, number]]])).toarray().all(axis=0)
                raise ValueError(
                    f"scikit-learn rounds its input to float32, which takes row {rows.start + row} of X across a split "
                    f"in {first_column(fitted, part, np.arange(part.size) == np.flatnonzero(shared)[-1])}. {_REMEDY}"
                )


def _trees(part: Structure, values: np.ndarray) -> Iterator[Tree]:
    forest, nodes, left = part.forest, np.zeros(part.size, NODE_DTYPE), left_within_trees(part)
    nodes["left_child"], nodes["right_child"] = left, left + ~part.is_leaf
    nodes["feature"], nodes["threshold"] = part.features, part.thresholds
    nodes["missing_go_to_left"], nodes["impurity"] = part.missing_left, part.impurities
    nodes["n_node_samples"], nodes["weighted_n_node_samples"] = part.counts, part.weights
    n_classes, padded = forest.output_sizes, forest.by_output(values)
    arguments = [forest.n_features, n_classes, len(n_classes)]
    if "split_kind" in NODE_DTYPE.names:  # from scikit-learn 1.10 on: -1 marks a leaf, and a feature with no levels
        nodes["split_kind"][part.is_leaf] = -1
        arguments.append(np.full(forest.n_features, -1, np.intp))
    for start, end in itertools.pairwise(forest.node_starts):
        built, depth = Tree(*arguments), part.depths[start:end].max()
        built.__setstate__(
            {"max_depth": depth, "node_count": end - start, "nodes": nodes[start:end], "values": padded[start:end]}
        )
        yield built


def _counterpart(model: TreeModel, of: type) -> BaseEstimator:
    """An estimator of scikit-learn's with the model's parameters, and the fitted attributes that all of them have."""
    parameters = shared_parameters(model, of)
    parameters.pop("categorical_features", None)
    if isinstance(parameters["random_state"], Integral):
        parameters["random_state"] %= _SEEDS
    if isinstance(parameters.get("oob_score"), str):  # scikit-learn takes no scorer's name
        parameters["oob_score"] = True
    schema = fitted_of(model).schema
    parameters["monotonic_cst"] = directions_of(parameters["monotonic_cst"], schema)
    if isinstance(parameters.get("max_samples"), Mapping | str):
        parameters["max_samples"] = None
    other = of(**parameters)
    other.n_features_in_ = schema.n_columns
    other.is_categorical_ = None
    copy_attributes(model, other, ("feature_names_in_", "n_outputs_", "classes_", "n_classes_"))
    if set(schema.kinds.values()) - {EMPTY}:  # then it takes no frame, only the array from `encode`
        vars(other).pop("feature_names_in_", None)
    return other


def _as_tree(model: TreeModel, nodes: Tree, is_extra: bool = False) -> BaseEstimator:
    task = "Classifier" if is_classifier(model) else "Regressor"
    other = _counterpart(model, getattr(tree, ("ExtraTree" if is_extra else "DecisionTree") + task))
    other.tree_, other.max_features_ = nodes, model.max_features_
    return other


def _as_forest(model: TreeModel, trees: list[Tree]) -> BaseEstimator:
    task, is_extra = "Classifier" if is_classifier(model) else "Regressor", model.splitter == "random"
    other = _counterpart(model, getattr(ensemble, ("ExtraTrees" if is_extra else "RandomForest") + task))
    other.n_estimators, other.estimator_ = len(trees), other.estimator
    other.estimators_ = [_as_tree(*pair, is_extra) for pair in zip(model.estimators_, trees, strict=True)]
    for member in other.estimators_:  # the forest checks the names, and gives its trees bare arrays
        vars(member).pop("feature_names_in_", None)
    copy_attributes(model, other, OUT_OF_BAG_RESULTS)
    return other
