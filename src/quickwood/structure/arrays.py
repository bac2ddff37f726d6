"""`Structure`: the arrays themselves, each worked out when it is first read."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import xlogy

from quickwood.data.ids import UNSEEN
from quickwood.data.matrix import Matrix
from quickwood.forest import Forest, nodes
from quickwood.forest.nodes import trees_of
from quickwood.forest.records import rows_going_left
from quickwood.structure.paths import path_matrix
from quickwood.structure.sums import Summing, derive_statistics, sum_by_feature, sum_upwards
from quickwood.structure.unpacking import NO_FORM, unpack_leaf_values, unpack_links, unpack_tests

LEAF, THRESHOLD, LEVELS, COMBINATION = range(4)  # what `Structure.kinds` holds
_KIND_OF_FORM = np.full(nodes.COMBINED + 2, LEVELS, np.int8)
_KIND_OF_FORM[[nodes.WIDE, nodes.COMBINED, NO_FORM]] = THRESHOLD, COMBINATION, LEAF
_CELLS_AT_ONCE, CACHED_CELLS = 1 << 21, 1 << 17
_BLOCK_WIDTH = 64  # columns of values at a time: enough to pay for a pass over the nodes


def _member(group: str, name: str) -> Any:
    """One of several arrays that are worked out together."""
    return property(lambda structure: getattr(structure, group)[name])


class Structure:
    """Nodes are numbered across all the trees of the forest. A right child is its left sibling plus 1."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.size, self._packed = forest, len(forest.nodes), trees_of(forest)

    @cached_property
    def _links(self) -> dict[str, np.ndarray]:
        return unpack_links(self._packed, self.size)

    @cached_property
    def _tests(self) -> dict[str, np.ndarray]:
        return unpack_tests(self._packed, self.size)

    @cached_property
    def _statistics(self) -> dict[str, np.ndarray]:
        """With `values` only if one block holds them."""
        first, arrays = deque(derive_statistics(self.forest, self._packed, _BLOCK_WIDTH), maxlen=1).pop()
        return {name: array for name, array in arrays.items() if name != "values" or first == 0}

    left = _member("_links", "left")  # -1 for a leaf
    parents = _member("_links", "parents")  # -1 for a root
    depths = _member("_links", "depths")
    features = _member("_tests", "features")  # -2 for a leaf. For a combination, its first feature.
    forms = _member("_tests", "forms")  # the kind of record that a split has, or would have
    records = _member("_tests", "records")  # where the split's record starts among the forest's, or -1
    thresholds = _member("_tests", "thresholds")  # a value goes left if it is at most this. NaN for levels.
    threshold_remainders = _member("_tests", "remainders")  # to add between integers that no float64 separates
    weights = _member("_statistics", "weights")

    @property
    def missing_left(self) -> np.ndarray:
        return self._tests["missing_left"].view(bool)

    @cached_property
    def trees(self) -> np.ndarray:
        return np.repeat(np.arange(self.forest.n_trees), np.diff(self.forest.node_starts))

    @cached_property
    def is_leaf(self) -> np.ndarray:
        return self.left < 0

    @cached_property
    def splits(self) -> np.ndarray:
        return np.flatnonzero(~self.is_leaf)

    @cached_property
    def kinds(self) -> np.ndarray:
        return _KIND_OF_FORM.take(self.forms)

    def levels_left(self, node: int) -> np.ndarray:
        """For a split on levels, whether each code goes left. The last element is for unseen levels."""
        codes = np.append(np.arange(self.forest.n_levels[self.features[node]]), UNSEEN)
        if self.records[node] < 0:
            return int(self.forest.nodes[node, 1]) >> np.where(codes < 0, nodes.UNSEEN_BIT, codes) & 1 == 0
        rows = np.broadcast_to(codes[:, None].astype(np.float64), (len(codes), self.forest.n_features))
        return rows_going_left(self.forest.records[self.records[node] :], Matrix(rows))

    def terms(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and the coefficients of a combination."""
        record = self.forest.records[self.records[node] :]
        words = record[nodes.TERMS :][: nodes.TERM_WORDS * record[nodes.N_TERMS]].reshape(-1, nodes.TERM_WORDS)
        return words[:, 0], words[:, nodes.COEFFICIENT :].copy().view(np.float64)[:, 0]

    def sum_upwards(self, table: np.ndarray) -> np.ndarray:
        """Add to each row of a float64 table, in place, the rows of all the node's descendants."""
        sum_upwards(Summing(trees=self._packed, width=table.size // self.size, table=table))
        return table

    def sum_by_feature(self, of_nodes: np.ndarray) -> np.ndarray:
        """Credit each split's number to its feature, as (trees, features). A combination's get equal parts."""
        sums = np.zeros((self.forest.n_trees, 1 + self.forest.n_features))
        sum_by_feature(Summing(trees=self._packed, table=of_nodes, sums=sums))
        return sums[:, 1:]

    @cached_property
    def _leaves(self) -> np.ndarray:
        return np.flatnonzero(self.is_leaf)

    @cached_property
    def counts(self) -> np.ndarray:
        """Distinct in-bag rows."""
        table = np.zeros(self.size)
        table[self._leaves] = self.forest.leaf_counts
        return self.sum_upwards(table).astype(np.int64)

    @cached_property
    def values(self) -> np.ndarray:
        """(nodes, width): what each node would predict as a leaf. With many classes it dwarfs the forest."""
        if self.forest.holds_medians:
            return self.forest.values
        if self.forest.width <= _BLOCK_WIDTH:
            return self._statistics["values"]
        return next(derive_statistics(self.forest, self._packed, self.forest.width))[1]["values"]

    def value_blocks(self) -> Iterator[tuple[int, np.ndarray]]:
        """`values` in bounded memory: some columns at a time, each block after the number of its first."""
        if self.forest.holds_medians or self.forest.width <= _BLOCK_WIDTH:
            yield 0, self.values
        else:
            for first, block in derive_statistics(self.forest, self._packed, _BLOCK_WIDTH):
                yield first, block["values"]

    @cached_property
    def leaf_values(self) -> Any:
        """`values` as a CSR array, in which the splits have none."""
        return unpack_leaf_values(self._packed, self.size)

    @cached_property
    def gains(self) -> np.ndarray:
        """How much each split lowers weight times impurity. 0 for a leaf."""
        if not self.forest.holds_medians:
            return self._statistics["gains"]
        gains, splits = np.zeros(self.size), self.splits
        for children in (self.left[splits], self.left[splits] + 1):
            gains[splits] += self.weights[children] * (self.impurities[splits] - self.impurities[children])
        return np.maximum(gains, 0)

    @cached_property
    def impurities(self) -> np.ndarray:
        forest = self.forest
        if forest.holds_medians:
            return forest.impurities.astype(np.float64)
        if forest.criterion == "gini":
            terms = (np.einsum("ij,ij->i", own, np.maximum(1 - own, 0)) for _, own in self.value_blocks())
            return reduce(np.add, terms) / forest.n_outputs
        if forest.criterion == "entropy":
            terms = (xlogy(own, own).sum(axis=1) for _, own in self.value_blocks())
            return np.abs(reduce(np.add, terms)) / (forest.n_outputs * np.log(2))
        totals, leaves = self.gains.copy(), self._leaves
        rows = forest.value_starts[self.trees[leaves]] + forest.nodes[leaves, 1]
        totals[leaves] = forest.impurities[rows] * self.weights[leaves]
        return self.sum_upwards(totals) / self.weights

    def paths(self, leaves: np.ndarray, n_threads: int = 1) -> Any:
        """From `Predictor.leaves`, a (rows, nodes) matrix with a 1 for each node that a row passes."""
        return path_matrix(leaves + self.forest.node_starts[:-1], self.parents, self.depths, n_threads)


def part_bounds(forest: Forest, most_cells: int, cells_per_tree: int = 0) -> list[tuple[int, int]]:
    """Runs of trees whose arrays have about this many cells, or else one tree."""
    step = max(1, most_cells // (len(forest.nodes) * (forest.width + 4) // forest.n_trees + cells_per_tree))
    return [(start, min(start + step, forest.n_trees)) for start in range(0, forest.n_trees, step)]


def in_parts(forest: Forest) -> Iterator[Structure]:
    """A few trees at a time, so that memory stays bounded."""
    return (Structure(forest.trees(*bounds)) for bounds in part_bounds(forest, _CELLS_AT_ONCE))
