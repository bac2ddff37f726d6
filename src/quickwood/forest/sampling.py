"""Draws each tree's rows from its seed. Out-of-bag tools draw them again, so the stream must never change."""

import dataclasses
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from quickwood.forest.streams import FIRST_SET_ASIDE, NEXT_STRATUM, ROLES, SAMPLE, TREE
from quickwood.native.lanes import LANES, count, select
from quickwood.native.memory import Span, Struct, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import below, bits_of, fraction, from_bits, random_bits, whole
from quickwood.native.routines import Flag, Variant, kernel, routine, variant_of

WEIGHTED, WITHOUT_REPLACEMENT = Flag("weighted_draws"), Flag("without_replacement")
MOST_DRAWS = 2**30
_MOST_TRIES = 64
_CACHED_UNITS = 1 << 17


class Sampler(Struct):
    seed: int
    n_rows: int
    n_strata: int
    strata: Span[np.int64]  # (strata, 2): how many units each has, and how many draws
    first: int  # these three are of the stratum in hand
    n_units: int
    n_draws: int
    counts: Span[np.int32]  # the result: how often each row was drawn
    has_units: int
    units: Span[np.int32]
    unit_counts: Span[np.int32]  # the same array as `counts`, if each row is a unit
    rates: Span[np.float64]
    sets_aside: int
    chances: Span[np.float64]
    cumulative: Span[np.float64]  # of this tree's rates, scaled to end at `n_units`
    guide: Span[np.int32]  # for each whole number, the first unit whose cumulative rate is above it
    arrivals: Span[np.float64]
    is_honest: int  # then two seeds that differ only in their lowest bit draw the same units
    filling: Span[np.int32]  # the result of `part_rows`
    # Only for `small_samples`.
    is_weighted: int
    replaces: int
    n_listed: int
    listed: Span[np.int32]  # the distinct rows that were drawn


@kernel
def _accumulate_rates(sampler: Sampler, key: int) -> None:
    """Of the units that this tree does not set aside. It tries again if that leaves none."""
    n, cumulative, total, last, tries = sampler.n_units, sampler.cumulative, 0.0, 0, 0
    while total == 0:
        sets_aside, own_key = sampler.sets_aside and tries < _MOST_TRIES, random_bits(key, FIRST_SET_ASIDE - tries)
        tries += 1
        for unit in range(n):
            rate = sampler.rates[sampler.first + unit]
            if sets_aside:
                rate = select(fraction(random_bits(own_key, unit)) < sampler.chances[sampler.first + unit], rate, 0.0)
            total, last = total + rate, select(rate > 0, unit, last)
            cumulative[unit] = total
    for unit in range(n):  # rounding must not carry a draw past the last unit that has a rate
        cumulative[unit] = select(unit < last, cumulative[unit] * (n / total), np.inf)
    unit = 0
    for point in range(n + 1):
        while cumulative[unit] <= point:
            unit += 1
        sampler.guide[point] = unit


@kernel
def _draw_in_bytes(counts: Span[np.int32], n: int, n_draws: int, key: int) -> None:
    """In the last quarter of the counts, which misses the cache far less. A count of 256 has a chance below 1e-400."""
    small = view(counts, np.uint8) + 3 * n
    for draw in range(n_draws):
        small[below(random_bits(key, draw), n)] += 1
    for unit in range(n):
        counts[unit] = small[unit]


@kernel
def _draw_with_replacement(sampler: Sampler, key: int) -> None:
    n, counts = sampler.n_units, sampler.unit_counts + sampler.first
    if WEIGHTED:
        _accumulate_rates(sampler, key)
    for at in range(0, n, LANES):
        store(counts, at, 0)
    if not WEIGHTED and n > _CACHED_UNITS and sampler.n_draws <= 2 * n:
        _draw_in_bytes(counts, n, sampler.n_draws, key)
        return
    for draw in range(sampler.n_draws):
        bits = random_bits(key, draw)
        unit = below(bits, n)
        if WEIGHTED:
            point = fraction(bits) * n
            unit = sampler.guide[whole(point)]
            while sampler.cumulative[unit] <= point:
                unit += 1
        counts[unit] += 1


@kernel
def _draw_without_replacement(sampler: Sampler, key: int) -> None:
    """Units arrive after exponential waits, at their rates. The first `n_draws` are taken."""
    n, arrivals = sampler.n_units, sampler.arrivals
    for unit in range(n):
        arrivals[unit] = fraction(random_bits(key, unit))
        if WEIGHTED:
            arrivals[unit] = -math.log1p(-arrivals[unit]) / sampler.rates[sampler.first + unit]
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
    for unit in range(n):
        sampler.unit_counts[sampler.first + unit] = arrivals[unit] <= from_bits(late)


@routine
def draw_rows(sampler: Sampler) -> int:
    key, sampler.first = random_bits(random_bits(sampler.seed & ~sampler.is_honest, TREE), SAMPLE), 0
    for stratum in range(sampler.n_strata):
        sampler.n_units, sampler.n_draws = sampler.strata[2 * stratum], sampler.strata[2 * stratum + 1]
        if WITHOUT_REPLACEMENT:
            _draw_without_replacement(sampler, key)
        else:
            _draw_with_replacement(sampler, key)
        key, sampler.first = random_bits(key, NEXT_STRATUM), sampler.first + sampler.n_units
    for row in range(sampler.n_rows if sampler.has_units else 0):
        sampler.counts[row] = sampler.unit_counts[sampler.units[row]]
    return 0


