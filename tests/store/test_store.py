"""Saving, loading, pickling and copying."""

import collections
import copy
import datetime
import decimal
import enum
import fractions
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from models.write import HERE, answers, frame_of
from sklearn import ensemble
from sklearn.exceptions import NotFittedError

import quickwood
from quickwood import DecisionTreeClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.convert import from_sklearn

pytestmark = pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
FOLDER = HERE / "format-1"
FRAME = frame_of(np.load(FOLDER / "inputs.npz"))
X = np.random.default_rng(0).normal(size=(400, 4)).astype(np.float32)
Y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)
Colour = enum.IntEnum("Colour", "RED BLUE", module=__name__)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.qw"


def through_file(model, path, **options):
    model.save(path)
    return quickwood.load(path, **options)


def through_joblib(model, path):
    joblib.dump(model, path)
    return joblib.load(path, mmap_mode="r")


def through_pickle(model, _):
    return pickle.loads(pickle.dumps(model))


PICKLING = [through_pickle, through_joblib, lambda model, _: copy.deepcopy(model), lambda model, _: copy.copy(model)]


def assert_same(found, expected):
    assert type(found) is type(expected)
    if isinstance(expected, np.ndarray) and expected.dtype == object:
        assert [(type(item), item) for item in found.flat] == [(type(item), item) for item in expected.flat]
    elif isinstance(expected, np.ndarray):
        np.testing.assert_array_equal(found, expected, strict=True)
    else:
        np.testing.assert_equal(found, expected)


@pytest.mark.parametrize("trip", [through_file, *PICKLING[:3]])
@pytest.mark.parametrize("name", [file.stem for file in sorted(FOLDER.glob("*.qw"))])
def test_every_kind_of_model_comes_back(path, name, trip):
    model = quickwood.load(FOLDER / f"{name}.qw")
    back = trip(model, path)
    assert repr(back) == repr(model)
    np.testing.assert_equal(answers(back, FRAME), answers(model, FRAME))


@pytest.mark.filterwarnings("error")
def test_a_loaded_model_has_all_that_the_fitted_one_had(path):
    frame = pd.DataFrame({"a": X[:, 0], 7: X[:, 1], "level": pd.Categorical(np.where(Y, np.inf, 2.5)), "none": np.nan})
    model = RandomForestClassifier(40, oob_score=True, random_state=2**62).fit(frame, Y)
    model.notes = {"by": "Zoë", "$": (1, np.float32(0.1), np.nan), 3: [np.arange(6).reshape(2, 3).T, np.array(2)]}
    loaded = through_file(model, path)
    assert vars(loaded).keys() == vars(model).keys()
    assert (vars(loaded._current().schema), loaded._current().bags.n_rows) == (
        vars(copy.deepcopy(model)._current().schema),
        400,
    )
    for name in vars(model).keys() - {"_fitted", *model._caches}:
        assert_same(getattr(loaded, name), getattr(model, name))
    assert loaded.oob_decision_function_.flags.writeable
    assert_same(loaded[3].predict(frame), model[3].predict(frame))


def test_a_warm_start_after_loading_equals_one_longer_fit(path):
    loaded = through_file(RandomForestRegressor(3, random_state=1, warm_start=True).fit(X, X[:, 0]), path)
    loaded.set_params(n_estimators=6).fit(X, X[:, 0])
    path.write_bytes(bytes(path.stat().st_size))  # it no longer needs the file
    assert_same(loaded.predict(X), RandomForestRegressor(6, random_state=1).fit(X, X[:, 0]).predict(X))


def objects(*labels):
    return np.fromiter(labels, object)


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["né", "yes\n"]),
        np.array([b"a", b"\xff"]),
        np.array(["a", "b"], np.dtypes.StringDType()),
        np.array([False, True]),
        np.array([1, 2**64 - 1], np.uint64),
        np.array([1, 2], ">i2"),
        np.array([-1, 3], np.float16),
        np.array(["2020-01-01", "2021-05-06"], "M8[D]"),
        np.array([1, 2], "m8[ns]"),
        objects("", "\udc80"),
        objects(np.str_("a"), "b"),
        objects(b"a", b"b"),
        objects(1, 10**30),
        objects((1, "a"), (2, "b")),
        objects(datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)),
        objects(*(datetime.datetime(2020, 1, day, tzinfo=datetime.UTC) for day in (1, 2))),
        objects(datetime.time(1), datetime.time(2, 0, 0, 5)),
        objects(datetime.timedelta(-1, 2, 3), pd.Timedelta(1, "ns")),
        objects(decimal.Decimal("0.10"), decimal.Decimal(2)),
        objects(fractions.Fraction(1, 3), fractions.Fraction(2)),
        objects(uuid.UUID(int=1), uuid.UUID(int=2)),
        objects(*pd.date_range("2020-01-01", periods=2, freq="ns", tz="Europe/Paris")),
        objects(*pd.period_range("2020-01", periods=2, freq="Q")),
        objects(*pd.cut([1.0, 2.0], 2)),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[1]).__name__}",
)
def test_labels_of_any_type_and_class_weights_keyed_by_them(path, labels):
    model = DecisionTreeClassifier(max_depth=2).fit(X, labels[Y])
    loaded = through_file(model.set_params(class_weight=dict(zip(labels, [np.float64(2), 3], strict=True))), path)
    assert_same(loaded.classes_, model.classes_)
    assert_same(loaded.predict(X), model.predict(X))
    assert loaded.class_weight == model.class_weight


