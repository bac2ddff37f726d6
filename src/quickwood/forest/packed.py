"""`Forest`: fitted trees as one immutable bundle of flat arrays."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.support.parallel import run_each

# Each array that holds all the trees one after the other, and the array that tells where each tree starts.
PARTS = {
    "nodes": "node_starts",
    "leaf_counts": "leaf_starts",
    "leaf_weights": "leaf_starts",
    "values": "value_starts",
    "impurities": "value_starts",
    "records": "record_starts",
}
STARTS = ("node_starts", "value_starts", "record_starts")
LOG_ODDS = "log_odds"
CLASS_CRITERIA, MEDIAN_CRITERION = ("gini", "entropy", LOG_ODDS), "absolute_error"
_BYTES_PER_THREAD = 1 << 21


@dataclass(frozen=True, eq=False)
class Forest:
    """`quickwood.forest.nodes` describes `nodes` and `records`. What a tree's nodes point at is counted from the
    tree's own start, so forests can be sliced and joined without rewriting them.
    """

    criterion: str
    n_levels: np.ndarray  # int32, for each feature: how many category levels, or 0 for a number
    n_classes: tuple[int, ...]  # for each output; empty in regression
    seeds: np.ndarray  # int64, for each tree
    nodes: np.ndarray  # int32, (n, 2)
    leaf_counts: np.ndarray  # distinct in-bag rows, for each leaf in the order of the nodes
    leaf_weights: np.ndarray  # the same rows' weight. Both have the narrowest dtype that is exact.
    values: np.ndarray  # float64, (n, outputs or all classes): means, medians or class shares
    impurities: np.ndarray  # for each row of `values`, in regression
    records: np.ndarray  # int32
    node_starts: np.ndarray  # int64, one more than there are trees
    value_starts: np.ndarray
    record_starts: np.ndarray

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def n_trees(self) -> int:
        return len(self.seeds)

    @property
    def n_features(self) -> int:
        return len(self.n_levels)

    @property
    def width(self) -> int:
        """How many numbers a leaf predicts."""
        return self.values.shape[1]

    @property
    def n_outputs(self) -> int:
        return len(self.n_classes) or self.width

    @property
    def holds_medians(self) -> bool:
        """They cannot be derived from the leaves, so then every node has a row of `values`."""
        return self.criterion == MEDIAN_CRITERION

    @property
    def holds_log_odds(self) -> bool:
        """Then `predict.log_odds` turns the trees' mean into shares. Each leaf's values sum to 0."""
        return self.criterion == LOG_ODDS

    @property
    def output_sizes(self) -> np.ndarray:
        """How many of a leaf's numbers belong to each output."""
        return np.array(self.n_classes or [1] * self.width, np.intp)

    def by_output(self, values: np.ndarray) -> np.ndarray:
        """From (n, width) to (n, outputs, most classes), padded with zeros."""
        sizes = self.output_sizes
        if sizes.min() == sizes.max():
            return values.reshape(len(values), len(sizes), -1)
        padded = np.zeros((len(values), len(sizes), sizes.max()))
        padded[:, np.arange(sizes.max()) < sizes[:, None]] = values
        return padded

    @cached_property
    def leaf_starts(self) -> np.ndarray:
        return (self.node_starts + np.arange(self.n_trees + 1)) // 2

    def trees(self, start: int, stop: int) -> "Forest":
        """Some of the trees, sharing this forest's memory."""
        changes: dict[str, Any] = {"seeds": self.seeds[start:stop]}
        for part, starts in PARTS.items():
            changes[part] = getattr(self, part)[getattr(self, starts)[start] : getattr(self, starts)[stop]]
        for starts in STARTS:
            changes[starts] = getattr(self, starts)[start : stop + 1] - getattr(self, starts)[start]
        return dataclasses.replace(self, **changes)

    def with_hard_votes(self) -> "Forest":
        """The forest in which each leaf gives its whole vote to its leading class."""
        votes = np.zeros_like(self.values)
        for first, size in zip(class_starts(self.n_classes), self.n_classes, strict=True):
            votes[np.arange(len(votes)), first + self.values[:, first : first + size].argmax(axis=1)] = 1
        return dataclasses.replace(self, values=votes)


def class_starts(n_classes: Sequence[int]) -> np.ndarray:
    """For each output, the place of its first class among the classes of all."""
    return np.cumsum(n_classes) - n_classes


def join(forests: list[Any], n_threads: int = 1) -> Forest:
    """All the trees, in order. The list is emptied as it is copied, so that no tree is held twice for long."""
    if len(forests) == 1:
        return forests.pop()
    joined: dict[str, Any] = {"seeds": np.concatenate([forest.seeds for forest in forests])}
    for starts in STARTS:
        joined[starts] = _starts([np.diff(getattr(forest, starts)) for forest in forests])
    places = {}
    for part in PARTS:
        places[part] = _starts([[len(getattr(forest, part)) for forest in forests]])
        dtype = np.result_type(*{getattr(forest, part).dtype for forest in forests})
        joined[part] = np.empty((places[part][-1], *getattr(forests[0], part).shape[1:]), dtype)
    shared = {name: getattr(forests[0], name) for name in ("criterion", "n_levels", "n_classes")}

    def copy(number: int) -> None:
        for part, place in places.items():
            joined[part][place[number] : place[number + 1]] = getattr(forests[number], part)
        forests[number] = None

    run_each(copy, len(forests), min(n_threads, 1 + joined["nodes"].nbytes // _BYTES_PER_THREAD))
    return Forest(**shared, **joined)


def _starts(sizes: Sequence[Any]) -> np.ndarray:
    return np.cumsum(np.concatenate([[0], *sizes]), dtype=np.int64)


def narrowest(numbers: np.ndarray, top: float | None = None, are_whole: bool = False) -> np.ndarray:
    """A copy of numbers that are not negative, as unsigned integers if that loses nothing. `top` is their largest."""
    top = numbers.max(initial=0) if top is None else top
    if top < 2**32 and top % 1 == 0:
        whole = numbers.astype(np.uint8 if top < 2**8 else np.uint16 if top < 2**16 else np.uint32)
        if are_whole or numbers.dtype.kind != "f" or top == 0 or np.array_equal(whole, numbers):
            return whole
    return numbers.copy()