@routine
def part_rows(sampler: Sampler) -> int:
    """After `draw_rows` without replacement, move the rows of a random half of the units from `counts` to `filling`."""
    key, n_left, marks = random_bits(random_bits(sampler.seed, TREE), ROLES), 0, sampler.unit_counts
    for unit in range(sampler.first):
        n_left += marks[unit]
    n_wanted = (n_left + 1) >> 1
    for unit in range(sampler.first):
        fills = marks[unit] & (below(random_bits(key, unit), n_left) < n_wanted)
        n_left, n_wanted = n_left - marks[unit], n_wanted - fills
        marks[unit] += fills
    for row in range(sampler.n_rows):
        mark = marks[sampler.units[row] if sampler.has_units else row]
        sampler.counts[row], sampler.filling[row] = mark & 1, mark >> 1
    return 0


def in_pairs(seeds: np.ndarray) -> np.ndarray:
    """Seeds with which each pair of honest trees draws the same units, and so makes a *little bag*."""
    places = np.arange(len(seeds))
    return seeds[places & ~1] & ~1 | places & 1


@dataclass(frozen=True, eq=False)
class Sampling:
    """The plan by which each tree draws its rows. What is drawn is a *unit*, and all its rows come with it."""

    n_rows: int
    n_draws: int
    replace: bool = True
    units: np.ndarray | None = None  # int32: each row's unit, or -1 if it is never drawn. None if each row is one.
    rates: np.ndarray | None = None  # for each unit, in proportion to its chance in one draw. None if all are alike.
    chances: np.ndarray | None = None  # for each unit, that a tree may draw it at all
    is_reweighted: bool = False  # trees weigh the rows that they draw by more than their counts
    strata: np.ndarray | None = None  # int64, (strata, 2): runs of units, and their shares of `n_draws`
    has_groups: bool = False  # rows of one unit are not independent
    is_honest: bool = False  # half of a tree's units choose its splits, and the others fill its leaves

    is_random: ClassVar[bool] = True  # otherwise a sampler has its counts already

    @cached_property
    def n_units(self) -> int:
        return self.n_rows if self.units is None else int(self.units.max()) + 1

    @cached_property
    def mean_rows(self) -> int:
        """About how many rows one tree draws, with repeats."""
        if not self.has_groups or self.units is None:
            return self.n_draws
        return -(-self.n_draws * int((self.units >= 0).sum()) // self.n_units)

    @cached_property
    def most_rows(self) -> int:
        """A bound on the distinct rows of one tree. A tie between arrivals can add a unit to each stratum."""
        most_units = self.n_draws + len(self._strata)
        if self.units is None:
            return min(self.n_rows, most_units)
        return int(np.sort(np.bincount(self.units[self.units >= 0]))[-most_units:].sum())

    @cached_property
    def _strata(self) -> np.ndarray:
        return np.array([[self.n_units, self.n_draws]], np.int64) if self.strata is None else self.strata

    @property
    def variant(self) -> Variant:
        return variant_of({WEIGHTED: self.rates is not None, WITHOUT_REPLACEMENT: not self.replace})

    def of_rows(self, rows: np.ndarray) -> "Sampling":
        """The same plan, for a table of these rows. Every unit must have one."""
        assert self.units is not None
        return dataclasses.replace(self, n_rows=len(rows), units=self.units[rows])

    @cached_property
    def _shared(self) -> dict[str, Any]:
        fields: dict[str, Any] = {} if self.rates is None else {"rates": self.rates / self.rates.max()}
        return fields if self.chances is None else fields | {"sets_aside": True, "chances": self.chances}

    def sampler(self) -> Sampler:
        """A sampler for one thread."""
        n_units, counts = self.n_units, np.empty(self.n_rows + LANES, np.int32)
        sampler = Sampler(
            n_rows=self.n_rows, n_strata=len(self._strata), strata=self._strata, counts=counts, **self._shared
        )
        if self.units is None:
            sampler.fill(unit_counts=counts)
        else:  # the unit -1 finds a zero
            sampler.fill(has_units=True, units=self.units, unit_counts=(np.zeros(1 + n_units + LANES, np.int32), 1))
        if self.is_honest:
            sampler.fill(is_honest=True, filling=np.empty_like(counts))
        if not self.replace:
            sampler.fill(arrivals=np.empty(n_units + LANES))
        elif self.rates is not None:
            sampler.fill(cumulative=np.empty(n_units), guide=np.empty(n_units + 1, np.int32))
        return sampler

    def counts(self, seed: int, in_leaves: bool = False) -> np.ndarray:
        """How often the tree with this seed drew each row or, `in_leaves`, how often its leaves count the row."""
        return self.counts_by(self.sampler(), seed, in_leaves)

    def counts_by(self, sampler: Sampler, seed: int, in_leaves: bool = False) -> np.ndarray:
        """`counts`, in the memory of a sampler that is used again."""
        sampler.seed = seed
        draw_rows(sampler, self.variant)
        if in_leaves and self.is_honest:
            part_rows(sampler)
            return sampler.held["filling"][: self.n_rows]
        return sampler.held["counts"][: self.n_rows]
