import numpy as np
import pytest
from inspection_data import mixed_frame
from scipy import sparse

from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.inspection import (
    held_out,
    oob_curve,
    oob_permutation_importance,
    permutation_importance,
    strength_and_correlation,
    unbiased_importance,
)

X, TARGETS = mixed_frame(800)
TOOLS = [oob_curve, oob_permutation_importance, strength_and_correlation, unbiased_importance]
MODELS = [
    (RandomForestClassifier(4), "label"),
    (RandomForestClassifier(4, min_samples_leaf=9, class_weight="balanced", voting="hard"), "label"),
    (RandomForestClassifier(4, min_samples_leaf=3), ["label", "side"]),
    (RandomForestRegressor(4, replace=False), "amount"),
    (RandomForestRegressor(4, max_depth=5), ["amount", "flag"]),
    (RandomForestRegressor(4, max_depth=4, criterion="absolute_error"), "amount"),
]


@pytest.fixture(params=MODELS, scope="module")
def fitted(request):
    model, target = request.param
    return model.set_params(random_state=0).fit(X, TARGETS[target]), TARGETS[target].to_numpy()


def trees_and_rows(model, n_rows):
    return [
        (tree, np.setdiff1d(range(n_rows), own)) for tree, own in zip(model, model.estimators_samples_, strict=True)
    ]


def losses(model, predicted, y):
    errors = predicted != y if model._current().classes else (predicted - y) ** 2
    return errors.reshape(len(y), -1).mean(axis=1)


def split_mix(key, counter):
    x = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = (x ^ x >> shift) * factor % 2**64
    return x ^ x >> 31


def donors_of(rows, tree_seed, seed):
    key, ring = split_mix(split_mix(tree_seed, -2), seed), rows.copy()
    for at in range(len(rows)):
        other = split_mix(key, at) * (at + 1) >> 64
        ring[[at, other]] = ring[[other, at]]
    return np.roll(ring, -1)[np.argsort(ring)]


def check_permutations(model, X, y, result, groups, seed=0):
    rises, all_rows = [], []
    for tree, rows in trees_and_rows(model, len(X)):
        donors, own = donors_of(rows, tree.random_state, seed), X.iloc[rows]
        permuted = [own.assign(**{name: X[name].to_numpy()[donors] for name in group}) for group in groups]
        before, *after = (losses(model, tree.predict(frame), y[rows]) for frame in [own, *permuted])
        rises.append(np.array(after) - before)
        all_rows.append(rows)
    by_tree = np.array([own.mean(axis=1) for own in rises])
    np.testing.assert_allclose(result.importances_mean, by_tree.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(result.importances_std, by_tree.std(axis=0), atol=1e-12)
    if model._current().classes and y.ndim == 1:
        by_class = [np.hstack(rises)[:, y[np.hstack(all_rows)] == name].mean(axis=1) for name in model.classes_]
        np.testing.assert_allclose(result.class_importances.T, by_class, atol=1e-12)


def test_permutation_importance_equals_predicting_on_permuted_columns(fitted):
    model, y = fitted
    check_permutations(model, X, y, oob_permutation_importance(model, X, y), [[name] for name in X])


def test_groups_move_together_through_combined_features():
    y = TARGETS["amount"].to_numpy()
    model = RandomForestRegressor(3, n_combined_features=2, max_features=3, random_state=0).fit(X, y)
    result = oob_permutation_importance(model, X, y, groups={"pair": ["gaps", 3]}, random_state=5)
    assert result.feature_names == ["pair", "number", "few", "wide"]
    check_permutations(model, X, y, result, [["gaps", "many"], ["number"], ["few"], ["wide"]], seed=5)
    for groups in ({"a": ["gaps"], "b": ["gaps", "few"]}, {"a": []}, {"a": ["nothing"]}):
        with pytest.raises(ValueError, match=r"at least one column|no feature 'nothing'"):
            oob_permutation_importance(model, X, y, groups=groups)


def test_unbiased_importance_equals_a_loop_over_splits(fitted):
    model, y = fitted
    table = y.reshape(len(y), -1)
    amounts = np.hstack([table[:, [at]] == own for at, own in enumerate(model._current().classes)] or [table]).astype(
        float
    )
    scores = np.zeros((len(model), X.shape[1]))
    for score, (tree, rows) in zip(scores, trees_and_rows(model, len(X)), strict=True):
        passes, own = tree.decision_path(X.iloc[rows]).toarray().T == 1, tree.tree_.structure
        for node in own.splits[passes[own.splits].any(axis=1)]:
            centred = amounts[rows] - amounts[rows][passes[node]].mean(axis=0)
            for child in (own.left[node], own.left[node] + 1):
                gain = (centred[passes[child]] @ (own.values[child] - own.values[node])).sum()
                score[own.features[node]] += gain / len(rows) / model.n_outputs_
    result = unbiased_importance(model, X, y)
    np.testing.assert_allclose(result.importances_mean, scores.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(result.importances_std, scores.std(axis=0), atol=1e-12)


def test_noise_scores_zero_however_many_values_it_has():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(size, size=6000) for size in (2, 2, 20, 10**6, 300)])
    y = X[:, 0] ^ (rng.random(6000) < 0.3)
    model = RandomForestClassifier(20, categorical_features=[4], random_state=0).fit(X, y)
    assert model.feature_importances_[3] > model.feature_importances_[0]
    signal, *noise = unbiased_importance(model, X, y).importances_mean
    assert np.abs(noise).max() < 0.15 * signal


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_the_curve_equals_the_error_of_each_smaller_forest(fitted):
    model, y = fitted
    curve, sums, n_votes = (
        oob_curve(model, X, y),
        np.zeros((len(X), model._current().forest.width)),
        np.zeros((len(X), 1)),
    )
    for number, (tree, rows) in enumerate(trees_and_rows(model, len(X))):
        values, is_hard = tree._current().values(X.iloc[rows]), getattr(model, "voting", "") == "hard"
        sums[rows] += np.eye(3)[values.argmax(axis=1)] if is_hard else values
        n_votes[rows] += 1
        seen = n_votes[:, 0] > 0
        means = sums[seen] / n_votes[seen]
        errors = losses(
            model,
            (model._current().labels(means) if model._current().classes else means).reshape(y[seen].shape),
            y[seen],
        )
        assert (curve.errors[number], curve.n_rows[number]) == pytest.approx((errors.mean(), seen.sum()))
        if curve.class_names:
            assert curve.class_errors[number] == pytest.approx([errors[y[seen] == at].mean() for at in model.classes_])


