"""Records as JSON delivers them are read by the model's schema, by the shortcut and the long way alike."""

import datetime
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickwood import DecisionTreeRegressor, RandomForestClassifier, UnseenLevelWarning
from quickwood.convert import encode
from quickwood.data import schema
from quickwood.data.few_rows import FewRows

FORMS = {
    "dicts": list,
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.Table.from_pylist,
    "categoricals": lambda records: pd.DataFrame(records).astype("category"),
    "array": lambda records: np.array([list(record.values()) for record in records], object),
}


@pytest.fixture(params=["shortcut", "long way"])
def way(request, monkeypatch):
    if request.param == "long way":
        monkeypatch.setattr(FewRows, "encode", lambda *_: None)


@pytest.fixture(scope="module")
def fitted():
    random, n_rows = np.random.default_rng(0), 120
    moments = pd.to_datetime(random.integers(-(10**15), 3 * 10**15, n_rows), unit="us")
    X = pd.DataFrame(
        {
            "price": random.normal(size=n_rows),
            "count": pd.array(random.integers(-5, 5, n_rows)),
            "member": pd.array(random.random(n_rows) < 0.5),
            "town": random.choice(["1", "true", "Oslo"], n_rows),
            "shop": pd.Categorical(random.choice([3, 70, 2**60 + 1], n_rows)),
            "stars": pd.Categorical(random.choice([2.5, 1.0, 4.0], n_rows), [4.0, 2.5, 1.0], ordered=True),
            "day": moments.normalize(),
            "local": moments,
            "zoned": moments.tz_localize("UTC").tz_convert("America/New_York"),
            "wait": pd.to_timedelta(random.integers(-(10**9), 10**9, n_rows), unit="ms"),
        }
    )
    X = X.mask(random.random(X.shape) < 0.1)
    return RandomForestClassifier(5, random_state=0).fit(X, random.integers(3, size=n_rows)), X


def as_text(X):
    def text(cell):
        if hasattr(cell, "isoformat"):
            return cell.isoformat().removesuffix("T00:00:00")
        return cell if isinstance(cell, str) else json.dumps(cell)

    columns = {name: [None if pd.isna(cell) else text(cell) for cell in X[name].astype(object)] for name in X}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def model_of(values):
    return DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), np.arange(len(values)))


@pytest.mark.parametrize("form", FORMS)
def test_text_is_read_as_the_values_that_it_spells(fitted, form, way):
    model, X = fitted
    assert_array_equal(encode(model, FORMS[form](as_text(X))), encode(model, X))


def test_the_shortcut_takes_text_and_objects_and_agrees_with_the_long_way(fitted, monkeypatch):
    model, X = fitted
    monkeypatch.setattr(schema, "_FEW_CELLS", 0)
    expected, objects = encode(model, X), X.astype(object).where(X.notna(), None).to_dict("records")
    for records in (as_text(X), objects, pl.from_pandas(X.drop(columns=["shop", "stars"])).to_dicts()):
        rows = [model._current().few_rows(known | record) for known, record in zip(objects, records, strict=True)]
        assert_array_equal(np.vstack(rows), expected)
    assert_array_equal(model._current().few_rows(objects[:2]), expected[:2])
    assert_array_equal(model.predict_proba(as_text(X)[:2]), model.predict_proba(X[:2]))


def test_records_may_differ_in_how_they_give_a_value(fitted, way):
    model, X = fitted
    mixed = X.astype(object).where(X.notna(), None).to_dict("records")
    mixed[::2] = as_text(X)[::2]
    assert_array_equal(encode(model, mixed), encode(model, X))


NAIVE = pd.to_datetime(["2024-01-01", "2024-06-01"])
ZONED, WAITS = NAIVE.tz_localize("Europe/Paris"), pd.to_timedelta([1, 2], unit="h")


@pytest.mark.parametrize(
    ("values", "text", "value"),
    [
        (ZONED, "2024-03-31T00:59:59.999Z", pd.Timestamp("2024-03-31 01:59:59.999+01:00")),
        (ZONED, "2024-03-31 06:30+0530", pd.Timestamp("2024-03-31 03:00+02:00")),
        (ZONED, "2024-03-31T23:59:59.9999999+02", pd.Timestamp("2024-03-31 21:59:59.9999999Z")),
        (NAIVE, " 2024-02-29 ", datetime.date(2024, 2, 29)),
        (NAIVE, "9999-12-31T23:59:59", datetime.datetime(9999, 12, 31, 23, 59, 59)),
        (NAIVE + pd.Timedelta(1), "1970-01-02T00:00:00.000000007", pd.Timestamp(86400 * 10**9 + 7)),
        (NAIVE, "", None),
        (WAITS, "14:30:05.25", datetime.time(14, 30, 5, 250000)),
        (WAITS, "PT-0.5S", datetime.timedelta(seconds=-0.5)),
        (WAITS, "-P1DT2H", datetime.timedelta(hours=-26)),
        ([True, False], "TRUE", True),
        ([1.5, 2], "1e3", 1000),
        ([2**60, 2**61], str(2**60 + 1), 2**60 + 1),
        (pd.Categorical([True, False]), "false", False),
        (pd.Categorical([1, 2]), "2.0", 2),
        (pd.Categorical([1, 2]), " ", None),
        (pd.Categorical(range(50)), "NaN", None),
        (pd.Categorical(range(50)), "7", 7),
    ],
)
def test_spellings(values, text, value, way):
    model = model_of(values)
    assert_array_equal(encode(model, {"x": text}), encode(model, pd.DataFrame({"x": [value] * 3000}))[:1])


@pytest.mark.parametrize(
    ("values", "cell"),
    [
        *((NAIVE, cell) for cell in ["2024-01-01T00:00Z", "03/04/2024", "1701011200123", "2024-02-30", "2024", 1.7e9]),
        *((ZONED, cell) for cell in ["2024-01-01T00:00", "2024-01-01", datetime.datetime(2024, 1, 1)]),
        *((WAITS, cell) for cell in ["P1M", "P", "90", "2024-01-01", f"P{10**20}D", 90]),
        *(([1.5, 2], cell) for cell in ["1,234", "1_0", "yes", "null"]),
        (pd.Categorical([1, 2]), "one"),
        (["01", "1"], 1),
        (["true", "false"], True),
    ],
)
def test_what_is_ambiguous_is_refused_by_name(values, cell):
    with pytest.raises(ValueError, match="Column 'x' held"):
        model_of(values).predict({"x": cell})


def test_a_new_number_in_text_is_an_unseen_level():
    with pytest.warns(UnseenLevelWarning, match="3 in column 'x'"):
        assert encode(model_of(pd.Categorical([1, 2])), {"x": "3"}) == -1


def test_a_short_polars_frame_keeps_its_nanoseconds():
    frame = pl.DataFrame({"x": np.array([1500], "M8[ns]")})
    assert encode(model_of(NAIVE), frame)[0, 0] == 1.5


def test_a_schema_that_has_read_a_record_pickles_as_it_did(fitted):
    model, X = fitted
    own = schema.Schema.from_plain(model._current().schema.to_plain())
    before = pickle.dumps(own)
    own.encode(as_text(X)[0])
    assert pickle.dumps(own) == before
