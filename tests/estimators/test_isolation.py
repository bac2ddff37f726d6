"""The isolation forest, against its definition and scikit-learn's."""

import os
import pickle
import signal
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from sklearn import ensemble
from sklearn.ensemble._iforest import _average_path_length

import quickwood
from quickwood import IsolationForest, convert, inspection
from quickwood.report import report

pytestmark = pytest.mark.kernels
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1500, 5)).astype(np.float32)
X[:5] *= 5
FRAME = pd.DataFrame(
    {
        "amount": np.where(RANDOM.random(1500) < 0.1, np.nan, X[:, 0]),
        "country": RANDOM.choice(["FR", "DE", "ES"], 1500),
        "shop": RANDOM.integers(0, 60, 1500).astype(str),
        "size": X[:, 1],
    }
)
FRAME.loc[20:27, "country"] = "TV"


def forest(n_trees=100, **parameters):
    return IsolationForest(n_trees, **{"random_state": 0} | parameters)


@pytest.mark.parametrize("bootstrap", [False, True])
def test_scores_follow_from_the_paths_and_the_samples(bootstrap):
    model, lengths = forest(20, bootstrap=bootstrap).fit(X), []
    for tree, sample in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert len(sample) == 256 and (len(set(sample)) < 256) == bootstrap
        leaves, depths = tree.apply(X), np.asarray(tree.decision_path(X).sum(axis=1)).ravel() - 1
        sizes = np.bincount(leaves[np.unique(sample)], minlength=leaves.max() + 1)[leaves]
        assert depths.max() == 8 and (sizes[depths < 8] == 1).all()
        lengths.append(depths + _average_path_length(sizes))
    expected = -(2 ** -(np.mean(lengths, axis=0) / _average_path_length([256])))
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(model.decision_function(X), expected + 0.5)
    assert_array_equal(model.predict(X), np.where(expected < -0.5, -1, 1))
    assert_array_equal(model.score_samples(X[:3]), model.score_samples(X)[:3])


@pytest.mark.parametrize("parameters", [{}, {"max_features": 2}, {"max_samples": 0.02}, {"bootstrap": True}])
def test_scores_are_those_of_scikit_learn_in_the_limit(parameters):
    ours = forest(2000, **parameters).fit(X).score_samples(X[:300])
    theirs = ensemble.IsolationForest(n_estimators=300, random_state=0, **parameters).fit(X).score_samples(X[:300])
    assert abs(np.mean(ours - theirs)) < 0.005 and np.abs(ours - theirs).max() < 0.04


@pytest.mark.parametrize("extreme", [3.0, 1e12, 1e300])
def test_cuts_are_even_in_the_nodes_own_range(extreme):
    column = np.append(np.linspace(0, 1, 63), extreme)[:, None]
    trees = [own.tree_ for own in forest(400).fit(column).estimators_]
    assert stats.kstest([tree.threshold[0] / extreme for tree in trees], "uniform").pvalue > 0.01
    below = [tree.threshold[tree.children_left[0]] for tree in trees if tree.threshold[0] >= 1]
    assert stats.kstest(below, "uniform").pvalue > 0.01


