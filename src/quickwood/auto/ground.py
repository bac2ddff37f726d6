"""`Ground`: what all the members of one mixture are grown on and judged by."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from quickwood.auto.kinds import Effort, Kind
from quickwood.auto.losses import Loss
from quickwood.estimators.backends import ThreadBackend
from quickwood.estimators.planning import Drawing, with_sampling
from quickwood.forest.sampling import Sampling
from quickwood.grow.batches import tree_seeds
from quickwood.grow.problem import Problem, Settings
from quickwood.predict.log_odds import steepness

_STEP_SHARE = 0.7  # of a chain's rows, that one of its trees takes
_CHEAP_CELLS, _MOST_JUDGED_CELLS = 1 << 17, 1 << 18


@dataclass(frozen=True, eq=False)
class Ground:
    """Its rows are those that the backend has ranked: all that have weight."""

    backend: ThreadBackend
    effort: Effort
    kind_of_loss: type[Loss]
    weights: np.ndarray  # for growing. 0 for a row that is kept back.
    judging_weights: np.ndarray
    groups: np.ndarray | None
    fixes_features: bool
    seed: int
    advance: Callable[[int], None]  # is told how many more trees are finished

    @property
    def problem(self) -> Problem:
        return self.backend.prepared.problem

    @property
    def n_classes(self) -> int:
        return sum(self.problem.n_classes)

    def settings_of(self, kind: Kind) -> Settings:
        given = self.backend.prepared.settings
        return kind.settings(given, bool(self.n_classes), *self.problem.matrix.shape, self.fixes_features)

    def seeds(self, stream: int, size: int) -> np.ndarray:
        """Stream 0 deals the folds, and each member has the one of its number."""
        return tree_seeds(int(tree_seeds(self.seed, stream + 1)[-1]), size)

    def _loss_of(self, rows: np.ndarray, weights: np.ndarray) -> Loss:
        truth = self.problem.targets[rows]
        truth = (truth == np.arange(self.n_classes)).astype(np.float64) if self.n_classes else truth
        return self.kind_of_loss(truth, weights[rows] / weights[rows].sum())

    @cached_property
    def judged(self) -> np.ndarray:
        """The rows that decide. Of very many, a sample is enough to settle a few weights."""
        rows = np.flatnonzero(self.judging_weights)
        return np.sort(rows[np.argsort(self.seeds(0, len(rows)))[: max(1000, _MOST_JUDGED_CELLS // self.width)]])

    @cached_property
    def loss(self) -> Loss:
        """Of the `judged` rows."""
        return self._loss_of(self.judged, self.judging_weights)

    @property
    def width(self) -> int:
        return self.n_classes or 1

    @cached_property
    def prior(self) -> np.ndarray:
        """The scores of a model that knows nothing of X."""
        if not self.n_classes:
            return np.zeros(1)
        totals = np.bincount(self.problem.targets[:, 0], self.weights, self.n_classes)
        logs = np.log(totals / totals.sum() + 0.5 / len(self.weights))
        return (logs - logs.mean()) / steepness(self.n_classes)

    @cached_property
    def bootstrap(self) -> Problem:
        return self._planned(self.weights, Drawing())

    @cached_property
    def folds(self) -> list[Problem]:
        """Each leaves out its own part of the rows, or of the groups. Rows are dealt class by class."""
        units = np.arange(len(self.weights)) if self.groups is None else self.groups
        order = np.flatnonzero(np.bincount(units, self.weights))
        order = order[np.argsort(self.seeds(0, len(order)))]
        if self.n_classes and self.groups is None:
            order = order[np.argsort(self.problem.targets[order, 0], kind="stable")]
        # Numbers often have little noise, and then a chain gains more by seeing more of the rows.
        dealt, n_folds = np.full(units.max() + 1, -1), self.effort.n_folds + (0 if self.n_classes else 2)
        dealt[order] = np.arange(len(order)) % n_folds
        # A row costs as much as there are classes. Where rows are plenty, a tree takes fewer to make up for that.
        thinning = min(1, max(2, _CHEAP_CELLS / len(self.weights)) / self.width)
        drawing = Drawing(_STEP_SHARE * thinning, replace=False)
        return [self._planned(self.weights * (dealt[units] != fold), drawing) for fold in range(n_folds)]

    def _planned(self, weights: np.ndarray, drawing: Drawing) -> Problem:
        """Weights that are left for the trees to apply have a mean of 1, so that a ridge counts as rows."""
        planned = with_sampling(replace(self.problem, weights=weights), drawing, self.groups)
        if planned.weights is None:
            return planned
        own = planned.weights[weights > 0]
        return replace(planned, weights=planned.weights / own.mean() if np.ptp(own) else None)

    def for_grower(self, plan: Sampling) -> Sampling:
        """A group can have rows that are kept back. They count as in its bag, but no tree may see them."""
        return plan if plan.units is None else replace(plan, units=np.where(self.weights > 0, plan.units, np.int32(-1)))
