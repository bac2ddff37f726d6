"""What an isolation forest keeps beyond its trees, and the scores that it gives."""

from dataclasses import dataclass

import numpy as np

from quickwood.fitted.model import Fitted
from quickwood.forest.small_samples import SmallSampling
from quickwood.grow.rules.isolation import expected_depth

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Isolation:
    n_draws: int
    replace: bool
    has_one_plan: bool  # no warm start has changed the number of rows, their weights or `replace`
    offset: float

    def check(self, fitted: Fitted) -> None:
        n_present = fitted.n_rows if fitted.weights is None else np.count_nonzero(fitted.weights)
        if not (1 <= self.n_draws <= n_present and np.isfinite(self.offset) and fitted.forest.width == 1):
            raise ValueError("The size of the samples or the offset is impossible.")
        if fitted.has_samples or not 0 <= fitted.forest.values.min() <= fitted.forest.values.max() < np.inf:
            raise ValueError("The trees are not those of an isolation forest.")

    @property
    def usual_length(self) -> float:
        return expected_depth(self.n_draws)

    def sampling(self, n_rows: int, weights: np.ndarray | None) -> tuple[np.ndarray | None, SmallSampling]:
        """The rows that have weight, unless all do, and how trees draw from those."""
        if weights is None:
            return None, SmallSampling(n_rows, self.n_draws, self.replace)
        rates = weights[rows := np.flatnonzero(weights)]
        sampling = SmallSampling(len(rows), self.n_draws, self.replace, rates=rates if np.ptp(rates) else None)
        return rows if len(rows) < n_rows else None, sampling

    def scores(self, lengths: np.ndarray) -> np.ndarray:
        """From mean path lengths. Rows that are all alike must get -0.5 exactly, or rounding would make them odd."""
        ratios = lengths / self.usual_length if self.n_draws > 1 else np.ones(len(lengths))
        return -np.exp2(np.where(np.abs(ratios - 1) < _ROUNDING, -1, -ratios))


def isolation_of(fitted: Fitted) -> Isolation:
    return fitted.needed(Isolation, "the size of its samples")
