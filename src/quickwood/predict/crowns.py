"""A tree's *crown* is the splits that many rows reach. Lanes try all of them on many rows at once.

That is far more tests than a walk makes, but each costs a twelfth as much or less, and none waits for another.
The nodes just below the crown are its *exits*, numbered from the left. A turn to the right at any split closes the
exits on that split's left, and a row leaves by the first that stays open.
"""

import numpy as np

from quickwood.forest.nodes import NODE_WORDS, Links, link_at, offset_of, split_at
from quickwood.native.floats import single_bits
from quickwood.native.lanes import LANES, is_above, lanes_per_register, mask_bits, select, singles, zeros
from quickwood.native.memory import view
from quickwood.native.moves import QUADRUPLE, gather, load_quadruple, store
from quickwood.native.primitives import bit_count, whole
from quickwood.native.routines import kernel
from quickwood.predict.state import CROWN_EXITS, MASKS, Walk

_STEP = 1.5  # the cost of a step, in tests of a register of keys
_LAYING_OUT = 40  # and of putting a split in the crown


@kernel
def split_test(link: int, payload: int, links: Links) -> tuple[int, int]:
    """For lanes, a mask and a threshold. A key goes right if its bits within the mask are above the threshold."""
    is_mask = 0 - (link & links.mask_bit != 0) if MASKS else 0
    return payload | ~is_mask, payload & ~is_mask


@kernel
def lay_out_crown(walk: Walk, tree: int, n_rows: int, skips: bool) -> None:
    """The block's first `QUADRUPLE` rows tell which splits would save more steps than they cost.

    A right child waits on the stack with its rows and its parent's place.
    """
    crown, nodes, keys = walk.crown, walk.trees.nodes + NODE_WORDS * walk.pairs.base, view(walk.keys, np.int32)
    fewest = whole(QUADRUPLE * (1 + skips) * (1 / lanes_per_register() + _LAYING_OUT / n_rows) / _STEP + 0.5)
    node, rows, top, size, n_exits = walk.trees.node_starts[tree] - walk.pairs.base, -1, 0, 0, 0
    while True:
        link = link_at(nodes, node)
        if link and bit_count(rows) >= fewest and size < CROWN_EXITS - 1:
            mask, threshold = split_test(link, split_at(nodes, node), walk.trees.links)
            crown.columns[size] = column = (link & walk.column_mask) * walk.column_stride
            crown.masks[size], crown.thresholds[size], crown.closed[size] = mask, threshold, -1 << n_exits
            rights = rows & mask_bits(is_above(load_quadruple(keys, column) & mask, threshold))
            node += offset_of(walk.trees.links, link)
            crown.stack[top], crown.stack[top + 1], crown.stack[top + 2] = node + 1, rights, size
            rows, top, size = rows ^ rights, top + 3, size + 1
            continue
        crown.exits[n_exits], n_exits, top = node, n_exits + 1, top - 3
        if top < 0:
            break
        node, rows = crown.stack[top], crown.stack[top + 1]
        crown.closed[crown.stack[top + 2]] ^= -1 << n_exits
    crown.size = size


@kernel
def pass_crown(walk: Walk, first: int, end: int) -> None:
    """Put the exit of each of these rows of the block in `pairs.reached`."""
    crown, places = walk.crown, walk.pairs.reached
    for row in range(first, end, QUADRUPLE):
        keys = view(walk.keys, np.int32) + row
        closed = zeros(places, load_quadruple(places, 0))
        for split in range(crown.size):
            lanes = load_quadruple(keys, crown.columns[split])
            goes_right = is_above(lanes & crown.masks[split] if MASKS else lanes, crown.thresholds[split])
            closed = select(goes_right, closed | crown.closed[split], closed)
        first_open = (closed + 1) & (closed ^ -1)
        store(places, row - first, (single_bits(singles(first_open)) >> 23) - 127 & CROWN_EXITS - 1)
    for at in range(0, end - first, LANES):
        store(places, at, gather(crown.exits, places + at))
