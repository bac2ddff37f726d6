"""Honest forests, and their standard errors."""

import numpy as np
import pytest
from forests import FITS, tables, targets, weights
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

import quickwood
from quickwood import ExtraTreesRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood.convert import to_sklearn
from quickwood.inspection import oob_permutation_importance, shap_values, unbiased_importance
from quickwood.structure import Structure

pytestmark = pytest.mark.kernels
X, Y = tables()["numbers"][:600], targets()["number"][:600]
HONEST_FITS = [name for name, (kind, *_, own) in FITS.items() if hasattr(kind, "honest") and "monotonic_cst" not in own]


def honest(n_trees=20, **parameters):
    return RandomForestRegressor(n_trees, honest=True, random_state=0, **parameters)


def roles(model, tree):
    """The rows that chose the tree's splits, and those that fill its leaves."""
    fitted = model._current()
    plan, seed = fitted.bags.runs[0][1], int(fitted.forest.seeds[tree])
    fills = plan.counts(seed, in_leaves=True) > 0
    return (plan.counts(seed) > 0) & ~fills, fills


@pytest.mark.parametrize("name", HONEST_FITS)
def test_leaves_hold_exactly_the_second_part_of_the_sample(name, tmp_path):
    kind, table, target, _, parameters = FITS[name]
    parameters = parameters | ({"categorical_features": [4, 5, 6, 7, 10]} if table == "levels" else {})
    X, y = tables()[table], targets()[target]
    model = kind(2, honest=True, bootstrap=True, random_state=7, **parameters).fit(X, y)
    model.save(tmp_path / "model.qw")  # which checks that the pruned nodes still form trees
    forest = model._current().forest
    for tree, leaves in enumerate(model.apply(X).T):
        structure, fills = Structure(forest.trees(tree, tree + 1)), roles(model, tree)[1]
        counts = np.bincount(leaves[fills], minlength=structure.size)[structure.is_leaf]
        assert len(counts) > 5 and counts.min() > 0
        assert_array_equal(counts, structure.forest.leaf_counts)
        if "class_weight" not in parameters and target != "labels":
            values = np.eye(y.max() + 1)[1 * y] if forest.n_classes else y.reshape(len(y), -1)
            centre = np.median if forest.holds_medians else np.mean
            for leaf in np.flatnonzero(structure.is_leaf)[:40]:
                assert_allclose(structure.values[leaf], centre(values[fills & (leaves == leaf)], axis=0))


def test_the_rows_in_the_leaves_have_no_say_in_the_splits():
    model = honest(1).fit(X, Y)
    chooses, fills = roles(model, 0)
    assert chooses.sum() == fills.sum() == len(X) / 4
    other = honest(1).fit(X, np.where(chooses, Y, Y[::-1]))
    assert_array_equal(other.apply(X), model.apply(X))
    assert not np.array_equal(honest(1).fit(X, np.where(fills, Y, Y[::-1])).apply(X), model.apply(X))


def test_a_pair_of_trees_shares_its_groups_and_parts_them_differently():
    groups = np.arange(len(X)) % 50
    model = honest(4).fit(X, Y, groups=groups)
    samples, fills = model.estimators_samples_, [roles(model, tree)[1] for tree in range(2)]
    assert_array_equal(samples[0], samples[1])
    assert not np.array_equal(samples[1], samples[2]) and not np.array_equal(*fills)
    assert len(set(groups[samples[0]])) == 25 and set(np.bincount(groups, fills[0])) == {0, 12}


def test_weights_count_within_the_leaves():
    given = weights()["real"][:600] * (np.arange(600) % 7 > 0)
    model = honest(1).fit(X, Y, given)
    fills, leaves = roles(model, 0)[1], model.apply(X)[:, 0]
    sums, totals = (np.bincount(leaves, own * given * fills)[leaves] for own in (Y, 1))
    assert given[fills].all()
    assert_allclose(model.predict(X), sums / totals)


