"""The committed model files, which every release must go on reading."""

import pickle
import pickletools

import numpy as np
import pytest
import safetensors.numpy
from models.write import HERE, IMPUTED, answers, frame_of, recipes

import quickwood
from quickwood.estimators.base import TreeModel
from quickwood.estimators.saving import ESTIMATORS
from quickwood.forest import nodes
from quickwood.structure import Structure

FILES = sorted([*HERE.glob("format-*/*.qw"), *HERE.glob("format-*/*.pickle")])
ROUNDED = ("importances", "intervals", "quantiles", "oob_quantiles", "proximity")  # the rest must have the same bits
ROUNDED += ("errors", "average")


def read(path):
    return quickwood.load(path) if path.suffix == ".qw" else pickle.loads(path.read_bytes())


@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_committed_model_answers_as_it_did(path):
    found = answers(read(path), frame_of(np.load(path.parent / "inputs.npz")))
    for name, expected in np.load(path.with_suffix(".npz")).items():
        if name in ROUNDED or (path.stem, name) == ("auto_classifier", "predict_proba"):  # it takes exponentials
            np.testing.assert_allclose(found[name], expected, rtol=1e-12, atol=1e-14, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected, err_msg=name, strict=True)


@pytest.mark.parametrize("folder", sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def test_a_committed_imputer_fills_as_it_did(folder):
    filled = read(folder / "imputer.pkl").transform(frame_of(np.load(folder / "inputs.npz"))[IMPUTED])
    assert filled.to_csv(index=False, lineterminator="\n") == (folder / "imputer.csv").read_text("utf-8")


def test_format_1_still_tells_the_column_by_which_the_command_line_split_its_rows(monkeypatch):
    recipe, restore = {"recipe_": '{"split_column": "customer", "split_kind": "category"}'}, TreeModel.__setstate__
    monkeypatch.setattr(TreeModel, "__setstate__", lambda model, state: restore(model, state | recipe))
    assert read(HERE / "format-1/warm_weighted.pickle").split_columns_ == {"groups": "customer"}


def test_the_committed_models_cover_each_estimator_and_kind_of_node():
    models, seen = [read(path) for path in FILES], set()
    exported = {name for name in quickwood.__all__ if name.endswith(("Classifier", "Regressor"))}
    assert {type(model).__name__ for model in models} == set(ESTIMATORS) >= exported
    assert {path.stem for path in FILES} >= recipes(None).keys()
    for model in models:
        tree = Structure(model._current().forest)
        seen |= set(tree.forms[tree.records >= 0].tolist())
        short, payloads = ~tree.is_leaf & (tree.records < 0), model._current().forest.nodes[:, 1]
        kinds = {
            "mask": short & np.isnan(tree.thresholds),
            "threshold": short & ~np.isnan(tree.thresholds),
            "missing left": short & tree.missing_left,
            "remainder": tree.threshold_remainders > 0,
            "pure leaf": tree.is_leaf & (payloads < 0),
            "leaf with values": tree.is_leaf & (payloads >= 0),
        }
        seen |= {kind for kind, where in kinds.items() if where.any()}
    assert seen == {*kinds, nodes.WIDE, nodes.MASKED, nodes.LISTED, nodes.HASHED, nodes.COMBINED}


def test_safetensors_itself_reads_a_model_file():
    path = HERE / "format-1/forest_classifier.qw"
    np.testing.assert_array_equal(safetensors.numpy.load_file(path)["forest.nodes"], read(path)._current().forest.nodes)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_pickle_names_no_class_of_ours_but_the_estimator(path):
    model = read(path)
    named = {text for _, text, _ in pickletools.genops(pickle.dumps(model)) if str(text).startswith("quickwood.")}
    assert named == {type(model).__module__}
