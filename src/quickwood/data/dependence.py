"""Reads `groups` and `time`, which say how rows depend on each other."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, Column
from quickwood.data.sources import ArraySource, Source, column_of, source_of

N_STRETCHES = 80
_LATER_SHARE = 0.25
_LARGE_SHARE, _LARGE_FACTOR = 0.05, 10  # of all the other groups, and of their mean


@dataclass(frozen=True, eq=False)
class Dependence:
    groups: np.ndarray | None = None  # int32, from 0. They are numbered as they come, which tells nothing of names.
    stretches: np.ndarray | None = None  # uint8: stretches of time, in order, that have about as many rows each

    @property
    def blocks(self) -> np.ndarray | None:
        """Rows with the same number err alike."""
        return self.groups if self.stretches is None else self.stretches

    def updated(self, other: "Dependence") -> "Dependence":
        return replace(self, **{name: own for name, own in vars(other).items() if own is not None})

    def of_rows(self, rows: np.ndarray) -> "Dependence":
        return Dependence(*(None if own is None else own[rows] for own in (self.groups, self.stretches)))

    def check(self, weights: np.ndarray | None) -> None:
        counted = self if weights is None else self.of_rows(np.flatnonzero(weights))
        among = " among the rows that have weight" * (weights is not None)
        if counted.groups is not None and not np.ptp(counted.groups):
            raise ValueError(f"groups has only one group{among}, so none can be held out. Give at least two.")
        if counted.stretches is not None and not np.ptp(counted.stretches):
            raise ValueError(f"time has only one value{among}, so no later rows can be held out.")

    def is_later(self, weights: np.ndarray | None) -> np.ndarray:
        """The last quarter of the rows that have weight, or the nearest to it that keeps equal times together."""
        assert self.stretches is not None
        distinct, counts = np.unique(
            self.stretches if weights is None else self.stretches[weights > 0], return_counts=True
        )
        shares_after = 1 - counts.cumsum()[: max(1, len(counts) - 1)] / counts.sum()
        return self.stretches > distinct[np.abs(shares_after - _LATER_SHARE).argmin()]

    def judging_weights(self, weights: np.ndarray | None) -> np.ndarray | None:
        """What rows count for out of bag. One huge group is one observation, and must not drown the others."""
        if self.groups is None:
            return weights
        totals = np.bincount(self.groups, weights)
        others = totals.sum() - totals
        most = others * max(_LARGE_SHARE, _LARGE_FACTOR / (np.count_nonzero(totals) - 1))
        if (totals <= most).all() or not most.all():
            return weights
        return (most / np.maximum(totals, most))[self.groups] * (1 if weights is None else weights)


def read_dependence(X: Any, groups: Any, time: Any) -> tuple[Any, Dependence]:
    """X without any column that `groups` names, and what the two arguments say."""
    if groups is None and time is None:
        return X, Dependence()
    source = source_of(X)
    found = dependence_of(_named(source, groups, "groups"), _named(source, time, "time"), source.shape[0])
    return source.without(groups) if is_name(groups) and not isinstance(source, ArraySource) else source, found


def dependence_of(groups: Any, time: Any, n_rows: int) -> Dependence:
    """Each is None, or has a value for each row."""
    return Dependence(
        None if groups is None else group_numbers(_whole_column(groups, "groups", n_rows).as_category().values),
        None if time is None else stretches_of(_times(_whole_column(time, "time", n_rows))),
    )


def is_name(given: Any) -> bool:
    return isinstance(given, str | int | np.integer)


def check_name(name: Any, names: list[Any] | None, argument: str) -> None:
    if name not in (names or ()):
        has = "no such column" if names else "no column names"
        raise ValueError(f"{argument} names the column {name!r}, but X has {has}. Pass a value for each row.")


def _named(source: Source, given: Any, argument: str) -> Any:
    if not is_name(given):
        return given
    check_name(given, source.names, argument)
    return source.column((source.names or []).index(given), given, argument == "groups")


def _whole_column(given: Any, argument: str, n_rows: int) -> Column:
    column = given if isinstance(given, Column) else column_of(given, argument, n_rows, argument == "groups")
    if (missing := column.is_missing()).any():
        raise ValueError(
            f"{argument} is missing in {missing.sum():,} of the rows, first in row {missing.argmax()}. "
            "Drop or fill those rows."
        )
    return column


def _times(column: Column) -> np.ndarray:
    column = column if column.is_ordered else column.as_numbers()
    if column.kind == CATEGORY and not column.is_ordered:
        example = (column.distinct or [""])[0]
        raise ValueError(f"time must hold dates or numbers, but it holds text such as {example!r}. Parse it first.")
    return column.values


def group_numbers(codes: np.ndarray) -> np.ndarray:
    """Renumber small whole numbers in the order in which they first occur."""
    firsts = np.full(codes.max() + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return np.argsort(np.argsort(firsts)).astype(np.int32)[codes]


def stretches_of(times: np.ndarray) -> np.ndarray:
    ends = np.sort(times)[(np.arange(1, N_STRETCHES) * len(times) - 1) // N_STRETCHES]
    stretches = np.searchsorted(ends, times)
    # The last time keeps a stretch of its own, even if the rows before it are few.
    return np.where(times == times.max(), stretches + (np.ptp(stretches) == 0), stretches).astype(np.uint8)
