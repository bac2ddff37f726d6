"""A causal forest's averages and tests, against grf's and against known effects."""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from causal_designs import draw
from numpy.testing import assert_allclose

from quickwood.causal import CausalForest
from quickwood.causal.regression import regress
from quickwood.fitted.effects import Study

STORED = json.loads(Path(__file__).with_name("grf_summaries.json").read_text())


def pairs(terms):
    return np.array([[term.estimate, term.standard_error] for term in terms]).T


def forest(n_trees=100):
    return CausalForest(n_trees, random_state=0)


def holds(estimate, truth):
    low, high = estimate.interval(0.99)
    return low < truth < high


@pytest.mark.parametrize("name", STORED)
def test_grfs_estimates_for_each_row_give_grfs_summaries(name):
    grf, (X, y, w, *_) = {key: np.array(own) for key, own in STORED[name].items()}, draw("WA3", 150, 0, 5)
    model = forest(2).fit(X, y, grf.get("sample_weight"), treatment=w, groups=grf.get("groups"))
    chances, fitted = grf["propensities"], model._current()
    rows = {"outcomes": y - grf["outcome_means"], "propensities": chances, "effects": grf["oob_effects"]}
    rows |= dict.fromkeys(("treatments", "instruments"), w - chances)
    model._become(fitted.with_parts(dataclasses.replace(fitted.part(Study), unit=1.0, **rows)))
    for on in ("all", "treated", "control", "overlap"):
        found = model.average_effect(on)
        assert found.estimate == pytest.approx(grf[on][0])
        # grf does not correct these for leverage, and on an arm it leaves out a covariance.
        assert 0.9 < found.standard_error / grf[on][1] < 1.2
    for key, found in {
        "projection": model.best_linear_projection(X[:, :2]),
        "calibration": model.calibration_test(),
    }.items():
        (estimates, errors), expected = pairs(found), grf[key].reshape(2, -1)
        assert_allclose(estimates, expected[0], rtol=1e-5)
        # With unequal weights within a group, R's sandwich only approximates leaving it out. The next test does that.
        assert_allclose(errors, expected[1], rtol=0.1 if name == "clustered" else 1e-5)
    for weighting in ("autoc", "qini"):
        found = model.rank_average_effect(X[:, 0].round(1), weighting=weighting)
        assert found.estimate == pytest.approx(grf[weighting.upper()][0], rel=1e-5 if name == "plain" else 0.02)
        assert found.standard_error == pytest.approx(grf[weighting.upper()][1], rel=0.15)
    assert_allclose(found.gains[1::2], grf["curve"], atol=1e-6)


@pytest.mark.parametrize("groups", [None, np.arange(40) % 7])
def test_errors_are_the_changes_from_leaving_each_unit_out(groups):
    rng = np.random.default_rng(0)
    design, target, weights = rng.normal(size=(40, 2)), rng.normal(size=40), rng.random(40)
    instruments, units = design + rng.normal(size=(40, 2)) / 2, np.arange(40) if groups is None else groups
    found = regress(design, target, weights, groups, instruments)
    tests = [instruments.T * weights * (units != unit) for unit in np.unique(units)]
    changes = [np.linalg.solve(own @ design, own @ target) - found.estimates for own in tests]
    assert_allclose(found.errors, np.linalg.norm(changes, axis=0))


def test_each_population_has_its_own_average():
    X, y, w, effect, chances = draw("WA3", 6000, 0, 5)
    model = forest().fit(X, y, treatment=w)
    for on, weights in {"all": None, "treated": w, "control": 1 - w, "overlap": chances * (1 - chances)}.items():
        assert holds(model.average_effect(on), np.average(effect, weights=weights))
    assert holds(model.average_effect(subset=X[:, 1] < 0.2), effect[X[:, 1] < 0.2].mean())
    assert holds(forest().fit(X, y, X[:, 1] ** 2, treatment=w).average_effect(), np.average(effect, 0, X[:, 1] ** 2))


