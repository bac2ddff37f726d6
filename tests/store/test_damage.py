"""A damaged, altered or newer model gets a ValueError that says why."""

import json
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from models.write import HERE

import quickwood
from quickwood.forest import nodes
from quickwood.store.container import read_arrays, write_arrays
from quickwood.structure import Structure

FOLDER = HERE / "format-1"


class Altered:
    """A committed model to change at will. It is written with a checksum that matches."""

    def __init__(self, name):
        self.tree = Structure(quickwood.load(FOLDER / f"{name}.qw")._current().forest)
        self.arrays = {key: array.copy() for key, array in read_arrays(FOLDER / f"{name}.qw")[0].items()}
        self.description = json.loads(self.arrays["description"].tobytes())
        self.nodes, self.bits = self.arrays["forest.nodes"], self.tree.forest.n_features.bit_length()

    def record(self, kind):
        node = next(node for node in np.flatnonzero(self.tree.records >= 0) if self.tree.forms[node] == kind)
        return self.arrays["forest.records"][self.tree.records[node] :]

    def assert_refused(self, path, cause):
        description = np.frombuffer(json.dumps(self.description).encode(), "u1")
        write_arrays(path, self.arrays | {"description": description}, "1")
        with pytest.raises(ValueError, match=cause):
            quickwood.load(path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.qw"


@pytest.mark.parametrize("memory_map", [True, False])
def test_a_file_cut_short_or_with_any_byte_changed(path, memory_map):
    content = (FOLDER / "tree_regressor.qw").read_bytes()
    for at in range(memory_map, len(content), 7):
        for damaged in (content[:at], content[:at] + bytes([content[at] ^ 1 << at % 8]) + content[at + 1 :]):
            path.unlink(missing_ok=True)
            path.write_bytes(damaged)
            with pytest.raises(ValueError, match=r"Cannot load .*model\.qw: "):
                quickwood.load(path, memory_map=memory_map)


def test_the_message_names_the_cause(path):
    content = (FOLDER / "tree_regressor.qw").read_bytes()
    causes = {
        b"": "empty",
        content[:-1]: "truncated",
        content[:100]: "truncated",
        content + b"\0": "bytes after",
        content[:-1] + b"?": "checksum",
        content.replace(b'"quickwood_format":"1"', b'"quickwood_format":"9"'): "format '9'.*Upgrade",
        b"species,island\n" * 9: "not a quickwood model",
        (FOLDER / "warm_weighted.pickle").read_bytes(): "If it is a pickle",
        safetensors.numpy.save({"weights": np.ones(3)}): "safetensors file, but not",
        (10**5).to_bytes(8, "little") + b'{"a":' * 10**5: "malformed",
    }
    for damaged, cause in causes.items():
        path.unlink(missing_ok=True)
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=cause):
            quickwood.load(path)
    with pytest.raises(ValueError, match="not a regular file"):
        quickwood.load(path.parent)
    with pytest.raises(FileNotFoundError):
        quickwood.load(path.with_name("absent"))


@pytest.mark.parametrize(
    ("part", "value", "cause"),
    [
        ("column", 0, "column"),
        ("column", 3, "column"),  # fits in the link's bits, but is past the last feature
        ("mask", 1, "column"),
        ("offset", 0, "form a tree"),
        ("offset", 2, "form a tree"),  # half of one pair of siblings and half of the next
        ("offset", 3, "form a tree"),  # a pair that has another parent
        ("offset", 2**27 - 1, "form a tree"),
    ],
)
def test_an_impossible_link(path, part, value, cause):
    model = Altered("extra_regressor")
    node = next(node for node in model.tree.splits if model.nodes[node, 0] and model.tree.left[node] == node + 1)
    shift, width = {"column": (0, model.bits), "mask": (model.bits + 1, 1), "offset": (model.bits + 2, 27)}[part]
    model.nodes[node, 0] = int(model.nodes[node, 0]) & ~((1 << width) - 1 << shift) | value << shift
    model.assert_refused(path, cause)


@pytest.mark.parametrize(
    ("name", "payload", "cause"),
    [
        ("forest_classifier", -4, "no value or class"),
        ("forest_regressor", -1, "no value or class"),
        ("extra_classifier", -1, "no value or class"),
        ("forest_regressor", 64, "no value or class"),  # a row of a later tree
        ("forest_regressor", nodes.LEAST_CLASS - 1, "record"),
    ],
)
def test_an_impossible_leaf(path, name, payload, cause):
    model = Altered(name)
    model.nodes[model.tree.is_leaf.argmax(), 1] = payload
    model.assert_refused(path, f"in tree 0, .*{cause}")


