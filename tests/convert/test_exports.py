"""ONNX Runtime and Treelite's predictor must give a model's own bits."""

import dataclasses
import json
import sys
from functools import partial

import numpy as np
import onnx
import pandas as pd
import pytest
import treelite
from conversions import answers, ladder, mixed_frame, numbers, rows_at_thresholds, target
from onnx.reference import ReferenceEvaluator
from onnx_runtimes import run_onnx
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier as TheirForest
from sklearn.exceptions import NotFittedError

import quickwood as qw
from quickwood import structure
from quickwood.convert import encode, from_sklearn, onnx_graph, to_onnx, to_sklearn, to_treelite, treelite_export
from quickwood.forest import nodes
from quickwood.proximity import UnsupervisedForest
from quickwood.structure.level_sets import level_sets

pytestmark = pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")


def as_float32(values):
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def assert_exports_agree(model, X):
    floats, expected, exported = encode(model, X), answers(model, X), to_onnx(model)
    prediction, *shares = run_onnx(exported, {"X": floats})
    assert prediction.shape == model.predict(X).shape
    np.testing.assert_array_equal(prediction, model.predict(X))
    if hasattr(model, "classes_"):
        np.testing.assert_array_equal(np.hstack(shares), expected)
    if not model._current().schema.times and np.array_equal(floats, singles := as_float32(floats), equal_nan=True):
        prediction, *shares = run_onnx(to_onnx(model, dtype="float32"), {"X": singles})
        np.testing.assert_array_equal(np.column_stack(shares or [prediction]), as_float32(expected), strict=True)
        # Rounding may make a tie, which goes to the first class.
        wanted = model._current().labels(as_float32(expected)) if shares else as_float32(model.predict(X))
        np.testing.assert_array_equal(prediction, wanted)
    reloaded = treelite.Model.deserialize_bytes(to_treelite(model).serialize_bytes())
    padded, sizes = (
        treelite.gtil.predict(reloaded, floats, nthread=1),
        model._current().forest.n_classes or [1] * model.n_outputs_,
    )
    np.testing.assert_array_equal(np.hstack([padded[:, at, :size] for at, size in enumerate(sizes)]), expected)


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (qw.RandomForestClassifier(7), "binary"),
        (qw.RandomForestClassifier(7, min_samples_leaf=4), "classes"),
        (qw.RandomForestClassifier(6, min_samples_leaf=4, voting="hard"), "classes"),
        (qw.RandomForestClassifier(7, min_samples_leaf=2), "outputs"),
        (qw.RandomForestClassifier(6, min_samples_leaf=4, voting="hard"), "outputs"),
        (qw.RandomForestClassifier(3), "one class"),
        (qw.RandomForestClassifier(3, min_samples_split=1.0), "classes"),
        (qw.RandomForestRegressor(7), "number"),
        (qw.RandomForestRegressor(3), "numbers"),
        (qw.RandomForestRegressor(3), "zero"),
        (qw.RandomForestRegressor(3, criterion="absolute_error", max_depth=5), "number"),
        (qw.ExtraTreesClassifier(3), "classes"),
        (qw.DecisionTreeClassifier(), "classes"),
        (qw.DecisionTreeRegressor(), "number"),
    ],
)
def test_values_at_and_beside_thresholds(model, kind):
    X, y = numbers()
    X[:6, 2], X[6:9, 0] = np.inf, -np.inf
    model.set_params(random_state=0).fit(X, target(kind, y))
    extremes = np.random.default_rng(0).choice([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.7e308, 5e-324], (300, 4))
    assert_exports_agree(model, np.vstack([X, extremes, rows_at_thresholds(model, X, np.float64)]))
    assert_exports_agree(model, np.vstack([X, rows_at_thresholds(model, X, np.float32)], dtype=np.float32))


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (qw.RandomForestClassifier(12, min_samples_leaf=2), "binary"),
        (qw.RandomForestClassifier(12, voting="hard"), "binary"),
        (qw.RandomForestRegressor(12, max_features=2), "number"),
    ],
)
def test_levels_times_and_missing_values(model, kind, monkeypatch):
    monkeypatch.setattr(structure.arrays, "_CELLS_AT_ONCE", 20_000)  # several parts
    X, y = mixed_frame(900, 0)
    model.set_params(random_state=0).fit(X, target(kind, y))
    assert {nodes.MASKED, nodes.LISTED, nodes.HASHED} <= set(structure.Structure(model._current().forest).forms)
    assert_exports_agree(model, pd.concat([X, mixed_frame(3000, 1, n_new=3)[0]]))


@pytest.mark.parametrize("columns", [["few"], ["many"], ["noise"], ["few", "many"]])
def test_forests_that_split_on_levels_alone(columns):
    X, _ = mixed_frame(200, 0)
    model = qw.RandomForestClassifier(20, voting="hard", random_state=0).fit(X[columns], np.arange(200) % 7)
    assert_exports_agree(model, mixed_frame(2000, 1, n_new=2)[0])


