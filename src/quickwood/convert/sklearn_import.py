"""`from_sklearn`, through scikit-learn's public attributes alone."""

import copy
import dataclasses
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import ensemble, tree
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils.validation import check_is_fitted

from quickwood.convert.sklearn_shared import OUT_OF_BAG_RESULTS, copy_attributes, shared_parameters
from quickwood.data.schema import Schema
from quickwood.estimators import forests, trees
from quickwood.estimators.parameters import seed_of
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest, join, narrowest, nodes
from quickwood.forest.bags import Bags
from quickwood.forest.packed import MEDIAN_CRITERION
from quickwood.grow.rules.criteria import RULES
from quickwood.predict.rounding import rounding_bounds
from quickwood.support.docstrings import documented

if TYPE_CHECKING:
    from quickwood.estimators.saving import Loaded

# scikit-learn's ExtraTreeClassifier and ExtraTreeRegressor are subclasses of its decision trees.
_COUNTERPARTS: dict[type, Any] = {
    ensemble.RandomForestClassifier: forests.RandomForestClassifier,
    ensemble.RandomForestRegressor: forests.RandomForestRegressor,
    ensemble.ExtraTreesClassifier: forests.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor: forests.ExtraTreesRegressor,
    tree.DecisionTreeClassifier: trees.DecisionTreeClassifier,
    tree.DecisionTreeRegressor: trees.DecisionTreeRegressor,
}


