"""What a caller asks the engine to learn, and how."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.forest.sampling import Sampling
from quickwood.grow.rules.rule import Rule

NO_LIMIT = 2**31 - 1
MOST_ENTRIES = 2**28  # rows times outputs. It keeps every index of a tree within its 32 bits.
MOST_FEATURES = 2**28


@dataclass(frozen=True, eq=False)
class Problem:
    """Training data that has been checked."""

    matrix: Matrix
    n_levels: np.ndarray  # int32, for each feature: how many category levels, or 0 for a number
    targets: np.ndarray  # (rows, outputs): class numbers, or float64
    n_classes: tuple[int, ...]  # for each output; empty in regression
    weights: np.ndarray | None = None  # that trees apply to their rows
    sampling: Sampling | None = None

    @property
    def influences(self) -> np.ndarray | None:
        """In proportion to each row's weight over many trees, if every row has some."""
        plan = self.sampling
        if plan is None or plan.rates is None:
            return self.weights
        drawn = plan.rates * plan.chances if plan.chances is not None else -np.expm1(-plan.rates)
        return (drawn if plan.units is None else drawn[plan.units]) * (1 if self.weights is None else self.weights)

    def without_weightless_rows(self) -> "Problem":
        """They then have no say in ranks, or in anything else."""
        plan, weights = self.sampling, self.weights
        if weights is None and (plan is None or plan.units is None):
            return self
        kept = np.ones(len(self.targets), bool) if weights is None else weights > 0
        if plan and plan.units is not None:
            kept &= plan.units >= 0
        if kept.all():
            return self
        rows = np.flatnonzero(kept)
        return replace(
            self,
            matrix=self.matrix.rows(rows),
            targets=self.targets[rows],
            weights=None if weights is None or (plan and (weights[rows] == 1).all()) else weights[rows],
            sampling=plan and plan.of_rows(rows),
        )


@dataclass(frozen=True, eq=False)
class Restrictions:
    """Which of the matrix's columns may be used, and which together on one path."""

    is_usable: np.ndarray  # bool
    owners: np.ndarray  # int32: the feature that each column comes from
    most_owners: int
    sets: np.ndarray  # bool, (columns, sets): a path must lie within one set


@dataclass(frozen=True, eq=False)
class Settings:
    """Parameters that have been checked, with fractions resolved into counts."""

    rule: Rule
    max_features: int
    max_depth: int = NO_LIMIT
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_child_share: float = 0.0  # of its parent's weight, as the rule weighs it
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic: np.ndarray | None = None  # int8, for each feature
    feature_weights: np.ndarray | None = None  # for each feature
    restrictions: Restrictions | None = None
    random_cuts: bool = False
    n_combined_features: int = 1
    balance_each_sample: bool = False
    is_ensemble: bool = True  # a tree that stands alone never orders levels at random

    @cached_property
    def changed(self) -> set[str]:
        """The names of the settings that differ from their defaults."""
        values = ((own.name, getattr(self, own.name), own.default) for own in fields(self))
        return {name for name, value, usual in values if value is not usual and (usual is None or value != usual)}
