"""What a self-tuning forest minimises. Scores are (rows, width): a standardised target, or the classes' log-odds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from quickwood.predict.log_odds import shares_of, steepness

_TINY = 1e-12


@dataclass(frozen=True, eq=False)
class Loss:
    """Squared error, which the other losses adapt."""

    truth: np.ndarray  # (rows, width). For classes, a 1 in the true one's column.
    weights: np.ndarray  # what each row counts for. They sum to 1.

    reported: ClassVar[str] = "squared error"  # the name of `error`

    def of(self, scores: np.ndarray) -> float:
        return self.error(scores)

    def error(self, values: np.ndarray) -> float:
        """Of numbers or shares. Unlike log loss it is finite for a plain forest, so it is the one that is shown."""
        return self._mean((values - self.truth) ** 2)

    def linearised(self, members: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Slopes and gaps, such that adding `d @ members` to the scores makes the loss about |gaps - d @ slopes|**2."""
        return members, self.truth - scores

    def limit(self, scores: np.ndarray) -> float:
        """The largest residual that later trees should chase."""
        return np.inf

    def of_rows(self, rows: np.ndarray) -> Self:
        return replace(self, truth=self.truth[rows], weights=self.weights[rows] / self.weights[rows].sum())

    def _mean(self, cells: np.ndarray) -> float:
        return float(np.einsum("rw,r->", cells, self.weights))  # not BLAS, whose sums depend on its threads


class AbsoluteError(Loss):
    reported = "absolute error"

    def error(self, values: np.ndarray) -> float:
        return self._mean(np.abs(values - self.truth))

    def linearised(self, members: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reweighted least squares."""
        gaps = self.truth - scores
        scales = np.maximum(np.abs(gaps), 0.01 * self.of(scores) + _TINY) ** -0.5
        return members * scales, gaps * scales

    def limit(self, scores: np.ndarray) -> float:
        """Huber's loss, which nears the absolute error as the limit falls."""
        gaps = np.abs(self.truth - scores)
        return float(np.median(gaps) or gaps.mean())


class BrierScore(Loss):
    reported = "Brier score"

    @cached_property
    def _softened(self) -> np.ndarray:
        """Half a row's worth of doubt keeps the scores finite where the classes can be told apart without fail."""
        doubt = 0.5 * (self.weights**2).sum()
        return self.truth * (1 - doubt) + doubt / self.truth.shape[1]

    def of(self, scores: np.ndarray) -> float:
        return self._mean((shares_of(scores) - self._softened) ** 2)

    def linearised(self, members: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gauss-Newton."""
        shares = shares_of(scores)
        slopes = members - np.einsum("mrw,rw->mr", members, shares)[..., None]
        scales = self._scales(shares)
        slopes *= shares * scales * steepness(shares.shape[1])
        return slopes, (self._softened - shares) * scales

    def _scales(self, shares: np.ndarray) -> Any:
        return 1.0


class LogLoss(BrierScore):
    def of(self, scores: np.ndarray) -> float:
        return -self._mean(self._softened * np.log(shares_of(scores) + 1e-300))

    def _scales(self, shares: np.ndarray) -> Any:
        """With these, Gauss-Newton is Newton's method."""
        return (shares + _TINY) ** -0.5


# scikit-learn's names for its scorers work too.
FOR_CLASSES = {"log_loss": LogLoss, "brier_score": BrierScore}
FOR_CLASSES |= {f"neg_{name}": loss for name, loss in FOR_CLASSES.items()}
FOR_NUMBERS = {"squared_error": Loss, "absolute_error": AbsoluteError}
FOR_NUMBERS |= {f"neg_mean_{name}": loss for name, loss in FOR_NUMBERS.items()}
