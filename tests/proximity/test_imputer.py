"""`ForestImputer`."""

import datetime as dt
import decimal
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import quickwood
from quickwood.grow.batches import tree_seeds
from quickwood.proximity import ForestImputer
from quickwood.support import room

N_ROWS = 60
GROUPS = np.arange(N_ROWS) % 2
START = dt.datetime(2024, 1, 5, 12)
PAIRS = {  # each column's cell in the two groups of rows, and its Arrow type
    "group": (0.0, 1.0, pa.float64()),
    "single": (0.5, 2.25, pa.float32()),
    "whole": (-3, 100, pa.int8()),
    "truth": (True, False, pa.bool_()),
    "text": ("low", "very high", pa.string()),
    "level": ("x", "y", pa.dictionary(pa.int8(), pa.string())),
    "day": (START.date(), dt.date(1960, 7, 1), pa.date32()),
    "moment": (START, START + dt.timedelta(180), pa.timestamp("ns")),
    "zoned": (START, START + dt.timedelta(180), pa.timestamp("ms", "Europe/Paris")),
    "span": (dt.timedelta(1), dt.timedelta(seconds=5), pa.duration("us")),
    "clock": (dt.time(1, 30), dt.time(23), pa.time64("us")),
    "price": (decimal.Decimal("1.50"), decimal.Decimal("20.25"), pa.decimal128(6, 2)),
}
NULLABLE = {pa.int8(): pd.Int8Dtype(), pa.bool_(): pd.BooleanDtype()}
LIBRARIES = {
    "arrow": lambda table: table,
    "polars": pl.from_arrow,
    "pandas_arrow": lambda table: table.drop("level").to_pandas(types_mapper=pd.ArrowDtype),
    "pandas": lambda table: table.to_pandas(types_mapper=NULLABLE.get).set_axis([7] * len(table)),
}


def mixed_table(with_gaps):
    """Any cell tells all the others. Column number c lacks rows 2c and 2c + 1."""
    columns = {}
    for at, (name, (*pair, dtype)) in enumerate(PAIRS.items()):
        cells = [pair[group] for group in GROUPS]
        if with_gaps and name != "group":
            cells[2 * at : 2 * at + 2] = None, None
        columns[name] = pa.array(cells, dtype)
    return pa.table(columns)


def assert_same(frame, expected):
    assert type(frame) is type(expected)
    if isinstance(frame, pd.DataFrame):
        pd.testing.assert_frame_equal(frame, expected, check_exact=True)
    elif isinstance(frame, pl.DataFrame):
        assert (frame.schema, frame.rows()) == (expected.schema, expected.rows())
    else:
        assert (frame.schema, frame.to_pylist()) == (expected.schema, expected.to_pylist())


def blanked_iris():
    X = load_iris().data
    return X, np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)


def imputer(**parameters):
    return ForestImputer(**{"n_estimators": 8, "max_iter": 2, "random_state": 0} | parameters)


def test_it_equals_a_naive_loop_of_forests():
    _, X = blanked_iris()
    missing = np.isnan(X)
    start, order = np.where(missing, np.nanmedian(X, axis=0), X), np.argsort(missing.sum(axis=0), kind="stable")
    table, forests = start.copy(), {}
    for column, seed in zip([*order] * 2, tree_seeds(0, 8).tolist(), strict=True):
        gaps, others = missing[:, column], np.delete(table, column, axis=1)
        forests[column] = quickwood.ExtraTreesRegressor(8, max_features=0.6, min_samples_split=3, random_state=seed)
        table[gaps, column] = forests[column].fit(others[~gaps], X[~gaps, column]).predict(others[gaps])
    for column in [*order] * 2:
        start[missing[:, column], column] = forests[column].predict(np.delete(start, column, 1)[missing[:, column]])
    np.testing.assert_array_equal(imputer().fit_transform(X), start)


def test_it_beats_the_mean_on_new_rows_even_in_columns_that_were_complete():
    truth, X = blanked_iris()
    for training in (X[::2], truth[::2]):
        errors = imputer().fit(training).transform(X[1::2]) - truth[1::2]
        naive = np.where(np.isnan(X), truth.mean(axis=0) - truth, 0)[1::2]
        assert np.square(errors).sum() < 0.4 * np.square(naive).sum()


def test_the_target_threads_and_batches_change_nothing():
    _, X = blanked_iris()
    expected = imputer(n_jobs=1).fit_transform(X)
    model = pickle.loads(pickle.dumps(imputer(n_jobs=3).fit(X, load_iris().target)))
    np.testing.assert_array_equal(model.transform(X), expected)
    np.testing.assert_array_equal(np.vstack([model.transform(row[None]) for row in X[:20]]), expected[:20])


@pytest.mark.parametrize("library", LIBRARIES)
def test_frames_come_back_with_their_own_types(library):
    convert = LIBRARIES[library]
    frame = convert(mixed_table(True))
    model = imputer(max_features=1.0).fit(convert(mixed_table(False)))
    assert_same(model.transform(frame), convert(mixed_table(False)))
    assert_same(frame, convert(mixed_table(True)))
    for row in range(2, 2 * len(PAIRS), 2):  # alone, a row's gap is a column with no values
        assert_same(model.transform(frame[row : row + 1]), convert(mixed_table(False))[row : row + 1])


