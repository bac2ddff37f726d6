"""Every split of a survival tree is the best that a search of all cuts finds, from the definition of the test."""

import dataclasses

import numpy as np
import pytest
from scipy import sparse
from survival_data import life_table, rows_of, simulate

from quickwood.grow import shortcuts
from quickwood.survival import RandomSurvivalForest

CASES = {
    "plain": {},
    "ties": {"step": 0.25},
    "delayed": {"delayed": True},
    "causes": {"n_causes": 2},
    "all": {"step": 0.125, "delayed": True, "n_causes": 3},
}


def statistics(y, weights, sides, n_causes):
    """For each column of `sides`: the score, and the larger of the events had and expected on the poorer side."""
    times = np.unique(y["time"][y["event"] > 0])
    at_risk, hazards = life_table(y, weights, times, n_causes)
    expected = np.array([hazards @ (at_risk.T * weights) @ side for side in (sides, ~sides)])
    had = np.array([weights * (y["event"] == cause + 1) for cause in range(n_causes)])
    had = np.array([had @ sides, had @ ~sides])
    scores = ((had[0] - expected[0]) ** 2).sum(axis=0) * (1 / np.maximum(expected.sum(axis=1), 1e-12)).sum(axis=0)
    return scores, np.maximum(had.sum(axis=1), expected.sum(axis=1)).min(axis=0)


def all_sides(X):
    below = [column[:, None] <= np.unique(column[~np.isnan(column)]) for column in X.T]
    return np.hstack([*below, *(own | np.isnan(column)[:, None] for own, column in zip(below, X.T, strict=True))])


def assert_best_splits(model, X, y, weights, leaf_size, min_events=0.0):
    tree, n_causes = model.estimators_[0], len(model.causes_)
    paths, left = tree.decision_path(X).toarray() > 0, tree.tree_.children_left
    assert len(left) > 8
    for node in range(len(left)):
        rows = paths[:, node] & (weights > 0)
        sides = all_sides(X[rows])
        scores, events = statistics(rows_of(y, rows), weights[rows], sides, n_causes)
        sizes = np.minimum(sides.sum(axis=0), (~sides).sum(axis=0))
        best = scores[(sizes >= leaf_size) & (events >= min_events - 1e-9)].max(initial=0)
        if left[node] < 0:
            assert best < 1e-9 or rows.sum() < model.min_samples_split
            continue
        score, event = statistics(rows_of(y, rows), weights[rows], paths[rows, left[node], None], n_causes)
        assert score[0] == pytest.approx(best, rel=1e-7, abs=1e-9)
        assert event[0] >= min_events - 1e-9


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("weighing", ["bootstrap", "real"])
def test_every_split_is_the_best(case, weighing):
    X, y, _ = simulate(400, **CASES[case])
    X[:, 2], X[::7, 3] = np.floor(X[:, 2] * 5), np.nan
    weights = np.random.default_rng(1).random(len(X)) if weighing == "real" else None
    model = RandomSurvivalForest(1, max_features=None, min_samples_leaf=3, bootstrap=weights is None, random_state=0)
    model.fit(X, y, weights)
    drawn = np.bincount(model.estimators_samples_[0], minlength=len(X)) if weights is None else weights
    assert_best_splits(model, X, y, drawn, 3)


@pytest.mark.parametrize("case", ["plain", "all"])
def test_by_default_a_leaf_has_or_expects_eight_events(case):
    X, y, _ = simulate(900, **CASES[case])
    model = RandomSurvivalForest(1, max_features=None, bootstrap=False).fit(X, y)
    assert_best_splits(model, X, y, np.ones(len(X)), 3, min_events=8)


def test_a_few_rows_that_all_fail_at_once_get_a_leaf():
    X, y, _ = simulate(3000)
    X[:, 3], y["time"][:20], y["event"][:20] = np.arange(3000) < 20, 1e-6, 1
    assert (
        RandomSurvivalForest(20, max_features=None).fit(X, y).predict_survival_function(X[:20], times=1e-5).max() < 0.1
    )


@pytest.mark.parametrize("case", ["plain", "all"])
def test_no_shortcut_or_sparse_input_changes_a_tree(case, monkeypatch):
    X, y, _ = simulate(3000, **CASES[case])
    X = np.hstack([X, np.random.default_rng(0).random((len(X), 8))])

    def risks(X):
        return RandomSurvivalForest(3, max_features=None, min_samples_leaf=2, random_state=0).fit(X, y).predict(X)

    expected, thin = risks(X), np.where(X > 0.97, X, 0)
    np.testing.assert_array_equal(risks(sparse.csr_array(thin)), risks(thin))
    plain = dataclasses.replace(shortcuts.SHORTCUTS, bounds_bins=False, previews=False, most_compared_real_entries=8)
    monkeypatch.setattr(shortcuts, "SHORTCUTS", plain)
    np.testing.assert_array_equal(risks(X), expected)


def test_levels_are_ordered_by_their_rates_in_a_large_node():
    random = np.random.default_rng(0)
    levels, is_frail = random.integers(40, size=200_000), random.random(40) < 0.5
    y = {"event": np.ones(len(levels), bool), "time": random.exponential(np.where(is_frail, 1, 1.25)[levels])}
    model = RandomSurvivalForest(6, max_depth=1, categorical_features=[0], random_state=0).fit(levels[:, None], y)
    risks = [tree.predict(np.arange(40)[:, None]) for tree in model]  # some trees take the levels in a random order
    assert any(np.array_equal(own == own.max(), is_frail) for own in risks)