def test_a_dose_and_an_instrument():
    rng = np.random.default_rng(0)
    X, hidden, noise = rng.random((4000, 3)), rng.normal(size=4000), rng.normal(size=4000)
    dose = 10 * X[:, 0] + (1 + X[:, 1]) * hidden
    dosed = forest().fit(X, 5 * X[:, 0] + 2 * X[:, 1] * dose + noise, treatment=dose)
    assert holds(dosed.average_effect(), 1) and holds(dosed.best_linear_projection(X)["A1"], 2)
    with pytest.raises(ValueError, match="needs a treatment of two values"):
        dosed.average_effect("treated")
    for offer in (rng.random(4000) < 0.3 + 0.4 * X[:, 0], rng.normal(X[:, 0]) / 2):
        taken = hidden + 2 * offer > 1
        y = 2 * X[:, 1] * taken + hidden + noise / 2
        assert forest().fit(X, y, treatment=taken).average_effect().estimate > 1.5
        model = forest().fit(X, y, treatment=taken, instrument=offer)
        assert holds(model.average_effect(), 1) and holds(model.average_effect("overlap"), 1)
        assert holds(model.calibration_test()["mean"], 1)
    with pytest.raises(ValueError, match="instrument hardly moves the treatment"):
        forest().fit(X, y, treatment=taken, instrument=noise > 0).average_effect()


def test_poor_overlap_refuses_an_average_and_names_those_that_hold():
    rng = np.random.default_rng(0)
    X = rng.random((3000, 3))
    w = rng.random(3000) < 0.5 * (X[:, 0] > 0.4)
    model = forest().fit(X, X[:, 0] + w + rng.normal(size=3000), treatment=w)
    for on in ("all", "control"):
        with pytest.raises(ValueError, match=r'cannot be trusted: .* near 0 .* Use on="treated" or on="overlap"'):
            model.average_effect(on)
    for summary in (model.best_linear_projection, model.rank_average_effect):
        with pytest.raises(ValueError, match="cannot be trusted"):
            summary(X[:, 1])
    assert holds(model.average_effect("treated"), 1) and holds(model.average_effect("overlap"), 1)
    assert holds(model.average_effect(subset=X[:, 0] > 0.5), 1)
    assert holds(model.best_linear_projection(on="overlap")["intercept"], 1)


def test_a_rare_treatment_by_lot_is_not_poor_overlap():
    rng = np.random.default_rng(0)
    X, w = rng.random((4000, 3)), rng.random(4000) < 0.02
    assert holds(forest(20).fit(X, w + rng.normal(size=4000), treatment=w, propensity=0.02).average_effect(), 1)


def test_groups_widen_the_errors():
    rng, groups = np.random.default_rng(0), np.arange(60).repeat(25)
    X, w = rng.random((1500, 3)), groups % 2
    y = w + rng.normal(size=60)[groups] + rng.normal(size=1500) / 2
    naive, grouped = (forest(40).fit(X, y, treatment=w, groups=own).average_effect() for own in (None, groups))
    assert grouped.standard_error > 3 * naive.standard_error and grouped.degrees_of_freedom == 59
    assert holds(grouped, 1)


def test_a_projection_takes_a_frame_and_results_print_and_plot():
    X, y, w, *_ = draw("WA2", 1000, 0, 5)
    model = forest().fit(X, y, treatment=w)
    frame = pd.DataFrame({"<b>": X[:, 0], "size": np.where(X[:, 1] < 1 / 3, "small", "large")})
    found = model.best_linear_projection(frame)
    assert list(found.to_frame()["name"]) == ["intercept", "<b>", "size = small"] and "&lt;b&gt;" in found._repr_html_()
    assert found["size = small"].interval()[1] < 0 < found[1].interval()[0]
    assert model.best_linear_projection(frame["size"])[1].name == "size = small"
    curve = model.rank_average_effect(X[:, 0] * X[:, 1])
    assert "AUTOC" in repr(curve) and curve.p_value < 1e-3 and curve.gains[-1] == pytest.approx(0)
    assert_allclose(curve.plot().axes[0].lines[-1].get_ydata(), curve.gains)
    refusals = {
        "with no gaps": frame.where(frame != "small"),
        "follows from": X[:, [0, 0]],
        "1000 training rows": X[:9],
    }
    for cause, A in refusals.items():
        with pytest.raises(ValueError, match=cause):
            model.best_linear_projection(A)
    with pytest.raises(ValueError, match="only one arm"):
        model.average_effect(subset=w > 0)
    with pytest.raises(ValueError, match="on must be"):
        model.average_effect("everyone")