@pytest.mark.parametrize(("n_trees", "share"), [(20, None), (21, 0.2)])
def test_standard_errors_follow_the_formula_of_little_bags(n_trees, share):
    model = honest(n_trees, max_samples=share).fit(X, targets()["numbers"][:600])
    means, errors = model.predict(X, return_std=True)
    votes = (np.array([tree.predict(X) for tree in model])[:20] - means).reshape(10, 2, *means.shape)
    between, total = (votes.mean(axis=1) ** 2).mean(axis=0), (votes**2).mean(axis=(0, 1))
    noise = total - between
    excess, spread = between - noise, np.maximum(between, noise) * np.sqrt(2 / 10)
    variance = excess + spread * norm.pdf(excess / spread) / norm.cdf(excess / spread)
    assert_array_equal(means, model.predict(X))
    assert_allclose(errors**2, variance * (0.25 if share else 1))


def test_standard_errors_match_the_spread_over_training_sets():
    rng, found = np.random.default_rng(0), []
    new = rng.random((50, 2))
    for seed in range(30):
        X = rng.random((400, 2))
        model = honest(600, min_samples_leaf=10).set_params(random_state=seed)
        found.append(model.fit(X, X[:, 0] + rng.normal(size=400)).predict(new, return_std=True))
    means, errors = np.swapaxes(found, 0, 1)
    assert 0.85 < np.sqrt(np.mean(errors**2) / means.var(axis=0, ddof=1).mean()) < 1.4


@pytest.mark.parametrize("y", [np.full(600, 3.0), Y * 1e-200, Y * 1e130, Y + 1e12, 1.0 * (Y > 6)])
def test_standard_errors_are_never_negative_or_nan(y):
    errors = honest(2).fit(X, y).predict(X, return_std=True)[1]
    assert np.isfinite(errors).all() and errors.min() >= 0 and (errors.max() > 0) == (np.ptp(y) > 0)


def test_threads_warm_starts_and_files_change_no_bit(tmp_path):
    expected = honest(n_jobs=1).fit(X, Y).predict(X, return_std=True)
    warm = honest(7, warm_start=True, n_jobs=3).fit(X, Y).set_params(n_estimators=20).fit(X, Y)
    warm.save(tmp_path / "model.qw")
    assert_array_equal(quickwood.load(tmp_path / "model.qw").predict(X, return_std=True), expected)
    assert_array_equal(np.ravel(warm.predict(X[5:6], return_std=True)), np.array(expected)[:, 5])


def test_the_tools_take_an_honest_forest():
    model = honest(60, oob_score=True).fit(X, Y)
    assert model.oob_score_ > 0.3
    for tool in (oob_permutation_importance, unbiased_importance):
        assert set(np.argsort(tool(model, X, Y).importances_mean)[-2:]) == {0, 1}
    explained = shap_values(model, X[:5])
    assert_allclose(explained.values.sum(axis=1).ravel() + np.ravel(explained.base_values), model.predict(X[:5]))
    single = X.astype(np.float32)
    assert_allclose(to_sklearn(model.fit(single, Y), single).predict(single), model.predict(single))
    with pytest.raises(ValueError, match="not this model's training data"):
        unbiased_importance(model, single, Y[::-1])


def test_what_cannot_be_honest_is_refused():
    with pytest.raises(ValueError, match="needs bootstrap=True"):
        ExtraTreesRegressor(honest=True).fit(X, Y)
    with pytest.raises(ValueError, match="monotonic_cst"):
        honest(monotonic_cst=[1] * 12).fit(X, Y)
    with pytest.raises(ValueError, match="at least 2 groups"):
        RandomForestClassifier(honest=True).fit(X, Y > 2, groups=np.arange(600) % 3)
    shifted = honest().fit(X, Y)
    del shifted.estimators_[0]
    refused = {
        "honest=True": RandomForestRegressor(4).fit(X, Y),
        "at least two trees": honest(1).fit(X, Y),
        "in the pairs": shifted,
        "leave some rows out": honest(max_samples=1.0).fit(X, Y),
        "one training set": honest(2, warm_start=True).fit(X, Y).set_params(n_estimators=4).fit(X, -Y),
    }
    for message, model in refused.items():
        with pytest.raises(ValueError, match=message):
            model.predict(X, return_std=True)
