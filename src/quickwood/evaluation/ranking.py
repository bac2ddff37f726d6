"""Which features matter, measured on rows that the trees did not see, in units of the target's variation."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.evaluation.predictions import NEW, Predictions
from quickwood.fitted.mixture import Mixture
from quickwood.fitted.model import Fitted
from quickwood.inspection import unbiased_importance

MOST_PERMUTED, PERMUTED_ROWS = 40, 5000
_MOST_CELLS = 1 << 24


@dataclass(frozen=True)
class Ranking:
    measure: str
    shares: np.ndarray  # for each feature; NaN if it was not tried

    def leaders(self, count: int) -> list[int]:
        order = np.argsort(-self.shares, kind="stable")[:count]
        return order[~np.isnan(self.shares[order])].tolist()


def rank_out_of_bag(judge: Any, X: Any, y: Any, found: Predictions) -> Ranking:
    gains = unbiased_importance(judge, X, y).importances_mean
    return Ranking("share of the variation explained, out of bag", gains / (found.variation or 1))


def rank_by_permutation(fitted: Fitted, matrix: Matrix, found: Predictions) -> Ranking:
    """The rows must be new, or the training rows of a mixture."""

    def skill(places: np.ndarray, values: np.ndarray) -> float:
        values = np.pad(values, ((0, 0), (0, len(found.classes) - values.shape[1]))) if found.classes else values[:, 0]
        weights = None if found.weights is None else found.weights[places] / found.weights[places].mean()
        return dataclasses.replace(found, truth=found.truth[places], values=values, weights=weights).skill

    falls = falls_when_shuffled(fitted, matrix, found.rows, skill, is_out_of_bag=found.source != NEW)
    return Ranking("rise in squared error when shuffled, as a share of the variation", falls)


def falls_when_shuffled(
    fitted: Fitted,
    matrix: Matrix,
    rows: np.ndarray,
    skill: Callable[[np.ndarray, np.ndarray], float],
    is_out_of_bag: bool = False,
) -> np.ndarray:
    """In `skill(places among the rows, values)`. On a sample, and of very many features only those most used."""
    random, schema, n_features = np.random.default_rng(0), fitted.schema, fitted.schema.n_features
    places = random.permutation(len(rows))[: max(100, min(PERMUTED_ROWS, _MOST_CELLS // n_features))]
    chosen, mixture = matrix.rows(rows[places]).dense(), fitted.part(Mixture)
    predict: Callable[[Matrix], np.ndarray] = partial(fitted.predictor.values, n_threads=fitted.n_threads)
    if mixture and is_out_of_bag:
        predict = mixture.voter(fitted, rows[places])
    parts = [part for part in (chosen.values, chosen.remainders) if part is not None]
    before, shares = skill(places, predict(chosen)), np.full(n_features, np.nan)
    tried: Any = range(n_features)
    if n_features > MOST_PERMUTED:
        tried = np.argsort(-fitted.importances())[:MOST_PERMUTED]
    for feature in tried:
        columns = schema.columns_of(feature)
        originals, donors = [part[:, columns] for part in parts], random.permutation(len(places))
        for part, original in zip(parts, originals, strict=True):
            part[:, columns] = original[donors]
        shares[feature] = before - skill(places, predict(chosen))
        for part, original in zip(parts, originals, strict=True):
            part[:, columns] = original
    return shares
