import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.inspection import reasons, shap_values

random = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(random.random(300) < 0.1, np.nan, random.normal(size=300)),
        "town": random.choice(["ash", "elm", None], 300),
        "when": pd.date_range("2024-01-01", periods=300, freq="7h", tz="UTC"),
        "single": random.random(300).round(2).astype(np.float32),
    },
    index=np.arange(300)[::-1],
)
y = X["size"].fillna(2) + (X.town == "ash") + (X.when.dt.hour > 11) + X.single


@pytest.mark.parametrize("output", [None, "low"])
def test_reasons_are_the_largest_shap_values_of_the_class(output, monkeypatch):
    monkeypatch.setattr("quickwood.inspection.reason_table._VALUES_AT_ONCE", 1000)
    model = RandomForestClassifier(10, random_state=0).fit(X, pd.qcut(y, 3, ["low", "mid", "top"]))
    found, values = reasons(model, X, 2, output=output), shap_values(model, X).values
    assert found.index.equals(X.index) and found.shape == (300, 6)
    places = np.searchsorted(model.classes_, model.predict(X) if output is None else [output] * 300)
    for own, row in zip(values[np.arange(300), :, places], found.itertuples(), strict=True):
        first, second = np.argsort(-np.abs(own), kind="stable")[:2]
        assert (row.reason_1, row.reason_2) == (X.columns[first], X.columns[second])
        assert (row.reason_1_contribution, row.reason_2_contribution) == (own[first], own[second])


@pytest.mark.filterwarnings("ignore::quickwood.UnseenLevelWarning")
def test_values_are_the_cells_as_they_were_given():
    model = RandomForestRegressor(10, random_state=0).fit(X, y)
    rows = X[1:3].assign(size=[0.1 + 0.2, np.nan], town=["new", None], single=np.float32(0.07))
    cells = [
        {row[f"reason_{at}"]: row[f"reason_{at}_value"] for at in (1, 2, 3, 4)}
        for row in reasons(model, pl.from_pandas(rows), 9).to_dicts()
    ]
    assert cells == [
        {"size": "0.30000000000000004", "town": "new", "when": "2024-01-01T07:00Z", "single": "0.07"},
        {"size": None, "town": None, "when": "2024-01-01T14:00Z", "single": "0.07"},
    ]


def test_sparse_rows_and_several_outputs():
    rows = sparse.csr_array(np.eye(3).repeat(9, axis=0))
    model = RandomForestRegressor(5, random_state=0).fit(rows, rows[:, :2].toarray())
    assert reasons(model, rows[:1], 1, output="y0").iloc[0].tolist()[:2] == ["x0", "1"]
    with pytest.raises(ValueError, match="choose one with output="):
        reasons(model, rows)
