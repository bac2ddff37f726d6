"""The report on a survival forest, and the assessment behind it."""

import numpy as np
import pandas as pd
import pytest
from survival_data import rows_of, simulate
from test_report import MARKUP, chart_texts

from quickwood.evaluation.survival_assessment import SurvivalAssessment
from quickwood.report import report
from quickwood.survival import RandomSurvivalForest


def test_the_page_has_curves_calibration_and_importances_and_text_stays_text():
    X, y, _ = simulate(600, n_causes=2)
    X, y = pd.DataFrame(X, columns=[MARKUP, *"bcd"]), y | {"event": np.array(["censored", MARKUP, "b"])[y["event"]]}
    page = report(RandomSurvivalForest(30, random_state=0).fit(X, y), X, y, target=MARKUP)
    texts = chart_texts(page)
    assert [sum(word in text for text in texts) for word in ("Highest risk", "Chance given", "Mean risk")] == [2, 2, 4]
    assert "<script" not in page.html and "&lt;script" in page.html and "out of bag" in page.html


@pytest.mark.parametrize("n_rows", [4, 30])
def test_a_page_on_very_few_rows_claims_nothing(n_rows):
    X, y, _ = simulate(n_rows)
    y["event"][n_rows // 2 :] = 0
    assert "no telling" in report(RandomSurvivalForest(random_state=0).fit(X, y), X, y).verdict


def test_noise_does_not_beat_chance_and_error_bars_have_their_size():
    X, y, _ = simulate(12_000)
    model = RandomSurvivalForest(20, random_state=0).fit(X[:400, 1:], rows_of(y, slice(400)))
    parts = [slice(start, start + 400) for start in range(400, 12_000, 400)]
    judged = [SurvivalAssessment(model, X[rows, 1:], rows_of(y, rows)) for rows in parts]
    values, margins = np.transpose([(own.scores[0].value, own.scores[0].margin) for own in judged])
    assert sum(own.beats_baseline for own in judged) <= 3
    assert margins.mean() == pytest.approx(2.1 * values.std(), rel=0.3)
