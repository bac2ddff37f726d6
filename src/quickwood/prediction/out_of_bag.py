"""Predictions for training rows, each from the trees that were grown without it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quickwood.engine.sampling import Sampler, Sampling, draw_rows
from quickwood.forest import Forest
from quickwood.matrix import Matrix
from quickwood.native.lanes import LANES, lane_numbers, mask_bits
from quickwood.native.memory import Span, Struct, call, view
from quickwood.native.moves import load
from quickwood.native.routines import routine
from quickwood.parallel import Tasks, run_workers
from quickwood.prediction.predictor import Predictor
from quickwood.prediction.spread import Moments, units_of
from quickwood.prediction.state import SPARE_BYTES

_DRAWS_PER_TASK = 1 << 17
_MOST_BAG_BYTES = 1 << 26


class _Redraw(Struct):
    sampler: Sampler
    draw: int
    n_trees: int
    seeds: Span[np.int64]
    in_bag: Span[np.uint8]
    stride: int


@routine
def _redraw(job: _Redraw) -> int:
    sampler = job.sampler
    for tree in range(job.n_trees):
        sampler.seed = job.seeds[tree]
        call(job.draw, sampler)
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


def _fill_bits(sampling: Sampling, seeds: np.ndarray, bits: np.ndarray, n_threads: int) -> None:
    step, draw = max(1, _DRAWS_PER_TASK // max(sampling.n_rows, sampling.n_draws)), draw_rows.address(sampling.variant)

    def worker(tasks: Tasks) -> None:
        job = _Redraw(sampler=sampling.sampler(), draw=draw, stride=bits.shape[1])
        for task in tasks:
            own = slice(task * step, (task + 1) * step)
            job.fill(seeds=seeds[own], n_trees=len(seeds[own]), in_bag=bits[own])
            _redraw(job)

    run_workers(worker, -(-len(seeds) // step), n_threads)


class OutOfBag:
    """Running sums, to which trees are added in order."""

    def __init__(self, matrix: Matrix, width: int) -> None:
        self.matrix, self.n_trees = matrix, 0
        self.sums, self.n_votes = np.zeros((matrix.shape[0], width)), np.zeros(matrix.shape[0], np.int32)
        self.moments: Moments | None = None  # in regression, once a tree has been added

    def add_up_to(self, stop: int, forest: Forest, bags: Bags, hard_votes: bool, n_threads: int) -> None:
        """Add the trees of `forest` that come before `stop` and have not been added yet."""
        if self.moments is None and not forest.n_classes:
            self.moments = Moments(len(self.sums), units_of(forest.trees(0, stop).values))
        step = max(1, self._most_trees(forest))
        for start in range(self.n_trees, stop, step):
            self.n_trees = min(start + step, stop)
            trees, in_bag = forest.trees(start, self.n_trees), bags.in_bag(forest.seeds, start, self.n_trees, n_threads)
            self._add(trees.with_hard_votes() if hard_votes else trees, in_bag, n_threads)

    def _most_trees(self, forest: Forest) -> int:
        return 8 * _MOST_BAG_BYTES // len(self.sums)

    def _add(self, forest: Forest, in_bag: np.ndarray, n_threads: int) -> None:
        Predictor(forest).add_out_of_bag(self.matrix, in_bag, self.sums, self.n_votes, n_threads, self.moments)

    def means(self) -> np.ndarray:
        """NaN for a row that was in every tree's bag."""
        return self.sums / np.where(self.n_votes > 0, self.n_votes, np.nan)[:, None]