@pytest.mark.parametrize("library", LIBRARIES)
def test_guesses_between_values_fit_the_column(library):
    table, random = mixed_table(True), np.random.default_rng(0)
    shuffled = pa.table({name: table[name].take(random.permutation(N_ROWS)) for name in PAIRS})
    frame = LIBRARIES[library](shuffled)
    result = imputer(n_estimators=7).fit_transform(frame)
    before, after = (pa.table(part) for part in (frame, result))
    assert after.schema.types == before.schema.types
    for old, new in zip(before.columns, after.columns, strict=True):
        assert new.null_count == 0
        assert all(cell in (None, kept) for cell, kept in zip(old.to_pylist(), new.to_pylist(), strict=True))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_a_new_row_whose_gaps_have_no_type(library):
    model = imputer(max_features=1.0).fit(mixed_table(False))
    expected = mixed_table(False).to_pylist()[1]
    for gap in (None, np.nan):
        for name in PAIRS:
            record = expected | {name: gap}
            assert pa.table(model.transform(library([record]))).to_pylist() == [expected]
            assert model.transform([record]) == [expected]


def test_columns_are_matched_by_name():
    _, X = blanked_iris()
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = imputer().set_output(transform="pandas").fit(frame)
    assert_same(model.transform(frame[list("dcba")].assign(extra=1)), model.transform(frame))
    with pytest.raises(ValueError, match="lacks the column 'b'"):
        model.transform(frame.drop(columns="b"))


def test_observed_cells_keep_every_bit():
    ids = [2**62 + 1 + row for row in range(9)]
    frame = pl.DataFrame({"id": [*ids, None], "x": [np.nan, np.inf, -np.inf, None, 1e308, 1e308, *[1.0] * 4]})
    result = imputer().fit_transform(frame)
    assert result["id"].to_list()[:9] == ids and abs(result["id"][9] - ids[0]) < 2**12
    assert result["x"][[1, 2, 4]].to_list() == [np.inf, -np.inf, 1e308]
    assert result["x"][[0, 3]].is_finite().all()


def test_arrays_with_categories():
    truth = np.array([["a", 1.5, 10], ["long", 7.0, 30]] * 10, object)
    X = truth.copy()
    X[0, 0], X[1, 1], X[3, 2] = None, np.nan, None
    model = imputer(categorical_features=[0, 2])
    assert model.fit(truth).transform(X).tolist() == truth.tolist()
    codes = np.where(np.arange(40) % 5 == 0, np.nan, np.arange(40) % 2 * 10).astype(np.float32)
    result = imputer(categorical_features=[1]).fit_transform(np.column_stack([np.ones_like(codes), codes]))
    assert result.dtype == np.float32 and set(result[:, 1]) == {0, 10}


def test_objects_are_rounded_only_if_all_are_whole():
    X = np.array([[1, 1, True], [1.5, 2, False], [None, None, None]], object)
    filled = imputer(min_samples_leaf=2).fit_transform(X)[2].tolist()
    assert filled == [1.25, 2, False] and list(map(type, filled)) == [float, int, bool]


def test_an_array_of_dates():
    days = np.array([["2024-01-01"], ["2024-01-04"], ["2024-01-09"], ["NaT"]], "M8[D]")
    np.testing.assert_array_equal(imputer().fit_transform(days), days[[0, 1, 2, 1]])


def test_new_and_absent_levels():
    model = imputer().fit(pd.DataFrame({"x": [0.0, 1.0] * 9, "level": ["a", "b"] * 9}))
    with pytest.warns(quickwood.UnseenLevelWarning, match="'new'"):
        result = model.transform(pd.DataFrame({"x": [0.0, 1.0], "level": pd.Categorical(["new", None])}))
    assert result["level"].tolist() == ["new", "b"] and result["level"].dtype == "category"


def test_an_id_column_does_not_make_a_class_of_every_row():
    frame = pd.DataFrame({"id": [None, *map(str, range(999))], "x": np.arange(1000) // 100})
    model = imputer().fit(frame)
    assert max(column.forest.width for column in model._columns) == 128
    assert model.transform(frame)["id"][0] in set(frame["id"][1:])


def test_columns_that_stand_alone_or_have_no_values():
    X = np.array([[1, np.nan], [2, np.nan], [9, np.nan], [np.nan, np.nan]])
    with pytest.warns(UserWarning, match=r"Columns \[1\] have no values"):
        model = imputer().fit(X)
    np.testing.assert_array_equal(model.transform([[np.nan, np.nan], [np.nan, 5]]), [[2, np.nan], [2, 5]])


def test_bad_requests_name_their_cause(monkeypatch):
    _, X = blanked_iris()
    for name, value in {"max_iter": 0, "n_estimators": "auto", "max_features": 2.0, "n_jobs": 0}.items():
        with pytest.raises(ValueError, match=f"'{name}' parameter of ForestImputer"):
            imputer(**{name: value}).fit(X)
    with pytest.raises(TypeError, match="sparse"):
        imputer().fit(sparse.csr_array(X))
    monkeypatch.setattr(room, "available_bytes", lambda: 1000)
    with pytest.raises(MemoryError, match="min_samples_leaf"):
        imputer().fit(X)


def test_it_works_in_a_pipeline():
    pipeline = make_pipeline(imputer(), quickwood.RandomForestClassifier(5, random_state=0))
    frame = mixed_table(True).to_pandas()
    np.testing.assert_array_equal(pipeline.fit(frame, GROUPS).predict(frame), GROUPS)


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks([ForestImputer(3, max_iter=2)])
def test_common_check(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_feature_names_check(check):
    check("ForestImputer", imputer())
