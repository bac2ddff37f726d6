import io
import re

import numpy as np
import pandas as pd
import pytest
from inspection_data import mixed_frame

from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor
from quickwood import inspection as tools

ODD = "$\\x$<b>\x1b"


def results(model, X, y):
    yield from (tool(model, X, y) for tool in (tools.oob_permutation_importance, tools.unbiased_importance))
    yield from (tool(model, X, y) for tool in (tools.oob_curve, tools.strength_and_correlation))
    yield tools.shap_values(model, X)
    yield from (tools.partial_dependence(model, X, features) for features in (ODD, "few", [ODD, "few"]))
    yield tools.partial_dependence(model, X, ODD, individual=True)


@pytest.mark.parametrize(("forest", "target"), [(RandomForestClassifier, "label"), (RandomForestRegressor, "amount")])
def test_every_result_prints_converts_and_plots_with_names_as_text(forest, target):
    pytest.importorskip("matplotlib")
    X, targets = mixed_frame(120)
    X, y = X.rename(columns={"number": ODD}).replace("w", ODD), targets[target].replace("a", "_" + ODD)
    for result in results(forest(5, random_state=0).fit(X, y), X, y):
        assert "\x1b" not in str(result) and len(str(result).splitlines()) > 3
        assert "<b>" not in result._repr_html_()
        assert result.to_frame().shape == result.to_frame("polars").shape
        result.plot().savefig(io.BytesIO(), format="png", dpi=30)  # \x is no mathematics, and would raise


def test_frames_hold_the_numbers():
    X, targets = mixed_frame(120)
    model = RandomForestClassifier(5, random_state=0).fit(X, targets["label"])
    result = tools.oob_permutation_importance(model, X, targets["label"])
    frame = result.to_frame().set_index("feature")
    assert frame["importance"].is_monotonic_decreasing
    assert frame.loc["gaps", "class b"] == result.class_importances[1, 1]
    result = tools.shap_values(model, X)
    assert (
        result.to_frame().set_index(["row", "feature", "output"]).loc[(7, "few", "b"), "shap"] == result.values[7, 2, 1]
    )
    result = tools.partial_dependence(model, X, ["few", "wide"])
    assert result.to_frame().query("few == 'x'")["class c"].tolist() == result.average[2, 1].tolist()


def holds(rule, row):
    rule, or_missing = rule.removesuffix(" or missing"), rule.endswith("or missing")
    name, test = rule.split(" ", 1)
    if pd.isna(row[name]) or test.startswith("is "):
        return (or_missing or test == "is missing") if pd.isna(row[name]) else test == "is not missing"
    return eval(f"value {test}", {"value": row[name]})


@pytest.mark.filterwarnings("ignore:Levels not seen")
def test_following_the_rules_gives_the_prediction():
    X, targets = mixed_frame(200)
    model = RandomForestRegressor(2, random_state=0).fit(X, targets["amount"])
    text = tools.export_text(model, 1, max_depth=None, max_levels=None)
    lines = [re.fullmatch(r"((?:\|   )*)([^:]*)(?:: (\S+) .*)?", line).groups() for line in text.splitlines()]
    X.loc[::5, "many"], X.loc[1::7, "few"], X.loc[2::9, ["many", "number"]] = "new", "new", None
    for row, expected in zip(X.to_dict("records"), model[1].predict(X), strict=True):
        depth, found = 0, None
        for indent, rule, value in lines:
            if found is None and len(indent) == 4 * depth and holds(rule, row):
                depth, found = depth + 1, value
        assert float(found) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("cells", "first_rule"),
    [
        (pd.to_datetime(["2020-01-01", "2020-01-01", "2025-01-01"]), "a <= 2022-07-0"),  # all are Wednesdays
        (2**60 + np.array([0, 0, 2]), f"a <= {2**60 + 1} or missing: no 100% (2 rows)"),
        ([1, 2, np.nan], "a is not missing: no"),
        ([0.1, 0.1, 0.3], "a <= 0.20000000298023224 or missing"),
    ],
)
def test_thresholds_are_written_in_the_columns_terms(cells, first_rule):
    assert tools.export_text(DecisionTreeClassifier().fit(pd.DataFrame({"a": cells}), ["no", "no", "yes"])).startswith(
        first_rule
    )


def test_a_written_threshold_is_where_the_prediction_changes():
    model = DecisionTreeClassifier().fit([[46.5], [46.6]], ["low", "high"])
    threshold = float(tools.export_text(model).split()[2].rstrip(":"))
    assert model.predict([[threshold], [np.nextafter(threshold, 47)]]).tolist() == ["low", "high"]
    assert tools.export_text(model, digits=4).startswith("x0 <= 46.55")


def test_combined_features_are_written_as_their_sum():
    X = np.random.default_rng(0).normal(size=(40, 3))
    model = DecisionTreeRegressor(max_depth=1, n_combined_features=3, random_state=0).fit(X, X.sum(axis=1))
    rule = tools.export_text(model).partition(":")[0].removesuffix(" or missing")
    assert np.array_equal(eval(rule, dict(zip(["x0", "x1", "x2"], X.T, strict=True))), model.apply(X) == 1)


def test_progress_reaches_the_end(capsys):
    X, targets = mixed_frame(120)
    model, y = RandomForestRegressor(3).fit(X, targets["amount"]), targets["amount"]
    for tool, arguments in (
        (tools.shap_values, ()),
        (tools.partial_dependence, (0,)),
        (tools.oob_curve, (y,)),
        (tools.oob_permutation_importance, (y,)),
    ):
        tool(model, X, *arguments, progress=True)
        assert "100%" in capsys.readouterr().err


def test_deep_trees_and_stumps_as_text():
    model = DecisionTreeClassifier().fit(np.arange(3000.0)[:, None], np.arange(3000) % 2)
    assert max(map(len, tools.export_text(model, max_depth=None).splitlines())) < 200
    assert tools.export_text(model, max_depth=2).count("\n") == 4
    assert tools.export_text(DecisionTreeRegressor().fit([[0], [1]], [3, 3])) == "always: 3 (2 rows)\n"
    with pytest.raises(ValueError, match="from 0 to 0"):
        tools.export_text(model, 1)
