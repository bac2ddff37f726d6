"""An isolation forest from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import roc_auc_score
from test_cli import read, run, status_of  # noqa: F401

import quickwood

# ruff: noqa: F811
FIT = ("fit", "orders.csv", "--task", "anomaly", "--drop", "fraud")


@pytest.fixture
def orders(run):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(50, 5, (600, 2)).round(2), columns=["amount", "weight"])
    frame = frame.assign(shop=random.choice(["north", "south"], 600), fraud="no")
    frame.loc[[6, 99], ["amount", "weight", "fraud"]] = [[900, 50, "yes"], [50, 0.5, "yes"]]
    frame.loc[:3, "fraud"] = "yes"
    frame.to_csv("orders.csv", index=False)
    return frame


def test_from_a_file_to_its_answers(run, orders):
    fitted, model = run(*FIT, "--contamination", 0.02, "-o", "model.qw", "--json"), quickwood.load("model.qw")
    reasons = {own["row"]: own["reasons"][0] for own in fitted["oddest"]}
    assert (reasons[7]["feature"], reasons[7]["value"], reasons[100]["feature"]) == ("amount", "900", "weight")
    assert (fitted["task"], fitted["n_odd"]) == ("anomaly", 12) and "amount = 900" in run(*FIT)

    found = read(run("predict", "model.qw", "orders.csv", "--reasons", 1))
    assert_allclose(found.anomaly_score, -model.score_samples(orders))
    assert (found.is_anomaly == (model.predict(orders) < 0)).all() and found.reason_1[6] == "amount"
    assert (
        read(run("predict", "model.qw", "orders.csv", "--threshold", 0.5)).is_anomaly == (found.anomaly_score > 0.5)
    ).all()
    assert f"Row 7: anomaly score {found.anomaly_score[6]:.3f}" in run("explain", "model.qw", "orders.csv", "--rows", 7)
    assert (
        "count as odd" in run("report", "model.qw", "orders.csv") and "amount = 900" in Path("report.html").read_text()
    )
    assert run("show", "model.qw", "--json")["task"] == "anomaly"


@pytest.mark.parametrize("words", [("no", "yes"), ("usual", "fraud")])
def test_the_rarer_label_is_the_odd_one(run, orders, words):
    run(*FIT, "-o", "model.qw")
    expected = roc_auc_score(orders.fraud[1:] == "yes", -quickwood.load("model.qw").score_samples(orders[1:]))
    orders.assign(fraud=orders.fraud.map({"no": words[0], "yes": words[1]})[1:]).to_csv("known.csv", index=False)
    found = run("evaluate", "model.qw", "known.csv", "--target", "fraud", "--json")
    assert found["metrics"]["auc"]["value"] == pytest.approx(expected)


def test_what_does_not_apply_is_refused(run, orders, capsys):
    run(*FIT, "-o", "model.qw")
    for expected, command in {
        "needs no --target": (*FIT, "--target", "amount"),
        "does not apply to an isolation forest": (*FIT, "--max-depth", 3),
        "--contamination must be": (*FIT, "--contamination", 0.9),
        "needs --task anomaly": ("fit", "orders.csv", "--target", "fraud", "--contamination", 0.1),
        "--proba has no meaning": ("predict", "model.qw", "orders.csv", "--proba"),
        "has no target": ("evaluate", "model.qw", "orders.csv"),
        "is a feature of the model": ("evaluate", "model.qw", "orders.csv", "--target", "shop"),
    }.items():
        assert status_of(*command) == 1 and expected in capsys.readouterr().err
