"""What every estimator does: check input, hold a `Forest` and its `Schema`, and walk rows through them."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from quickwood.data.learning import learn_schema
from quickwood.data.schema import Schema
from quickwood.data.sources import source_of
from quickwood.data.targets import as_table, checked_weights
from quickwood.engine.problem import Problem, Settings
from quickwood.estimators.parameters import check_parameters, check_size, resolve_settings
from quickwood.forest import Forest
from quickwood.matrix import Matrix
from quickwood.parallel import thread_count
from quickwood.prediction.predictor import Predictor
from quickwood.store import model_file, pickles
from quickwood.store.container import mapped_file_of
from quickwood.structure import impurity_importances


@dataclass(frozen=True)
class Training:
    """Checked training data, which has not yet changed the estimator."""

    schema: Schema
    problem: Problem
    settings: Settings
    classes: list[np.ndarray]  # for each output; empty in regression
    sample_weight: np.ndarray | None  # as the user gave it, without class weights

    @property
    def has_weight(self) -> np.ndarray:
        return np.ones(len(self.problem.targets), bool) if self.sample_weight is None else self.sample_weight > 0


@dataclass(repr=False, eq=False, kw_only=True)
class TreeModel(BaseEstimator):
    """Estimators are dataclasses, so that each parameter and its default are written once."""

    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float = 1
    min_weight_fraction_leaf: float = 0.0
    max_leaf_nodes: int | None = None
    min_impurity_decrease: float = 0.0
    ccp_alpha: float = 0.0
    monotonic_cst: Any = None
    categorical_features: Any = "from_dtype"
    n_combined_features: int = 1
    random_state: Any = None

    _criteria: ClassVar[tuple[str, ...]]
    _caches: ClassVar[tuple[str, ...]] = ("_predictors", "_mapped_file")  # rebuilt on demand, and never saved

    # The task's side of fitting, in `quickwood.estimators.tasks`.

    def _encode_targets(
        self, table: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, list[np.ndarray], Any]:
        """The engine's targets, each output's classes, and the weights with any class weights applied."""
        raise NotImplementedError

    def _check_parameters(self) -> None:
        check_parameters(self)

    def _read_training(self, X: Any, y: Any, sample_weight: Any, schema: Schema | None = None) -> Training:
        self._check_parameters()
        shape: Any = getattr(X, "shape", ())
        if len(shape) == 2 and isinstance(shape[0], int):
            check_size(shape[0], shape[1], 1)  # before any pass over the data
        if schema is None:
            schema, matrix = learn_schema(X, self.categorical_features, self._n_threads())
        else:
            matrix = schema.encode_known(X, type(self).__name__, self._n_threads())
        n_rows, n_levels = matrix.shape[0], schema.n_levels
        table = as_table(y, n_rows, warn_of_column=hasattr(self, "bootstrap"))
        check_size(*matrix.shape, table.shape[1])
        given = checked_weights(sample_weight, n_rows)
        targets, classes, weights = self._encode_targets(table, given)
        n_classes = tuple(map(len, classes))
        settings = resolve_settings(self, n_rows, n_levels, n_classes, table.shape[1])
        return Training(schema, Problem(matrix, n_levels, targets, n_classes, weights), settings, classes, given)

    def _adopt(self, forest: Forest, schema: Schema, classes: list[np.ndarray]) -> None:
        """Become the fitted model of this forest, and forget any earlier one."""
        for name in [name for name in vars(self) if name.endswith("_") or name in self._caches]:
            del self.__dict__[name]
        self._forest, self._schema, self._classes = forest, schema, classes
        self._clear_caches()
        schema.name_columns_of(self)
        self.n_outputs_ = forest.n_outputs
        self.is_categorical_ = forest.n_levels > 0 if schema.levels else None
        if classes:
            self.classes_: Any = classes[0] if len(classes) == 1 else classes
            self.n_classes_: Any = len(classes[0]) if len(classes) == 1 else list(forest.n_classes)

    def _clear_caches(self) -> None:
        self._predictors: dict[str, Predictor] = {}
        self._mapped_file = mapped_file_of(self._forest.nodes)

    def _fitted_forest(self) -> Forest:
        if "_forest" not in vars(self):
            check_is_fitted(self)
        if self._mapped_file is not None:
            self._mapped_file.check_unchanged()
        return self._forest

    def _predictor(self) -> Predictor:
        """The walker of the forest as it votes now."""
        forest, voting = self._fitted_forest(), getattr(self, "voting", "soft")
        try:
            return self._predictors[voting]
        except KeyError:
            check_parameters(self, vars(self).keys() & {"voting", "n_jobs"})
            predictor = Predictor(forest.with_hard_votes() if voting == "hard" else forest)
            self._predictors[voting] = predictor
            return predictor

    def _few_rows(self, X: Any, predictor: Predictor) -> np.ndarray | None:
        """X as floats, if it is so few rows that checking them the long way would be most of the work."""
        schema = self._schema
        if type(X) is np.ndarray:
            if X.ndim == 2 and 0 < len(X) <= predictor.few_rows and X.shape[1] == schema.n_features:
                return X if X.dtype.char in "fd" and not schema.kinds else None
        elif type(X) is dict and schema.names and all(map(X.__contains__, schema.names)):
            return schema.encode_quickly([map(X.__getitem__, schema.names)])
        return None

    def _for_rows(
        self, X: Any, shape: tuple[int, ...], dtype: Any, fill: Callable[[Matrix, np.ndarray], None]
    ) -> np.ndarray:
        """A result of this shape for each row, which `fill` writes for one encoded chunk at a time."""
        source = source_of(X)
        result = np.empty((source.shape[0], *shape), dtype)
        for rows, matrix in self._schema.encode_chunks(source, type(self).__name__, self._n_threads()):
            fill(matrix, result[rows])
        return result

    def _n_threads(self) -> int:
        return thread_count(getattr(self, "n_jobs", None))

    def _has_samples(self) -> bool:
        """Whether some tree grew on a known sample of the rows, so that others are out of bag."""
        return False

    def _votes_hard(self) -> bool:
        return getattr(self, "voting", "soft") == "hard"

    def _encode(self, X: Any) -> Matrix:
        return self._schema.encode(X, type(self).__name__, self._n_threads())

    def _values(self, X: Any) -> np.ndarray:
        """The mean of the trees' values, as (rows, width)."""
        predictor = self._predictor()
        if (rows := self._few_rows(X, predictor)) is not None:
            return predictor.few_values(rows)
        return self._for_rows(
            X, (predictor.width,), np.float64, lambda matrix, out: predictor.fill_values(matrix, out, self._n_threads())
        )

    def _leaves(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches, as (rows, trees)."""
        predictor = self._predictor()
        return self._for_rows(
            X,
            (predictor.forest.n_trees,),
            np.int64,
            lambda matrix, out: predictor.fill_leaves(matrix, out, self._n_threads()),
        )

    @property
    def feature_importances_(self) -> np.ndarray:
        """The share of the decrease in impurity that each feature brings, on the training data."""
        return impurity_importances(self._fitted_forest(), self._n_threads())

    def __sklearn_is_fitted__(self) -> bool:
        return "_forest" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.multi_output = True
        return tags

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model to one file, for `quickwood.load`. An old file is replaced whole or not at all."""
        self._fitted_forest()
        model_file.save(self, path)

    def _check_loaded(self) -> None:
        """Raise ValueError if a kernel could follow a subclass's own fitted state out of bounds.

        It is called after loading or unpickling, when the forest, the schema and the samples have been checked.
        """

    def __getstate__(self) -> dict[str, Any]:
        if "_forest" in vars(self):
            self._fitted_forest()
        return pickles.state_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        pickles.restore(self, state)
