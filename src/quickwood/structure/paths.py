"""Lists the nodes that each row passes, by climbing from its leaves."""

from typing import Any

import numpy as np
from scipy import sparse

from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import routine
from quickwood.support.parallel import run_each

_PAIRS_PER_TASK = 1 << 14
_MOST_NARROW = 2**31 - 1  # what SciPy keeps 32-bit indices for


class _Climb(Struct):
    n_rows: int
    n_trees: int
    leaves: Span[np.int64]  # (rows, trees)
    ends: Span[np.int64]  # for each of those, where its path ends in the next two
    is_wide: int  # whether `indices` holds int64
    indices: Span[np.int32]
    marks: Span[np.int64]
    parents: Span[np.int64]


@routine
def _climb(job: _Climb) -> int:
    """One tree at a time, which keeps its parents in the cache."""
    parents, indices, marks, is_wide = job.parents, job.indices, job.marks, job.is_wide
    for tree in range(job.n_trees):
        for pair in range(tree, job.n_rows * job.n_trees, job.n_trees):
            node, place = job.leaves[pair], job.ends[pair]
            while node >= 0:
                place -= 1
                if is_wide:
                    view(indices, np.int64)[place] = node
                else:
                    indices[place] = node
                marks[place], node = 1, parents[node]
    return 0


def path_matrix(leaves: np.ndarray, parents: np.ndarray, depths: np.ndarray, n_threads: int) -> Any:
    """From leaves as (rows, trees), numbered like `parents`, a (rows, nodes) matrix with a 1 for each node passed."""
    (n_rows, n_trees), ends = leaves.shape, np.cumsum(depths[leaves] + 1).reshape(leaves.shape)
    size, step = int(ends[-1, -1]), max(1, _PAIRS_PER_TASK // n_trees)
    dtype = np.int64 if max(size, len(parents)) > _MOST_NARROW else np.int32
    indices, marks = np.empty(size, dtype), np.empty(size, np.int64)
    shared = {"is_wide": dtype == np.int64, "indices": indices.view(np.int32), "marks": marks, "parents": parents}

    def climb(task: int) -> None:
        rows = slice(task * step, (task + 1) * step)
        _climb(_Climb(n_rows=len(leaves[rows]), n_trees=n_trees, leaves=leaves[rows], ends=ends[rows], **shared))

    run_each(climb, -(-n_rows // step), n_threads)
    return sparse.csr_matrix((marks, indices, np.append(0, ends[:, -1]).astype(dtype)), (n_rows, len(parents)))