@documented
def from_sklearn(model: BaseEstimator) -> "Loaded":
    """A fitted scikit-learn forest or tree as the quickwood estimator that predicts the same.

    scikit-learn rounds its input to float32. Here each threshold is moved to where that rounding changes sides.

    Parameters
    ----------
    model : estimator
        A fitted random forest, extra trees or decision tree of scikit-learn's, without categorical features.

    Returns
    -------
    estimator
        Of the same kind. Its trees' samples are not known, so tools that need out-of-bag rows refuse it.

    Examples
    --------
    {iris}
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from quickwood.convert import from_sklearn
    >>> from_sklearn(RandomForestClassifier(10).fit(X, y)).predict(X[:2])
    array([0, 0])
    """
    of = _counterpart_of(model)
    converted, members = of(**shared_parameters(model, of)), getattr(model, "estimators_", [model])
    classes = [] if not is_classifier(model) else model.classes_ if model.n_outputs_ > 1 else [model.classes_]
    if converted.criterion not in converted._criteria:
        raise ValueError(f"from_sklearn takes the criteria {converted._criteria}, not {converted.criterion!r}.")
    shared = {
        "criterion": RULES[converted.criterion].name,
        "n_levels": np.zeros(model.n_features_in_, np.int32),
        "n_classes": tuple(map(len, classes)),
    }
    names = tuple(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None
    forest = join([_packed(member, shared) for member in members])
    fitted = Fitted(of.__name__, forest, Schema(model.n_features_in_, names), tuple(own.copy() for own in classes))
    if isinstance(model, ensemble.BaseEnsemble):
        # scikit-learn's samples cannot be redrawn from a seed here, so no row counts as out of bag.
        bags = Bags(_n_training_rows(model), ((forest.n_trees, None),))
        fitted = dataclasses.replace(fitted, bags=bags, seed=seed_of(copy.deepcopy(model.random_state) or 0))
    converted._become(fitted)
    copy_attributes(model, converted, OUT_OF_BAG_RESULTS)
    return converted


def _counterpart_of(model: BaseEstimator) -> Any:
    kind, name = next((kind for kind in _COUNTERPARTS if isinstance(model, kind)), None), type(model).__name__
    if kind is None:
        raise TypeError(
            f"from_sklearn takes scikit-learn's random forests, extra trees and decision trees, not "
            f"{type(model).__module__}.{name}. From a pipeline or a search, pass the fitted forest itself."
        )
    if any(getattr(type(model), way, None) is not getattr(kind, way, None) for way in ("predict", "predict_proba")):
        raise TypeError(f"{name} has its own way to predict, which from_sklearn cannot reproduce.")
    check_is_fitted(model)
    if getattr(model, "is_categorical_", None) is not None:
        raise ValueError(
            f"This {name} has categorical features, and scikit-learn does not make their levels or their splits "
            "public. Fit quickwood on the same data: it takes the categories as they are."
        )
    return _COUNTERPARTS[kind]


def _n_training_rows(model: ensemble.BaseEnsemble) -> int:
    """Only the trees' samples show it. They are drawn one at a time, to bound the memory."""
    probe, n_rows = copy.copy(model), 0
    for member in model.estimators_:
        probe.estimators_ = [member]
        try:
            (sample,) = probe.estimators_samples_
        except AttributeError:  # a forest from `to_sklearn` has none, but its roots count the draws or the rows
            return int(member.tree_.weighted_n_node_samples[0] if model.bootstrap else member.tree_.n_node_samples[0])
        if model.max_samples is None:
            return len(sample)
        n_rows = max(n_rows, int(sample.max()) + 1)
    return n_rows


def _packed(member: Any, shared: dict[str, Any]) -> Forest:
    """One tree. Its nodes are renumbered so that siblings are neighbours, and still follow their parent."""
    source = member.tree_
    parents = np.flatnonzero(source.children_left >= 0)
    order = np.append(0, np.column_stack([source.children_left[parents], source.children_right[parents]]))
    is_leaf = source.children_left[order] < 0
    splits, leaves = np.flatnonzero(~is_leaf), order[is_leaf]
    if not source.weighted_n_node_samples.min() > 0:
        raise ValueError("A node of this model has a weight of 0 or less. from_sklearn needs positive weights.")
    packed = np.zeros((len(order), 2), np.int32)
    offsets = 1 + 2 * np.searchsorted(parents, order[splits]) - splits
    packed[splits], records = _packed_splits(source, order[splits], offsets)
    # Medians cannot be derived from the leaves, so then each node has its values.
    valued = np.ones(len(order), bool) if shared["criterion"] == MEDIAN_CRITERION else is_leaf.copy()
    values = source.value[order][:, np.arange(source.max_n_classes) < source.n_classes[:, None]]
    if len(shared["n_classes"]) == 1:
        pure = is_leaf & (values.max(axis=1) == 1) & (np.count_nonzero(values, axis=1) == 1)
        packed[pure, 1], valued[pure] = -1 - values[pure].argmax(axis=1), False
    packed[valued & is_leaf, 1] = (valued.cumsum() - 1)[valued & is_leaf]
    return Forest(
        **shared,
        seeds=np.array([member.random_state if isinstance(member.random_state, Integral) else 0], np.int64),
        nodes=packed,
        leaf_counts=narrowest(source.n_node_samples[leaves]),
        leaf_weights=narrowest(source.weighted_n_node_samples[leaves]),
        values=np.ascontiguousarray(values[valued]),
        impurities=narrowest(np.maximum(source.impurity[order[valued]], 0)),
        records=records,
        node_starts=np.array([0, len(order)]),
        value_starts=np.array([0, valued.sum()]),
        record_starts=np.array([0, len(records)]),
    )


def _packed_splits(source: Any, splits: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and their records. A bound of rounding lies between two float32, so each needs a record."""
    bounds, remainders = rounding_bounds(source.threshold[splits])
    records = np.empty((len(splits), nodes.WIDE_WORDS), np.int32)
    records[:, nodes.KIND], records[:, nodes.RECORD_FEATURE] = nodes.WIDE, source.feature[splits]
    records[:, nodes.OFFSET], records[:, nodes.MISSING_LEFT] = offsets, source.missing_go_to_left[splits] != 0
    records[:, nodes.THRESHOLD :] = np.column_stack([bounds[:, None].view(np.int32), remainders])
    payloads = nodes.RECORD + nodes.WIDE_WORDS * np.arange(len(splits))
    return np.column_stack([np.zeros_like(payloads), payloads]), records.ravel()
