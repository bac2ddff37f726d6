"""The proximity tools against naive twins that build the whole matrix."""

import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import pdist
from scipy.stats import median_abs_deviation
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood
from quickwood.data.matrix import Matrix
from quickwood.proximity import UnsupervisedForest, embed, outlier_scores, proximity
from quickwood.proximity.shared_leaves import Meetings
from quickwood.proximity.unsupervised import Synthetic
from quickwood.support import room


def naive_proximity(model, X, Y=None, oob=False):
    rows, columns = (model.apply(Z).reshape(Z.shape[0], -1).T for Z in (X, X if Y is None else Y))
    met, trees = np.zeros((2, rows.shape[1], columns.shape[1]), np.int16)
    samples = model.estimators_samples_ if oob else None
    for tree, (own, other) in enumerate(zip(rows, columns, strict=True)):
        out = ~np.isin(np.arange(len(own)), samples[tree]) if oob else None
        counted = np.outer(out, out) if oob else True
        met += (own[:, None] == other) & counted
        trees += counted
    shares = met / np.maximum(trees, 1)
    if Y is None:
        np.fill_diagonal(shares, 1)
    return shares


def naive_outliers(shares, classes):
    scores = np.empty(len(classes))
    for label in set(classes):
        own = classes == label
        raw = len(classes) / (shares[own][:, own] ** 2).sum(axis=1)
        scores[own] = (raw - np.median(raw)) / median_abs_deviation(raw, scale=1 / 1.4826)
    return scores


def assert_holds(matrix, expected):
    np.testing.assert_array_equal(matrix.toarray(), expected)
    np.testing.assert_array_equal(matrix.indices, expected.nonzero()[1])  # sorted, and no stored zeros


def assert_holds_top(matrix, shares, k, is_square):
    """Any of the entries that tie for the last place will do."""
    kept = matrix.toarray()
    assert_holds(matrix, np.where(kept > 0, shares, 0))
    best = np.sort(shares, axis=1)
    best[:, :-k] = 0
    np.testing.assert_array_equal(np.sort(kept, axis=1), best)
    assert not is_square or kept.diagonal().all()


def classified(n_rows, n_trees=20, **parameters):
    X, y = make_classification(n_rows, 6, n_informative=4, n_classes=3, flip_y=0.1, random_state=0)
    return quickwood.RandomForestClassifier(n_trees, random_state=0, **parameters).fit(X, y), X, y


@settings(max_examples=25)
@given(
    n_rows=st.sampled_from([1, 2, 17, 130, 513]),
    n_trees=st.sampled_from([1, 16, 64, 127, 128, 300]),
    max_depth=st.sampled_from([1, 4, None]),
    top_k=st.sampled_from([1, 2, 7, 129, 10**12]),
    oob=st.booleans(),
)
def test_proximities_equal_the_naive_ones(n_rows, n_trees, max_depth, top_k, oob):
    model, X, _ = classified(n_rows, n_trees, max_depth=max_depth)
    shares = naive_proximity(model, X, oob=oob)
    assert_holds(proximity(model, X, oob=oob), shares)
    assert_holds_top(proximity(model, X, top_k=top_k, oob=oob), shares, top_k, True)


@pytest.mark.parametrize("oob", [False, True])
def test_many_rows_in_small_leaves(oob):
    """Their counters are read back through the lists, where columns come in no order."""
    X = np.random.default_rng(0).normal(size=(2000, 3))
    model = quickwood.RandomForestRegressor(8, random_state=0, min_samples_leaf=2).fit(X, X.sum(axis=1))
    shares = naive_proximity(model, X, oob=oob)
    assert_holds(proximity(model, X, oob=oob), shares)
    assert_holds_top(proximity(model, X, top_k=3, oob=oob), shares, 3, True)
    expected = naive_outliers(shares, np.zeros(len(X)))
    np.testing.assert_allclose(outlier_scores(model, X, X.sum(axis=1), oob=oob), expected, atol=1e-9)


@pytest.mark.parametrize("n_trees", [20, 130])
def test_new_rows_against_others(n_trees):
    model, X, _ = classified(700, n_trees)
    for rows, columns in ((X[:50] + 0.1, X), (X, X[:3]), (X[:1], X[:200])):
        shares = naive_proximity(model, rows, columns)
        assert_holds(proximity(model, rows, columns), shares)
        assert_holds_top(proximity(model, sparse.csr_array(rows), columns, 5), shares, 5, False)


@pytest.mark.parametrize(("n_trees", "max_depth"), [(50, 3), (50, None), (130, 6)])
def test_blocks_that_are_passed_over_hold_no_near_row(n_trees, max_depth):
    model, X, _ = classified(9000, n_trees, max_depth=max_depth)
    shares = naive_proximity(model, X[:150], X)
    assert_holds_top(proximity(model, X, top_k=8)[:150], shares, 8, True)
    assert_holds_top(proximity(model, X[:150], X, top_k=200), shares, 200, False)


def test_a_single_tree_gives_zeros_and_ones():
    X, y = load_iris(return_X_y=True)
    tree = quickwood.DecisionTreeClassifier().fit(X, y)
    assert_holds(proximity(tree, X), naive_proximity(tree, X))


