"""All that can be said of a model on one set of labelled rows. Each part is worked out when it is first asked for."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from quickwood.data.matrix import Matrix
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.evaluation import cautions
from quickwood.evaluation.predictions import OUT_OF_BAG, Predictions, honest_predictions
from quickwood.evaluation.ranking import Ranking, rank_by_permutation, rank_out_of_bag
from quickwood.evaluation.scores import Evaluation, evaluate
from quickwood.fitted.model import Fitted
from quickwood.support.docstrings import documented

_LEAK_CANDIDATES = 3


@documented
@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` gives. Each part is worked out when it is first asked for.

    Attributes
    ----------
    model : estimator
        The model that is judged.
    X : rows
        As they were given.
    y : array
        As it was given.
    predictions : Predictions
        Never from a tree that was grown on the row.
    is_out_of_bag : bool
        Whether X and y are the training data.
    evaluation : Evaluation
        The scores, with their error bars.
    ranking : Ranking
        Its `shares` are each feature's importance, its `measure` says of what, and `leaders(count)` gives the
        positions of the leading features.
    doubts : list of str
        Reasons why the score itself may be wrong.
    cautions : list of str
        The doubts, and then the columns that deserve a second look.
    fitted : Fitted
        What the model has learnt, in quickwood's internal form.
    matrix : Matrix
        X, in quickwood's internal form.

    Examples
    --------
    {classifier}
    >>> from quickwood.evaluation import assess
    >>> sorted(assess(model, X, y).ranking.leaders(2))
    [2, 3]
    """

    model: TreeModel
    X: Any
    y: Any
    predictions: Predictions

    @property
    def is_out_of_bag(self) -> bool:
        return self.predictions.source == OUT_OF_BAG

    @cached_property
    def fitted(self) -> Fitted:
        return fitted_of(self.model)

    @cached_property
    def matrix(self) -> Matrix:
        return self.fitted.encode(self.X)

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluate(self.predictions)

    @cached_property
    def ranking(self) -> Ranking:
        if self.is_out_of_bag:
            return rank_out_of_bag(self.model, self.X, self.y, self.predictions)
        return rank_by_permutation(self.fitted, self.matrix, self.predictions)

    @cached_property
    def doubts(self) -> list[str]:
        """Reasons why the score itself may be wrong."""
        own = vars(self.model)
        expected = own.get("oob_score_", math.nan) if own.get("oob_score") in (True, False) else math.nan
        return [
            *cautions.overlap_cautions(self.fitted, self.evaluation, expected),
            *cautions.split_cautions(own.get("split_column_"), self.predictions),
            *cautions.unknown_class_cautions(self.fitted, self.predictions),
            *(cautions.duplicate_cautions(self.matrix, self.predictions) if self.is_out_of_bag else ()),
        ]

    @cached_property
    def cautions(self) -> list[str]:
        """The doubts, and then the columns that deserve a second look."""
        return [
            *self.doubts,
            *cautions.leak_cautions(self.fitted, self.matrix, self.predictions, self.ranking.leaders(_LEAK_CANDIDATES)),
            *cautions.id_cautions(self.fitted, self.X),
        ]


@documented
def assess(model: TreeModel, X: Any, y: Any) -> Assessment:
    """Judge the model out of bag if X and y are its training data, and otherwise as on new rows.

    Returns
    -------
    Assessment
        For a model of one target. Training rows in another order, or among others, raise ValueError.

    Examples
    --------
    {classifier}
    >>> from quickwood.evaluation import assess
    >>> assess(model, X, y).is_out_of_bag
    True
    """
    return Assessment(model, X, y, honest_predictions(fitted_of(model), X, y))
