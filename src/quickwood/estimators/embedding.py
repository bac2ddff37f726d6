"""`RandomTreesEmbedding`: rows as the leaves that they reach in trees of random cuts."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.base import TransformerMixin
from sklearn.utils.validation import _check_feature_names_in

from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.training import Training
from quickwood.estimators.trees import DecisionTreeRegressor
from quickwood.fitted.fingerprint import hash_rows
from quickwood.fitted.model import Fitted
from quickwood.structure import Structure
from quickwood.support.docstrings import documented


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class RandomTreesEmbedding(TransformerMixin, Ensemble):
    """Cuts the rows at random, and codes each row by its leaves, so that a linear model can learn what is not linear.

    Parameters
    ----------
    sparse_output : bool
        Whether `transform` gives a sparse matrix.

    Examples
    --------
    {iris}
    >>> from quickwood import RandomTreesEmbedding
    >>> RandomTreesEmbedding(4, max_depth=1).fit_transform(X).shape
    (150, 8)
    """

    max_depth: int | None = 5
    sparse_output: bool = True

    # What other forests take as parameters is fixed here.
    criterion: ClassVar[str] = "squared_error"
    max_features: ClassVar[int] = 1
    splitter: ClassVar[str] = "random"
    bootstrap: ClassVar[bool] = False  # type: ignore[misc]
    replace: ClassVar[bool] = True  # type: ignore[misc]
    max_samples: ClassVar[None] = None  # type: ignore[misc]
    oob_score: ClassVar[bool] = False  # type: ignore[misc]
    monotonic_cst: ClassVar[None] = None  # type: ignore[misc]
    _criteria = ("squared_error",)
    _tree_class = DecisionTreeRegressor

    @documented
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees.

        Parameters
        ----------
        y : None
            Ignored.

        Examples
        --------
        {iris}
        >>> from quickwood import RandomTreesEmbedding
        >>> len(RandomTreesEmbedding(10).fit(X))
        10
        """
        return super().fit(X, None, sample_weight)

    def _training_of(
        self, schema: Schema, matrix: Matrix, y: Any, sample_weight: Any, earlier: Fitted | None
    ) -> Training:
        """With one random cut to choose from, targets only keep a node of different rows from counting as pure."""
        hashes = hash_rows(matrix, np.ones(schema.n_columns, bool), self._n_threads())
        return super()._training_of(schema, matrix, hashes % 2**53 / 2**53, sample_weight, earlier)

    def _encode_targets(self, table: np.ndarray, weights: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        return table, (), weights

    @documented
    def transform(self, X: Any) -> Any:
        """Give a column for each leaf of each tree, with 1 where the row reaches it.

        Returns
        -------
        sparse matrix or array of shape (rows, leaves)
            Each row has a 1 for each tree.

        Examples
        --------
        {iris}
        >>> from quickwood import RandomTreesEmbedding
        >>> print(RandomTreesEmbedding(10).fit(X).transform(X[:1]).sum())
        10.0
        """
        forest = (fitted := self._current()).forest
        counted = np.cumsum(Structure(forest).is_leaf, dtype=np.int32)
        columns = (counted - 1)[fitted.leaves(X) + forest.node_starts[:-1]]
        kind = sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix
        starts = np.arange(0, columns.size + 1, forest.n_trees)
        coded = kind((np.ones(columns.size), columns.ravel(), starts), (len(columns), counted[-1]))
        return coded if self.sparse_output else coded.toarray()

    @documented
    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name each column by its tree and its leaf's number in that tree.

        Parameters
        ----------
        input_features : list of str or None
            Only checked against the names at the fit.

        Examples
        --------
        {iris}
        >>> from quickwood import RandomTreesEmbedding
        >>> RandomTreesEmbedding(1, max_depth=1).fit(X).get_feature_names_out().tolist()
        ['randomtreesembedding_0_1', 'randomtreesembedding_0_2']
        """
        structure = Structure(self._current().forest)
        _check_feature_names_in(self, input_features, generate_names=False)
        trees, nodes = structure.trees[structure.is_leaf], np.flatnonzero(structure.is_leaf)
        pairs = zip(trees, nodes - structure.forest.node_starts[trees], strict=True)
        return np.array([f"randomtreesembedding_{tree}_{node}" for tree, node in pairs], object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags
