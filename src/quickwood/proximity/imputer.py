"""Fills missing cells, with a forest for each column."""

import dataclasses
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from quickwood.data.learning import learn_schema
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.data.sources import Source, source_of
from quickwood.estimators.parameters import (
    InvalidParameterError,
    check_parameters,
    check_size,
    resolve_max_features,
    seed_of,
)
from quickwood.forest import Forest
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.rules.squares import GINI, SQUARED_ERROR
from quickwood.predict.predictor import Predictor
from quickwood.proximity.filled_tables import cell_of, filled, numbers_like, times_after
from quickwood.support.docstrings import documented
from quickwood.support.parallel import thread_count
from quickwood.support.progress import progress_bar
from quickwood.support.room import check_room
from quickwood.support.warning import warn

MOST_LEVELS = 128  # a leaf holds a share for each, so an id column would make a forest quadratic in the rows
_LEAF_BYTES = 36
_LARGEST = 1e300  # beyond this a sum over the trees may overflow
_TIME_UNITS = (86_400e6, 1e6, 1e3, 1.0)  # in microseconds


@dataclass(frozen=True)
class _Column:
    """What is known of one column. Values are encoded, and cells are as the user's table held them."""

    feature: int
    inputs: np.ndarray  # the features that predict it
    start: float  # the median, or the most frequent level
    is_category: bool
    values: np.ndarray  # the levels that may be filled in, or else one value
    cells: list[Any]  # the same, as cells
    time_unit: float  # for dates and durations, the coarsest of `_TIME_UNITS` that their values need
    forest: Forest | None = None

    def can_learn_from(self, column: np.ndarray) -> np.ndarray:
        return np.isin(column, self.values) if self.is_category else np.abs(column) <= _LARGEST

    def predict_into(self, table: np.ndarray, rows: np.ndarray, n_threads: int) -> None:
        if self.forest is None or not len(rows):
            return

        def reduce(means: np.ndarray) -> np.ndarray:
            return self.values[means.argmax(axis=1)] if self.is_category else means[:, 0]

        guesses = np.empty(len(rows))
        Predictor(self.forest).fill_reduced(Matrix(table[np.ix_(rows, self.inputs)]), guesses, reduce, n_threads)
        table[rows, self.feature] = guesses


