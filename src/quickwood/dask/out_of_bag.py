"""Out-of-bag sums for rows that stay in their partitions."""

import itertools
from typing import Any

import numpy as np
from dask import delayed

from quickwood.dask.cluster import Cluster, SameVersion
from quickwood.dask.survey import Survey
from quickwood.data.schema import Schema
from quickwood.forest import PARTS, Forest
from quickwood.matrix import Matrix
from quickwood.prediction.out_of_bag import Bags, OutOfBag
from quickwood.prediction.predictor import Predictor

_MOST_BAG_BYTES = 1 << 28
_SPARE_BITS = 64  # the walker reads whole words


class PartitionedOutOfBag(OutOfBag):
    """The sums go out to the workers and come back, so each row still adds its trees in order."""

    def __init__(self, cluster: Cluster, survey: Survey, schema: Schema, stand_in: Matrix, width: int) -> None:
        super().__init__(stand_in, width)
        self.cluster, self.survey, self.schema = cluster, survey, schema

    def add_up_to(self, stop: int, forest: Forest, bags: Bags, hard_votes: bool, n_jobs: int | None) -> None:
        tree_bytes = sum(getattr(forest, part).nbytes for part in PARTS) // forest.n_trees
        step = max(1, min(8 * _MOST_BAG_BYTES // bags.n_rows, self.cluster.room_per_thread // (4 * tree_bytes)))
        for start in range(self.n_trees, stop, step):
            self.n_trees = min(start + step, stop)
            trees, in_bag = forest.trees(start, self.n_trees), bags.in_bag(forest.seeds, start, self.n_trees, n_jobs)
            self._add(trees.with_hard_votes() if hard_votes else trees, in_bag)

    def _add(self, forest: Forest, in_bag: np.ndarray) -> None:
        shared, tasks = delayed((forest, self.schema), traverse=False), []
        spans = [slice(first, end) for first, end in itertools.pairwise(self.survey.starts.tolist())]
        for block, rows in zip(self.survey.checked_blocks(), spans, strict=True):
            bits = in_bag[:, rows.start // 8 : rows.stop // 8 + 1]
            tasks.append(delayed(SameVersion(_vote))(block, shared, bits, rows.start % 8, self.sums[rows]))
        for at, (sums, n_votes) in self.cluster.results(tasks):
            self.sums[spans[at]] = sums
            self.n_votes[spans[at]] += n_votes


def _vote(
    block: Any, shared: tuple[Forest, Schema], bits: np.ndarray, first_bit: int, earlier_sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    (forest, schema), n_rows = shared, len(earlier_sums)
    unpacked = (np.unpackbits(own, count=first_bit + n_rows + _SPARE_BITS, bitorder="little") for own in bits)
    in_bag = np.array([np.packbits(own[first_bit:], bitorder="little") for own in unpacked])
    sums, n_votes = earlier_sums.copy(), np.zeros(n_rows, np.int32)
    Predictor(forest).add_out_of_bag(schema.encode(block), in_bag, sums, n_votes, n_jobs=1)
    return sums, n_votes
