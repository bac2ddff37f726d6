"""Harrell's concordance, in n log n time.

A pair counts if one row had the event while the other was at risk, and the other had no event at that very time.
Going back in time, a Fenwick tree holds the weights of the rows at risk, in order of risk.
"""

import numpy as np

from quickwood.data.lifetimes import Lifetimes
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel, routine

_TIED = 1e-8


class _Counting(Struct):
    n_rows: int
    n_moves: int
    moves: Span[np.int64]  # each is a row, which joins or leaves by its change, or without one is asked about
    changes: Span[np.float64]
    places: Span[np.int64]  # for each row, in order of risk
    lows: Span[np.int64]  # the places of the risks that tie with the row's
    highs: Span[np.int64]
    tree: Span[np.float64]
    below: Span[np.float64]  # for each row that is asked about: the weight of lower risks, and half that of ties
    pairs: Span[np.float64]  # and of all risks


@kernel
def _weight_before(tree: Span[np.float64], place: int) -> float:
    total = 0.0
    while place:
        total, place = total + tree[place], place & place - 1
    return total


@routine
def _count_pairs(job: _Counting) -> int:
    total = 0.0
    for move in range(job.n_moves):
        row, change = job.moves[move], job.changes[move]
        if change == 0:
            job.below[row] = (_weight_before(job.tree, job.lows[row]) + _weight_before(job.tree, job.highs[row])) / 2
            job.pairs[row] = total
            continue
        total, place = total + change, job.places[row] + 1
        while place <= job.n_rows:
            job.tree[place] += change
            place += place & -place
    return 0


class Pairs:
    """The pairs of some rows that can be compared for one cause. Any number of risks can be judged on them.

    A row that failed of another cause will never fail of this one, so it outlasts all (Wolbers et al., 2014).
    """

    def __init__(self, lifetimes: Lifetimes, weights: np.ndarray | None = None, cause: int = 1) -> None:
        self.weights = np.ones(len(lifetimes.times)) if weights is None else weights / weights.max(initial=1e-300)
        rows, is_event = np.flatnonzero(self.weights), lifetimes.events == cause
        exits = np.where(is_event | (lifetimes.events == 0), lifetimes.times, np.inf)
        asked, late = rows[is_event[rows]], rows[lifetimes.entries[rows] > 0] if len(lifetimes.entries) else rows[:0]
        # At one time: the censored join, those who enter leave, the events are asked about, and then they join.
        times = np.concatenate([exits[rows], lifetimes.entries[late], exits[asked]])
        turns = np.concatenate([3 * is_event[rows], np.full(len(late), 1), np.full(len(asked), 2)])
        order = np.lexsort((turns, -times))
        self.moves = np.concatenate([rows, late, asked]).astype(np.int64)[order]
        self.changes = np.concatenate([self.weights[rows], -self.weights[late], np.zeros(len(asked))])[order]

    def by_row(self, risks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the weight of the pairs that its event is ranked rightly in, and of all its event's pairs."""
        order, (places, lows, highs) = np.argsort(risks), np.empty((3, len(risks)), np.int64)
        ordered, (below, pairs) = risks[order], np.zeros((2, len(risks)))
        places[order] = np.arange(len(risks))
        lows[order] = np.searchsorted(ordered, ordered - _TIED, "left")
        highs[order] = np.searchsorted(ordered, ordered + _TIED, "right")
        job = _Counting(n_rows=len(risks), n_moves=len(self.moves), moves=self.moves, changes=self.changes)
        job.fill(places=places, lows=lows, highs=highs, tree=np.zeros(len(risks) + 1), below=below, pairs=pairs)
        _count_pairs(job)
        return below * self.weights, pairs * self.weights

    def concordance(self, risks: np.ndarray) -> float:
        """NaN if no pair counts."""
        right, pairs = map(np.sum, self.by_row(risks))
        return float(right / pairs) if pairs > 1e-12 else np.nan


def mean_concordance(pairs: list[Pairs], risks: np.ndarray) -> float:
    """Over the causes that have pairs. `risks` has a column for each."""
    each = [found for own, column in zip(pairs, risks.T, strict=True) if (found := own.concordance(column)) == found]
    return sum(each) / len(each) if each else np.nan


def pairs_by_cause(lifetimes: Lifetimes, weights: np.ndarray | None) -> list[Pairs]:
    return [Pairs(lifetimes, weights, cause + 1) for cause in range(len(lifetimes.causes))]


def concordance(lifetimes: Lifetimes, risks: np.ndarray, weights: np.ndarray | None = None) -> float:
    """`mean_concordance` of the rows whose risks are not NaN."""
    is_known = ~np.isnan(risks[:, 0])
    return mean_concordance(pairs_by_cause(lifetimes, is_known * (1.0 if weights is None else weights)), risks)
