"""The training rows that each tree did not see."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.forest import Forest, class_starts
from quickwood.prediction.predictor import Predictor
from quickwood.progress import progress_bar
from quickwood.structure import Structure
from quickwood.training_data import fitted_forest, training_data

_PAIRS_AT_ONCE = 1 << 22


@dataclass(frozen=True)
class HeldOutTree:
    number: int
    structure: Structure
    rows: np.ndarray  # those that are out of bag
    leaves: np.ndarray  # the node that each of them reaches


class HeldOut:
    """A forest that left rows out of its trees, with its checked training data."""

    def __init__(self, model: Any, X: Any, y: Any) -> None:
        self.model, self.forest = model, fitted_forest(model)
        if not hasattr(model, "_bags") or not any(sampling for _, sampling in model._bags.runs):
            raise ValueError(
                f"This {type(model).__name__} has no out-of-bag rows: its trees took every row, or their samples are "
                "not known. Fit a forest with bootstrap=True, or use sklearn.inspection on data that was held out."
            )
        if y is None:
            raise ValueError("Out-of-bag results need the training targets, but y is None.")
        self.matrix, self.targets = training_data(model, X, y)
        self.n_rows, self.n_outputs = self.targets.shape
        n_classes = self.forest.n_classes
        # For each row and output, its class's column in the trees' values.
        self.columns: Any = self.targets + class_starts(n_classes) if n_classes else None

    def batches(self, size: int) -> Iterator[tuple[int, Forest, np.ndarray]]:
        """Up to `size` trees at a time: the number of the first, the trees, and their bits from `Bags.in_bag`."""
        any_left_out = False
        for first in range(0, self.forest.n_trees, size):
            end = min(first + size, self.forest.n_trees)
            in_bag = self.model._bags.in_bag(self.forest.seeds, first, end, self.model._n_jobs())
            any_left_out = any_left_out or bool((np.bitwise_count(in_bag).sum(axis=1) < self.n_rows).any())
            yield first, self.forest.trees(first, end), in_bag
        if not any_left_out:
            raise ValueError("This forest has no out-of-bag rows: every tree drew every row. Lower max_samples.")

    def trees(self, progress: bool | None, hard_votes: bool = False) -> Iterator[HeldOutTree]:
        """Each tree in turn, unless it left no row out."""
        with progress_bar(self.forest.n_trees, "tree", progress) as advance:
            for first, batch, in_bag in self.batches(max(1, _PAIRS_AT_ONCE // self.n_rows)):
                leaves = Predictor(batch).leaves(self.matrix, self.model._n_jobs())
                for at, bits in enumerate(in_bag):
                    rows = np.flatnonzero(np.unpackbits(~bits, count=self.n_rows, bitorder="little"))
                    if len(rows):
                        tree = batch.trees(at, at + 1)
                        structure = Structure(tree.with_hard_votes() if hard_votes else tree)
                        yield HeldOutTree(first + at, structure, rows, leaves[rows, at])
                    advance(1)
