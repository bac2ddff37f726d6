"""Each parameter has its documented meaning. Where there is no randomness, scikit-learn is the oracle."""

import numpy as np
import pytest
import sklearn.tree
from numpy.testing import assert_allclose, assert_array_equal
from oracle import rows_by_node, walk
from scipy import stats

import quickwood
from quickwood import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)

CRITERIA = ["gini", "entropy", "squared_error", "poisson", "absolute_error"]


def make_data(criterion="squared_error", n_rows=400, n_outputs=1, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, 4)).astype(np.float32)
    y = np.exp(np.sin(X @ rng.normal(size=(4, n_outputs))) + rng.normal(size=(n_rows, n_outputs)) / 3)
    y = np.digitize(y, [0.7, 1.5]) if criterion in ("gini", "entropy") else y
    return X, y[:, 0] if n_outputs == 1 else y, rng.uniform(0.5, 2, n_rows)


def twin_trees(criterion, **parameters):
    name = "DecisionTreeClassifier" if criterion in ("gini", "entropy") else "DecisionTreeRegressor"
    return [
        getattr(home, name)(criterion=criterion, random_state=0, **parameters) for home in (quickwood, sklearn.tree)
    ]


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize("limit", [{"max_leaf_nodes": 9}, {"min_impurity_decrease": 0.004}, {"ccp_alpha": 0.004}])
def test_limits_on_gain_give_scikit_learns_tree(criterion, n_outputs, limit):
    X, y, weights = make_data(criterion, n_outputs=n_outputs)
    ours, theirs = (tree.fit(X, y, weights) for tree in twin_trees(criterion, min_samples_leaf=12, **limit))
    assert 2 < ours.get_n_leaves() == theirs.get_n_leaves()
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(np.sort(ours.tree_.impurity), np.sort(theirs.tree_.impurity), atol=1e-9)
    assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_the_pruning_path_is_scikit_learns_and_each_alpha_reaches_its_tree(criterion):
    X, y, weights = make_data(criterion)
    trees = twin_trees(criterion, min_samples_leaf=12)
    ours, theirs = (tree.cost_complexity_pruning_path(X, y, weights) for tree in trees)
    assert_allclose(ours.ccp_alphas, theirs.ccp_alphas, atol=1e-12)
    assert_allclose(ours.impurities, theirs.impurities)
    for alpha, impurity in zip(ours.ccp_alphas, ours.impurities, strict=True):
        tree = trees[0].set_params(ccp_alpha=alpha).fit(X, y, weights).tree_
        leaves = tree.children_left < 0
        assert np.average(tree.impurity[leaves], weights=tree.weighted_n_node_samples[leaves]) == pytest.approx(
            impurity
        )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 2: 0.4}])
def test_class_weights_give_scikit_learns_tree(class_weight):
    X, y, weights = make_data("gini")
    ours, theirs = twin_trees("gini", min_samples_leaf=12, class_weight=class_weight)
    assert_allclose(ours.fit(X, y, weights).predict_proba(X), theirs.fit(X, y, weights).predict_proba(X))


def test_balanced_subsample_gives_each_class_the_same_weight_in_every_tree():
    X, y, _ = make_data("gini")
    for tree in RandomForestClassifier(4, class_weight="balanced_subsample").fit(X, y):
        assert_allclose(tree.tree_.value[0, 0], 1 / 3)
        assert tree.tree_.weighted_n_node_samples[0] == pytest.approx(len(y))


@pytest.mark.parametrize("forest", [RandomForestRegressor, ExtraTreesRegressor, RandomForestClassifier])
def test_predictions_are_monotonic_where_constrained(forest):
    X, y, _ = make_data()
    model = forest(8, monotonic_cst=[1, 0, -1, 0], random_state=0).fit(X, y > 1 if "Cl" in forest.__name__ else y)
    predict = getattr(model, "predict_proba", model.predict)
    for feature, direction in ((0, 1), (2, -1)):
        curves = [predict(np.where(np.arange(4) == feature, value, X)) for value in np.linspace(-3, 3, 40)]
        assert (direction * np.diff(np.reshape(curves, (40, len(X), -1))[..., -1], axis=0)).min() >= 0


def test_weights_are_the_chance_of_a_draw():
    weights = np.array([0, 1, 5, 0, 0.2, 3, 1, 0])
    forest = RandomForestRegressor(50, max_samples=200, random_state=0).fit(np.eye(8), np.arange(8), weights)
    counts = np.bincount(np.concatenate(forest.estimators_samples_), minlength=8)
    assert not counts[weights == 0].any()
    assert stats.chisquare(counts[weights > 0], weights[weights > 0] / weights.sum() * counts.sum()).pvalue > 0.001


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("max_samples, share", [(None, 0.632), (0.25, 0.25), (1.0, 1)])
def test_sampling_without_replacement_draws_distinct_rows(weighted, max_samples, share):
    X, y, _ = make_data()
    weights = np.tile([0, 1, 9, 1], 100) if weighted else None
    forest = RandomForestRegressor(30, replace=False, max_samples=max_samples, random_state=0).fit(X, y, weights)
    size = int(share * (300 if weighted else 400))
    assert {(len(rows), len(set(rows))) for rows in forest.estimators_samples_} == {(size, size)}
    counts = np.bincount(np.concatenate(forest.estimators_samples_) % 4, minlength=4)
    assert (counts[0] == 0 and (share >= 0.632 or counts[2] > 1.5 * counts[1])) if weighted else np.ptp(counts) < 200


