"""The survival forest as an estimator: its input, its files, and the tools that take it."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from survival_data import simulate

import quickwood
from quickwood import convert, inspection, proximity
from quickwood.data.lifetimes import Lifetimes, read_lifetimes
from quickwood.evaluation import assess
from quickwood.store.container import FORMAT, read_arrays, write_arrays
from quickwood.survival import RandomSurvivalForest

X, Y, _ = simulate(400, delayed=True)
PLAIN = {"event": Y["event"], "time": Y["time"]}
FRAME = pd.DataFrame(X, columns=list("abcd")).assign(
    a=np.where(X[:, 0] > 0.5, "frail", "sound"),
    c=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.floor(X[:, 2] * 400), "D"),
    d=np.where(X[:, 3] < 0.2, np.nan, X[:, 3]),
)


def forest(n_estimators=20, **parameters):
    return RandomSurvivalForest(n_estimators, random_state=0, **parameters)


def answers(model, X=FRAME):
    return np.column_stack([model.predict(X), model.predict_survival_function(X, True), model.predict_median_time(X)])


@pytest.mark.parametrize(
    "y",
    [
        np.rec.fromarrays([Y["event"] > 0, Y["time"]], names=["dead", "days"]),
        np.rec.fromarrays([Y["time"], Y["event"]], names=["time", "event"]),
        pd.DataFrame(PLAIN).assign(event=np.where(Y["event"], "Yes", " no")),
        pl.DataFrame(PLAIN | {"event": np.where(Y["event"], "dead", "censored")}),
        PLAIN | {"event": Y["event"] * 1.0, "entry": np.zeros(len(X))},
    ],
)
def test_every_form_of_y_gives_the_same_forest(y):
    assert_array_equal(answers(forest().fit(FRAME, y)), answers(forest().fit(FRAME, PLAIN)))


def test_entry_is_an_argument_or_a_column_of_either():
    expected = answers(forest().fit(FRAME, Y))
    assert_array_equal(answers(forest().fit(FRAME, PLAIN, entry=Y["entry"])), expected)
    assert_array_equal(answers(forest().fit(FRAME.assign(since=Y["entry"]), PLAIN, entry="since")), expected)


def test_causes_may_have_names():
    names = np.array(["censored", "moved", "switched"])[Y["event"] * (1 + (X[:, 1] > 0.5))]
    model = forest().fit(X, PLAIN | {"event": names})
    assert model.causes_.tolist() == ["moved", "switched"]
    assert_array_equal(model.predict(X).argmax(axis=1)[abs(X[:, 1] - 0.5) > 0.3], X[abs(X[:, 1] - 0.5) > 0.3, 1] > 0.5)
    assert model.score(X[names != "moved"], pd.DataFrame(PLAIN | {"event": names})[names != "moved"]) > 0.6
    with pytest.raises(ValueError, match="holds 'lost', but the model knows only"):
        model.score(X, PLAIN | {"event": np.where(names == "moved", "lost", names)})


def changed(name, value):
    column = np.array([*Y[name][:5], value, *Y[name][6:]], object if isinstance(value, str | None) else None)
    return Y | {name: column}


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        (changed("time", -1), "time is negative in 1 of the rows, first in row 5"),
        (changed("time", np.nan), "time is missing in 1 of the rows, first in row 5"),
        (changed("time", np.inf), "time is infinite"),
        (changed("event", None), "event is missing"),
        (changed("event", -1), "event holds -1"),
        (changed("event", 0.5), "event holds .*0.5"),
        (changed("entry", 99), "entry is after the exit in 1 of the rows, first in row 5"),
        (changed("entry", -1), "entry is negative"),
        (Y | {"entry": Y["time"]}, "entry equals the time of an event"),
        (Y | {"event": np.zeros(len(X))}, "no events"),
        (Y | {"event": np.where(Y["event"], "gone", "no")}, "event holds 'gone'"),
        (Y | {"event": np.arange(len(X))}, "causes, but the limit is 15"),
        (Y | {"time": FRAME.c}, "time must hold numbers, but it holds dates"),
        (Y | {"time": FRAME.c - FRAME.c.min()}, "Divide it by a unit"),
        (Y | {"time": Y["time"][1:]}, "time must have one value for each"),
        (Y | {"weight": Y["time"]}, "it has .*'weight'"),
        (Y["time"], "it is a plain ndarray"),
        (np.rec.fromarrays([Y["time"], Y["event"]], names=["days", "dead"]), "first field of y, 'days'"),
        (None, "y is None"),
    ],
)
def test_a_wrong_y_is_refused_with_its_cause(y, cause):
    with pytest.raises(ValueError, match=cause):
        forest().fit(X, y)


def test_other_wrong_input():
    model = forest().fit(X, Y)
    for cause, call in {
        "given twice": lambda: model.fit(X, Y, entry=Y["entry"]),
        "entry names the column 'since'": lambda: model.fit(FRAME, PLAIN, entry="since"),
        "every row that has weight": lambda: model.fit(X, Y, Y["event"] == 0),
        "Give a count": lambda: forest("auto").fit(X, Y),
        "True or False": lambda: forest(oob_score="r2").fit(X, Y),
        "unequal weights": lambda: forest(min_weight_fraction_leaf=0.1).fit(X, Y, X[:, 0]),
        "times must be": lambda: model.predict_survival_function(X, times=[1, np.nan]),
        "horizon must be": lambda: model.predict_restricted_mean(X, 0),
    }.items():
        with pytest.raises(ValueError, match=cause):
            call()
    with pytest.warns(UserWarning, match="beyond"):
        model.predict_restricted_mean(X, 1e3)
    with pytest.warns(UserWarning, match="If 1 means censored"):
        model.fit(X, Y | {"event": Y["event"] + 1})


@pytest.mark.parametrize(("event", "time"), [([1], [0]), ([1, 1, 1], [2, 2, 2]), ([0, 1, 0], [0, 0, 5])])
def test_the_smallest_data(event, time):
    model = forest(bootstrap=False).fit(X[: len(time)], {"event": event, "time": time})
    assert_allclose(model.predict_survival_function(X[:1], times=9), 1 - np.mean(event))


def test_limits_on_leaves():
    counts = forest(min_weight_fraction_leaf=0.1, bootstrap=False).fit(X, Y)[0].tree_.n_node_samples
    assert len(counts) > 5 and counts.min() >= len(X) / 10
    assert forest(max_leaf_nodes=4).fit(X, Y)[0].get_n_leaves() == 4
    pruned = forest(max_features=None, min_impurity_decrease=25 / len(X), bootstrap=False).fit(X, Y)
    assert pruned[0].tree_.feature.tolist() == [0, -2, -2]
    # A pruned leaf gathers rows that its splits had put out of order.
    pruned = forest(max_features=None, ccp_alpha=25 / len(X), bootstrap=False).fit(X, Y)
    hazards = pruned.predict_cumulative_hazard_function(X, True)
    assert_allclose(pruned.predict(X), hazards[:, pruned.is_event_time_].sum(axis=1))


@pytest.mark.filterwarnings("ignore:Some inputs do not have OOB")
def test_threads_warm_starts_files_and_pickles_give_the_same_bits(tmp_path):
    X, y, _ = simulate(9000, step=0.05, n_causes=2, delayed=True)
    model = forest(n_jobs=1, oob_score=True).fit(X, y)
    model.save(tmp_path / "model.qw")
    warm = forest(17, warm_start=True).fit(X, y).set_params(n_estimators=20, oob_score=True).fit(X, y)
    loaded = quickwood.load(tmp_path / "model.qw", memory_map=True)
    for other in (forest(n_jobs=3, oob_score=True).fit(X, y), warm, loaded, pickle.loads(pickle.dumps(model))):
        assert_array_equal(answers(other, X), answers(model, X))
        assert other.oob_score_ == model.oob_score_
    with pytest.raises(ValueError, match="same times and events"):
        warm.set_params(n_estimators=21).fit(X, y | {"time": y["time"] + 1})


def test_a_model_does_not_grow_with_the_distinct_times():
    fine, coarse = (forest().fit(*simulate(4000, step=step)[:2]) for step in (None, 0.01))
    assert len(fine.unique_times_) > 8 * len(coarse.unique_times_)
    assert len(pickle.dumps(fine)) < min(1.6 * len(pickle.dumps(coarse)), 12 * 4000 * 20)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("survival.steps.sizes", lambda own: own + 1),
        ("survival.steps.sizes", lambda own: own[1:]),
        ("survival.steps.places", lambda own: own + 1),
        ("survival.steps.places", lambda own: own - 1),
        ("survival.steps.hazards", lambda own: own * np.nan),
        ("survival.steps.hazards", lambda own: own[1:]),
        ("survival.event_times", lambda own: own[::-1].copy()),
        ("lifetimes.times", lambda own: -own),
        ("lifetimes.events", lambda own: own + 1),
        ("lifetimes.entries", lambda own: own[1:]),
    ],
)
def test_a_damaged_file_is_refused(name, change, tmp_path):
    forest().fit(X, Y).save(path := tmp_path / "model.qw")
    arrays = dict(read_arrays(path)[0])
    write_arrays(path, arrays | {f"parts.{name}": change(arrays[f"parts.{name}"])}, FORMAT)
    with pytest.raises(ValueError, match=r"curve|time"):
        quickwood.load(path)


@pytest.mark.parametrize("n_causes", [1, 2])
def test_permutation_importance_is_the_fall_in_concordance(n_causes):
    X, y, _ = simulate(1500, n_causes=n_causes, delayed=True)
    model = forest(max_features=None, n_jobs=1).fit(X, y)
    found = inspection.oob_permutation_importance(model, X, y)
    assert "concordance" in found.measure
    assert found.importances_mean[:n_causes].min() > 0.05 > 4 * abs(found.importances_mean[n_causes:]).max()
    again = inspection.oob_permutation_importance(model.set_params(n_jobs=3), sparse.csr_array(X), y)
    assert_array_equal(again.importances_mean, found.importances_mean)
    with pytest.raises(ValueError, match="y is not this model's training data"):
        inspection.oob_permutation_importance(model, X, y | {"time": y["time"] + 1})


def test_tools_explain_the_risk():
    model = forest().fit(FRAME, Y)
    found = inspection.shap_values(model, FRAME)
    assert_allclose(found.base_values + found.values.sum(axis=1), model.predict(FRAME))
    assert abs(found.values).mean(axis=0).argmax() == 0 and found.output_names == ["risk"]
    expected = [model.predict(FRAME.assign(a=level)).mean() for level in ("frail", "sound")]
    assert_allclose(inspection.partial_dependence(model, FRAME, "a").average[0], expected)
    assert f"{model[0].predict(FRAME)[0]:.6g}" in inspection.export_text(model, max_depth=None)
    assert proximity.proximity(model, FRAME, oob=True).shape == (len(X), len(X))


@pytest.mark.parametrize(
    "tool", [inspection.unbiased_importance, inspection.oob_curve, inspection.strength_and_correlation, assess]
)
def test_tools_that_compare_leaves_with_y_refuse(tool):
    with pytest.raises(ValueError, match="predict classes or numbers, which RandomSurvivalForest does not"):
        tool(forest().fit(X, Y), X, Y)


@pytest.mark.parametrize("export", [convert.to_sklearn, convert.to_onnx, convert.to_treelite])
def test_exports_refuse(export):
    with pytest.raises(ValueError, match="cannot express RandomSurvivalForest"):
        export(forest().fit(X, Y))


def test_it_works_in_scikit_learns_tools():
    search = GridSearchCV(make_pipeline(StandardScaler(), forest()), {"randomsurvivalforest__max_depth": [1, 3]}, cv=2)
    assert search.fit(X, pd.DataFrame(Y)).best_score_ > 0.6


@pytest.mark.filterwarnings("ignore")
@estimator_checks.parametrize_with_checks(
    [RandomSurvivalForest(5, bootstrap=False, min_samples_leaf=1, min_samples_split=2)]
)
def test_scikit_learns_checks_with_their_y_as_times(estimator, check, monkeypatch):
    def as_lifetimes(y, *rest, **options):
        if y is not None and not isinstance(y, Lifetimes):
            y = {"event": np.ones(len(y := np.asarray(y)), bool), "time": abs(y.astype(float))}
        return read_lifetimes(y, *rest, **options)

    monkeypatch.setattr("quickwood.estimators.survival.read_lifetimes", as_lifetimes)
    check(estimator)
