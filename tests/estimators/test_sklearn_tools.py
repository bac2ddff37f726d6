"""scikit-learn's tools work on our estimators."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.impute import IterativeImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import quickwood
from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestClassifier, RandomForestRegressor

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(300, 5)), columns=list("abcde"))
Y = 2 * X.a - X.c + RNG.normal(size=300) / 5


@pytest.mark.parametrize("name", [name for name in quickwood.__all__ if hasattr(ensemble, name) or hasattr(tree, name)])
def test_every_parameter_is_there_with_its_default(name):
    theirs = inspect.signature(getattr(ensemble, name, None) or getattr(tree, name)).parameters
    ours = inspect.signature(getattr(quickwood, name)).parameters
    for parameter in theirs.keys() - {"categorical_features"}:
        assert ours[parameter].default == theirs[parameter].default
        assert ours[parameter].kind in (theirs[parameter].kind, inspect.Parameter.POSITIONAL_OR_KEYWORD)


def test_a_grid_search_over_a_pipeline_gives_the_same_scores_in_parallel():
    pipeline = make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0))
    grid = {"randomforestregressor__max_depth": [1, 8]}
    serial, parallel = (GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs).fit(X, Y) for n_jobs in (1, -1))
    assert_array_equal(serial.cv_results_["mean_test_score"], parallel.cv_results_["mean_test_score"])
    assert parallel.best_estimator_[-1].max_depth == 8


def test_feature_selection_finds_the_useful_columns():
    forest = RandomForestRegressor(20, random_state=0)
    for selector in (SelectFromModel(forest, threshold=0.05), RFE(forest, n_features_to_select=2)):
        assert list(selector.fit(X, Y).get_feature_names_out()) == ["a", "c"]


def test_calibration_and_ensembles_of_our_models_learn():
    models = [
        CalibratedClassifierCV(RandomForestClassifier(10), cv=2),
        ensemble.AdaBoostClassifier(DecisionTreeClassifier(max_depth=1), n_estimators=20),
        ensemble.BaggingClassifier(DecisionTreeClassifier()),
        ensemble.StackingClassifier([("forest", RandomForestClassifier(10))], cv=2),
    ]
    for model in models:
        assert model.fit(X[:200], Y[:200] > 0).score(X[200:], Y[200:] > 0) > 0.8


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_iterative_imputation_recovers_a_related_column():
    table = X.assign(y=Y.where(np.arange(300) % 5 > 0))
    filled = IterativeImputer(RandomForestRegressor(20, random_state=0), max_iter=1).fit_transform(table)
    assert np.corrcoef(filled[::5, -1], Y[::5])[0, 1] > 0.9


def test_inspection_works_on_a_frame_with_text():
    frame = X.assign(kind=np.where(X.e > 0, "up", "down"))
    forest = RandomForestRegressor(20, random_state=0).fit(frame, Y)
    assert permutation_importance(forest, frame, Y, n_repeats=1).importances_mean.argmax() == 0
    curve = partial_dependence(forest, frame, ["a"], grid_resolution=3)
    assert_allclose(curve.average[0], 2 * curve.grid_values[0], atol=0.6)


@pytest.mark.parametrize("model", [RandomForestRegressor(5, random_state=0), DecisionTreeRegressor(random_state=0)])
def test_sample_weights_are_routed(model):
    weights, halves = RNG.integers(0, 3, 300), [(np.arange(150), np.arange(150, 300))]
    with sklearn.config_context(enable_metadata_routing=True):
        model = pickle.loads(pickle.dumps(clone(model).set_fit_request(sample_weight=True)))
        model.set_score_request(sample_weight=False)
        routed = cross_validate(model, X, Y, cv=halves, params={"sample_weight": weights}, return_estimator=True)
    assert_array_equal(routed["estimator"][0].predict(X), clone(model).fit(X[:150], Y[:150], weights[:150]).predict(X))


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), DecisionTreeRegressor()])
def test_check_input_is_not_metadata(model):
    routing = model.get_metadata_routing()
    assert list(routing.fit.requests) == ["sample_weight"]
    assert not routing.predict.requests and not routing.predict_proba.requests


def test_a_subclass_with_its_own_parameters_works():
    class Shallow(RandomForestRegressor):
        def __init__(self, depth=2):
            super().__init__(n_estimators=3, max_depth=depth)
            self.depth = depth

    assert {each.get_depth() for each in clone(Shallow(3)).fit(X, Y).estimators_} == {3}
