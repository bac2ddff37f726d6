"""The routines that the walker calls for a block or a tile.

A head start puts in `pairs.reached`, for each of the tile's rows, a node on its way down `tile.tree`, as far down as is
quick to find.
"""

import numpy as np

from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, Mask, count, lane_numbers, smaller
from quickwood.native.memory import view
from quickwood.native.moves import gather, load, store
from quickwood.native.routines import expect, kernel, routine
from quickwood.predict.crowns import lay_out_crown, pass_crown
from quickwood.predict.encoding import encode_block
from quickwood.predict.sifting import sift
from quickwood.predict.spines import find_exits
from quickwood.predict.state import ROUNDED, SPARSE, Walk
from quickwood.predict.steps import descend


@routine
def encode_next_block(walk: Walk) -> int:
    encode_block(walk, walk.next_block, smaller(walk.next_block + walk.block_rows, walk.end_row))
    if SPARSE:
        find_exits(walk)
    return 0


expect({ROUNDED: True}, only_in=encode_next_block)


@kernel
def wanted_rows(walk: Walk, tree: int, row: int, end: int) -> Mask:
    """Which of the block's rows from `row` on, short of `end`, the tree has to walk."""
    bits = 0
    if walk.tile.skips:
        place = row + walk.block * walk.is_out_of_bag
        bits = view(walk.skipped + (tree * walk.skipped_stride + (place >> 3)), np.int32)[0] >> (place & 7)
    return (lane_numbers() < end - row) & ((1 << lane_numbers()) & bits == 0)


@routine
def start_below_crown(walk: Walk) -> int:
    tile = walk.tile
    if tile.first_row == 0:
        lay_out_crown(walk, tile.tree, walk.block_end - walk.block, tile.skips != 0)
    pass_crown(walk, tile.first_row, tile.end_row)
    return 0


@kernel
def _sift_block(walk: Walk, tree: int) -> None:
    sieve, n_rows, size = walk.sieve, walk.block_end - walk.block, 0
    if sieve.is_in_order:
        for row in range(0, 0 if tree else n_rows, LANES):
            store(sieve.sides, row, gather(walk.keys + walk.column_stride, sieve.rows + row))
        size = n_rows
    else:
        for row in range(0, n_rows, LANES):
            wanted = wanted_rows(walk, tree, row, n_rows)
            store_selected(sieve.rows, size, lane_numbers() + row, wanted)
            size += count(wanted)
        store(sieve.rows, size, 0)
    sift(walk, tree, size)


@routine
def start_sifted(walk: Walk) -> int:
    tile = walk.tile
    if tile.first_row == 0:
        _sift_block(walk, tile.tree)
    for row in range(tile.first_row, tile.end_row, LANES):
        store(walk.pairs.reached, row - tile.first_row, load(walk.sieve.exits, row))
    return 0


@routine
def start_at_exits(walk: Walk) -> int:
    tile = walk.tile
    for row in range(tile.first_row, tile.end_row):
        walk.pairs.reached[row - tile.first_row] = walk.exits[row * walk.trees.n_trees + tile.tree] - walk.pairs.base
    return 0


@routine
def descend_tile(walk: Walk) -> int:
    descend(walk, walk.pairs.tree_ends[walk.tile.end_tree - walk.tile.first_tree])
    return 0
