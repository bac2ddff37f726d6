"""What the self-tuning forests learn, and from what input."""

import os
import signal
import sys
import threading

import numpy as np
import pytest
from conversions import answers, mixed_frame
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.metrics import log_loss, r2_score

from quickwood import AutoForestClassifier, AutoForestRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.grow import prepared

pytestmark = pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
X, Y = make_friedman1(600, 7, noise=1, random_state=0)
NEW_X, NEW_Y = make_friedman1(3000, 7, noise=1, random_state=1)
TASKS = pytest.mark.parametrize("n_classes", [0, 2, 4])


def auto(n_classes, **parameters):
    return (AutoForestClassifier if n_classes else AutoForestRegressor)(**{"random_state": 0} | parameters)


def target(n_classes, y=Y, like=Y):
    return np.digitize(y, np.quantile(like, np.arange(1, n_classes) / n_classes)) if n_classes else y


def squared_error(values, y):
    return np.mean((values - (np.eye(values.shape[1])[y] if values.shape[1] > 1 else y[:, None])) ** 2)


@TASKS
def test_it_beats_the_plain_forest_and_knows_by_about_how_much(n_classes):
    y, new_y = target(n_classes), target(n_classes, NEW_Y)
    plain = (RandomForestClassifier if n_classes else RandomForestRegressor)(random_state=0).fit(X, y)
    model = auto(n_classes).fit(X, y)
    error, plain_error = (squared_error(answers(own, NEW_X), new_y) for own in (model, plain))
    out_of_bag = model.oob_decision_function_ if n_classes else model.oob_prediction_[:, None]
    assert error < 0.93 * plain_error and squared_error(out_of_bag, y) == pytest.approx(error, rel=0.3)
    told = float(model.summary_.partition("% below")[0].split()[-1]) / 100
    assert told == pytest.approx(1 - error / plain_error, abs=0.15)


def test_more_effort_grows_more_and_errs_less():
    models = [auto(0, effort=effort).fit(X, Y) for effort in (1, 2, 3)]
    assert len(models[0]) < len(models[1]) < len(models[2])
    assert models[0].score(NEW_X, NEW_Y) < models[2].score(NEW_X, NEW_Y)


@TASKS
def test_it_finds_nothing_in_noise_and_soon_stops(n_classes):
    y = np.random.default_rng(0).permutation(target(n_classes))
    model = auto(n_classes).fit(X, y)
    assert len(model) < 400 and answers(model, NEW_X).std(axis=0).max() < (0.06 if n_classes else 0.15 * Y.std())


def test_probabilities_are_calibrated():
    random = np.random.default_rng(0)
    chances, new_chances = (1 / (1 + np.exp(4 - 5 * own[:, 0])) for own in (NEW_X, X))
    shares = auto(2).fit(NEW_X, random.random(len(NEW_X)) < chances).predict_proba(X)[:, 1]
    assert np.abs(shares - new_chances).mean() < 0.035


def test_scoring_picks_the_loss():
    skew = np.random.default_rng(0).lognormal(0, 1.2, len(NEW_X))
    y, median, mean = 10 * NEW_X[:, 0] + skew, 10 * X[:, 0] + 1, 10 * X[:, 0] + np.exp(0.72)
    for scoring, wanted in ("absolute_error", median), ("neg_mean_squared_error", mean):
        assert abs(np.mean(auto(0, scoring=scoring).fit(NEW_X, y).predict(X) - wanted)) < 0.2
    y = target(4)
    brier, log = (auto(4, scoring=name).fit(X, y).oob_decision_function_ for name in ("brier_score", "log_loss"))
    assert log_loss(y, log) < log_loss(y, brier)


@TASKS
@pytest.mark.parametrize("told", ["nothing", "weights", "groups", "time", "all"])
def test_a_frame_gives_the_same_bits_on_any_threads_and_is_ranked_once(n_classes, told, monkeypatch):
    frame, y = mixed_frame(500, 0)
    weights, groups = np.random.default_rng(0).integers(0, 4, 500) / 3, np.arange(500) % 97
    given = {"weights": {"sample_weight": weights}, "groups": {"groups": groups}, "time": {"time": np.arange(500)}}
    given = given["weights"] | given["groups"] | given["time"] if told == "all" else given.get(told, {})
    calls, rank = [], prepared.rank_columns
    monkeypatch.setattr(prepared, "rank_columns", lambda *arguments: calls.append(1) or rank(*arguments))
    models = [auto(n_classes, n_jobs=n_jobs).fit(frame, target(n_classes, y, y), **given) for n_jobs in (1, 3)]
    new, new_y = mixed_frame(400, 1, n_new=1)
    assert_array_equal(*(answers(model, new) for model in models))
    assert len(calls) == 2 and "It mixes" in models[0].summary_
    assert models[0].score(new, target(n_classes, new_y, y)) > (1.2 / n_classes if n_classes else 0.3)


@TASKS
def test_sparse_input_gives_the_model_of_dense_input(n_classes):
    matrix = sparse.random_array((700, 60), density=0.025, format="csr", rng=np.random.default_rng(0))
    score = matrix @ np.linspace(-1, 1, 60) + np.random.default_rng(1).normal(size=700) / 50
    y, dense = target(n_classes, score, score), matrix.toarray()
    models = [auto(n_classes).fit(own, y) for own in (matrix, dense)]
    assert_array_equal(answers(models[0], matrix), answers(models[1], dense))
    assert "chains" in models[0].summary_ and models[0].oob_score_ > 0.6


