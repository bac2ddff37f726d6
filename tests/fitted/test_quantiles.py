"""Quantile forests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from estimators.test_sklearn_checks import expected_failures
from scipy import sparse
from sklearn.utils.estimator_checks import parametrize_with_checks
from test_calibration import noisy

import quickwood
from quickwood import QuantileForestRegressor, RandomForestRegressor

QUANTILES = [0.5, 0, 0.1, 1, 0.25, 0.1]


def forest(n_estimators=12, **parameters):
    return QuantileForestRegressor(n_estimators, **{"random_state": 0, "min_samples_leaf": 1} | parameters)


def meinshausen(shared, y, weights, quantiles):
    """`shared` tells which training rows share the query's leaf, as (trees, rows)."""
    masses = shared * weights
    masses = masses[masses.any(axis=1)]
    if not len(masses):
        return np.full(len(quantiles), np.nan)
    masses = (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0)
    values, where = np.unique(y[masses > 0], return_inverse=True)
    reached = np.cumsum(np.bincount(where, masses[masses > 0]))
    return values[np.searchsorted(reached, np.array(quantiles) - 1e-12)]


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([forest(5), forest(5, bootstrap=False)], expected_failed_checks=expected_failures)
def test_common_check(estimator, check):
    check(estimator)


# Small leaves are added up, and large ones are bisected.
@pytest.mark.parametrize("parameters", [{}, {"min_samples_leaf": 7, "replace": False}, {"max_depth": 2}])
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("decimals", [0, 9])
def test_quantiles_equal_a_direct_computation(parameters, is_weighted, decimals, monkeypatch):
    monkeypatch.setattr("quickwood.fitted.quantiles._PAIRS_AT_ONCE", 20_000)
    (X, y), (queries, _) = noisy(5000), noisy(30, 1)
    y, weights = y.round(decimals), np.arange(5000) % 4 * 0.3 if is_weighted else np.ones(5000)
    model = forest(**parameters).fit(X, y, weights)
    leaves = model.apply(X).T
    expected = [meinshausen(leaves == own[:, None], y, weights, QUANTILES) for own in model.apply(queries)]
    np.testing.assert_array_equal(model.predict(queries, QUANTILES), expected)

    out_of_bag = model.oob_quantiles(QUANTILES)
    is_out = np.array([np.bincount(drawn, minlength=5000) == 0 for drawn in model.estimators_samples_])
    np.testing.assert_array_equal(np.isnan(out_of_bag[:, 0]), ~is_out.any(axis=0) | (weights == 0))
    for row in np.flatnonzero(weights)[::97]:
        shared = (leaves == leaves[:, [row]]) & is_out[:, [row]] & (np.arange(5000) != row)
        np.testing.assert_array_equal(out_of_bag[row], meinshausen(shared, y, weights, QUANTILES))


def test_quantiles_are_calibrated_on_new_rows_and_out_of_bag():
    (X, y), (queries, truth), levels = noisy(3000), noisy(5000, 1), [0.1, 0.5, 0.9]
    model = forest(60, min_samples_leaf=10).fit(X, y)
    np.testing.assert_allclose((truth[:, None] <= model.predict(queries, levels)).mean(axis=0), levels, atol=0.03)
    np.testing.assert_allclose((y[:, None] <= model.oob_quantiles(levels)).mean(axis=0), levels, atol=0.03)


def test_a_single_leaf_gives_the_quantiles_of_the_target():
    y, levels = np.random.default_rng(0).normal(size=40), np.arange(9) / 8
    predicted = forest().fit(np.zeros((40, 1)), y).predict([[0]], levels)
    np.testing.assert_array_equal(predicted[0], np.quantile(y, levels, method="inverted_cdf"))


def test_shapes_and_the_mean():
    X, y = noisy(100)
    model = forest().fit(X, y)
    np.testing.assert_array_equal(model.predict(X), RandomForestRegressor(12, random_state=0).fit(X, y).predict(X))
    assert model.predict(X, 0.5).shape == model.oob_quantiles(0.5).shape == (100,)
    assert model.predict(X, [0.5]).shape == model.oob_quantiles([0.5]).shape == (100, 1)


def test_categories_and_missing_values():
    frame = pd.DataFrame({"kind": ["a", "b", None, "a"] * 25, "size": [1.0, 1.0, 1.0, np.nan] * 25})
    y = np.tile([0, 1000, 2000, 3000], 25) + np.arange(25).repeat(4)
    predicted = forest().fit(frame, y).predict(frame[:4], [0, 0.5, 1])
    np.testing.assert_array_equal(predicted, y[:4, None] + [0, 12, 24])


def test_whole_weights_equal_repeated_rows():
    (X, y), weights = noisy(200), np.arange(200) % 3
    weighted = forest(bootstrap=False, max_depth=4).fit(X, y, weights)
    repeated = forest(bootstrap=False, max_depth=4).fit(X.repeat(weights, axis=0), y.repeat(weights))
    np.testing.assert_array_equal(weighted.predict(X, QUANTILES), repeated.predict(X, QUANTILES))


@pytest.mark.parametrize("scale", [2.0**-1060, 2.0**1000])
def test_the_scale_of_the_weights_does_not_matter(scale):
    (X, y), weights = noisy(200), np.arange(200) % 3
    plain, scaled = (forest().fit(X, y, weights * factor).predict(X, QUANTILES) for factor in (1, scale))
    np.testing.assert_array_equal(scaled, plain)


