"""The proximity matrix."""

from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.proximity.counting import BEST, LENGTHS
from quickwood.proximity.shared_leaves import Meetings, leaves_of
from quickwood.support.docstrings import documented
from quickwood.support.parallel import run_each
from quickwood.support.room import check_room

_SAMPLED_ROWS = 256
_SMALL_TOP_K = 128  # up to here, room for `top_k` entries in every row costs less than counting them first
_ENTRIES_PER_SORT = 1 << 20


@documented
def proximity(
    model: TreeModel, X: Any, Y: Any = None, top_k: int | None = None, *, oob: bool = False
) -> sparse.csr_matrix:
    """The share of the trees in which a row of X and a row of Y reach the same leaf.

    Parameters
    ----------
    Y : like X, or None
        Without it, X is compared with itself, and the diagonal is 1.
    top_k : int or None
        Keep only this many of the largest entries in each row, so that memory is linear in the rows.
        Without Y, one of them is the row itself. Other ties are broken in an arbitrary but repeatable way.
    oob : bool
        For each pair, use only the trees that were grown without both rows. X must be the training data.

    Returns
    -------
    CSR matrix of shape (rows of X, rows of Y)
        If it would not fit in the available memory, MemoryError is raised before it is built.

    Examples
    --------
    {classifier}
    >>> from quickwood.proximity import proximity
    >>> y[proximity(model, X[:1], X, top_k=3).indices]
    array([0, 0, 0])
    """
    if top_k is not None and (not isinstance(top_k, Integral) or isinstance(top_k, bool) or top_k < 1):
        raise ValueError(f"top_k must be None or an int of at least 1. Got {top_k!r}.")
    if oob and Y is not None:
        raise ValueError("oob=True compares the training rows with each other, so it takes no Y.")
    fitted = fitted_of(model)
    meetings = Meetings(leaves_of(fitted, X, oob), None if Y is None else leaves_of(fitted, Y), oob, fitted.n_threads)
    shape = (meetings.n_rows, meetings.index.n_columns)
    most = shape[1] if top_k is None else min(int(top_k), shape[1])
    starts = np.append(0, np.cumsum(_room_by_row(meetings, most, top_k), dtype=np.int64))
    _check_room(starts[-1], shape, top_k)
    columns, scores = np.zeros(starts[-1], np.int32), np.zeros(starts[-1])
    meetings.count([BEST] * (most < shape[1]), starts=starts, columns=columns, scores=scores)
    scores /= meetings.full_score
    matrix = sparse.csr_matrix((scores, columns, starts), shape)
    if most <= _SMALL_TOP_K:
        matrix.eliminate_zeros()
    _sort_rows(matrix, fitted.n_threads)
    return matrix


def _room_by_row(meetings: Meetings, most: int, top_k: int | None) -> np.ndarray:
    if most <= _SMALL_TOP_K:
        return np.full(meetings.n_rows, most)
    # Counting every row takes long just when the answer is too large, so a sample is asked first.
    sample = meetings.totals(LENGTHS, -(-meetings.n_rows // _SAMPLED_ROWS))
    _check_room(np.minimum(sample, most).mean() * meetings.n_rows, (meetings.n_rows, meetings.index.n_columns), top_k)
    return np.minimum(meetings.totals(LENGTHS), most)


def _check_room(n_entries: float, shape: tuple[int, int], top_k: int | None) -> None:
    entry_bytes = 12 if n_entries < 2**31 else 20  # SciPy then makes a 64-bit copy of the columns
    remedy = "Pass a smaller top_k." if top_k else "Pass top_k, such as top_k=20, to keep each row's nearest rows."
    check_room(n_entries * entry_bytes, f"The proximities of {shape[0]:,} by {shape[1]:,} rows", remedy)


def _sort_rows(matrix: sparse.csr_matrix, n_threads: int) -> None:
    """`sort_indices` in pieces, which can share the cores and be interrupted."""
    starts = matrix.indptr
    edges = np.unique(np.append(np.searchsorted(starts, range(0, matrix.nnz, _ENTRIES_PER_SORT)), matrix.shape[0]))

    def sort(piece: int) -> None:
        rows = matrix[edges[piece] : edges[piece + 1]].sorted_indices()
        entries = slice(starts[edges[piece]], starts[edges[piece + 1]])
        matrix.indices[entries], matrix.data[entries] = rows.indices, rows.data

    run_each(sort, len(edges) - 1, n_threads)
    matrix.has_canonical_format = True
