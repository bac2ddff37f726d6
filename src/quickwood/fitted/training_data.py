"""Checks that X and y are what a model was fitted on, for the tools that redraw its trees' samples.

A model keeps no training rows. But the rows that a tree drew must fill its leaves with exactly the counts and the
values that the leaves hold, which other data, or the same in another order, will not do.
"""

from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from quickwood.data.matrix import Matrix
from quickwood.data.targets import as_table, class_numbers, numeric_targets
from quickwood.fitted.mixture import Mixture, ordered_hash
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest, class_starts
from quickwood.forest.sampling import Sampling
from quickwood.predict.predictor import Predictor
from quickwood.structure import Structure

_FEWEST_TREES, _MOST_TREES, _TREES_PER_CHECK = 2, 8, 32
_ROUNDING = 1e-9


def training_data(fitted: Fitted, X: Any, y: Any) -> tuple[Matrix, np.ndarray]:
    """X encoded, and y as (rows, outputs) of class numbers or floats, if `check_training` passes them."""
    matrix = fitted.encode(X)
    targets = _targets(fitted, y, matrix.shape[0])
    return check_training(fitted, matrix, targets), targets


def check_training(fitted: Fitted, matrix: Matrix, targets: np.ndarray | None = None) -> Matrix:
    """Raise ValueError unless this is the training data. If trees drew samples, it must be in its original order."""
    if fitted.bags is not None and matrix.shape[0] != fitted.n_rows:
        _refuse("X", f"it has {matrix.shape[0]} rows, and the model was fitted on {fitted.n_rows}")
    bagged, mixture = fitted.bagged, fitted.part(Mixture)
    for tree, sampling in _trees_to_check(bagged):
        _check_tree(
            bagged.forest.trees(tree, tree + 1), sampling, matrix, None if mixture else targets, fitted.n_threads
        )
    if mixture and targets is not None and ordered_hash(targets) != mixture.targets_hash:
        _refuse("y", "it has other values, or another order")
    return matrix


def _refuse(name: str, reason: str) -> NoReturn:
    raise ValueError(
        f"{name} is not this model's training data: {reason}. "
        "Pass the same X and y as to fit, with the rows in the same order."
    )


def _targets(fitted: Fitted, y: Any, n_rows: int) -> np.ndarray:
    table = as_table(y, n_rows, warn_of_column=False)
    if table.shape[1] != fitted.forest.n_outputs:
        _refuse("y", f"it has {table.shape[1]} outputs, and the model has {fitted.forest.n_outputs}")
    if not fitted.classes:
        return numeric_targets(table)
    classes, numbers = zip(*map(class_numbers, table.T), strict=True)
    if not all(map(np.array_equal, classes, fitted.classes)):
        _refuse("y", "its classes are not those of the model")
    return np.column_stack(numbers)


def _trees_to_check(fitted: Fitted) -> Iterator[tuple[int, Sampling | None]]:
    """A few trees from first to last, each with its sampling if that is recorded."""
    runs = fitted.bags.between(0, fitted.forest.n_trees) if fitted.bags else ()
    samplings = {tree: sampling for first, end, sampling in runs if sampling for tree in range(first, end)}
    if any(sampling.n_rows != fitted.n_rows for sampling in samplings.values()):
        raise ValueError("This model has no one set of training data: warm_start grew its trees on several.")
    trees = list(samplings) or list(range(fitted.forest.n_trees))
    size = min(len(trees), max(_FEWEST_TREES, min(_MOST_TREES, len(trees) // _TREES_PER_CHECK)))
    for at in np.linspace(0, len(trees) - 1, size).astype(int):
        yield trees[at], samplings.get(trees[at])


def _check_tree(
    tree: Forest, sampling: Sampling | None, matrix: Matrix, targets: np.ndarray | None, n_threads: int
) -> None:
    draws = sampling.counts(int(tree.seeds[0]), in_leaves=True) if sampling else np.ones(matrix.shape[0])
    structure, rows = Structure(tree), np.flatnonzero(draws)
    nodes = Predictor(tree).leaves(matrix, n_threads)[rows, 0]
    counts = np.bincount(nodes, minlength=structure.size)[structure.is_leaf]
    # Without a recorded sample, rows of weight zero may have been left out of the counts.
    if (counts < tree.leaf_counts).any():
        _refuse("X", "its rows do not fall into the leaves that the training rows fell into")
    holds_means = sampling and not sampling.is_reweighted and not tree.holds_medians
    if targets is not None and not _values_agree(structure, nodes, targets[rows], draws[rows] if holds_means else None):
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
