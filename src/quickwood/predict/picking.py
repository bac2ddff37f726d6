"""On very wide data a forest uses few of the columns, and only those need keys."""

import dataclasses
from typing import NamedTuple

import numpy as np

from quickwood.forest import Forest
from quickwood.forest.nodes import Trees, links_for, trees_of
from quickwood.native.lanes import LANES

_FEWEST_FEATURES = 128
_MOST_OF_COLUMNS, _MOST_OF_ROW = 0.8, 0.16  # shares that pay. Along a row, picking a cell costs more than reading on.


class Picked(NamedTuple):
    """Trees whose links count only these columns. Their records still read the whole input."""

    trees: Trees
    columns: np.ndarray  # filled up to whole lanes
    pays_along_rows: bool


def with_picked_columns(forest: Forest) -> Picked | None:
    """None unless it pays. A large forest is not even looked at."""
    if forest.n_features < _FEWEST_FEATURES or len(forest.nodes) > 8 * forest.n_features:
        return None
    links, layout = forest.nodes[:, 0].view(np.uint32), links_for(forest.n_features)
    columns = links & np.uint32(layout.column_mask)
    is_used = np.bincount(columns)[1:] > 0
    used = np.flatnonzero(is_used).astype(np.int32)
    if not 0 < len(used) <= _MOST_OF_COLUMNS * forest.n_features:
        return None
    nodes, spared_bits = forest.nodes.copy(), layout.offset_shift - links_for(len(used)).offset_shift
    nodes[:, 0] = np.append(0, np.cumsum(is_used))[columns] | (links - columns) >> spared_bits
    trees = trees_of(dataclasses.replace(forest, nodes=nodes, n_levels=forest.n_levels[used]))
    return Picked(trees, np.append(used, used[:1].repeat(LANES)), len(used) <= _MOST_OF_ROW * forest.n_features)