def test_threads_change_no_bit():
    results = []
    for n_jobs in (1, 3):
        model, X, y = classified(3000, 30, n_jobs=n_jobs)
        nearest = proximity(model, X, top_k=5)
        results.append([nearest.data, nearest.indices, outlier_scores(model, X, y, oob=True), embed(model, X)])
    for one, other in zip(*results, strict=True):
        np.testing.assert_array_equal(one, other)


def test_a_matrix_too_large_is_refused_before_its_rows_are_counted(monkeypatch):
    model, X, y = classified(20_000, 5, max_depth=1)
    monkeypatch.setattr(room, "available_bytes", lambda: 10**8)
    counted, totals = [], Meetings.totals
    monkeypatch.setattr(Meetings, "totals", lambda *args: counted.append(totals(*args)) or counted[-1])
    with pytest.raises(MemoryError, match="Pass top_k"):
        proximity(model, X)
    assert sum(map(len, counted)) <= 256
    with pytest.raises(MemoryError, match="smaller top_k"):
        proximity(model, X, top_k=5000)
    assert proximity(model, X, top_k=10).nnz == 200_000
    assert np.isfinite(outlier_scores(model, X, y)).all()
    monkeypatch.setattr(room, "available_bytes", lambda: 10**6)
    with pytest.raises(MemoryError, match="fewer rows or trees"):
        embed(model, X)


def test_a_container_limit_lowers_the_available_memory(monkeypatch, tmp_path):
    monkeypatch.setattr(room, "_CONTAINER_LIMIT", tmp_path / "memory.max")
    (tmp_path / "memory.max").write_text("max\n")
    assert room.available_bytes() > 10**6
    (tmp_path / "memory.max").write_text("1000000\n")
    assert room.available_bytes() < 10**6


def test_bad_requests_name_their_cause():
    model, X, y = classified(200)
    for top_k in (0, -1, 2.5, True, "3"):
        with pytest.raises(ValueError, match="top_k must be"):
            proximity(model, X, top_k=top_k)
    with pytest.raises(ValueError, match="takes no Y"):
        proximity(model, X, X, oob=True)
    with pytest.raises(ValueError, match="training data"):
        proximity(model, X[::-1], oob=True)
    with pytest.raises(ValueError, match="bootstrap=True"):
        proximity(classified(50, bootstrap=False)[0], X, oob=True)
    with pytest.raises(ValueError, match="limited to 32767"):
        proximity(classified(4, 2**15)[0], X)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        outlier_scores(model, X, y[1:])
    with pytest.raises(ValueError, match="only 1 row"):
        embed(model, X[:1])
    with pytest.raises(NotFittedError):
        embed(UnsupervisedForest(), X)
    with pytest.raises(TypeError, match="from_sklearn"):
        outlier_scores(object(), X)


@pytest.mark.parametrize("oob", [False, True])
@pytest.mark.parametrize("n_trees", [40, 200])
def test_outlier_scores_equal_the_naive_ones(n_trees, oob):
    model, X, y = classified(400, n_trees)
    labels = np.array(["b", "c", "a"])[y]
    expected = naive_outliers(naive_proximity(model, X, oob=oob), labels)
    np.testing.assert_allclose(outlier_scores(model, X, labels, oob=oob), expected, atol=1e-9)


def test_a_wrong_label_is_the_top_outlier():
    X, y = load_iris(return_X_y=True)
    y[7] = 2
    model = quickwood.RandomForestClassifier(random_state=0).fit(X, y)
    scores = outlier_scores(model, X, y)
    assert scores[7] == scores[y == 2].max() > 10
    np.testing.assert_array_equal(outlier_scores(model, X), outlier_scores(model, X, model.predict(X)))


def test_classes_without_spread_have_finite_scores():
    X, y = np.array([0.0] * 30 + [5] + [1] * 10 + [9])[:, None], np.array([0] * 31 + [1] * 10 + [2])
    scores = outlier_scores(quickwood.RandomForestClassifier(random_state=0).fit(X, y), X, y)
    assert scores[30] > 10
    assert not np.delete(scores, [30, 41]).any() and np.isnan(scores[41])  # which is alone in its class


@pytest.mark.parametrize("n_rows", [30, 400])
def test_embedding_equals_classical_scaling(n_rows):
    model, X, _ = classified(n_rows)
    centring = np.eye(n_rows) - 1 / n_rows
    values, vectors = np.linalg.eigh(-centring @ (1 - naive_proximity(model, X)) @ centring / 2)
    result = embed(model, X)
    np.testing.assert_allclose(pdist(result.coordinates), pdist(vectors[:, -2:] * np.sqrt(values[-2:])), atol=1e-7)
    np.testing.assert_allclose(result.explained, values[:-3:-1] / values.sum())


@pytest.mark.parametrize("size", [5, 100])
def test_equal_eigenvalues_and_equal_rows(size):
    y = np.arange(3).repeat(size)
    model = quickwood.RandomForestClassifier(10, bootstrap=False).fit(y[:, None], y)
    np.testing.assert_allclose(pdist(np.asarray(embed(model, y[:, None]))[::size]), 1)
    result = embed(model, np.zeros((3 * size, 1)))
    assert not result.coordinates.any() and not result.explained.any()


