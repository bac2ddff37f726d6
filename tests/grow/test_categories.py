"""Splits on sets of levels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from oracle import rows_by_node, walk

from quickwood import (
    DecisionTreeClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    UnseenLevelWarning,
)
from quickwood.grow.workspace import new_output


def make_frame(n_levels, n_rows=3000, seed=0, noise=0.5):
    """Each level has an effect, which has nothing to do with its place in sorted order."""
    rng = np.random.default_rng(seed)
    codes, x = rng.integers(0, n_levels, n_rows), rng.normal(size=n_rows)
    y = np.random.default_rng(n_levels).normal(size=n_levels)[codes] + x + noise * rng.normal(size=n_rows)
    return pd.DataFrame({"level": [f"v{code}" for code in codes], "x": x}), y


@pytest.mark.parametrize("n_levels", [1, 2, 3, 16, 17, 29, 30, 31, 400, 2500])
@pytest.mark.parametrize(
    "model",
    [
        RandomForestClassifier(4),
        RandomForestRegressor(4),
        ExtraTreesClassifier(4),
        RandomForestRegressor(4, criterion="absolute_error", max_leaf_nodes=40),
        RandomForestClassifier(4, class_weight="balanced_subsample", n_combined_features=2),
    ],
)
def test_training_rows_reach_the_nodes_that_counted_them(model, n_levels):
    X, y = make_frame(n_levels, noise=2)
    X = X.assign(level=X.level.where(np.arange(len(X)) % 11 > 0), z=X.x.abs())
    model.set_params(random_state=n_levels).fit(X, y if isinstance(model, RandomForestRegressor) else y // 2)
    encoded = model._current().schema.encode(X).values
    for tree, drawn in zip(model, model.estimators_samples_, strict=True):
        reached = rows_by_node(tree.tree_, encoded, np.unique(drawn))
        assert_array_equal([len(reached[node]) for node in range(len(reached))], tree.tree_.n_node_samples)
        assert_array_equal(tree.apply(X), walk(tree.tree_, encoded))


@pytest.mark.parametrize("n_levels", [8, 300])
def test_one_split_parts_any_two_sets_of_levels(n_levels):
    codes = np.arange(n_levels).repeat(40)
    y = np.random.default_rng(0).permutation(n_levels)[codes] % 2
    tree = DecisionTreeClassifier(categorical_features=[0]).fit(codes[:, None], y)
    assert tree.get_depth() == 1
    assert tree.score(codes[:, None], y) == 1


def test_many_classes_and_several_outputs_are_learned_from_levels():
    codes = np.arange(500).repeat(12)
    y = np.random.default_rng(0).integers(0, 9, (500, 2))[codes]
    for targets in (y[:, 0], y):
        forest = RandomForestClassifier(10, categorical_features=[True], random_state=0).fit(codes[:, None], targets)
        assert_array_equal(forest.predict(codes[:, None]), targets)


@pytest.mark.parametrize("n_levels", [2, 4, 40])
def test_xor_of_two_category_columns_is_learned(n_levels):
    X = np.array([(a, b) for a in range(n_levels) for b in range(n_levels)] * 2)
    y = X.sum(axis=1) % 2
    assert DecisionTreeClassifier(categorical_features=[0, 1], random_state=0).fit(X, y).score(X, y) == 1


def test_levels_beat_their_ordinal_codes():
    (X, y), (test, truth) = make_frame(300), make_frame(300, seed=1)

    def as_codes(frame):
        return frame.assign(level=frame.level.str[1:].astype(int))

    forest = RandomForestRegressor(40, random_state=0)
    assert forest.fit(X, y).score(test, truth) > forest.fit(as_codes(X), y).score(as_codes(test), truth) + 0.05


def test_random_labels_give_no_out_of_bag_skill():
    X, _ = make_frame(5000, 15_000)
    y = np.random.default_rng(1).integers(0, 2, len(X))
    forest = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, y)
    assert abs(forest.oob_score_ - 0.5) < 3 * 0.5 / np.sqrt(len(X))


@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
@pytest.mark.parametrize("n_repeats", [0, 60])
def test_an_id_column_is_not_learned_from(n_repeats):
    (X, y), (test, truth) = make_frame(5), make_frame(5, seed=1)
    ids = [f"id {number % (len(X) - n_repeats)}" for number in range(len(X))]
    plain = RandomForestRegressor(30, random_state=0).fit(X, y)
    with_ids = RandomForestRegressor(30, random_state=0).fit(X.assign(id=ids), y)
    assert with_ids.feature_importances_[-1] < 0.005
    assert with_ids.score(test.assign(id="new"), truth) > plain.score(test, truth) - 0.005
    assert len(with_ids._current().forest.records) < len(with_ids._current().forest.nodes) / 10


def test_an_unseen_level_follows_the_rare_levels_with_one_warning():
    common, rare = [f"common {n}" for n in range(4)] * 200, [f"rare {n}" for n in range(300)]
    X = pd.DataFrame({"shop": common + rare})
    y = np.r_[np.arange(800) % 7 == 0, np.arange(300) % 5 > 0]
    tree = DecisionTreeClassifier(max_depth=1).fit(X, y)
    with pytest.warns(UnseenLevelWarning, match="'new' in column 'shop'") as caught:
        assert tree.predict(pd.DataFrame({"shop": ["new"] * 5000})).all()
    assert len(caught) == 1
    assert caught[0].filename == __file__


@pytest.mark.parametrize("larger", ["a", "b"])
@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
def test_without_rare_levels_unseen_and_missing_ones_follow_the_heavier_child(larger):
    labels = ["a", "b"] * 20 + [larger] * 5
    tree = DecisionTreeClassifier().fit(pd.DataFrame({"c": labels}), labels)
    assert list(tree.predict([{"c": "new"}, {"c": None}])) == [larger, larger]


def test_a_warm_start_keeps_the_levels():
    X, y = make_frame(50)
    staged = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, y).set_params(n_estimators=6).fit(X, y)
    assert_array_equal(staged.predict(X), RandomForestRegressor(6, random_state=0).fit(X, y).predict(X))
    with pytest.raises(ValueError, match=r"warm_start cannot add levels.*'new' in column 'level'"):
        staged.set_params(n_estimators=9).fit(X.assign(level="new"), y)


def test_a_few_levels_are_learned_from_one_row_each():
    X = pd.DataFrame({"colour": ["red", "green", "blue", "grey"]})
    assert list(DecisionTreeClassifier().fit(X, [0, 1, 2, 0]).predict(X)) == [0, 1, 2, 0]


@pytest.mark.parametrize("pruning", [{"ccp_alpha": 0.02}, {"max_leaf_nodes": 6}, {"honest": True}])
@pytest.mark.parametrize("columns", [{"categorical_features": [0]}, {"n_combined_features": 2}])
def test_pruned_splits_leave_no_stray_memory_in_the_model(pruning, columns, monkeypatch):
    def filled_output(*args):
        (output := new_output(*args)).held["records"][:] = 0x5A5A5A5A
        return output

    monkeypatch.setattr("quickwood.grow.batches.new_output", filled_output)
    X = np.random.default_rng(0).integers(50, size=(600, 3))
    forest = RandomForestRegressor(3, random_state=0, **pruning, **columns).fit(X, np.sin(X).sum(axis=1))
    records = forest._current().forest.records
    assert len(records) and 0x5A5A5A5A not in records
