"""What every estimator does: check input, and hold the `Fitted` that its latest fit made."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from quickwood.data.learning import chosen_features, learn_schema
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.data.targets import as_table, checked_weights, simplest_weights
from quickwood.estimators import saving
from quickwood.estimators.parameters import check_parameters, check_size, resolve_settings
from quickwood.estimators.training import Training
from quickwood.fitted.fingerprint import Fingerprint, columns_to_hash, hash_targets
from quickwood.fitted.ids import without_ids
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest
from quickwood.grow.problem import Problem
from quickwood.store.container import mapped_file_of
from quickwood.support.docstrings import documented
from quickwood.support.parallel import thread_count


@dataclass(repr=False, eq=False, kw_only=True)
class TreeModel(BaseEstimator):
    """Estimators are dataclasses, so that each parameter, its default and its description are written once.

    Parameters
    ----------
    max_features : int, float, "sqrt", "log2" or None
        Features tried in each node: a count, a share, a function of their number, or None for all. A feature that
        is constant in the node does not count, and a date counts once for each of its five parts.
    max_depth : int or None
        The most splits between the root and a leaf.
    min_samples_split : int or float
        The fewest distinct in-bag rows in a node that is split. A float is a share of all the rows.
    min_samples_leaf : int or float
        The fewest distinct in-bag rows in a leaf. A float is a share of all the rows.
    min_weight_fraction_leaf : float
        The least share of the tree's weight in a leaf, up to 0.5.
    max_leaf_nodes : int or None
        The most leaves in a tree. If it is set, the tree grows best split first.
    min_impurity_decrease : float
        The least gain of a split, weighted by its node's share of the tree.
    ccp_alpha : float
        Cost-complexity pruning removes each subtree that gains no more than this for each of its splits.
    monotonic_cst : list, dict or None
        For each feature, or for some by name: 1 if the prediction may only rise with it, -1 if it may only fall, or 0.
        It holds for one regression output, or for the share of the second of two classes.
    feature_weights : list, dict or None
        Each feature's chance of being the next one tried in a node is in proportion to its weight. A feature that a
        dict leaves out has 1, and one of weight 0 is never used. Other weights need `max_features` below all.
    interaction_cst : list of lists, "pairwise", "no_interactions" or None
        Sets of features, by name or position. The features on a path from root to leaf all lie in one set. Those that
        no set lists make one more. The two words allow any two features on a path, and only one.
    n_combined_features : int
        Above 1, each candidate is a sum of that many numeric features (Breiman's Forest-RC), each divided by its
        standard deviation and weighted uniformly from -1 to 1. `max_features` then counts sums, and may exceed the
        number of features. A sum with a missing term is missing.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : array of str
        Their names, if X had names.
    is_categorical_ : array of bool, or None
        Whether each column is split by sets of levels. None if no column is.
    n_outputs_ : int
        The number of columns of y.
    feature_importances_ : array of shape (features,)
        Each feature's share of the decrease in impurity. It favours columns with many values:
        `quickwood.inspection` has better measures.
    """

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    feature_weights: Any = None
    interaction_cst: Any = None
    categorical_features: Any = "from_dtype"
    n_combined_features: int = 1
    random_state: Any = None

    _criteria: ClassVar[tuple[str, ...]]
    _is_forest: ClassVar[bool] = False
    _reads_calendars: ClassVar[bool] = True
    _parts: ClassVar[dict[str, type]] = {}  # those that its `Fitted` can hold, by their names in a file
    _refusal: ClassVar[str] = ""  # why the tools that read leaves as predictions do not take it
    _caches: ClassVar[tuple[str, ...]] = ("_mapped_file", "_in_use", "_trees")  # never saved

    # The task's side of fitting, in `quickwood.estimators.tasks`.

    def _encode_targets(
        self, table: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        """The engine's targets, each output's classes, and the weights with any class weights applied."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _read_training(self, X: Any, y: Any, sample_weight: Any, earlier: Fitted | None = None) -> Training:
        self._check_parameters()
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and isinstance(shape[0], int):
            check_size(shape[0], shape[1], 1)  # before any pass over the data
        if earlier is None:
            schema, matrix = learn_schema(X, self.categorical_features, self._n_threads(), self._reads_calendars)
        else:
            schema, matrix = earlier.schema.encode_known(X, type(self).__name__, self._n_threads())
        return self._training_of(schema, matrix, y, sample_weight, earlier)

    def _training_of(
        self, schema: Schema, matrix: Matrix, y: Any, sample_weight: Any, earlier: Fitted | None
    ) -> Training:
        n_rows, n_levels = matrix.shape[0], schema.n_levels
        table = as_table(y, n_rows, warn_of_column=self._is_forest)
        check_size(*matrix.shape, table.shape[1])
        given, given_unit = simplest_weights(checked_weights(sample_weight, n_rows))
        targets, classes, weights = self._encode_targets(table, given)
        weights, unit = simplest_weights(weights)
        problem = Problem(matrix, n_levels, targets, tuple(map(len, classes)), weights)
        return Training(
            schema, problem, resolve_settings(self, schema, problem), classes, given, given_unit * unit, earlier
        )

    def _new_fitted(self, training: Training, forest: Forest, hash_X: Callable[[np.ndarray], np.ndarray]) -> Fitted:
        """`hash_X` is `hash_rows` of the training rows, wherever they are."""
        schema, problem, weights = training.schema, training.problem, training.weights
        schema = without_ids(
            schema, forest, chosen_features(schema.names, schema.n_features, self.categorical_features)
        )
        used = columns_to_hash(schema, problem.matrix.is_sparse)
        hashes = hash_X(used) + hash_targets(problem.targets)
        latest = Fingerprint.of(hashes if weights is None else hashes[weights > 0], used)
        others = [own for own in training.earlier.fingerprints if own.total != latest.total] if training.earlier else []
        kept = {"weights": weights, "fingerprints": (*others, latest), **self._usage()}
        return Fitted(type(self).__name__, forest, schema, training.classes, **kept).with_parts(*training.parts)

    def _become(self, fitted: Fitted, **attributes: Any) -> None:
        """Forget any earlier fit and take this one, in one step, so that no thread and no Ctrl-C sees a mixture."""
        state = vars(self).copy()
        kept = {name: value for name, value in state.items() if not (name.endswith("_") or name in self._caches)}
        held = {"_fitted": fitted, "_mapped_file": mapped_file_of(fitted.forest.nodes)}
        self.__dict__ = kept | held | self._attributes_of(fitted) | attributes

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        """The public attributes that follow from a fitted model, and so are not saved."""
        forest, classes = fitted.forest, fitted.classes
        attributes = fitted.schema.attributes() | {"n_outputs_": forest.n_outputs}
        attributes["is_categorical_"] = (
            forest.n_levels[: fitted.schema.n_features] > 0 if forest.n_levels.any() else None
        )
        if len(classes) == 1:
            return attributes | {"classes_": classes[0], "n_classes_": len(classes[0])}
        return attributes | ({"classes_": list(classes), "n_classes_": list(forest.n_classes)} if classes else {})

    def _usage(self) -> dict[str, Any]:
        return {"voting": getattr(self, "voting", "soft"), "n_jobs": getattr(self, "n_jobs", None)}

    def _current(self) -> Fitted:
        """The fitted model, as the parameters use it now. A method asks once, so a refit cannot mix into its answer."""
        state = self.__dict__
        if "_fitted" not in state:
            check_is_fitted(self)
        if state["_mapped_file"] is not None:
            state["_mapped_file"].check_unchanged()
        fitted = state.get("_in_use") or state["_fitted"]
        if fitted.voting != state.get("voting", "soft") or fitted.n_jobs != state.get("n_jobs"):
            check_parameters(self, state.keys() & {"voting", "n_jobs"})
            state["_in_use"] = fitted = replace(fitted, **self._usage())
        return fitted

    def _n_threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", None))

    @property
    def feature_importances_(self) -> np.ndarray:
        """The share of the decrease in impurity that each feature brings, on the training data."""
        return self._current().importances()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    @documented
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `quickwood.load`. An old file is replaced whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        {classifier}
        >>> model.save("iris.qw")
        """
        self._current()
        saving.save(self, path)

    def __getstate__(self) -> dict[str, Any]:
        if self.__sklearn_is_fitted__():
            self._current()
        return saving.pickled_state(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        saving.unpickle(self, state)


def fitted_of(model: TreeModel | Fitted, any_kind: bool = False) -> Fitted:
    """What a fitted quickwood estimator has learnt, or an error that says what `model` is instead."""
    if isinstance(model, Fitted):
        return model
    if not isinstance(model, TreeModel):
        raise TypeError(
            f"Expected a quickwood forest or tree, got {type(model).__module__}.{type(model).__name__}. Take it "
            "out of any wrapper, and turn scikit-learn's models into ours with quickwood.convert.from_sklearn."
        )
    if model._refusal and not any_kind:
        raise TypeError(f"This tool does not take a {type(model).__name__}: {model._refusal}")
    return model._current()