def test_a_tree_costs_its_sample():
    many, model = np.broadcast_to(X[:1], (4_000_000, 5)), forest(n_jobs=1).fit(X)
    tracemalloc.start()
    model.fit(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6 * len(many)  # one array of counts, most of which is never touched
    assert (model.predict(X[:1]) == 1).all()


def test_threads_and_sparse_input_change_no_bit():
    cells = X * (np.abs(X) > 1)
    expected = forest(n_jobs=1).fit(cells).score_samples(cells)
    assert_array_equal(forest(n_jobs=3).fit(cells).score_samples(cells), expected)
    for kind in sparse.csr_array, sparse.csc_matrix:
        assert_array_equal(forest().fit(kind(cells)).score_samples(kind(cells)), expected)


def test_rare_levels_are_odd_and_common_gaps_are_not():
    model = forest(300).fit(FRAME)
    scores = -model.score_samples(FRAME)
    assert scores[20:28].mean() > np.quantile(scores, 0.9)
    assert scores[FRAME.amount.isna()].mean() < scores.mean() + 0.01
    assert inspection.reasons(model, FRAME[20:28], 1).reason_1.mode()[0] == "country"
    with pytest.warns(quickwood.UnseenLevelWarning):
        assert model.score_samples(FRAME[100:200].assign(country="??")).mean() < -scores[100:200].mean() - 0.02


def test_shap_values_add_up_to_the_path_length_and_name_the_cause():
    model, rows = forest().fit(X), np.zeros((5, 5)) + 9 * np.eye(5)
    found = inspection.shap_values(model, rows)
    lengths = -np.log2(-model.score_samples(rows)) * _average_path_length([256])
    assert_allclose(found.values.sum(axis=1) + found.base_values, lengths)
    assert found.values.argmin(axis=1).tolist() == list(range(5))


def test_contamination_and_weights():
    assert (forest(contamination=0.02).fit(X).predict(X) < 0).sum() == 30
    weights = np.where(X[:, 0] > 1, 50.0, 1.0) * (np.arange(1500) >= 5)
    model = forest(contamination=0.1).fit(X, sample_weight=weights)
    assert np.concatenate(model.estimators_samples_).min() >= 5
    assert np.average(model.predict(X) < 0, weights=weights) == pytest.approx(0.1, abs=0.01)
    usual = np.array([[1.4, 0, 0, 0, 0], [-1.4, 0, 0, 0, 0]])
    assert np.diff(model.score_samples(usual))[0] < -0.05


@pytest.mark.parametrize("rows", [np.ones((1, 2)), np.ones((300, 2)), np.full((9, 2), np.nan)])
def test_rows_that_are_all_alike_are_not_odd(rows):
    model = forest().fit(rows)
    assert (model.score_samples(rows) == -0.5).all() and (model.predict(rows) == 1).all()


def test_a_warm_start_is_the_same_forest():
    model = forest(10, warm_start=True).fit(X).set_params(n_estimators=30).fit(X)
    assert_array_equal(model.score_samples(X), forest(30).fit(X).score_samples(X))
    with pytest.raises(ValueError, match="samples of 256 rows"):
        model.set_params(n_estimators=40).fit(X[:50])


def test_saving_keeps_an_offset_that_was_set(tmp_path):
    model = forest().fit(FRAME)
    model.offset_ = -0.6
    model.save(tmp_path / "model.qw")
    for copy in quickwood.load(tmp_path / "model.qw"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.decision_function(FRAME), model.score_samples(FRAME) + 0.6)


@pytest.mark.parametrize("rows", [FRAME, X, np.ones((1, 2)), np.ones((300, 2))], ids=["frame", "array", "one", "alike"])
def test_onnx_scores_the_same(rows):
    runtime, model = pytest.importorskip("onnxruntime"), forest(30).fit(rows)
    for dtype in "float64", "float32":
        session = runtime.InferenceSession(convert.to_onnx(model, dtype).SerializeToString())
        labels, scores = session.run(["label", "scores"], {"X": convert.encode(model, rows).astype(dtype)})
        assert_allclose(scores, model.decision_function(rows), atol=1e-6)
        assert_array_equal(labels, model.predict(rows))


def test_treelite_and_scikit_learn_score_the_same():
    treelite, model = pytest.importorskip("treelite"), forest(30, contamination=0.1).fit(X)
    assert_allclose(-treelite.gtil.predict(convert.to_treelite(model), X).ravel(), model.score_samples(X), rtol=1e-6)
    other = convert.to_sklearn(model, X)
    assert type(other) is ensemble.IsolationForest
    assert_allclose(other.decision_function(X), model.decision_function(X), atol=1e-12)


def test_the_report_names_the_oddest_rows():
    page = report(forest().fit(FRAME), FRAME.assign(size=FRAME["size"].mask(FRAME.index == 21, 77)))
    assert "size = 77" in page.html and "country = TV" in page.html and "count as odd" in page.verdict


def test_tools_that_need_a_target_say_so():
    model = forest().fit(X)
    for tool in inspection.oob_permutation_importance, inspection.unbiased_importance, quickwood.evaluation.assess:
        with pytest.raises(ValueError, match="score_samples"):
            tool(model, X, X[:, 0])
    for wrong in {"contamination": 0.6}, {"max_samples": 0}, {"n_estimators": "auto"}:
        with pytest.raises(ValueError, match=next(iter(wrong))):
            forest().set_params(**wrong).fit(X)


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_leaves_the_earlier_fit():
    model, many = forest(2).fit(X), RANDOM.random((200_000, 2))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(n_estimators=3000, max_samples=1.0).fit(many)
    assert len(model) == 2 and model.max_samples_ == 256
