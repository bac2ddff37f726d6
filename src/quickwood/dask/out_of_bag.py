"""Out-of-bag sums for rows that stay in their partitions."""

import copy
import itertools
from typing import Any

import numpy as np
from dask import delayed

from quickwood.dask.cluster import Cluster, SameVersion, Sized
from quickwood.dask.survey import Survey
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.forest import PARTS, Forest
from quickwood.forest.bags import SPARE_BYTES
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.predict.predictor import Predictor
from quickwood.predict.spread import Moments


class PartitionedOutOfBag(OutOfBag):
    """The sums go out to the workers and come back, so each row still adds its trees in order."""

    def __init__(self, cluster: Cluster, survey: Survey, schema: Schema, stand_in: Matrix, width: int) -> None:
        super().__init__(stand_in, width)
        self.cluster, self.survey, self.schema = cluster, survey, schema

    def _most_trees(self, forest: Forest) -> int:
        """Each batch costs a pass over the partitions, so batches are larger than in memory."""
        tree_bytes = sum(getattr(forest, part).nbytes for part in PARTS) // forest.n_trees
        return min(4 * super()._most_trees(forest), self.cluster.room_per_thread // (4 * tree_bytes))

    def _add(self, forest: Forest, in_bag: np.ndarray, n_threads: int) -> None:
        shared, tasks = delayed(Sized((forest, self.schema)), traverse=False), []
        spans = [slice(first, end) for first, end in itertools.pairwise(self.survey.starts.tolist())]
        for block, rows in zip(self.survey.checked_blocks(), spans, strict=True):
            bits = in_bag[:, rows.start // 8 : rows.stop // 8 + 1]
            tasks.append(delayed(SameVersion(_vote))(block, shared, bits, rows.start % 8, self._part(rows)))
        for at, part in self.cluster.results(tasks):
            self.sums[spans[at]], self.n_votes[spans[at]] = part.sums, part.n_votes
            if self.moments:
                self.moments.table[spans[at]] = part.moments.table

    def _part(self, rows: slice) -> "_Totals":
        moments = copy.copy(self.moments)
        if moments:
            moments.table = moments.table[rows]
        return _Totals(self.sums[rows], self.n_votes[rows], moments)


class _Totals:
    """Of one partition's rows. Dask would look inside a tuple or a dataclass."""

    def __init__(self, sums: np.ndarray, n_votes: np.ndarray, moments: Moments | None) -> None:
        self.sums, self.n_votes, self.moments = sums, n_votes, moments


def _vote(block: Any, shared: Sized, bits: np.ndarray, first_bit: int, earlier: _Totals) -> _Totals:
    (forest, schema), totals = shared.value, copy.deepcopy(earlier)  # a task may run twice, so it changes no input
    n_bits = first_bit + len(totals.sums) + 8 * SPARE_BYTES
    unpacked = (np.unpackbits(own, count=n_bits, bitorder="little") for own in bits)
    in_bag = np.array([np.packbits(own[first_bit:], bitorder="little") for own in unpacked])
    Predictor(forest).add_out_of_bag(schema.encode(block), in_bag, totals.sums, totals.n_votes, 1, totals.moments)
    return totals
