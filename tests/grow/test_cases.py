"""Faults that forest libraries have had, on numeric input."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracle import check_tree

from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

LARGEST = np.finfo(float).max


def column(*values, dtype=None):
    return np.array(values, dtype)[:, None]


def noisy(n_rows=300, n_features=5, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features))
    return X, X[:, 0] + np.sin(3 * X[:, 1]) + rng.normal(size=n_rows) / 3


def test_close_values_are_split():
    assert_array_equal(DecisionTreeClassifier().fit(column(0, 1e-7), [0, 1]).predict(column(0, 1e-7)), [0, 1])


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor])
@pytest.mark.parametrize("power", [-40, -200, 300])
def test_scaling_by_a_power_of_two_changes_no_prediction(forest, power):
    (X, y), queries = noisy(), noisy(seed=1)[0]
    plain, scaled = (forest(5, random_state=0).fit(X * s, y).predict(queries * s) for s in (1, 2.0**power))
    assert_array_equal(plain, scaled)


@pytest.mark.parametrize("tree", [DecisionTreeClassifier(), DecisionTreeClassifier(splitter="random")])
@pytest.mark.parametrize(
    "values",
    [
        np.arange(40) + 2**24,
        np.arange(40) + 1.7e9,
        np.arange(40) + 2**62,
        np.arange(40) * 700 + np.iinfo(np.int64).min,
        np.arange(40) * 1000 + 2**60,
        np.arange(40, dtype=np.uint64) + np.uint64(2**64 - 40),
        1 + np.arange(4000) * 2.0**-52,
        np.float32(1) + np.arange(40, dtype=np.float32) * np.float32(2.0**-23),
        np.arange(-20, 20) * 5e-324,
    ],
)
def test_values_that_differ_in_their_own_dtype_are_separated(tree, values):
    order = np.random.default_rng(0).permutation(len(values))
    X, y = values[order, None], order % 2
    assert_array_equal(tree.fit(X, y).predict(X), y)
    assert_array_equal([tree.predict(row[None])[0] for row in X[:40]], y[:40])


def test_a_large_integer_is_compared_exactly_with_a_float_threshold():
    tree = DecisionTreeClassifier().fit(column(0.0, 2.0**61), [0, 1])
    assert_array_equal(tree.predict(column(2**60 - 1, 2**60, 2**60 + 1)), [0, 0, 1])


@pytest.mark.parametrize(
    "low, high", [(1, 2), (0.1, 0.3), (-3e-50, 1e-50), (-1, 1), (1.7e9, 1.7e9 + 1), (1e300, 2e300)]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_query_at_the_threshold_goes_left(low, high, dtype):
    tree = DecisionTreeClassifier().fit(column(low, high), [0, 1])
    threshold = tree.tree_.threshold[0]
    assert threshold == pytest.approx(low / 2 + high / 2, abs=(high - low) / 16)
    assert tree.predict([[low / 2 + high / 2]]) == [0]
    with np.errstate(over="ignore"):
        near = dtype(threshold)
    queries = column(np.nextafter(near, dtype(-np.inf)), near, np.nextafter(near, dtype(np.inf)))
    assert_array_equal(tree.predict(queries), queries[:, 0].astype(float) > threshold)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_huge_values_and_infinities_order_as_the_extremes(splitter):
    X = column(-np.inf, -LARGEST, -LARGEST / 2, 0, LARGEST / 2, np.nextafter(LARGEST, 0), LARGEST, np.inf)
    tree = DecisionTreeRegressor(splitter=splitter, random_state=0).fit(X, np.arange(8))
    assert_array_equal(tree.predict(X), np.arange(8))
    assert np.isfinite(tree.tree_.threshold).sum() == tree.tree_.node_count - 1  # all but the one after -inf


@pytest.mark.parametrize("scale", [1e-9, 2.0**-300, 1e100])
def test_predictions_scale_with_y(scale):
    X, y = noisy()
    plain, scaled = (RandomForestRegressor(5, max_depth=4, random_state=0).fit(X, y * s) for s in (1, scale))
    assert_allclose(scaled.predict(X), plain.predict(X) * scale, rtol=1e-12)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_)


def test_an_offset_in_y_moves_no_split():
    X, y = noisy()
    y = (y * 64).round()
    plain, shifted = (DecisionTreeRegressor(random_state=0).fit(X, y + offset).tree_ for offset in (0, 2.0**45))
    assert_array_equal(plain.threshold, shifted.threshold)


def test_one_wild_target_leaves_other_splits_optimal():
    X, y = noisy(60, 2)
    y[7] = -1e8
    check_tree(DecisionTreeRegressor(random_state=0).fit(X, y), X, y)


def test_a_node_with_a_constant_target_is_a_leaf():
    X = noisy()[0]
    tree = DecisionTreeRegressor().fit(X, np.where(X[:, 0] > np.quantile(X[:, 0], 0.9), 0.1, 0))
    assert tree.get_n_leaves() == 2
    assert set(tree.predict(X)) == {0, 0.1}


def test_missingness_itself_is_split_on():
    X, y = column(0, 0, 0, np.nan, np.nan), [0, 0, 0, 1, 1]
    for splitter in ("best", "random"):
        tree = DecisionTreeClassifier(splitter=splitter).fit(X, y)
        assert_array_equal(tree.predict(column(0, np.nan, np.inf, -np.inf)), [0, 1, 0, 0])


def test_impurities_with_missing_values_equal_a_recomputation():
    X, y = column(np.nan, np.nan, 3, 4, 5, 6), np.arange(6.0)
    tree = DecisionTreeRegressor().fit(X, y)
    check_tree(tree, X, y)
    assert tree.tree_.impurity.min() == 0


@pytest.mark.parametrize("weights, expected", [([1, 1, 1], 1), ([3, 1, 1], 0), ([2.5, 1, 1], 0), ([1.5, 1, 1], 1)])
def test_an_unexpected_nan_follows_the_heavier_child(weights, expected):
    assert DecisionTreeClassifier().fit(column(0, 1, 2), [0, 1, 1], weights).predict([[np.nan]]) == [expected]


def test_constant_columns_do_not_use_up_max_features():
    X, y = np.ones((50, 100)), np.arange(50) % 3
    X[:, 61] = np.arange(50)
    assert DecisionTreeClassifier(max_features=1).fit(X, y).score(X, y) == 1


def test_xor_is_learned_though_no_first_split_gains():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]] * 40)
    for tree in (DecisionTreeClassifier(), DecisionTreeRegressor(), DecisionTreeClassifier(criterion="entropy")):
        assert_array_equal(tree.fit(X, X[:, 0] ^ X[:, 1]).predict(X), X[:, 0] ^ X[:, 1])


def test_rows_never_out_of_bag_are_nan_and_not_scored():
    X, y = noisy()
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        forest = RandomForestClassifier(2, oob_score=True, random_state=0).fit(X, y > 0)
    always_in = np.isin(np.arange(len(y)), np.intersect1d(*forest.estimators_samples_))
    assert_array_equal(np.isnan(forest.oob_decision_function_).all(axis=1), always_in)
    assert forest.oob_score_ == np.mean(forest.oob_decision_function_[~always_in].argmax(axis=1) == (y > 0)[~always_in])


@pytest.mark.parametrize("bootstrap", [True, False])
@pytest.mark.parametrize("weight", [1, 0.3])
def test_rows_of_zero_weight_have_no_influence(bootstrap, weight):
    (X, y), (other_X, other_y) = noisy(), noisy(seed=1)
    weights = np.where(np.arange(len(y)) % 10 == 0, weight, 0)
    other_X[::10], other_y[::10] = X[::10], y[::10]
    first, second = (
        RandomForestRegressor(5, bootstrap=bootstrap, random_state=0).fit(*data, weights).predict(X)
        for data in ((X, y), (other_X, other_y))
    )
    assert np.isfinite(first).all()
    assert_array_equal(first, second)


@pytest.mark.parametrize("forest", [RandomForestRegressor, RandomForestClassifier, ExtraTreesRegressor])
@pytest.mark.parametrize("seed", range(3))
def test_whole_weights_equal_repeated_rows(forest, seed):
    X, y = noisy(seed=seed)
    X, y = X.round(1), y.round() if forest is RandomForestClassifier else y
    X = (X * 10).round() if forest is ExtraTreesRegressor else X
    weights, queries = np.random.default_rng(seed).integers(1, 5, len(y)), noisy(seed=9)[0]
    model = forest(3, bootstrap=False, max_features=2, random_state=0)
    weighted = model.fit(X, y, weights).predict(queries)
    assert_allclose(weighted, model.fit(X.repeat(weights, axis=0), y.repeat(weights)).predict(queries), rtol=1e-12)


@pytest.mark.parametrize("labels", [["b"] * 20 + ["a"] + ["c"] * 19, ["only"] * 40])
def test_probability_columns_are_complete_with_rare_classes(labels):
    X = np.arange(40.0)[:, None]
    forest = RandomForestClassifier(30, random_state=0).fit(X, labels)
    assert list(forest.classes_) == sorted(set(labels))
    assert all(tree.predict_proba(X).shape == (40, len(set(labels))) for tree in forest)
    assert_allclose(forest.predict_proba(X).sum(axis=1), 1)
    assert_array_equal(forest.predict(X[[0, 39]]), [labels[0], labels[39]])


def test_probabilities_sum_to_one_on_many_rows():
    rng = np.random.default_rng(0)
    X, y = rng.integers(0, 40, (200_000, 3)), rng.integers(0, 7, 200_000)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    shares = forest.predict_proba(X)
    assert_allclose(shares.sum(axis=1), 1, rtol=1e-14)
    assert_array_equal(forest.predict(X), shares.argmax(axis=1))


def test_one_extra_tree_fits_distinct_rows():
    X, y = noisy()
    assert ExtraTreesClassifier(1).fit(X, y > 0).score(X, y > 0) == 1
    assert_array_equal(ExtraTreesRegressor(1).fit(X, y).predict(X), y)


def test_a_tree_thousands_deep_needs_no_recursion():
    X, y = np.arange(5000.0)[:, None], np.arange(5000) % 2
    tree = DecisionTreeClassifier().fit(X, y)
    assert tree.get_depth() == 4999
    assert_array_equal(tree.predict(X), y)
    assert tree.decision_path(X[-1:]).sum() == 5000
    assert tree.feature_importances_ == [1]


def test_memory_layout_changes_nothing_and_compiles_nothing(tmp_path, monkeypatch):
    X, y = noisy(3000)
    X = X.astype(np.float32)
    forest = RandomForestRegressor(5, random_state=0)
    expected = forest.fit(X, y).predict(X)
    np.save(tmp_path / "X.npy", X)
    unaligned = np.zeros(X.nbytes + 1, np.uint8)[1:].view(np.float32).reshape(X.shape)
    unaligned[:] = X
    layouts = [
        np.load(tmp_path / "X.npy", mmap_mode="r"),
        np.asfortranarray(X),
        X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
        X[::-1, ::-1].copy()[::-1, ::-1],
        X.astype(">f4"),
        X.astype(np.float64),
        X.astype(np.longdouble),
        X.astype(object),
        X.tolist(),
        unaligned,
    ]
    monkeypatch.setattr("quickwood.native.routines._compile", lambda *_: pytest.fail("a routine was compiled"))
    for layout in layouts:
        assert_array_equal(forest.fit(layout, y).predict(layout), expected)
