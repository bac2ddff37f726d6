"""What a tree may draw: rows by class, and features by weight or by set."""

import numpy as np
import pandas as pd
import pytest
from oracle import check_tree
from scipy import sparse

from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.convert import to_sklearn

random = np.random.default_rng(0)
X = pd.DataFrame(random.normal(size=(600, 5)).astype(np.float32), columns=list("abcde"))
y = (X.a * X.b + X.c * X.d + X.e).to_numpy()
labels = np.where(y > np.quantile(y, 0.9), "yes", "no")


@pytest.mark.parametrize(
    ("max_samples", "replace", "expected"),
    [
        ("balanced", True, [60, 60]),
        ("balanced", False, [37, 37]),
        ({"yes": 400, "no": 100}, True, [100, 400]),
        ({"no": 0.1}, True, [54, 60]),
        ({"yes": 30, "no": 0.5}, False, [270, 30]),
    ],
)
def test_each_class_gets_its_draws_and_every_row_is_out_of_bag(max_samples, replace, expected):
    model = RandomForestClassifier(max_samples=max_samples, replace=replace, oob_score=True, random_state=0)
    for tree, rows in zip(model.fit(X, labels), model.estimators_samples_, strict=True):
        assert np.unique(labels[rows], return_counts=True)[1].tolist() == expected
        assert np.allclose(tree.tree_.value[0, 0], np.divide(expected, sum(expected)))
    assert not np.isnan(model.oob_decision_function_).any()
    assert np.array_equal(to_sklearn(model).predict(X), model.predict(X))


def test_groups_of_one_class_are_drawn_by_class():
    groups = np.argsort(np.argsort(labels, kind="stable")) // 10
    model = RandomForestClassifier(5, max_samples="balanced", random_state=0).fit(X, labels, groups=groups)
    assert np.unique(labels[model.estimators_samples_[0]], return_counts=True)[1].tolist() == [60, 60]
    with pytest.raises(ValueError, match="a group has rows of several"):
        model.fit(X, labels, groups=np.arange(600) // 10)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(X.where(X > 1.2, 0))])
@pytest.mark.parametrize("weights", [[4, 2, 1, 1, 0], [1e6, 1e6, 1, 1, 1]])
def test_a_feature_is_tried_as_often_as_its_weight_says(weights, form):
    model = RandomForestRegressor(2000, max_depth=1, max_features=1, feature_weights=weights, random_state=0)
    roots = [tree.tree_.feature[0] for tree in model.fit(form(X), y)]
    assert np.bincount(roots, minlength=5) / 2000 == pytest.approx(np.divide(weights, sum(weights)), abs=0.03)


def test_a_feature_of_no_weight_is_never_used():
    shares = RandomForestRegressor(10, feature_weights={"e": 0}).fit(X, y).feature_importances_
    assert shares[4] == 0 < shares[:4].min()


@pytest.mark.parametrize("sets", [[[0, 1], [2, 3]], [[0, 4], [1, 4], [2]], [[4]]])
@pytest.mark.parametrize("options", [{}, {"max_leaf_nodes": 500}, {"min_samples_leaf": 3}])
def test_splits_are_the_best_that_keep_to_one_set(sets, options):
    rows = X.to_numpy()[:70]
    check_tree(DecisionTreeRegressor(interaction_cst=sets, **options).fit(rows, y[:70]), rows, y[:70])
    check_tree(DecisionTreeClassifier(interaction_cst=sets, **options).fit(rows, y[:70] > 0), rows, y[:70] > 0)


@pytest.mark.parametrize("form", [np.asarray, lambda X: sparse.csr_array(X.where(X > 1.2, 0))])
@pytest.mark.parametrize(("preset", "most"), [("no_interactions", 1), ("pairwise", 2)])
def test_presets_limit_the_features_on_a_path(preset, most, form):
    tree = DecisionTreeRegressor(interaction_cst=preset, max_features=2, random_state=0).fit(form(X), y)
    features = tree.tree_.feature
    assert max(len(set(features[path]) - {-2}) for path in tree.decision_path(form(X)).toarray() > 0) == most


def test_names_mean_the_same_as_positions():
    by_name = {"monotonic_cst": {"e": 1}, "feature_weights": pd.Series({"b": 3}), "interaction_cst": [["b", "a"]]}
    by_place = {"monotonic_cst": [0, 0, 0, 0, 1], "feature_weights": [1, 3, 1, 1, 1], "interaction_cst": [[0, 1]]}
    first, second = (
        RandomForestRegressor(5, max_features=2, random_state=0, **own).fit(X, y) for own in (by_name, by_place)
    )
    assert np.array_equal(first.predict(X), second.predict(X))
    assert to_sklearn(first).monotonic_cst.tolist() == by_place["monotonic_cst"]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_samples": {"maybe": 3}}, "class 'maybe', which y does not have"),
        ({"max_samples": {"yes": 0}}, "a dict of those for each class"),
        ({"max_samples": {"yes": 61}, "replace": False}, "61 of one class"),
        ({"feature_weights": {"f": 1}}, "feature_weights is wrong: X has no feature 'f'"),
        ({"feature_weights": [0] * 5}, "some feature a weight above 0"),
        ({"feature_weights": {"a": "big"}}, "a number for each feature"),
        ({"monotonic_cst": {"f": 1}}, "has no feature 'f'"),
        ({"interaction_cst": ["a", "b"]}, "a list of lists"),
        ({"interaction_cst": [[0, 5]]}, "has no feature 5"),
        ({"interaction_cst": "pairwise", "n_combined_features": 2}, "sums of features"),
    ],
)
def test_bad_requests_are_named(parameters, message):
    with pytest.raises(ValueError, match=message):
        RandomForestClassifier(**parameters).fit(X, labels)


def test_a_regressor_has_no_classes_to_draw_by():
    with pytest.raises(ValueError, match="needs a classifier"):
        RandomForestRegressor(max_samples="balanced").fit(X, y)
