"""Every split is as good as a brute-force search finds.

The sizes and the kinds of column take the search down each of its paths: small, histogram, bounded, sorted.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import check_tree

from quickwood import DecisionTreeClassifier, DecisionTreeRegressor

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]
COLUMNS = {
    "continuous": lambda rng, n: rng.normal(size=n),
    "binary": lambda rng, n: rng.integers(0, 2, n),
    "few": lambda rng, n: rng.integers(0, 12, n),
    "some": lambda rng, n: rng.integers(0, 90, n) / 8,
    "lumpy": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.4),
}
seeds = st.integers(0, 2**32)


def make_problem(seed, criterion, n_rows, n_outputs=1, n_classes=None, missing=False):
    rng = np.random.default_rng(seed)
    X = np.column_stack([COLUMNS[kind](rng, n_rows) for kind in ["continuous", *rng.choice(list(COLUMNS), 2)]]).astype(
        float
    )
    signal = rng.choice([0, 0.3, 3]) * np.sin(X @ rng.normal(size=(3, n_outputs))) + rng.normal(
        size=(n_rows, n_outputs)
    )
    if criterion in ("gini", "entropy"):
        cuts = np.quantile(signal, np.sort(rng.random((n_classes or rng.choice([2, 2, 3, 9])) - 1)))
        y = np.column_stack([np.unique(np.searchsorted(cuts, column), return_inverse=True)[1] for column in signal.T])
    elif criterion == "poisson":
        y = rng.poisson(np.exp(signal / 2)) + (np.arange(n_rows) == 0)[:, None]
    else:
        y = signal.round() if rng.random() < 0.3 else signal ** rng.choice([1, 3])
    if missing:
        X[rng.random(X.shape) < rng.choice([0.05, 0.5]) * (1 + (y[:, :1] > y.mean()) / 2)] = np.nan
    return X, y[:, 0] if n_outputs == 1 else y, rng


def tree_for(criterion, n_rows, **parameters):
    model = DecisionTreeClassifier if criterion in ("gini", "entropy") else DecisionTreeRegressor
    return model(criterion=criterion, max_depth=None if n_rows < 50 else 2, random_state=0, **parameters)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [2, 17, 40, 130, 700])
@settings(max_examples=5)
@given(seed=seeds, weighted=st.booleans())
def test_splits_are_optimal(criterion, n_rows, seed, weighted):
    X, y, rng = make_problem(seed, criterion, n_rows)
    weights = rng.integers(0, 4, n_rows) + (np.arange(n_rows) == 0.0) if weighted else None
    check_tree(tree_for(criterion, n_rows).fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [30, 400])
@settings(max_examples=5)
@given(seed=seeds, leaf=st.sampled_from([2, 5, 40]), fraction=st.sampled_from([0, 0.05, 0.3]))
def test_splits_are_optimal_with_missing_values_real_weights_and_size_limits(criterion, n_rows, seed, leaf, fraction):
    X, y, rng = make_problem(seed, criterion, n_rows, missing=True)
    weights = rng.exponential(size=n_rows) ** 2
    model = tree_for(criterion, n_rows, min_samples_leaf=leaf, min_weight_fraction_leaf=fraction, min_samples_split=7)
    check_tree(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("n_rows", [30, 400])
@settings(max_examples=6)
@given(seed=seeds, missing=st.booleans())
def test_splits_are_optimal_with_missing_values_or_a_leaf_size(criterion, n_rows, seed, missing):
    X, y, _ = make_problem(seed, criterion, n_rows, missing=missing)
    check_tree(tree_for(criterion, n_rows, min_samples_leaf=1 if missing else n_rows // 9).fit(X, y), X, y)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [20, 300])
@settings(max_examples=4)
@given(seed=seeds, n_outputs=st.integers(2, 3))
def test_splits_are_optimal_with_several_outputs(criterion, n_rows, seed, n_outputs):
    X, y, _ = make_problem(seed, criterion, n_rows, n_outputs)
    check_tree(tree_for(criterion, n_rows).fit(X, y), X, y)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_rows", [40, 300])
@settings(max_examples=4)
@given(seed=seeds)
def test_splits_are_optimal_under_monotonic_constraints(criterion, n_rows, seed):
    X, y, rng = make_problem(seed, criterion, n_rows, n_classes=2)
    check_tree(
        tree_for(criterion, n_rows, monotonic_cst=[rng.choice([-1, 1]), *rng.integers(-1, 2, 2)]).fit(X, y), X, y
    )


@pytest.mark.parametrize("criterion", CRITERIA)
@settings(max_examples=4)
@given(seed=seeds, n_outputs=st.integers(1, 2), hard=st.booleans())
def test_splits_are_optimal_on_mostly_zero_data(criterion, seed, n_outputs, hard):
    _, y, rng = make_problem(seed, criterion, 150, n_outputs)
    X = rng.normal(size=(150, 24)).round(1) * (rng.random((150, 24)) < np.where(np.arange(24) < 2, 0.2, 0.02))
    weights = rng.exponential(size=150) if hard else None
    if hard:
        X[rng.random(X.shape) < 0.004] = np.nan
    model = tree_for(criterion, 150, min_samples_leaf=1 + hard).set_params(max_depth=6)
    check_tree(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("n_classes", [2, 5, 60])
def test_a_large_node_with_many_open_bins_is_split_optimally(n_classes):
    rng = np.random.default_rng(n_classes)
    X, y = rng.random((6000, 1)), np.arange(6000) % n_classes
    y[np.argsort(X[:, 0])] = np.where(rng.random(6000) < 0.98, y, 0)  # nearly no signal, so little is pruned
    check_tree(DecisionTreeClassifier(max_depth=1).fit(X, y), X, y)
