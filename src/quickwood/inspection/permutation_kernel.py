"""Measures how a tree's out-of-bag loss rises when each group of features is permuted.

The tree's out-of-bag rows are shuffled into a ring, in which each row's donor is the next. A row walks down
once. Where its donor would first turn the other way at a test of some group, a detour starts, on which the
row has the donor's values for that group. A group that causes no detour leaves the row in its leaf.
"""

import numpy as np

from quickwood.data.matrix import read_cell
from quickwood.forest.nodes import (
    OFFSET,
    TERM_WORDS,
    feature_of,
    features_read,
    is_record,
    link_at,
    payload_of,
    record_at,
)
from quickwood.forest.streams import PERMUTATION
from quickwood.inspection.routing import Mixer, mixed_goes_left
from quickwood.native.lanes import rounded, select, smaller
from quickwood.native.memory import Span, Struct, is_raised, prefetch
from quickwood.native.primitives import below, random_bits
from quickwood.native.routines import kernel, routine
from quickwood.predict.encoding import encode_block, key_of
from quickwood.predict.state import RECORDS, SPARSE, Walk
from quickwood.predict.steps import step

# A detour's tag holds, from its low bits up: the row's slot in the tile, the group, and the detour's number.
_GROUP_SHIFT, _NUMBER_SHIFT = 8, 40
_SLOT, _GROUP = 2**_GROUP_SHIFT - 1, 2 ** (_NUMBER_SHIFT - _GROUP_SHIFT) - 1
MOST_TILE_ROWS = _SLOT + 1
NO_GROUP = -1
_WEIGHT_STEPS = 2.0**14
_LINE_KEYS, _PREFETCHED_KEYS = 16, 256


class Tile(Struct):
    """The rows that walk together. Each has a slot."""

    size: int
    rows: Span[np.int32]  # and then the last one's donor
    key_starts: Span[np.int64]
    leaves: Span[np.int64]
    losses: Span[np.float64]
    weights: Span[np.float64]
    turned: Span[np.uint8]  # for each group and slot: whether there is a detour already
    n_detours: int
    detours: Span[np.int64]  # their tags
    detour_nodes: Span[np.int64]  # where each starts, and later where it ends
    places: Span[np.int64]  # for each row or detour that is still walking, its node
    tags: Span[np.int64]


class Permuter(Struct):
    walk: Walk  # with the keys of every row, if they are dense
    tile: Tile
    mixer: Mixer
    n_rows: int
    tile_rows: int
    n_groups: int
    column_groups: Span[np.int32]  # for each column of keys
    targets: Span[np.float64]  # (rows, outputs). A class is its column in the trees' values.
    is_weighted: int
    weights: Span[np.float64]  # of mean 1
    n_outputs: int
    is_classifier: int  # then the trees' values are hard votes
    first_tree: int
    end_tree: int
    seed: int
    seeds: Span[np.int64]
    in_bag: Span[np.uint8]
    in_bag_stride: int
    rows: Span[np.int32]  # the tree's ring
    sizes: Span[np.float64]  # for each tree, the weight of the rows that are out of bag
    rises: Span[np.float64]  # (trees, groups): the summed rise in loss
    by_class: int
    class_rises: Span[np.float64]  # (groups, classes), over all trees. Whole numbers, so their order is free.
    class_sizes: Span[np.float64]
    notes_leaves: int  # in place of losses
    reached: Span[np.int32]  # (groups, rows): the payloads at the ends of detours. Then those of the rows' own leaves.


@routine
def encode_rows(walk: Walk) -> int:
    encode_block(walk, 0, walk.end_row)
    return 0


@kernel
def _shuffle_out_of_bag(job: Permuter, tree: int) -> int:
    rows, in_bag, size = job.rows, job.in_bag + tree * job.in_bag_stride, 0
    for row in range(job.n_rows):
        rows[size] = row
        size += 1 - (in_bag[row >> 3] >> (row & 7) & 1)
    key = random_bits(random_bits(job.seeds[tree], PERMUTATION), job.seed)
    for at in range(size):
        other = below(random_bits(key, at), at + 1)
        rows[at], rows[other] = rows[other], rows[at]
    rows[size] = rows[0]
    return size


