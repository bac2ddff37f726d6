"""skl2onnx converts pipelines and other wrappers that hold our models."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conversions import answers, mixed_frame, numbers, target
from numpy.testing import assert_allclose, assert_array_equal
from onnx_runtimes import run_onnx
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor as TheirForest
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

import quickwood as qw
from quickwood.convert import register_with_skl2onnx

# It needs an older scikit-learn than the other tests have, so .ci/run has a step for it.
skl2onnx = pytest.importorskip("skl2onnx", exc_type=ImportError)
pytestmark = pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")


@pytest.fixture(autouse=True)
def registered():
    register_with_skl2onnx()


def converted(model, X, **arguments):
    """The outputs for X, of an export at an opset that ONNX Runtime 1.17 has."""
    exported = skl2onnx.to_onnx(model, X[:1], target_opset=17, **arguments)
    return run_onnx(exported, {"X": X} if isinstance(X, np.ndarray) else {name: X[[name]].to_numpy() for name in X})


def table(n_rows=400, seed=0, n_new=0):
    X, y = mixed_frame(n_rows, seed, n_new)
    return X[["number", "few", "many"]].fillna({"few": "", "many": ""}).astype({"number": "float32"}), y


@pytest.mark.parametrize("kind", ["classes", "binary"])
def test_a_pipeline_of_text_and_numbers(kind):
    X, y = table()
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["number"]),
        (OneHotEncoder(handle_unknown="ignore"), ["few", "many"]),
    )
    pipeline = make_pipeline(steps, qw.RandomForestClassifier(9, random_state=0)).fit(X, target(kind, y))
    new = table(300, 1, n_new=2)[0]
    labels, shares = converted(pipeline, new)
    assert_array_equal(labels, pipeline.predict(new))
    assert_allclose([[row[own] for own in pipeline.classes_] for row in shares], pipeline.predict_proba(new), atol=1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (qw.RandomForestRegressor(5), "number"),
        (qw.ExtraTreesClassifier(5, voting="hard"), "classes"),
        (qw.DecisionTreeClassifier(), "count"),
    ],
)
def test_each_type_of_tensor(model, kind, dtype):
    X, y = numbers(missing=0)
    X, y = X.astype(dtype), target(kind, y)
    pipeline = make_pipeline(SelectKBest(lambda X, _: np.arange(4), k=3), model).fit(X, y)
    found = converted(pipeline, X, options={} if kind == "number" else {"zipmap": False})
    assert found[-1].dtype == (np.float64 if dtype == np.float64 else np.float32)
    assert_array_equal(found[-1], answers(pipeline, X).astype(np.float32))
    assert_array_equal(found[0], pipeline.predict(X) if kind != "number" else found[-1])


def test_categories_that_an_earlier_step_has_numbered():
    X, y = table()
    steps = make_column_transformer((OrdinalEncoder(), ["few", "many"]), remainder="passthrough")
    pipeline = make_pipeline(steps, qw.RandomForestRegressor(9, categorical_features=[0, 1]))
    pipeline.fit(X, target("numbers", y))
    assert_array_equal(converted(pipeline, X)[0], pipeline.predict(X).astype(np.float32))


def test_a_model_alone_takes_a_frames_columns_by_name():
    X, y = table()
    model, new = qw.RandomForestRegressor(9).fit(X, y), table(300, 1, n_new=2)[0][["many", "number", "few"]]
    assert_array_equal(converted(model, new)[0][:, 0], model.predict(new).astype(np.float32))


def test_other_wrappers():
    X, y = numbers(missing=0)
    X = X.astype(np.float32)
    calibrated = CalibratedClassifierCV(qw.RandomForestClassifier(5), cv=2).fit(X, y > 0)
    assert_allclose(converted(calibrated, X, options={"zipmap": False})[1], calibrated.predict_proba(X), atol=1e-6)
    members = [("a", qw.RandomForestRegressor(3)), ("b", qw.RandomForestRegressor(3)), ("c", TheirForest(3))]
    voting = VotingRegressor(members).fit(X, y)
    assert_allclose(converted(voting, X)[0][:, 0], voting.predict(X), atol=1e-5)


def column(values):
    return pd.DataFrame({"x": values})


@pytest.mark.parametrize(
    ("model", "X", "y", "types", "cause"),
    [
        (qw.QuantileForestRegressor(2), [[0], [1]], [0, 1], {"X": 1}, "quantiles"),
        (qw.DecisionTreeClassifier(), [[0], [1]], [[0, 1], [1, 0]], {"X": 1}, "several outputs"),
        (qw.DecisionTreeClassifier(), [[0], [1]], np.array([0, 2**63], "u8"), {"X": 1}, "text or int64"),
        (qw.DecisionTreeRegressor(), [[0], [1]], [0, 1], {"X": 2}, "have 2 columns"),
        (qw.DecisionTreeRegressor(), column([0, 1]).assign(z=0), [0, 1], {"x": 1, "w": 1}, "lack the column 'z'"),
        (qw.DecisionTreeRegressor(), column(["a", "b"]), [0, 1], {"x": 1}, "'x' held text.*string"),
        (qw.DecisionTreeRegressor(), column([0, 1]), [0, 1], {"x": "text"}, "'x' held numbers"),
        (qw.DecisionTreeRegressor(), column(np.array([0, 1], "M8[s]")), [0, 1], {"x": 1}, "'x' held dates.*int64"),
        (qw.DecisionTreeRegressor(), column(pd.Categorical([0.1, 1])), [0, 1], {"x": 1}, "float32 cannot hold"),
        (qw.DecisionTreeRegressor(), column([*map(str, range(300))] * 30), [0, 1] * 4500, {"x": "text"}, "256 levels"),
    ],
)
def test_refusals(model, X, y, types, cause):
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType

    declared = [
        (name, StringTensorType([None, 1]) if width == "text" else FloatTensorType([None, width]))
        for name, width in types.items()
    ]
    with pytest.raises(ValueError, match=cause):
        skl2onnx.convert_sklearn(model.fit(X, y), initial_types=declared)


def test_the_manuals_example(monkeypatch):
    monkeypatch.chdir(root := Path(__file__).parents[2])
    page = (root / "docs/exports.md").read_text("utf-8")
    exec(re.findall(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[0], names := {})
    assert_array_equal(names["labels"], names["pipeline"].predict(names["X"]))


def test_nothing_imports_skl2onnx_before_it_is_asked_for():
    code = "import sys; from quickwood.convert import *; sys.exit('skl2onnx' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
