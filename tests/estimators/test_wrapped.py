"""Forests inside pipelines, searches, calibration and transformed targets."""

import numpy as np
import pandas as pd
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import brier_score_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

from quickwood import RandomForestClassifier, RandomForestRegressor, RandomTreesEmbedding, inspection
from quickwood.evaluation import assess
from quickwood.report import report

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {"size": random.normal(size=700), "noise": random.random(700), "town": random.choice(["a", "b"], 700)}
)
PRICES = np.exp(FRAME["size"] + (FRAME.town == "a") + random.normal(size=700) / 4)
LABELS = np.where(PRICES > 2, "dear", "cheap")
X, NEW = FRAME[:400], FRAME[400:]
NAMES = ["standardscaler__size", "standardscaler__noise", "onehotencoder__town_a", "onehotencoder__town_b"]


def pipeline(kind=RandomForestClassifier, encoder=OneHotEncoder):
    columns = make_column_transformer((StandardScaler(), ["size", "noise"]), (encoder(), ["town"]))
    return make_pipeline(columns, "passthrough", kind(40, oob_score=True, random_state=0))


@pytest.mark.parametrize("wrap", [lambda model: model, make_pipeline, lambda model: GridSearchCV(model, {}, cv=2)])
def test_tools_see_the_transformed_features(wrap):
    y = LABELS[:400]
    model = wrap(pipeline()).fit(X, y)
    for tool in (inspection.oob_permutation_importance, inspection.unbiased_importance):
        assert tool(model, X, y).feature_names == NAMES
    found = inspection.shap_values(model, NEW)
    assert np.allclose(found.base_values + found.values.sum(axis=1), model.predict_proba(NEW))
    assert np.ptp(inspection.partial_dependence(model, X, NAMES[0]).average[0]) > 0.8
    assert NAMES[0] in inspection.export_text(model) and inspection.oob_curve(model, X, y).errors[-1] < 0.2
    assert inspection.reasons(model, NEW, 1).reason_1.mode()[0] == NAMES[0]
    assert assess(model, X, y).is_out_of_bag and NAMES[0] in report(model, NEW, LABELS[400:]).html
    assert not hasattr(pipeline().fit(X, y)[-1], "feature_names_in_")


@pytest.mark.parametrize("is_frozen", [False, True])
def test_new_rows_are_judged_by_the_calibrated_probabilities(is_frozen):
    inner = FrozenEstimator(pipeline().fit(X, LABELS[:400])) if is_frozen else pipeline()
    model = CalibratedClassifierCV(inner, cv=2).fit(X, LABELS[:400])
    scores = {score.key: score.value for score in assess(model, NEW, LABELS[400:]).evaluation.scores}
    assert scores["brier"] == pytest.approx(
        2 * brier_score_loss(LABELS[400:] == "dear", model.predict_proba(NEW)[:, 1])
    )
    assert "inside the CalibratedClassifierCV" in report(model, NEW, LABELS[400:]).html
    with pytest.raises(ValueError, match="training rows"):
        assess(model, X, LABELS[:400])
    with pytest.raises(TypeError, match="changes the forest's answers"):
        inspection.shap_values(model, NEW)


def test_new_rows_are_judged_on_the_target_s_own_scale():
    model = TransformedTargetRegressor(pipeline(RandomForestRegressor), func=np.log, inverse_func=np.exp)
    judged = assess(model.fit(X, PRICES[:400]), NEW, PRICES[400:])
    assert judged.evaluation.scores[0].value == pytest.approx(model.score(NEW, PRICES[400:]))
    assert judged.ranking.leaders(1) == [0] and judged.ranking.shares[0] > 1 and not judged.doubts
    assert "This model gives no intervals" in report(model, NEW, PRICES[400:]).html


def test_steps_that_read_the_target_do_not_flatter_silently():
    numbers, y = X[["size", "noise"]], LABELS[:400]
    model = make_pipeline(SelectKBest(k=1), RandomForestClassifier(40)).fit(numbers, y)
    assert "SelectKBest has seen the targets" in assess(model, numbers, y).doubts[0]
    assert not assess(model, FRAME[300:][numbers.columns] + 1e-3, LABELS[300:]).is_out_of_bag
    with pytest.raises(ValueError, match="TargetEncoder encodes training rows differently"):
        assess(pipeline(encoder=TargetEncoder).fit(X, y), X, y)


def test_text_that_a_pipeline_passes_through_gets_the_remedy():
    columns = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    model = make_pipeline(columns, RandomForestClassifier(5))
    with pytest.raises(ValueError, match=r'set_output\(transform="pandas"\)'):
        model.fit(FRAME, LABELS)
    assert model.set_output(transform="pandas").fit(FRAME, LABELS).score(FRAME, LABELS) > 0.9


def test_an_embedding_codes_the_leaves_of_frames_and_is_not_explained():
    model = RandomTreesEmbedding(6, sparse_output=False, random_state=0).set_output(transform="pandas")
    coded, leaves = model.fit_transform(FRAME.mask(FRAME == "b")), model.apply(FRAME.mask(FRAME == "b"))
    for row in (0, 1, 699):
        names = [f"randomtreesembedding_{tree}_{leaf}" for tree, leaf in enumerate(leaves[row])]
        assert coded.columns[coded.iloc[row] == 1].tolist() == names
    for tool in (inspection.shap_values, lambda model, X: assess(model, X, PRICES)):
        with pytest.raises(TypeError, match="predicts nothing"):
            tool(model, FRAME)
