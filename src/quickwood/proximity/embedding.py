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

_FEW_ROWS = 64  # up to here the whole matrix is decomposed
_ROUNDING = 1e-10


@dataclass(frozen=True, eq=False)
class Embedding:
    """`coordinates` is (rows, axes), and `explained` each axis's share of the rows' whole scatter."""

    coordinates: np.ndarray
    explained: np.ndarray

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.coordinates, dtype, copy=copy)

    def plot(self, y: Any = None, *, ax: Any = None) -> Any:
        """Draw the first two axes, coloured by `y` (labels or numbers), and return the Figure."""
        return draw_map(self.coordinates, self.explained, y, ax)


def embed(model: TreeModel, X: Any, n_components: int = 2) -> Embedding:
    """Place the rows so that their squared distances are as near as can be to 1 - proximity.

    The matrix is never built. With Z marking each row's leaves, it is Z Z' / trees, so multiplying by it
    takes time and memory linear in the rows, however large the leaves are.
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
