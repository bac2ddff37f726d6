"""Conformal intervals and sets."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.stats import gmean
from sklearn.exceptions import NotFittedError

import quickwood
from quickwood import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.fitted.calibration import spread_floor


def noisy(n_rows, seed=0):
    """The noise grows with the second column."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 3 * X[:, 0] + (0.05 + X[:, 1] ** 2) * rng.normal(size=n_rows)


def imbalanced(n_rows, seed=0):
    X, y = noisy(n_rows, seed)
    return X, np.array(["common", "less", "rare"])[np.digitize(y, [2, 3])]


def regressor(**parameters):
    return RandomForestRegressor(**{"n_estimators": 40, "oob_score": True, "random_state": 0} | parameters)


def classifier(**parameters):
    return RandomForestClassifier(**{"n_estimators": 40, "oob_score": True, "random_state": 0} | parameters)


def covers(bounds, y):
    return (bounds[..., 0] <= y) & (y <= bounds[..., 1])


def holds(model, sets, y):
    return sets[np.arange(len(y)), np.searchsorted(model.classes_, y)]


TASKS = [(regressor, noisy, "predict_interval"), (classifier, imbalanced, "predict_set")]
for_both_tasks = pytest.mark.parametrize(("new_model", "data", "method"), TASKS)


@pytest.mark.parametrize("weights", [None, np.arange(300) % 3 > 0])
def test_intervals_equal_a_direct_computation(weights):
    (X, y), (queries, _) = noisy(300), noisy(50, 1)
    model = regressor(n_estimators=60).fit(X, y, weights)
    votes = np.array([tree.predict(X) for tree in model.estimators_])
    for own, drawn in zip(votes, model.estimators_samples_, strict=True):
        own[drawn] = np.nan
    kept = slice(None) if weights is None else weights > 0
    spreads = np.nanstd(votes[:, kept], axis=0, ddof=1)
    errors = np.abs(y[kept] - np.nanmean(votes[:, kept], axis=0))
    floor = min(
        np.median(spreads) * 2.0 ** np.arange(-2, 3),
        key=lambda floor: np.sort(errors / (spreads + floor))[len(errors) * 9 // 10] * gmean(spreads + floor),
    )
    errors = np.sort(errors / (spreads + floor))
    spreads = np.std([tree.predict(queries) for tree in model.estimators_], axis=0, ddof=1)
    reach = errors[math.ceil(0.75 * (len(errors) + 1)) - 1] * (spreads + floor)
    expected = model.predict(queries)[:, None] + np.outer(reach, [-1, 1])
    np.testing.assert_allclose(model.predict_interval(queries, 0.75), expected)


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("per_class", [False, True])
def test_sets_equal_a_direct_computation(voting, per_class):
    (X, y), (queries, _), weights = imbalanced(600), imbalanced(300, 1), np.arange(600) % 4 > 0
    model = classifier(voting=voting, min_samples_leaf=4).fit(X, y, weights)
    true_shares, shares = holds(model, model.oob_decision_function_, y), model.predict_proba(queries)
    expected = model.predict(queries)[:, None] == model.classes_
    for number, label in enumerate(model.classes_):
        own = np.sort(true_shares[weights & ((y == label) | (not per_class))])
        expected[:, number] |= shares[:, number] >= own[(len(own) + 1) // 8 - 1]
    np.testing.assert_array_equal(model.predict_set(queries, 0.875, per_class=per_class), expected)
    assert expected.sum(axis=1).max() > 1


@pytest.mark.parametrize("kind", [RandomForestRegressor, ExtraTreesRegressor])
def test_intervals_cover_new_rows_and_follow_the_noise(kind):
    model, (X, y) = kind(bootstrap=True, oob_score=True, random_state=0).fit(*noisy(4000)), noisy(8000, 1)
    for coverage in (0.8, 0.9, 0.95):
        assert covers(model.predict_interval(X, coverage), y).mean() == pytest.approx(coverage, abs=0.02)
    widths = np.ptp(model.predict_interval(X), axis=1)
    assert widths[X[:, 1] > 0.8].mean() > 2.5 * widths[X[:, 1] < 0.2].mean()


def test_a_spread_that_says_nothing_about_the_error_is_nearly_ignored():
    rng = np.random.default_rng(0)
    spreads, noise = rng.lognormal(size=5000), np.abs(rng.normal(size=5000))
    assert spread_floor(noise, spreads, None, 1) == 4 * np.median(spreads)
    assert spread_floor(noise * spreads, spreads, None, 1) == np.median(spreads) / 4


def test_per_class_sets_cover_the_rare_class():
    model, (X, y) = classifier(n_estimators=100).fit(*imbalanced(5000)), imbalanced(8000, 1)
    overall, each = (holds(model, model.predict_set(X, per_class=per_class), y) for per_class in (False, True))
    assert overall.mean() == pytest.approx(0.9, abs=0.02)
    assert overall[y == "rare"].mean() < 0.7
    assert min(each[y == label].mean() for label in model.classes_) > 0.86


def test_a_class_of_no_class_weight_still_counts_as_an_error():
    model, (X, y) = classifier(class_weight={"less": 0}).fit(*imbalanced(1000)), imbalanced(2000, 1)
    assert holds(model, model.predict_set(X), y).mean() > 0.88


@pytest.mark.parametrize("scale", [2.0**-900, 2.0**-40, 2.0**450])
def test_intervals_scale_with_the_target(scale):
    X, y = noisy(200)
    plain, scaled = regressor().fit(X, y), regressor().fit(X, y * scale)
    np.testing.assert_allclose(scaled.predict_interval(X) / scale, plain.predict_interval(X), rtol=1e-12)
    assert scaled.oob_score_ == pytest.approx(plain.oob_score_)


def test_intervals_ignore_an_offset():
    (X, y), (queries, _) = noisy(1000), noisy(1000, 1)
    plain, shifted = (regressor().fit(X, y + offset).predict_interval(queries) - offset for offset in (0, 1e12))
    assert np.ptp(shifted, axis=1).mean() == pytest.approx(np.ptp(plain, axis=1).mean(), rel=0.03)


def test_one_wild_target_does_not_widen_the_other_intervals():
    (X, y), (queries, _) = noisy(1000), noisy(1000, 1)
    plain = regressor().fit(X, y).predict_interval(queries)
    y[0] = -1e8
    wild = regressor().fit(X, y).predict_interval(queries)
    assert np.median(np.ptp(wild, axis=1)) < 1.2 * np.median(np.ptp(plain, axis=1))


def test_trees_that_agree_give_a_width_unless_they_are_always_right():
    X, y = noisy(1000)
    constant = regressor().fit(X, np.full(1000, 0.1))
    bounds = constant.predict_interval(X)
    assert covers(bounds, 0.1).all() and covers(bounds, constant.predict(X)).all()
    assert np.ptp(bounds) < 1e-15
    widths = np.ptp(regressor().fit(X, np.maximum(y, 2)).predict_interval(X), axis=1)
    assert np.isfinite(widths).all() and widths.min() > 0


def test_each_output_has_its_own_interval_and_set():
    (X, y), (queries, truth) = noisy(2000), noisy(3000, 1)
    model = regressor().fit(X, np.column_stack([y, 1e-200 * y**2]))
    bounds = model.predict_interval(queries)
    assert bounds.shape == (3000, 2, 2)
    np.testing.assert_allclose(covers(bounds, np.column_stack([truth, 1e-200 * truth**2])).mean(axis=0), 0.9, atol=0.03)
    model = classifier().fit(X, y[:, None] > [1, 2.5])
    for sets, limit in zip(model.predict_set(queries, 0.95, per_class=True), [1, 2.5], strict=True):
        assert 0.92 < sets[truth > limit, 1].mean() < 0.99


@for_both_tasks
def test_the_same_bits_however_the_forest_was_grown_or_kept(new_model, data, method, tmp_path):
    X, y = data(400)
    model = new_model(n_jobs=1).fit(X, y)
    expected = getattr(model, method)(X)
    model.save(tmp_path / "model")
    warm = new_model(n_estimators=25, warm_start=True).fit(X, y).set_params(n_estimators=40).fit(X, y)
    copies = [quickwood.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))]
    for other in (*copies, warm, new_model(n_jobs=3).fit(X, y)):
        np.testing.assert_array_equal(getattr(other, method)(X), expected)
    np.testing.assert_array_equal(getattr(model, method)(X[7:8]), expected[7:8])
    np.testing.assert_array_equal(getattr(model, method)(sparse.csr_array(X)), expected)


