"""A tree's *crown* is its first few levels. Lanes try all of its splits on many rows at once.

That is far more tests than a walk makes, but each costs a sixteenth as much, and none waits for another.
The crown is laid out as a heap: the children of slot i are 2i and 2i + 1. A leaf is its own left child.
"""

import numpy as np

from quickwood.forest.nodes import NODE_WORDS, Links, link_at, offset_of, split_at
from quickwood.native.lanes import LANES, is_above, lanes_per_register, select, smaller, zeros
from quickwood.native.memory import view
from quickwood.native.moves import QUADRUPLE, gather_words, load_quadruple, store
from quickwood.native.primitives import bit_length
from quickwood.native.routines import kernel
from quickwood.predict.state import CROWN_LEVELS, MASKS, Walk


@kernel
def split_test(link: int, payload: int, links: Links) -> tuple[int, int]:
    """For lanes, a mask and a threshold. A key goes right if its bits within the mask are above the threshold."""
    is_mask = 0 - (link & links.mask_bit != 0) if MASKS else 0
    return payload | ~is_mask, payload & ~is_mask


@kernel
def lay_out_crown(walk: Walk, tree: int, n_rows: int, skips: bool) -> None:
    """Each level costs twice the one above, and saves one step for each row that is wanted."""
    crown, nodes = walk.crown, walk.trees.nodes + NODE_WORDS * walk.pairs.base
    crown.nodes[1], crown.n_levels = walk.trees.node_starts[tree] - walk.pairs.base, 0
    worthwhile = smaller((lanes_per_register() >> 2) + 2 - skips, bit_length(n_rows) - 2)
    for level in range(smaller(worthwhile, CROWN_LEVELS) if walk.column_stride > 1 else 0):
        links = 0
        for slot in range(1 << level, 2 << level):
            node = crown.nodes[slot]
            link, left = link_at(nodes, node), node + (offset_of(walk.trees.links, link_at(nodes, node)))
            crown.nodes[slot << 1], crown.nodes[slot << 1 | 1] = left, left + (link != 0)
            crown.columns[slot] = (link & walk.column_mask) * walk.column_stride
            crown.masks[slot], crown.thresholds[slot] = split_test(link, split_at(nodes, node), walk.trees.links)
            links |= link
        if not links:
            break
        crown.n_levels += 1


@kernel
def pass_crown(walk: Walk, first: int, end: int) -> None:
    """Put the node below the crown that each of these rows of the block reaches in `pairs.reached`."""
    crown, places = walk.crown, walk.pairs.reached
    if crown.n_levels == 0:
        for at in range(0, end - first, LANES):
            store(places, at, crown.nodes[1])
        return
    for row in range(first, end, QUADRUPLE):
        keys = view(walk.keys, np.int32) + row
        slots = zeros(places, load_quadruple(places, 0))
        for level in range(crown.n_levels):
            rights = zeros(places, slots)
            for slot in range(1 << level, 2 << level):
                lanes = load_quadruple(keys, crown.columns[slot])
                goes_right = is_above(lanes & crown.masks[slot] if MASKS else lanes, crown.thresholds[slot])
                rights = select(goes_right, rights | 1 << (slot - (1 << level)), rights)
            slots = slots + slots + (rights >> slots & 1)
        store(places, row - first, slots)
    below = view(crown.nodes + (1 << crown.n_levels), np.uint8)
    for at in range(0, end - first, LANES):
        store(places, at, gather_words(below, places + at, 4))