def test_the_map_shows_each_label_as_text():
    model, X, y = classified(90)
    result = embed(model, X)
    figure = result.plot(np.array(["_a", "$\\b$", "c"])[y])
    figure.savefig(io.BytesIO())
    (ax,) = figure.axes
    assert [text.get_text().strip() for text in ax.get_legend().texts] == ["\\$\\b\\$", "_a", "c"]
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), result.coordinates)
    assert len(np.unique(ax.collections[0].get_facecolors(), axis=0)) == 3
    assert len(result.plot([f"id{row}" for row in range(89)] + [None]).axes[0].get_legend().texts) == 10
    assert len(result.plot(X[:, 0]).axes) == 2  # with a colour bar
    assert embed(model, X, 1).plot().axes[0].get_legend() is None
    with pytest.raises(ValueError, match="inconsistent numbers"):
        result.plot(y[1:])


def test_synthetic_rows_keep_the_marginals_and_lose_the_dependence():
    ids = 2**60 + np.arange(2000)
    both = Synthetic(0).added_to(Matrix.from_numbers(np.column_stack([ids, ids])))
    cells = both.values.astype(np.int64) + both.remainders - 2**60
    np.testing.assert_array_equal(cells[:2000, 0], np.arange(2000))
    np.testing.assert_allclose(np.sort(cells[2000:], axis=0), cells[:2000], atol=100)
    assert abs(np.corrcoef(cells[2000:].T)[0, 1]) < 0.1


def test_the_unsupervised_forest_is_a_classifier_of_real_against_synthetic_rows():
    X, _ = load_iris(return_X_y=True)
    parameters = {"n_estimators": 40, "random_state": 3, "oob_score": True, "min_samples_leaf": 0.01}
    model = UnsupervisedForest(**parameters).fit(X)
    twin = quickwood.RandomForestClassifier(**parameters)
    twin.fit(Synthetic(3).added_to(Matrix(X)).values, [0] * 150 + [1] * 150)
    np.testing.assert_array_equal(model.apply(X), twin.apply(X))
    assert model.oob_score_ == twin.oob_score_ > 0.8
    grown = UnsupervisedForest(**parameters | {"n_estimators": 25, "warm_start": True}).fit(X)
    np.testing.assert_array_equal(grown.set_params(n_estimators=40).fit(X).apply(X), model.apply(X))


def test_the_tools_need_no_labels(tmp_path):
    X, species = load_iris(return_X_y=True)
    frame = pd.DataFrame(X).assign(size=pd.cut(X[:, 2], 3).astype(str))
    frame.iloc[::9, 1] = np.nan
    frame.iloc[0, :4] = [7.7, 2.2, 1.2, 2.4]
    UnsupervisedForest(random_state=0).fit(frame).save(tmp_path / "model")
    model = quickwood.load(tmp_path / "model")
    assert_holds(proximity(model, frame, oob=True), naive_proximity(model, frame, oob=True))
    rows, columns = proximity(model, frame, top_k=4).nonzero()
    assert np.mean(species[rows] == species[columns]) > 0.9
    assert outlier_scores(model, frame).argmax() == 0
    for other in (frame[::-1], frame[1:]):
        with pytest.raises(ValueError, match="training data"):
            proximity(model, other, oob=True)


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([UnsupervisedForest(5)])
def test_common_check(estimator, check):
    check(estimator)


def test_new_rows_are_scored_against_reference_rows():
    X, y = load_iris(return_X_y=True)
    model = quickwood.RandomForestClassifier(random_state=0).fit(X[::2], y[::2])
    usual, new = naive_proximity(model, X[::2]), proximity(model, X[1::2], X[::2]).toarray()
    expected = np.empty(75)
    for label in range(3):
        known, own = y[::2] == label, y[1::2] == label
        raw = 1 / (usual[known][:, known] ** 2).sum(axis=1)
        spread = 1.4826 * np.median(np.abs(raw - np.median(raw)))
        expected[own] = (1 / (1 + (new[own][:, known] ** 2).sum(axis=1)) - np.median(raw)) / spread
    found = outlier_scores(model, X[1::2], y[1::2], reference=X[::2], reference_y=y[::2])
    np.testing.assert_allclose(found, expected)
    assert outlier_scores(model, X[1:2], y[1:2], reference=X[::2], reference_y=y[::2]) == found[0]
    assert outlier_scores(model, X[1:2], [2], reference=X[::2])[0] > 10
    assert np.isnan(outlier_scores(model, X[1:2], [7], reference=X[::2])[0])
    for kind in np.array, sparse.csr_array:
        scores = outlier_scores(model, kind([[1000.0] * 4, [5, 3, -20, 0.2], X[0]]), reference=kind(X))
        assert np.isinf(scores).tolist() == [True, True, False]
    with pytest.raises(ValueError, match=r"reference=, or use quickwood\.IsolationForest"):
        outlier_scores(model, [[1000] * 4])
