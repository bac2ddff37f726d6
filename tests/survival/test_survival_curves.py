"""Curves and scores, against the textbook formulas, against scikit-survival, and against known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from survival_data import naive_concordance, naive_curves, rows_of, simulate

from quickwood.survival import RandomSurvivalForest, brier_scores, concordance_index

pytestmark = pytest.mark.kernels
CASES = {
    "censored": {},
    "ties": {"step": 0.25},
    "delayed": {"delayed": True},
    "causes": {"n_causes": 2},
    "all": {"step": 0.125, "delayed": True, "n_causes": 2},
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("bootstrap", [True, False])
def test_curves_are_the_means_of_the_leaves_own(case, bootstrap):
    X, y, rates = simulate(300, **CASES[case])
    weights, n_causes = np.random.default_rng(0).integers(4, size=len(X)) * 0.7, rates.shape[1]
    model = RandomSurvivalForest(4, min_samples_leaf=4, bootstrap=bootstrap, random_state=0).fit(X, y, weights)
    times, leaves, each = model.unique_times_, model.apply(X), []
    assert_array_equal(times, np.unique(y["time"][weights > 0]))
    for tree, sample in zip(leaves.T, model.estimators_samples_, strict=True):
        drawn = np.bincount(sample, minlength=len(X)) if bootstrap else weights
        each.append([naive_curves(y, drawn * (tree == leaf), times, n_causes) for leaf in tree[:30]])
    hazard, alive, lost = (np.mean([[row[kind] for row in tree] for tree in each], axis=0) for kind in range(3))
    X = X[:30]
    assert_allclose(model.predict_cumulative_hazard_function(X, True), hazard, atol=1e-12)
    assert_allclose(model.predict_survival_function(X, True), alive, atol=1e-12)
    assert_allclose(model.predict_cumulative_incidence(X), lost, atol=1e-12)
    assert_allclose(model.predict(X), (hazard if n_causes == 1 else lost)[..., model.is_event_time_].sum(axis=-1))
    medians = [np.append(times[own <= 0.5 + 1e-12], np.inf)[0] for own in alive]
    assert_array_equal(model.predict_median_time(X), medians)
    widths = np.diff(np.minimum([0, *times, np.inf], 1.3))
    assert_allclose(model.predict_restricted_mean(X, 1.3), np.insert(alive, 0, 1, axis=1) @ widths)


def test_curves_at_any_times_and_as_functions():
    X, y, _ = simulate(200)
    model, times = RandomSurvivalForest(5, random_state=0).fit(X, y), [0.7, 0, 1e9, y["time"][3], 0.7]
    for method, start in (model.predict_survival_function, 1), (model.predict_cumulative_hazard_function, 0):
        whole, curves = np.insert(method(X, True), 0, start, axis=1), method(X)
        expected = whole[:, np.searchsorted(model.unique_times_, times, "right")]
        assert_allclose(method(X, times=times), expected, atol=1e-14)
        assert_array_equal([curve(times) for curve in curves], expected)
        assert curves[2](0.7) == expected[2, 0] and curves[2].domain == (0, y["time"].max())


def test_medians_among_very_many_times():
    X, y, _ = simulate(30_000)
    model = RandomSurvivalForest(3, random_state=0).fit(X, y)
    is_past = model.predict_survival_function(X[:40], True) <= 0.5 + 1e-12
    expected = np.where(is_past[:, -1], model.unique_times_[is_past.argmax(axis=1)], np.inf)
    assert_array_equal(model.predict_median_time(X[:40]), expected)
    y["event"][y["time"] > 0.01] = 0
    assert np.isinf(model.fit(X, y).predict_median_time(X[:40])).all()


@pytest.mark.parametrize("case", CASES)
def test_known_curves_are_recovered(case):
    options, times = CASES[case], np.array([0.25, 0.5, 1, 1.5])
    (X, y, _), (X_new, _, rates) = simulate(8000, **options), simulate(300, seed=1, **options)
    model = RandomSurvivalForest(40, min_samples_leaf=100, max_features=None, random_state=0).fit(X, y)
    total = rates.sum(axis=1, keepdims=True)
    lost = (rates / total)[:, :, None] * -np.expm1(-total * times)[:, None]
    errors = model.predict_survival_function(X_new, times=times) - np.exp(-total * times)
    assert np.abs(errors.mean(axis=0)).max() < 0.02 and np.abs(errors).mean() < 0.035
    if case != "all":  # tied causes go to the first
        assert np.abs(model.predict_cumulative_incidence(X_new, times) - lost).mean() < 0.035
    if "entry" in y:
        blind = model.fit(X, {"event": y["event"], "time": y["time"]}).predict_survival_function(X_new, times=times)
        assert (blind - np.exp(-total * times)).mean() > 0.08


def test_a_covariate_that_changes_over_time():
    """Each subject has a row for each stretch, and is five times as frail while switched on."""
    random, n, length = np.random.default_rng(0), 3000, 0.25
    is_on = random.random((n, 8)) < 0.3
    waits = random.exponential(1 / np.where(is_on, 1.5, 0.3))
    has_event, entries = waits < length, np.tile(np.arange(8) * length, (n, 1))
    is_seen = has_event.cumsum(axis=1) - has_event == 0
    X = np.column_stack([is_on[is_seen], random.random((n, 2))[is_seen.nonzero()[0]]])
    y = {"event": has_event[is_seen], "time": (entries + np.minimum(waits, length))[is_seen]}
    model = RandomSurvivalForest(50, oob_score=True, random_state=0)
    model.fit(X, y, entry=entries[is_seen], groups=is_seen.nonzero()[0])
    hazards = model.predict_cumulative_hazard_function(X, times=1.5)[:, 0] / 1.5
    assert_allclose([hazards[X[:, 0] == on].mean() for on in (0, 1)], [0.3, 1.5], rtol=0.15)
    assert model.oob_score_ == pytest.approx(concordance_index(y | {"entry": entries[is_seen]}, X[:, 0]), abs=0.02)


@pytest.mark.parametrize("case", CASES)
def test_concordance_equals_a_count_of_all_pairs(case):
    X, y, rates = simulate(150, **CASES[case])
    random = np.random.default_rng(0)
    risks = np.round(rates + X[:, 2:3], 1) + random.random(rates.shape) * 2e-8
    weights = random.integers(3, size=len(X)) / 3
    expected = np.mean([naive_concordance(y, own, weights, cause + 1) for cause, own in enumerate(risks.T)])
    assert concordance_index(y, risks, weights) == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize("case", ["censored", "all"])
def test_out_of_bag_risks_come_from_the_trees_that_left_a_row_out(case):
    X, y, _ = simulate(200, **CASES[case])
    model = RandomSurvivalForest(30, oob_score=True, random_state=0).fit(X, y)
    is_out = [~np.isin(np.arange(len(X)), own) for own in model.estimators_samples_]
    risks = np.array([tree.predict(X).T * own for tree, own in zip(model, is_out, strict=True)]).sum(axis=0)
    assert_allclose(model.oob_prediction_, (risks / np.sum(is_out, axis=0)).T)
    assert model.oob_score_ == concordance_index(y, model.oob_prediction_)


@pytest.mark.parametrize("case", ["censored", "ties", "delayed", "causes"])
def test_brier_scores_are_what_they_would_be_with_every_row_watched(case):
    (_, y, rates), times = simulate(40_000, **CASES[case]), np.array([0.5, 1.5])
    # Whatever the rows that were seen, half of those that started had each rate.
    everyone = simulate(40_000, n_causes=rates.shape[1])[2]
    chances, truth = (
        (own / own.sum(axis=1, keepdims=True))[:, :, None] * -np.expm1(-own.sum(axis=1)[:, None, None] * times)
        for own in (rates, everyone)
    )
    assert_allclose(brier_scores(y, chances, times), (truth * (1 - truth)).mean(axis=(0, 1)), atol=0.005)


def test_scikit_survival_agrees():
    """With one feature of few values and no limits, both grow a leaf for each value."""
    ensemble, metrics = (pytest.importorskip(f"sksurv.{name}") for name in ("ensemble", "metrics"))
    X, columns, _ = simulate(500, step=0.125)
    y = np.rec.fromarrays([columns["event"] > 0, columns["time"]], names=["status", "days"])
    X, options = np.floor(X[:, :1] * 6), {"bootstrap": False, "min_samples_leaf": 3}
    ours, theirs = (kind(2, **options).fit(X, y) for kind in (RandomSurvivalForest, ensemble.RandomSurvivalForest))
    assert ours.get_params().keys() >= theirs.get_params().keys()
    assert_array_equal(ours.unique_times_, theirs.unique_times_)
    assert_array_equal(ours.is_event_time_, theirs.is_event_time_)
    for method in ("predict_survival_function", "predict_cumulative_hazard_function"):
        assert_allclose(getattr(ours, method)(X, True), getattr(theirs, method)(X, True), atol=1e-12)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y))
    X, columns, _ = simulate(500)  # where events and censorings tie, its weights do not add up to 1
    y, times = np.rec.fromarrays([columns["event"] > 0, columns["time"]], names=["status", "days"]), [0.4, 1.1]
    curves = ours.fit(X, y).predict_survival_function(X, times=times)
    assert_allclose(brier_scores(y, curves, times), metrics.brier_score(y, y, curves, times)[1])


def test_a_row_without_weight_is_no_row():
    X, y, _ = simulate(300, delayed=True)
    kept = np.arange(len(X)) % 3 > 0
    model = RandomSurvivalForest(20, oob_score=True, random_state=0)
    weighted = model.fit(X, y, kept).predict_survival_function(X, True), model.oob_score_
    assert_array_equal(model.fit(X[kept], rows_of(y, kept)).predict_survival_function(X, True), weighted[0])
    assert model.oob_score_ == pytest.approx(weighted[1])