@kernel
def _keys_at(walk: Walk, keys: Span[np.uint32], node: int, start: int) -> Span[np.uint32]:
    """A row's keys. Of a sparse row, only the one that this node reads is encoded."""
    if not SPARSE:
        return keys + start
    link = link_at(walk.trees.nodes, node)
    if link:
        value, remainder = read_cell(walk.cells, start, feature_of(walk.trees.links, link))
        keys[link & walk.column_mask] = (
            0 if value != value and link & walk.trees.links.missing_bit else key_of(value, remainder)
        )
    return keys


@kernel
def _step_by_record(job: Permuter, tree: int, node: int, slot: int, group: int) -> int:
    record, tile = record_at(job.walk.trees, tree, node), job.tile
    goes_left = mixed_goes_left(record, job.mixer, job.walk.cells, tile.rows[slot], tile.rows[slot + 1], group)
    return node + record[OFFSET] + 1 - goes_left


@kernel
def _pass_record(job: Permuter, tree: int, node: int, slot: int, n_turns: int) -> tuple[int, int]:
    """The row's next node, and the new number of turns."""
    features, n_features = features_read(record_at(job.walk.trees, tree, node))
    own = _step_by_record(job, tree, node, slot, NO_GROUP)
    for term in range(n_features):
        group = job.mixer.groups[features[TERM_WORDS * term]]
        other = _step_by_record(job, tree, node, slot, group)
        job.tile.detours[n_turns], job.tile.detour_nodes[n_turns] = group << _GROUP_SHIFT | slot, other
        n_turns += other != own
    return own, n_turns


@kernel
def _keep_first_turns(tile: Tile, n_detours: int, n_turns: int) -> int:
    """Of the turns that follow the detours in their lists, make detours of those that are the first of their tag."""
    tags, starts, turned = tile.detours, tile.detour_nodes, tile.turned
    for turn in range(n_detours, n_turns):
        tag = tags[turn]
        tags[n_detours], starts[n_detours] = tag, starts[turn]
        n_detours += 1 - turned[tag]
        turned[tag] = 1
    return n_detours


@kernel
def _start_tile(job: Permuter, tree: int) -> None:
    """The ring's rows lie all over memory, so their cache misses are made to overlap."""
    walk, tile = job.walk, job.tile
    for slot in range(tile.size + 1):
        tile.places[slot], tile.tags[slot] = walk.trees.node_starts[tree], slot
        tile.key_starts[slot] = start = tile.rows[slot] * walk.row_stride
        prefetch(job.targets, tile.rows[slot] * job.n_outputs)
        for at in range(0, smaller(walk.row_stride + _LINE_KEYS - 1, _PREFETCHED_KEYS), _LINE_KEYS):
            prefetch(walk.keys, start + at)


@kernel
def _is_split(nodes: Span[np.uint32], node: int) -> bool:
    return (link_at(nodes, node) != 0) | is_record(nodes, node) if RECORDS else link_at(nodes, node) != 0


@kernel
def _walk_rows(job: Permuter, tree: int) -> None:
    """Find each row's leaf, and where its detours start."""
    walk, tile, groups = job.walk, job.tile, job.column_groups
    nodes, keys, mask, links = walk.trees.nodes, walk.keys, walk.column_mask, walk.trees.links
    places, slots, starts, n_walking, n_detours = tile.places, tile.tags, tile.key_starts, tile.size, 0
    while n_walking:
        n_kept, n_turns = 0, n_detours
        for at in range(n_walking):
            node, slot = places[at], slots[at]
            if RECORDS and is_record(nodes, node):
                own, n_turns = _pass_record(job, tree, node, slot, n_turns)
            else:
                own = step(nodes, _keys_at(walk, keys, node, starts[slot]), node, mask, links, 1)
                other = step(nodes, _keys_at(walk, keys, node, starts[slot + 1]), node, mask, links, 1)
                tag = groups[link_at(nodes, node) & mask] << _GROUP_SHIFT | slot
                tile.detours[n_turns], tile.detour_nodes[n_turns] = tag, other
                n_turns += other != own
            places[n_kept], slots[n_kept], tile.leaves[slot] = own, slot, own
            n_kept += _is_split(nodes, own)
        n_walking, n_detours = n_kept, _keep_first_turns(tile, n_detours, n_turns)
    tile.n_detours = n_detours


