"""Importances from the training data's decrease in impurity."""

import numpy as np

from quickwood.forest import Forest
from quickwood.structure.arrays import CACHED_CELLS, Structure, part_bounds
from quickwood.support.parallel import map_each


def impurity_importances(forest: Forest, n_threads: int = 1, by_tree: bool = True) -> np.ndarray:
    """Each tree's gains by feature, scaled to sum to 1 if `by_tree`, and averaged."""

    def shares_of(bounds: tuple[int, int]) -> np.ndarray:
        part = Structure(forest.trees(*bounds))
        gains = part.sum_by_feature(part.gains)
        totals = gains.sum(axis=1, keepdims=True)
        return (gains / np.where((totals > 0) & by_tree, totals, 1)).sum(axis=0)

    parts = part_bounds(forest, max(CACHED_CELLS, 32 * forest.n_features), forest.n_features)
    shares = np.sum(map_each(shares_of, parts, n_threads), axis=0)
    return shares / shares.sum() if shares.any() else shares