def test_each_feature_is_drawn_equally_often():
    X, y = np.arange(2)[:, None].repeat(7, axis=1), [0, 1]
    forest = RandomForestClassifier(2100, bootstrap=False, random_state=0).fit(X, y)
    assert stats.chisquare(forest.feature_importances_ * 2100).pvalue > 0.001


@pytest.mark.parametrize("values", [[0, 1, 2, 10], [0, 0.01, 0.1, 10], [0, 10]])
def test_random_thresholds_are_uniform_between_the_extreme_values(values):
    forest = ExtraTreesRegressor(600, max_depth=1, random_state=0).fit(np.c_[values], np.arange(len(values)))
    assert stats.kstest([tree.tree_.threshold[0] for tree in forest], "uniform", (0, 10)).pvalue > 0.001


@pytest.mark.parametrize("random_state", [lambda: 5, lambda: np.random.RandomState(5)])
def test_a_warm_start_equals_one_longer_fit(random_state):
    X, y, _ = make_data()
    whole = RandomForestRegressor(45, oob_score=True, random_state=random_state()).fit(X, y)
    staged = RandomForestRegressor(7, warm_start=True, random_state=random_state()).fit(X, y)
    staged.set_params(n_estimators=45, oob_score=True).fit(X, y)
    assert_array_equal(staged.predict(X), whole.predict(X))
    assert_array_equal(staged.oob_prediction_, whole.oob_prediction_)


def test_a_failed_fit_leaves_the_fitted_model_whole():
    X, y, _ = make_data("gini")
    forest = RandomForestClassifier(5, warm_start=True).fit(X, y)
    before = forest.predict_proba(X)
    with pytest.raises(ValueError, match="same outputs and classes"):
        forest.set_params(n_estimators=9).fit(X, y + 1)
    with pytest.raises(ValueError, match="NaN"):
        forest.set_params(warm_start=False).fit(X[:, :2], y * np.nan)
    assert_array_equal(forest.predict_proba(X), before)


def test_auto_adds_trees_until_the_loss_has_settled():
    X, y, _ = make_data()
    auto = RandomForestRegressor("auto", oob_score=True, random_state=0).fit(X, y)
    fixed, short, long = (
        RandomForestRegressor(n, oob_score=True, random_state=0).fit(X, y) for n in (len(auto), 32, 2000)
    )
    assert_array_equal(auto.oob_prediction_, fixed.oob_prediction_)
    assert len(auto) < 1000
    assert (1 - auto.oob_score_) < 1.03 * (1 - long.oob_score_) < (1 - short.oob_score_)
    assert len(RandomForestClassifier("auto", random_state=0).fit(np.c_[[0, 1] * 99], [0, 1] * 99)) == 64


def test_a_scoring_function_gets_the_out_of_bag_predictions():
    X, y, _ = make_data()
    forest = RandomForestRegressor(40, oob_score=lambda truth, guess: np.abs(truth - guess).max(), random_state=0)
    assert forest.fit(X, y).oob_score_ == np.abs(y - forest.oob_prediction_).max()


def test_changing_the_list_of_trees_changes_the_forest():
    X, y, _ = make_data()
    first, second = (RandomForestRegressor(4, random_state=seed).fit(X, y) for seed in (0, 1))
    each = [tree.predict(X) for tree in [*first, *second]]
    first.estimators_ += second.estimators_
    assert_allclose(first.predict(X), np.mean(each, axis=0))
    del first.estimators_[:5]
    assert_allclose(first.predict(X), np.mean(each[5:], axis=0))
    with pytest.raises(ValueError, match="estimators_ takes"):
        first.estimators_ = [DecisionTreeRegressor().fit(X[:, :2], y)]


def test_combined_features_learn_a_slanted_boundary_whatever_the_scales():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2400, 3))
    y, X = X.sum(axis=1) > 0, X * [1, 1e6, 1e-6]
    plain, combined = (
        RandomForestClassifier(50, n_combined_features=size, max_features=8, random_state=0).fit(X[:400], y[:400])
        for size in (1, 3)
    )
    assert 1 - combined.score(X[400:], y[400:]) < 0.6 * (1 - plain.score(X[400:], y[400:]))
    assert_allclose(combined.feature_importances_, 1 / 3)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_training_rows_reach_the_leaves_that_combinations_put_them_in(splitter):
    X, y, _ = make_data()
    X[::7, 1], X[::31, 2], X[::41, 0] = np.nan, np.inf, -np.inf
    model = DecisionTreeClassifier(n_combined_features=2, splitter=splitter, random_state=0).fit(X, y > 1)
    with np.errstate(invalid="ignore"):
        assert [len(rows) for _, rows in sorted(rows_by_node(model.tree_, X).items())] == list(
            model.tree_.n_node_samples
        )
        assert_array_equal(model.apply(X), walk(model.tree_, X))


def test_verbose_shows_a_progress_bar(capsys):
    RandomForestRegressor(7, verbose=1).fit(*make_data()[:2])
    assert "7/7" in capsys.readouterr().err
    RandomForestRegressor(7).fit(*make_data()[:2])
    assert capsys.readouterr() == ("", "")


def test_the_tree_view_is_read_only():
    tree = DecisionTreeRegressor().fit(*make_data()[:2]).tree_
    with pytest.raises(ValueError, match="read-only"):
        tree.threshold[0] = 1