@documented
@dataclass(repr=False, eq=False)
class ForestImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Predicts each missing cell from the rest of its row: missForest, with extremely randomised trees.

    Missing cells start as the column's median or most frequent level. In each of `max_iter` rounds, every
    incomplete column is then learnt from the others, and its missing cells are predicted again. The last
    round's forests, and one for each complete column, are kept to fill any rows in the same way.

    Parameters
    ----------
    n_estimators : int
        Trees for each column.
    max_iter : int
        Rounds. All of them are run.
    max_features : int, float, "sqrt", "log2" or None
        How many of the other columns each node tries, as in the forests.
    min_samples_leaf : int
        The fewest rows in a leaf. Raise it for a smaller and quicker imputer.

    Attributes
    ----------
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : array of str
        Their names, if X had names.
    n_iter_ : int
        The number of rounds.

    Examples
    --------
    {diabetes}
    >>> from quickwood.proximity import ForestImputer
    >>> X[0, 2] = float("nan")
    >>> print(abs(ForestImputer(10, random_state=0).fit_transform(X)[0, 2]) < 0.2)
    True
    """

    n_estimators: int = 100
    _: KW_ONLY
    max_iter: int = 4
    max_features: Any = 0.6
    min_samples_leaf: int = 1
    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Any = None
    verbose: int = 0

    _criteria: ClassVar[tuple[str, ...]] = ()
    _is_forest: ClassVar[bool] = True

    @documented
    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column from the others. X may not be sparse.

        Parameters
        ----------
        y : None
            Ignored.

        Examples
        --------
        {diabetes}
        >>> from quickwood.proximity import ForestImputer
        >>> ForestImputer(10).fit(X).n_features_in_
        10
        """
        self._check_parameters()
        source = _dense_source(X)
        check_size(*source.shape, 1)
        schema, matrix = learn_schema(X, self.categorical_features, with_calendars=False)
        table = np.array(matrix.values, np.float64)
        missing, known = np.isnan(table), np.flatnonzero((np.abs(table) <= _LARGEST).any(axis=0))
        if unknown := [schema.name_of(at) for at in np.setdiff1d(range(schema.n_features), known).tolist()]:
            warn(f"Columns {unknown} have no values to learn from, so they are not filled.")
        n_leaves = self.n_estimators * np.count_nonzero(~missing) / (2 * self.min_samples_leaf)
        check_room(n_leaves * _LEAF_BYTES, "The forests", "Fit on a sample, or raise min_samples_leaf.")
        order = known[np.argsort(missing.sum(axis=0)[known], kind="stable")]
        columns = [_describe(source, schema, table[:, at], at, known[known != at]) for at in order.tolist()]
        learnt = {"_columns": self._learn(columns, table, missing, schema.n_levels), "_schema": schema}
        kept = {name: value for name, value in vars(self).items() if not name.endswith("_")}
        self.__dict__ = kept | learnt | schema.attributes() | {"n_iter_": self.max_iter}  # in one step
        return self

    @documented
    def transform(self, X: Any) -> Any:
        """Fill the missing cells of any rows.

        Returns
        -------
        array, data frame or list of dicts
            A copy of X's fitted columns, in the same kind of container. Observed cells and types are kept.

        Examples
        --------
        >>> from quickwood.proximity import ForestImputer
        >>> imputer = ForestImputer(10).fit([[1.0, 10.0], [2.0, 20.0]] * 3)
        >>> imputer.transform([[2.0, float("nan")]])
        array([[ 2., 20.]])
        """
        check_is_fitted(self)
        state = vars(self)  # a refit leaves this dict as it is
        source, schema, name = _dense_source(X), state["_schema"], type(self).__name__
        table = np.array(schema.encode(X, name).values, np.float64)
        gaps = [(column, np.flatnonzero(np.isnan(table[:, column.feature]))) for column in state["_columns"]]
        gaps = [(column, rows) for column, rows in gaps if len(rows)]
        for column, rows in gaps:
            table[rows, column.feature] = column.start
        for column, rows in gaps * state["n_iter_"]:
            column.predict_into(table, rows, thread_count(self.n_jobs))
        fills = {column.feature: (rows, _cells(schema, column, table[rows, column.feature])) for column, rows in gaps}
        return filled(source, schema.places(source, name), fills)

    def _check_parameters(self) -> None:
        for name in ("n_estimators", "max_iter", "min_samples_leaf"):
            if not isinstance(value := getattr(self, name), int | np.integer) or value < 1:
                raise InvalidParameterError(
                    f"The {name!r} parameter of ForestImputer must be an int of at least 1. Got {value!r}."
                )
        check_parameters(self)

    def _learn(
        self, columns: list[_Column], table: np.ndarray, missing: np.ndarray, n_levels: np.ndarray
    ) -> list[_Column]:
        """The columns with their forests. `table` is filled in place."""
        for column in columns:
            table[missing[:, column.feature], column.feature] = column.start
        incomplete = [column for column in columns if missing[:, column.feature].any()]
        complete = [column for column in columns if not missing[:, column.feature].any()]
        # A lone incomplete column has the same inputs in every round.
        steps = incomplete * (self.max_iter if len(incomplete) > 1 else 1) + complete
        learnt = {}
        with progress_bar(len(steps), "forest", self.verbose) as advance:
            for column, seed in zip(steps, tree_seeds(seed_of(self.random_state), len(steps)).tolist(), strict=True):
                gaps = missing[:, column.feature]
                rows = np.flatnonzero(~gaps & column.can_learn_from(table[:, column.feature]))
                forest = self._grow(column, table, rows, n_levels, seed) if len(column.inputs) else None
                learnt[column.feature] = dataclasses.replace(column, forest=forest)
                learnt[column.feature].predict_into(table, np.flatnonzero(gaps), thread_count(self.n_jobs))
                advance(1)
        return [learnt[column.feature] for column in columns]

    def _grow(self, column: _Column, table: np.ndarray, rows: np.ndarray, n_levels: np.ndarray, seed: int) -> Forest:
        targets = table[rows, column.feature, None]
        problem = Problem(
            matrix=Matrix(table[np.ix_(rows, column.inputs)]),
            n_levels=n_levels[column.inputs],
            targets=np.searchsorted(column.values, targets) if column.is_category else targets,
            n_classes=(len(column.values),) if column.is_category else (),
        )
        settings = Settings(
            rule=GINI if column.is_category else SQUARED_ERROR,
            max_features=min(resolve_max_features(self.max_features, len(column.inputs)), len(column.inputs)),
            min_samples_split=2 if column.is_category else 3,
            min_samples_leaf=int(self.min_samples_leaf),
            random_cuts=True,
        )
        n_threads = thread_count(self.n_jobs)
        return grow_forest(Prepared(problem, settings, n_threads), tree_seeds(seed, self.n_estimators), n_threads)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.transformer_tags.preserves_dtype = True, ["float64", "float32"]
        return tags


def _dense_source(X: Any) -> Source:
    if sparse.issparse(X):
        raise TypeError("ForestImputer does not take sparse data. Pass X.toarray().")
    return source_of(X)


def _cells(schema: Schema, column: _Column, values: np.ndarray) -> list[Any]:
    if column.is_category:
        return [column.cells[at] for at in np.searchsorted(column.values, values)]
    if column.feature not in schema.kinds:
        return numbers_like(column.cells[0], values)
    steps = _microseconds(schema, column.feature, values - column.values[0])
    return times_after(column.cells[0], np.rint(steps / column.time_unit) * column.time_unit)


def _microseconds(schema: Schema, feature: int, values: np.ndarray) -> np.ndarray:
    return values / 1000 if feature in schema.in_nanoseconds else values


def _describe(source: Source, schema: Schema, column: np.ndarray, feature: int, inputs: np.ndarray) -> _Column:
    rows = np.flatnonzero(np.abs(column) <= _LARGEST)
    values, is_category, time_unit = column[rows], feature in schema.levels, 1.0
    if is_category:
        levels, firsts, counts = np.unique(values, return_index=True, return_counts=True)
        frequent = np.argsort(-counts, kind="stable")[:MOST_LEVELS]
        start, examples = levels[frequent[0]], rows[firsts[np.sort(frequent)]]
    else:  # a fraction, if there is one, since a column of objects may mix them with ints
        start, examples = np.median(values), rows[[np.argmax(values % 1 != 0)]]
        if feature in schema.kinds:
            steps = np.rint(_microseconds(schema, feature, values - values[0]))
            time_unit = next(unit for unit in _TIME_UNITS if not (steps % unit).any())
    cells = [cell_of(source, row, feature) for row in examples.tolist()]
    return _Column(feature, inputs, start, is_category, column[examples], cells, time_unit)
