"""Estimates of the memory that a fit needs. They use sizes alone, so one cluster always gets one answer."""

import math
from dataclasses import dataclass

from quickwood.data.matrix import Matrix

_PAUSE_SHARE = 0.8  # of its limit, at which a Dask worker stops taking tasks
_IDLE_BYTES = 450_000_000  # Python, the libraries, the compiler, and what Arrow's allocator keeps
_WORKSPACE_BYTES = 200  # for each row and output of a tree that is growing
_TREE_BYTES = 64  # the same, for a finished tree and its copy
_RANK_BYTES = 8  # for each cell: up to four bytes, by column and by row
_COPIES_OF_SAMPLE = 3  # a piece where it was cut, where it was sent, and joined with the others


def room_within(limit: int) -> int:
    return int(max(_PAUSE_SHARE * limit - _IDLE_BYTES, limit / 20))


def encoded_bytes(matrix: Matrix) -> int:
    """Of a matrix and its ranks."""
    cells = matrix.values.data if matrix.is_sparse else matrix.values
    indices = 3 * 4 * matrix.is_sparse  # of the values, and of both copies of the ranks
    return cells.size * (cells.itemsize + _RANK_BYTES + indices + 2 * (matrix.remainders is not None))


@dataclass(frozen=True)
class Footprint:
    """The sizes of a training set."""

    n_rows: int
    n_outputs: int
    raw_bytes: int  # as the user holds it
    encoded_bytes: int
    block_bytes: int = 0  # of the largest partition

    def whole(self, n_draws: int, n_threads: int) -> int:
        """What a worker needs to hold all the rows, and grow a tree on each thread."""
        each_tree = min(n_draws, self.n_rows) * self.n_outputs * (_WORKSPACE_BYTES + _TREE_BYTES) + 4 * self.n_rows
        return self.encoded_bytes + 24 * self.n_rows * self.n_outputs + n_threads * each_tree

    @property
    def _held_per_row(self) -> float:
        return _COPIES_OF_SAMPLE * self.raw_bytes / self.n_rows + _TREE_BYTES * self.n_outputs

    @property
    def _growing_per_row(self) -> float:
        return (self.raw_bytes + self.encoded_bytes) / self.n_rows + _WORKSPACE_BYTES * self.n_outputs

    def most_rows(self, room: int) -> int:
        """The largest sample on which a thread can grow one tree."""
        return int(room / (self._held_per_row + self._growing_per_row))

    def most_trees(self, room: int, n_draws: int) -> int:
        """For how many trees a thread can hold the samples, while it reads partitions or grows one."""
        n_rows = min(n_draws, self.n_rows)
        spare = room - max(n_rows * self._growing_per_row, 2 * self.block_bytes)
        return max(1, int(spare / (n_rows * self._held_per_row)))


def rounded_down(count: int) -> int:
    """To two significant digits."""
    unit = 10 ** max(0, int(math.log10(count)) - 1)
    return count // unit * unit
