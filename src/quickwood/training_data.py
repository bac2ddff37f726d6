"""Checks that X and y are what a model was fitted on, for the tools that redraw its trees' samples.

A model keeps neither its training rows nor a hash of them. But the rows that a tree drew must fill its
leaves with exactly the counts and the values that the leaves hold, which other data will not do.
"""

from typing import Any, NoReturn, overload

import numpy as np
from scipy import sparse

from quickwood.data.targets import as_table, class_numbers, numeric_targets
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import balances_each_sample
from quickwood.forest import Forest, class_starts
from quickwood.matrix import Matrix
from quickwood.prediction.predictor import Predictor
from quickwood.structure import Structure

_FEWEST_TREES, _MOST_TREES, _TREES_PER_CHECK = 2, 8, 32
_ROUNDING = 1e-9


def fitted_forest(model: Any) -> Forest:
    """The forest of a fitted quickwood estimator, or an error that says what `model` is instead."""
    if not isinstance(model, TreeModel):
        raise TypeError(
            f"Expected a quickwood forest or tree, got {type(model).__module__}.{type(model).__name__}. Pass the "
            "last step of a pipeline, and turn scikit-learn's models into ours with quickwood.convert.from_sklearn."
        )
    return model._fitted_forest()


@overload
def training_data(model: Any, X: Any, y: None = None) -> Matrix: ...
@overload
def training_data(model: Any, X: Any, y: Any) -> Any: ...
def training_data(model: Any, X: Any, y: Any = None) -> Any:
    """X as a `Matrix`, or with y the pair (matrix, targets). Targets are (rows, outputs): class numbers or floats.

    Raises ValueError unless this is the training data. If trees drew samples, it must be in its original order.
    """
    fitted_forest(model)
    matrix = model._encode(X)
    targets = None if y is None else _targets(model, y, matrix.shape[0])
    check_encoded(model, matrix, targets)
    return matrix if y is None else (matrix, targets)


def check_encoded(model: Any, matrix: Matrix, targets: np.ndarray | None = None) -> None:
    """The check of `training_data`, for data that is encoded already."""
    forest, bags = fitted_forest(model), getattr(model, "_bags", None)
    if bags is not None and matrix.shape[0] != bags.n_rows:
        _refuse("X", f"it has {matrix.shape[0]} rows, and the model was fitted on {bags.n_rows}")
    for tree, draws in _trees_to_check(forest, bags):
        _check_tree(model, forest.trees(tree, tree + 1), draws, matrix, targets)


def _refuse(name: str, reason: str) -> NoReturn:
    raise ValueError(
        f"{name} is not this model's training data: {reason}. "
        "Pass the same X and y as to fit, with the rows in the same order."
    )


def _targets(model: Any, y: Any, n_rows: int) -> np.ndarray:
    table = as_table(y, n_rows, warn_of_column=False)
    if table.shape[1] != model.n_outputs_:
        _refuse("y", f"it has {table.shape[1]} outputs, and the model has {model.n_outputs_}")
    if not model._classes:
        return numeric_targets(table)
    classes, numbers = zip(*map(class_numbers, table.T), strict=True)
    if not all(map(np.array_equal, classes, model._classes)):
        _refuse("y", "its classes are not those of the model")
    return np.column_stack(numbers)


def _trees_to_check(forest: Forest, bags: Any) -> Any:
    """A few trees from first to last, each with how often it drew each row, or None if that is not recorded."""
    runs = list(bags.between(0, forest.n_trees)) if bags is not None else []
    samplings = {tree: sampling for first, end, sampling in runs if sampling for tree in range(first, end)}
    if any(sampling.n_rows != bags.n_rows for sampling in samplings.values()):
        raise ValueError("This model has no one set of training data: warm_start grew its trees on several.")
    trees = list(samplings) or list(range(forest.n_trees))
    size = min(len(trees), max(_FEWEST_TREES, min(_MOST_TREES, len(trees) // _TREES_PER_CHECK)))
    for tree in (trees[at] for at in np.linspace(0, len(trees) - 1, size).astype(int)):
        yield tree, samplings[tree].counts(int(forest.seeds[tree])) if samplings else None


def _check_tree(model: Any, tree: Forest, draws: np.ndarray | None, matrix: Matrix, targets: np.ndarray | None) -> None:
    structure, rows = Structure(tree), np.arange(matrix.shape[0]) if draws is None else np.flatnonzero(draws)
    nodes = Predictor(tree).leaves(matrix, model._n_threads())[rows, 0]
    counts = np.bincount(nodes, minlength=structure.size)[structure.is_leaf]
    # Without a recorded sample, rows of weight zero may have been left out of the counts.
    if (counts < tree.leaf_counts).any():
        _refuse("X", "its rows do not fall into the leaves that the training rows fell into")
    if targets is None:
        return
    holds_means = draws is not None and tree.criterion != "absolute_error" and not balances_each_sample(model)
    if not _values_agree(structure, nodes, targets[rows], draws[rows] if holds_means and draws is not None else None):
        _refuse("y", "it does not give the values that the leaves hold")


def _values_agree(structure: Structure, nodes: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> bool:
    """With weights, each leaf must hold its rows' mean. Without, something between their extremes."""
    values, n_classes = structure.leaf_values, structure.forest.n_classes
    if n_classes:
        cells = nodes.repeat(len(n_classes)), (targets + class_starts(n_classes)).ravel()
        shares = np.ones(len(nodes)) if weights is None else weights / np.bincount(nodes, weights)[nodes]
        gaps = (values - sparse.csr_array((shares.repeat(len(n_classes)), cells), values.shape)).data
        # Without weights each row counts as 1, which is at least any share.
        return bool(((gaps if weights is None else np.abs(gaps)) <= _ROUNDING).all())
    for own, held in zip(targets.T, values.toarray().T, strict=True):
        slack = _ROUNDING * np.abs(own) + np.finfo(float).tiny
        if weights is None:
            low, high = (np.bincount(nodes, side) for side in (own - slack <= held[nodes], own + slack >= held[nodes]))
            agrees = (low * high)[nodes] > 0
        else:
            shares = weights / np.bincount(nodes, weights)[nodes]
            agrees = np.abs(np.bincount(nodes, own * shares) - held[: nodes.max() + 1]) <= np.bincount(nodes, slack)
        if not agrees.all():
            return False
    return True
