"""Single trees."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from quickwood.estimators.backends import ThreadBackend
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import resolve_max_features, seed_of
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.estimators.tree_view import TreeView
from quickwood.fitted.model import Fitted
from quickwood.forest import narrowest
from quickwood.support.docstrings import documented


@dataclass(repr=False, eq=False, kw_only=True)
class Tree(TreeModel):
    """One tree, on all the rows.

    Parameters
    ----------
    splitter : "best" or "random"
        Try every cut of each feature, or one cut at random.

    Attributes
    ----------
    max_features_ : int
        `max_features` as a count.
    tree_ : read-only view
        Arrays with an element for each node: `children_left`, `children_right`, `feature`, `threshold`,
        `missing_go_to_left`, `value`, `impurity`, `n_node_samples` and `weighted_n_node_samples`. A split on
        categories has the threshold NaN, and `tree_.levels_left(node)` tells where each level goes.
    """

    splitter: str = "best"
    max_features: Any = None

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on every row of X that has a weight above 0.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator is unchanged.

        Examples
        --------
        {tree}
        >>> model.fit(X, y, sample_weight=1.0 * (y > 0)).predict(X[:1])
        array([1])
        """
        training = self._read_training(X, y, sample_weight)
        backend = ThreadBackend(training.problem, training.settings, self._n_threads())
        tree = backend.grow(np.array([seed_of(self.random_state)]), lambda _: None)
        if training.weight_unit != 1:  # for `tree_`
            tree = replace(tree, leaf_weights=narrowest(tree.leaf_weights * training.weight_unit))
        self._become(replace(self._new_fitted(training, tree, backend.hash_rows), weights=None))
        return self

    @documented
    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Give the value, or the leading class, of the leaf that each row reaches.

        Returns
        -------
        array of shape (rows,) or (rows, outputs)
            Numbers, or labels from `classes_`.

        Examples
        --------
        {tree}
        >>> model.predict(X[[0, -1]])
        array([0, 2])
        """
        return super().predict(X)

    @documented
    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """Find the leaf that each row reaches.

        Returns
        -------
        array of shape (rows,)
            Places in the arrays of `tree_`.

        Examples
        --------
        {tree}
        >>> print(model.tree_.n_node_samples[model.apply(X[:1])])
        [50]
        """
        return self._current().leaves(X)[:, 0]

    @documented
    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """Find the nodes that each row passes.

        Returns
        -------
        sparse matrix of shape (rows, nodes)
            A 1 for each node that a row passes.

        Examples
        --------
        {tree}
        >>> model.decision_path(X[:1]).indices.tolist()
        [0, 1]
        """
        fitted = self._current()
        return self._view_of(fitted).structure.paths(fitted.leaves(X), fitted.n_threads)

    @property
    def tree_(self) -> TreeView:
        """A read-only view with scikit-learn's array names."""
        return self._view_of(self._current())

    def _view_of(self, fitted: Fitted) -> TreeView:
        view = vars(self).get("_trees")
        if view is None or view.structure.forest is not fitted.forest:
            self._trees = view = TreeView(fitted.forest)
        return view

    @property
    def max_features_(self) -> int:
        return resolve_max_features(self.max_features, self._current().schema.n_columns)

    @documented
    def get_depth(self) -> int:
        """Count the splits between the root and the deepest leaf.

        Examples
        --------
        {tree}
        >>> model.get_depth()
        2
        """
        return self.tree_.max_depth

    @documented
    def get_n_leaves(self) -> int:
        """Count the leaves.

        Examples
        --------
        {tree}
        >>> model.get_n_leaves()
        3
        """
        return self.tree_.n_leaves

    @documented
    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned copy of the tree, and find each `ccp_alpha` at which it loses a subtree.

        Returns
        -------
        Bunch
            `ccp_alphas`, rising, and the leaves' total `impurities` at each.

        Examples
        --------
        {tree}
        >>> model.cost_complexity_pruning_path(X, y).ccp_alphas.round(2)
        array([0.  , 0.26, 0.33])
        """
        alphas, impurities = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_.pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeClassifier(Tree, Classifier):
    """An exact CART tree for classes.

    Examples
    --------
    {tree}
    >>> model.score(X, y)
    0.96
    """

    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    @documented
    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """Give the class shares of the leaf that each row reaches.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`. With several outputs, a list of them.

        Examples
        --------
        {tree}
        >>> model.predict_proba(X[:1])
        array([[1., 0., 0.]])
        """
        return super().predict_proba(X)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeRegressor(Tree, Regressor):
    """An exact CART tree for numbers.

    Examples
    --------
    {diabetes}
    >>> from quickwood import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit(X, y).predict(X[:2]).round()
    array([193., 110.])
    """
