import itertools

import numpy as np
import pandas as pd
import pytest
from inspection_data import mixed_frame
from scipy import sparse
from sklearn import ensemble

from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.convert import from_sklearn
from quickwood.inspection import partial_dependence, shap_values

X, TARGETS = mixed_frame(300)


def check_against_brute_force(model, X, result):
    points = [dict(zip(result.feature_names, own, strict=True)) for own in itertools.product(*result.grid_values)]
    values = (
        model._current().values(pd.concat([X.assign(**point) for point in points])).reshape(len(points), len(X), -1)
    )
    expected = values.T.reshape(result.individual.shape)
    assert np.ptp(expected, axis=-1).any()
    assert np.array_equal(result.individual, expected)
    np.testing.assert_allclose(result.average, expected.mean(axis=1), atol=1e-12)


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RandomForestClassifier(3), "label"),
        (RandomForestClassifier(3, voting="hard", min_samples_leaf=5), "label"),
        (RandomForestRegressor(3, n_combined_features=2, max_features=3), "amount"),
        (DecisionTreeRegressor(), ["amount", "flag"]),
    ],
)
def test_curves_equal_predicting_at_each_point(model, target):
    model.set_params(random_state=0).fit(X, TARGETS[target])
    for features, size in [(name, 70) for name in X] + [(["many", "number"], 9), (["gaps", "few"], 17)]:
        result = partial_dependence(model, X, features, grid_resolution=size, individual=True)
        check_against_brute_force(model, X, result)
    grid = {"gaps": [1, np.nan, -np.inf, 0], "few": ["z", "w"]}
    check_against_brute_force(model, X, partial_dependence(model, X, ["few", 1], grid=grid, individual=True))


def test_dates_and_huge_integers_are_exact():
    steps = np.arange(60) % 6
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(60), "D")
    frame = pd.DataFrame({"id": 2**60 + steps, "day": days})
    model = DecisionTreeRegressor(random_state=0).fit(frame, steps + np.arange(60) / 10)
    result = partial_dependence(model, frame, ["day", "id"], grid={"id": 2**60 + np.arange(6)}, individual=True)
    assert result.grid_values[0].dtype.kind == "M"
    check_against_brute_force(model, frame, result)


def test_threads_and_sparseness_change_no_bit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 5)) * (rng.random((1500, 5)) < 0.5)
    y, X[::7, 1] = X[:, 0] * X[:, 1] + X[:, 3], np.nan
    model = RandomForestRegressor(3, n_jobs=1, random_state=0).fit(X, y)
    expected = partial_dependence(model, X, [3, 1], grid_resolution=12).average
    for rows in (X, sparse.csr_array(X)):
        assert np.array_equal(
            partial_dependence(model.set_params(n_jobs=3), rows, [3, 1], grid_resolution=12).average, expected
        )


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        ("nothing", {}, "no feature 'nothing'"),
        (5, {}, "no feature 5"),
        ([0, "number"], {}, "two different"),
        ([0, 1, 2], {}, "two different"),
        (0, {"grid_resolution": 1}, "grid_resolution"),
        (0, {"percentiles": (5, 95)}, "percentiles"),
        (0, {"grid": [1, 2]}, "grid must map"),
        (0, {"grid": {1: [1, 2]}}, "grid must map"),
        (0, {"grid": {0: []}}, "at least one value"),
        (0, {"grid": {0: ["text"]}}, "held numbers"),
        ("few", {"grid": {"few": ["new"]}}, "no level 'new'"),
        ([0, 1], {"grid": {0: range(2000), 1: range(2000)}}, "limit"),
    ],
)
def test_bad_requests_are_refused(features, options, message):
    model = DecisionTreeRegressor(max_depth=2).fit(X, TARGETS["amount"])
    with pytest.raises(ValueError, match=message):
        partial_dependence(model, X, features, **options)


def test_a_converted_forest_is_explained_as_it_predicts():
    rows = X[["number", "gaps"]]
    model = from_sklearn(ensemble.RandomForestRegressor(3, random_state=0).fit(rows, TARGETS["amount"]))
    structure = model[0].tree_.structure
    edges = structure.thresholds[structure.features == 0][:20]
    grid = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    result = partial_dependence(model, rows, "number", grid={"number": grid}, individual=True)
    check_against_brute_force(model, rows, result)
    beside = rows[: len(grid)].assign(number=grid)
    explained = shap_values(model, beside)
    np.testing.assert_allclose(explained.base_values + explained.values.sum(axis=1), model.predict(beside), atol=1e-12)
