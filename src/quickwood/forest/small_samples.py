"""Draws a sample in time that follows its own size, however many rows there are. The stream must never change."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from quickwood.data.matrix import count_below
from quickwood.forest.sampling import Sampler, Sampling
from quickwood.forest.streams import SAMPLE, TREE
from quickwood.native.lanes import select
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.routines import routine


@routine
def list_rows(sampler: Sampler) -> int:
    """`draw_rows`, which also lists the distinct rows, and so can clear `counts` without a pass over it."""
    key, counts, listed = random_bits(random_bits(sampler.seed, TREE), SAMPLE), sampler.counts, sampler.listed
    n_rows, n_listed = sampler.n_rows, 0
    for at in range(sampler.n_listed):
        counts[listed[at]] = 0
    for draw in range(sampler.n_draws):
        bits = random_bits(key, draw)
        if sampler.is_weighted:
            row = count_below(sampler.cumulative, n_rows, (1 - fraction(bits)) * sampler.cumulative[n_rows - 1])
        elif sampler.replaces:
            row = below(bits, n_rows)
        else:  # Floyd's algorithm
            top = n_rows - sampler.n_draws + draw
            row = below(bits, top + 1)
            row = select(counts[row] > 0, top, row)
        listed[n_listed], n_listed = row, n_listed + (counts[row] == 0)
        counts[row] += 1
    sampler.n_listed = n_listed
    return 0


@dataclass(frozen=True, eq=False)
class SmallSampling(Sampling):
    """Each row is a unit. With `rates`, draws are with replacement."""

    @cached_property
    def _shared(self) -> dict[str, np.ndarray | bool]:
        if self.rates is None:
            return {"replaces": self.replace}
        return {"is_weighted": True, "cumulative": np.cumsum(self.rates / self.rates.max())}

    def sampler(self) -> Sampler:
        lists = {"counts": np.zeros(self.n_rows, np.int32), "listed": np.empty(self.n_draws, np.int32)}
        return Sampler(n_rows=self.n_rows, n_draws=self.n_draws, **lists, **self._shared)

    def counts_by(self, sampler: Sampler, seed: int, in_leaves: bool = False) -> np.ndarray:
        sampler.seed = seed
        list_rows(sampler)
        return sampler.held["counts"]
