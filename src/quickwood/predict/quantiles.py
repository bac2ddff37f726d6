"""Quantiles of the training targets that share a leaf with a row.

Each tree has a mass of 1, which it divides among its leaf's rows by their weights. The quantile q is the least
target at which the mass, summed in order of target, reaches q of the whole.
"""

from typing import NamedTuple

import numpy as np

from quickwood.data.matrix import count_below
from quickwood.native.lanes import larger, select
from quickwood.native.memory import Span, Struct, is_raised, prefetch
from quickwood.native.primitives import lowest_bit
from quickwood.native.routines import Flag, kernel, routine, variant_of
from quickwood.predict.leaf_index import LeafIndex
from quickwood.support.parallel import Tasks, run_workers

WEIGHTED, GROUPED = Flag("weighted_members"), Flag("grouped_members")
_SLACK = 1 - 1e-10  # a sum that reaches its quantile exactly must not miss it by rounding
_LEAST_MASS = 1e-300  # so that the quantile 0 is a target that has some mass
_STEPS_TO_BISECT = 128  # for each leaf and quantile, in the time that it takes to add one member
_ANSWERS_PER_TASK = 1 << 16  # rows times trees times quantiles


class _Query(Struct):
    n_trees: int
    n_ranks: int
    node_starts: Span[np.int64]
    targets: Span[np.float64]
    weights: Span[np.float64]
    ranks: Span[np.int32]
    running: Span[np.float64]
    ends: Span[np.int32]
    n_quantiles: int
    quantiles: Span[np.float64]  # in rising order
    stop: Span[np.int64]
    n_rows: int
    rows: Span[np.int64]  # those to answer now
    leaves: Span[np.int64]  # (rows, trees), with -1 for a tree that is left out
    own_ranks: Span[np.int64]  # of the rows that are members themselves; `n_ranks` for others
    own_groups: Span[np.int32]
    groups: Span[np.int32]  # for each rank
    results: Span[np.float64]  # (rows, quantiles)
    # The row in hand: its rank, and for each of its leaves the run of `ranks` and the mass of a unit of weight.
    own: int
    own_group: int
    n_leaves: int
    firsts: Span[np.int64]
    lasts: Span[np.int64]
    scales: Span[np.float64]
    # For adding up, all zero between rows: each rank's mass, a bit for each that has some, a bit for each such word.
    masses: Span[np.float64]
    marks: Span[np.int64]
    marked_words: Span[np.int64]
    # For bisecting: the part of each leaf's run that is still in doubt, and where the latest guess cuts it.
    lows: Span[np.int64]
    highs: Span[np.int64]
    cuts: Span[np.int64]


@kernel
def _weight_between(query: _Query, first: int, end: int, has_own: bool) -> float:
    """Of a leaf's rows from its first up to `end`, without the row in hand."""
    if WEIGHTED:
        weight = query.running[end - 1] if end > first else 0.0
        return weight - query.weights[query.own] if has_own else weight
    return np.float64(end - first - has_own)


@kernel
def _weight_of_other_groups(query: _Query, first: int, end: int) -> float:
    weight = 0.0
    for at in range(first, end):
        rank = query.ranks[at]
        weight += select(query.groups[rank] == query.own_group, 0.0, query.weights[rank] if WEIGHTED else 1.0)
    return weight


@kernel
def _list_leaves(query: _Query, row: int) -> int:
    """Note the row's leaves that hold any other row, and return how many members they have."""
    leaves, n_leaves, size = query.leaves + row * query.n_trees, 0, 0
    for tree in range(query.n_trees):
        prefetch(query.ends, query.node_starts[tree] + leaves[tree])
    for tree in range(query.n_trees):
        leaf, ends, start = leaves[tree], query.ends + query.node_starts[tree], tree * query.n_ranks
        if leaf >= 0:
            first, last = start + (ends[leaf - 1] if leaf else 0), start + ends[leaf]
            prefetch(query.ranks, first)
            if GROUPED:
                weight = _weight_of_other_groups(query, first, last)
            else:
                weight = _weight_between(query, first, last, query.own < query.n_ranks)
            query.firsts[n_leaves], query.lasts[n_leaves], query.scales[n_leaves] = first, last, 1 / weight
            n_leaves, size = n_leaves + (weight > 0), size + last - first
    query.n_leaves = n_leaves
    return size


@kernel
def _mass_needed(query: _Query, number: int) -> float:
    if number == query.n_quantiles:
        return np.nan  # which no mass reaches
    return larger(query.quantiles[number] * query.n_leaves * _SLACK, _LEAST_MASS)


@kernel
def _add_up_masses(query: _Query) -> None:
    ranks, masses, marks, marked_words, own = query.ranks, query.masses, query.marks, query.marked_words, query.own
    for leaf in range(query.n_leaves):
        scale = query.scales[leaf]
        for at in range(query.firsts[leaf], query.lasts[leaf]):
            rank = ranks[at]
            if query.groups[rank] != query.own_group if GROUPED else rank != own:
                masses[rank] += scale * query.weights[rank] if WEIGHTED else scale
                marks[rank >> 6] |= 1 << (rank & 63)
                marked_words[rank >> 12] |= 1 << (rank >> 6 & 63)


