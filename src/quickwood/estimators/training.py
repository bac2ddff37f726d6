"""`Training`: checked data that are ready to grow trees on, and have not yet changed the estimator."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.dependence import Dependence
from quickwood.data.schema import Schema
from quickwood.estimators.backends import Backend
from quickwood.estimators.planning import Drawing, with_sampling
from quickwood.fitted.model import Fitted
from quickwood.forest.bags import Bags
from quickwood.grow.problem import Problem, Settings


@dataclass(frozen=True)
class Training:
    schema: Schema
    problem: Problem  # with its weights, and no sampling
    settings: Settings
    classes: tuple[np.ndarray, ...]  # for each output; empty in regression
    weights: np.ndarray | None  # how many rows each stands for: without class weights, and None if all are alike
    weight_unit: float  # what a weight of 1 in the problem was to the user
    earlier: Fitted | None  # what a warm start goes on from
    parts: tuple[Any, ...] = ()  # of the fitted model, that are known before any tree is
    drawing: Drawing | None = None  # None if every tree takes every row
    dependence: Dependence = field(default_factory=Dependence)

    @cached_property
    def planned(self) -> Problem:
        """The problem as the trees get it."""
        return with_sampling(self.problem, self.drawing, self.dependence.groups) if self.drawing else self.problem

    @cached_property
    def is_later(self) -> np.ndarray | None:
        """If the rows run in time, those that a forward split holds out."""
        return None if self.dependence.stretches is None else self.dependence.is_later(self.weights)

    def weights_of(self, is_counted: np.ndarray) -> np.ndarray:
        return is_counted * (1.0 if self.weights is None else self.weights)

    def of_rows(self, rows: np.ndarray) -> "Training":
        whole = self.problem
        given, weights = (None if own is None else own[rows] for own in (self.weights, whole.weights))
        problem = replace(whole, matrix=whole.matrix.rows(rows), targets=whole.targets[rows], weights=weights)
        return replace(self, problem=problem, weights=given, dependence=self.dependence.of_rows(rows))

    def rehearsal(self) -> tuple[Problem, np.ndarray | None]:
        """A problem whose out-of-bag rows stand for new ones, and the weights to judge them by.

        In time, those are the later rows. No tree draws them, and the earlier ones count for nothing.
        """
        if self.is_later is None:
            return self.planned, self.weights
        weights = ~self.is_later * (1.0 if self.problem.weights is None else self.problem.weights)
        return replace(self, problem=replace(self.problem, weights=weights)).planned, self.weights_of(self.is_later)

    def rehearse(
        self, seeds: np.ndarray, new_backend: Callable[..., Backend], n_threads: int, voting: str = "soft"
    ) -> tuple[Fitted, Backend]:
        """Grow a forest on the `rehearsal`."""
        problem, weights = self.rehearsal()
        backend = new_backend(problem, self.settings, n_threads)
        forest, bags = (
            backend.grow(seeds, lambda _: None),
            Bags(len(problem.targets), ((len(seeds), problem.sampling),)),
        )
        usage: dict[str, Any] = {"weights": weights, "voting": voting, "n_jobs": n_threads}
        return Fitted("forest", forest, self.schema, self.classes, bags, **usage), backend