@TASKS
def test_rows_of_no_weight_have_no_say(n_classes):
    y, weights = target(n_classes), np.arange(len(X)) % 3 > 0
    weighed = auto(n_classes).fit(X, np.where(weights, y, y[::-1]), weights)
    assert_array_equal(answers(weighed, NEW_X), answers(auto(n_classes).fit(X[weights], y[weights]), NEW_X))


def test_class_weights_are_not_calibrated_away():
    y = np.quantile(Y, 0.9) < Y + np.random.default_rng(0).normal(size=len(Y)) * 5
    shares = [auto(2, class_weight=given).fit(X, y).predict_proba(NEW_X)[:, 1].mean() for given in (None, "balanced")]
    assert shares[0] == pytest.approx(y.mean(), abs=0.03) and shares[1] > 1.7 * y.mean()


def test_groups_keep_it_from_learning_subjects_by_heart():
    groups, random = np.arange(150).repeat(5), np.random.default_rng(0)
    rows, y = X[groups] + random.normal(size=(750, 7)) / 100, (Y[:150] + random.normal(size=150) * 4)[groups]
    told, untold = auto(0).fit(rows, y, groups=groups), auto(0).fit(rows, y)
    new_y = NEW_Y + random.normal(size=len(NEW_Y)) * 4
    assert untold.oob_score_ > 0.9 and told.oob_score_ == pytest.approx(told.score(NEW_X, new_y), abs=0.15)


def test_in_time_it_is_judged_on_later_rows_and_then_learns_them():
    time = np.arange(len(X))
    rows, y = np.column_stack([X, time]), Y + 10 * (time >= 450)
    model = auto(0).fit(rows, y, time=time)
    assert model.oob_score_ < 0 and r2_score(y, model.oob_prediction_) > 0.8
    assert np.mean(model.predict(np.column_stack([NEW_X, np.full(len(NEW_X), 599)])) - NEW_Y) > 7


@pytest.mark.parametrize("n_classes", [0, 2])
def test_constraints_hold_for_the_whole_mixture(n_classes):
    model = auto(n_classes, monotonic_cst=[0, 0, 1, 0, 0, -1, 0]).fit(X, target(n_classes))
    for feature, sign in (2, 1), (5, -1):
        rows = NEW_X[:40].repeat(50, axis=0)
        rows[:, feature] = np.tile(np.linspace(0, 1, 50), 40)
        assert (sign * np.diff(answers(model, rows)[:, -1].reshape(40, 50)) >= -1e-12).all()
    assert "chains" in model.summary_ and model.oob_score_ > 0.75


@pytest.mark.parametrize(("scale", "shift"), [(2.0**400, 0), (2.0**-600, 0), (1, 1e9)])
def test_the_unit_of_the_target_does_not_matter(scale, shift):
    model = auto(0, effort=1).fit(X, Y * scale + shift)
    assert r2_score(NEW_Y, (model.predict(NEW_X) - shift) / scale) > 0.85


def test_with_too_little_to_tune_on_it_is_a_plain_forest():
    few = auto(2).fit(X[:20], target(2)[:20])
    plain = RandomForestClassifier("auto", random_state=0).fit(X[:20], target(2)[:20])
    assert_array_equal(few.predict_proba(X), plain.predict_proba(X))
    assert_array_equal(auto(0).fit(X, np.full(len(X), 0.5)).predict(X), 0.5)
    assert_array_equal(auto(2).fit(X, np.full(len(X), "a")).predict(X), "a")
    assert "plain forest." in few.summary_ == auto(0).fit(X, Y, groups=np.arange(len(X)) % 3).summary_


def test_awkward_classes_and_columns_give_sound_shares():
    lone = auto(2).fit(X, np.r_[2, target(2)[1:]])
    assert lone.score(NEW_X, target(2, NEW_Y)) > 0.85 and lone.predict_proba(NEW_X)[:, 2].mean() < 0.01
    assert_allclose(
        auto(2).fit(np.ones((100, 2)), np.arange(100) < 30).predict_proba([[1, 1]]), [[0.7, 0.3]], atol=0.03
    )
    parted = auto(2).fit(X[:, :1].round(), X[:, 0] > 0.5).predict_proba([[0], [1]]).diagonal()
    assert 0.99 < parted.min() <= parted.max() < 1 - 1e-5
    many = np.arange(1500) % 75
    model = auto(2).fit(many[:, None] + NEW_X[:1500, :1] / 2, many)
    assert model.oob_score_ > 0.95 and "chains" not in model.summary_


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (auto(0, effort=4), Y, "'effort' parameter of AutoForestRegressor must be an int from 1 to 3"),
        (auto(0, scoring="log_loss"), Y, "must be 'squared_error', 'absolute_error'"),
        (auto(0), np.column_stack([Y, Y]), "predicts one target"),
        (auto(2, class_weight="balanced_subsample"), Y > 9, 'Use class_weight="balanced"'),
    ],
)
def test_bad_input_is_named(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_ctrl_c_stops_the_chains_and_keeps_the_earlier_fit(monkeypatch):
    from quickwood.auto import members

    model, pressed = auto(0, n_jobs=2).fit(X, Y), threading.Lock()
    before, grow, grown = model.predict(X), members.grow_stretch, []

    def endless(ranked, stretch, stop):
        if pressed.acquire(blocking=False):
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        grown.append(grow(ranked, members.replace(stretch, seeds=stretch.seeds.repeat(5000)), stop))

    monkeypatch.setattr(members, "grow_stretch", endless)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    with pytest.raises(KeyboardInterrupt):
        model.fit(NEW_X, NEW_Y)
    assert grown == [None, None]
    assert_array_equal(model.predict(X), before)
