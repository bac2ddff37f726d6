"""Sparse input gives the forest that dense input does, without ever being made dense."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from oracle import walk
from scipy import sparse

from quickwood import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor


def make_data(density, seed=0, shape=(900, 120)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape) * (rng.random(shape) < density)
    y = X @ rng.normal(size=shape[1])
    X[rng.random(shape) < density / 20] = np.nan
    return X, y


@pytest.mark.parametrize("density", [0.01, 0.3])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(5, oob_score=True),
        RandomForestClassifier(5, class_weight="balanced_subsample"),
        RandomForestRegressor(5, max_features=0.3),
        ExtraTreesClassifier(5),
    ],
)
@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_sparse_and_dense_input_give_the_same_forest(model, density):
    (X, y), queries = make_data(density), make_data(density, seed=1)[0]
    y = y if isinstance(model, RandomForestRegressor) else np.sign(y)
    model.set_params(random_state=0).fit(X, y)
    leaves, score = np.column_stack([walk(tree.tree_, queries) for tree in model]), getattr(model, "oob_score_", None)
    for layout in (sparse.csr_array, sparse.csc_matrix, sparse.coo_array):
        assert_array_equal(model.fit(layout(X), y).apply(layout(queries)), leaves)
        assert getattr(model, "oob_score_", None) == score
    assert_array_equal(model.predict(sparse.csr_array(queries)), model.predict(queries))


def test_stored_zeros_repeats_and_unsorted_indices_are_read_as_scipy_reads_them():
    rng = np.random.default_rng(0)
    untidy = sparse.csr_array((rng.integers(-1, 3, 600), rng.integers(0, 80, 600), np.arange(0, 601, 3)), (200, 80))
    indices, y = untidy.indices.copy(), rng.normal(size=200)
    model = RandomForestRegressor(3, random_state=0)
    assert_array_equal(model.fit(untidy, y).predict(untidy), model.fit(untidy.toarray(), y).predict(untidy.toarray()))
    assert_array_equal(untidy.indices, indices)


@pytest.mark.parametrize("n_features", [2, 90])
def test_large_integers_stay_apart(n_features):
    X, y = np.zeros((30, n_features), np.int64), np.arange(30.0)
    X[:, 1] = 2**60 + np.arange(30)
    for layout in (np.asarray, sparse.csr_array):
        assert_array_equal(RandomForestRegressor(1, bootstrap=False).fit(layout(X), y).predict(layout(X)), y)


def test_a_matrix_with_nothing_stored_gives_the_mean():
    empty = sparse.csr_array((4, 50))
    assert_array_equal(RandomForestRegressor(2, bootstrap=False).fit(empty, [0, 1, 2, 3]).predict(empty), 1.5)


def test_memory_follows_the_stored_values():
    rng = np.random.default_rng(0)
    shape, size = (20_000, 100_000), 40_000
    X = sparse.coo_array((rng.random(size), (rng.integers(0, shape[0], size), rng.integers(0, shape[1], size))), shape)
    forest = RandomForestClassifier(2, max_depth=40, n_jobs=2).fit(X.tocsr()[:99], np.arange(99) % 2)
    forest.predict(X)
    tracemalloc.start()
    forest.fit(X, np.arange(shape[0]) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < shape[0] * shape[1] / 40
