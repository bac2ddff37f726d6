"""Twigs, the screen and the bounds grow the plain search's trees, where ties, extremes and rounding could part them."""

import forests
import numpy as np
import pytest

import quickwood
from quickwood.grow import shortcuts

pytestmark = pytest.mark.kernels
PLAIN = {"most_in_twig": 0, "most_screened_in_bins": 0, "fewest_for_histograms": 10**9, "splits_pairs": False}
PLAIN |= {"shortlists": False, "bounds_bins": False}
TARGETS = {
    "smooth": lambda signal, random: signal + random.normal(size=len(signal)),
    "few values": lambda signal, random: np.round(signal + random.normal(size=len(signal))),
    "two values": lambda signal, random: 0.1 + (signal > random.normal(size=len(signal))) / 3,
    "nearly two values": lambda signal, random: (signal > 0) + random.integers(0, 3, len(signal)) * 2.0**-52,
    "heavy tails": lambda signal, random: signal + random.standard_cauchy(len(signal)) ** 5,
    "close pairs": lambda signal, random: np.round(signal * 3) + random.integers(0, 2, len(signal)) * 2.0**-19,
    "far from zero": lambda signal, random: 1e9 + signal * 1e-5,
    "huge": lambda signal, random: np.tanh(signal) * 1e140,
    "tiny": lambda signal, random: signal * 10.0 ** random.uniform(-170, -150),
    "two classes": lambda signal, random: signal > random.normal(size=len(signal)),
    "many classes": lambda signal, random: np.digitize(signal + random.normal(size=len(signal)), [-2, -1, 0, 1, 3]),
}


def random_fit(target, seed):
    random = np.random.default_rng(seed)
    n_rows, n_features = random.choice([14, 60, 300, 2500]), random.integers(2, 9)
    X = np.round(random.normal(size=(n_rows, n_features)) * random.choice([0.5, 2, 20, 1e4], n_features))
    y = TARGETS[target]((X[:, 0] / (X[:, 0].std() or 1)) + np.sign(X[:, 1]), random)
    X[:, -1] = X[:, 0] if random.random() < 0.3 else X[:, -1]
    X[random.random(X.shape) < random.choice([0, 0.3], n_features) * (seed % 2)] = np.nan
    levels = np.flatnonzero(random.random(n_features) < 0.5 * (seed % 3 == 0))
    X[:, levels] = np.abs(X[:, levels]) % random.choice([2, 2, 5, 40, 10_000], len(levels))
    kind = ("RandomForest", "RandomForest", "ExtraTrees", "DecisionTree")[seed // 2 % 4]
    model = getattr(quickwood, kind + ("Classifier" if "classes" in target else "Regressor"))(
        max_features=int(random.integers(1, n_features + 1)),
        min_samples_leaf=int(random.choice([1, 1, 3])),
        max_depth=random.choice([None, None, 6]),
        categorical_features=levels.tolist(),
        ccp_alpha=1e-9 * (seed % 5 == 4),
        random_state=seed,
    )
    if kind == "DecisionTree":
        return model.fit(X, y, random.integers(1, random.choice([3, 30, 300, 400_000]), n_rows))
    return model.set_params(n_estimators=3, n_jobs=1).fit(X, y)


@pytest.mark.parametrize("target", TARGETS)
def test_shortcuts_change_no_tree(target, monkeypatch):
    for seed in range(48):
        digests = set()
        for changes in PLAIN, {}, {"fewest_for_histograms": 8}:
            monkeypatch.setattr(shortcuts, "SHORTCUTS", shortcuts.Shortcuts(**changes))
            digests.add(forests.digest(random_fit(target, seed)))
        assert len(digests) == 1, seed
