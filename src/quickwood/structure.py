"""A forest's nodes as plain arrays, one element for each node, derived on demand from its compact form."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from quickwood import nodes
from quickwood.forest import Forest
from quickwood.matrix import Cells, Matrix
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import routine
from quickwood.prediction.records import record_goes_left

LEAF, THRESHOLD, LEVELS, COMBINATION = range(4)  # what `Structure.kinds` holds
_CELLS_AT_ONCE = 1 << 21


class _Sweep(Struct):
    size: int
    width: int
    left: Span[np.int64]
    table: Span[np.float64]


@routine
def _sum_upwards(sweep: _Sweep) -> int:
    table, width = sweep.table, sweep.width
    for node in range(sweep.size - 1, -1, -1):
        for at in range(width if sweep.left[node] >= 0 else 0):
            table[node * width + at] += (
                table[sweep.left[node] * width + at] + table[(sweep.left[node] + 1) * width + at]
            )
    return 0


@routine
def _count_downwards(sweep: _Sweep) -> int:
    for node in range(sweep.size):
        if sweep.left[node] >= 0:
            sweep.table[sweep.left[node]] = sweep.table[sweep.left[node] + 1] = sweep.table[node] + 1
    return 0


class _Routing(Struct):
    record: Span[np.int32]
    cells: Cells
    n_rows: int
    goes_left: Span[np.uint8]


@routine
def _route_rows(routing: _Routing) -> int:
    for row in range(routing.n_rows):
        routing.goes_left[row] = record_goes_left(routing.record, routing.cells, row)
    return 0


class Structure:
    """Nodes are numbered across all the trees of the forest. A right child is its left sibling plus 1."""

    def __init__(self, forest: Forest) -> None:
        self.forest, self.size = forest, len(forest.nodes)
        self._links, self._payloads = forest.nodes[:, 0].view(np.uint32).astype(np.int64), forest.nodes[:, 1]
        self._bits = nodes.column_bits(forest.n_features)
        self.trees = np.repeat(np.arange(forest.n_trees), np.diff(forest.node_starts))
        self.has_record = (self._links == 0) & (self._payloads < nodes.LEAST_CLASS)
        self.is_leaf = (self._links == 0) & ~self.has_record
        places = self._payloads[self.has_record].astype(np.int64) - nodes.RECORD
        self._records = forest.record_starts[self.trees[self.has_record]] + places

    def _field(self, of_links: np.ndarray, word: int, of_leaves: int) -> np.ndarray:
        of_links[self.has_record] = self.forest.records[self._records + word]
        of_links[self.is_leaf] = of_leaves
        return of_links

    def record_of(self, node: int) -> np.ndarray:
        """The words from the start of a node's record on."""
        return self.forest.records[
            self.forest.record_starts[self.trees[node]] + int(self._payloads[node]) - nodes.RECORD :
        ]

    @cached_property
    def left(self) -> np.ndarray:
        """-1 for a leaf."""
        offsets = self._field(self._links >> (self._bits + 2), nodes.OFFSET, 0)
        return np.where(self.is_leaf, -1, np.arange(self.size) + offsets)

    @cached_property
    def splits(self) -> np.ndarray:
        return np.flatnonzero(~self.is_leaf)

    @cached_property
    def parents(self) -> np.ndarray:
        """-1 for a root."""
        parents = np.full(self.size, -1)
        parents[self.left[self.splits]] = parents[self.left[self.splits] + 1] = self.splits
        return parents

    @cached_property
    def features(self) -> np.ndarray:
        """-2 for a leaf. For a combination, its first feature."""
        return self._field((self._links & (1 << self._bits) - 1) - 1, nodes.RECORD_FEATURE, -2)

    @cached_property
    def missing_left(self) -> np.ndarray:
        return self._field(self._links >> self._bits & 1, nodes.MISSING_LEFT, 0).astype(bool)

    @cached_property
    def _record_kinds(self) -> np.ndarray:
        return self._field(np.where(self._links >> (self._bits + 1) & 1, nodes.MASKED, nodes.WIDE), nodes.KIND, -1)

    @cached_property
    def kinds(self) -> np.ndarray:
        meanings = {nodes.WIDE: THRESHOLD, nodes.COMBINED: COMBINATION, -1: LEAF}
        return np.array([meanings.get(kind, LEVELS) for kind in (*range(nodes.COMBINED + 1), -1)])[self._record_kinds]

    @cached_property
    def thresholds(self) -> np.ndarray:
        """A value goes left if it is at most this. NaN for a split on levels, and -2 for a leaf."""
        with np.errstate(invalid="ignore"):
            thresholds = nodes.thresholds_of(self._payloads).astype(np.float64)
        numeric = self.kinds[self.has_record] != LEVELS
        words = self.forest.records[self._records[numeric, None] + nodes.BODY + np.arange(2)]
        thresholds[np.flatnonzero(self.has_record)[numeric]] = words.view(np.float64)[:, 0]
        thresholds[self.kinds == LEVELS], thresholds[self.is_leaf] = np.nan, -2
        return thresholds

    @cached_property
    def threshold_remainders(self) -> np.ndarray:
        """What to add to a threshold between two integers that no float64 separates."""
        remainders, wide = np.zeros(self.size, np.int64), self.kinds[self.has_record] == THRESHOLD
        remainders[np.flatnonzero(self.has_record)[wide]] = self.forest.records[self._records[wide] + nodes.BODY + 2]
        return remainders

    def levels_left(self, node: int) -> np.ndarray:
        """For a split on levels, whether each code goes left. The last element is for unseen levels."""
        codes = np.append(np.arange(self.forest.n_levels[self.features[node]]), nodes.UNSEEN)
        if not self.has_record[node]:
            return int(self._payloads[node]) >> np.where(codes < 0, nodes.UNSEEN_BIT, codes) & 1 == 0
        rows = np.broadcast_to(codes[:, None].astype(np.float64), (len(codes), self.forest.n_features))
        goes_left = np.empty(len(codes), np.uint8)
        _route_rows(
            _Routing(record=self.record_of(node), cells=Matrix(rows).cells(), n_rows=len(codes), goes_left=goes_left)
        )
        return goes_left.view(bool)

    def terms(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """The features and the coefficients of a combination."""
        body = self.record_of(node)[nodes.BODY :]
        words = body[3 : 3 + 3 * body[2]].reshape(-1, 3)
        return words[:, 0], words[:, 1:].copy().view(np.float64)[:, 0]

    def sum_upwards(self, table: np.ndarray) -> np.ndarray:
        """Add to each row of a float64 table, in place, the rows of all the node's descendants."""
        _sum_upwards(_Sweep(size=self.size, width=table.size // self.size, left=self.left, table=table))
        return table

    def _from_leaves(self, of_leaves: np.ndarray) -> np.ndarray:
        table = np.zeros(self.size)
        table[self.is_leaf] = of_leaves
        return self.sum_upwards(table)

    @cached_property
    def depths(self) -> np.ndarray:
        depths = np.zeros(self.size)
        _count_downwards(_Sweep(size=self.size, left=self.left, table=depths))
        return depths.astype(np.int64)

    @cached_property
    def counts(self) -> np.ndarray:
        """Distinct in-bag rows."""
        return self._from_leaves(self.forest.leaf_counts).astype(np.int64)

    @cached_property
    def weights(self) -> np.ndarray:
        return self._from_leaves(self.forest.leaf_weights)

    @cached_property
    def _valued_leaves(self) -> tuple[np.ndarray, np.ndarray]:
        """The leaves that have a row in the forest's values, and those rows."""
        leaves = np.flatnonzero(self.is_leaf & (self._payloads >= 0))
        return leaves, self.forest.value_starts[self.trees[leaves]] + self._payloads[leaves]

    @cached_property
    def leaf_values(self) -> np.ndarray:
        """(nodes, width), with zeros for the splits."""
        values, (leaves, rows) = np.zeros((self.size, self.forest.width)), self._valued_leaves
        values[leaves] = self.forest.values[rows]
        pure = np.flatnonzero(self.is_leaf & (self._payloads < 0))
        values[pure, -1 - self._payloads[pure]] = 1
        return values

    @cached_property
    def values(self) -> np.ndarray:
        """(nodes, width): what each node would predict as a leaf."""
        if self.forest.criterion == "absolute_error":
            return self.forest.values
        shares = (self.weights / self.weights[self.forest.node_starts[self.trees]])[:, None]
        with np.errstate(invalid="ignore"):  # a leaf's share can underflow, but then its own value is used
            return np.where(
                self.is_leaf[:, None], self.leaf_values, self.sum_upwards(self.leaf_values * shares) / shares
            )

    @property
    def _n_outputs(self) -> int:
        return len(self.forest.n_classes) or self.forest.width

    @cached_property
    def gains(self) -> np.ndarray:
        """How much each split lowers weight times impurity. 0 for a leaf."""
        gains, splits, criterion = np.zeros(self.size), self.splits, self.forest.criterion
        for children in (self.left[splits], self.left[splits] + 1):
            if criterion == "absolute_error":
                distances = self.impurities[splits] - self.impurities[children]
            elif criterion in ("gini", "squared_error"):
                distances = ((self.values[children] - self.values[splits]) ** 2).sum(axis=1) / self._n_outputs
            else:
                child, parent = self.values[children], self.values[splits]
                distances = (xlogy(child, child) - xlogy(child, parent)).sum(axis=1) / self._n_outputs
            gains[splits] += self.weights[children] * distances
        return np.maximum(gains, 0) / (np.log(2) if criterion == "entropy" else 1)

    @cached_property
    def impurities(self) -> np.ndarray:
        criterion = self.forest.criterion
        if criterion == "absolute_error":
            return self.forest.impurities.astype(np.float64)
        if criterion == "gini":
            return (self.values * np.maximum(1 - self.values, 0)).sum(axis=1) / self._n_outputs
        if criterion == "entropy":
            return np.abs(xlogy(self.values, self.values).sum(axis=1)) / (self._n_outputs * np.log(2))
        totals, (leaves, rows) = self.gains.copy(), self._valued_leaves
        totals[leaves] = self.forest.impurities[rows] * self.weights[leaves]
        return self.sum_upwards(totals) / self.weights

    def sum_by_feature(self, of_nodes: np.ndarray) -> np.ndarray:
        """Credit each split's number to its feature. A combination's features get equal parts."""
        single = self.splits[self.kinds[self.splits] != COMBINATION]
        sums = np.bincount(self.features[single], of_nodes[single], self.forest.n_features).astype(np.float64)
        combined = self.kinds[self.has_record] == COMBINATION
        bodies, numbers = self._records[combined] + nodes.BODY, of_nodes[self.has_record][combined]
        sizes = self.forest.records[bodies + 2]
        for term in range(sizes.max(initial=0)):
            has_term = sizes > term
            np.add.at(sums, self.forest.records[bodies[has_term] + 3 + 3 * term], (numbers / sizes)[has_term])
        return sums

    def paths(self, leaves: np.ndarray) -> Any:
        """From `Predictor.leaves`, a (rows, nodes) matrix with a 1 for each node that a row passes."""
        current = (leaves + self.forest.node_starts[:-1]).ravel()
        ends = np.cumsum(self.depths[current] + 1)
        indices, places = np.empty(ends[-1], np.int64), ends - 1
        while len(current):
            indices[places], current = current, self.parents[current]
            places, current = places[current >= 0] - 1, current[current >= 0]
        starts = np.append(0, ends[leaves.shape[1] - 1 :: leaves.shape[1]])
        return sparse.csr_matrix((np.ones(len(indices), np.int64), indices, starts), (len(leaves), self.size))


def in_parts(forest: Forest) -> Any:
    """The `Structure` of a few trees at a time, so that memory stays bounded."""
    step = max(1, _CELLS_AT_ONCE * forest.n_trees // (len(forest.nodes) * (forest.width + 4)))
    for start in range(0, forest.n_trees, step):
        yield Structure(forest.trees(start, min(start + step, forest.n_trees)))


def impurity_importances(forest: Forest) -> np.ndarray:
    """Each tree's gains by feature, scaled to sum to 1, and averaged."""
    sums = np.zeros(forest.n_features)
    for part in in_parts(forest):
        totals = np.bincount(part.trees, part.gains)
        sums += part.sum_by_feature(part.gains / np.where(totals > 0, totals, 1)[part.trees])
    return sums / sums.sum() if sums.any() else sums
