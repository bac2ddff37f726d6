import itertools
import math

import numpy as np
import pytest
from inspection_data import mixed_frame
from scipy import sparse

from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.inspection import shap_values
from quickwood.structure import LEVELS, Structure


def expectation(structure, node, row, known):
    if structure.is_leaf[node]:
        return structure.values[node]
    left, feature, value = structure.left[node], structure.features[node], row[structure.features[node]]
    if feature not in known:
        children = [structure.weights[at] * expectation(structure, at, row, known) for at in (left, left + 1)]
        return sum(children) / structure.weights[node]
    if np.isnan(value):
        goes_left = structure.missing_left[node]
    elif structure.kinds[node] == LEVELS:
        goes_left = structure.levels_left(node)[int(value)]
    else:
        goes_left = value <= structure.thresholds[node]
    return expectation(structure, left + 1 - goes_left, row, known)


def enumerated(forest, row):
    """Shapley's formula, over every subset of the features."""
    structure, n = Structure(forest), forest.n_features
    subsets = [frozenset(own) for size in range(n + 1) for own in itertools.combinations(range(n), size)]
    worth = {
        own: np.mean([expectation(structure, at, row, own) for at in forest.node_starts[:-1]], 0) for own in subsets
    }
    return [
        sum((worth[own | {at}] - worth[own]) / (n * math.comb(n - 1, len(own))) for own in subsets if at not in own)
        for at in range(n)
    ]


@pytest.mark.filterwarnings("ignore:Levels not seen")
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (RandomForestClassifier(2), "label"),
        (RandomForestClassifier(2, max_depth=4, class_weight="balanced_subsample", voting="hard"), "label"),
        (RandomForestClassifier(2, max_depth=4), ["label", "side"]),
        (RandomForestRegressor(2, max_depth=6, max_features=2), ["amount", "flag"]),
        (DecisionTreeRegressor(max_depth=4, criterion="absolute_error"), "amount"),
    ],
)
def test_values_equal_subset_enumeration(model, target):
    X, targets = mixed_frame(150)
    model.set_params(random_state=0).fit(X, targets[target])
    X.loc[1, "few"], X.loc[2, "many"], X.loc[3, ["few", "many", "gaps"]] = "new", "new", None
    result = shap_values(model, X[:21])
    for row in (0, 1, 2, 3, 20):
        expected = enumerated(model._current().predictor.forest, result.data[row])
        np.testing.assert_allclose(result.values[row].reshape(X.shape[1], -1), expected, atol=1e-12)
    totals = result.base_values + result.values.sum(axis=1)
    np.testing.assert_allclose(totals.reshape(21, -1), model._current().values(X[:21]), atol=1e-12)


@pytest.mark.parametrize("n_classes", [0, 2, 6])
def test_values_equal_the_shap_package(n_classes):
    shap, rng = pytest.importorskip("shap"), np.random.default_rng(0)
    X = rng.normal(size=(3000, 24)).astype(np.float32)
    y = X[:, 0] + X[:, 1] * X[:, 2] + 2 * rng.normal(size=3000)
    X[rng.random(X.shape) < 0.02] = np.nan
    forest = RandomForestClassifier if n_classes else RandomForestRegressor
    model = forest(3, max_depth=20, random_state=0).fit(X, np.floor(y) % n_classes if n_classes else y)
    assert model[0].get_depth() == 20
    trees = []
    for tree in model:
        own = Structure(tree._current().forest)
        right = np.where(own.is_leaf, -1, own.left + 1)
        trees.append(
            {
                "children_left": own.left,
                "children_right": right,
                "children_default": np.where(own.missing_left, own.left, right),
                "features": own.features,
                "thresholds": own.thresholds,
                "values": own.values / 3,
                "node_sample_weight": own.weights.copy(),
            }
        )
    explainer, ours = shap.TreeExplainer({"trees": trees}), shap_values(model, X[:40])
    expected = explainer.shap_values(X[:40], check_additivity=False)
    assert ours.values.shape == expected.shape
    np.testing.assert_allclose(ours.values, expected, atol=1e-9, rtol=0)
    np.testing.assert_allclose(ours.base_values[0], np.squeeze(explainer.expected_value), atol=1e-9, rtol=0)


def test_sums_hold_in_a_tree_thousands_deep():
    X, y = np.arange(3000.0)[:, None], np.arange(3000) % 2
    model = DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() > 2000
    result = shap_values(model, X[::97])
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), model.predict_proba(X[::97]), atol=1e-11)


def test_sums_hold_with_hundreds_of_features_on_a_path():
    X, y = np.eye(400), np.arange(400) % 2
    model = DecisionTreeClassifier(random_state=0).fit(X, y)
    assert model.get_depth() == 200
    result = shap_values(model, X)
    np.testing.assert_allclose(result.base_values + result.values.sum(axis=1), model.predict_proba(X), atol=1e-11)


def test_threads_batches_and_sparseness_change_no_bit():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(700, 6)) * (rng.random((700, 6)) < 0.4)
    y, X[5::9, 1] = X[:, 0] + X[:, 1], np.nan
    model = RandomForestRegressor(4, random_state=0, n_jobs=1).fit(X, y)
    expected = shap_values(model, X).values
    assert np.array_equal(shap_values(model.set_params(n_jobs=3), X).values, expected)
    assert np.array_equal(shap_values(model, X[5:6]).values, expected[5:6])
    assert np.array_equal(shap_values(model, sparse.csr_array(X)).values, expected)


def test_a_tree_without_splits_explains_nothing():
    result = shap_values(DecisionTreeRegressor().fit([[0], [1]], [3, 3]), [[5]])
    assert (result.values.tolist(), result.base_values.tolist()) == ([[0]], [3])


def test_combined_features_are_refused():
    X = np.random.default_rng(0).normal(size=(50, 4))
    with pytest.raises(ValueError, match="n_combined_features=1"):
        shap_values(RandomForestRegressor(2, n_combined_features=3).fit(X, X[:, 0]), X)


def test_results_convert_to_an_explanation():
    pytest.importorskip("shap")
    X, targets = mixed_frame(60)
    result = shap_values(RandomForestClassifier(2, random_state=0).fit(X, targets["label"]), X)
    explanation = result.to_explanation()
    assert np.array_equal(explanation[:, "gaps", "b"].values, result.values[:, 1, 1])
    assert explanation.display_data[:, 2].tolist() == X["few"].tolist()
