"""What a survival forest keeps beyond its trees, and the curves that it gives."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.data.lifetimes import Lifetimes, read_lifetimes
from quickwood.data.matrix import Matrix
from quickwood.data.sources import source_of
from quickwood.fitted.model import Fitted
from quickwood.fitted.training_data import check_training
from quickwood.predict.curves import INCIDENCE, MEDIAN, MEDIAN_BITS, SURVIVAL, Steps, Summing, sum_steps
from quickwood.support.parallel import run_each
from quickwood.support.room import check_room

_PAIRS_AT_ONCE, _WORK_PER_TASK = 1 << 20, 1 << 20
_PAIR_WORK = 16  # as many results as take the time of one row in one tree
_LARGE_BYTES = 1 << 28


@dataclass(frozen=True, eq=False)
class Survival:
    """It goes with the training rows' `Lifetimes`, which are a part too."""

    event_times: np.ndarray  # the distinct ones, of rows that had weight
    steps: Steps

    def check(self, fitted: Fitted) -> None:
        (lifetimes := lifetimes_in(fitted)).check(fitted)
        expected = lifetimes.distinct_times(fitted.weights, of_events=True)
        if not (len(expected) and self.event_times.dtype == np.float64 and np.array_equal(self.event_times, expected)):
            raise ValueError("The event times are not those of the training rows.")
        self.steps.check(fitted.forest, len(self.event_times))


def survival_of(fitted: Fitted) -> Survival:
    return fitted.needed(Survival, "its leaves' curves")


def lifetimes_in(fitted: Fitted) -> Lifetimes:
    return fitted.needed(Lifetimes, "its training times")


def training_matrix(fitted: Fitted, X: Any, y: Any) -> Matrix:
    """X encoded, if X and y are the training data. The entries are known already."""
    matrix, known = check_training(fitted, fitted.encode(X)), lifetimes_in(fitted)
    if not read_lifetimes(y, fitted.n_rows, causes=known.causes).ends_like(known):
        raise ValueError("y is not this model's training data. Pass the same X and y as to fit, in the same order.")
    return matrix


@dataclass(frozen=True)
class Curves:
    """The curves of the rows of X. Out of bag, X is the training data, and a row that every tree drew means nothing."""

    fitted: Fitted
    X: Any
    is_out_of_bag: bool = False

    @property
    def _event_times(self) -> np.ndarray:
        return survival_of(self.fitted).event_times

    def at(self, times: np.ndarray, kind: int) -> np.ndarray:
        """As (rows, times), or for incidences as (rows, causes, times)."""
        shape = (self.fitted.forest.width, len(times)) if kind == INCIDENCE else (len(times),)
        n_rows, ordered = source_of(self.X).shape[0], np.sort(times)
        if (n_bytes := 8 * n_rows * int(np.prod(shape))) > _LARGE_BYTES:
            check_room(n_bytes, f"The curves of {n_rows:,} rows at {len(times):,} times", "Pass fewer times.")
        curves = self._sums(kind, shape, np.searchsorted(ordered, self._event_times), len(times))
        return curves if np.array_equal(ordered, times) else curves[..., np.searchsorted(ordered, times)]

    def medians(self) -> np.ndarray:
        n_times = len(self._event_times)
        slots = self._sums(MEDIAN, (), np.arange(n_times), n_times).astype(np.intp)
        return np.append(self._event_times, np.inf).take(slots, mode="clip")

    def restricted_means(self, horizon: float) -> np.ndarray:
        """Each loss takes away the share of the horizon that is still to come."""
        times = self._event_times
        return horizon * self._sums(SURVIVAL, (), times >= horizon, 1, 1 - np.minimum(times, horizon) / horizon)

    def _sums(self, kind: int, shape: tuple[int, ...], slots: np.ndarray, size: int, factors: Any = None) -> np.ndarray:
        fitted, forest, steps, n_done = self.fitted, self.fitted.forest, survival_of(self.fitted).steps, 0
        shared = {"kind": kind, "n_trees": forest.n_trees, "n_causes": forest.width, "n_slots": size}
        arrays = {"starts": steps.starts, "places": steps.places, "hazards": steps.hazards}
        arrays |= {"slots": slots.astype(np.int32), "factors": np.ones(len(slots)) if factors is None else factors}
        in_bag = fitted.in_bag(0, forest.n_trees) if self.is_out_of_bag else None
        task_rows = max(1, _WORK_PER_TASK // (_PAIR_WORK * forest.n_trees + int(np.prod(shape))))

        def add(nodes: np.ndarray, results: np.ndarray, n_threads: int) -> None:
            def task(number: int) -> None:
                rows = slice(number * task_rows, (number + 1) * task_rows)
                own = {"nodes": nodes[rows], "results": results[rows], "bins": np.empty(1 << MEDIAN_BITS)}
                sum_steps(Summing(n_rows=len(nodes[rows]), **own, **shared, **arrays))

            run_each(task, -(-len(nodes) // task_rows), n_threads)

        def fill(matrix: Matrix, results: np.ndarray, n_threads: int) -> None:
            nonlocal n_done
            for start in range(0, len(results), step := max(1, _PAIRS_AT_ONCE // forest.n_trees)):
                nodes = fitted.predictor.leaves(matrix.rows(slice(start, start + step)), n_threads)
                nodes += forest.node_starts[:-1]
                rows, n_done = np.arange(n_done, n_done + len(nodes)), n_done + len(nodes)
                if in_bag is not None:
                    nodes[(in_bag[:, rows >> 3] >> (rows & 7) & 1 == 1).T] = -1
                add(nodes, results[start : start + step], n_threads)

        return fitted.for_rows(self.X, shape, np.float64, fill)
