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


@dataclass(repr=False, eq=False, kw_only=True)
class Tree(TreeModel):
    """`check_input` is accepted for scikit-learn's sake. Kernels trust their input, so it is always checked."""

    splitter: str = "best"
    max_features: Any = None

    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    __metadata_request__predict: ClassVar = {"check_input": UNUSED}

    def fit(self, X: Any, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on every row of X that has a weight above 0."""
        training = self._read_training(X, y, sample_weight)
        backend = ThreadBackend(training.problem, training.settings, self._n_threads())
        tree = backend.grow(np.array([seed_of(self.random_state)]), lambda _: None)
        if training.weight_unit != 1:  # for `tree_`
            tree = replace(tree, leaf_weights=narrowest(tree.leaf_weights * training.weight_unit))
        self._become(replace(self._new_fitted(training, tree, backend.hash_rows), weights=None))
        return self

    def predict(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The value, or the leading class, of the leaf that each row reaches."""
        return super().predict(X)

    def apply(self, X: Any, check_input: bool = True) -> np.ndarray:
        """The number of the leaf that each row reaches."""
        return self._current().leaves(X)[:, 0]

    def decision_path(self, X: Any, check_input: bool = True) -> Any:
        """A sparse (rows, nodes) matrix, with a 1 for each node that a row passes."""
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
        return resolve_max_features(self.max_features, self._current().forest.n_features)

    def get_depth(self) -> int:
        return self.tree_.max_depth

    def get_n_leaves(self) -> int:
        return self.tree_.n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the tree loses a subtree, and the leaves' total `impurities` at each."""
        alphas, impurities = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight).tree_.pruning_path()
        return Bunch(ccp_alphas=alphas, impurities=impurities)


@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeClassifier(Tree, Classifier):
    """An exact CART tree for classification, with the parameters of scikit-learn's."""

    __metadata_request__predict_proba: ClassVar = {"check_input": UNUSED}

    def predict_proba(self, X: Any, check_input: bool = True) -> Any:
        """The class shares of the leaf that each row reaches. With several outputs, a list of them."""
        return super().predict_proba(X)


@dataclass(repr=False, eq=False, kw_only=True)
class DecisionTreeRegressor(Tree, Regressor):
    """An exact CART tree for regression, with the parameters of scikit-learn's."""
