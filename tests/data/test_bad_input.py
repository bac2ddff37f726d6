"""Bad input gets an error that names its cause."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError

from quickwood import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor

X, Y = np.arange(24.0).reshape(8, 3), np.arange(8) % 2


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ((X[:, 0], Y), "Expected 2D array for X"),
        ((X[..., None], Y), "Expected 2D array for X"),
        ((X[:0], Y[:0]), "0 sample"),
        ((X[:, :0], Y), "0 feature"),
        (([[1, 2], [3]], [0, 1]), "same number of values"),
        ((X + 1j, Y), "Complex"),
        ((np.full((8, 3), "a"), Y), "categorical_features"),
        ((None, Y), "2D array for X"),
        ((X, None), "y is None"),
        ((X, Y[:5]), "X has 8, y has 5"),
        ((X, Y.reshape(2, 2, 2)), "y must have shape"),
        ((X, [0, 1, 0, np.nan] * 2), "y contains NaN.*row 3"),
        ((X, ["a", None] * 4), "y contains NaN or missing.*row 1"),
        ((X, ["a", np.nan] * 4), "y contains NaN or missing.*row 1"),
        ((X, [0, np.inf] * 4), "y contains infinity"),
        ((X, Y, -Y), "Negative.*sample_weight.*row 1"),
        ((X, Y, Y * 0), "sample_weight is all zero"),
        ((X, Y, Y * np.nan), "sample_weight contains NaN"),
        ((X, Y, Y[:3]), "sample_weight must have one weight for each row"),
        ((np.broadcast_to(X[:1], (2**31, 3)), np.broadcast_to(0, 2**31)), "limited to"),
        ((sparse.csr_array((8, 2**31)), Y), "features, but the limit"),
    ],
)
@pytest.mark.parametrize("model", [RandomForestClassifier(2), RandomForestRegressor(2)])
def test_bad_data(model, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(*arguments)


@pytest.mark.parametrize(
    "model, y, cause",
    [
        (RandomForestClassifier(), Y + 0.5, "use a regressor"),
        (RandomForestClassifier(), np.array([1, "a"] * 4, object), "mixes kinds"),
        (RandomForestRegressor(), ["a", "b"] * 4, "use a classifier"),
        (RandomForestRegressor(), Y * 1e200, "Rescale"),
        (RandomForestRegressor(criterion="poisson"), Y - 1, "negative"),
    ],
)
def test_a_target_of_the_wrong_kind(model, y, cause):
    with pytest.raises(ValueError, match=cause):
        model.fit(X, y)


@pytest.mark.parametrize(
    "name, value",
    [
        ("n_estimators", 0),
        ("n_estimators", 2.5),
        ("n_estimators", 10**12),
        ("criterion", "squared_error"),
        ("max_depth", 0),
        ("max_features", 1.5),
        ("max_features", "auto"),
        ("min_samples_leaf", 1.0),
        ("min_samples_split", 1),
        ("min_weight_fraction_leaf", 0.6),
        ("ccp_alpha", np.nan),
        ("max_leaf_nodes", 1),
        ("max_samples", 0.0),
        ("max_samples", 2**40),
        ("n_jobs", 0),
        ("random_state", -1),
        ("voting", "both"),
        ("bootstrap", "no"),
        ("class_weight", "even"),
        ("class_weight", {0: -1}),
        ("monotonic_cst", [1, 0]),
        ("monotonic_cst", [2, 0, 0]),
        ("n_combined_features", 4),
        ("categorical_features", [3]),
        ("categorical_features", ["a"]),
    ],
)
def test_an_impossible_parameter(name, value):
    with pytest.raises(ValueError, match=name):
        RandomForestClassifier(**{name: value}).fit(X, Y)


@pytest.mark.parametrize(
    "parameters",
    [
        {"bootstrap": False, "oob_score": True},
        {"bootstrap": False, "max_samples": 3},
        {"bootstrap": False, "replace": False},
        {"bootstrap": False, "n_estimators": "auto"},
        {"replace": False, "max_samples": 9},
        {"monotonic_cst": [1, 0, 0], "n_combined_features": 2},
        {"monotonic_cst": [1, 0, 0], "categorical_features": [0]},
    ],
)
def test_a_senseless_combination_names_both_parameters(parameters):
    with pytest.raises(ValueError) as refusal:
        RandomForestClassifier(**parameters).fit(X, Y)
    assert all(name in str(refusal.value) for name in parameters)


def test_limits_beyond_any_tree_are_harmless():
    huge = dict.fromkeys(["max_depth", "max_features", "max_leaf_nodes"], 10**30)
    assert DecisionTreeClassifier(**huge).fit(X, Y).score(X, Y) == 1
    assert DecisionTreeClassifier(min_samples_leaf=10**30, min_samples_split=10**30).fit(X, Y).get_n_leaves() == 1


def test_prediction_checks_its_input():
    with pytest.raises(NotFittedError):
        RandomForestClassifier().predict(X)
    forest = RandomForestClassifier(2).fit(X, Y)
    for method in (forest.predict, forest.apply, forest[0].predict, forest[0].tree_.apply):
        with pytest.raises(ValueError, match="X has 2 features"):
            method(X[:, :2])
    with pytest.raises(ValueError, match="fitted without them"):
        forest.predict({"a": 1, "b": 2, "c": 3})


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
def test_a_sparse_matrix_with_stray_indices_is_refused(layout):
    broken = layout(X)
    broken.indices[-1] = 10**8
    with pytest.raises(ValueError, match="indices"):
        RandomForestClassifier(2).fit(broken, Y)
