"""Thresholds that stand for rounding the input to float32 first, as scikit-learn does.

They lie between two float32, so a forest stores them as records, and every tool reads them exactly. But a walker
that rounds its input too can have them back in 8-byte nodes, which are ten times as fast.
"""

import dataclasses
from typing import Any

import numpy as np

from quickwood.forest import Forest, nodes

_NO_REMAINDERS = 2.0**52  # below this, rounding a cell's value is rounding the cell


def rounding_bounds(thresholds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each t, the largest x with `float32(x) <= t`, as a float64 and a remainder for 64-bit integers.

    That is halfway from the last float32 at or below t to the next, or just short of it if the tie rounds up.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = thresholds.astype(np.float32)
        below = np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)
        halfway = (below.astype(np.float64) + np.nextafter(below, np.inf)) / 2
        bounds = np.where(halfway.astype(np.float32) == below, halfway, np.nextafter(halfway, -np.inf))
        integers_between = np.where((bounds >= -(2.0**63)) & (bounds < 2.0**64), halfway - bounds - 1, 0)
    return bounds, np.maximum(integers_between, 0).astype(np.int32)


def for_rounded_input(forest: Forest) -> Forest | None:
    """The forest that does with input rounded to float32 what this one does with the input itself.

    None if a split would notice the rounding, or none would gain by it. Records read the input as it is.
    """
    if not len(forest.records) or forest.nodes[forest.node_starts[:-1], 0].any() or forest.nodes[:, 0].any():
        return None
    splits = np.flatnonzero(forest.nodes[:, 1] < nodes.LEAST_CLASS)
    places = forest.record_starts[np.searchsorted(forest.node_starts, splits, side="right") - 1]
    places += forest.nodes[splits, 1].astype(np.int64) - nodes.RECORD
    if (forest.records[places + nodes.KIND] != nodes.WIDE).any():
        return None
    feature, offset, missing_left, remainder = (
        forest.records[places + word].astype(np.int64)
        for word in (nodes.RECORD_FEATURE, nodes.OFFSET, nodes.MISSING_LEFT, nodes.REMAINDER)
    )
    links: Any = nodes.new_link(nodes.links_for(forest.n_features), feature, missing_left, offset)
    bounds = np.column_stack([forest.records[places + nodes.THRESHOLD + word] for word in range(2)]).view(np.float64)[
        :, 0
    ]
    fits = (links >> 32 == 0) & ((np.abs(bounds) < _NO_REMAINDERS) | (bounds == np.inf)) & (remainder == 0)
    fits &= rounding_bounds(bounds)[0] == bounds
    if not fits.any():
        return None
    narrow, singles = forest.nodes.copy(), (bounds[fits].astype(np.float32) + 0).view(np.int32)
    narrow[splits[fits], 0], narrow[splits[fits], 1] = links[fits], nodes.single_keys(singles)
    return dataclasses.replace(forest, nodes=narrow, records=forest.records[:0] if fits.all() else forest.records)