def test_strength_and_correlation_follow_breimans_formulas():
    y = np.unique(TARGETS["label"], return_inverse=True)[1]
    model = RandomForestClassifier(30, min_samples_leaf=3, voting="hard", oob_score=True, random_state=0).fit(X, y)
    shares, everyone = model.oob_decision_function_, np.arange(len(y))
    rivals = np.where(np.eye(3)[y], -1, shares).argmax(axis=1)
    margins, spreads = shares[everyone, y] - shares[everyone, rivals], []
    for tree, rows in trees_and_rows(model, len(X)):
        right, rival = (np.mean(tree.predict(X.iloc[rows]) == own[rows]) for own in (y, rivals))
        spreads.append(np.sqrt(right + rival - (right - rival) ** 2))
    strength, correlation = margins.mean(), margins.var() / np.mean(spreads) ** 2
    result = strength_and_correlation(model, X, y)
    assert (result.strength, result.correlation) == pytest.approx((strength, correlation))
    assert result.bound == pytest.approx(correlation * (1 - strength**2) / strength**2)
    assert result.bound > result.error == pytest.approx(1 - model.oob_score_)
    assert oob_curve(model, X, y).errors[-1] == pytest.approx(1 - model.oob_score_)


def test_correlation_in_regression():
    y = TARGETS["amount"].to_numpy()
    model = RandomForestRegressor(30, oob_score=True, random_state=0).fit(X, y)
    errors = [np.mean((tree.predict(X.iloc[rows]) - y[rows]) ** 2) for tree, rows in trees_and_rows(model, len(X))]
    correlation = np.mean((model.oob_prediction_ - y) ** 2) / np.mean(np.sqrt(errors)) ** 2
    result = strength_and_correlation(model, X, y)
    assert (result.correlation, result.bound) == pytest.approx((correlation, correlation * np.mean(errors)))


@pytest.mark.parametrize("tool", TOOLS)
def test_threads_sparseness_and_batches_change_nothing(tool, monkeypatch):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(9000, 4)) * (rng.random((9000, 4)) < 0.5)
    y, X[::7, 1] = X[:, 0] + X[:, 1], np.nan
    model = RandomForestRegressor(8, max_depth=9, n_jobs=1, random_state=0).fit(X, y)
    expected = tool(model, X, y).to_frame()
    assert tool(model.set_params(n_jobs=3), X, y).to_frame().equals(expected)
    assert tool(model, sparse.csr_array(X), y).to_frame().equals(expected)
    monkeypatch.setattr(held_out, "_PAIRS_AT_ONCE", 3 * 9000)
    monkeypatch.setattr(permutation_importance, "_MOST_RISES", 3 * 4)
    np.testing.assert_allclose(tool(model, X, y).to_frame().iloc[:, 1:], expected.iloc[:, 1:], atol=1e-12)


@pytest.mark.parametrize("tool", TOOLS)
def test_other_data_and_models_without_out_of_bag_rows_are_refused(tool):
    y = TARGETS["amount"]
    with pytest.raises(ValueError, match="not this model's training data"):
        tool(RandomForestRegressor(3).fit(X, y), X[::-1], y[::-1])
    for model in (DecisionTreeRegressor(), RandomForestRegressor(2, bootstrap=False)):
        with pytest.raises(ValueError, match="bootstrap=True"):
            tool(model.fit(X, y), X, y)
    with pytest.raises(ValueError, match="every tree drew every row"):
        tool(RandomForestRegressor(2, replace=False, max_samples=1.0).fit(X, y), X, y)