@for_both_tasks
def test_a_damaged_calibration_is_refused(new_model, data, method):
    model = new_model().fit(*data(50))
    state = model.__getstate__()
    (part,) = state["quickwood_fitted"]["parts"].values()
    scores = [own for own in part.values() if isinstance(own, dict)]
    arrays = [(own, name) for own in (part, *scores) for name in own if getattr(own[name], "size", 0)]
    assert len(arrays) >= 3
    for own, name in arrays:
        array = own[name]
        for own[name] in (array[1:], array[None], array * np.nan, None):
            with pytest.raises(ValueError, match="Cannot unpickle"):
                type(model)().__setstate__(state)
        own[name] = array
    type(model)().__setstate__(state)


def test_auto_size_is_calibrated_like_a_fit_of_that_size():
    X, y = noisy(300)
    model = regressor(n_estimators="auto").fit(X, y)
    fixed = regressor(n_estimators=len(model)).fit(X, y)
    np.testing.assert_array_equal(model.predict_interval(X), fixed.predict_interval(X))


def test_intervals_take_categories_and_missing_values():
    X, y = noisy(3000)
    frame = pd.DataFrame(
        {"level": (X[:, 0] * 8).astype(int).astype(str), "gaps": np.where(X[:, 2] < 0.2, np.nan, X[:, 1])}
    )
    bounds = regressor(n_estimators=200).fit(frame[:1500], y[:1500]).predict_interval(frame[1500:][["gaps", "level"]])
    assert covers(bounds, y[1500:]).mean() == pytest.approx(0.9, abs=0.03)


