"""The causal forest's trees, effects and input."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from causal_designs import draw, error_and_coverage, new_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood
from quickwood import convert, evaluation, inspection, proximity
from quickwood.causal import CausalForest
from quickwood.data.matrix import Matrix
from quickwood.fitted.effects import Study
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.rules.effects import EFFECT
from quickwood.predict.predictor import Predictor
from quickwood.store.container import read_arrays, write_arrays
from quickwood.structure import Structure

X, Y, W, *_ = draw("WA3", 800, 0, 5)
kernels = pytest.mark.kernels


def forest(n_trees=100, **parameters):
    return CausalForest(n_trees, random_state=0, **parameters)


@pytest.fixture(scope="module")
def model():
    return forest().fit(X, Y, treatment=W)


def naive_leaves(X, targets, weights, rows, depth):
    """Each row's leaf, named by its first row, by trying every cut and both sides for the gaps."""
    (y, w, z), own = (targets[rows] - np.average(targets[rows], 0, weights[rows])).T, weights[rows]
    says = own * z * (y - w * (own * z * y).sum() / (own * z * w).sum())
    squares, best = own * np.maximum(z**2, 1e-4 * np.average(z**2, 0, own)), (0, None)
    for column in X[rows].T if depth else ():
        for left in (side for cut in column for side in (column <= cut, ~(column > cut))):
            counts = [(side & arm).sum() for side in (left, ~left) for arm in (z < 0, z >= 0)]
            if min(counts) >= 4 and min(squares[left].sum(), squares[~left].sum()) >= 0.1 * squares.sum():
                score = sum(says[side].sum() ** 2 / squares[side].sum() for side in (left, ~left))
                best = max(best, (score, left), key=lambda pair: pair[0])
    if best[1] is None:
        return {tuple(rows)}
    return set().union(*(naive_leaves(X, targets, weights, rows[side], depth - 1) for side in (best[1], ~best[1])))


@kernels
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_tree_is_that_of_a_brute_force_search(is_weighted):
    rng = np.random.default_rng(1)
    cells = np.column_stack([X[:500, 0], np.floor(X[:500, 1] * 6), np.where(X[:500, 3] < 0.2, np.nan, X[:500, 2])])
    instruments = W[:500] - 0.4 + rng.normal(size=500) / 9
    targets = np.column_stack([Y[:500], instruments + rng.normal(size=500) / 3, instruments])
    weights = 0.5 + rng.random(500) * is_weighted
    problem = Problem(Matrix(cells), np.zeros(3, np.int32), targets, (), weights if is_weighted else None)
    settings = Settings(EFFECT, 3, max_depth=5, min_samples_leaf=8, min_child_share=0.1)
    leaves = Predictor(grow_forest(Prepared(problem, settings, 1), tree_seeds(0, 1), 1)).leaves(Matrix(cells), 1)[:, 0]
    found = {tuple(np.flatnonzero(leaves == leaf)) for leaf in np.unique(leaves)}
    assert len(found) > 8 and found == naive_leaves(cells, targets, weights, np.arange(500), 5)


@kernels
def test_effects_and_errors_solve_the_leaves_equations_out_of_bag():
    given, instrument = 0.5 + X[:, 4], W + X[:, 3]
    model = forest(40).fit(X, Y, given, treatment=W, instrument=instrument)
    fitted, study = model._current(), model._current().part(Study)
    y, w, z, plan = study.outcomes, study.treatments, study.instruments, fitted.bags.runs[0][1]
    terms, leaves = given * np.array([np.ones(len(y)), y, w, z, y * z, w * z]), fitted.leaves(X)
    for row in range(5):
        means = np.array(
            [
                terms[:, (plan.counts(seed, in_leaves=True) > 0) & (own == own[row])].mean(axis=1)
                for seed, own in zip(fitted.forest.seeds.tolist(), leaves.T, strict=True)
                if not plan.counts(seed)[row]
            ]
        )
        (one, my, mw, mz, myz, mwz), (ones, ys, ws, zs, yzs, wzs) = means.mean(axis=0), means.T
        effect = (myz * one - my * mz) / (mwz * one - mw * mz)
        level = (my - mw * effect) / one
        shares = (one * (yzs - wzs * effect - zs * level) - mz * (ys - ws * effect - ones * level)) / (
            mwz * one - mw * mz
        )
        between = np.mean(shares.reshape(-1, 2).mean(axis=1) ** 2)
        noise = np.mean(shares**2) - between
        excess, spread = between - noise, max(between, noise) * np.sqrt(4 / len(shares))
        error = np.sqrt(excess + spread * norm.pdf(excess / spread) / norm.cdf(excess / spread))
        assert_allclose([model.oob_prediction_[row], model.oob_std_[row]], np.array([effect, error]) * study.unit)


