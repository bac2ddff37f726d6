"""Importances from the training data's decrease in impurity."""

import numpy as np

from quickwood.forest import Forest
from quickwood.parallel import run_each
from quickwood.structure.arrays import Structure, part_bounds

_CACHED_CELLS = 1 << 17


def impurity_importances(forest: Forest, n_threads: int = 1) -> np.ndarray:
    """Each tree's gains by feature, scaled to sum to 1, and averaged."""
    bounds = part_bounds(forest, max(_CACHED_CELLS, 8 * forest.n_features), forest.n_features)
    sums = np.empty((len(bounds), forest.n_features))

    def add_part(number: int) -> None:
        part = Structure(forest.trees(*bounds[number]))
        gains = part.sum_by_feature(part.gains)
        totals = gains.sum(axis=1, keepdims=True)
        sums[number] = (gains / np.where(totals > 0, totals, 1)).sum(axis=0)

    run_each(add_part, len(bounds), n_threads)
    shares = sums.sum(axis=0)
    return shares / shares.sum() if shares.any() else shares
