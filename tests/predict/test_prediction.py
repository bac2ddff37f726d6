"""Predictions equal a naive walk, and the same bits come back however the work is divided."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from oracle import rows_by_node, walk
from scipy import sparse

from quickwood import ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.forest import nodes
from quickwood.structure import Structure


def make_data(seed, n_rows, n_features, missing=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + 1e9 * (np.arange(n_features) == 1)
    y = np.sin(2 * X[:, 0]) + X[:, -1] % 1 + rng.normal(size=n_rows) / 2
    return np.where(rng.random(X.shape) < missing, np.nan, X), y


@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**32),
    n_features=st.sampled_from([1, 3, 15, 16, 17, 31, 32, 70]),
    n_queries=st.sampled_from([1, 5, 130, 700, 3000]),
    missing=st.sampled_from([0, 0.001, 0.2]),
    n_trees=st.sampled_from([1, 4, 9]),
)
def test_predictions_equal_a_naive_walk(seed, n_features, n_queries, missing, n_trees):
    X, y = make_data(seed, 150, n_features, missing)
    queries = make_data(seed + 1, n_queries, n_features, missing)[0]
    for model, targets in ((RandomForestRegressor(n_trees), y), (RandomForestClassifier(n_trees, max_depth=5), y // 1)):
        model.set_params(random_state=seed).fit(X, targets)
        leaves = np.column_stack([walk(tree.tree_, queries) for tree in model.estimators_])
        assert_array_equal(model.apply(queries), leaves)
        total = 0
        for tree, own in zip(model.estimators_, leaves.T, strict=True):
            total = total + tree.tree_.value[own, 0]
        predicted = model.predict_proba(queries) if targets is not y else model.predict(queries)[:, None]
        assert_array_equal(predicted, total / n_trees)


LAYOUTS = {
    "rows": np.ascontiguousarray,
    "columns": np.asfortranarray,
    "every other column": lambda X: X.repeat(2, axis=1)[:, ::2],
    "every other row": lambda X: np.asfortranarray(X.repeat(2, axis=0))[::2],
    "backwards": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_layout_of_the_input_reaches_the_same_leaves(layout, dtype):
    rng = np.random.default_rng(0)
    values = np.array([-np.inf, -1, -1e-45, -0.0, 0.0, 1e-45, 1, np.inf, np.nan, -np.nan], dtype)
    X = rng.choice(values, (1500, 19))
    X[:700] = np.nan_to_num(X[:700], posinf=np.inf, neginf=-np.inf)
    forest = RandomForestRegressor(3, max_features=3, n_jobs=3, random_state=0).fit(X, rng.normal(size=len(X)))
    expected = np.column_stack([walk(tree.tree_, X) for tree in forest])
    for n_rows in (1, 17, 47, 65, 257, 1500):
        assert_array_equal(forest.apply(LAYOUTS[layout](X[-n_rows:])), expected[-n_rows:])


@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_only_the_columns_in_use_are_read_from_wide_data(layout, dtype):
    X, y = make_data(0, 300, 900, 0.05)
    X[:, 5], X[:, 899] = np.digitize(y, [0, 0.5, 1]) * 7 % 4, X[:, 899] * 1e-4 + 1e9
    X = X.astype(dtype)
    weights = np.where(np.isin(np.arange(900), [5, 899]), 100, 1)
    forest = RandomForestRegressor(6, max_depth=4, max_features=3, feature_weights=weights, random_state=0)
    forest.set_params(categorical_features=[5]).fit(X, y)
    predictor = forest._current().predictor
    assert predictor._picked.pays_along_rows and predictor._picked.trees.n_masked
    assert len(predictor.forest.records) or dtype is np.float32
    expected = np.column_stack([walk(tree.tree_, X) for tree in forest])
    means = sum(tree.tree_.value[own, 0, 0] for tree, own in zip(forest, expected.T, strict=True)) / 6
    for n_rows in (1, 17, 65, 300):
        assert_array_equal(forest.apply(LAYOUTS[layout](X[:n_rows])), expected[:n_rows])
        assert_array_equal(forest.predict(LAYOUTS[layout](X[:n_rows])), means[:n_rows])


@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
def test_a_block_that_is_sifted_reaches_the_leaves_that_single_rows_do():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers((300, 40, 5), size=(6000, 3)), rng.normal(size=(6000, 2)) + np.array([0, 1e9])])
    y = rng.normal(size=300)[X[:, 0].astype(int)] + X[:, 2] % 2 + X[:, 3] + rng.normal(size=len(X))
    X[rng.random(X.shape) < 0.05] = np.nan
    forest = RandomForestRegressor(8, max_features=2, categorical_features=[0, 1, 2], oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="OOB"):
        forest.fit(X, y)
    assert {nodes.WIDE, nodes.MASKED, nodes.LISTED, nodes.HASHED} <= set(Structure(forest._current().forest).forms)
    queries = np.where(rng.random(X.shape) < 0.05, 1000, X)[:2000]
    singly = np.vstack([forest.apply(rows) for rows in np.split(queries, 100)])
    assert_array_equal(forest.apply(queries), singly)
    assert_array_equal(forest.apply(queries[:100]), singly[:100])
    votes = np.array([np.concatenate([tree.predict(rows) for rows in np.split(X, 150)]) for tree in forest])
    for own, drawn in zip(votes, forest.estimators_samples_, strict=True):
        own[drawn] = np.nan
    assert_allclose(forest.oob_prediction_, np.ma.masked_invalid(votes).mean(axis=0).filled(np.nan))


@pytest.mark.parametrize("missing", [0, 0.05])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_rows_of_one_feature_reach_the_same_leaves_when_put_in_order(missing, offset, monkeypatch):
    monkeypatch.setattr("quickwood.predict.predictor._MOST_BLOCK_ROWS", 1100)
    (X, y), queries = make_data(0, 3000, 1, 0.02), np.round(make_data(1, 3001, 1, missing)[0], 3) + offset
    forest = RandomForestRegressor(40, oob_score=True, n_jobs=2, random_state=0).fit(X + offset, y)
    queries[:4, 0] = np.inf, -np.inf, -0.0, forest[0].tree_.threshold[0]
    assert_array_equal(forest.apply(queries), np.column_stack([walk(tree.tree_, queries) for tree in forest]))
    monkeypatch.setattr("quickwood.predict.predictor._FEWEST_SORTED_NODES", 10**9)
    assert_array_equal(forest.oob_prediction_.copy(), forest.fit(X + offset, y).oob_prediction_)


@pytest.mark.parametrize("depth", range(1, 9))
def test_shallow_trees_give_a_batch_what_they_give_single_rows(depth):
    X, y = make_data(0, 700, 5, 0.05)
    X[:, 0], X[:, 2] = X[:, 0] * 100 // 1 % 9, X[:, 2] * 100 // 1 % 70
    for levels in ([], [0], [0, 2]):
        forest = RandomForestClassifier(20, max_depth=depth, categorical_features=levels, random_state=0).fit(X, y // 1)
        singly = np.vstack([forest.predict_proba(rows) for rows in np.split(X, 35)])
        leaves = np.column_stack([walk(tree.tree_, X) for tree in forest])
        for n_rows in (100, 129, 700):
            assert_array_equal(forest.predict_proba(X[:n_rows]), singly[:n_rows])
            assert_array_equal(forest.apply(X[:n_rows]), leaves[:n_rows])


@pytest.mark.parametrize("n_trees", [1, 2, 4, 30])
@pytest.mark.parametrize(("n_classes", "leaf_size"), [(2, 1), (2, 2), (3, 1), (19, 4)])
def test_stopping_once_the_class_is_settled_changes_no_label(n_trees, n_classes, leaf_size, monkeypatch):
    monkeypatch.setattr("quickwood.predict.predictor._STEPS_PER_CLASS", 0)
    X, y = make_data(0, 3000, 4)
    labels = np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes))
    forest = RandomForestClassifier(n_trees, min_samples_leaf=leaf_size, random_state=0).fit(X[:500], labels[:500])
    for rows in (X, X[:130], X[:200]):
        assert_array_equal(forest.predict(rows), forest.predict_proba(rows).argmax(axis=1))


@pytest.mark.parametrize("most_narrow", [2**31 - 1, 0])
def test_decision_paths_equal_a_naive_walk(most_narrow, monkeypatch):
    monkeypatch.setattr("quickwood.structure.paths._MOST_NARROW", most_narrow)
    monkeypatch.setattr("quickwood.structure.paths._PAIRS_PER_TASK", 50)
    X, y = make_data(0, 80, 4, 0.1)
    forest = RandomForestRegressor(3, random_state=0).fit(X, y)
    paths, starts = forest.decision_path(X)
    for tree, start in zip(forest, starts, strict=False):
        for node, rows in rows_by_node(tree.tree_, X).items():
            assert_array_equal(paths[:, start + node].nonzero()[0], rows)


@pytest.mark.parametrize("forest", [RandomForestRegressor, RandomForestClassifier, ExtraTreesClassifier])
def test_results_are_the_same_bits_for_any_threads_and_batch_size(forest):
    X, y = make_data(0, 4000, 9, 0.05)
    y, method = (y, "predict") if forest is RandomForestRegressor else (y // 1, "predict_proba")
    results = []
    for n_jobs in (1, 2, 7):
        model = forest(31, min_samples_leaf=3, bootstrap=True, oob_score=True, n_jobs=n_jobs, random_state=3).fit(X, y)
        predict = getattr(model, method)
        results.append((predict(X), model.oob_score_, model.feature_importances_))
        assert_array_equal(np.concatenate([predict(part) for part in np.split(X, [1, 2, 50, 400])]), results[0][0])
        for found, expected in zip(results[-1], results[0], strict=True):
            assert_array_equal(found, expected)


def test_forests_of_different_seeds_share_no_tree():
    X, y = make_data(0, 200, 5)
    forests = [RandomForestRegressor(20, random_state=seed).fit(X, y) for seed in range(4)]
    assert len({tree.tree_.threshold.tobytes() for forest in forests for tree in forest}) == 80


def test_a_hard_vote_counts_trees_even_with_impure_leaves():
    X, y = make_data(0, 400, 4)
    forest = RandomForestClassifier(15, min_samples_leaf=25, voting="hard", random_state=0).fit(X, y // 1)
    votes = np.array([tree.predict(X) for tree in forest])
    shares = (votes[..., None] == forest.classes_).mean(axis=0)
    assert_allclose(forest.predict_proba(X), shares)
    assert_array_equal(forest.predict(X), forest.classes_[shares.argmax(axis=1)])
    soft = forest.set_params(voting="soft").predict_proba(X)
    assert_allclose(soft, np.mean([tree.predict_proba(X) for tree in forest], axis=0))
    assert (soft.argmax(axis=1) != shares.argmax(axis=1)).any()


@pytest.mark.parametrize("voting", ["soft", "hard"])
@pytest.mark.parametrize("parameters", [{}, {"replace": False}, {"max_samples": 90, "class_weight": "balanced"}])
def test_out_of_bag_results_equal_a_naive_average(voting, parameters):
    X, y = make_data(0, 203, 4)
    forest = RandomForestClassifier(40, max_depth=3, oob_score=True, voting=voting, random_state=0, **parameters)
    forest.fit(X, y > 0.5)
    shares = np.array([tree.predict_proba(X) for tree in forest])
    shares = np.eye(2)[shares.argmax(axis=2)] if voting == "hard" else shares
    for tree, drawn, tree_shares in zip(forest, forest.estimators_samples_, shares, strict=True):
        assert tree.tree_.weighted_n_node_samples[0] == len(drawn)
        assert tree.tree_.n_node_samples[0] == len(set(drawn))
        tree_shares[drawn] = np.nan
    assert_allclose(forest.oob_decision_function_, np.nanmean(shares, axis=0))


def test_splits_whose_link_overflows_are_walked_through_records():
    rng = np.random.default_rng(0)
    n_rows, n_features = 3000, 2**21
    columns = rng.choice(n_features, 6, replace=False)
    values = rng.normal(size=(n_rows, 6)).astype(np.float32)
    X = sparse.csr_array(
        (values.ravel(), (np.arange(n_rows).repeat(6), np.tile(columns, n_rows))), (n_rows, n_features)
    )
    y = rng.normal(size=n_rows)
    forest = RandomForestRegressor(1, bootstrap=False).fit(X, y)
    assert (forest[0].tree_.structure.records >= 0).any()
    assert_array_equal(forest.predict(X), y)
