"""Packages that take a forest as a part. They need the `neighbours` extra."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_classification

from quickwood import RandomForestClassifier
from quickwood.evaluation import assess
from quickwood.inspection import shap_values

pytestmark = pytest.mark.filterwarnings("ignore")
X, y = make_classification(400, 8, n_informative=3, n_redundant=0, weights=[0.8], shuffle=False, random_state=0)
TRAIN, TEST = np.arange(400) % 4 > 0, np.arange(400) % 4 == 0


def test_boruta_finds_the_informative_features():
    boruta = pytest.importorskip("boruta")
    selector = boruta.BorutaPy(RandomForestClassifier(max_depth=5), n_estimators="auto", max_iter=20, random_state=0)
    assert np.flatnonzero(selector.fit(X, y).support_).tolist() == [0, 1, 2]


def test_a_pipeline_that_oversamples_is_judged_only_on_new_rows():
    pipelines = pytest.importorskip("imblearn.pipeline", exc_type=ImportError)
    from imblearn.over_sampling import SMOTE

    model = pipelines.make_pipeline(SMOTE(random_state=0), RandomForestClassifier(random_state=0))
    judged = assess(model.fit(X[TRAIN], y[TRAIN]), X[TEST], y[TEST])
    assert judged.evaluation.scores[0].value == pytest.approx(model.score(X[TEST], y[TEST]))
    assert shap_values(model, X[TEST]).values.shape == (100, 8, 2)
    with pytest.raises(ValueError, match="These are training rows"):
        assess(model, X[TRAIN], y[TRAIN])


def test_optuna_tunes_on_threads():
    optuna = pytest.importorskip("optuna")

    def score(trial):
        leaf = trial.suggest_categorical("leaf", [1, 150])
        return RandomForestClassifier(min_samples_leaf=leaf, oob_score="roc_auc", random_state=0).fit(X, y).oob_score_

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GridSampler({"leaf": [1, 150]}))
    study.optimize(score, 2, n_jobs=2)
    assert study.best_params == {"leaf": 1}


@pytest.mark.parametrize("form", ["skops", "cloudpickle"])
def test_mlflow_logs_and_serves_a_forest(form, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.chdir(tmp_path)
    mlflow = pytest.importorskip("mlflow")
    mlflow.set_tracking_uri((tmp_path / "runs").as_uri())
    mlflow.set_experiment(form)
    frame = pd.DataFrame({"a": X[:, 0], "town": ["ash", "elm"] * 200, "when": pd.date_range("2024", periods=400)})
    model = RandomForestClassifier(20, oob_score=True).fit(
        frame, pd.Series(y).map({0: "no", 1: "yes"}), groups=np.arange(400) // 2
    )
    trusted = ["quickwood.estimators.forests.RandomForestClassifier"]
    with mlflow.start_run():
        options = {"serialization_format": form, "skops_trusted_types": trusted, "pip_requirements": ["quickwood"]}
        uri = mlflow.sklearn.log_model(model, name="model", **options).model_uri
    assert np.array_equal(mlflow.pyfunc.load_model(uri).predict(frame), model.predict(frame))
    assert np.array_equal(mlflow.sklearn.load_model(uri).predict_set(frame), model.predict_set(frame))
