"""What weights mean for a tree's draws, and for every out-of-bag result."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics
from sklearn.base import clone

from quickwood import (
    DecisionTreeRegressor,
    ExtraTreesRegressor,
    QuantileForestRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
    inspection,
)
from quickwood.evaluation import assess


def rare_class(n_rows, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.06).astype(int)
    return rng.normal(size=(n_rows, 5)) + 0.8 * y[:, None], y


def line(n_rows=600):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 3))
    return X, X[:, 0] + rng.normal(size=n_rows) * 0.1


def out_of_bag_shares(model, n_rows):
    return 1 - sum(np.bincount(rows, minlength=n_rows) > 0 for rows in model.estimators_samples_) / len(model)


@pytest.mark.parametrize(
    "options", [{}, {"replace": False}, {"max_samples": 0.5}, {"max_samples": 60, "replace": False}]
)
@pytest.mark.parametrize("spread", [0.3, 2, 12])
def test_every_row_is_out_of_bag_for_a_third_of_the_trees_or_more(options, spread):
    (X, y), weights = line(150), np.random.default_rng(1).lognormal(0, spread, 150)
    model = RandomForestRegressor(1000, max_depth=1, random_state=0, **options).fit(X, y, weights * 900 / weights.sum())
    assert out_of_bag_shares(model, 150).min() > 0.3


@pytest.mark.parametrize("replace", [True, False])
def test_trees_still_give_rows_their_weights(replace):
    y, weights = np.tile([0.0, 0, 0, 1], 100), np.tile([1, 1, 1, 9], 100)
    model = RandomForestRegressor(replace=replace, random_state=0).fit(np.zeros((400, 1)), y, weights)
    assert model.predict([[0.0]]) == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("replace", [True, False])
def test_balanced_classes_are_scored_honestly_and_still_found(replace):
    (X, y), (new_X, new_y) = rare_class(3000), rare_class(9000, 1)
    model = RandomForestClassifier(class_weight="balanced", oob_score="roc_auc", replace=replace, random_state=0)
    model.fit(X, y)
    assert model.oob_score_ == pytest.approx(metrics.roc_auc_score(new_y, model.predict_proba(new_X)[:, 1]), abs=0.04)
    assert inspection.oob_permutation_importance(model, X, y).class_importances[:, 1].min() > 0.01
    plain = RandomForestClassifier(replace=replace, random_state=0).fit(X, y)
    assert model.predict(new_X)[new_y == 1].mean() > plain.predict(new_X)[new_y == 1].mean() + 0.08 * replace


MODELS = [
    RandomForestRegressor("auto", oob_score=True, max_samples=0.7, min_samples_leaf=0.004),
    RandomForestRegressor(40, oob_score=True, replace=False),
    QuantileForestRegressor(40),
    ExtraTreesRegressor(5),
    DecisionTreeRegressor(),
]


def results(model, X, y):
    found = [model.predict(line(50)[0] + 0.01)]
    if isinstance(model, QuantileForestRegressor):
        found.append(model.predict(X[-9:], [0.1, 0.8]))
    if getattr(model, "oob_score", False):
        found += [model.oob_score_, model.predict_interval(X[-9:]), assess(model, X, y).evaluation.scores[0].value]
        for tool in (inspection.oob_permutation_importance, inspection.unbiased_importance):
            found.append(tool(model, X, y).importances_mean)
        found += [inspection.oob_curve(model, X, y).errors, inspection.strength_and_correlation(model, X, y).bound]
    return found


@pytest.mark.parametrize("weight", [0.1, 7])
@pytest.mark.parametrize("n_weightless", [0, 200])
@pytest.mark.parametrize("model", MODELS)
def test_equal_weights_are_none_and_a_row_without_weight_is_not_there(model, weight, n_weightless):
    (X, y), weights, model = line(), np.full(600, weight), clone(model).set_params(random_state=0)
    X[:n_weightless], y[:n_weightless], weights[:n_weightless] = 1e9 * X[:n_weightless], -999, 0
    rest = X[n_weightless:], y[n_weightless:]
    for found, expected in zip(
        results(clone(model).fit(X, y, weights), X, y), results(model.fit(*rest), *rest), strict=True
    ):
        assert_allclose(found, expected, rtol=1e-9)


def two_populations(n_rows, share, seed):
    """The second is noisy, and follows another feature."""
    rng = np.random.default_rng(seed)
    X, is_second = rng.random((n_rows, 3)), rng.random(n_rows) < share
    X[:, 2] = is_second
    return X, np.where(is_second, 9 * X[:, 1] + 2 * rng.normal(size=n_rows), 4 * X[:, 0] + 2.5), is_second


def test_results_describe_the_population_that_the_weights_do():
    (X, y, is_second), (new_X, new_y, _) = two_populations(5000, 0.1, 0), two_populations(5000, 0.5, 1)
    weights = np.where(is_second, 9.0, 1)
    model = RandomForestRegressor(oob_score=True, random_state=0).fit(X, y, weights)
    assert model.oob_score_ == pytest.approx(metrics.r2_score(y, model.oob_prediction_, sample_weight=weights))
    assert model.oob_score_ == pytest.approx(model.score(new_X, new_y), abs=0.05)
    assert assess(model, X, y).evaluation.scores[0].value == pytest.approx(model.oob_score_)
    low, high = model.predict_interval(new_X).T
    assert ((low <= new_y) & (new_y <= high)).mean() == pytest.approx(0.9, abs=0.03)
    twin = RandomForestRegressor(random_state=0).fit(new_X, new_y)
    for tool in (inspection.unbiased_importance, inspection.oob_permutation_importance):
        assert_allclose(tool(model, X, y).importances_mean[:2], tool(twin, new_X, new_y).importances_mean[:2], rtol=0.4)


def test_sets_cover_the_population_that_the_weights_describe():
    (X, y, is_second), (new_X, new_y, _) = two_populations(5000, 0.1, 0), two_populations(5000, 0.5, 1)
    model = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y > 4.5, np.where(is_second, 9, 1))
    assert model.predict_set(new_X, 0.95)[np.arange(5000), 1 * (new_y > 4.5)].mean() == pytest.approx(0.95, abs=0.015)


def test_class_weight_does_not_weigh_the_score():
    X, y = rare_class(800)
    model = RandomForestClassifier(oob_score=True, class_weight={0: 1, 1: 30}, random_state=0).fit(X, y)
    assert model.oob_score_ == (model.oob_decision_function_.argmax(axis=1) == y).mean()


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    ("scoring", "expected"),
    [
        ("roc_auc", metrics.roc_auc_score),
        (metrics.roc_auc_score, metrics.roc_auc_score),
        (metrics.log_loss, metrics.log_loss),
        (partial(metrics.average_precision_score, average="macro"), metrics.average_precision_score),
        (metrics.get_scorer("neg_log_loss"), lambda *given, **weights: -metrics.log_loss(*given, **weights)),
        (metrics.make_scorer(metrics.f1_score, pos_label="yes"), lambda y, p, **w: metrics.f1_score(y, p > 0.5, **w)),
        (lambda truth, guess: (truth != guess).mean(), lambda y, p, **w: metrics.zero_one_loss(y, p > 0.5, **w)),
    ],
)
def test_oob_score_takes_names_scorers_and_metrics(scoring, expected, is_weighted):
    (X, y), weights = rare_class(500), np.arange(500) % 4 if is_weighted else None
    model = RandomForestClassifier(oob_score=scoring, random_state=0).fit(X, np.array(["no", "yes"])[y], weights)
    assert model.oob_score_ == pytest.approx(expected(y, model.oob_decision_function_[:, 1], sample_weight=weights))


def test_a_regressor_takes_a_scorers_name_and_an_unknown_one_is_refused():
    X, y = line()
    model = RandomForestRegressor(40, oob_score="neg_mean_absolute_error", random_state=0).fit(X, y)
    assert_array_equal(model.oob_score_, -metrics.mean_absolute_error(y, model.oob_prediction_))
    with pytest.raises(ValueError, match=r"a scorer's name. Got 'auc'"):
        model.set_params(oob_score="auc").fit(X, y)
