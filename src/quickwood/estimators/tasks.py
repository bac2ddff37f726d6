"""What classifiers and regressors add to a `TreeModel`: how targets are read and predictions given."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.class_weight import compute_sample_weight

from quickwood.data.matrix import Matrix
from quickwood.data.targets import class_numbers, numeric_targets
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import balances_each_sample
from quickwood.support.docstrings import documented
from quickwood.support.warning import warn


@dataclass(repr=False, eq=False, kw_only=True)
class Classifier(ClassifierMixin, TreeModel):
    """Predicts classes.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss"
        The impurity that splits reduce. The last two are the same.
    class_weight : dict, list of dicts, "balanced", "balanced_subsample" or None
        A factor for each class, with a dict for each output if there are several. "balanced" gives all classes the
        same total, and in forests "balanced_subsample" does so in each tree's sample. It only steers training.

    Attributes
    ----------
    classes_ : array, or a list of them for several outputs
        The labels, sorted.
    n_classes_ : int, or a list of them for several outputs
        The number of labels.
    """

    criterion: str = "gini"
    class_weight: Any = None

    _criteria = ("gini", "entropy", "log_loss")

    def _encode_targets(
        self, table: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        classes, numbers = zip(*map(class_numbers, table.T), strict=True)
        if len(table) > 20 and len(classes[0]) > round(0.5 * len(table)):
            message = "The number of unique classes is greater than 50% of the number of samples."
            warn(f"{message} y could represent a regression problem, not a classification problem.")
        targets = np.column_stack(numbers)
        if self.class_weight is not None and not balances_each_sample(self):
            factors = self._class_factors(table, targets, weights)
            weights = factors if weights is None else weights * factors
            if not (np.isfinite(weights.sum()) and weights.min() >= 0 and weights.any()):
                raise ValueError("class_weight must be finite and not negative, and leave some row a weight above 0.")
        return targets, classes, weights

    def _class_factors(self, table: np.ndarray, targets: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
        if not isinstance(self.class_weight, str):
            single = table.shape[1] == 1 and not isinstance(self.class_weight, Mapping) and len(self.class_weight) == 1
            return compute_sample_weight(self.class_weight[0] if single else self.class_weight, table)
        if self._is_forest and self.warm_start:
            message = 'class_weight presets "balanced" or "balanced_subsample" are not recommended for warm_start'
            warn(f"{message} if the data differs between fits. Pass a dict of weights instead.")
        factors = np.ones(len(targets))
        for numbers in targets.T:  # scikit-learn's forests balance the weights, and its trees the counts
            totals = np.bincount(numbers, weights if self._is_forest or weights is None else weights > 0)
            factors *= (totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf))[numbers]
        return factors

    @documented
    def predict_proba(self, X: Any) -> Any:
        """Give each class's share of the vote.

        Returns
        -------
        array of shape (rows, classes)
            In the order of `classes_`. With several outputs, a list of them.

        Examples
        --------
        {classifier}
        >>> model.predict_proba(X[:1]).round(1)
        array([[1., 0., 0.]])
        """
        fitted = self._current()
        shares = fitted.values(X)
        return shares if len(fitted.classes) == 1 else [part.copy() for part in fitted.by_output(shares)]

    @documented
    def predict_log_proba(self, X: Any) -> Any:
        """Give the natural logarithm of `predict_proba`.

        Returns
        -------
        array of shape (rows, classes)
            A share of 0 gives minus infinity. With several outputs, a list of them.

        Examples
        --------
        {classifier}
        >>> model.predict_log_proba(X[:2]).shape
        (2, 3)
        """
        shares = self.predict_proba(X)
        with np.errstate(divide="ignore"):
            return [np.log(part) for part in shares] if isinstance(shares, list) else np.log(shares)

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Give the class with the largest share. A tie goes to the first class.

        Returns
        -------
        array of shape (rows,) or (rows, outputs)
            Labels from `classes_`.

        Examples
        --------
        {classifier}
        >>> model.predict([[5.0, 3.4, 1.5, 0.2], [6.9, 3.1, 5.8, 2.2]])
        array([0, 2])
        """
        fitted = self._current()
        if (rows := fitted.few_rows(X)) is not None:
            return fitted.labels(fitted.predictor.few_values(rows))

        def fill(matrix: Matrix, labels: np.ndarray, n_threads: int) -> None:
            fitted.predictor.fill_reduced(matrix, labels, fitted.labels, n_threads)

        shape = () if len(fitted.classes) == 1 else (len(fitted.classes),)
        return fitted.for_rows(X, shape, np.result_type(*fitted.classes), fill)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@dataclass(repr=False, eq=False, kw_only=True)
class Regressor(RegressorMixin, TreeModel):
    """Predicts numbers.

    Parameters
    ----------
    criterion : "squared_error", "absolute_error" or "poisson"
        The loss that splits reduce. With "absolute_error" a leaf holds its median. "poisson" takes no negative target.
    """

    criterion: str = "squared_error"

    _criteria = ("squared_error", "absolute_error", "poisson", "friedman_mse")

    def __post_init__(self) -> None:
        if isinstance(self.criterion, str) and self.criterion == "friedman_mse":
            message = 'criterion="friedman_mse" is deprecated in scikit-learn. Use "squared_error", which is the same.'
            warnings.warn(message, FutureWarning, stacklevel=3)

    def _encode_targets(
        self, table: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        targets = numeric_targets(table)
        if self.criterion == "poisson":
            if targets.min() < 0:
                raise ValueError("Some value(s) of y are negative which is not allowed for Poisson regression.")
            if not targets.any():
                raise ValueError("Sum of y is not strictly positive which is necessary for Poisson regression.")
        return targets, (), weights

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Give the mean of the trees' predictions.

        Returns
        -------
        array of shape (rows,) or (rows, outputs)
            In float64.

        Examples
        --------
        {regressor}
        >>> model.predict(X[:2]).shape
        (2,)
        """
        values = self._current().values(X)
        return values[:, 0] if values.shape[1] == 1 else values
