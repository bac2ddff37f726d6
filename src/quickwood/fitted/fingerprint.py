"""Recognises training rows in any order, from a few kilobytes however many they were.

Each row, with its target, has a hash. The fingerprint keeps the least hashes that occur once, which is a random
sample that the same rows fall into again. New rows can equal training rows by chance. Good and Turing's estimate
says how often: relative to a training row, a new one hits the sample 2 * (hashes seen twice) / (seen once) as often.
"""

from dataclasses import dataclass

import numpy as np

from quickwood.data.matrix import Cells, Matrix, read_dense
from quickwood.data.schema import Schema
from quickwood.native.lanes import select, smaller
from quickwood.native.memory import Span, Struct
from quickwood.native.primitives import bits_of, random_bits
from quickwood.native.routines import kernel, routine
from quickwood.support.parallel import run_each

_SAMPLE_SIZE = 1024
_MOST_COLUMNS = 128  # of dense data. More would tell no more rows apart, and slow the fit of a wide table.
_TILE, _CELLS_PER_TASK = 64, 1 << 20
_SIGMAS = 4


class _Hashing(Struct):
    cells: Cells
    salt: int
    used: Span[np.uint8]  # for each column
    first: int
    end: int
    hashes: Span[np.int64]


@kernel
def _hash_cell(value: float, column: int) -> int:
    """At the precision of a float32, so that a trip through a text file changes nothing. A zero adds nothing."""
    bits = select(value == value, (bits_of(value) + (1 << 28)) >> 29, 1)
    return select(value == 0, 0, random_bits(bits << 29, column))


@routine
def _add_hashes(job: _Hashing) -> int:
    cells, hashes = job.cells, job.hashes
    for row in range(job.first, job.end if cells.is_sparse else 0):
        for at in range(cells.row_starts[row], cells.row_starts[row + 1]):
            hashes[row] += job.used[cells.columns[at]] * _hash_cell(read_dense(cells, 0, at), cells.columns[at])
    for tile in range(job.first, 0 if cells.is_sparse else job.end, _TILE):
        for column in range(cells.n_columns):
            for row in range(tile, smaller(tile + _TILE, job.end) if job.used[column] else 0):
                hashes[row] += _hash_cell(read_dense(cells, row, column), job.salt + column)
    return 0


def hash_rows(matrix: Matrix, used: np.ndarray, n_threads: int, salt: int = 0) -> np.ndarray:
    """An int64 for each row, from the columns that the mask `used` marks."""
    n_rows, cells = matrix.shape[0], matrix.cells()
    hashes, step = np.zeros(n_rows, np.int64), max(_TILE, _CELLS_PER_TASK // matrix.shape[1])
    shared = {"cells": cells, "salt": salt, "used": used.view(np.uint8), "hashes": hashes}

    def add(task: int) -> None:
        _add_hashes(_Hashing(first=task * step, end=min(n_rows, (task + 1) * step), **shared))

    run_each(add, -(-n_rows // step), n_threads)
    return hashes


def columns_to_hash(schema: Schema, is_sparse: bool) -> np.ndarray:
    """Ids are left out, since a model cannot give them their codes again."""
    used = np.zeros(schema.n_columns, bool)
    used[: schema.n_features : 1 if is_sparse else -(-schema.n_features // _MOST_COLUMNS)] = True
    used[list(schema.ids)] = False
    return used


def hash_targets(targets: np.ndarray) -> np.ndarray:
    """What (rows, outputs) of numbers or class numbers add to the rows' hashes."""
    return hash_rows(Matrix.from_numbers(targets), np.ones(targets.shape[1], bool), 1, salt=-targets.shape[1])


@dataclass(frozen=True, eq=False)
class Fingerprint:
    used: np.ndarray  # bool, for each column
    n_rows: int
    total: int  # of all the hashes
    sample: np.ndarray  # int64, sorted
    chance_share: float  # how often a new row hits the sample, if a training row does so once

    @classmethod
    def of(cls, hashes: np.ndarray, used: np.ndarray) -> "Fingerprint":
        hashes = np.sort(hashes)
        starts = np.ones(len(hashes) + 2, bool)  # of runs of equal hashes
        np.not_equal(hashes[1:], hashes[:-1], out=starts[1:-2])
        once, twice = hashes[starts[:-2] & starts[1:-1]], (starts[:-2] > starts[1:-1]) & starts[2:]
        share = 2 * np.count_nonzero(twice) / max(1, len(once))
        return cls(used, len(hashes), int(hashes.sum()), once[:_SAMPLE_SIZE].copy(), float(share))

    def check(self, n_features: int) -> None:
        fits = self.used.dtype == bool and self.used.shape == (n_features,) and self.used.flags.c_contiguous
        if not (fits and self.sample.ndim == 1 and self.n_rows > 0 and self.chance_share >= 0):
            raise ValueError("The fingerprint of the training rows does not match the schema.")

    def share_seen(self, matrix: Matrix, targets: np.ndarray, n_threads: int) -> float:
        """About what share of these rows are training rows. 0 if chance could explain the matches."""
        hashes = hash_rows(matrix, self.used, n_threads) + hash_targets(targets)
        if len(hashes) == self.n_rows and hashes.sum() == self.total:
            return 1.0
        if not len(self.sample) or self.chance_share >= 1:
            return 0.0
        hits = np.count_nonzero(np.isin(hashes[hashes <= self.sample[-1]], self.sample))
        if_all = len(hashes) * len(self.sample) / self.n_rows
        by_chance = if_all * self.chance_share
        # The estimate of the chance has an error too, from the number of hashes seen twice.
        variance = by_chance * (1 + 2 * if_all / len(self.sample)) + 1 / _SIGMAS
        return min(1.0, (hits - by_chance) / (if_all - by_chance)) * (hits - by_chance > _SIGMAS * variance**0.5)
