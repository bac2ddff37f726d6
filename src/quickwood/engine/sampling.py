"""Draws each tree's rows from its seed. Out-of-bag tools draw them again, so the stream must never change."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quickwood.native.lanes import LANES, count
from quickwood.native.memory import Span, Struct
from quickwood.native.moves import load, store
from quickwood.native.primitives import below, bits_of, fraction, from_bits, random_bits, whole
from quickwood.native.routines import Flag, Variant, kernel, routine, variant_of

WEIGHTED, WITHOUT_REPLACEMENT = Flag("weighted_draws"), Flag("without_replacement")


class Sampler(Struct):
    seed: int
    n_rows: int
    n_draws: int
    counts: Span[np.int32]  # the result: how often each row was drawn
    weights: Span[np.float64]
    cumulative: Span[np.float64]  # of the weights, scaled to end at n_rows
    guide: Span[np.int32]  # for each whole number, the first row whose cumulative weight is above it
    arrivals: Span[np.float64]


@kernel
def _draw_with_replacement(sampler: Sampler, key: int) -> None:
    n, counts = sampler.n_rows, sampler.counts
    for at in range(0, n, LANES):
        store(counts, at, 0)
    for draw in range(sampler.n_draws):
        bits = random_bits(key, draw)
        row = below(bits, n)
        if WEIGHTED:
            point = fraction(bits) * n
            row = sampler.guide[whole(point)]
            while sampler.cumulative[row] <= point:
                row += 1
        counts[row] += 1


@kernel
def _draw_without_replacement(sampler: Sampler, key: int) -> None:
    """Rows arrive after exponential waits, at rates equal to their weights. The first `n_draws` are taken."""
    n, arrivals = sampler.n_rows, sampler.arrivals
    for row in range(n):
        arrivals[row] = fraction(random_bits(key, row))
        if WEIGHTED:
            arrivals[row] = -math.log1p(-arrivals[row]) / sampler.weights[row]
    store(arrivals, n, np.nan)
    early, late = 0, bits_of(np.inf) - 1  # bisect on the bits, which order as the times do
    while early < late:
        middle, arrived = early + ((late - early) >> 1), 0
        for at in range(0, n, LANES):
            arrived += count(load(arrivals, at) <= from_bits(middle))
        if arrived >= sampler.n_draws:
            late = middle
        if arrived <= sampler.n_draws:
            early = middle + 1
    for row in range(n):
        sampler.counts[row] = arrivals[row] <= from_bits(late)


@routine
def draw_rows(sampler: Sampler) -> int:
    key = random_bits(random_bits(sampler.seed, 0), 0)
    if WITHOUT_REPLACEMENT:
        _draw_without_replacement(sampler, key)
    else:
        _draw_with_replacement(sampler, key)
    return 0


@dataclass(frozen=True, eq=False)
class Sampling:
    """How each tree's rows are drawn. `weights`, if given, are proportional to the chance of a draw."""

    n_rows: int
    n_draws: int
    replace: bool = True
    weights: np.ndarray | None = None

    @property
    def variant(self) -> Variant:
        return variant_of({WEIGHTED: self.weights is not None, WITHOUT_REPLACEMENT: not self.replace})

    @cached_property
    def _lookup(self) -> dict[str, np.ndarray]:
        if self.weights is None:
            return {}
        weights = self.weights / self.weights.max()
        cumulative = np.cumsum(weights)
        cumulative *= self.n_rows / cumulative[-1]
        cumulative[np.flatnonzero(weights)[-1] :] = np.inf  # rounding must not carry a draw past the end
        guide = np.searchsorted(cumulative, np.arange(self.n_rows + 1), side="right").astype(np.int32)
        return {"weights": weights, "cumulative": cumulative, "guide": guide}

    def sampler(self) -> Sampler:
        """A sampler for one thread."""
        return Sampler(
            n_rows=self.n_rows,
            n_draws=self.n_draws,
            counts=np.empty(self.n_rows + LANES, np.int32),
            arrivals=np.empty(0 if self.replace else self.n_rows + LANES),
            **self._lookup,
        )

    def counts(self, seed: int) -> np.ndarray:
        """How often the tree with this seed drew each row."""
        sampler = self.sampler()
        sampler.seed = seed
        draw_rows(sampler, self.variant)
        return sampler.held["counts"][: self.n_rows]
