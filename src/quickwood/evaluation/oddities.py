"""What an isolation forest finds in some rows: which are oddest, and why."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.sources import source_of
from quickwood.estimators.base import fitted_of
from quickwood.evaluation import cautions
from quickwood.evaluation.predictions import NEW, Predictions
from quickwood.evaluation.ranking import Ranking
from quickwood.evaluation.scores import Score, evaluate
from quickwood.fitted.isolation import isolation_of
from quickwood.inspection import shap_values
from quickwood.inspection.reason_table import leading_reasons
from quickwood.support.wording import counted, listed, shortened

_N_ODDEST, _N_REASONS, _RANKED_ROWS = 10, 3, 100


@dataclass(frozen=True)
class OddRow:
    row: int  # from 1
    score: float
    reasons: list[dict[str, Any]]

    def cells(self) -> list[str]:
        reasons = (f"{shortened(own['feature'], 24)} = {own['value'] or '(missing)'}" for own in self.reasons)
        return [str(self.row), f"{self.score:.3f}", *reasons, *[""] * (_N_REASONS - len(self.reasons))]


class Oddities:
    """Scores here are the paper's, from 0 to 1 for the oddest."""

    titles = ("Row", "Score", "Reasons", *[""] * (_N_REASONS - 1))

    def __init__(self, model: Any, X: Any) -> None:
        self.fitted, self.source, self.scores = fitted_of(model), source_of(X), -model.score_samples(X)
        self.threshold, self.order = -isolation_of(self.fitted).offset, np.argsort(-self.scores, kind="stable")
        self.n_odd = int(np.count_nonzero(self.scores > self.threshold))
        self.cautions = [
            f"“{self.fitted.schema.display_names[at]}” looks like an id. Its first and last values will seem odd. "
            "Leave it out."
            for at in cautions.id_features(self.fitted, X)
        ]

    @property
    def verdict(self) -> str:
        return (
            f"Of {counted(len(self.scores), 'row')}, {self.n_odd:,} ({self.n_odd / len(self.scores):.1%}) score above "
            f"{self.threshold:.3g}, and count as odd. The highest score is {self.scores.max():.3f}."
        )

    @cached_property
    def oddest(self) -> list[OddRow]:
        rows, names = self.order[:_N_ODDEST].tolist(), self.fitted.schema.display_names
        found = zip(rows, *leading_reasons(self.fitted, self.source.rows(rows), _N_REASONS, None), strict=True)
        return [
            OddRow(
                row + 1,
                float(self.scores[row]),
                [
                    {"feature": names[feature], "value": cell, "contribution": float(effect)}
                    for feature, cell, effect in zip(*reasons, strict=True)
                    if effect < 0
                ],
            )
            for row, *reasons in found
        ]

    @cached_property
    def ranking(self) -> Ranking:
        rows = self.order[: min(_RANKED_ROWS, max(1, self.n_odd))].tolist()
        pulls = np.maximum(0, -shap_values(self.fitted, self.source.rows(rows), progress=False).values).sum(axis=0)  # type: ignore[arg-type]
        return Ranking("share of what sets the oddest rows apart", pulls / (pulls.sum() or 1))

    def against(self, labels: np.ndarray, rows: np.ndarray) -> list[Score]:
        """How well the scores of these rows pick out the rarer of two labels."""
        classes, truth, counts = np.unique(labels, return_inverse=True, return_counts=True)
        if len(classes) != 2:
            raise ValueError(f"The labels must be two, of which the rarer is odd. Got {listed(classes.tolist(), 5)}.")
        shares = np.column_stack([1 - self.scores[rows], self.scores[rows]])[:, :: 1 if counts[1] <= counts[0] else -1]
        scores = evaluate(Predictions(NEW, rows, truth, shares, classes.tolist())).scores
        return [score for score in scores if score.key in ("auc", "average_precision", "lift")]
