"""Classical scaling of the proximities."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, eigsh

from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.proximity.drawing import draw_map
from quickwood.proximity.shared_leaves import leaves_of
from quickwood.support.docstrings import documented

_FEW_ROWS = 64  # up to here the whole matrix is decomposed
_ROUNDING = 1e-10


@documented
@dataclass(frozen=True, eq=False)
class Embedding:
    """What `embed` gives. `np.asarray` of it is its coordinates.

    Attributes
    ----------
    coordinates : array of shape (rows, axes)
        Where each row lies.
    explained : array of shape (axes,)
        Each axis's share of the rows' whole scatter.

    Examples
    --------
    {classifier}
    >>> from quickwood.proximity import embed
    >>> print(embed(model, X).explained.sum() > 0.5)
    True
    """

    coordinates: np.ndarray
    explained: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.coordinates, dtype, copy=copy)

    @documented
    def plot(self, y: Any = None, *, ax: Any = None) -> Any:
        """Draw the first two axes, and return the Figure.

        Parameters
        ----------
        y : array of shape (rows,) or None
            Labels or numbers that colour the dots.

        Examples
        --------
        {classifier}
        >>> from quickwood.proximity import embed
        >>> figure = embed(model, X).plot(y)
        """
        return draw_map(self.coordinates, self.explained, y, ax)


@documented
def embed(model: TreeModel, X: Any, n_components: int = 2) -> Embedding:
    """Place the rows so that their squared distances are as near as can be to 1 - proximity.

    The matrix is never built. With Z marking each row's leaves, it is Z Z' / trees, so multiplying by it
    takes time and memory linear in the rows, however large the leaves are.

    Parameters
    ----------
    n_components : int
        The number of axes.

    Returns
    -------
    Embedding
        With the axis that explains most first.

    Examples
    --------
    {classifier}
    >>> from quickwood.proximity import embed
    >>> embed(model, X).coordinates.shape
    (150, 2)
    """
    if not isinstance(n_components, Integral) or n_components < 1:
        raise ValueError(f"n_components must be an int of at least 1. Got {n_components!r}.")
    leaves = leaves_of(fitted_of(model), X)
    n_trees, n_rows = leaves.shape
    if n_components > n_rows:
        raise ValueError(f"n_components is {n_components}, but X has only {n_rows} row(s).")
    marks = _marks(leaves)

    def times_scatter(vectors: np.ndarray) -> np.ndarray:
        """The product with half of the doubly centred proximities."""
        product = marks.T @ (marks @ (vectors - vectors.mean(axis=0)))
        return (product - product.mean(axis=0)) / (2 * n_trees)

    variances, axes = _leading_axes(times_scatter, n_rows, int(n_components))
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(n_components)])
    scatter = (n_rows - np.square(marks.sum(axis=1)).sum() / (n_trees * n_rows)) / 2
    return Embedding(axes * np.sqrt(variances), variances / (scatter or 1.0))


def _marks(leaves: np.ndarray) -> Any:
    """Z', as (leaves, rows). Going leaf by leaf, a product reads the large array in order."""
    ones, rows = np.ones(leaves.shape[1]), np.arange(leaves.shape[1], dtype=np.int32)
    trees = [sparse.csr_array((ones, (own, rows))) for own in leaves]
    return sparse.vstack([tree[np.diff(tree.indptr) > 0] for tree in trees], format="csr")


def _leading_axes(multiply: Any, n_rows: int, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """The largest eigenvalues, in descending order, and their vectors."""
    if n_rows <= max(_FEW_ROWS, 2 * n_axes + 1):
        values, vectors = np.linalg.eigh(multiply(np.eye(n_rows)))
    else:
        # ARPACK fails if the matrix is zero, as it is for equal rows. Adding the identity moves no vector.
        lifted = LinearOperator((n_rows, n_rows), lambda vector: multiply(vector) + vector, dtype=np.float64)
        values, vectors = eigsh(
            lifted, n_axes, which="LA", v0=np.random.default_rng(0).normal(size=n_rows), tol=_ROUNDING
        )
        values -= 1
    order = np.argsort(-values, kind="stable")[:n_axes]
    return np.where(values[order] > _ROUNDING * max(1, values.max()), values[order], 0), vectors[:, order]
