"""A stage for trees of one value that end a few steps below their crown, as an isolation forest's do.

Listing the pairs, and sorting out those that have stopped, would take as long as their steps. The sums are the same.
"""

from quickwood.forest.nodes import NODE_WORDS, OFFSET, is_record, link_at, payload_of, record_at
from quickwood.forest.records import record_goes_left
from quickwood.native.routines import routine
from quickwood.predict.crowns import lay_out_crown, pass_crown
from quickwood.predict.state import RECORDS, Walk
from quickwood.predict.steps import step

_STEPS = 3
MOST_MEAN_NODES = 256


@routine
def add_small_tree(walk: Walk) -> int:
    """A head start that goes all the way, and adds the leaves' values to `sums`."""
    tile, trees, base, keys = walk.tile, walk.trees, walk.pairs.base, walk.keys
    if tile.first_row == 0:
        lay_out_crown(walk, tile.tree, walk.block_end - walk.block, False)
    pass_crown(walk, tile.first_row, tile.end_row)
    nodes, reached = trees.nodes + NODE_WORDS * base, walk.pairs.reached - tile.first_row
    sums, values = walk.sums + (walk.block - walk.first_row), trees.values + trees.value_starts[tile.tree]
    mask, links, stride = walk.column_mask, trees.links, walk.column_stride
    for _ in range(_STEPS - 1):
        for row in range(tile.first_row, tile.end_row):
            reached[row] = step(nodes, keys + row, reached[row], mask, links, stride)
    for row in range(tile.first_row, tile.end_row):
        node = step(nodes, keys + row, reached[row], mask, links, stride)
        while link_at(nodes, node) or (RECORDS and is_record(nodes, node)):
            if RECORDS and is_record(nodes, node):
                record = record_at(trees, tile.tree, base + node)
                node += record[OFFSET] + 1 - record_goes_left(record, walk.cells, walk.block + row)
            node = step(nodes, keys + row, node, mask, links, stride)
        sums[row] += values[payload_of(nodes, node)]
    return 0
