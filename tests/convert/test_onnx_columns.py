"""With the encoding in the graph, ONNX Runtime must make the matrix that `encode` makes, and so the model's answers."""

import numpy as np
import onnx
import pandas as pd
import pytest
from conversions import answers, mixed_frame, numbers, target
from numpy.testing import assert_array_equal
from onnx_runtimes import run_onnx

import quickwood as qw
from quickwood.convert import encode, to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
GAP = -(2**63)


def feeds_for(exported, X):
    """As a client would make them, from what each input says of itself."""
    feeds = {}
    for own in exported.graph.input:
        column, (dtype, about) = X[own.name], own.doc_string.split(": ")
        if "seconds" in about:
            feeds[own.name] = column.dt.as_unit("ns" if "nano" in about else "us").array.asi8
        else:
            gap = about.split('"')[1] if dtype == "string" else GAP if dtype == "int64" else np.nan
            cells = [gap if pd.isna(cell) else cell for cell in column.astype(object)]
            feeds[own.name] = np.array(cells, object if dtype == "string" else dtype)
    return feeds


def assert_agrees(model, X, dtype="float32"):
    exported = to_onnx(model, dtype, "columns")
    matrix = next(node for node in exported.graph.node if node.op_type == "Transpose").output[0]
    exported.graph.output.append(onnx.helper.make_tensor_value_info(matrix, onnx.TensorProto.DOUBLE, [None, None]))
    *_, found, floats = run_onnx(exported, feeds_for(exported, X))
    assert_array_equal(floats, encode(model, X))
    assert_array_equal(found.reshape(len(X), -1), answers(model, X).astype(dtype), strict=True)


def tree_of(values):
    return qw.DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), np.arange(len(values)) % 7)


def every_kind(n_rows, seed, n_new=0):
    X, y = mixed_frame(n_rows, seed, n_new)
    random = np.random.default_rng(seed)
    sizes = ["small", "medium", "large", "huge"][: 3 + bool(n_new)]
    more = pd.DataFrame(
        {
            "größe": pd.Categorical(random.choice(sizes, n_rows), sizes, ordered=True),
            "stars": pd.Categorical(random.choice([0.1, 2.5, -1], n_rows), [2.5, -1, 0.1], ordered=True),
            "account": pd.Categorical(2**60 + random.integers(0, 4 + n_new, n_rows)),
            "member": pd.array(random.random(n_rows) < 0.5),
            "flag": pd.Categorical(random.random(n_rows) < 0.5),
            "note": random.choice(["", "é", "x"], n_rows),
            "day": X["when"].dt.tz_localize(None).dt.normalize(),
            "nothing": np.nan,
        }
    )
    X = pd.concat([X, more.mask(random.random(more.shape) < 0.1)], axis=1).astype({"number": "float32"})
    return X.assign(noise=pd.Categorical(X["noise"].astype(float) % 200), id=[f"id {at}" for at in range(n_rows)]), y


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("of", "kind"), [(qw.RandomForestClassifier, "classes"), (qw.RandomForestRegressor, "number")])
def test_every_kind_of_column(of, kind, dtype):
    X, y = every_kind(900, 0)
    model = of(12, max_features=3, random_state=0).fit(X, target(kind, y))
    assert list(model._current().schema.ids) == [list(X).index("id")]
    assert [own.name for own in to_onnx(model, dtype, "columns").graph.input] == list(X)
    for rows in (X, every_kind(1500, 1, n_new=3)[0], X[:1]):
        assert_agrees(model, rows, dtype)


