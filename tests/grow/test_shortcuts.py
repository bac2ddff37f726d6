"""What is done only for speed leaves the result as it was."""

import copy

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from quickwood import ExtraTreesClassifier, ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.data.learning import learn_schema
from quickwood.data.matrix import Matrix
from quickwood.grow import batches, collecting, prepared

OUTPUT_COUNTS = ("n_nodes", "n_values", "n_records", "n_leaves", "top_count", "top_weight", "top_impurity")


def assert_same_forest(one, other):
    for name, array in vars(one._current().forest).items():
        if isinstance(array, np.ndarray):
            assert_array_equal(array, getattr(other._current().forest, name), err_msg=name, strict=True)


def mixed_data(n_rows, is_messy):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, 19))
    X[:, 1:9] = rng.integers([2, 2, 3, 5, 12, 40, 300, 1], size=(n_rows, 8))
    y = X[:, 0] + X[:, 3] + rng.normal(size=n_rows)
    if is_messy:
        X[rng.random(X.shape) < 0.05] = np.nan
    return X, y, rng.exponential(size=n_rows) if is_messy else None


@pytest.mark.parametrize("is_messy", [False, True])
@pytest.mark.parametrize(
    "kind", [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]
)
def test_searching_a_small_node_across_features_finds_the_same_splits(kind, is_messy, monkeypatch):
    X, y, weights = mixed_data(500, is_messy)
    y = np.digitize(y, [0, 2]) if hasattr(kind, "predict_proba") else y
    options = {"categorical_features": [4, 5], "min_samples_leaf": 2} if is_messy else {}
    models = []
    for most in (0, 40):
        monkeypatch.setattr(prepared, "most_previewed", lambda *_, most=most: most)
        models.append(kind(4, max_features=0.6, random_state=0, **options).fit(X, y, weights))
    assert_same_forest(*models)


@pytest.mark.parametrize("margin", [0, 0.4, 1.25])
def test_batches_may_end_in_any_order_and_outgrow_their_room(margin, monkeypatch):
    X, y, _ = mixed_data(300, is_messy=True)
    options = {"categorical_features": [6, 7], "random_state": 0, "n_jobs": 1}
    expected = RandomForestRegressor(30, **options).fit(X, y)

    class Shuffling(collecting.Collector):
        held = ()

        def add(self, number, used, arrays):
            counts = {name: getattr(used, name) for name in OUTPUT_COUNTS}
            self.held += ((number, type(used)(**counts), copy.deepcopy(arrays)),)

        def forest(self, *arguments):
            assert len(self.held) == 30
            for at in np.random.default_rng(0).permutation(30):
                super().add(*self.held[at])
            return super().forest(*arguments)

    monkeypatch.setattr(batches, "Collector", Shuffling)
    monkeypatch.setattr(batches, "_BATCH_VISITS", 1)
    monkeypatch.setattr(collecting, "_MARGIN", margin)
    assert_same_forest(RandomForestRegressor(30, **options).fit(X, y), expected)


@pytest.mark.parametrize("frame_kind", [pd.DataFrame, pl.DataFrame])
def test_threads_read_a_frame_as_one_thread_does(frame_kind):
    rng, n_rows = np.random.default_rng(0), 40_000
    columns = {f"text {at}": rng.integers(3 + 50 * at, size=n_rows).astype(str) for at in range(6)}
    columns |= {"number": rng.normal(size=n_rows), "huge": 2**62 + rng.integers(9, size=n_rows)}
    columns["time"] = rng.integers(10**15, size=n_rows).astype("datetime64[us]")
    schema, expected = learn_schema(frame_kind(columns), "from_dtype")
    for matrix in (learn_schema(frame_kind(columns), "from_dtype", 4)[1], schema.encode(frame_kind(columns), "", 4)):
        assert_array_equal(matrix.values, expected.values)
        assert_array_equal(matrix.remainders, expected.remainders)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("chosen", [slice(2, 7), np.array([8, 0, 0, 3])])
def test_some_rows_of_a_matrix_keep_their_exact_integers(container, chosen):
    rng = np.random.default_rng(0)
    numbers = (2**62 + rng.integers(3, size=(9, 5)) * 77) * rng.integers(2, size=(9, 5))
    rows = Matrix.from_numbers(container(numbers)).rows(chosen).dense()
    assert_array_equal(rows.values.astype(np.int64) + rows.remainders, numbers[chosen])
