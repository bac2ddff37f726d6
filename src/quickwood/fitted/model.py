"""`Fitted`: all that a fit has learnt. Estimators hold one, and tools, the store and exports take one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.data.sources import source_of
from quickwood.fitted.fingerprint import Fingerprint
from quickwood.fitted.mixture import Mixture
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.predict.predictor import Predictor
from quickwood.structure import impurity_importances
from quickwood.support.parallel import thread_count


class Part(Protocol):
    """What one kind of forest keeps beyond its trees: a frozen dataclass of arrays and numbers, saved by field."""

    def check(self, fitted: "Fitted") -> None:
        """Raise ValueError if it does not match the trees, or a kernel could follow it out of bounds."""


Kept = TypeVar("Kept", bound=Part)
# For each criterion whose leaves are no estimate of y: the task, and the tools that serve it.
_OTHER_TASKS = {
    "log_rank": ("survival", "score, oob_permutation_importance, shap_values, partial_dependence or report"),
    "isolation": ("anomaly", "score_samples, shap_values, partial_dependence or report"),
    "effect": ("causal", "its own methods, partial_dependence or report"),
}


@dataclass(frozen=True, eq=False)
class Fitted:
    name: str  # of the estimator, for messages
    forest: Forest
    schema: Schema
    classes: tuple[np.ndarray, ...]  # for each output; empty in regression
    bags: Bags | None = None  # None for a tree that stands alone
    seed: int = 0  # of the trees' seeds, with which a warm start goes on
    weights: np.ndarray | None = None  # how many rows each training row stands for, unless all are alike
    fingerprints: tuple[Fingerprint, ...] = ()  # one for each training set
    parts: Mapping[type, Part] = field(default_factory=dict)
    # These two follow the estimator's parameters, which may change after the fit.
    voting: str = "soft"
    n_jobs: int | None = None

    def part(self, kind: type[Kept]) -> Kept | None:
        return self.parts.get(kind)  # type: ignore[return-value]

    def needed(self, kind: type[Kept], what: str) -> Kept:
        if (part := self.part(kind)) is None:
            raise ValueError(f"The forest does not hold {what}. Fit it again.")
        return part

    def with_parts(self, *parts: Part) -> "Fitted":
        return replace(self, parts={**self.parts, **{type(part): part for part in parts}}) if parts else self

    @property
    def task(self) -> str:
        if self.forest.criterion in _OTHER_TASKS:
            return _OTHER_TASKS[self.forest.criterion][0]
        return "classification" if self.classes else "regression"

    def require_targets(self, tool: str) -> None:
        """For a tool that compares the leaves with y."""
        if self.forest.criterion in _OTHER_TASKS:
            raise ValueError(
                f"{tool} is for forests that predict classes or numbers, which {self.name} does not. "
                f"Use {_OTHER_TASKS[self.forest.criterion][1]}."
            )

    @property
    def n_threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def has_samples(self) -> bool:
        """Whether some tree grew on a known sample of the rows, so that others are out of bag."""
        return self.bags is not None and any(sampling for _, sampling in self.bags.runs)

    @property
    def groups(self) -> np.ndarray | None:
        """A number from 0 for each training row, if the latest trees drew whole groups."""
        plan = self.bags and self.bags.runs[-1][1]
        return plan.units - plan.units.min() if plan and plan.has_groups and plan.units is not None else None

    @property
    def n_rows(self) -> int:
        """Of the latest training set. A lone tree knows only of those that had weight."""
        return int(self.forest.leaf_counts.sum()) if self.bags is None else self.bags.n_rows

    @cached_property
    def predictor(self) -> Predictor:
        """The walker of the forest as it votes."""
        return Predictor(self.forest.with_hard_votes() if self.voting == "hard" else self.forest)

    @cached_property
    def _plain_member(self) -> "Fitted":
        return self.part(Mixture).plain(self)  # type: ignore[union-attr]

    @property
    def bagged(self) -> "Fitted":
        """The trees that are alike and independent: all of them, or a mixture's plain forest."""
        return self._plain_member if Mixture in self.parts else self

    def importances(self) -> np.ndarray:
        """Each feature's share of the decrease in impurity."""
        mixture = self.part(Mixture)
        shares = mixture.importances(self) if mixture else impurity_importances(self.forest, self.n_threads)
        return self.schema.by_feature(shares)

    def encode(self, X: Any) -> Matrix:
        return self.schema.encode(X, self.name, self.n_threads)

    def few_rows(self, X: Any) -> np.ndarray | None:
        """X as floats, if it is so few rows that checking them the long way would be most of the work."""
        schema = self.schema
        if type(X) is np.ndarray:
            if X.ndim == 2 and 0 < len(X) <= self.predictor.few_rows and X.shape[1] == schema.n_features:
                return X if X.dtype.char in "fd" and not schema.kinds else None
        elif type(X) is dict and schema.names:
            return schema.few_rows.encode([map(X.__getitem__, schema.names)])
        elif type(X) is list and schema.names and 0 < len(X) <= self.predictor.few_rows and set(map(type, X)) == {dict}:
            return schema.few_rows.encode([map(record.__getitem__, schema.names) for record in X])
        return None

    def for_rows(
        self, X: Any, shape: tuple[int, ...], dtype: Any, fill: Callable[[Matrix, np.ndarray, int], None]
    ) -> np.ndarray:
        """A result of this shape for each row, which `fill(matrix, results, n_threads)` writes a chunk at a time."""
        source, n_threads = source_of(X), self.n_threads
        result = np.empty((source.shape[0], *shape), dtype)
        for rows, matrix in self.schema.encode_chunks(source, self.name, n_threads):
            fill(matrix, result[rows], n_threads)
        return result

    def values(self, X: Any) -> np.ndarray:
        """The mean of the trees' values, as (rows, width)."""
        if (rows := self.few_rows(X)) is not None:
            return self.predictor.few_values(rows)
        return self.for_rows(X, (self.forest.width,), np.float64, self.predictor.fill_values)

    def leaves(self, X: Any) -> np.ndarray:
        """The leaf that each row reaches, as (rows, trees)."""
        return self.for_rows(X, (self.forest.n_trees,), np.int64, self.predictor.fill_leaves)

    def by_output(self, shares: np.ndarray) -> list[np.ndarray]:
        return np.split(shares, np.cumsum(self.forest.n_classes)[:-1], axis=1)

    def labels(self, shares: np.ndarray) -> np.ndarray:
        """The leading class of each row, or with several outputs a row of them."""
        if len(self.classes) == 1:
            return self.classes[0][shares.argmax(axis=1)]
        outputs = zip(self.classes, self.by_output(shares), strict=True)
        return np.column_stack([classes[part.argmax(axis=1)] for classes, part in outputs])

    def in_bag(self, start: int, stop: int) -> np.ndarray:
        """`Bags.in_bag` of these trees."""
        assert self.bags is not None
        return self.bags.in_bag(self.forest.seeds, start, stop, self.n_threads)

    def add_votes(self, sums: OutOfBag) -> OutOfBag:
        """Bring the training rows' out-of-bag sums up to the last tree."""
        assert self.bags is not None
        if mixture := self.part(Mixture):
            mixture.add_votes(self, sums)
        else:
            sums.add_up_to(self.forest.n_trees, self.forest, self.bags, self.voting == "hard", self.n_threads)
        return sums