def test_masks_that_are_kept_in_records():
    """Training does this only where a child is too far away for a link, which takes a huge tree."""
    X, y = mixed_frame(200, 0)
    model = qw.DecisionTreeRegressor().fit(X[["few"]], y)
    part, packed, expected = model.tree_.structure, model._current().forest.nodes.copy(), model.predict(X)
    words = [np.full(part.size, nodes.MASKED), part.features, part.left - np.arange(part.size), part.missing_left]
    records = np.column_stack([*words, packed[:, 1]])[part.splits].astype(np.int32).ravel()
    packed[part.splits, 0], packed[part.splits, 1] = 0, nodes.RECORD + 5 * np.arange(len(part.splits))
    changes = {"nodes": packed, "records": records, "record_starts": np.array([0, len(records)])}
    model._become(dataclasses.replace(model._fitted, forest=dataclasses.replace(model._current().forest, **changes)))
    np.testing.assert_array_equal(model.predict(X), expected)
    assert_exports_agree(model, mixed_frame(200, 1, n_new=2)[0])


def test_a_class_for_each_level():
    """Each split parts off a pure leaf of weight 1, and ONNX Runtime would take those for the same subtree."""
    X = pd.DataFrame({"level": list("abcdefgh") * 40})
    assert_exports_agree(qw.DecisionTreeClassifier().fit(X, X["level"]), X)


@pytest.mark.parametrize("n_levels", [2, 40])
def test_a_split_that_only_sets_missing_levels_apart(n_levels):
    X = pd.DataFrame({"level": [*map(str, range(n_levels)), *[None] * 10] * 40})
    model = qw.DecisionTreeClassifier().fit(X, X["level"].isna())
    assert model.get_n_leaves() == 2
    assert_exports_agree(model, pd.DataFrame({"level": ["0", "1", None, "new"]}))


def test_hashed_splits_list_only_the_levels_that_reach_them():
    X, y = mixed_frame(900, 0)
    part = structure.Structure(qw.RandomForestRegressor(8, random_state=0).fit(X[["noise"]], y)._current().forest)
    hashed = np.flatnonzero(part.forms == nodes.HASHED)
    whole_sides = sum((part.levels_left(node) != part.levels_left(node)[-1]).sum() for node in hashed)
    assert 0 < level_sets(part).sizes[hashed].sum() < whole_sides / 5


def test_the_onnx_model_follows_the_standard_and_not_just_one_runtime():
    X, y = numbers()  # no levels: the reference evaluator ends a set at the member 0
    model = qw.RandomForestClassifier(4, min_samples_leaf=2, random_state=0).fit(X, target("classes", y))
    exported, queries = to_onnx(model), numbers(100, 1)[0]
    shares = ReferenceEvaluator(exported).run(["probabilities"], {"X": encode(model, queries)})[0]
    np.testing.assert_allclose(shares, model.predict_proba(queries), atol=1e-12)
    assert {opset.domain: opset.version for opset in exported.opset_import}["ai.onnx.ml"] == 5


def tree_attributes_of(model):
    return {own.name: onnx.helper.get_attribute_value(own) for own in to_onnx(model).graph.node[0].attribute}


@pytest.mark.parametrize("cells_at_once", [1, 10**6])
def test_no_root_has_two_children_of_one_number(cells_at_once, monkeypatch):
    """ONNX Runtime 1.21 to 1.23 would take that root for a leaf."""
    monkeypatch.setattr(structure.arrays, "_CELLS_AT_ONCE", cells_at_once)
    X, random = np.arange(30.0)[:, None], np.random.default_rng(0)
    models = [qw.DecisionTreeRegressor().fit(X, np.repeat(steps, 10)) for steps in ([1, 2, 9], [9, 2, 1])]
    for seed in range(30):
        model = qw.RandomForestClassifier(4, max_depth=3, random_state=seed)
        models.append(model.fit(X, random.integers(3, size=30)))
    for model in models:
        trees = tree_attributes_of(model)
        assert all(
            trees["nodes_truenodeids"][root] != trees["nodes_falsenodeids"][root] for root in trees["tree_roots"]
        )
        assert_exports_agree(model, X)


def test_not_every_split_of_an_export_is_on_levels():
    """ONNX Runtime 1.21 and 1.22 would give wrong answers."""
    X = pd.DataFrame({"level": list("abcd") * 10})
    trees = tree_attributes_of(qw.DecisionTreeRegressor().fit(X, [1, 5, 2, 9] * 10))
    assert set(onnx.numpy_helper.to_array(trees["nodes_modes"])[trees["tree_roots"]]) == {0, 6}


def test_a_tree_thousands_deep():
    X, y = ladder()
    model = qw.DecisionTreeClassifier().fit(X, y)
    assert model.get_depth() > 2000
    assert_exports_agree(model, np.vstack([X, X + 0.5]))


