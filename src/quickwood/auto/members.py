"""The members of a mixture: bagged forests and boosted chains. Each has out-of-bag scores for every row."""

from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.auto.chains import Stretch, grow_stretch
from quickwood.auto.ground import Ground
from quickwood.auto.kinds import Kind
from quickwood.forest import Forest, join
from quickwood.forest.bags import Bags
from quickwood.forest.nodes import without_pure_leaves
from quickwood.forest.sampling import Sampling
from quickwood.grow.prepared import Variation
from quickwood.grow.rules.newton import newton_rule
from quickwood.predict.out_of_bag import OutOfBag

_RIDGE = 1.0  # in a boosted leaf, as so many rows with no residual
_MOST_CURVATURE = 0.25  # of log loss
_FEWEST_STEPS = 12  # between two looks at a chain's loss
_MOST_NODES = 1 << 24  # a forest with more is not doubled, which bounds its memory

Runs = list[tuple[Forest, Sampling]]


class Member:
    """`base` has the out-of-bag scores whose residuals it is grown on, or is None."""

    scores: np.ndarray  # (rows, width). For classes, each row sums to 0.
    size: int  # the trees of a forest, or of one chain

    def __init__(self, ground: Ground, kind: Kind, number: int, base: np.ndarray | None) -> None:
        self.ground, self.kind, self.number, self.base = ground, kind, number, base
        self.settings, self.size = ground.settings_of(kind), 0

    def runs(self) -> Runs:
        """Its trees, whose leaves average to its scores, and the rows that have had a say in them."""
        raise NotImplementedError