@pytest.mark.parametrize(
    ("name", "kind", "word", "value"),
    [
        ("forest_regressor", nodes.WIDE, nodes.KIND, 5),
        ("forest_regressor", nodes.WIDE, nodes.KIND, nodes.HASHED),
        ("forest_regressor", nodes.WIDE, nodes.RECORD_FEATURE, 7),
        ("forest_regressor", nodes.WIDE, nodes.RECORD_FEATURE, -1),
        ("forest_regressor", nodes.WIDE, nodes.OFFSET, -1),
        ("forest_regressor", nodes.WIDE, nodes.OFFSET, 0),
        ("forest_regressor", nodes.LISTED, nodes.HEAD_WORDS + 1, 0),
        ("forest_regressor", nodes.LISTED, nodes.HEAD_WORDS + 1, 2**31 - 1),
        ("forest_regressor", nodes.LISTED, nodes.HEAD_WORDS + 2, 10**6),
        ("forest_regressor", nodes.LISTED, nodes.KIND, nodes.MASKED),
        ("combinations", nodes.COMBINED, nodes.HEAD_WORDS + 2, 2**30),
        ("combinations", nodes.COMBINED, nodes.HEAD_WORDS + 3, 7),
    ],
)
def test_an_impossible_record(path, name, kind, word, value):
    model = Altered(name)
    model.record(kind)[word] = value
    model.assert_refused(path, "form a tree" if word == nodes.OFFSET else "impossible record")


@pytest.mark.parametrize(
    ("array", "at", "value", "cause"),
    [
        ("forest.node_starts", 0, 2, "node_starts"),
        ("forest.node_starts", 1, 2**62, "node_starts"),
        ("forest.record_starts", 1, -1, "record_starts"),
        ("forest.value_starts", -1, 10**6, "wrong length"),
        ("forest.n_levels", 4, 30, "counts of levels"),
        ("forest.values", 0, np.nan, "NaN"),
        ("bags.weights.0", 0, np.nan, "weights"),
        ("bags.weights.0", 0, -1, "weights"),
        ("bags.weights.0", slice(None), 0, "weights"),
    ],
)
def test_an_impossible_array(path, array, at, value, cause):
    model = Altered("warm_weighted")
    model.arrays[array][at] = value
    model.assert_refused(path, cause)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (["estimator"], "load", "no estimator"),
        (["estimator"], "RandomForestClassifier", "criterion"),
        (["forest", "criterion"], "absolute_error", "medians"),
        (["schema", "n_features"], 2**28, "differ in columns"),
        (["schema", "levels", 0, 1], [], "levels"),
        (["bags", "n_rows"], 10**12, "training rows"),
        (["bags", "runs", 0, "n_trees"], 10**12, "samples"),
        (["bags", "runs", 0, "sampling", "n_draws"], 10**12, "draws"),
        (["bags", "runs", 0, "sampling", "n_rows"], 10**6, "one weight for each row"),
        (["bags", "runs", 1, "sampling", "n_draws"], 160, "draws"),  # without replacement, and some weights are 0
        (["parameters", "n_jobs"], "many", "n_jobs"),
        (["parameters", "future"], 1, "no parameter 'future'"),
        (["parameters", "random_state"], {"$": "random_state", "value": [[1] * 624, 10**6, 0, 0.0]}, "RandomState"),
        (["attributes", "predict"], 1, "may not set"),
        (["attributes", "n_outputs_"], 10**12, "may not set"),
        (["attributes", "x"], {"$": "array", "value": "forest.nodes"}, "malformed"),
        (["attributes", "x"], {"$": "objects", "value": [[10**12], []]}, "reshape"),
        (["attributes", "x"], {"$": "scalar", "value": ["|O", "00" * 8]}, "has the type"),
        (["attributes", "x"], {"$": "scalar", "value": ["<U1", "ffffffff"]}, "not Unicode"),
        (["attributes", "x"], {"$": "builtins.print", "value": "hello"}, "malformed"),
    ],
)
def test_an_impossible_description(path, place, value, cause):
    model = Altered("warm_weighted")
    container = model.description
    for key in place[:-1]:
        container = container[key]
    container[place[-1]] = value
    model.assert_refused(path, cause)


def test_a_subclass_checks_its_own_state(path):
    model = Altered("quantile_forest")
    model.arrays["attributes._member_ranks_"][0, 0] = 10**6
    model.assert_refused(path, "training rows")


def test_a_pickle_is_checked_too():
    model = quickwood.load(FOLDER / "forest_regressor.qw")
    content, words = pickle.dumps(model), model._current().forest.nodes.tobytes()
    with pytest.raises(ValueError, match="Cannot unpickle this RandomForestRegressor: in tree 0"):
        pickle.loads(content.replace(words, bytes(8) + words[8:]))
    with pytest.raises(ValueError, match=r"format '9'.*Upgrade"):
        type(model)().__setstate__(model.__getstate__() | {"quickwood_format": "9"})


def test_random_changes_are_refused_or_harmless_with_bounds_checked():
    command = [sys.executable, HERE / "fuzz.py", "400"]
    done = subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    outcomes = json.loads(done.stdout)
    assert outcomes["refused"] > 100
    assert outcomes["worked"] > 50