@pytest.mark.parametrize("design", ["WA3", "B", "C"])
def test_it_is_about_as_accurate_as_grf(design, request):
    stored = pd.read_csv(request.path.with_name("grf_designs.csv")).query("design == @design and rows == 1600")[:4]
    new, found = new_rows(design), []
    for seed in stored.seed:
        study = draw(design, 1600, seed)
        model = CausalForest(500, random_state=seed).fit(study.X, study.y, treatment=study.treatment)
        found.append(error_and_coverage(new.effect, *model.predict(new.X, return_std=True)))
    error, coverage = np.mean(found, axis=0)
    assert error < 1.15 * stored.error.mean() and coverage > stored.coverage.mean() - 0.03


@pytest.mark.parametrize("treatment", [W, W + X[:, 4] + X[::-1, 3]], ids=["binary", "continuous"])
@pytest.mark.parametrize(("y_unit", "w_unit"), [(1e3, 1), (1e-90, 0.3), (7, 1e60)])
def test_units_change_nothing_but_the_scale(treatment, y_unit, w_unit):
    def results(y, treatment):
        model = forest(20).fit(X, y, treatment=treatment)
        average = model.average_effect()
        return np.hstack([*model.predict(X, return_std=True), average.estimate, average.standard_error])

    expected = results(Y.round(), treatment) * y_unit / w_unit
    assert_allclose(results((Y.round() + 50) * y_unit, (treatment - 2) * w_unit), expected, rtol=1e-10)


@kernels
def test_frames_with_categories_dates_gaps_and_named_columns():
    rng, size = np.random.default_rng(0), 3000
    frame = pd.DataFrame(
        {
            "kind": rng.choice(list("abcdef"), size),
            "town": rng.integers(0, 60, size).astype(str),
            "age": np.where(rng.random(size) < 0.3, np.nan, rng.random(size)),
            "day": np.datetime64("2020-01-01") + rng.integers(0, 700, size),
            "treated": rng.random(size) < 0.5,
            "school": rng.integers(0, 200, size),
            "chance": 0.5,
        }
    )
    effect = 2 * frame.kind.isin(["b", "e"]) + 2 * frame.age.isna() + 2 * (frame.day.dt.day_of_week > 4)
    y = effect * frame.treated + rng.normal(size=size)
    model = forest().fit(frame, y, treatment="treated", groups="school", propensity="chance")
    assert list(model.feature_names_in_) == ["kind", "town", "age", "day"] and model.feature_importances_.argmin() == 1
    assert np.mean((model.oob_prediction_ - effect) ** 2) < 0.15 * effect.var()
    assert_array_equal(model.predict(frame), model.predict(frame[["day", "age", "town", "kind"]]))
    assert_array_equal(model.propensity_, 0.5)


@kernels
def test_sparse_input_and_threads_change_no_bit():
    cells = np.hstack([X * (X > 0.9), np.zeros((len(X), 20))])
    dense = forest(20, n_jobs=1, max_features=None).fit(cells, Y, treatment=W)
    threaded = forest(20, n_jobs=3, max_features=None).fit(cells, Y, treatment=W)
    assert_array_equal(dense.predict_interval(), threaded.predict_interval())
    assert_array_equal(dense.predict_interval(cells), threaded.predict_interval(sparse.csr_array(cells)))
    stored = forest(max_features=None).fit(sparse.csr_array(cells), Y, treatment=W).average_effect()
    assert abs(stored.estimate - dense.average_effect().estimate) < stored.standard_error


def test_a_row_of_no_weight_is_no_row():
    kept = np.arange(len(X)) % 5 > 0
    weighted = forest(20).fit(X, np.where(kept, Y, 1e9), kept, treatment=np.where(kept, W, 7))
    plain = forest(20).fit(X[kept], Y[kept], treatment=W[kept])
    assert_allclose(weighted.predict_interval(X), plain.predict_interval(X))
    assert_allclose(weighted.average_effect().interval(), plain.average_effect().interval())


def test_partial_dependence_is_that_of_the_effect(model):
    found = inspection.partial_dependence(model, X[:70], 0, grid={0: [0.1, 0.9]}, individual=True)
    expected = [model.predict(np.column_stack([np.full(70, value), X[:70, 1:]])) for value in (0.1, 0.9)]
    assert found.output_names == ["effect"] and np.diff(found.average) > 0.5
    assert_allclose(found.individual[0].T, expected)
    assert_allclose(found.average[0], np.mean(expected, axis=1))
    assert set(np.argsort(model.feature_importances_)[-2:]) == {0, 1}


