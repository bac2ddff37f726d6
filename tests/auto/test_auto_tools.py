"""Every tool is right about a self-tuning forest, or refuses it."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from conversions import answers
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.datasets import make_friedman1

import quickwood
from quickwood import AutoForestClassifier, AutoForestRegressor, convert, inspection
from quickwood.auto import estimators
from quickwood.evaluation import assess
from quickwood.fitted.mixture import Mixture
from quickwood.proximity import proximity
from quickwood.report import report

ALL_X, SIGNAL = make_friedman1(3600, 7, random_state=0)
NOISY = SIGNAL + np.random.default_rng(0).normal(size=len(SIGNAL)) * 3 * ALL_X[:, 3]
ALL_X[::11, 0] = np.nan
X, NEW_X = ALL_X[:700], ALL_X[700:]


@pytest.fixture(scope="module", params=[[], [14], [11, 14, 17]], ids=["numbers", "two classes", "four classes"])
def case(request):
    """The model, and the training and the new targets."""
    y = np.digitize(NOISY, request.param) if request.param else NOISY
    model = (AutoForestClassifier if request.param else AutoForestRegressor)(random_state=0)
    return model.fit(X, y[:700]), y[:700], y[700:]


def has_classes(model):
    return hasattr(model, "classes_")


def test_the_trees_give_the_very_scores_that_were_tuned_on(case, monkeypatch):
    model, y, _ = case
    seen, assembled = [], estimators.assembled

    def spy(blend, gain, rows, origin, unit, known):
        seen.append(blend.scores() * unit + origin)
        return assembled(blend, gain, rows, origin, unit, known)

    monkeypatch.setattr(estimators, "assembled", spy)
    again = type(model)(random_state=1).fit(X, y)
    found = again.oob_decision_function_ if has_classes(model) else again.oob_prediction_[:, None]
    assert_allclose(found, linked(seen[0]), atol=1e-9)


def linked(sums):
    return [sums, expit(sums), softmax(sums, axis=1)][min(sums.shape[1], 3) - 1]


def test_one_row_and_many_get_the_same_answers(case):
    model, *_ = case
    assert_array_equal(np.vstack([answers(model, row[None]) for row in NEW_X[:30]]), answers(model, NEW_X)[:30])
    if has_classes(model):
        assert_array_equal(model.predict(NEW_X), model.predict_proba(NEW_X).argmax(axis=1))


def test_shap_values_add_up_to_the_prediction_or_its_log_odds(case):
    model, *_ = case
    found = inspection.shap_values(model, NEW_X[:50])
    assert found.are_log_odds == has_classes(model)
    sums = (found.base_values + found.values.sum(axis=1)).reshape(50, -1)
    assert_allclose(linked(sums), answers(model, NEW_X[:50]), atol=1e-9)


def test_partial_dependence_is_the_mean_prediction(case):
    model, *_ = case
    found = inspection.partial_dependence(model, X[:60], 3, grid={3: [0.1, 0.8]}, individual=True)
    for at, value in enumerate([0.1, 0.8]):
        expected = answers(model, np.where(np.arange(7) == 3, value, X[:60]))
        assert_allclose(found.individual[..., at].T, expected, atol=1e-9)
        assert_allclose(found.average[:, at], expected.mean(axis=0), atol=1e-9)


def test_importances_find_the_features_that_matter(case):
    model, y, new_y = case
    out_of_bag, new = (assess(model, *rows).ranking.shares for rows in ((X, y), (NEW_X, new_y)))
    for shares in model.feature_importances_, out_of_bag, new:
        assert shares[3] > shares[4] and set(shares.argsort()[:2]) == {5, 6}
    assert_allclose(out_of_bag, new, atol=0.1)


def test_intervals_and_sets_cover_what_they_promise(case):
    model, _, new_y = case
    if has_classes(model):
        holds = model.predict_set(NEW_X, 0.95)[np.arange(len(new_y)), new_y]
    else:
        low, high = model.predict_interval(NEW_X, 0.95).T
        assert_allclose((low + high) / 2, model.predict(NEW_X))
        holds = (low <= new_y) & (new_y <= high)
        assert np.ptp(high - low) > 0
    assert holds.mean() == pytest.approx(0.95, abs=0.025)


def test_an_assessment_is_out_of_bag_and_knows_the_training_rows(case):
    model, y, _ = case
    judged = assess(model, X, y)
    assert judged.is_out_of_bag and judged.evaluation.scores[0].value == pytest.approx(model.oob_score_)
    with pytest.raises(ValueError, match="not this model's training data"):
        assess(model, X, y[::-1])
    for told in {"groups": np.arange(700) // 5}, {"time": np.arange(700)}:
        held = assess(model, X, y, **told)
        assert held.evaluation.scores[0].value == pytest.approx(model.oob_score_, abs=0.08)
        assert held.predictions.source == "held-out" and 3 in held.ranking.leaders(2)
    assert model.summary_.splitlines()[1].strip() in report(model, X, y).html


def test_a_saved_model_keeps_everything(case, tmp_path):
    model, y, _ = case
    model.save(tmp_path / "model.qw")
    for other in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(answers(other, NEW_X), answers(model, NEW_X))
        assert other.summary_ == model.summary_ and other.get_params() == model.get_params()
        assert_array_equal(assess(other, X, y).predictions.values, assess(model, X, y).predictions.values)
    mixture = other._fitted.part(Mixture)
    other._become(other._fitted.with_parts(replace(mixture, sizes=mixture.sizes + 1)))
    with pytest.raises(ValueError, match="mixture does not match"):
        other.save(tmp_path / "model.qw")


def test_exports_predict_the_same(case):
    runtime, treelite = pytest.importorskip("onnxruntime"), pytest.importorskip("treelite")
    model, *_ = case
    expected, session = answers(model, NEW_X), runtime.InferenceSession(convert.to_onnx(model).SerializeToString())
    assert_allclose(session.run(None, {"X": NEW_X})[-1].reshape(expected.shape), expected, atol=1e-9)
    assert_allclose(treelite.gtil.predict(convert.to_treelite(model), NEW_X)[:, 0], expected, atol=1e-6)
    if has_classes(model):
        with pytest.raises(ValueError, match="hold log-odds"):
            convert.to_sklearn(model)
    else:
        assert_allclose(convert.to_sklearn(model, NEW_X).predict(NEW_X), model.predict(NEW_X))


def test_proximities_are_those_of_its_plain_forest(case):
    model, *_ = case
    leaves = model.apply(X[:40])[:, -model._fitted.part(Mixture).sizes[-1] :]
    assert_allclose(proximity(model, X[:40]).toarray(), (leaves[:, None] == leaves).mean(axis=2))


def test_tools_that_judge_single_trees_refuse(case):
    model, y, _ = case
    for name in "oob_curve", "unbiased_importance", "oob_permutation_importance", "strength_and_correlation":
        with pytest.raises(ValueError, match="predict only together"):
            getattr(inspection, name)(model, X, y)
    with pytest.raises(AttributeError):
        model.estimators_ = []
    assert hasattr(model, "estimators_") != has_classes(model) == ("log-odds" in inspection.export_text(model))