@kernel
def _walk_detours(job: Permuter, tree: int) -> None:
    walk, tile, groups = job.walk, job.tile, job.column_groups
    nodes, keys, mask, links = walk.trees.nodes, walk.keys, walk.column_mask, walk.trees.links
    places, tags, ends, n_walking = tile.places, tile.tags, tile.detour_nodes, tile.n_detours
    for number in range(n_walking):
        places[number], tags[number] = ends[number], number << _NUMBER_SHIFT | tile.detours[number]
    while n_walking:
        n_kept = 0
        for at in range(n_walking):
            node, tag = places[at], tags[at]
            slot, group = tag & _SLOT, tag >> _GROUP_SHIFT & _GROUP
            own, donor = tile.key_starts[slot], tile.key_starts[slot + 1]
            for _ in range(2):
                start = select(groups[link_at(nodes, node) & mask] == group, donor, own)
                node = step(nodes, _keys_at(walk, keys, node, start), node, mask, links, 1)
            if RECORDS and is_record(nodes, node):
                node = _step_by_record(job, tree, node, slot, group)
            places[n_kept], tags[n_kept], ends[tag >> _NUMBER_SHIFT] = node, tag, node
            n_kept += _is_split(nodes, node)
        n_walking = n_kept


@kernel
def _loss(job: Permuter, tree: int, leaf: int, row: int) -> float:
    """Wrong votes or squared errors, summed over the outputs."""
    trees, targets, loss = job.walk.trees, job.targets + row * job.n_outputs, 0.0
    payload = payload_of(trees.nodes, leaf)
    if payload < 0:
        return np.float64(-1 - payload != targets[0])
    values = trees.values + (trees.value_starts[tree] + payload) * trees.width
    for output in range(job.n_outputs):
        error = 1 - values[np.int64(targets[output])] if job.is_classifier else values[output] - targets[output]
        loss += error * error
    return loss


@kernel
def _add_rises(job: Permuter, tree: int) -> None:
    """A row and its donor stand for as many pairs as the product of their weights, which is put on a grid."""
    tile, rises = job.tile, job.rises + tree * job.n_groups
    for slot in range(tile.size):
        tile.losses[slot] = _loss(job, tree, tile.leaves[slot], tile.rows[slot])
        weight = job.weights[tile.rows[slot]] * job.weights[tile.rows[slot + 1]] if job.is_weighted else 1.0
        tile.weights[slot] = weight = rounded(weight * _WEIGHT_STEPS)
        job.sizes[tree] += weight
        if job.by_class:
            job.class_sizes[int(job.targets[tile.rows[slot]])] += weight
    for number in range(tile.n_detours):
        slot, group = tile.detours[number] & _SLOT, tile.detours[number] >> _GROUP_SHIFT
        rise = (_loss(job, tree, tile.detour_nodes[number], tile.rows[slot]) - tile.losses[slot]) * tile.weights[slot]
        rises[group] += rise
        if job.by_class:
            job.class_rises[group * job.walk.trees.width + int(job.targets[tile.rows[slot]])] += rise
        tile.turned[tile.detours[number]] = 0


@kernel
def _note_leaves(job: Permuter) -> None:
    tile, nodes = job.tile, job.walk.trees.nodes
    for slot in range(tile.size):
        job.reached[job.n_groups * job.n_rows + tile.rows[slot]] = payload_of(nodes, tile.leaves[slot])
    for number in range(tile.n_detours):
        slot, group = tile.detours[number] & _SLOT, tile.detours[number] >> _GROUP_SHIFT
        job.reached[group * job.n_rows + tile.rows[slot]] = payload_of(nodes, tile.detour_nodes[number])
        tile.turned[tile.detours[number]] = 0


@routine
def permute_trees(job: Permuter) -> int:
    tile = job.tile
    for tree in range(job.first_tree, job.end_tree):
        size = _shuffle_out_of_bag(job, tree)
        for first in range(0, size, job.tile_rows):
            if is_raised(job.walk.stop):
                return 0
            tile.rows, tile.size = job.rows + first, smaller(job.tile_rows, size - first)
            _start_tile(job, tree)
            _walk_rows(job, tree)
            _walk_detours(job, tree)
            if job.notes_leaves:
                _note_leaves(job)
            else:
                _add_rises(job, tree)
    return 0
