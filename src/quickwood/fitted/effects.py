"""What a causal forest keeps beyond its trees, and how its leaves' means become effects."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.fitted.model import Fitted
from quickwood.grow.rules.effects import N_MEANS, NO_COVARIANCE, ONE, WZ, YZ, W, Y, Z
from quickwood.predict.little_bags import LittleBags, share_drawn


def _covariance(means: np.ndarray) -> np.ndarray:
    """Of the treatment and the instrument, times the weight squared. NaN if there is none."""
    covariance = means[..., WZ] * means[..., ONE] - means[..., W] * means[..., Z]
    return np.where(np.abs(covariance) > NO_COVARIANCE * means[..., ONE] ** 2, covariance, np.nan)


def solve(means: np.ndarray) -> np.ndarray:
    """The effects that the trees' mean leaves imply, which lie along the last axis."""
    return (means[..., YZ] * means[..., ONE] - means[..., Y] * means[..., Z]) / _covariance(means)


def little_bags(matrix: Matrix, means: np.ndarray) -> LittleBags:
    """Its slopes are the gradient of `solve`."""
    effects, (one, y, w, z) = solve(means), (means[:, at] for at in (ONE, Y, W, Z))
    level = (y - w * effects) / one
    gradient = {ONE: z * level, Y: -z, W: z * effects, Z: -one * level, YZ: one, WZ: -one * effects}
    slopes = np.column_stack([gradient[at] for at in range(N_MEANS)]) / _covariance(means)[:, None]
    return LittleBags(matrix, means, slopes, N_MEANS)


@dataclass(frozen=True, eq=False)
class Study:
    """Prediction needs only `unit`. The arrays are for averages: out of bag, and in the units that the trees had."""

    unit: float  # what an effect of 1 is to the user
    is_instrumented: bool
    is_binary: bool  # of the instrument, which without one is the treatment. Its values are then 0 and 1.
    outcomes: np.ndarray  # these three are less what X predicts of them
    treatments: np.ndarray
    instruments: np.ndarray
    propensities: np.ndarray  # what X predicts of the instrument
    strengths: np.ndarray  # the covariance of the instrument and the treatment, given X
    effects: np.ndarray  # NaN where the trees that left a row out cannot tell
    errors: np.ndarray

    @property
    def is_high(self) -> np.ndarray:
        """Which rows had the higher of two instruments."""
        return self.instruments + self.propensities > 0.5

    def check(self, fitted: Fitted) -> None:
        arrays = [getattr(self, own.name) for own in dataclasses.fields(self) if own.type is np.ndarray]
        if any(own.dtype != np.float64 or own.shape != (fitted.n_rows,) for own in arrays):
            raise ValueError("There is not one estimate of each kind for each row.")
        if fitted.forest.width != N_MEANS or not 0 < self.unit < np.inf:
            raise ValueError("The leaves do not hold effects.")
        share_drawn(fitted.forest, fitted.bags)

    def predict(self, fitted: Fitted, X: Any, with_errors: bool) -> np.ndarray:
        """As (rows, 1), or (rows, 2) with their standard errors."""

        def fill(matrix: Matrix, results: np.ndarray, n_threads: int) -> None:
            results[:, 0] = solve(means := fitted.predictor.values(matrix, n_threads))
            if with_errors:
                (bags := little_bags(matrix, means)).add(fitted.predictor, n_threads)
                results[:, 1:] = bags.standard_errors(share_drawn(fitted.forest, fitted.bags))

        return fitted.for_rows(X, (1 + with_errors,), np.float64, fill) * self.unit


def study_of(fitted: Fitted) -> Study:
    return fitted.needed(Study, "the estimates of a causal forest")