class Bagged(Member):
    halfway: np.ndarray  # the scores of the first half of the trees

    def __init__(self, ground: Ground, kind: Kind, number: int, base: np.ndarray | None) -> None:
        super().__init__(ground, kind, number, base)
        planned, targets = ground.bootstrap, None
        assert planned.sampling is not None
        if base is not None:
            limit = ground.loss.limit(base[ground.judged])
            targets = np.clip(planned.targets - base, -limit, limit)
        self.plan, self.votes = planned.sampling, OutOfBag(planned.matrix, ground.width)
        self.variation = Variation(self.settings, ground.for_grower(self.plan), planned.weights, targets)
        self.parts: list[Forest] = []

    @property
    def has_room(self) -> bool:
        return self.size < self.ground.effort.most_trees and len(self.parts[0].nodes) < _MOST_NODES

    @property
    def n_votes(self) -> float:
        """How many of its trees have left a judged row out, on average."""
        return float(np.average(self.votes.n_votes[self.ground.judged], weights=self.ground.loss.weights))

    def grow_to(self, size: int) -> None:
        ground, n_threads = self.ground, self.ground.backend.n_threads
        seeds = ground.seeds(self.number, size)[self.size :]
        self.parts.append(ground.backend.grow(seeds, ground.advance, self.variation))
        self.parts, self.size = [join(self.parts, n_threads)], size
        self.halfway, self.scores = map(self._scores_of_first, (max(size // 2, 1), size))

    def _scores_of_first(self, n_trees: int) -> np.ndarray:
        bags = Bags(self.plan.n_rows, ((self.size, self.plan),))
        self.votes.add_up_to(n_trees, self.parts[0], bags, False, self.ground.backend.n_threads)
        return self._centred(self.votes.filled_means())

    def _centred(self, values: np.ndarray) -> np.ndarray:
        return values - 1 / self.ground.n_classes if self.ground.n_classes else values

    def runs(self) -> Runs:
        forest = without_pure_leaves(self.parts.pop())
        return [(replace(forest, values=self._centred(forest.values)), self.plan)]


class Boosted(Member):
    """A chain for each fold. The rows of a fold are out of bag for its whole chain."""

    def __init__(self, ground: Ground, kind: Kind, number: int, base: np.ndarray | None) -> None:
        super().__init__(ground, kind, number, base)
        # A constraint bounds a node's mean residual, so then a leaf must hold that, and not a Newton step.
        n_classes, is_free = ground.n_classes, self.settings.monotonic is None
        self.settings = replace(self.settings, rule=newton_rule(_RIDGE, bool(n_classes) and is_free))
        self.rate = ground.effort.rate / (1 if is_free or not n_classes else _MOST_CURVATURE)
        if base is not None:  # there is less to learn, and so it is sooner overshot
            self.rate /= 2
        start = np.tile(ground.prior, (len(ground.weights), 1)) if base is None else base
        self.start, self.scores = start, np.zeros_like(start)
        self.sums = [np.ascontiguousarray(start[:, 1:] if n_classes == 2 else start)] * len(ground.folds)
        self.plans: list[Any] = [fold.sampling for fold in ground.folds]
        self.parts: list[list[Forest]] = []  # for each stretch, each fold's trees
        self.least = ground.loss.of(start[ground.judged])

    @property
    def next_size(self) -> int:
        """A step costs as much as a tree for each class, so many classes get fewer steps, and very many get none."""
        most = 2 * self.ground.effort.most_steps // max(2, self.ground.n_classes)
        return min(most * (most >= _FEWEST_STEPS), self.size + max(_FEWEST_STEPS, self.size // 3))

    def stretches(self, size: int) -> list[Stretch]:
        ground, judged = self.ground, self.ground.judged
        seeds = ground.seeds(self.number, size * len(self.plans)).reshape(size, -1)[self.size :]
        limit = ground.loss.limit(self.start[judged] + self.scores[judged])
        return [
            Stretch(Variation(self.settings, ground.for_grower(plan), fold.weights, sums), own.copy(), self.rate, limit)
            for plan, fold, sums, own in zip(self.plans, ground.folds, self.sums, seeds.T, strict=True)
        ]

    def take(self, grown: list[tuple[Forest, np.ndarray]], if_better: bool) -> float:
        """Add what has come of the `stretches`, and return the share of the loss that it saves."""
        are_out = [plan.units[:, None] < 0 for plan in self.plans]
        means: Any = sum(sums * is_out for (_, sums), is_out in zip(grown, are_out, strict=True)) / sum(are_out)
        scores = self._for_each_class(means)
        loss = self.ground.loss.of(scores[self.ground.judged])
        gain = 1 - loss / self.least if self.least else 0.0
        if gain > 0 or not if_better:
            self.parts.append([forest for forest, _ in grown])
            self.sums, self.size = [sums for _, sums in grown], self.size + grown[0][0].n_trees
            self.scores, self.least = scores - self.start, loss
        return gain

    def _for_each_class(self, values: np.ndarray) -> np.ndarray:
        if self.ground.n_classes == 2:
            return values * [-1, 1]
        return values - values.mean(axis=1, keepdims=True) if self.ground.n_classes else values

    def runs(self) -> Runs:
        chains = [join(list(parts)) for parts in zip(*self.parts, strict=True)]
        return [
            (
                replace(chain, values=self._for_each_class(chain.values) * self.size),
                Sampling(plan.n_rows, plan.n_units, False, plan.units, is_reweighted=True, has_groups=plan.has_groups),
            )
            for chain, plan in zip(chains, self.plans, strict=True)
        ]


def lengthen(chains: list[Boosted], sizes: list[int], if_better: bool) -> list[float]:
    """Grow all these at once, so that more threads have work. Returns what each has gained."""
    if not chains:
        return []
    ground, gains = chains[0].ground, []
    stretches = [stretch for chain, size in zip(chains, sizes, strict=True) for stretch in chain.stretches(size)]
    grown = ground.backend.map(grow_stretch, stretches)
    ground.advance(sum(len(stretch.seeds) for stretch in stretches))
    for first, chain in zip(range(0, len(grown), len(ground.folds)), chains, strict=True):
        gains.append(chain.take(grown[first : first + len(ground.folds)], if_better))
    return gains


def new_member(ground: Ground, kind: Kind, number: int, base: np.ndarray | None) -> Member:
    return (Bagged if kind.depth is None else Boosted)(ground, kind, number, base)