def test_labels_that_need_code_are_refused(path):
    model = DecisionTreeClassifier().fit(X, objects((Colour.RED,), (Colour.BLUE,))[Y])
    with pytest.raises(ValueError, match=r"class label that is of type Colour\. Use pickle"):
        model.save(path)
    assert not path.exists()
    assert_same(through_pickle(model, path).classes_, model.classes_)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("monotonic_cst", np.array([1, 0, -1, 0], np.int8), None),
        ("monotonic_cst", (1, 0, -1, 0), None),
        ("categorical_features", np.array(["a", "b"]), None),
        ("categorical_features", pd.Index(["a", "b"]), ["a", "b"]),
        ("categorical_features", range(2), [0, 1]),
        ("class_weight", [{0: 1, 1: 2.0}, collections.Counter("aab")], [{0: 1, 1: 2.0}, {"a": 2, "b": 1}]),
        ("max_depth", np.int64(3), None),
        ("ccp_alpha", float("inf"), None),
    ],
)
def test_parameters_come_back(path, name, given, expected):
    model = DecisionTreeClassifier(max_depth=1).fit(X, Y).set_params(**{name: given})
    assert_same(getattr(through_file(model, path), name), given if expected is None else expected)


@pytest.mark.parametrize("trip", [through_file, through_pickle])
def test_a_random_state_goes_on_from_where_it_was(path, trip):
    model = RandomForestClassifier(2, random_state=np.random.RandomState(3)).fit(X, Y)
    model.random_state.normal()
    assert_same(trip(model, path).random_state.normal(size=3), model.random_state.normal(size=3))


class Labelled(RandomForestClassifier):
    def __init__(self, label="mine", oob_score=False):
        super().__init__(40, oob_score=oob_score)
        self.label = label


def always_one(truth, guesses):
    return 1.0


@pytest.fixture(scope="module")
def unusual():
    with sklearn.config_context(enable_metadata_routing=True):
        model = Labelled("ours", oob_score=always_one).set_fit_request(sample_weight="heft").fit(X, Y)
    model.table = pd.DataFrame({"a": [1]})
    return model


@pytest.mark.parametrize("trip", PICKLING)
def test_pickle_keeps_what_a_file_cannot(path, unusual, trip):
    back = trip(unusual, path)
    assert (type(back), back.label, back.oob_score, back.table.a[0]) == (Labelled, "ours", always_one, 1)
    assert back.get_metadata_routing().fit.requests["sample_weight"] == "heft"
    assert_same(back.predict_proba(X), unusual.predict_proba(X))


def test_save_says_what_it_drops(path, unusual):
    with pytest.warns(
        UserWarning, match=r"subclass Labelled.*oob_score \(a callable.*_metadata_request.*table"
    ) as told:
        loaded = through_file(unusual, path)
    assert told[0].filename == __file__
    assert (type(loaded), loaded.oob_score, loaded.oob_score_) == (RandomForestClassifier, True, 1.0)
    assert_same(loaded.predict_set(X), unusual.predict_set(X))


def test_an_unfitted_model_pickles_but_does_not_save(path):
    model = RandomForestClassifier(7, max_depth="not checked until fit")
    assert vars(through_pickle(model, path)) == vars(model)
    with pytest.raises(NotFittedError):
        model.save(path)


def test_an_edited_list_of_trees_is_what_is_saved(path):
    model = RandomForestClassifier(5).fit(X, Y)
    del model.estimators_[1:3]
    loaded = through_file(model, path)
    assert len(loaded) == 3
    np.testing.assert_equal(loaded.estimators_samples_, model.estimators_samples_)


def test_a_tree_thousands_deep(path):
    rows = np.arange(3000.0)[:, None]
    assert_same(
        through_file(DecisionTreeClassifier().fit(rows, np.arange(3000) % 2), path).predict(rows), np.arange(3000) % 2
    )


def test_sampling_weights_are_held_once(path):
    model, weights = RandomForestClassifier(warm_start=True), np.random.default_rng(0).random(len(X))
    for size in range(2, 12, 2):
        model.set_params(n_estimators=size, max_samples=100 + size).fit(X, Y, weights)
    model.estimators_ = model.estimators_[::-1]
    np.testing.assert_equal(through_file(model, path).estimators_samples_, model.estimators_samples_)
    assert path.read_bytes().count(weights.tobytes()) == pickle.dumps(model).count(weights.tobytes()) == 1


