"""`from_sklearn` and `to_sklearn`, against scikit-learn itself."""

import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
from conversions import answers, beside, ladder, mixed_frame, numbers, rows_at_thresholds, target
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from scipy import sparse
from sklearn import ensemble, inspection, tree
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import quickwood as qw
from quickwood.convert import encode, from_sklearn, to_sklearn
from quickwood.predict.rounding import for_rounded_input, rounding_bounds


def assert_same(model, other, X):
    np.testing.assert_array_equal(answers(model, X), answers(other, X))
    np.testing.assert_array_equal(model.predict(X), other.predict(X))


@pytest.mark.parametrize(
    ("theirs", "kind", "missing"),
    [
        (ensemble.RandomForestClassifier(5), "classes", 0.1),
        (ensemble.RandomForestClassifier(5, criterion="entropy", class_weight="balanced", max_depth=6), "binary", 0.1),
        (ensemble.RandomForestClassifier(5, criterion="log_loss", max_leaf_nodes=30), "outputs", 0.1),
        (ensemble.RandomForestClassifier(2), "one class", 0),
        (ensemble.RandomForestRegressor(5, ccp_alpha=0.01), "number", 0.1),
        (ensemble.RandomForestRegressor(3, min_samples_leaf=3), "numbers", 0.1),
        (ensemble.RandomForestRegressor(3, criterion="poisson", min_samples_leaf=3), "count", 0),
        (ensemble.RandomForestRegressor(3, criterion="absolute_error", max_depth=6), "number", 0),
        (ensemble.ExtraTreesClassifier(3), "classes", 0.1),
        (ensemble.ExtraTreesRegressor(3), "number", 0.1),
        (tree.DecisionTreeClassifier(), "classes", 0.1),
        (tree.DecisionTreeRegressor(), "numbers", 0.1),
        (tree.ExtraTreeClassifier(), "outputs", 0.1),
        (tree.ExtraTreeRegressor(), "number", 0.1),
    ],
)
def test_from_sklearn_predicts_the_same_bits(theirs, kind, missing):
    X, y = numbers(missing=missing)
    theirs.set_params(random_state=0).fit(X, target(kind, y))
    ours = pickle.loads(pickle.dumps(from_sklearn(theirs)))  # which checks every index
    holes = np.where(np.random.default_rng(0).random(X.shape) < 3 * missing, np.nan, X)
    for dtype in (np.float64, np.float32):
        queries = np.vstack([holes, rows_at_thresholds(ours, X, dtype)], dtype=dtype)
        assert_same(ours, theirs, queries)
        assert_same(ours, theirs, queries[-1:])
        assert_same(to_sklearn(ours), theirs, queries)
    assert_same(ours, theirs, sparse.csr_array(np.nan_to_num(np.vstack([X, rows_at_thresholds(ours, X, float)]))))
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)
    for own, other in zip(getattr(ours, "estimators_", [ours]), getattr(theirs, "estimators_", [theirs]), strict=True):
        for name in ("impurity", "n_node_samples", "weighted_n_node_samples", "value"):
            mine, expected = (np.sort(getattr(each.tree_, name), axis=0) for each in (own, other))
            np.testing.assert_allclose(mine, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("dtype", "scale"), [(np.int32, 2**28), (np.int64, 2**40), (np.int64, 2**54), (np.int64, 2**61), (np.uint64, 2**63)]
)
@pytest.mark.parametrize("as_input", [np.asarray, sparse.csr_array])
def test_from_sklearn_rounds_integers_as_sklearn_does(dtype, scale, as_input):
    X = (np.random.default_rng(0).uniform(0.1 if dtype == np.uint64 else -1.9, 1.9, (200, 1)) * scale).astype(dtype)
    theirs = tree.DecisionTreeRegressor().fit(X, np.arange(200))
    ours = from_sklearn(theirs)
    bounds = ours.tree_.threshold[ours.tree_.feature >= 0]
    queries = np.concatenate([each for floats in beside(bounds, np.float64) for each in beside(floats, dtype)])
    assert_same(ours, theirs, as_input(queries[:, None]))


def test_rounding_bounds_over_the_whole_range_of_float32():
    singles = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    singles = np.append(singles[np.isfinite(singles)], np.float32([0, -0.0, 1e-45, -1e-45, 1, -1]))
    for thresholds in beside(singles, np.float64):
        bounds, _ = rounding_bounds(thresholds)
        assert (bounds.astype(np.float32) <= thresholds).all()
        assert (np.nextafter(bounds, np.inf).astype(np.float32) > thresholds).all()


def test_a_forest_from_sklearn_has_a_form_in_8_byte_nodes():
    X, y = numbers()
    theirs = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    ours = from_sklearn(theirs)
    queries, narrow = rows_at_thresholds(ours, X, np.float64), for_rounded_input(ours._current().forest)
    assert len(narrow.records) == 0
    ours._become(dataclasses.replace(ours._fitted, forest=narrow))
    np.testing.assert_array_equal(ours.predict(queries.astype(np.float32)), theirs.predict(queries))
    assert (
        for_rounded_input(qw.DecisionTreeRegressor().fit(2**40 + np.arange(9)[:, None], y[:9])._current().forest)
        is None
    )


