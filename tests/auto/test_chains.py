"""A boosted chain and the mixing weights, each against a naive twin."""

from dataclasses import replace

import numpy as np
import pytest
from conversions import mixed_frame
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, softmax

from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.auto.chains import Stretch, grow_stretch
from quickwood.auto.losses import AbsoluteError, BrierScore, LogLoss, Loss
from quickwood.auto.mixing import best_weights
from quickwood.grow.batches import tree_seeds
from quickwood.grow.prepared import Prepared, Variation
from quickwood.grow.rules.newton import newton_rule
from quickwood.predict import predictor
from quickwood.predict.workspace import NEVER


@pytest.mark.kernels
@pytest.mark.parametrize("kept_keys", [0, 1 << 20])
@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_each_leaf_is_a_newton_step_from_the_trees_before_it(n_classes, kept_keys, monkeypatch):
    monkeypatch.setattr(predictor, "_MOST_KEPT_KEYS", kept_keys)
    frame, y = mixed_frame(3000, 0)
    frame["wide"] = (np.arange(3000) % 900).astype(str)  # its splits list so many levels that the records overflow
    y = y + np.sin(np.arange(3000) % 900) * 3
    y = np.digitize(y, [0, 1][: n_classes - 1]) if n_classes else y
    model = (RandomForestClassifier if n_classes else RandomForestRegressor)(max_depth=2, max_features=1.0)
    training, width = model._read_forest_training(frame, y, None), 3 if n_classes == 3 else 1
    problem, settings = training.planned, replace(training.settings, rule=newton_rule(2.0, bool(n_classes)))
    scores, seeds = np.zeros((len(y), width)), tree_seeds(0, 5)
    stretch = Stretch(Variation(settings, problem.sampling, None, scores), seeds, rate=0.3, limit=1.5)
    forest, sums = grow_stretch(Prepared(training.problem, training.settings, 1), stretch, NEVER)
    for number, seed in enumerate(seeds.tolist()):
        shares = softmax(scores, axis=1) if width > 1 else expit(scores)
        residuals = np.eye(n_classes)[y, -width:] - shares if n_classes else np.clip(y[:, None] - scores, -1.5, 1.5)
        curvatures = shares * (1 - shares) if n_classes else np.ones_like(scores)
        leaves = predictor.Predictor(forest.trees(number, number + 1)).leaves(problem.matrix, 1)[:, 0]
        mates = (leaves == np.arange(leaves.max() + 1)[:, None]) * problem.sampling.counts(seed)
        scores = scores + 0.3 * (mates @ residuals / (mates @ curvatures + 2))[leaves]
    assert_allclose(sums, scores, atol=1e-12)
    assert_allclose(predictor.Predictor(forest).values(problem.matrix, 1) * 5, scores, atol=1e-12)
    assert len(forest.records) > 16 * 5 * 4


@pytest.mark.parametrize(
    ("kind", "width"), [(Loss, 1), (AbsoluteError, 1), (LogLoss, 2), (LogLoss, 3), (BrierScore, 3)]
)
def test_the_weights_are_the_best_within_their_bounds(kind, width):
    random = np.random.default_rng(0)
    truth = np.eye(width)[random.integers(width, size=300)] if width > 1 else random.normal(size=(300, 1))
    members = np.array([1, 0.5, -1, 0, 0])[:, None, None] * truth + random.normal(size=(5, 300, width))
    members[3], members[4] = members[0], 0
    loss, floors = kind(truth, random.dirichlet(np.full(300, 5))), np.array([0, 0, 0.02, 0, 0])

    def of(weights):
        return loss.of(np.tensordot(weights, members, 1))

    found = best_weights(loss, members, floors, np.zeros(5))
    best = minimize(of, floors + 0.1, bounds=[(floor, None) for floor in floors])
    assert found[2] == pytest.approx(0.02) and found.min() >= 0 and of(found) <= best.fun * 1.001