def test_a_forest_from_sklearn_exports_its_rounding():
    X, y = numbers()
    model = from_sklearn(TheirForest(3, random_state=0).fit(X, y > 0))
    for dtype in (np.float64, np.float32):
        assert_exports_agree(model, rows_at_thresholds(model, X, dtype))


@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array, lambda X: pd.DataFrame(X.astype("M8[ns]"))])
def test_integers_that_no_float64_holds(as_input):
    X = 1_700_000_000_000_000_001 + 10_007 * np.arange(40)[:, None]
    model = qw.DecisionTreeRegressor().fit(as_input(X), np.arange(40.0))
    assert_exports_agree(model, as_input(rows_at_thresholds_of_integers(model)))


def rows_at_thresholds_of_integers(model):
    thresholds = model.tree_.threshold[model.tree_.feature >= 0].astype(np.int64)
    return (thresholds[:, None] + [-256, -1, 0, 1, 127, 256]).reshape(-1, 1)


def test_encode_matches_columns_by_name_and_spells_out_each_kind():
    X = pd.DataFrame({"size": [1.5, 2], "colour": ["red", "blue"], "day": pd.to_datetime(["1970-01-02", None])})
    model = qw.DecisionTreeClassifier().fit(X, [0, 1])
    floats = encode(model, X[["day", "colour", "size"]].assign(extra=0))
    assert floats.dtype == np.float64 and floats.flags.c_contiguous
    np.testing.assert_array_equal(floats, [[1.5, 1, 86_400e6, 0, 4, 2, 2], [2, 0, *[np.nan] * 5]])
    with pytest.warns(qw.UnseenLevelWarning, match="'green' in column 'colour'"):
        np.testing.assert_array_equal(
            encode(model, {"size": 3, "colour": "green", "day": None}), [[3, -1, *[np.nan] * 5]]
        )
    with pytest.raises(ValueError, match="lacks the column 'day'"):
        encode(model, X[["size", "colour"]])


def test_exports_carry_the_schema_for_encoders_in_other_languages():
    model = qw.DecisionTreeClassifier().fit(pd.DataFrame({"colour": ["red", "blue"]}), [0, 1])
    for text in (to_onnx(model).metadata_props[0].value, to_treelite(model).attributes["quickwood.schema"]):
        assert json.loads(text)["names"] == ["colour"]
        assert json.loads(text)["levels"] == [[0, ["blue", "red"]]]


@pytest.mark.parametrize("export", [to_onnx, to_treelite, to_sklearn])
def test_what_no_target_can_express_is_refused(export):
    X, y = numbers(missing=0)
    with pytest.raises(ValueError, match="sum of features"):
        export(qw.RandomForestClassifier(2, n_combined_features=2, random_state=0).fit(X, y > 0))
    with pytest.raises(ValueError, match="quantiles"):
        export(qw.QuantileForestRegressor(2).fit(X, y))
    with pytest.raises(ValueError, match=r"column 'id'.*no float64 tells apart"):
        export(qw.DecisionTreeClassifier().fit(pd.DataFrame({"id": [2**60 + 1, 2**60 + 2]}), [0, 1]))
    with pytest.raises(ValueError, match="predicts nothing"):
        export(UnsupervisedForest(2).fit(X))
    with pytest.raises(NotFittedError):
        export(qw.RandomForestClassifier())
    with pytest.raises(TypeError, match="Expected a quickwood"):
        export(TheirForest())


def test_a_split_between_a_float64_and_the_next_integer_goes_through():
    X = np.array([[2**60], [2**60 + 1]])
    assert_exports_agree(qw.DecisionTreeClassifier().fit(X, [0, 1]), X)


def test_labels_that_onnx_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="numbers or text"):
        to_onnx(qw.DecisionTreeClassifier().fit([[0], [1]], np.array([0, 1], "M8[D]")))


def test_models_past_the_size_limits_are_refused(monkeypatch):
    X, y = mixed_frame(300, 0)
    model = qw.RandomForestRegressor(3, random_state=0).fit(X.drop(columns="noise"), y)
    monkeypatch.setattr(onnx_graph, "MOST_BYTES", 1000)
    monkeypatch.setattr(treelite_export, "MOST_MEMBERS", 10)
    for export in (to_onnx, partial(to_onnx, dtype="float32", inputs="columns"), to_treelite):
        with pytest.raises(ValueError, match="fewer or smaller trees"):
            export(model)


@pytest.mark.parametrize(("export", "extra"), [(to_onnx, "onnx"), (to_treelite, "treelite")])
def test_a_missing_library_names_its_extra(export, extra, monkeypatch):
    monkeypatch.setitem(sys.modules, extra, None)
    with pytest.raises(ImportError, match=rf"quickwood\[{extra}\]"):
        export(qw.DecisionTreeClassifier().fit([[0], [1]], [0, 1]))
