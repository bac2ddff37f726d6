"""The trees of a forest whose leaves mean something only within it."""

import dataclasses

from quickwood.estimators.tree_list import TreeList
from quickwood.estimators.trees import DecisionTreeRegressor, Tree
from quickwood.fitted.model import Fitted

_SHOWN_AS = "squared_error"


class FixedTrees(TreeList):
    """Trees that can be looked at, and not changed.

    Attributes
    ----------
    estimators_ : tuple of trees
        Each tree as a `DecisionTreeRegressor` that predicts its leaves' values.
    estimator : tree
        An unfitted `DecisionTreeRegressor` with this forest's limits.
    """

    _tree_class = DecisionTreeRegressor

    @property
    def estimator(self) -> Tree:
        return dataclasses.replace(super().estimator, criterion=_SHOWN_AS)  # type: ignore[call-arg]

    @property  # type: ignore[misc]
    def estimators_(self) -> tuple[Tree, ...]:  # type: ignore[override]
        fitted, template = self._current(), self.estimator
        forest = dataclasses.replace(fitted.forest, criterion=_SHOWN_AS)
        trees = tuple(dataclasses.replace(template, random_state=seed) for seed in forest.seeds.tolist())
        for number, tree in enumerate(trees):
            tree._become(Fitted(type(tree).__name__, forest.trees(number, number + 1), fitted.schema, ()))
        return trees
