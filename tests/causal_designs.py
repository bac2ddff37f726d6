"""Seven designs with a known effect: three of Wager and Athey (2018), and A to D of Nie and Wager (2021)."""

from typing import NamedTuple

import numpy as np

DESIGNS = ("WA1", "WA2", "WA3", "A", "B", "C", "D")


class Study(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    treatment: np.ndarray
    effect: np.ndarray
    propensity: np.ndarray


def _truth(design, x):
    """The propensity, the baseline and the effect."""
    steps = (1 + 1 / (1 + np.exp(-20 * (x[:2] - 1 / 3)))).prod(axis=0)
    first, second = np.maximum(x[:3].sum(axis=0), 0), np.maximum(x[3] + x[4], 0)
    if design == "WA2":
        return 0.5, 0, steps
    if design in ("WA1", "WA3"):
        return (1 + 20 * x[0] * (1 - x[0]) ** 3) / 4, 2 * x[0] - 1, steps * (design == "WA3")
    if design == "A":
        wave = np.sin(np.pi * x[0] * x[1])
        return wave.clip(0.1, 0.9), wave + 2 * (x[2] - 0.5) ** 2 + x[3] + x[4] / 2, (x[0] + x[1]) / 2
    if design == "B":
        return 0.5, np.maximum(np.maximum(x[0] + x[1], x[2]), 0) + second, x[0] + np.logaddexp(0, x[1])
    if design == "C":
        return 1 / (1 + np.exp(x[1] + x[2])), 2 * np.logaddexp(0, x[:3].sum(axis=0)), 1
    return 1 / (1 + np.exp(-x[0]) + np.exp(-x[1])), (first + second) / 2, first - second


def draw(design, n_rows, seed, n_features=10):
    rng = np.random.default_rng([DESIGNS.index(design), n_rows, seed])
    X = (rng.standard_normal if design in "BCD" else rng.random)((n_rows, n_features))
    propensity, baseline, effect = (np.broadcast_to(own, n_rows).astype(float) for own in _truth(design, X.T))
    treatment = (rng.random(n_rows) < propensity).astype(float)
    return Study(X, baseline + (treatment - 0.5) * effect + rng.standard_normal(n_rows), treatment, effect, propensity)


def new_rows(design, n_features=10):
    """The rows on which predictions are judged."""
    return draw(design, 1000, 10**6, n_features)


def error_and_coverage(truth, effects, errors):
    return np.mean((effects - truth) ** 2), np.mean(np.abs(effects - truth) <= 1.96 * errors)
