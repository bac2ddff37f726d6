"""The isolation forest, with scikit-learn's interface."""

import dataclasses
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from quickwood.data.learning import chosen_features, learn_schema
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.data.targets import checked_weights, simplest_weights
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.fixed_trees import FixedTrees
from quickwood.estimators.parameters import check_parameters, check_size, resolve_max_features, seed_of
from quickwood.fitted.ids import without_ids
from quickwood.fitted.isolation import Isolation, isolation_of
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest, join
from quickwood.forest.bags import Bags
from quickwood.forest.small_samples import SmallSampling
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.rules.isolation import ISOLATION, WEIGHTED_ISOLATION
from quickwood.grow.unranked import Unranked
from quickwood.support.docstrings import documented
from quickwood.support.progress import progress_bar
from quickwood.support.warning import warn

_AUTO_SAMPLES, _AUTO_OFFSET = 256, -0.5


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class IsolationForest(OutlierMixin, FixedTrees, Ensemble):
    """Finds odd rows, as those that a few random cuts set apart from a small sample of the others.

    A leaf holds a path length: its depth, and what its rows would need beyond that. `shap_values` and
    `partial_dependence` speak of that length, so a feature that makes a row odd has a negative value.

    Parameters
    ----------
    n_estimators : int
        The number of trees.
    max_samples : "auto", int or float
        Rows for each tree: a count, or a share of the rows. "auto" is 256, or all if they are fewer.
    contamination : "auto" or float
        The share of the training rows that `predict` is to call odd, up to 0.5. "auto" calls a score below -0.5 odd.
    max_features : int or float
        Features that each tree may use: a count or a share. A date counts once for each of its five parts.
    bootstrap : bool
        Whether a tree can draw a row twice. With unequal weights it always can.

    Attributes
    ----------
    max_samples_ : int
        `max_samples` as a count.
    offset_ : float
        The score below which a row is odd.
    n_outputs_ : int
        Always 1.
    feature_importances_ : array of shape (features,)
        Each feature's share of the variance of the trees' path lengths.

    Examples
    --------
    {isolation forest}
    >>> model.predict([[5.0, 3.4, 1.5, 0.2], [50, 34, 15, 2]])
    array([ 1, -1])
    """

    max_samples: Any = "auto"
    contamination: Any = "auto"
    max_features: Any = 1.0
    bootstrap: bool = False

    # What other forests can be told, and this one has no use for.
    max_depth: ClassVar[None] = None  # type: ignore[misc]
    min_samples_split: ClassVar[int] = 2  # type: ignore[misc]
    min_samples_leaf: ClassVar[int] = 1  # type: ignore[misc]
    min_weight_fraction_leaf: ClassVar[float] = 0.0  # type: ignore[misc]
    max_leaf_nodes: ClassVar[None] = None  # type: ignore[misc]
    min_impurity_decrease: ClassVar[float] = 0.0  # type: ignore[misc]
    ccp_alpha: ClassVar[float] = 0.0  # type: ignore[misc]
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]
    feature_weights: ClassVar[None] = None  # type: ignore[misc]
    interaction_cst: ClassVar[None] = None  # type: ignore[misc]
    n_combined_features: ClassVar[int] = 1  # type: ignore[misc]
    replace: ClassVar[bool] = True  # type: ignore[misc]
    oob_score: ClassVar[bool] = False  # type: ignore[misc]

    criterion: ClassVar[str] = ISOLATION.name
    splitter: ClassVar[str] = "random"
    _criteria = (ISOLATION.name,)
    _parts: ClassVar = {"isolation": Isolation}
    __metadata_request__fit: ClassVar = {}

    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. Only a `contamination` makes it look at rows that no tree draws.

        Parameters
        ----------
        y : None
            Ignored.
        sample_weight : array of shape (rows,) or None
            How many rows each row stands for. It sets how often the row is drawn.

        Returns
        -------
        self
            If the fit fails or is interrupted, the estimator is unchanged.

        Examples
        --------
        {isolation forest}
        >>> print((model.set_params(contamination=0.1).fit(X).predict(X) < 0).sum())
        15
        """
        check_parameters(self)
        earlier, name, n_threads = self._earlier(), type(self).__name__, self._n_threads()
        if earlier:
            schema, matrix = earlier.schema.encode_known(X, name, n_threads)
        else:
            schema, matrix = learn_schema(X, self.categorical_features, n_threads)
        check_size(*matrix.shape, 1)
        n_rows, weights = matrix.shape[0], simplest_weights(checked_weights(sample_weight, matrix.shape[0]))[0]
        own = self._planned(n_rows, weights, earlier)
        rows, sampling = own.sampling(n_rows, weights)
        seed = earlier.seed if earlier and not isinstance(self.random_state, Integral) else seed_of(self.random_state)
        forest = self._grown(schema, matrix if rows is None else matrix.rows(rows), sampling, seed, earlier)
        chosen = chosen_features(schema.names, schema.n_features, self.categorical_features)
        bags = Bags(n_rows, ((forest.n_trees, None),))  # no tool is to take the other rows for out of bag
        fitted = Fitted(name, forest, without_ids(schema, forest, chosen), (), bags, seed, weights, **self._usage())
        if self.contamination != "auto":
            scores = own.scores(fitted.predictor.values(matrix, n_threads)[:, 0])
            weighing: Any = {} if weights is None else {"weights": weights, "method": "inverted_cdf"}
            own = dataclasses.replace(own, offset=float(np.quantile(scores, self.contamination, **weighing)))
        self._become(fitted.with_parts(own))
        return self

    def _planned(self, n_rows: int, weights: np.ndarray | None, earlier: Fitted | None) -> Isolation:
        given, n_present = self.max_samples, n_rows if weights is None else int(np.count_nonzero(weights))
        if isinstance(given, Integral) and int(given) > n_present:
            warn(f"max_samples ({given}) is greater than the total number of samples ({n_present}). It is lowered.")
        n_draws = _AUTO_SAMPLES if given == "auto" else given if isinstance(given, Integral) else given * n_present
        own = Isolation(max(1, min(int(n_draws), n_present)), bool(self.bootstrap), True, _AUTO_OFFSET)
        if earlier is None:
            return own
        if (known := isolation_of(earlier)).n_draws != own.n_draws:
            raise ValueError(
                f"warm_start needs samples of {known.n_draws} rows as before, not {own.n_draws}, because path lengths "
                "depend on that. Set max_samples, or fit afresh."
            )
        is_same = (earlier.n_rows, known.replace) == (n_rows, own.replace) and np.array_equal(earlier.weights, weights)  # type: ignore[arg-type]
        return dataclasses.replace(own, has_one_plan=known.has_one_plan and is_same)

    def _grown(self, schema: Schema, matrix: Matrix, sampling: SmallSampling, seed: int, earlier: Any) -> Forest:
        n_earlier, n_threads = earlier.forest.n_trees if earlier else 0, self._n_threads()
        if not len(seeds := tree_seeds(seed, self._checked_size(n_earlier))[n_earlier:]):
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
            return earlier.forest
        if (max_features := resolve_max_features(self.max_features, schema.n_columns)) > schema.n_columns:
            raise ValueError(f"max_features is {max_features}, but X has only {schema.n_columns}.")
        rule = ISOLATION if sampling.rates is None else WEIGHTED_ISOLATION
        settings = Settings(rule, max_features, max_depth=max(1, (sampling.n_draws - 1).bit_length()))
        problem = Problem(matrix, schema.n_levels, np.broadcast_to(0.0, (matrix.shape[0], 1)), (), None, sampling)
        with progress_bar(len(seeds), "tree", self.verbose) as advance:
            forest = grow_forest(Unranked(problem, settings, n_threads), seeds, n_threads, advance)
        return join([earlier.forest, forest], n_threads) if earlier else forest

    def _attributes_of(self, fitted: Fitted) -> dict[str, Any]:
        own = isolation_of(fitted)
        return super()._attributes_of(fitted) | {"max_samples_": own.n_draws, "offset_": own.offset}

    def _current(self) -> Fitted:
        """As in scikit-learn, `offset_` may be set after the fit."""
        fitted, offset = super()._current(), float(self.offset_)
        if (own := isolation_of(fitted)).offset != offset:
            fitted = fitted.with_parts(dataclasses.replace(own, offset=offset))
            self.__dict__.update(_fitted=fitted, _in_use=None)
        return fitted

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        fitted = self._current()
        if not (own := isolation_of(fitted)).has_one_plan:
            raise AttributeError("estimators_samples_ is unknown once a warm start has drawn from other rows.")
        rows, sampling = own.sampling(fitted.n_rows, fitted.weights)
        rows = np.arange(fitted.n_rows) if rows is None else rows
        return [rows.repeat(sampling.counts(seed)) for seed in fitted.forest.seeds.tolist()]

    @documented
    def score_samples(self, X: Any) -> np.ndarray:
        """Score each row, from -1 for the oddest up to 0. It is minus the score of Liu, Ting and Zhou's paper.

        Returns
        -------
        array of shape (rows,)
            -2 ** -(the row's mean path length over the usual one). A row's score does not depend on the others in X.

        Examples
        --------
        {isolation forest}
        >>> print(model.score_samples([[50, 34, 15, 2]]) < model.score_samples(X).mean())
        [ True]
        """
        return isolation_of(fitted := self._current()).scores(fitted.values(X)[:, 0])

    @documented
    def decision_function(self, X: Any) -> np.ndarray:
        """Give `score_samples` less `offset_`.

        Returns
        -------
        array of shape (rows,)
            Negative for odd rows.

        Examples
        --------
        {isolation forest}
        >>> print(model.decision_function([[50, 34, 15, 2]]) < 0)
        [ True]
        """
        own = isolation_of(fitted := self._current())
        return own.scores(fitted.values(X)[:, 0]) - own.offset

    @documented
    def predict(self, X: Any) -> np.ndarray:
        """Say which rows are odd.

        Returns
        -------
        array of shape (rows,)
            -1 for an odd row, and 1 for any other.

        Examples
        --------
        {isolation forest}
        >>> model.predict([[50, 34, 15, 2]])
        array([-1])
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