@pytest.mark.parametrize("n_classes", [0, 2, 100])
def test_at_most_twenty_bytes_a_node(path, n_classes):
    random = np.random.default_rng(0)
    y = random.integers(0, n_classes, len(X)) if n_classes else random.normal(size=len(X))
    model = (RandomForestClassifier if n_classes else RandomForestRegressor)(random_state=0).fit(X, y)
    model.save(path)
    assert max(path.stat().st_size, len(pickle.dumps(model))) <= 20 * len(model._current().forest.nodes)


def test_equal_models_give_equal_files(path):
    contents = set()
    for n_jobs in (1, 2):
        RandomForestClassifier(9, random_state=0, n_jobs=n_jobs).fit(X, Y).set_params(n_jobs=None).save(path)
        contents.add(path.read_bytes())
    quickwood.load(path).save(path)
    assert contents == {path.read_bytes()}


def test_a_model_that_would_not_load_does_not_replace_a_file(path):
    path.write_text("old")
    with pytest.raises(ValueError, match="Cannot save this model: The 'max_depth' parameter"):
        DecisionTreeClassifier().fit(X, Y).set_params(max_depth=-1).save(path)
    assert path.read_text() == "old"


@pytest.mark.skipif(os.name != "posix", reason="needs a limit on the size of files")
@pytest.mark.parametrize("killed", [False, True])
def test_a_full_disk_or_a_kill_leaves_the_old_file(path, killed):
    script = f"""
import quickwood, resource, signal, sys
model = quickwood.load(sys.argv[1])
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))
signal.signal(signal.SIGXFSZ, signal.SIG_{"DFL" if killed else "IGN"})
model.save(sys.argv[2])
"""
    path.write_text("old")
    done = subprocess.run([sys.executable, "-c", script, FOLDER / "forest_regressor.qw", path], capture_output=True)
    assert path.read_text() == "old"
    if killed:
        assert done.returncode == -signal.SIGXFSZ
    else:
        assert b"OSError" in done.stderr
        assert os.listdir(path.parent) == [path.name]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("memory_map", [True, False])
def test_the_walker_reads_the_shared_pages_of_the_file(path, memory_map):
    shutil.copy(FOLDER / "forest_regressor.qw", path)
    model = quickwood.load(path, memory_map=memory_map)
    with open("/proc/self/maps") as maps:
        spans = [line.split()[0].split("-") for line in maps if str(path) in line and " r--s " in line]
    for name in ("nodes", "values", "records"):
        address = model._current().predictor.trees.held[name].ctypes.data
        assert any(int(first, 16) <= address < int(end, 16) for first, end in spans) == memory_map


@pytest.mark.skipif(os.name != "posix", reason="Windows does not let a mapped file change")
def test_a_file_in_use_may_be_replaced_but_writing_into_it_is_noticed(path):
    model = RandomForestClassifier(3).fit(X, Y)
    first = through_file(model, path, memory_map=True)
    second = through_file(RandomForestClassifier(3).fit(X, 1 - Y), path, memory_map=True)
    tree, expected = second[0], second.predict(X)
    os.utime(path, (1, 1))
    assert_same(second.predict(X), expected)
    for content in (path.read_bytes()[::-1], b""):
        path.write_bytes(content)
        for user in (second, tree):
            with pytest.raises(ValueError, match="overwritten in place"):
                user.predict(X[:1])
    path.unlink()
    assert_same(first.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("name", ["forest_classifier", "quantile_forest"])
def test_eight_threads_predict_on_one_model(name):
    frame = pd.concat([FRAME] * 30, ignore_index=True)
    expected, records = quickwood.load(FOLDER / f"{name}.qw").predict(frame), FRAME.to_dict("records")
    model, start = quickwood.load(FOLDER / f"{name}.qw"), threading.Barrier(8)

    def predict(number):
        start.wait()
        for row in range(number, len(FRAME), 4):
            size = (1, 7, len(frame))[row % 3]
            assert_same(model.predict(frame[row : row + size]), expected[row : row + size])
            assert_same(model.predict(records[row]), expected[row : row + 1])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(predict, range(8)))


def test_eight_threads_predict_single_rows_of_an_array(path):
    model = through_file(RandomForestRegressor(random_state=0).fit(X, X[:, 0] * X[:, 1]), path)
    orders = [np.random.default_rng(seed).permutation(len(X)) for seed in range(8)]
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda order: [model.predict(X[row : row + 1])[0] for row in order], orders))
    assert_same(np.array(found), model.predict(X)[orders])


@pytest.mark.parametrize(
    "theirs",
    [
        ensemble.RandomForestClassifier(30, oob_score=True, class_weight="balanced", random_state=0),
        ensemble.ExtraTreesRegressor(3, criterion="absolute_error", max_depth=3),
        sklearn.tree.DecisionTreeClassifier(criterion="log_loss"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_forest_from_scikit_learn_saves(path, theirs):
    loaded = through_file(from_sklearn(theirs.fit(X, Y)), path)
    np.testing.assert_allclose(loaded.predict(X + 0.1), theirs.predict(X + 0.1), rtol=1e-12)
    assert getattr(loaded, "oob_score_", None) == getattr(theirs, "oob_score_", None)
