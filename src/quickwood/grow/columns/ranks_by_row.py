"""A second copy of the ranks, row by row."""

import numpy as np

from quickwood.grow.columns.ranks import MOST_BLOCK_CELLS, ROW_TILE, WORD, Ranks
from quickwood.native.lanes import smaller
from quickwood.native.memory import Struct, view
from quickwood.native.routines import routine
from quickwood.support.parallel import run_each

_CACHED_BYTES = 1 << 20


class _RowCopy(Struct):
    ranks: Ranks
    start: int
    stop: int


@routine
def _copy_by_rows(job: _RowCopy) -> int:
    ranks, row_width = job.ranks, job.ranks.row_width
    for tile in range(job.start, job.stop, ROW_TILE):
        for column in range(ranks.n_columns):
            width = ranks.widths[column]
            source, target = ranks.by_column + ranks.column_starts[column], ranks.by_row + ranks.row_offsets[column]
            for row in range(tile, smaller(tile + ROW_TILE, job.stop)):
                view(target + row * row_width, np.int32)[0] = view(source + row * width, np.int32)[0]
    return 0


def outgrows_cache(ranks: Ranks) -> bool:
    """Then a small node gains by finding all of a row's ranks in a line or two."""
    return bool(ranks.held["used"][0] > _CACHED_BYTES and ranks.n_rows >= 1024 and ranks.n_columns > 4)


def add_copy_by_rows(ranks: Ranks, n_threads: int) -> None:
    n, widths = ranks.n_rows, ranks.held["widths"]
    ends = np.cumsum(widths, dtype=np.int64)
    row_width = int(ends[-1]) + WORD - 1
    if n * row_width >= 1 << 32:  # a row's offset must fit 32 bits
        return
    ranks.fill(by_row=np.empty(n * row_width, np.uint8), row_width=row_width, row_offsets=ends - widths)
    step = max(ROW_TILE, MOST_BLOCK_CELLS // ranks.n_columns)

    def copy(task: int) -> None:
        _copy_by_rows(_RowCopy(ranks=ranks, start=task * step, stop=min(n, (task + 1) * step)))

    _copy_by_rows.address()
    run_each(copy, -(-n // step), n_threads)