def test_the_same_bits_however_the_forest_was_grown_kept_or_asked(tmp_path, monkeypatch):
    (X, y), weights = noisy(3000), np.arange(3000) % 3
    X = (X * 50).astype(np.int64) + 2**60
    model = forest(n_jobs=1).fit(X, y, weights)
    expected = model.predict(X, QUANTILES)
    model.save(tmp_path / "model")
    warm = forest(5, warm_start=True).fit(X, y, weights).set_params(n_estimators=12).fit(X, y, weights)
    copies = [quickwood.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for other in (*copies, warm, forest(n_jobs=3).fit(X, y, weights)):
        np.testing.assert_array_equal(other.predict(X, QUANTILES), expected)
        np.testing.assert_array_equal(other.oob_quantiles(0.3), model.oob_quantiles(0.3))
    monkeypatch.setattr("quickwood.fitted.quantiles._PAIRS_AT_ONCE", 10_000)
    for queries in (X, sparse.csr_array(X), X[:1]):
        np.testing.assert_array_equal(model.predict(queries, QUANTILES), expected[: queries.shape[0]])


def test_quantiles_follow_the_list_of_trees():
    X, y = noisy(200)
    model, smaller = forest().fit(X, y), forest(5).fit(X, y)
    del model.estimators_[5:]
    model.estimators_.reverse()
    np.testing.assert_array_equal(model.predict(X, QUANTILES), smaller.predict(X, QUANTILES))
    np.testing.assert_array_equal(model.oob_quantiles(QUANTILES), smaller.oob_quantiles(QUANTILES))
    for stranger in (forest(random_state=1).fit(X, y), forest().fit(X, -y)):
        with pytest.raises(ValueError, match="only its own trees"):
            model.estimators_ = [*model.estimators_, stranger[0]]
    assert len(model) == 5


def test_a_warm_start_on_other_data_fills_all_the_leaves_with_it():
    (X, y), (later, targets) = noisy(200), noisy(200, 1)
    model = forest(warm_start=True).fit(X, y).set_params(n_estimators=14).fit(later, targets)
    leaves = model.apply(later).T
    expected = [meinshausen(leaves == own[:, None], targets, 1, QUANTILES) for own in model.apply(X)]
    np.testing.assert_array_equal(model.predict(X, QUANTILES), expected)
    with pytest.raises(ValueError, match="one training set"):
        model.oob_quantiles(0.5)
    model.estimators_ = model.estimators_[:1]
    with pytest.raises(ValueError, match="left empty"):
        model.predict(X, 0.5)


def test_what_cannot_be_answered_is_refused():
    X, y = noisy(50)
    model = forest(bootstrap=False).fit(X, y)
    for quantiles in (50, -0.1, np.nan, [], [[0.5]], "median", True, [0.5, None]):
        with pytest.raises(ValueError, match="quantiles must be"):
            model.predict(X, quantiles)
    with pytest.raises(ValueError, match="bootstrap=True"):
        model.oob_quantiles(0.5)
    with pytest.raises(ValueError, match="one output"):
        forest().fit(X, X)
    with pytest.raises(ValueError, match="monotonic_cst"):
        forest(monotonic_cst=[1, 0, 0]).fit(X, y)


@pytest.mark.parametrize("name", ["rows", "targets", "weights", "ranks", "running", "ends"])
@pytest.mark.parametrize("damage", [lambda array: array[1:], lambda array: array.astype(np.int8), lambda _: None])
def test_a_model_whose_tables_do_not_match_its_trees_is_refused(name, damage):
    state = forest().fit(*noisy(50), np.arange(50)).__getstate__()
    members = state["quickwood_fitted"]["parts"]["quantiles"]["members"]
    members[name] = damage(members[name])
    with pytest.raises(ValueError, match=r"training rows|wrong type"):
        forest().__setstate__(state)


@pytest.mark.parametrize("name", ["rows", "ranks", "ends"])
@pytest.mark.parametrize("index", [-1, 51])
def test_a_model_with_an_index_out_of_bounds_is_refused(name, index):
    state = forest().fit(*noisy(50)).__getstate__()
    state["quickwood_fitted"]["parts"]["quantiles"]["members"][name].flat[3] = index
    with pytest.raises(ValueError, match="training rows"):
        forest().__setstate__(state)


@pytest.mark.parametrize(("n_features", "noise"), [(1, 1), (3, 1), (20, 1), (1, 0.01), (6, 0.01)])
def test_the_default_range_holds_its_share_at_no_worse_pinball_loss(n_features, noise):
    rng, levels = np.random.default_rng(0), np.array([0.05, 0.95])
    X = rng.random((8000, n_features))
    y = np.sin(4 * X[:, :5]).sum(axis=1) + noise * rng.normal(size=8000)
    models = [QuantileForestRegressor(random_state=0, **own) for own in ({}, {"min_samples_leaf": 1})]
    chosen, deep = (y[3000:, None] - model.fit(X[:3000], y[:3000]).predict(X[3000:], levels) for model in models)
    assert ((chosen[:, 0] >= 0) & (chosen[:, 1] <= 0)).mean() == pytest.approx(0.9, abs=0.03)
    assert (chosen * (levels - (chosen < 0))).mean() <= (deep * (levels - (deep < 0))).mean()
    assert models[0].estimators_[0].min_samples_leaf == models[0].min_samples_leaf_


def test_forest_weights_share_each_tree_among_its_leaf_by_weight():
    random = np.random.default_rng(0)
    X, y, weights = random.random((80, 3)), random.random(80), random.integers(0, 3, 80)
    model = QuantileForestRegressor(7, min_samples_leaf=4, random_state=0).fit(X, y, weights)
    shares = (model.apply(X[:9])[:, None] == model.apply(X)) * weights[:, None]
    assert np.allclose(model.forest_weights(X[:9]).toarray(), (shares / shares.sum(1, keepdims=True)).mean(axis=2))
