"""Data frames, dicts and their column types."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from quickwood import DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

N = 90
RANKS = np.random.default_rng(0).permutation(N).tolist()
START = dt.datetime(2020, 1, 1)
COLUMNS = {
    "float": pa.array([rank / 7 for rank in RANKS]),
    "float32": pa.array([rank / 8 for rank in RANKS], pa.float32()),
    "int": pa.array(RANKS, pa.int16()),
    "huge int": pa.array([2**62 + rank for rank in RANKS]),
    "unsigned": pa.array([2**63 + rank for rank in RANKS], pa.uint64()),
    "decimal": pa.array([Decimal(rank) / 100 for rank in RANKS], pa.decimal128(9, 2)),
    "date": pa.array([dt.date(1500, 1, 1) + dt.timedelta(days=rank * 9000) for rank in RANKS]),
    "datetime": pa.array([START + dt.timedelta(microseconds=rank) for rank in RANKS]),
    "nanoseconds": pa.array([1_700_000_000 * 10**9 + rank for rank in RANKS], pa.timestamp("ns")),
    "instant": pa.array([START + dt.timedelta(hours=rank) for rank in RANKS], pa.timestamp("ms", "Asia/Tokyo")),
    "duration": pa.array([dt.timedelta(seconds=rank - 9) for rank in RANKS]),
    "time": pa.array([dt.time(rank // 60, rank % 60) for rank in RANKS]),
    "bool": pa.array([rank % 2 == 0 for rank in RANKS]),
    "text": pa.array(["añb c"[rank % 5] for rank in RANKS]),
    "categorical": pa.array(["zyx"[rank % 3] for rank in RANKS]).dictionary_encode(),
}
NULLABLE = {
    pa.int16(): pd.Int16Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint64(): pd.UInt64Dtype(),
    pa.bool_(): pd.BooleanDtype(),
    pa.float64(): pd.Float64Dtype(),
    pa.string(): pd.StringDtype(),
}
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "dicts": lambda table: table.to_pylist(),
}


def with_nulls(column):
    return column.take(pa.array(np.arange(N), mask=np.arange(N) % 9 == 4))


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("nulls", [False, True])
def test_every_type_is_read_exactly_and_alike_from_every_library(name, nulls):
    table = pa.table({name: with_nulls(COLUMNS[name]) if nulls else COLUMNS[name]})
    y = pd.factorize(pd.Series(table[name].to_pylist(), dtype=object))[0]
    reference = DecisionTreeRegressor(random_state=0).fit(table, y)
    for convert in LIBRARIES.values():
        tree = DecisionTreeRegressor(random_state=0).fit(convert(table), y)
        assert_array_equal(tree.tree_.threshold, reference.tree_.threshold)
        assert_array_equal(reference.predict(convert(table)), y)
        assert_array_equal(reference.predict(convert(pa.concat_tables([table] * 30))), np.tile(y, 30))
        assert_array_equal([reference.predict(convert(table.slice(row, 1)))[0] for row in range(6)], y[:6])


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_mixed_table_gives_the_same_forest_from_every_library(library):
    table, y = pa.table({name: with_nulls(column) for name, column in COLUMNS.items()}), np.arange(N) % 4
    reference, model = (RandomForestClassifier(9, random_state=0).fit(X, y) for X in (table, LIBRARIES[library](table)))
    assert list(model.feature_names_in_) == list(COLUMNS)
    assert_array_equal(model.predict_proba(table), reference.predict_proba(table))
    assert_array_equal(model.predict_proba(table.to_pylist()[3]), reference.predict_proba(table)[3:4])


@pytest.fixture
def fitted():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.random(60), "town": pd.Categorical(rng.choice(list("abc"), 60)), "n": np.arange(60)})
    return RandomForestRegressor(5, random_state=0).fit(X, X["size"] + X.town.cat.codes), X


def test_columns_are_matched_by_name(fitted):
    model, X = fitted
    assert_array_equal(model.predict(X.assign(extra=[[]] * 60)[["n", "extra", "town", "size"]]), model.predict(X))
    assert_array_equal(model.predict(X.to_numpy()), model.predict(X))


def test_a_shorter_or_reordered_category_list_changes_nothing(fitted):
    model, X = fitted
    for row in range(5):
        one = X.iloc[[row]]
        for categories in ([one.town.iloc[0]], ["unused", "c", "b", "a"]):
            assert model.predict(one.assign(town=one.town.cat.set_categories(categories))) == model.predict(X)[row]


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda X: X.drop(columns="town"), "lacks the column 'town'"),
        (lambda X: X.iloc[0].drop("n").to_dict(), "lacks the column 'n'"),
        (lambda X: X.assign(size="1.5 m"), "'size' held numbers at fit time, but now holds text.*'1.5 m'"),
        (lambda X: X.iloc[0].to_dict() | {"size": "big"}, "'size' held numbers"),
        (lambda X: X.assign(n=pd.Timestamp("2020")), "'n' held numbers.*dates"),
        (lambda X: X.assign(town=1), "'town' held text.*now holds 1"),
        (lambda X: X.assign(n=["?", 1] * 30), "'n' mixes kinds"),
        (lambda X: pd.concat([X, X[["n"]]], axis=1), r"duplicate column names: \['n'\]"),
    ],
)
def test_a_changed_column_is_named(fitted, change, cause):
    model, X = fitted
    with pytest.raises(ValueError, match=cause):
        model.predict(change(X))


@pytest.mark.parametrize("library", ["arrow", "polars", "pandas", "dicts"])
@pytest.mark.parametrize("values", [[[1], [2]], [{"a": 1}, {"a": 2}], [b"a", b"b"]])
def test_an_unsupported_type_is_named(library, values):
    with pytest.raises(TypeError, match=r"'odd'.*unsupported type"):
        RandomForestRegressor().fit(LIBRARIES[library](pa.table({"fine": [1, 2], "odd": values})), [0, 1])


def test_text_that_turns_to_numbers_far_down_is_refused():
    with pytest.raises(ValueError, match="'a' mixes kinds"):
        RandomForestRegressor().fit(pd.DataFrame({"a": ["x"] * 500 + [3]}), np.arange(501))


def test_instants_are_compared_across_time_zones_but_not_with_naive_dates():
    X = pd.DataFrame({"when": pd.date_range("2024-01-01", periods=30, freq="h", tz="Europe/Paris")})
    tree = DecisionTreeRegressor().fit(X, np.arange(30))
    assert_array_equal(tree.predict(X.assign(when=X.when.dt.tz_convert("America/Lima").dt.as_unit("s"))), np.arange(30))
    with pytest.raises(ValueError, match="with a time zone at fit time"):
        tree.predict(X.assign(when=X.when.dt.tz_localize(None)))


def test_a_column_with_no_values_may_hold_anything_later(fitted):
    _, X = fitted
    model = RandomForestRegressor(3).fit(X.assign(note=np.nan, other=None), X.n)
    assert_array_equal(model.predict(X.assign(note="text", other=1)), model.predict(X.assign(note=None, other=None)))


@pytest.mark.parametrize("chosen", [["code"], [1], [False, True, False]])
def test_categorical_features_takes_names_indices_or_a_mask(chosen):
    X = pd.DataFrame({"x": np.arange(40.0), "code": np.arange(40) % 5, "text": list("ab") * 20})
    model = RandomForestRegressor(2, categorical_features=chosen).fit(X, X.code)
    assert list(model.is_categorical_) == [False, True, True]
    assert_array_equal(model.predict(X.astype({"code": float})), model.predict(X))


def test_an_object_array_is_numeric_outside_categorical_features():
    X, y = np.array([["a", "1.5"], ["b", "2"], ["a", None], ["b", 4]] * 600, object), np.tile([0, 1, 2, 3], 600)
    tree = DecisionTreeRegressor(categorical_features=[0]).fit(X, y)
    assert list(tree.is_categorical_) == [True, False]
    assert_array_equal(tree.predict(X), y)
    with pytest.raises(ValueError, match="categorical_features"):
        DecisionTreeRegressor(categorical_features=[1]).fit(X, y)


@pytest.mark.parametrize(
    "labels",
    [
        pd.Series(list("ba") * 5, dtype="category"),
        pd.Series([True, False] * 5, dtype="boolean"),
        pl.Series(list("ba") * 5),
        pa.chunked_array([[7, -3] * 5]),
        np.array(["2020", "2021"] * 5, "M8[Y]"),
        [2**63 + 1, 2**63] * 5,
    ],
)
def test_labels_of_any_kind_come_back_as_given(labels):
    X = np.array([[0], [1]] * 5)
    assert_array_equal(RandomForestClassifier(9, random_state=0).fit(X, labels).predict(X), np.asarray(labels))
