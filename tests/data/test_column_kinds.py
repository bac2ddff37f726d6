"""Text that spells numbers, ordered categories, Arrow's dictionaries, and ids."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import quickwood
from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.convert import to_onnx
from quickwood.convert.treelite_export import treelite_pieces
from quickwood.inspection import export_text, oob_permutation_importance, partial_dependence

PRICES = np.random.default_rng(0).integers(100_000, size=400) / 100
GRADES = ["low", "middle", "good", "high", "top"]


def forest(n_trees=10, **parameters):
    return RandomForestRegressor(n_trees, random_state=0, **parameters)


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame, pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns, dtype=object)],
    ids=["pandas", "polars", "arrow", "objects"],
)
def test_text_with_fractions_is_numbers(frame):
    text, numbers = (
        frame({"price": [" ", "", *map(str, PRICES[2:])]}),
        pd.DataFrame({"price": [None, None, *PRICES[2:]]}),
    )
    model, expected = forest().fit(text, PRICES), forest().fit(numbers, PRICES).predict(numbers)
    assert_array_equal(model.predict(text), expected)
    assert_array_equal(model.predict(numbers), expected)
    assert model.predict({"price": f" {PRICES[5]}"}) == expected[5]
    with pytest.raises(ValueError, match=r"'price' held numbers .* such as 'free'"):
        model.predict(frame({"price": ["1.5", "free"]}))
    assert forest(categorical_features=["price"]).fit(text, PRICES).is_categorical_.all()


def test_numbers_mixed_with_blank_text_are_numbers():
    mixed = pd.DataFrame({"price": [" ", *PRICES[1:]]})
    assert forest().fit(mixed, PRICES).score(mixed, PRICES) > 0.95


@pytest.mark.parametrize("form", ["{:.0f}", "${:,.2f}", "{:.1f} %"])
def test_wasted_figures_are_named(form):
    X = pd.DataFrame({"amount": [form.format(price * 50) for price in PRICES], "other": PRICES})
    with pytest.warns(UserWarning, match="'amount' goes unused"):
        forest().fit(X, PRICES)


def graded(library, grades):
    if library == "polars":
        return pl.DataFrame({"grade": pl.Series(grades, dtype=pl.Enum(GRADES))})
    frame = pd.DataFrame({"grade": pd.Categorical(grades, GRADES, ordered=True)})
    table = pa.table(frame)
    return {"pandas": frame, "arrow": table, "pandas on arrow": table.to_pandas(types_mapper=pd.ArrowDtype)}[library]


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow", "pandas on arrow"])
def test_an_ordered_category_is_split_like_its_codes(library, tmp_path):
    codes = np.random.default_rng(0).choice([0, 1, 3], 300)
    y = np.array([0, 5, 0, 4])[codes] + PRICES[:300] / 1000
    forest(monotonic_cst=[1]).fit(graded(library, np.array(GRADES)[codes]), y).save(tmp_path / "model.qw")
    model, expected = quickwood.load(tmp_path / "model.qw"), forest(monotonic_cst=[1]).fit(codes[:, None], y)
    answers = expected.predict(np.array([[0], [1], [2], [3], [4], [np.nan]]))
    assert_array_equal(model.predict(graded(library, [*GRADES, None])), answers)
    assert_array_equal(model.predict(pd.DataFrame({"grade": GRADES[::-1]})), answers[4::-1])
    assert "grade <= 'low'" in export_text(model)
    assert partial_dependence(model, graded(library, GRADES), "grade").grid_values[0].tolist() == GRADES
    with pytest.warns(quickwood.UnseenLevelWarning):
        assert model.predict({"grade": "unknown"}) == answers[-1]


def test_categories_come_through_arrow_in_any_form():
    words = ["b", None, "a", "c"] * 20
    y, polars = np.arange(80) % 4, pl.DataFrame({"c": pl.Series(words, dtype=pl.Categorical)})
    chunks = pa.chunked_array([pa.array(part).dictionary_encode() for part in (words[:2], [*words[2:], "unused"])])
    tables = [pa.table(polars), pa.table({"c": chunks[:80]}), pa.table(pl.DataFrame({"c": words}))]
    expected = forest().fit(pd.DataFrame({"c": words}), y)
    for X in [polars, *tables, *(table.to_pandas(types_mapper=pd.ArrowDtype) for table in tables)]:
        model = forest().fit(X, y)
        assert model._current().schema.levels == {0: ["a", "b", "c"]}
        assert_array_equal(model.predict(X), expected.predict(polars))
    assert RandomForestClassifier(2).fit(PRICES[:40, None], pa.table(polars.drop_nulls())["c"][:40]).n_classes_ == 3


def people(kind):
    emails = pd.Series([f"user{at}@example.com" for at in range(400)])
    if kind == "some repeated":
        emails[:60] = emails[np.arange(60) % 3].to_numpy()
    return pd.DataFrame({"email": emails.where((emails.index % 2 == 0) | (kind != "with gaps")), "price": PRICES})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("kind", "most_kept"), [("unique", 0), ("with gaps", 0), ("some repeated", 3)])
def test_ids_stay_out_of_the_model_and_change_no_answer(kind, most_kept, tmp_path, monkeypatch):
    X, y = people(kind), PRICES + 900 * (np.arange(400) % 3 == 0)
    model = forest(max_features=1).fit(X, y)
    model.save(tmp_path / "model.qw")
    exports = to_onnx(model).SerializeToString(), b"".join(treelite_pieces(model))
    for content in ((tmp_path / "model.qw").read_bytes(), pickle.dumps(model), *exports):
        assert content.count(b"@example.com") <= most_kept
    loaded = quickwood.load(tmp_path / "model.qw")
    assert oob_permutation_importance(loaded, X, y).importances_mean[1] > 0
    warm = forest(4, max_features=1, warm_start=True).fit(X, y).set_params(n_estimators=10).fit(X, y)
    joined = forest(1, max_features=1).fit(X, y)
    joined.estimators_ += model.estimators_[1:]
    monkeypatch.setattr("quickwood.estimators.base.without_ids", lambda schema, *_: schema)
    expected = forest(max_features=1).fit(X, y).predict(X)
    for other in (loaded, warm, joined):
        assert_array_equal(other.predict(X), expected)
    assert_array_equal([loaded.predict(row)[0] for row in X[:9].to_dict("records")], expected[:9])


def test_a_column_of_many_levels_that_no_tree_uses_is_not_kept():
    X = pd.DataFrame({"email": [f"user{at % 150}@example.com" for at in range(400)], "price": PRICES})
    assert b"@example.com" not in pickle.dumps(forest().fit(X, PRICES > 500))
