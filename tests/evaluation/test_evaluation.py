"""Scores equal scikit-learn's, error bars cover the truth, and no model is judged on rows that it saw."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics

import quickwood
from quickwood import DecisionTreeClassifier, ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.evaluation import Predictions, assess, evaluate
from quickwood.evaluation.coverage import interval_coverage


def noisy(n_rows=600, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4))
    return X, X[:, 0] + random.normal(size=n_rows)


def forest(kind=RandomForestClassifier, **options):
    return kind(**{"n_estimators": 40, "oob_score": True, "random_state": 0} | options)


def predictions(truth, values, groups=None):
    classes = list(range(values.shape[1])) if values.ndim == 2 else []
    return Predictions("new", np.arange(len(truth)), truth, values, classes, groups)


def scores(found):
    return {score.key: score for score in evaluate(found).scores}


@pytest.mark.parametrize("n_classes", [2, 4])
def test_class_scores_equal_scikit_learns(n_classes):
    random = np.random.default_rng(0)
    truth = random.integers(n_classes, size=300)
    shares = random.integers(1, 5, (300, n_classes)) + 2 * np.eye(n_classes)[truth]  # with many ties
    shares /= shares.sum(axis=1, keepdims=True)
    found, guesses = predictions(truth, shares), shares.argmax(axis=1)
    assert {score.key: score.value for score in evaluate(found).scores[:4]} == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, guesses),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, guesses),
            "auc": metrics.roc_auc_score(truth, shares[:, 1] if n_classes == 2 else shares, multi_class="ovr"),
            "brier": ((shares - np.eye(n_classes)[truth]) ** 2).sum(axis=1).mean(),
        }
    )
    np.testing.assert_array_equal(evaluate(found).confusion(10)[1], metrics.confusion_matrix(truth, guesses))
    labels, counts = evaluate(found).confusion(1)
    assert (labels[-1], counts.shape, counts.sum()) == ("(others)", (2, 2), 300)


@pytest.mark.parametrize("scale", [1, 1e-9, 1e200])
def test_number_scores_equal_scikit_learns_at_any_scale(scale):
    X, y = noisy()
    found = scores(predictions(y * scale, X[:, 0] * scale))
    assert found["r2"].value == pytest.approx(metrics.r2_score(y, X[:, 0]))
    assert found["rmse"].value / scale == pytest.approx(metrics.root_mean_squared_error(y, X[:, 0]))
    assert found["mae"].value / scale == pytest.approx(metrics.mean_absolute_error(y, X[:, 0]))


@pytest.mark.parametrize("copies", [1, 5])
def test_error_bars_cover_the_true_scores_95_times_in_100(copies):
    random, groups, covered = np.random.default_rng(0), np.arange(300).repeat(copies), []
    true = {"accuracy": norm.cdf(0.5), "balanced_accuracy": norm.cdf(0.5), "auc": norm.cdf(0.5**0.5)}
    true |= {"r2": 0.5, "rmse": 1, "mae": (2 / np.pi) ** 0.5}
    for _ in range(400):
        truth, signal, noise = random.integers(2, size=300)[groups], *random.normal(size=(2, 300))[:, groups]
        shares = norm.cdf(truth - 0.5 + noise)
        found = scores(predictions(truth, np.column_stack([1 - shares, shares]), groups))
        found |= scores(predictions(signal + noise, signal, groups))
        covered.append([abs(found[key].value - value) <= found[key].margin for key, value in true.items()])
    assert np.abs(np.mean(covered, axis=0) - 0.95).max() < 0.035


def test_a_perfect_score_on_few_rows_keeps_an_error_bar():
    truth = np.arange(10) % 2
    found = predictions(truth, np.eye(2)[truth])
    assert min(scores(found)[key].margin for key in ("accuracy", "balanced_accuracy", "auc")) > 0.15
    assert not evaluate(found).beats_baseline


@pytest.mark.parametrize("oob_score", [True, False])
def test_training_rows_are_judged_out_of_bag(oob_score):
    X, y = noisy()
    y = np.random.default_rng(1).permutation(y) > 0
    judged = assess(forest(oob_score=oob_score).fit(X, y), X, y)
    assert judged.is_out_of_bag
    assert judged.evaluation.scores[0].value == forest().fit(X, y).oob_score_
    assert not judged.evaluation.beats_baseline
    assert np.abs(judged.ranking.shares).max() < 0.03


def test_new_rows_are_judged_as_predicted():
    (X, y), (new_X, new_y) = noisy(), noisy(500, seed=1)
    model = forest(RandomForestRegressor).fit(X, y)
    judged = assess(model, new_X, new_y)
    assert judged.evaluation.scores[0].value == pytest.approx(model.score(new_X, new_y))
    assert (judged.is_out_of_bag, judged.evaluation.beats_baseline, judged.cautions) == (False, True, [])
    assert judged.ranking.shares[0] > 0.5 > 0.1 > np.abs(judged.ranking.shares[1:]).max()


@pytest.mark.parametrize("oob_score", [True, False])
@pytest.mark.parametrize("rows", [slice(None, None, -1), slice(200)])
def test_without_a_fingerprint_training_rows_show_by_their_score(rows, oob_score, monkeypatch):
    monkeypatch.setattr("quickwood.fitted.fingerprint.Fingerprint.share_seen", lambda *_: 0)
    X, y = noisy()
    judged = assess(forest(oob_score=oob_score).fit(X, y > 0), X[rows], y[rows] > 0)
    assert "training rows" in judged.doubts[0]


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), ExtraTreesClassifier(5)])
def test_training_rows_of_a_model_without_bags_are_refused(model):
    X, y = noisy(100)
    with pytest.raises(ValueError, match="no out-of-bag rows"):
        assess(model.fit(X, y > 0), X, y > 0)


def test_classes_that_the_model_lacks_count_as_wrong():
    (X, y), (new_X, _) = noisy(), noisy(40, seed=1)
    model = forest().fit(X, np.where(y > 0, "up", "down"))
    judged = assess(model, new_X, np.append(model.predict(new_X[:30]), ["flat"] * 10))
    assert judged.evaluation.scores[0].value == 0.75
    assert "10 rows have a class that the model never saw" in judged.doubts[-1]
    with pytest.raises(ValueError, match="none of the model's classes"):
        assess(model, new_X, np.arange(40) % 2)


def test_ids_leaks_and_duplicates_are_named():
    X, y = noisy()
    frame = pd.DataFrame(X, columns=list("abcd"))
    assert assess(forest().fit(frame, y > 0), frame, y > 0).cautions == []
    frame = frame.assign(line=np.arange(600), refund=(y > 0) * 5.0)
    leak, line = assess(forest().fit(frame, y > 0), frame, y > 0).cautions
    assert leak.startswith("“refund” alone predicts") and line.startswith("“line” looks like an id")
    X, y = np.tile(X, (2, 1)), np.tile(y > 0, 2)
    assert "600 rows (50%) repeat" in assess(forest().fit(X, y), X, y).doubts[0]


def test_interval_coverage_is_near_nominal_and_shows_a_shift():
    (X, y), (new_X, new_y) = noisy(2000), noisy(2000, seed=1)
    model = forest(RandomForestRegressor).fit(X, y)
    for judged in (assess(model, X, y), assess(model, new_X, new_y)):
        assert [row.reached for row in interval_coverage(judged)] == pytest.approx([0.8, 0.9, 0.95], abs=0.03)
    assert interval_coverage(assess(model, new_X, new_y + 2))[1].reached < 0.6


@pytest.mark.parametrize("n_rows", [300, 20_000])
@pytest.mark.parametrize("kind", [quickwood.RandomForestRegressor, quickwood.DecisionTreeRegressor])
def test_training_rows_are_recognised_in_any_order_and_among_others(kind, n_rows, tmp_path):
    rng = np.random.default_rng(0)
    X, y = rng.random((2 * n_rows, 4)), rng.normal(size=2 * n_rows)
    kind(max_depth=3).fit(X[:n_rows], y[:n_rows]).save(tmp_path / "model.qw")
    model = quickwood.load(tmp_path / "model.qw")
    assert (tmp_path / "model.qw").stat().st_size < 50_000
    for rows in (np.arange(n_rows)[::-1], np.arange(n_rows // 2), rng.permutation(2 * n_rows)[: n_rows // 2]):
        with pytest.raises(ValueError, match=r"training (rows|data)"):
            assess(model, np.nextafter(X[rows], 2), y[rows])
    assert assess(model, X[n_rows:], y[n_rows:]).predictions.source == "new"


@pytest.mark.parametrize("n_values", [2, 6, 12, 40])
def test_new_rows_that_equal_training_rows_by_chance_are_still_new(n_values):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X, y = rng.integers(n_values, size=(6000, 3)), rng.integers(2, size=6000)
        model = quickwood.RandomForestClassifier(4, random_state=0).fit(X[:3000], y[:3000])
        assert assess(model, X[3000:], y[3000:]).predictions.source == "new"
        with pytest.raises(ValueError, match="These are training rows"):
            assess(model, X[2999::-1], y[2999::-1])
