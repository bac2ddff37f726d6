"""All that can be said of a model on one set of labelled rows. Each part is worked out when it is first asked for."""

import math
import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from quickwood.data.dependence import Dependence, read_dependence
from quickwood.data.matrix import Matrix
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.wrapped import Unwrapped, refuse_embedding, unwrap
from quickwood.evaluation import cautions
from quickwood.evaluation.predictions import (
    HELD_OUT,
    OUT_OF_BAG,
    Predictions,
    from_values,
    honest_predictions,
    wrapper_predictions,
)
from quickwood.evaluation.ranking import Ranking, rank_by_permutation, rank_out_of_bag
from quickwood.evaluation.scores import Evaluation, evaluate
from quickwood.evaluation.splits import Split, noticed_split
from quickwood.evaluation.thresholds import Costs, Threshold, at_least_cost, kept_out_of_bag
from quickwood.fitted.mixture import Mixture
from quickwood.fitted.model import Fitted
from quickwood.fitted.timeline import dependence_told
from quickwood.support.docstrings import documented

_LEAK_CANDIDATES = 3


@documented
@dataclass(frozen=True, eq=False)
class Assessment:
    """What `assess` gives. Each part is worked out when it is first asked for.

    Attributes
    ----------
    model : estimator
        The forest that is judged, out of any wrapper.
    X : rows
        As that forest takes them.
    y : array
        As that forest takes it.
    predictions : Predictions
        Never from a tree that was grown on the row.
    is_out_of_bag : bool
        Whether X and y are the training data.
    evaluation : Evaluation
        The scores, with their error bars. If rows are not independent, they are for new groups or for later rows.
    out_of_bag : Evaluation or None
        Then the plain out-of-bag scores, for comparison, unless the trees drew whole groups.
    basis : str
        Which rows `evaluation` is about.
    explanation : str or None
        A sentence on which score is which, if rows are not independent.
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
    split : Split or None
        How the rows depend on each other, in quickwood's internal form.
    judge : Fitted
        The forest that made the predictions, in quickwood's internal form.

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
    _plain: Predictions  # of the model itself
    _given: Dependence = field(default_factory=Dependence)
    _wrapping: Unwrapped = field(default_factory=lambda: Unwrapped(None))
    _outer: Predictions | None = None  # of a wrapper that changes them

    @property
    def is_out_of_bag(self) -> bool:
        return self._plain.source == OUT_OF_BAG

    @cached_property
    def fitted(self) -> Fitted:
        return fitted_of(self.model)

    @cached_property
    def matrix(self) -> Matrix:
        return self.fitted.encode(self.X)

    @cached_property
    def _ids(self) -> list[int]:
        return cautions.id_features(self.fitted, self.X)

    @cached_property
    def split(self) -> Split | None:
        if not self.is_out_of_bag:
            return None
        known = dependence_told(self.fitted).updated(self._given)
        if known.groups is None and known.stretches is None:
            return noticed_split(self.fitted.schema, self.matrix, self._ids, self.fitted.n_threads)
        names = getattr(self.model, "split_columns_", {})
        return Split(known, names.get("groups"), names.get("time"))

    @cached_property
    def _judged(self) -> tuple[Fitted, Predictions]:
        if (split := self.split) is None or not isinstance(self.model, Ensemble):
            return self.fitted, (self._outer or self._plain)._within(self._given.blocks)
        if split.dependence.stretches is None and self._given.groups is None and not split.is_noticed:
            judge, found = self.fitted, self._plain
        else:
            with warnings.catch_warnings(action="ignore"):  # the fit has given them
                judge, votes = self.model._judge_for(self.X, self.y, split.dependence)
            found = from_values(judge, self.y, votes.means(), OUT_OF_BAG)
        return judge, replace(found, source=HELD_OUT)._within(split.dependence.blocks)

    @property
    def judge(self) -> Fitted:
        return self._judged[0]

    @property
    def predictions(self) -> Predictions:
        return self._judged[1]

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluate(self.predictions)

    @cached_property
    def out_of_bag(self) -> Evaluation | None:
        return None if self.judge is self.fitted else evaluate(self._plain)

    @property
    def basis(self) -> str:
        return self.split.title if self.split else "the training rows, out of bag" if self.is_out_of_bag else "new rows"

    @property
    def explanation(self) -> str | None:
        if self.split is None:
            return None
        main = self.evaluation.scores[0]
        sentence = f"{main.name} is {main.spell(main.value)} when {self.split.method}"
        if self.out_of_bag is None:
            return f"{sentence}."
        beside = main.spell(self.out_of_bag.scores[0].value)
        return f"{sentence}, and {beside} out of bag, where they may have seen rows much like the one that they judge."

    @documented
    def threshold(self, *, cost_fp: float, cost_fn: float, positive: Any = None) -> Threshold:
        """Find the probability from which it pays to flag a row as one of two classes.

        It is chosen out of bag. For new rows, that needs a fit with `oob_score`, and no wrapper that changes the
        probabilities. Otherwise it is chosen on those rows, and its figures are a little hopeful.

        Parameters
        ----------
        cost_fp : float
            Of flagging a row wrongly.
        cost_fn : float
            Of missing a row of the class.
        positive : label or None
            The class to flag. None is the rarer one.

        Returns
        -------
        Threshold
            With its effect on the rows that are judged.

        Examples
        --------
        {iris}
        >>> from quickwood import RandomForestClassifier
        >>> from quickwood.evaluation import assess
        >>> model = RandomForestClassifier(random_state=0).fit(X, y == 2)
        >>> assess(model, X, y == 2).threshold(cost_fp=1, cost_fn=20).value < 0.5
        True
        """
        return self._at_least_cost(Costs(cost_fp, cost_fn, positive))

    def _at_least_cost(self, costs: Costs) -> Threshold:
        costs.place(self.predictions)
        kept = None if self.is_out_of_bag or self._outer else kept_out_of_bag(self.fitted)
        return at_least_cost(self.predictions, kept or self.predictions, costs)

    @cached_property
    def ranking(self) -> Ranking:
        if self.is_out_of_bag and Mixture not in self.judge.parts:
            return rank_out_of_bag(self.judge, self.X, self.y, self.predictions)
        return rank_by_permutation(self.judge, self.matrix, self.predictions if self.is_out_of_bag else self._plain)

    @cached_property
    def doubts(self) -> list[str]:
        own = vars(self.model)
        expected = own.get("oob_score_", math.nan) if own.get("oob_score") in (True, False) else math.nan
        return [
            *cautions.overlap_cautions(
                self.fitted, evaluate(self._plain) if self._outer else self.evaluation, expected
            ),
            *cautions.pipeline_cautions(self._wrapping.target_readers if self.is_out_of_bag else []),
            *cautions.split_cautions(own.get("split_columns_", {}), self.predictions),
            *cautions.unknown_class_cautions(self.fitted, self.predictions),
            *(self.split.findings if self.split else ()),
            *cautions.heap_cautions(self.fitted, self.matrix, self._plain),
        ]

    @cached_property
    def cautions(self) -> list[str]:
        return [
            *self.doubts,
            *cautions.leak_cautions(self.fitted, self.matrix, self.predictions, self.ranking.leaders(_LEAK_CANDIDATES)),
            *cautions.id_cautions(self.fitted, self._ids),
        ]


@documented
def assess(model: TreeModel, X: Any, y: Any, *, groups: Any = None, time: Any = None) -> Assessment:
    """Judge the model out of bag if X and y are its training data, and otherwise as on new rows.

    Training rows are held out by group or by time if the fit was given those, if they are given here, or if the rows
    repeat or are in the order of a date. That grows a second forest, unless the trees drew those groups.
    New rows can also be judged through `CalibratedClassifierCV` and `TransformedTargetRegressor`.

    Parameters
    ----------
    groups : array of shape (rows,), str or None
        Each row's group, or the name of that column of X. For new rows it only widens the error bars.
    time : array of shape (rows,), str or None
        Each row's place in time, or the name of that column of X. For new rows it only widens the error bars.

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
    inner, given = unwrap(model, X, y), read_dependence(X, groups, time)[1]
    refuse_embedding(inner.model)
    fitted_of(inner.model).require_targets("assess")
    plain = honest_predictions(fitted := fitted_of(inner.model), inner.X, inner.y)
    return Assessment(inner.model, inner.X, inner.y, plain, given, inner, wrapper_predictions(fitted, inner, plain, y))