def test_from_sklearn_takes_infinities_as_the_extremes():
    X, y = numbers()
    theirs = ensemble.RandomForestRegressor(3, random_state=0).fit(X, y)
    signs = np.random.default_rng(0).choice([-1, 1, np.nan], (100, 4))
    for extreme in (np.inf, 1e300):
        np.testing.assert_array_equal(from_sklearn(theirs).predict(signs * extreme), theirs.predict(signs * 3e38))


def test_from_sklearn_keeps_names_parameters_and_scores(tmp_path):
    X, y = numbers()
    X = pd.DataFrame(X, columns=list("abcd"))
    theirs = ensemble.RandomForestClassifier(25, max_depth=4, max_samples=0.5, oob_score=True, random_state=3)
    theirs.fit(X, target("classes", y), sample_weight=np.linspace(1, 2, len(y)))
    from_sklearn(theirs).save(tmp_path / "model")
    ours = qw.load(tmp_path / "model")
    assert type(ours) is qw.RandomForestClassifier
    assert (ours.max_depth, ours.max_samples, ours.oob_score_) == (4, 0.5, theirs.oob_score_)
    assert ours._current().bags.n_rows == len(X)
    np.testing.assert_array_equal(ours.predict(X[list("dcba")]), theirs.predict(X))
    assert ours.predict(X.iloc[5].to_dict()) == theirs.predict(X[5:6])
    assert clone(ours).fit(X, y > 0).score(X, y > 0) > 0.7


def test_a_warm_start_keeps_the_converted_trees_as_they_were():
    X, y = numbers()
    theirs = ensemble.RandomForestRegressor(2, random_state=0).fit(X, y)
    ours = from_sklearn(theirs).set_params(warm_start=True, n_estimators=4).fit(X, y)
    queries = rows_at_thresholds(ours, X, np.float64)
    members = [member.predict(queries) for member in theirs.estimators_ + ours.estimators_[2:]]
    np.testing.assert_array_equal(ours.predict(queries), sum(members) / 4)


def test_poisson_with_missing_values():
    """Only predictions are compared, because scikit-learn 1.6 miscalculates these impurities."""
    X, y = numbers()
    theirs = ensemble.RandomForestRegressor(3, criterion="poisson", random_state=0).fit(X, target("count", y))
    assert_same(from_sklearn(theirs), theirs, rows_at_thresholds(from_sklearn(theirs), X, np.float64))


def test_monotonic_constraints_survive_the_round_trip():
    X, y = numbers(missing=0)
    theirs = ensemble.RandomForestClassifier(3, monotonic_cst=[1, 0, 0, -1], random_state=0).fit(X, y > 0)
    assert_same(from_sklearn(theirs), theirs, X)
    assert_same(to_sklearn(from_sklearn(theirs)), theirs, X)


def test_from_sklearn_refuses_what_it_cannot_reproduce():
    class Shifted(ensemble.RandomForestRegressor):
        def predict(self, X):
            return super().predict(X) + 1

    X, y = numbers(missing=0)
    with pytest.raises(TypeError, match="own way to predict"):
        from_sklearn(Shifted(2).fit(X, y))
    with pytest.raises(TypeError, match="GradientBoostingRegressor"):
        from_sklearn(ensemble.GradientBoostingRegressor())
    with pytest.raises(NotFittedError):
        from_sklearn(ensemble.RandomForestRegressor())


@pytest.mark.skipif("categorical_features" not in tree.DecisionTreeRegressor().get_params(), reason="new in 1.10")
@pytest.mark.parametrize("of", [tree.DecisionTreeRegressor, ensemble.ExtraTreesRegressor])
def test_from_sklearn_refuses_categories(of):
    X, y = numbers(50)
    with pytest.raises(ValueError, match="categorical features"):
        from_sklearn(of(categorical_features=[3]).fit(X, y))


@pytest.mark.parametrize(
    ("ours", "kind"),
    [
        (qw.RandomForestClassifier(5), "classes"),
        (qw.RandomForestClassifier(4, min_samples_leaf=4, voting="hard"), "classes"),
        (qw.RandomForestClassifier(3, min_samples_leaf=2), "outputs"),
        (qw.RandomForestClassifier(2), "one class"),
        (qw.RandomForestRegressor(5), "number"),
        (qw.RandomForestRegressor(3), "numbers"),
        (qw.ExtraTreesClassifier(3), "classes"),
        (qw.DecisionTreeClassifier(), "classes"),
        (qw.DecisionTreeRegressor(), "number"),
    ],
)
def test_to_sklearn_predicts_the_same_bits(ours, kind):
    X, y = numbers()
    X = X.astype(np.float32)
    ours.set_params(random_state=2**40).fit(X, target(kind, y))
    theirs = pickle.loads(pickle.dumps(to_sklearn(ours)))
    assert type(theirs).__module__.startswith("sklearn.") and type(theirs).__name__ == type(ours).__name__
    queries = np.vstack([X, rows_at_thresholds(ours, X, np.float32), np.full((1, 4), np.nan, np.float32)])
    assert_same(ours, theirs, queries)
    np.testing.assert_array_equal(theirs.apply(queries), ours.apply(queries))
    np.testing.assert_allclose(theirs.feature_importances_, ours.feature_importances_, atol=1e-9)
    assert_same(from_sklearn(theirs), ours, queries)
    assert clone(theirs).fit(X, target(kind, y)).n_features_in_ == 4


