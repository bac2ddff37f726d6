"""Every kind of split on levels as one kind: a set of codes that go one way, while all others go the other."""

from dataclasses import dataclass

import numpy as np

from quickwood.forest.nodes import (
    CUT,
    HASH_RANGE,
    HASHED,
    LISTED,
    LISTED_LEVELS,
    MASK,
    MASK_LEVELS,
    MASKED,
    N_LISTED,
    OTHERS_LEFT,
    SALT,
    UNSEEN_BIT,
    hash_levels,
)
from quickwood.structure.arrays import Structure


@dataclass(frozen=True)
class LevelSets:
    """A node's set is `codes[start : start + size]`. Sets may overlap, so they take little room until read.

    Unseen levels are in no set, so the set is the side that they do not take.
    """

    codes: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    go_right: np.ndarray

    def members(self, nodes: np.ndarray) -> np.ndarray:
        """The sets of these nodes, one after the other."""
        sizes = self.sizes[nodes]
        return self.codes[np.arange(sizes.sum()) + np.repeat(self.starts[nodes] - (sizes.cumsum() - sizes), sizes)]


def level_sets(part: Structure) -> LevelSets:
    records, kinds = part.forest.records, part.forms
    starts, sizes = np.zeros((2, part.size), np.int64)
    go_right, heads = np.zeros(part.size, bool), part.records

    listed = np.flatnonzero(kinds == LISTED)
    starts[listed], sizes[listed] = heads[listed] + LISTED_LEVELS, records[heads[listed] + N_LISTED]
    go_right[listed] = records[heads[listed] + OTHERS_LEFT]

    masked = np.flatnonzero(kinds == MASKED)
    masks, in_record = part.forest.nodes[masked, 1], part.records[masked] >= 0
    masks[in_record] = records[heads[masked[in_record]] + MASK]
    go_right[masked] = masks >> UNSEEN_BIT == 0
    levels = np.arange(MASK_LEVELS, dtype=np.int32)
    is_member = (masks[:, None] >> levels & 1) == go_right[masked, None]
    is_member &= levels < part.forest.n_levels[part.features[masked], None]
    sizes[masked] = is_member.sum(axis=1)
    starts[masked] = len(records) + sizes[masked].cumsum() - sizes[masked]
    codes = [records, np.broadcast_to(levels, is_member.shape)[is_member]]

    # In the order of its hash, the levels that reach a split and take one side are a run.
    hashed = np.flatnonzero(kinds == HASHED)
    go_right[hashed], salts, cuts = records[heads[hashed] + np.array([[OTHERS_LEFT], [SALT], [CUT]])]
    orders = part.features[hashed] << 32 | salts.view(np.uint32)
    lows, highs = _reachable_hashes(part, hashed, orders, cuts)
    lows, highs = np.where(go_right[hashed], (np.maximum(cuts, lows), highs), (lows, np.minimum(cuts, highs)))
    n_codes = sum(map(len, codes))
    for order in np.unique(orders):
        own = np.flatnonzero(orders == order)
        levels = np.arange(part.forest.n_levels[order >> 32], dtype=np.int32)
        hashes = np.asarray(hash_levels(levels, salts[own[0]]))
        codes.append(np.argsort(hashes, kind="stable").astype(np.int32))
        first, end = np.searchsorted(hashes[codes[-1]], (lows[own], highs[own]), side="right")
        starts[hashed[own]], sizes[hashed[own]] = n_codes + first, np.maximum(end - first, 0)
        n_codes += len(hashes)
    return LevelSets(np.concatenate(codes), starts, sizes, go_right)


def _reachable_hashes(
    part: Structure, hashed: np.ndarray, orders: np.ndarray, cuts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each hashed split, the range (low, high] that its ancestors on the same hash let through."""
    order_of, cut_of = np.full((2, part.size), -1)
    order_of[hashed], cut_of[hashed] = orders, cuts
    lows, highs = np.full(len(hashed), -1), np.full(len(hashed), HASH_RANGE)
    climbing, children = np.arange(len(hashed)), hashed
    while len(climbing):
        has_parent = part.parents[children] >= 0
        climbing, children = climbing[has_parent], children[has_parent]
        parents = part.parents[children]
        same, is_left = order_of[parents] == orders[climbing], part.left[parents] == children
        np.minimum.at(highs, climbing[same & is_left], cut_of[parents[same & is_left]])
        np.maximum.at(lows, climbing[same & ~is_left], cut_of[parents[same & ~is_left]])
        children = parents
    return lows, highs
