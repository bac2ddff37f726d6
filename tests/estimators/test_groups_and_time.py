"""Rows that come in groups, or run in time."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate

import quickwood
from quickwood import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.data.dependence import dependence_of
from quickwood.evaluation import assess
from quickwood.inspection import oob_permutation_importance


def subjects(n_subjects, seed=0):
    """Near copies of each subject, whose own effect no feature explains."""
    random = np.random.default_rng(seed)
    groups = np.arange(n_subjects).repeat(random.integers(1, 10, n_subjects))
    traits, effects = random.normal(size=(n_subjects, 5)), random.normal(size=n_subjects)
    X = traits[groups] + random.normal(size=(len(groups), 5)) / 20
    return X, X[:, 0] + effects[groups] + random.normal(size=len(groups)) / 5, groups


def drifting(n_rows=3000):
    """The level wanders, so that neighbours in time say more than any feature does."""
    random = np.random.default_rng(0)
    X = pd.DataFrame({"step": np.arange(n_rows), "x": random.normal(size=n_rows)})
    return X, (X.x + 2 * np.sin(X.step / 17) + random.normal(size=n_rows) / 5).to_numpy()


def covered(bounds, y):
    return ((bounds[:, 0] <= y) & (y <= bounds[:, 1])).mean()


@pytest.mark.parametrize("replace", [True, False])
def test_trees_draw_whole_groups(replace):
    X, y, groups = subjects(40)
    model = RandomForestRegressor(5, replace=replace, random_state=0).fit(X, y, groups=groups)
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        draws = pd.Series(np.bincount(rows, minlength=len(y))).groupby(groups)
        assert (draws.nunique() == 1).all() and draws.first().sum() == (40 if replace else 25)
        assert tree.tree_.weighted_n_node_samples[0] == len(rows)


def test_out_of_bag_results_speak_of_new_groups():
    (X, y, groups), (new_X, new_y, new_groups) = subjects(1000, seed=2), subjects(1500, seed=1)
    model = RandomForestRegressor(oob_score=True, random_state=0)
    assert model.fit(X, y).oob_score_ > 0.7
    score = assess(model.fit(X, y, groups=groups), X, y).evaluation.scores[0]
    new = assess(model, new_X, new_y, groups=new_groups).evaluation.scores[0]
    assert score.value == pytest.approx(model.oob_score_)
    assert abs(score.value - new.value) < np.hypot(score.margin, new.margin) < 0.1
    assert covered(model.predict_interval(new_X), new_y) == pytest.approx(0.9, abs=0.03)
    rises = oob_permutation_importance(model, X, y).importances_mean
    assert np.abs(rises[1:]).max() < 0.05 * rises[0]
    sets = RandomForestClassifier(oob_score=True, random_state=0).fit(X, y > 0, groups=groups).predict_set(new_X)
    assert sets[np.arange(len(new_y)), (new_y > 0) * 1].mean() == pytest.approx(0.9, abs=0.03)


def test_quantiles_speak_of_new_groups():
    (X, y, groups), (new_X, new_y, _) = subjects(800), subjects(1500, seed=1)
    model = QuantileForestRegressor(random_state=0).fit(X, y, groups=groups)
    assert covered(model.predict(new_X, [0.05, 0.95]), new_y) == pytest.approx(0.9, abs=0.03)
    model.set_params(min_samples_leaf=1).fit(X, y, groups=groups)
    new = covered(model.predict(new_X, [0.05, 0.95]), new_y)
    assert covered(model.oob_quantiles([0.05, 0.95]), y) == pytest.approx(new, abs=0.08)


def test_weights_count_within_groups_and_a_weightless_row_is_no_row():
    X, y, groups = subjects(60)
    weights = np.random.default_rng(0).integers(0, 4, len(y)) * (groups != 7)
    weights[np.unique(groups, return_index=True)[1][8:]] = 2  # so that the groups come in the same order
    model, kept = RandomForestRegressor(40, oob_score=True, random_state=0), weights > 0
    whole = model.fit(X, y, weights, groups=groups).predict(X), model.oob_score_
    assert model[0].tree_.weighted_n_node_samples[0] == weights[model.estimators_samples_[0]].sum()
    model.fit(X[kept], y[kept], weights[kept], groups=groups[kept])
    assert np.array_equal(model.predict(X), whole[0]) and model.oob_score_ == pytest.approx(whole[1])


def test_one_huge_group_does_not_decide_the_score():
    X, y, groups = subjects(400)
    model = RandomForestRegressor(60, oob_score=True, random_state=0)
    expected = model.fit(X, y, groups=groups).oob_score_
    rows = np.append(np.arange(len(y)), np.zeros(20_000, int))
    model.fit(X[rows], np.where(groups[rows] == 0, 4, y[rows]), groups=groups[rows])
    assert model.oob_score_ == pytest.approx(expected, abs=0.25) and not np.isnan(model.oob_prediction_).any()


@pytest.mark.parametrize("library", [pd, pl])
def test_a_named_column_of_groups_is_no_feature_and_is_not_saved(library, tmp_path):
    X, y, groups = subjects(50)
    frame = library.DataFrame({"who": [f"secret{99 - group}" for group in groups], "a": X[:, 0], "b": X[:, 1]})
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(frame, y, groups="who")
    model.save(tmp_path / "model.qw")
    loaded, by_array = quickwood.load(tmp_path / "model.qw"), sklearn.clone(model).fit(X[:, :2], y, groups=groups)
    assert list(loaded.feature_names_in_) == ["a", "b"] and b"secret" not in (tmp_path / "model.qw").read_bytes()
    assert np.array_equal(loaded.predict_interval(frame), by_array.predict_interval(X[:, :2]))
    assert np.array_equal(loaded.estimators_samples_[3], by_array.estimators_samples_[3])


def test_routed_groups_reach_the_forest_only_if_it_asks():
    X, y, groups = subjects(150)
    with sklearn.config_context(enable_metadata_routing=True):
        plain = RandomForestRegressor(40, oob_score=True, random_state=0)
        scores = [
            cross_validate(model, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True)
            for model in (plain, sklearn.clone(plain).set_fit_request(groups=True))
        ]
    assert scores[0]["estimator"][0].oob_score_ > 0.7 > scores[1]["estimator"][0].oob_score_


def test_a_warm_start_keeps_to_its_groups():
    X, y, groups = subjects(50)
    model = RandomForestRegressor(30, oob_score=True, warm_start=True, random_state=0).fit(X, y, groups=groups)
    for other in (None, groups // 2):
        with pytest.raises(ValueError, match="same groups"):
            model.set_params(n_estimators=40).fit(X, y, groups=other)
    assert model.fit(X, y, groups=groups).oob_score_ == sklearn.clone(model).fit(X, y, groups=groups).oob_score_


def test_with_time_the_score_and_the_intervals_hold_for_later_rows():
    X, y = drifting()
    shuffled = np.random.default_rng(0).permutation(2400)
    model = RandomForestRegressor(oob_score=True, random_state=0).fit(X.iloc[shuffled], y[shuffled], time="step")
    assert r2_score(y[shuffled], model.oob_prediction_) > 0.6 > 0.3 > model.oob_score_
    assert covered(model.predict_interval(X[2400:]), y[2400:]) > 0.8
    untold = sklearn.clone(model).fit(X.iloc[shuffled], y[shuffled])
    assert np.array_equal(model.predict(X), untold.predict(X))
    assert covered(untold.predict_interval(X[2400:]), y[2400:]) < 0.7


def test_with_time_quantiles_hold_for_later_rows():
    X, y = drifting()
    model = QuantileForestRegressor(random_state=0).fit(X[:2400], y[:2400], time="step")
    assert covered(model.predict(X[2400:], [0.05, 0.95]), y[2400:]) > 0.8


@pytest.mark.parametrize("n_times", [2, 3, 40, 5000])
def test_the_later_rows_are_about_a_quarter_and_equal_times_stay_together(n_times):
    times = np.random.default_rng(0).integers(n_times, size=1000)
    is_later = dependence_of(None, times, 1000).is_later(None)
    assert times[is_later].min() > times[~is_later].max()
    assert is_later.mean() == pytest.approx(max(0.25, 1 / n_times), abs=0.04)


@pytest.mark.parametrize("times", [[0] + [1] * 999, [0] * 999 + [1]])
def test_two_times_are_enough_however_uneven(times):
    assert np.array_equal(dependence_of(None, times, 1000).is_later(None), times)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"groups": [1, 2]}, "one value for each of the 20 rows"),
        ({"time": np.zeros((20, 2))}, "one value for each of the 20 rows"),
        ({"groups": ["a", None] * 10}, "missing in 10 of the rows, first in row 1"),
        ({"time": pd.Series(pd.to_datetime(["2020", None] * 10))}, "time is missing in 10"),
        ({"groups": ["a"] * 20}, "only one group"),
        ({"groups": [0, 1] * 10, "sample_weight": [0, 1] * 10}, "only one group among the rows that have weight"),
        ({"time": [5] * 20}, "only one value"),
        ({"time": ["May", "June"] * 10}, "dates or numbers"),
        ({"groups": "who"}, "no such column"),
    ],
)
def test_bad_groups_and_times_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor().fit(pd.DataFrame({"a": range(20)}), range(20), **arguments)