def test_sklearns_tools_work_on_the_export():
    X, y = numbers(missing=0)
    X = pd.DataFrame(X.astype(np.float32), columns=list("abcd"))
    ours = qw.RandomForestRegressor(20, max_depth=3, oob_score=True, random_state=0).fit(X, y)
    theirs = to_sklearn(ours)
    assert theirs.oob_score_ == ours.oob_score_
    axes = FigureCanvasAgg(Figure()).figure.subplots()
    boxes = tree.plot_tree(theirs[0], feature_names=list(X), filled=True, ax=axes)
    assert sum("samples" in box.get_text() for box in boxes) == ours[0].tree_.node_count
    assert f"feature_{ours[0].tree_.feature[0]} <=" in tree.export_text(theirs[0])
    # With every feature on the grid, the recursion averages over nothing and must give the predictions.
    found = inspection.partial_dependence(theirs, X, [0, 1, 2, 3], method="recursion", grid_resolution=3)
    grid = np.stack(np.meshgrid(*found["grid_values"], indexing="ij"), axis=-1).reshape(-1, 4).astype(np.float32)
    np.testing.assert_allclose(found["average"].ravel(), ours.predict(grid))
    curve = inspection.partial_dependence(theirs, X, ["a"], method="recursion", grid_resolution=3)["average"][0]
    assert curve[0] < curve[1] < curve[2]


@pytest.mark.parametrize(
    ("ours", "kind"),
    [
        (qw.RandomForestRegressor(4), "number"),
        (qw.RandomForestClassifier(4, max_depth=4, voting="hard"), "classes"),
        (qw.ExtraTreesClassifier(4), "classes"),
        (qw.DecisionTreeClassifier(), "binary"),
    ],
)
def test_shap_explains_the_export(ours, kind):
    shap = pytest.importorskip("shap")
    X, y = numbers()
    ours.set_params(random_state=0).fit(X.astype(np.float32), target(kind, y))
    explainer, rows = shap.TreeExplainer(to_sklearn(ours)), X[:30].astype(np.float32)
    totals = explainer.shap_values(rows).sum(axis=1) + explainer.expected_value
    np.testing.assert_allclose(totals.reshape(30, -1), answers(ours, rows), atol=1e-9)


def test_to_sklearn_takes_times_through_the_encoder_and_refuses_categories():
    X, y = mixed_frame(200, 0)
    ours = qw.RandomForestRegressor(3, random_state=0).fit(X[["when", "wait"]], y)
    np.testing.assert_array_equal(to_sklearn(ours, X).predict(encode(ours, X)), ours.predict(X))
    with pytest.raises(ValueError, match="categories in column 'few'"):
        to_sklearn(qw.RandomForestRegressor(3).fit(X[["number", "few"]], y))


@pytest.mark.parametrize("values", [[2**24, 2**24 + 1], [1.7e9 + 1, 1.7e9 + 2], [1, 1 + 1e-12], [1e-60, 3e-60]])
def test_to_sklearn_refuses_what_float32_cannot_separate(values):
    X = pd.DataFrame({"other": 0, "close": values})
    ours = qw.DecisionTreeClassifier().fit(X, [0, 1])
    with pytest.raises(ValueError, match=r"float32.*column 'close'"):
        to_sklearn(ours)
    with pytest.raises(ValueError, match="of X across a split in column 'close'"):
        to_sklearn(ours, X)
    far = pd.DataFrame({"other": 0, "close": [-1e12, 1e12]})
    np.testing.assert_array_equal(to_sklearn(ours, far).predict(far), [0, 1])


def test_to_sklearn_refuses_rows_that_rounding_takes_across_an_ordinary_threshold():
    ours = qw.DecisionTreeClassifier().fit([[1.0], [2.0]], [0, 1])
    below, at, above = beside(np.array([[1.5]]), np.float64)
    assert_same(ours, to_sklearn(ours, np.vstack([below, at])), np.vstack([below, at]))
    with pytest.raises(ValueError, match="row 2 of X"):
        to_sklearn(ours, np.vstack([below, at, above]))


def test_a_tree_thousands_deep_goes_both_ways():
    X, y = ladder()
    theirs = to_sklearn(qw.DecisionTreeClassifier().fit(X, y))
    ours = from_sklearn(theirs)
    assert theirs.get_depth() == ours.get_depth() > 2000
    np.testing.assert_array_equal(theirs.predict(X), y)
    assert_same(ours, theirs, rows_at_thresholds(ours, X, np.float64))
