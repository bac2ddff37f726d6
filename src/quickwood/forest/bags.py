"""Which rows each tree drew. They are drawn again from the trees' seeds, and never stored."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quickwood.forest.sampling import Sampler, Sampling, draw_rows
from quickwood.native.lanes import LANES, lane_numbers, mask_bits
from quickwood.native.memory import Slot, Span, Struct, call, view
from quickwood.native.moves import load
from quickwood.native.routines import routine
from quickwood.support.parallel import Tasks, run_workers

SPARE_BYTES = 4  # after a tree's bits, which are read as whole words
_DRAWS_PER_TASK, _DRAWS_AT_ONCE = 1 << 17, 1 << 27


class _Redraw(Struct):
    sampler: Sampler
    draw_rows: Slot[Sampler]
    n_trees: int
    seeds: Span[np.int64]
    in_bag: Span[np.uint8]
    stride: int


@routine
def _redraw(job: _Redraw) -> int:
    sampler = job.sampler
    for tree in range(job.n_trees):
        sampler.seed = job.seeds[tree]
        call(job.draw_rows, sampler)
        bits = view(job.in_bag + tree * job.stride, np.uint16)
        for at in range(0, sampler.n_rows, LANES):
            bits[at >> 4] = mask_bits((load(sampler.counts, at) > 0) & (lane_numbers() < sampler.n_rows - at))
    return 0


@dataclass(frozen=True)
class Bags:
    """How the trees of a forest drew their rows: runs of (number of trees, sampling), in order.

    There is a run for each warm start. A sampling of None means that every tree took every row.
    """

    n_rows: int  # of the latest fit
    runs: tuple[tuple[int, Sampling | None], ...]

    def between(self, start: int, stop: int) -> Iterator[tuple[int, int, Sampling | None]]:
        """The runs that overlap these trees, as (first tree, end, sampling)."""
        first = 0
        for n_trees, sampling in self.runs:
            if max(first, start) < min(first + n_trees, stop):
                yield max(first, start), min(first + n_trees, stop), sampling
            first += n_trees

    def of_trees(self, start: int, stop: int) -> "Bags":
        return Bags(self.n_rows, tuple((end - first, sampling) for first, end, sampling in self.between(start, stop)))

    def of_rows(self, rows: np.ndarray, seeds: np.ndarray, n_threads: int) -> "Bags":
        """For a table of a few of the rows. It is drawn once, and serves only for `in_bag`."""
        parts, step = [], max(1, _DRAWS_AT_ONCE // self.n_rows)
        for start in range(0, len(seeds), step):
            bits = self.in_bag(seeds, start, min(start + step, len(seeds)), n_threads)
            parts.append(np.packbits(bits[:, rows >> 3] >> (rows & 7).astype(np.uint8) & 1, axis=1, bitorder="little"))
        return _Drawn(len(rows), (), np.ascontiguousarray(np.pad(np.vstack(parts), ((0, 0), (0, 1 + SPARE_BYTES)))))

    def in_bag(self, seeds: np.ndarray, start: int, stop: int, n_threads: int) -> np.ndarray:
        """A row of bits for each of these trees, the lowest bit first: 1 where the tree drew the row."""
        bits = np.zeros((stop - start, -(-self.n_rows // LANES) * 2 + SPARE_BYTES), np.uint8)
        for first, end, sampling in self.between(start, stop):
            if sampling is None:
                bits[first - start : end - start] = 255
            elif sampling.n_rows == self.n_rows:
                _fill_bits(sampling, seeds[first:end], bits[first - start : end - start], n_threads)
            else:
                raise ValueError(
                    "Out-of-bag results need one training set, but warm_start has grown trees on "
                    f"{sampling.n_rows} rows and on {self.n_rows}. Set oob_score=False, or fit afresh."
                )
        return bits


@dataclass(frozen=True)
class _Drawn(Bags):
    bits: np.ndarray

    def in_bag(self, seeds: np.ndarray, start: int, stop: int, n_threads: int) -> np.ndarray:
        return self.bits[start:stop]


def _fill_bits(sampling: Sampling, seeds: np.ndarray, bits: np.ndarray, n_threads: int) -> None:
    step, draw = max(1, _DRAWS_PER_TASK // max(sampling.n_rows, sampling.n_draws)), draw_rows.address(sampling.variant)

    def worker(tasks: Tasks) -> None:
        job = _Redraw(sampler=sampling.sampler(), draw_rows=draw, stride=bits.shape[1])
        for task in tasks:
            own = slice(task * step, (task + 1) * step)
            job.fill(seeds=seeds[own], n_trees=len(seeds[own]), in_bag=bits[own])
            _redraw(job)

    run_workers(worker, -(-len(seeds) // step), n_threads)
