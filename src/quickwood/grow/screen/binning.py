"""Each row's bins for the histograms of large nodes, side by side."""

import numpy as np

from quickwood.grow.columns.ranks import MOST_BLOCK_CELLS, Ranks
from quickwood.grow.screen.state import N_BINS
from quickwood.native.lanes import smaller
from quickwood.native.memory import Span, Struct, view
from quickwood.native.routines import routine
from quickwood.support.parallel import run_each

_TILE = 256


class _Binning(Struct):
    ranks: Ranks
    shifts: Span[np.int32]
    bins: Span[np.uint8]
    start: int
    stop: int


@routine
def _bin_rows(job: _Binning) -> int:
    ranks, n_columns = job.ranks, job.ranks.n_columns
    for tile in range(job.start, job.stop, _TILE):
        for column in range(n_columns):
            width, shift, bins = ranks.widths[column], job.shifts[column], job.bins + column
            source, mask = ranks.by_column + ranks.column_starts[column], (1 << 8 * width) - 1
            for row in range(tile, smaller(tile + _TILE, job.stop)):
                bins[row * n_columns] = ((view(source + row * width, np.int32)[0] & mask) + (1 << shift) - 1) >> shift
    return 0


def bin_rows(ranks: Ranks, n_levels: np.ndarray, n_threads: int) -> tuple[np.ndarray, np.ndarray]:
    """The bins, and each column's shift. Ties heap up at the lowest rank, so it has a bin of its own."""
    highest, n_rows = ranks.held["highest_ranks"], ranks.n_rows
    shifts = np.frexp(np.maximum(highest - 1, 0) // (N_BINS - 1))[1].astype(np.int32)
    bins, step = np.empty((n_rows, ranks.n_columns), np.uint8), max(_TILE, MOST_BLOCK_CELLS // ranks.n_columns)

    def fill(task: int) -> None:
        _bin_rows(
            _Binning(ranks=ranks, shifts=shifts, bins=bins, start=task * step, stop=min(n_rows, (task + 1) * step))
        )

    _bin_rows.address()
    run_each(fill, -(-n_rows // step), n_threads)
    return bins, np.where(((n_levels > 0) & (highest > 1)) | (ranks.held["missing_ranks"] >= 0), np.int32(-1), shifts)