def test_the_tools_that_would_misread_the_leaves_refuse(model):
    with_rows = [inspection.shap_values, proximity.proximity, proximity.embed, convert.to_sklearn]
    with_targets = [inspection.oob_permutation_importance, inspection.unbiased_importance, evaluation.assess]
    for tools, arguments in ([convert.to_onnx, convert.to_treelite], ()), (with_rows, (X,)), (with_targets, (X, Y)):
        for tool in tools:
            with pytest.raises(TypeError, match="does not take a CausalForest"):
                tool(model, *arguments)


def test_a_saved_model_answers_alike_and_holds_no_features(model, tmp_path):
    model.save(path := tmp_path / "model.qw")
    for other in quickwood.load(path), quickwood.load(path, memory_map=True), pickle.loads(pickle.dumps(model)):
        assert_array_equal(other.predict_interval(X), model.predict_interval(X))
        assert_array_equal(other.oob_prediction_, model.oob_prediction_)
        assert other.average_effect().interval() == model.average_effect().interval()
    content = path.read_bytes()
    assert not any(cell.tobytes() in content for cell in X[:20].ravel())


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("parts.study.effects", lambda array: array[1:], "for each row"),
        ("forest.values", lambda array: array[:, :5].copy(), "do not hold effects"),
        ("forest.seeds", lambda array: array * 2, "in the pairs"),
    ],
)
def test_an_altered_file_is_refused(model, tmp_path, name, change, cause):
    model.save(path := tmp_path / "model.qw")
    arrays, version = read_arrays(path)
    write_arrays(path, arrays | {name: change(arrays[name])}, version)
    with pytest.raises(ValueError, match=cause):
        quickwood.load(path)


def test_limits_on_the_trees_hold():
    limited = forest(10, max_depth=2, max_samples=0.3, feature_weights=[0, 1, 1, 1, 1]).fit(X, Y, treatment=W)
    structure = Structure(limited._current().forest)
    assert structure.depths.max() == 2 and limited.feature_importances_[0] == 0
    assert set(structure.counts[structure.depths == 0]) == {120}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"treatment": np.ones(800)}, "treatment is constant"),
        ({"sample_weight": W}, "treatment is constant among the rows that have weight"),
        (
            {"treatment": np.where(np.arange(800) == 3, np.nan, W)},
            "treatment is missing in 1 of the rows, first in row 3",
        ),
        ({"treatment": np.arange(800) < 4}, "Too few rows in an arm: treatment is 1 in only 4 rows"),
        ({"treatment": np.maximum(np.arange(800) - 795, 0)}, "other than 0 in only 4 rows"),
        ({"groups": np.where(W, np.arange(800) % 2, np.arange(800))}, "Too few groups in an arm"),
        ({"treatment": np.where(W, "drug", "placebo")}, "holds text"),
        ({"treatment": np.where(W, np.inf, 0)}, "infinite"),
        ({"treatment": W[1:]}, "one value for each of the 800 rows"),
        ({"treatment": "arm"}, "names the column 'arm'"),
        ({"X": np.column_stack([X, W])}, "treatment follows from X"),
        ({"instrument": np.zeros(800)}, "instrument is constant"),
        ({"propensity": 1.5}, "from 0 to 1"),
        ({"y": X[:, :2]}, "one outcome"),
    ],
)
def test_a_study_that_can_tell_nothing_is_refused(arguments, cause):
    model = forest(10)
    with pytest.raises(ValueError, match=cause):
        model.fit(**{"X": X, "y": Y, "treatment": W} | arguments)
    assert not hasattr(model, "oob_prediction_")


@pytest.mark.parametrize("parameters", [{"n_estimators": 1}, {"max_samples": 1.0}, {"max_samples": "balanced"}])
def test_parameters_that_leave_no_errors_are_refused(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        CausalForest(**parameters).fit(X, Y, treatment=W)


@dataclasses.dataclass(repr=False, eq=False)
class WithOwnTreatment(CausalForest):
    """scikit-learn's checks give no treatment."""

    def fit(self, X, y, sample_weight=None):
        size = X.shape[0] if hasattr(X, "shape") else len(np.asarray(X))
        return super().fit(X, y, sample_weight, treatment=np.random.default_rng(0).random(size))


def expected_failures(_):
    reason = "a half-sample of weighted rows differs from one of repeated rows"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks([WithOwnTreatment(10)], expected_failed_checks=expected_failures)
def test_common_check(estimator, check, monkeypatch):
    monkeypatch.setattr("quickwood.causal.inputs._FEWEST_ROWS", 1)  # they fit on a handful
    check(estimator)
