"""Grows a causal forest: first the forests that take out what X predicts, and then the one for the effect."""

import dataclasses
from collections.abc import Callable

import numpy as np

from quickwood.causal.inputs import Scaled
from quickwood.estimators.training import Training
from quickwood.fitted.effects import Study, little_bags, solve
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.forest.sampling import in_pairs
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Settings
from quickwood.grow.rules.squares import SQUARED_ERROR
from quickwood.predict.little_bags import share_drawn
from quickwood.predict.out_of_bag import OutOfBag

_FEWEST_HELPING_TREES, _HELPING_LEAF = 50, 5
_LEAST_VARIANCE = 1e-6  # of what X leaves unexplained, as a share of all


class Fitting:
    """All the forests draw by one plan, and the helping ones have a quarter as many trees."""

    def __init__(self, training: Training, seed: int, n_trees: int, n_threads: int) -> None:
        self.problem, self.settings, self.weights = training.planned, training.settings, training.weights
        self.seed, self.n_trees, self.n_threads = seed, n_trees, n_threads
        self.n_helping, self.n_grown = max(_FEWEST_HELPING_TREES, n_trees // 4), 0
        self.ranked: Prepared | None = None
        self.advance: Callable[[int], None] = lambda _: None

    def _grow(
        self, columns: list[np.ndarray], settings: Settings, seeds: np.ndarray
    ) -> tuple[Forest, Bags, np.ndarray]:
        """The trees, their samples, and each row's mean leaf out of bag."""
        problem = dataclasses.replace(self.problem, targets=np.column_stack(columns))
        prepared = Prepared(problem, settings, self.n_threads, self.ranked)
        self.ranked = self.ranked or (prepared if prepared.problem is problem else None)  # unless it dropped rows
        forest = grow_forest(prepared, seeds, self.n_threads, self.advance)
        bags = Bags(len(problem.targets), ((len(seeds), problem.sampling),))
        votes = OutOfBag(problem.matrix, forest.width, has_spread=False)
        votes.add_up_to(len(seeds), forest, bags, False, self.n_threads)
        return forest, bags, votes.means()

    def _helping_seeds(self) -> np.ndarray:
        self.n_grown += self.n_helping
        return tree_seeds(self.seed, self.n_trees + self.n_grown)[-self.n_helping :]

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    def _expected(self, values: np.ndarray) -> np.ndarray:
        """Given X. The limits that shape the effect do not hold here, since any feature can confound it."""
        shared = {name: getattr(self.settings, name) for name in ("max_features", "min_child_share")}
        settings = Settings(SQUARED_ERROR, min_samples_leaf=_HELPING_LEAF, **shared)
        means = self._grow([values], settings, self._helping_seeds())[2][:, 0]
        return np.where(np.isnan(means), self._mean(values), means)

    def _compliance(self, treatments: np.ndarray, instruments: np.ndarray) -> np.ndarray:
        """The instrument's effect on the treatment, given X."""
        effects = solve(self._grow([treatments, instruments, instruments], self.settings, self._helping_seeds())[2])
        return np.where(np.isnan(effects), self._mean(treatments * instruments) / self._mean(instruments**2), effects)

    def run(
        self, outcome: Scaled, treatment: Scaled, instrument: Scaled | None, propensities: np.ndarray | None
    ) -> tuple[Forest, Bags, Study]:
        assigned, name = (instrument, "instrument") if instrument else (treatment, "treatment")
        outcomes = outcome.values - self._expected(outcome.values)
        propensities = self._expected(assigned.values) if propensities is None else propensities
        treatments = instruments = assigned.values - propensities
        if self._mean(instruments**2) < _LEAST_VARIANCE * self._mean(
            (assigned.values - self._mean(assigned.values)) ** 2
        ):
            raise ValueError(
                f"The {name} follows from X, so no like rows differ in it. If X holds the {name} itself, or something "
                "that it causes, drop that column."
            )
        strengths = propensities * (1 - propensities) if assigned.is_binary else self._expected(instruments**2)
        if instrument:
            treatments = treatment.values - self._expected(treatment.values)
            strengths = strengths * self._compliance(treatments, instruments)
        seeds = in_pairs(tree_seeds(self.seed, self.n_trees))
        forest, bags, means = self._grow([outcomes, treatments, instruments], self.settings, seeds)
        (pairs := little_bags(self.problem.matrix, means)).add_out_of_bag(forest, bags, self.n_threads)
        study = Study(
            unit=outcome.unit / treatment.unit,
            is_instrumented=instrument is not None,
            is_binary=assigned.is_binary,
            outcomes=outcomes,
            treatments=treatments,
            instruments=instruments,
            propensities=propensities,
            strengths=strengths,
            effects=solve(means),
            errors=pairs.standard_errors(share_drawn(forest, bags))[:, 0],
        )
        return forest, bags, study
