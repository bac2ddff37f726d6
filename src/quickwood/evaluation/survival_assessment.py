"""How good a survival forest is on some rows, judged only by trees that did not see them."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import stdtrit

from quickwood.data.columns import NUMBER
from quickwood.data.lifetimes import Lifetimes, read_lifetimes
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.evaluation import cautions
from quickwood.evaluation.predictions import NEW, OUT_OF_BAG, is_training_data, refuse_seen_rows, refuse_unsampled
from quickwood.evaluation.ranking import Ranking, falls_when_shuffled
from quickwood.evaluation.scores import FEWEST_ROWS, Score, scores_json
from quickwood.evaluation.survival_scores import brier_losses, incidences
from quickwood.fitted.concordance import concordance
from quickwood.fitted.survival import Curves, lifetimes_in, survival_of, training_matrix
from quickwood.forest.hazards import codes_of
from quickwood.inspection import oob_permutation_importance
from quickwood.predict.curves import INCIDENCE
from quickwood.predict.out_of_bag import OutOfBag

_N_TIMES, _N_BLOCKS = 21, 20
_TRIAL_ROWS, _GROWS_WITH_TIME = 5000, 0.7


class SurvivalAssessment:
    """Out of bag if X and y are the training data, and otherwise as on new rows."""

    baseline = "one curve for all the rows"

    def __init__(self, model: TreeModel, X: Any, y: Any) -> None:
        self.model, self.X, self.fitted = model, X, (fitted := fitted_of(model))
        self.matrix, known = fitted.encode(X), lifetimes_in(fitted)
        self.is_out_of_bag = is_training_data(fitted, self.matrix)
        if self.is_out_of_bag:
            training_matrix(fitted, X, y)
            refuse_unsampled(fitted)
            lifetimes, risks = known, fitted.add_votes(OutOfBag(self.matrix, fitted.forest.width)).means()
        else:
            lifetimes = read_lifetimes(y, self.matrix.shape[0], causes=known.causes)
            refuse_seen_rows(fitted, self.matrix, codes_of(lifetimes, survival_of(fitted).event_times)[:, :1])
            risks = fitted.predictor.values(self.matrix, fitted.n_threads)
        weights = fitted.weights if self.is_out_of_bag and fitted.weights is not None else np.ones(len(risks))
        self.rows = rows = np.flatnonzero(~np.isnan(risks[:, 0]) & (weights > 0))
        self.lifetimes: Lifetimes = lifetimes.of_rows(rows)
        self.risks, self.weights = risks[rows], weights[rows] / weights.max()
        if not self.lifetimes.events.any():
            raise ValueError("None of the rows that can be judged has an event, so there is nothing to score.")

    @property
    def basis(self) -> str:
        return "the training rows, out of bag" if self.is_out_of_bag else "new rows"

    @cached_property
    def times(self) -> np.ndarray:
        """Even steps over the middle 80% of the event times."""
        first, last = np.quantile(self.lifetimes.times[self.lifetimes.events > 0], [0.1, 0.9])
        return np.linspace(first, last, _N_TIMES)

    def chances(self, times: np.ndarray) -> np.ndarray:
        """Of each cause by each time, as (rows, causes, times)."""
        return Curves(self.fitted, self.X, self.is_out_of_bag).at(times, INCIDENCE)[self.rows]

    @cached_property
    def scores(self) -> list[Score]:
        """Their error bars come from leaving out each of a few blocks of rows in turn. A group stays in one block."""
        lifetimes, weights, times = self.lifetimes, self.weights, self.times
        groups = self.fitted.groups if self.is_out_of_bag else None
        units = np.unique(self.rows if groups is None else groups[self.rows], return_inverse=True)[1]
        blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % _N_BLOCKS
        guesses = self.chances(times), incidences(lifetimes, times, weights)[None]
        losses, plain = (brier_losses(lifetimes, own, times, weights).mean(axis=1) for own in guesses)

        def estimate(score: Any) -> tuple[float, float]:
            each = np.array([score(weights * (blocks != block)) for block in range(blocks.max() + 1) if blocks.any()])
            spread = stdtrit(len(each) - 1, 0.975) * np.sqrt((len(each) - 1) * each.var()) if len(each) else np.inf
            return float(score(weights)), float(spread)

        ranked = estimate(lambda own: concordance(lifetimes, self.risks, own))
        brier = estimate(lambda own: np.average(losses, weights=own))
        return [
            Score("concordance", "Concordance", *ranked, 0.5),
            Score("brier", "Integrated Brier score", *brier, float(np.average(plain, weights=weights))),
        ]

    @property
    def beats_baseline(self) -> bool:
        return self._has_enough and self.scores[0].value - self.scores[0].margin > 0.5

    @property
    def _has_enough(self) -> bool:
        return bool(np.count_nonzero(self.lifetimes.events) >= FEWEST_ROWS)

    @property
    def verdict(self) -> str:
        if not self._has_enough:
            return f"With fewer than {FEWEST_ROWS} events, there is no telling whether the model beats chance."
        if not self.beats_baseline:
            return "The model is not clearly better than chance at telling which of two rows has its event first."
        share = self.scores[0].value
        return f"The model beats chance: of two rows, it tells which has its event first {share:.1%} of the time."

    def to_json(self) -> dict[str, Any]:
        return scores_json(self, OUT_OF_BAG if self.is_out_of_bag else NEW, len(self.rows))

    @cached_property
    def ranking(self) -> Ranking:
        if self.is_out_of_bag:
            found = oob_permutation_importance(self.model, self.X, lifetimes_in(self.fitted))
            return Ranking("fall in a tree's concordance when shuffled, out of bag", found.importances_mean)
        falls = falls_when_shuffled(
            self.fitted,
            self.matrix,
            np.arange(self.matrix.shape[0]),
            lambda rows, risks: concordance(self.lifetimes.of_rows(rows), risks),
        )
        return Ranking("fall in concordance when shuffled", falls)

    @cached_property
    def cautions(self) -> list[str]:
        names = self.fitted.schema.display_names
        growing = [
            f"“{names[feature]}” moves with the time for which a row was watched. If it was measured at the end, as a "
            "running total is, it gives the answer away and the scores flatter. Use only what was known at the start."
            for feature in self._features_that_grow()
        ]
        return [*growing, *cautions.id_cautions(self.fitted, cautions.id_features(self.fitted, self.X))]

    def _features_that_grow(self) -> list[int]:
        """Among censored rows, whose times say little of their risk. With delayed entry, features may well change."""
        censored = np.flatnonzero(self.lifetimes.events == 0)
        censored = censored[:: 1 + len(censored) // _TRIAL_ROWS]
        if len(censored) < FEWEST_ROWS or len(self.lifetimes.entries) or self.matrix.is_sparse:
            return []
        schema, cells, found = self.fitted.schema, self.matrix.values[self.rows[censored]], []
        for feature in (at for at in range(schema.n_features) if schema.kinds.get(at, NUMBER) == NUMBER):
            is_present = ~np.isnan(cells[:, feature])
            pair = cells[is_present, feature], self.lifetimes.times[censored][is_present]
            ranks = [np.sort(own).searchsorted(own) for own in pair]
            if (
                is_present.sum() >= FEWEST_ROWS
                and min(map(np.ptp, ranks))
                and np.corrcoef(ranks)[0, 1] > _GROWS_WITH_TIME
            ):
                found.append(feature)
        return found
