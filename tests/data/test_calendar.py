"""A date is split by its parts, and stays one feature."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import quickwood
from quickwood import DecisionTreeRegressor, RandomForestRegressor, inspection
from quickwood.convert import encode, to_onnx


def wave(zone=None):
    when = pd.Series(pd.date_range("2021-01-01", periods=4800, freq="h", tz=zone))
    random = np.random.default_rng(0)
    y = np.sin(when.dt.hour / 24 * 2 * np.pi) + 2 * (when.dt.day_of_week >= 5) + random.normal(size=4800) / 10
    return pd.DataFrame({"when": when, "noise": random.normal(size=4800)}), y.to_numpy()


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_a_daily_wave_with_a_weekend_step_is_forecast(zone, tmp_path):
    X, y = wave(zone)
    RandomForestRegressor(random_state=0).fit(X[:4000], y[:4000]).save(tmp_path / "model.qw")
    model = quickwood.load(tmp_path / "model.qw")
    assert model.score(X[4000:], y[4000:]) > 0.95
    elsewhere = X.assign(when=X.when.dt.tz_convert("Asia/Tokyo")) if zone else X
    assert np.array_equal(model.predict(elsewhere), model.predict(X))
    assert model.predict(X.iloc[4001].to_dict()) == model.predict(X[4001:4002])


@pytest.mark.parametrize(
    ("zone", "form"),
    [
        (None, pd.DataFrame),
        ("UTC", pl.from_pandas),
        ("Europe/Paris", pl.from_pandas),
        ("Australia/Lord_Howe", pa.table),
        ("dateutil/America/Sao_Paulo", pd.DataFrame),
        ("-03:30", pa.table),
        (datetime.timezone(datetime.timedelta(hours=5, minutes=45)), pd.DataFrame),
        ("Europe/London", lambda frame: frame.to_dict("records")),
    ],
)
@pytest.mark.parametrize(("unit", "span"), [("ns", 4 * 10**7), ("s", 10**9)])
def test_parts_are_those_of_the_column_s_own_clock(zone, form, unit, span):
    seconds = np.random.default_rng(0).integers(-span // 4, span, 3000) + 10**8
    when = pd.Series((seconds * 10**9 + 7).astype("M8[ns]").astype(f"M8[{unit}]"))
    when = (when.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else when).mask(when.index == 5)
    X, clock = form(pd.DataFrame({"when": when})), when.dt
    expected = [clock.hour * 3600 + clock.minute * 60 + clock.second, clock.day_of_week, clock.day, clock.day_of_year]
    found = encode(DecisionTreeRegressor(max_depth=1).fit(X, seconds), X)
    assert np.array_equal(found[:, 1:], np.column_stack(expected), equal_nan=True)


def test_a_date_is_one_feature_in_every_explanation():
    X, y = wave()
    model = RandomForestRegressor(10, max_depth=6, random_state=0).fit(X, y)
    assert model.n_features_in_ == 2 and model.feature_importances_ == pytest.approx([1, 0], abs=0.01)
    for measure in (inspection.oob_permutation_importance, inspection.unbiased_importance):
        found = measure(model, X, y)
        assert found.feature_names == ["when", "noise"] and found.importances_mean[0] > 1
    found = inspection.shap_values(model, X[:50])
    assert np.allclose(found.base_values + found.values.sum(axis=1), model.predict(X[:50]))
    assert found.values.shape == (50, 2) and np.abs(found.values[:, 1]).max() < 0.05
    found = inspection.partial_dependence(model, X[:99], ["noise", "when"], grid_resolution=4)
    noise, when = found.grid_values
    expected = [[model.predict({"when": time, "noise": value})[0] for time in when] for value in noise]
    assert np.allclose(found.average[0], expected)


def test_shap_values_treat_the_parts_as_one_player():
    when = pd.Series(pd.date_range("2021-01-04", periods=14 * 24, freq="h").repeat(2))
    X = pd.DataFrame({"when": when, "flag": np.arange(len(when)) % 2})
    y = ((when.dt.day_of_week >= 5) & (when.dt.hour >= 12) & (X.flag == 1)) * 1.0
    tree = DecisionTreeRegressor(random_state=0).fit(X, y)
    of_date = ((1 / 2 - 1 / 14) + (1 - 1 / 7)) / 2  # it comes first or second
    assert inspection.shap_values(tree, X[-1:]).values[0] == pytest.approx([of_date, 1 - 1 / 14 - of_date])


def test_rules_name_weekdays_and_times_of_day():
    text = inspection.export_text(DecisionTreeRegressor(max_depth=2).fit(*wave()))
    assert "when is Saturday or Sunday\n" in text and "when is Monday to Friday or missing\n" in text
    assert "when's time of day <= 11:30" in text or "when's time of day <= 12:30" in text


def test_an_export_agrees():
    runtime = pytest.importorskip("onnxruntime")
    X, y = wave("Europe/Paris")
    model = RandomForestRegressor(5, random_state=0).fit(X[:4000], y[:4000])
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    assert np.allclose(session.run(None, {"X": encode(model, X)})[0].ravel(), model.predict(X), atol=1e-6)


def test_a_monotonic_date_is_split_by_the_instant_alone():
    X, y = wave()
    model = RandomForestRegressor(5, monotonic_cst={"when": 1}).fit(X, y + np.arange(4800) / 1000)
    assert np.diff(model.predict(X.assign(noise=0.0))).min() >= -1e-12
