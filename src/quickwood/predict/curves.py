"""The steps of each leaf's survival curve, and their sums over the trees.

A leaf has a step only where one of its own rows had an event. So a forest's steps are at most its rows times its
trees, and a row's curve costs its leaves' steps and one pass over the times that are asked for.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.forest import Forest, narrowest
from quickwood.forest.bags import Bags
from quickwood.forest.hazards import delay_entries, fill_hazards, rank_of
from quickwood.native.lanes import larger, smaller
from quickwood.native.memory import Span, Struct, prefetch
from quickwood.native.primitives import bit_length
from quickwood.native.routines import kernel, routine
from quickwood.predict.leaf_index import LeafIndex, find_members
from quickwood.support.parallel import Tasks, run_workers

HAZARD, SURVIVAL, INCIDENCE, MEDIAN = range(4)  # what `sum_steps` can give
MEDIAN_BITS = 7
_HALF = 0.5 - 1e-12
_PAIRS_AT_ONCE, _LEAST_TREES = 1 << 22, 16


@dataclass(frozen=True, eq=False)
class Steps:
    sizes: np.ndarray  # unsigned, for each node: how many steps it has
    places: np.ndarray  # int32, for each step: the place of its time among the distinct event times
    hazards: np.ndarray  # float64, (steps, causes): the share of the leaf's rows at risk that had the event then

    @cached_property
    def starts(self) -> np.ndarray:
        return np.append(0, np.cumsum(self.sizes, dtype=np.int64))

    @classmethod
    def joined(cls, parts: list["Steps"]) -> "Steps":
        return cls(*(np.concatenate([getattr(own, name) for own in parts]) for name in ("sizes", "places", "hazards")))

    def check(self, forest: Forest, n_event_times: int) -> None:
        sizes, places, hazards = self.sizes, self.places, self.hazards
        fits = sizes.dtype in (np.uint8, np.uint16, np.uint32) and sizes.shape == (len(forest.nodes),)
        fits = fits and places.dtype == np.int32 and places.shape == (sizes.sum(dtype=np.int64),)
        if not (fits and hazards.dtype == np.float64 and hazards.shape == (len(places), forest.width)):
            raise ValueError("The leaves' curves do not match the trees.")
        has_times = 0 <= places.min(initial=0) <= places.max(initial=0) < n_event_times
        if not (has_times and 0 <= hazards.min(initial=0) <= hazards.max(initial=0) <= 1):
            raise ValueError("A leaf's curve has an impossible step.")


class _Leaf(Struct):
    """The rows that the tree drew."""

    codes: Span[np.float64]
    weights: Span[np.float64]
    entries: Span[np.int32]
    joining: Span[np.float64]
    hazards: Span[np.float64]


class _Listing(Struct):
    n_nodes: int
    n_causes: int
    ends: Span[np.int32]  # these two are the tree's, from a `LeafIndex`
    ranks: Span[np.int32]
    codes: Span[np.float64]  # these three are by rank
    weights: Span[np.float64]
    entries: Span[np.int32]
    is_delayed: int
    leaf: _Leaf
    sizes: Span[np.int32]  # the results
    places: Span[np.int32]
    hazards: Span[np.float64]


@kernel
def _load_leaf(job: _Listing, start: int, end: int) -> int:
    leaf, size = job.leaf, 0
    for at in range(start, end):
        rank = job.ranks[at]
        leaf.codes[size], leaf.weights[size] = job.codes[rank], job.weights[rank]
        if job.is_delayed:
            leaf.entries[size] = job.entries[rank]
        size += job.weights[rank] > 0
    return size


@routine
def _list_steps(job: _Listing) -> int:
    """Return how many steps the tree has."""
    leaf, start, n_steps = job.leaf, 0, 0
    for node in range(job.n_nodes):
        size, start, first, joining = _load_leaf(job, start, job.ends[node]), job.ends[node], n_steps, leaf.weights
        if job.is_delayed:
            joining = leaf.joining
            delay_entries(leaf.codes, leaf.weights, leaf.entries, size, joining)
        if size:
            fill_hazards(leaf.codes, leaf.weights, joining, size, job.n_causes, leaf.hazards)
        for at in range(size):
            job.places[n_steps], lost = rank_of(leaf.codes[at]) - 1, 0.0
            for cause in range(job.n_causes):
                job.hazards[n_steps * job.n_causes + cause] = leaf.hazards[cause * size + at]
                lost += leaf.hazards[cause * size + at]
            n_steps += lost > 0
        job.sizes[node] = n_steps - first
    return n_steps


def find_steps(
    forest: Forest, bags: Bags, first: int, matrix: Matrix, codes: np.ndarray, weights: Any, n_threads: int
) -> list[Steps]:
    """For each tree from `first` on, from the rows that it drew. `codes` and `weights` are what it was grown on."""
    found, step = [], max(_LEAST_TREES, _PAIRS_AT_ONCE // len(codes))
    for start in range(first, forest.n_trees, step):
        trees = forest.trees(start, min(start + step, forest.n_trees))
        members = find_members(trees, matrix, codes[:, 0], None, n_threads)
        plans = [plan for low, high, plan in bags.between(start, start + trees.n_trees) for _ in range(low, high)]
        found += _steps_of(trees, members, plans, codes, weights, n_threads if len(codes) > 1 << 10 else 1)
    return found


def _steps_of(
    trees: Forest, members: LeafIndex, plans: list[Any], codes: np.ndarray, weights: Any, n_threads: int
) -> list[Steps]:
    rows, width, starts = members.rows, trees.width, trees.node_starts.tolist()
    entries, given = codes[rows, width:].astype(np.int32).ravel(), 1.0 if weights is None else weights[rows]
    found: list[Any] = [None] * trees.n_trees

    def worker(tasks: Tasks) -> None:
        own, places, hazards = np.empty(len(rows)), np.empty_like(rows), np.empty((len(rows), width))
        samplers = {plan: plan.sampler() for plan in set(plans) if plan}
        job = _Listing(n_causes=width, codes=members.targets, weights=own, entries=entries, is_delayed=len(entries))
        job.fill(leaf=_Leaf.with_room(len(rows) * width), places=places, hazards=hazards)
        for tree in tasks:
            own[:], ends = given, members.ends[starts[tree] : starts[tree + 1]]
            if plan := plans[tree]:
                own *= plan.counts_by(samplers[plan], int(trees.seeds[tree]))[rows]
            job.fill(n_nodes=len(ends), ends=ends, ranks=members.ranks[tree], sizes=np.empty_like(ends))
            n_steps = _list_steps(job)
            found[tree] = Steps(narrowest(job.held["sizes"]), places[:n_steps].copy(), hazards[:n_steps].copy())

    run_workers(worker, trees.n_trees, n_threads)
    return found


class Summing(Struct):
    kind: int
    n_rows: int
    n_trees: int
    n_causes: int
    nodes: Span[np.int64]  # (rows, trees): each leaf's number in the forest, or -1 if the tree has no say
    starts: Span[np.int64]
    places: Span[np.int32]
    hazards: Span[np.float64]
    slots: Span[np.int32]  # for each event time, the first result that it counts in. They never fall.
    factors: Span[np.float64]  # and how much it counts
    n_slots: int
    bins: Span[np.float64]  # room for medians
    results: Span[np.float64]


@kernel
def _add_steps(job: Summing, row: int, sums: Span[np.float64], n_sums: int, low: int, shift: int) -> int:
    """Each sum gets 2**shift slots from `low` on, and the first also gets those before. Return how many trees."""
    nodes, starts, n_causes, n_votes = job.nodes + row * job.n_trees, job.starts, job.n_causes, 0
    stride, is_hazard = n_sums * (job.kind == INCIDENCE), job.kind == HAZARD
    for at in range(n_sums + stride * (n_causes - 1)):
        sums[at] = 0.0
    for tree in range(job.n_trees):
        prefetch(job.places, starts[larger(nodes[tree], 0)])
        prefetch(job.hazards, starts[larger(nodes[tree], 0)] * n_causes)
    for tree in range(job.n_trees):
        alive, n_votes = 1.0, n_votes + (nodes[tree] >= 0)
        for step in range(starts[larger(nodes[tree], 0)], starts[nodes[tree] + 1]):
            slot = larger(job.slots[job.places[step]] - low, 0) >> shift
            if slot >= n_sums:
                break
            factor, lost = alive * job.factors[job.places[step]], 0.0
            for cause in range(n_causes):
                sums[cause * stride + slot] += factor * job.hazards[step * n_causes + cause]
                lost += job.hazards[step * n_causes + cause]
            alive = 1.0 if is_hazard else alive * larger(0.0, 1 - lost)
    return n_votes


@kernel
def _median_slot(job: Summing, row: int) -> int:
    """The first slot by which half are lost, a few bits at a time. Beyond the last, if there is none."""
    low, shift = 0, bit_length(job.n_slots)
    while shift:
        shift = larger(0, shift - MEDIAN_BITS)
        half = _HALF * _add_steps(job, row, job.bins, 1 << MEDIAN_BITS, low, shift)
        at, lost = 0, job.bins[0]
        while lost < half and at + 1 < 1 << MEDIAN_BITS:
            at += 1
            lost += job.bins[at]
        if lost < half:
            return job.n_slots
        low += at << shift
    return low


@routine
def sum_steps(job: Summing) -> int:
    n_curves, size = job.n_causes if job.kind == INCIDENCE else 1, job.n_slots
    for row in range(job.n_rows):
        if job.kind == MEDIAN:
            job.results[row] = _median_slot(job, row)
            continue
        share = 1 / np.float64(_add_steps(job, row, job.results + row * n_curves * size, size, 0, 0))
        origin, factor = (1.0, -share) if job.kind == SURVIVAL else (0.0, share)
        most = np.inf if job.kind == HAZARD else 1.0
        for curve in range(row * n_curves, (row + 1) * n_curves):
            sums, total = job.results + curve * size, 0.0
            for at in range(size):
                total += sums[at]
                sums[at] = smaller(larger(origin + total * factor, 0.0), most)
    return 0
