"""Average precision, lift, and thresholds."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn import metrics

from quickwood import RandomForestClassifier
from quickwood.evaluation import Predictions, assess, evaluate
from quickwood.evaluation.thresholds import Costs, at_least_cost, kept_out_of_bag, threshold_advice
from quickwood.report import report


def rare(n_rows, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, (X[:, 0] + random.normal(size=n_rows) > 2).astype(int)


def predictions(n_rows, seed=0, **fields):
    X, y = rare(n_rows, seed)
    shares = norm.cdf(X[:, 0] - 2).round(2)
    return Predictions("new", np.arange(n_rows), y, np.column_stack([1 - shares, shares]), ["no", "yes"], **fields)


def scores_of(found):
    return {score.key: score for score in evaluate(found).scores}


def test_average_precision_and_lift_equal_their_definitions():
    weights = np.random.default_rng(1).integers(1, 4, 2000)
    found = predictions(2000, weights=weights / weights.mean())
    truth, shares = found.truth.repeat(weights), found.values[:, 1].repeat(weights)
    assert scores_of(found)["average_precision"].value == pytest.approx(metrics.average_precision_score(truth, shares))
    expected = np.bincount((shares * 100).round().astype(int), truth) / np.bincount(
        (shares * 100).round().astype(int)
    ).clip(1)
    top = expected[(np.sort(shares)[::-1][: len(truth) // 10] * 100).round().astype(int)]
    assert scores_of(found)["lift"].value == pytest.approx(top.mean() / truth.mean(), rel=0.01)


@pytest.mark.parametrize("key", ["average_precision", "lift"])
def test_their_error_bars_match_the_spread_between_samples(key):
    found = [scores_of(predictions(3000, seed))[key] for seed in range(200)]
    ratio = np.mean([score.margin for score in found]) / (1.96 * np.std([score.value for score in found]))
    assert 0.85 < ratio < 1.35


def test_threshold_advice_does_what_it_says():
    found = predictions(2000)
    advice, shares = threshold_advice(found, 1), found.values[:, 1]
    assert (shares == 0.5).any()
    for row, flags in zip(advice, [found.guesses, *(shares >= row.value for row in advice[1:])], strict=True):
        oracles = metrics.precision_score, metrics.recall_score, metrics.accuracy_score
        assert [row.precision, row.recall, row.accuracy] == pytest.approx([own(found.truth, flags) for own in oracles])
    assert advice[3].recall >= 0.9 > metrics.recall_score(found.truth, shares >= advice[3].value + 0.005)


@pytest.mark.parametrize(("fp", "fn", "positive"), [(1, 9, None), (1, 1e6, None), (1e6, 1, "yes"), (5, 1, "no")])
def test_no_threshold_costs_less(fp, fn, positive):
    found, place = predictions(3000), int(positive != "no")
    chosen, is_member = at_least_cost(found, found, Costs(fp, fn, positive)), found.truth == place

    def cost(value):
        flags = found.values[:, place] >= value
        return (fp * (flags & ~is_member) + fn * (~flags & is_member)).mean()

    assert chosen.cost == pytest.approx(cost(chosen.value)) == min(map(cost, np.arange(-0.005, 1, 0.01)))


def test_the_threshold_for_new_rows_is_the_one_chosen_out_of_bag():
    (X, y), new = rare(2000), rare(1500, seed=1)
    model = RandomForestClassifier(oob_score=True, min_samples_leaf=5, random_state=0).fit(X, y, 1 + (X[:, 1] > 0))
    own, later = (assess(model, *rows).threshold(cost_fp=1, cost_fn=9) for rows in ((X, y), new))
    assert own.value == later.value == pytest.approx(0.1, abs=0.06) and own.positive == 1
    assert later.recall == pytest.approx(metrics.recall_score(new[1], model.predict_proba(new[0])[:, 1] >= own.value))
    assert evaluate(kept_out_of_bag(model._current())).scores[0].value == pytest.approx(model.oob_score_)


def test_a_report_from_python_speaks_of_python():
    X, y = rare(600)
    page = report(RandomForestClassifier(30, random_state=0).fit(X, y), X, y, cost_fp=1, cost_fn=9).html
    assert "Least cost, at 1 for a false flag and 9 for a miss" in page and "Average precision" in page
    assert "predict_proba(X)[:, 1]" in page and "<code>--" not in page


@pytest.mark.parametrize(
    ("costs", "message"), [((0, 1), "above 0"), ((1, None), "above 0"), ((1, 2, "maybe"), "'no' or 'yes'")]
)
def test_bad_costs_are_named(costs, message):
    with pytest.raises(ValueError, match=message):
        at_least_cost(predictions(50), predictions(50), Costs(*costs))