@pytest.mark.parametrize(
    "zone", [None, "-03:30", "Europe/Paris", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia"]
)
def test_dates_around_changes_of_the_clocks_and_in_any_year(zone):
    random = np.random.default_rng(0)
    spans = [("2011-03-26", "2011-04-05"), ("2011-12-28", "2012-03-02"), ("2999-03-24", "2999-04-08")]
    hours = np.concatenate([np.arange(*span, dtype="M8[h]") for span in spans])
    halves = np.concatenate([hours, hours + np.timedelta64(30, "m")]).astype("M8[us]").view(np.int64)
    far = random.integers(-62 * 10**15, 253 * 10**15, 3000)
    first_paris_change = -1855958961 * 10**6
    counts = np.concatenate([halves, halves - 1, far, far // 10**6 * 10**6, first_paris_change - np.arange(2)])
    moments = pd.Series(np.append(counts, GAP).view("M8[us]"))
    moments = moments.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else moments
    assert_agrees(tree_of(moments[:300]), pd.DataFrame({"x": moments}))


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[ns]"])
def test_nanoseconds_that_no_float64_holds(dtype):
    counts = 1_700_000_000_000_000_001 + 10_007 * np.arange(40)
    centres = [*counts, 2**62, -(2**62), 5 * 10**18 + 10**9, 2**53, 0, 2**63 - 10**6, 10**6 - 2**63]
    near = np.add.outer(centres, np.arange(-600, 600, 23)).ravel()
    assert_agrees(tree_of(counts.view(dtype)), pd.DataFrame({"x": np.append(near, centres).view(dtype)}))


@pytest.mark.parametrize("as_id", [str, int])
def test_ids_keep_the_levels_that_splits_name(as_id):
    X = pd.DataFrame({"x": pd.Categorical([*map(as_id, range(400)), *[as_id(7)] * 40, *[as_id(9)] * 40])})
    for y in (X["x"] == as_id(7), np.zeros(len(X))):
        model = qw.DecisionTreeRegressor().fit(X, y)
        assert len(model._current().schema.levels[0]) < 3
        assert_agrees(model, pd.DataFrame({"x": [*map(as_id, range(0, 500)), None]}))


def test_a_category_of_many_levels_takes_the_newer_operator():
    for n_levels, opset in [(256, 3), (257, 5)]:
        model = tree_of(values := [f"level {at}" for at in range(n_levels)] * 35)
        assert {own.domain: own.version for own in to_onnx(model, "float32").opset_import}["ai.onnx.ml"] == opset
        assert_agrees(model, pd.DataFrame({"x": [*values[:n_levels], "new", None]}))


def test_an_array_has_inputs_by_position_and_may_have_no_rows():
    X, y = numbers()
    model = qw.RandomForestRegressor(3).fit(X, y)
    exported = to_onnx(model, inputs="columns")
    for rows in (slice(None), slice(0)):
        assert_array_equal(run_onnx(exported, {f"x{at}": X[rows, at] for at in range(4)})[0], model.predict(X)[rows])


def test_ids_that_are_known_by_their_hashes_are_refused():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"id": [f"id {at}" if at % 2 else None for at in range(600)]})
    model = qw.RandomForestRegressor(20, random_state=0).fit(X, random.normal(size=600))
    with pytest.raises(ValueError, match="'id' holds ids that the model knows only by a hash"):
        to_onnx(model, inputs="columns")


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("x", pd.Categorical([1, "a"]), "'x' mix text and numbers"),
        ("x", pd.Categorical([1, 2**63 + 1]), "'x' has levels that a tensor of int64 cannot hold"),
        ("x", ["", "<missing>"], "'x' has the levels .* gaps"),
        ("label", [1, 2], "'label' cannot name .* taken"),
        ("", [1, 2], "'' cannot name .* empty"),
    ],
)
def test_columns_that_no_input_can_stand_for_are_refused(name, values, cause):
    with pytest.raises(ValueError, match=cause):
        to_onnx(qw.DecisionTreeClassifier().fit(pd.DataFrame({name: values}), [0, 1]), inputs="columns")


@pytest.mark.parametrize("dtype", ["M8[s]", "m8[s]"])
def test_a_float32_matrix_cannot_hold_times(dtype):
    with pytest.raises(ValueError, match=r"'x' holds d.*float32 would round.*'columns'"):
        to_onnx(tree_of(np.array([1, 2], dtype)), dtype=np.float32)


def test_other_refusals_of_the_options():
    model = qw.DecisionTreeRegressor().fit([[0], [1]], [0, 1e39])
    for options, cause in [
        ({"dtype": "float32"}, "too large for float32"),
        ({"dtype": "float16"}, "dtype must be"),
        ({"dtype": "columns"}, "dtype must be"),
        ({"inputs": "named"}, "inputs must be"),
    ]:
        with pytest.raises(ValueError, match=cause):
            to_onnx(model, **options)