@kernel
def _sweep_masses(query: _Query, results: Span[np.float64]) -> None:
    """Visit the marked ranks in order, which needs no sort, and clear them."""
    masses, marks, mass, n_found, needed, rank = query.masses, query.marks, 0.0, 0, _mass_needed(query, 0), 0
    for group in range((query.n_ranks >> 12) + 1):
        words, query.marked_words[group] = query.marked_words[group], 0
        while words:
            word, words = group << 6 | lowest_bit(words), words & (words - 1)
            bits, marks[word] = marks[word], 0
            while bits:
                rank, bits = word << 6 | lowest_bit(bits), bits & (bits - 1)
                mass, masses[rank] = mass + masses[rank], 0.0
                while mass >= needed:
                    results[n_found], n_found = query.targets[rank], n_found + 1
                    needed = _mass_needed(query, n_found)
    for number in range(n_found, query.n_quantiles):
        results[number] = query.targets[rank] if query.n_leaves else np.nan


@kernel
def _bisect(query: _Query, needed: float) -> float:
    """Find one quantile by halving the ranks, in time that hardly grows with the size of the leaves."""
    lows, highs, cuts, low, high = query.lows, query.highs, query.cuts, 0, query.n_ranks - 1
    for leaf in range(query.n_leaves):
        lows[leaf], highs[leaf] = query.firsts[leaf], query.lasts[leaf]
    while low < high:
        middle, mass = (low + high) >> 1, 0.0
        for leaf in range(query.n_leaves):
            cuts[leaf] = lows[leaf] + count_below(query.ranks + lows[leaf], highs[leaf] - lows[leaf], middle + 1)
            mass += query.scales[leaf] * _weight_between(query, query.firsts[leaf], cuts[leaf], query.own <= middle)
        is_enough = mass >= needed
        low, high, narrowed = (
            select(is_enough, low, middle + 1),
            select(is_enough, middle, high),
            highs if is_enough else lows,
        )
        for leaf in range(query.n_leaves):
            narrowed[leaf] = cuts[leaf]
        if query.targets[low] == query.targets[high]:
            break
    return query.targets[low]


@routine
def _answer(query: _Query) -> int:
    for turn in range(query.n_rows):
        row = query.rows[turn]
        query.own, results = query.own_ranks[row], query.results + row * query.n_quantiles
        if GROUPED:
            query.own_group = query.own_groups[row]
        size = _list_leaves(query, row)
        if not GROUPED and query.n_leaves and size > _STEPS_TO_BISECT * query.n_leaves * query.n_quantiles:
            for number in range(query.n_quantiles):
                results[number] = _bisect(query, _mass_needed(query, number))
        else:
            _add_up_masses(query)
            _sweep_masses(query, results)
        if is_raised(query.stop):
            break
    return 0


class Own(NamedTuple):
    """What is left out of the answers for training rows."""

    ranks: np.ndarray  # of each row, or the number of ranks if it is no member
    groups: np.ndarray | None  # int32, of each row
    members_groups: np.ndarray | None  # of each rank


def leaf_quantiles(
    members: LeafIndex,
    node_starts: np.ndarray,
    leaves: np.ndarray,
    quantiles: np.ndarray,
    n_threads: int,
    own: Own | None = None,
) -> np.ndarray:
    """The quantiles for rows with these leaves, as (rows, quantiles). NaN where no leaf holds another row."""
    (n_rows, n_trees), n_ranks, order = leaves.shape, len(members.rows), np.argsort(quantiles)
    results = np.empty((n_rows, len(quantiles)))
    own_ranks = np.full(n_rows, n_ranks, np.int64) if own is None else own.ranks.astype(np.int64)
    step = max(1, _ANSWERS_PER_TASK // (n_trees * (len(quantiles) + 3)))
    turns = np.argsort(leaves[:, 0])  # rows that are close in one tree find each other's leaves in the cache
    groups = {} if own is None or own.groups is None else {"own_groups": own.groups, "groups": own.members_groups}
    variant = variant_of({WEIGHTED: len(members.weights), GROUPED: groups})

    def worker(tasks: Tasks) -> None:
        query = _Query(
            n_trees=n_trees,
            n_ranks=n_ranks,
            node_starts=node_starts,
            n_quantiles=len(quantiles),
            quantiles=quantiles[order],
            stop=tasks.stop,
            leaves=leaves,
            own_ranks=own_ranks,
            results=results,
            **groups,
            scales=np.empty(n_trees),
            masses=np.zeros(n_ranks),
            marks=np.zeros((n_ranks >> 6) + 1, np.int64),
            marked_words=np.zeros((n_ranks >> 12) + 1, np.int64),
            **{name: getattr(members, name) for name in ("targets", "weights", "ranks", "running", "ends")},
            **{name: np.empty(n_trees, np.int64) for name in ("firsts", "lasts", "lows", "highs", "cuts")},
        )
        for task in tasks:
            rows = turns[task * step : (task + 1) * step]
            query.fill(n_rows=len(rows), rows=rows)
            _answer(query, variant)

    _answer.entry(variant)
    run_workers(worker, -(-n_rows // step), n_threads)
    return results[:, np.argsort(order)]
