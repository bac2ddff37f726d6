"""A causal forest from the command line, and its report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_cli import run, status_of  # noqa: F401

import quickwood
from quickwood.causal import CausalForest
from quickwood.report import report

# ruff: noqa: F811
FIT = ("fit", "study.csv", "--target", "score", "--treatment", "arm", "--trees", 100)


def study(gain=2, chance=0.5, size=1500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 80, size), "<i>": rng.choice(["=north", "<b>south"], size)})
    treated = rng.random(size) < np.where(frame.age > 40, chance, 0.5)
    frame["score"] = (frame.age / 30 + treated * (1 + gain * (frame["<i>"] == "=north")) + rng.normal(size=size)).round(
        4
    )
    return frame.assign(arm=np.where(treated, "drug", "placebo"), school=rng.integers(0, 90, size))


def test_from_a_file_to_its_answers(run):
    frame = study()
    frame.assign(score=frame.score.where(frame.index != 3)).to_csv("study.csv", index=False)
    found, model = run(*FIT, "--group", "school", "-o", "model.qw", "--json"), quickwood.load("model.qw")
    low, high = found["average_effects"]["all"]["interval"]
    assert low < 2 < high and (low, high) == model.average_effect().interval() and found["effects_differ"]
    bands = {own["values"]: round(own["effect"]["estimate"]) for own in found["subgroups"][:2]}
    assert bands == {"<b>south": 1, "=north": 3} and list(model.feature_names_in_) == ["age", "<i>"]
    assert run("evaluate", "model.qw", "study.csv", "--json")["subgroups"] == found["subgroups"]
    assert run("show", "model.qw", "--json")["task"] == found["task"] == "causal"
    run("predict", "model.qw", "study.csv", "--interval", 0.8, "--keep", "age", "-o", "out.csv")
    written = pd.read_csv("out.csv", index_col="age")
    assert list(written) == ["effect", "lower", "upper"]
    assert_allclose(written, np.column_stack([model.predict(frame), model.predict_interval(frame, 0.8)]))
    assert "The effect differs" in run("report", "model.qw", "study.csv")
    page = Path("report.html").read_text("utf-8")
    assert all(text in page for text in ("The effect of arm on score", "most promising rows", "&lt;b&gt;south"))
    assert "<b>" not in page and "<i>" not in page and page.count("<img") == 5


def test_it_says_when_effects_do_not_differ_and_when_overlap_is_poor(run):
    study(gain=0, chance=0, size=1600).to_csv("study.csv", index=False)
    printed = run(*FIT, "--drop", "school", "-o", "model.qw")
    assert "no clear sign" in printed and "For whom" not in printed and "“drug” counts as 1" in printed
    assert "average effect on the overlap is" in printed and "no average over all rows to trust" in printed
    assert "drawn by lot" in printed and "All rows" not in printed
    run("report", "model.qw", "study.csv")
    assert "could be chance" in Path("report.html").read_text("utf-8")


def test_words_for_arms_and_outcomes_an_instrument_and_a_known_chance(run):
    frame = study()
    frame.assign(score=np.where(frame.score > 3, "cured", "ill"), offer=frame.arm == "drug").to_parquet("study.parquet")
    options = ("fit", "study.parquet", *FIT[2:], "--positive", "cured", "--json")
    plain, turned = (
        run(*options, "--drop", "offer", "--propensity", 0.5, *more)["average_effects"]["all"]["estimate"]
        for more in ((), ("--treated", "placebo"))
    )
    assert plain > 0.3 and turned == pytest.approx(-plain)
    found = run(*options, "--instrument", "offer", "-o", "model.qw")
    assert list(found["average_effects"]) == ["all", "overlap"] and found["instrument"] == "offer"
    assert found["average_effects"]["all"]["estimate"] == pytest.approx(plain, abs=0.05)
    assert "instrument is as good as random" in run("evaluate", "model.qw", "study.parquet")


def test_an_honest_forest(run):
    study().to_csv("study.csv", index=False)
    found = run("fit", "study.csv", "--target", "score", "--honest", "--trees", 40, "--json")
    assert found["parameters"]["honest"] and found["oob_score"] > 0.4


def test_refusals_name_the_cause(run, capsys):
    frame = study(size=300)
    frame.assign(dose=np.where(frame.index == 5, np.nan, 1), kind=frame["<i>"], one=1).to_csv("study.csv", index=False)
    frame[::-1].assign(dose=1, kind=frame["<i>"], one=1).to_csv("other.csv", index=False)
    run(*FIT, "-o", "model.qw")
    for arguments, cause in {
        (*FIT, "--treatment", "dose"): "'dose' is empty in 1 row",
        (*FIT, "--treatment", "one"): "treatment is constant",
        (*FIT, "--treatment", "kind"): "--treated VALUE",
        (*FIT, "--treated", "pill"): "--treated must be a value of 'arm'",
        (*FIT, "--treatment", "score"): "different columns",
        (*FIT, "--tune"): "--tune has no meaning",
        (*FIT, "--criterion", "gini"): "does not apply to a causal forest",
        (*FIT, "--scheduler", "tcp://127.0.0.1:1"): "one machine",
        (*FIT[:4], "--treated", "drug"): "--treatment",
        ("predict", "model.qw", "study.csv", "--reasons", 2): "--reasons has no meaning",
        ("report", "model.qw", "other.csv"): "only on the rows that it was fitted on",
        ("explain", "model.qw", "study.csv"): "does not take a CausalForest",
        ("export", "model.qw", "-o", "model.tl"): "does not take a CausalForest",
        ("show", "model.qw", "--tree", 1): "does not take a CausalForest",
    }.items():
        assert status_of(*arguments) == 1 and cause in capsys.readouterr().err, arguments


def test_a_report_from_python_on_a_dose():
    rng = np.random.default_rng(0)
    X, dose = rng.random((800, 3)), rng.normal(size=800)
    y = 3 * X[:, 0] * dose + rng.normal(size=800)
    page = report(CausalForest(60, random_state=0).fit(X, y, treatment=dose), X, y)
    assert page.verdict.startswith("The average effect on all rows is 1.") and "Overlap</h2>" not in page.html
