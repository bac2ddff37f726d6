"""A survival forest from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from survival_data import simulate
from test_cli import read, run, status_of  # noqa: F401

import quickwood
from quickwood.survival import brier_scores

# ruff: noqa: F811
FIT = ("fit", "old.csv", "--target", "tenure", "--event", "Churn", "--trees", 30)


def write(name, words=("No", "Yes"), seed=0, **options):
    X, y, _ = simulate(700, seed, n_causes=len(words) - 1, **options)
    frame = pd.DataFrame({"plan": np.where(X[:, 0] > 0.5, "monthly", "yearly"), "age": X[:, 1], "noise": X[:, 2]})
    frame = frame.assign(tenure=y["time"], Churn=np.array(words)[y["event"]])
    frame.assign(**({"since": y["entry"]} if "entry" in y else {})).round(6).to_csv(name, index=False)
    return pd.read_csv(name)


def test_from_a_file_to_its_answers(run):
    old, new = write("old.csv"), write("new.csv", seed=1)
    fitted, model = run(*FIT, "-o", "model.qw", "--json"), quickwood.load("model.qw")
    assert fitted["task"] == run("show", "model.qw", "--json")["task"] == "survival"
    assert fitted["metrics"]["concordance"]["value"] == pytest.approx(model.oob_score_) and fitted["beats_baseline"]
    assert max(fitted["features"], key=lambda own: own["importance"])["name"] == "plan" and not fitted["warnings"]
    assert f"{(old.Churn == 'Yes').sum()} events" in run(*FIT)
    assert run("evaluate", "model.qw", "old.csv", "--json")["metrics"] == fitted["metrics"]

    found = read(run("predict", "model.qw", "new.csv", "--at", "0.5,1", "--at", 2, "--reasons", 1))
    assert list(found)[:6] == ["risk", "median_time", "survival_0.5", "survival_1", "survival_2", "reason_1"]
    assert_allclose(found.risk, model.predict(new))
    assert_allclose(found.median_time.fillna(np.inf), model.predict_median_time(new))
    assert_allclose(found.iloc[:, 2:5], model.predict_survival_function(new, times=[0.5, 1, 2]))
    assert "Row 2: risk" in run("explain", "model.qw", "new.csv", "--rows", 2)

    y, scores = {"event": new.Churn, "time": new.tenure}, run("evaluate", "model.qw", "new.csv", "--json")["metrics"]
    times = np.linspace(*new.tenure[new.Churn == "Yes"].quantile([0.1, 0.9]), 21)
    assert scores["concordance"]["value"] == pytest.approx(model.score(new, y))
    brier = brier_scores(y, model.predict_survival_function(new, times=times), times).mean()
    assert scores["brier"]["value"] == pytest.approx(brier) and brier < scores["brier"]["baseline"]
    # Out of bag, the rows score as new ones do.
    assert fitted["metrics"]["brier"]["value"] == pytest.approx(brier, abs=2 * scores["brier"]["margin"])
    assert "beats chance" in run("report", "model.qw", "new.csv")
    assert "Curves by risk group" in Path("report.html").read_text("utf-8")


def test_causes_entries_and_groups(run):
    old = write("old.csv", ("censored", "moved", "quit"), delayed=True)
    old.assign(customer=old.index // 2).to_csv("old.csv", index=False)
    fitted = run(*FIT, "--entry", "since", "--group", "customer", "-o", "model.qw", "--json")
    assert [own["name"] for own in fitted["features"]] == ["plan", "age", "noise"]
    assert run("evaluate", "model.qw", "old.csv", "--json")["metrics"] == fitted["metrics"]
    found = read(run("predict", "model.qw", "old.csv", "--at", 1, "--reasons", 1, "--positive", "quit"))
    assert_allclose(found[["risk_moved", "risk_quit"]], quickwood.load("model.qw").predict(old))
    assert_allclose(found.survival_1 + found.incidence_moved_1 + found.incidence_quit_1, 1)
    assert found.reason_1.mode()[0] == "age"
    run("report", "model.qw", "old.csv")
    assert "Chance of “quit”" in Path("report.html").read_text("utf-8")


def test_a_running_total_gets_a_warning(run):
    old = write("old.csv")
    old.assign(paid=old.tenure * (1 + old.noise)).to_csv("old.csv", index=False)
    (warning,) = run(*FIT, "--json")["warnings"]
    assert warning.startswith("“paid” moves with the time")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("fit old.csv", "with --target"),
        ("fit old.csv -t tenure --task survival", "and --event"),
        ("fit old.csv -t tenure --event Churn --task regression", "--event has no meaning"),
        ("fit old.csv -t tenure --event plan", "Column 'plan' holds 'monthly', 'yearly'"),
        ("fit old.csv -t tenure --event tenure", "different columns"),
        ("fit old.csv -t tenure --event Churn --entry age", "Column 'age' is after the exit"),
        ("fit gap.csv -t tenure --event Churn", "Column 'tenure' is missing in 1 of the rows, first in row 4"),
        ("fit none.csv -t tenure --event Churn", "no events"),
        ("fit old.csv -t tenure --event Churn --tune", "--tune has no meaning"),
        ("fit old.csv -t tenure --event Churn --time age", "--time has no meaning"),
        ("fit old.csv -t tenure --event Churn --criterion gini", "--criterion does not apply"),
        ("predict model.qw old.csv --proba", "--proba has no meaning"),
        ("predict model.qw old.csv --at soon", "--at takes times"),
        ("predict plain.qw old.csv --at 1", "--at has no meaning where the task is regression"),
        ("evaluate model.qw some.csv", "training rows"),
        ("evaluate model.qw old.csv --cost-fp 1 --cost-fn 2", "--cost-fp has no meaning"),
        ("export model.qw -o model.onnx", "cannot express"),
    ],
)
def test_bad_input_names_its_cause(run, capsys, command, cause):
    old = write("old.csv")
    old.assign(tenure=old.tenure.mask(old.index == 3)).to_csv("gap.csv", index=False)
    old.assign(Churn="No").to_csv("none.csv", index=False)
    old[100:].to_csv("some.csv", index=False)
    if "model.qw" in command:
        run(*FIT, "-o", "model.qw")
    if "plain.qw" in command:
        run("fit", "old.csv", "-t", "age", "-o", "plain.qw")
    assert status_of(*command.split()) == 1
    assert cause in capsys.readouterr().err