@for_both_tasks
def test_calibration_never_outlives_its_trees(new_model, data, method):
    X, y = data(200)
    with pytest.raises(NotFittedError):
        getattr(new_model(), method)(X)
    changes = [
        lambda model: model.estimators_.pop(),
        lambda model: setattr(model, "estimators_", model.estimators_[:30]),
        lambda model: model.set_params(oob_score=False).fit(X, y),
        lambda model: model.set_params(oob_score=False, warm_start=True, n_estimators=50).fit(X, y),
    ]
    for change in changes:
        change(model := new_model().fit(X, y))
        with pytest.raises(ValueError, match="oob_score=True"):
            getattr(model, method)(X)


@pytest.mark.filterwarnings("ignore:Warm-start fitting without", "ignore:Some inputs do not have OOB")
@pytest.mark.parametrize(
    ("task", "parameters"),
    [
        (0, {"monotonic_cst": [1, -1, 0]}),
        (0, {"criterion": "absolute_error", "ccp_alpha": 0.01}),
        (1, {"class_weight": {"rare": 5}, "replace": False}),
    ],
)
def test_the_remaining_trees_can_be_calibrated_again(task, parameters):
    new_model, data, method = TASKS[task]
    X, y = data(200)
    model = new_model(n_estimators=60, **parameters).fit(X, y)
    del model.estimators_[40:]
    model.set_params(warm_start=True, n_estimators=len(model)).fit(X, y)
    np.testing.assert_array_equal(getattr(model, method)(X), getattr(new_model(**parameters).fit(X, y), method)(X))


def test_a_change_of_voting_needs_a_new_calibration():
    X, y = imbalanced(300)
    model = classifier(min_samples_leaf=9).fit(X, y).set_params(voting="hard")
    with pytest.raises(ValueError, match="voting"):
        model.predict_set(X)
    with pytest.warns(UserWarning, match="does not fit new trees"):
        model.set_params(warm_start=True).fit(X, y)
    fresh = classifier(min_samples_leaf=9, voting="hard").fit(X, y)
    np.testing.assert_array_equal(model.predict_set(X), fresh.predict_set(X))


@for_both_tasks
def test_a_warm_start_on_shuffled_rows_is_refused_and_loses_nothing(new_model, data, method):
    X, y = data(200)
    model = new_model(warm_start=True).fit(X, y)
    expected = getattr(model, method)(X)
    with pytest.raises(ValueError, match="one training set"):
        model.set_params(n_estimators=50).fit(X[::-1], y[::-1])
    np.testing.assert_array_equal(getattr(model, method)(X), expected)


@for_both_tasks
def test_too_few_rows_and_bad_coverages_are_refused(new_model, data, method):
    X, y = data(9)
    predict = getattr(new_model().fit(X, y), method)
    assert len(predict(X, 0.9)) == len(predict(X, np.float32(0.9))) == 9
    with pytest.raises(ValueError, match=r"at least 19 rows .* had 9\."):
        predict(X, 0.95)
    for coverage in (0, 1, 90, -0.1, np.nan, True, "0.9", None, [0.9]):
        with pytest.raises(ValueError, match="coverage must be"):
            predict(X, coverage)


def test_a_class_that_is_too_small_is_named():
    X, y = imbalanced(300)
    y[0] = "lone"
    with pytest.raises(ValueError, match=r"9 rows of class 'lone' .* had 1\."):
        classifier().fit(X, y).predict_set(X, per_class=True)


def test_one_tree_has_no_spread_to_calibrate():
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = regressor(n_estimators=1).fit(*noisy(100))
    with pytest.raises(ValueError, match="more rows or trees"):
        model.predict_interval(noisy(5)[0])


@pytest.mark.parametrize("usual", [0, 7.5])
@pytest.mark.parametrize("coverage", [0.8, 0.9])
def test_rows_on_which_trees_disagree_have_their_own_coverage(usual, coverage):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12_000, 4))
    y = usual + np.where(X[:, 1] > 1.4, rng.lognormal(3 + X[:, 0], 1), 0)
    low, high = regressor().fit(X[:6000], y[:6000]).predict_interval(X[6000:], coverage).T
    is_covered, is_usual = (low <= y[6000:]) & (y[6000:] <= high), y[6000:] == usual
    assert is_covered[~is_usual].mean() == pytest.approx(coverage, abs=0.06)
    assert (low == high)[is_usual].mean() > 0.95
