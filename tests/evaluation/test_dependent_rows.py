"""Assessments of rows that are not independent, whether or not the fit was told."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.evaluation import assess
from quickwood.evaluation.coverage import interval_coverage
from quickwood.report import report

random = np.random.default_rng(0)
WHEN = pd.Series(pd.date_range("2021-01-01", periods=1200, freq="h"))
SERIES = pd.DataFrame({"when": WHEN, "x": random.normal(size=1200)})
WANDERING = random.normal(size=1200).cumsum()
GROUPS = np.arange(300).repeat(4)
COPIES = pd.DataFrame(random.normal(size=(300, 3))[GROUPS], columns=list("abc"))
COINS = random.integers(2, size=300)[GROUPS]


def forest(kind=RandomForestRegressor):
    return kind(60, oob_score=True, random_state=0)


@pytest.mark.parametrize(
    "rows",
    [np.arange(1200), np.arange(1200)[::-1], np.arange(1200).reshape(-1, 4).T.ravel()],
    ids=["up", "down", "panel"],
)
def test_rows_in_the_order_of_a_date_are_judged_on_the_latest(rows):
    X, y = SERIES.assign(when=WHEN.mask(WHEN.index == 3)).iloc[rows], WANDERING[rows]
    judged = assess(model := forest().fit(X, y), X, y)
    assert judged.basis == "the latest rows by “when”" and sorted(rows[judged.predictions.rows]) == [*range(900, 1200)]
    assert judged.out_of_bag.scores[0].value == pytest.approx(model.oob_score_)
    assert judged.evaluation.scores[0].value < 0.2 < 0.9 < model.oob_score_
    assert f"{model.oob_score_:.3f} out of bag" in judged.explanation and "was not told" in judged.doubts[0]
    assert interval_coverage(judged)[1].reached < 0.7


def test_shuffled_dates_are_judged_as_the_fit_or_the_caller_says():
    rows = random.permutation(1200)
    X, y = SERIES.iloc[rows], WANDERING[rows]
    untold, told = forest().fit(X, y), forest().fit(X, y, time="when")
    assert assess(untold, X, y).explanation is None
    for judged in (assess(untold, X, y, time="when"), assess(told, X, y)):
        assert judged.evaluation.scores[0].value == pytest.approx(told.oob_score_) and not judged.doubts
    assert "saw only earlier rows" in report(told, X, y).html


@pytest.mark.parametrize(
    "X",
    [
        COPIES,
        COPIES.assign(line=random.permutation(1200)),
        COPIES.assign(key=[f"row{at}" for at in range(1200)]),
        sparse.csr_array(COPIES),
    ],
)
def test_repeats_are_held_out_together(X):
    judged = assess(forest(RandomForestClassifier).fit(X, COINS), X, COINS)
    assert judged.out_of_bag.beats_baseline and not judged.evaluation.beats_baseline
    assert "900 rows (75%) repeat" in judged.doubts[0] and len(judged.predictions.rows) == 1200


def test_rows_that_repeat_by_chance_are_independent():
    X = random.integers(3, size=(1200, 5))
    assert assess(forest().fit(X, X.sum(axis=1)), X, X.sum(axis=1)).explanation is None


def test_a_forest_that_drew_groups_is_its_own_judge(monkeypatch):
    model = forest(RandomForestClassifier).fit(COPIES, COINS, groups=GROUPS)
    monkeypatch.delattr("quickwood.estimators.backends.grow_forest")
    judged = assess(model, COPIES, COINS)
    assert judged.evaluation.scores[0].value == pytest.approx(model.oob_score_) and judged.out_of_bag is None
    assert judged.evaluation.scores[0].margin > 1.96 * 0.5 / np.sqrt(400)


def test_with_groups_and_time_later_rows_are_judged_by_trees_that_never_saw_their_group():
    times = np.tile(np.arange(4), 300)
    model = forest(RandomForestClassifier)
    assert model.fit(COPIES, COINS, time=times).oob_score_ > 0.95
    assert model.fit(COPIES, COINS, time=times, groups=GROUPS).oob_score_ < 0.6
    assert assess(model, COPIES, COINS).ranking.shares.max() < 0.05


def test_heaps_far_from_the_rest_are_pointed_out():
    X = pd.DataFrame(random.gamma(2, 100, size=(1200, 5)), columns=list("abcde"))
    X.loc[:99, ["a", "b"]], X.loc[50:99, "c"] = -200, 99999
    X["d"], X["e"] = X.d.clip(upper=300), X.e.where(X.e > 150, 0)
    y = np.where(X.index % 9 == 0, -200, random.random(1200))
    first, second = assess(forest().fit(X, y), X, y).doubts
    assert "exactly -200, far from the other values, in the target, “a”, “b”." in first
    assert "exactly 99999, far from the other values, in “c”." in second
