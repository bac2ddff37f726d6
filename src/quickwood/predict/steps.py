"""Takes a tile of (row, tree) pairs to their leaves.

A step is two passes over the pairs: one fetches their nodes, and the other their keys. So no load waits for another.
"""

import numpy as np

from quickwood.forest.nodes import (
    KIND,
    LEAST_CLASS,
    LISTED,
    NODE_WORDS,
    OFFSET,
    RECORD,
    Links,
    link_at,
    offset_of,
    payload_of,
    split_at,
)
from quickwood.forest.records import record_goes_left
from quickwood.native.compress import store_others, store_selected
from quickwood.native.lanes import LANES, count, ints, is_above, lane_numbers, larger, select
from quickwood.native.memory import Span, prefetch, view
from quickwood.native.moves import gather, gather_pairs, load, store
from quickwood.native.primitives import is_below
from quickwood.native.reductions import lane_sum
from quickwood.native.routines import kernel
from quickwood.predict.state import MASKS, RECORDS, Walk

_MOST_KEPT = 0.6  # pairs that have stopped are dropped once no more than this share goes on
_FEWEST_IN_LANES = 9
_ALL_BITS = 2**32 - 1


@kernel
def step(nodes: Span[np.uint32], keys: Span[np.uint32], at: int, columns: int, links: Links, stride: int) -> int:
    """The next node. A link of 0 leads to itself."""
    link, threshold = link_at(nodes, at), split_at(nodes, at)
    key = keys[(link & columns) * stride]
    if MASKS:  # a level's key is one bit, so it is above what is left of it outside the mask only if it is inside
        threshold = select(link & links.mask_bit != 0, key & ~threshold, threshold)
    return at + offset_of(links, link) + is_below(threshold, key)


@kernel
def _fetch_nodes(walk: Walk, n_walking: int) -> int:
    """Return how many pairs are at a split."""
    pairs, nodes, n_splits = walk.pairs, walk.trees.nodes + NODE_WORDS * walk.pairs.base, ints(0)
    for at in range(0, n_walking, LANES):
        links, splits = gather_pairs(nodes, pairs.nodes + at)
        store(pairs.links, at, links)
        store(pairs.splits, at, splits)
        store(pairs.key_places, at, (links & walk.column_mask) * walk.column_stride + load(pairs.key_starts, at))
        n_splits += select(links == 0, 0, ints(1))
    return lane_sum(n_splits) - (-n_walking & LANES - 1) * (pairs.links[0] != 0)


@kernel
def _prefetch_nodes(walk: Walk, first: int) -> None:
    """A load that misses the cache holds up all that follows it. A prefetch does not, so more misses overlap."""
    for at in range(first, first + LANES):
        prefetch(walk.trees.nodes + NODE_WORDS * walk.pairs.base, NODE_WORDS * walk.pairs.nodes[at])


@kernel
def _take_turns(walk: Walk, n_walking: int) -> None:
    """`step`, for the nodes that were fetched."""
    pairs, layout, is_far = walk.pairs, walk.trees.links, walk.tile.is_far
    for at in range(0, n_walking, LANES):
        keys, links, thresholds = (
            gather(walk.keys, pairs.key_places + at),
            load(pairs.links, at),
            load(pairs.splits, at),
        )
        if MASKS:
            thresholds = select(links & layout.mask_bit != 0, keys & (thresholds ^ -1), thresholds)
        lefts = load(pairs.nodes, at) + (links >> layout.offset_shift & offset_of(layout, _ALL_BITS))
        store(pairs.nodes, at, lefts + select(is_above(keys, thresholds), ints(1), 0))
        if is_far:
            _prefetch_nodes(walk, larger(0, at - LANES))
    if is_far:
        _prefetch_nodes(walk, n_walking - 1 & -LANES)


@kernel
def _step_singly(walk: Walk, n_walking: int) -> int:
    """For too few pairs to fill lanes, or to spread out the misses of a cold tree. Return how many have moved."""
    pairs, nodes, n_moved = walk.pairs, walk.trees.nodes + NODE_WORDS * walk.pairs.base, 0
    places, starts, layout = view(pairs.nodes, np.uint32), view(pairs.key_starts, np.uint32), walk.trees.links
    for at in range(n_walking):
        node = step(nodes, walk.keys + starts[at], places[at], walk.column_mask, layout, walk.column_stride)
        prefetch(nodes, NODE_WORDS * node)
        n_moved, places[at] = n_moved + is_below(places[at], node), node
    return n_moved


@kernel
def _advance(walk: Walk, n_walking: int) -> int:
    """Step until enough pairs have stopped, and return how many have not. The last fetch shows which."""
    pairs, is_few = walk.pairs, n_walking < _FEWEST_IN_LANES
    most_kept, is_single = 0 if is_few else _MOST_KEPT * n_walking, is_few or walk.tile.is_cold != 0
    while is_single and _step_singly(walk, n_walking) > most_kept:
        pass
    store(pairs.nodes, n_walking, pairs.nodes[0])  # the last lanes repeat the first pair
    store(pairs.key_starts, n_walking, pairs.key_starts[0])
    while True:
        n_splits = _fetch_nodes(walk, n_walking)
        if n_splits and not is_single:
            _take_turns(walk, n_walking)
        if n_splits <= most_kept:
            return n_splits


@kernel
def _drop_stopped(walk: Walk, n_walking: int, n_stopped: int) -> int:
    """Move the pairs whose link is 0 to the list of those that have stopped. Return how many go on."""
    pairs, n_kept = walk.pairs, 0
    for at in range(0, n_walking, LANES):
        numbers, nodes = load(pairs.numbers, at), load(pairs.nodes, at)
        goes_on = (load(pairs.links, at) != 0) & (lane_numbers() < n_walking - at)
        store_selected(pairs.key_starts, n_kept, load(pairs.key_starts, at), goes_on)
        store_selected(pairs.numbers, n_kept, numbers, goes_on)
        store_selected(pairs.nodes, n_kept, nodes, goes_on)
        store_others(pairs.stopped_numbers, n_stopped + at - n_kept, numbers, goes_on)
        store_others(pairs.stopped_nodes, n_stopped + at - n_kept, nodes, goes_on)
        n_kept += count(goes_on)
    return n_kept


@kernel
def _note_stopped(walk: Walk, n_stopped: int) -> None:
    pairs, nodes = walk.pairs, walk.trees.nodes + NODE_WORDS * walk.pairs.base
    for at in range(n_stopped):
        number, node = pairs.stopped_numbers[at], pairs.stopped_nodes[at]
        pairs.reached[number], pairs.payloads[number] = node, payload_of(nodes, node)


@kernel
def _record_of(walk: Walk, number: int) -> Span[np.int32]:
    pairs = walk.pairs
    return walk.trees.records + (pairs.first_record - RECORD + pairs.record_starts[number] + pairs.payloads[number])


@kernel
def _step_by_records(walk: Walk, n_waiting: int) -> None:
    """Move the waiting pairs past their records. Lists of levels go last, to spare an unpredictable branch."""
    pairs, nodes = walk.pairs, walk.trees.nodes + NODE_WORDS * walk.pairs.base
    waiting, turns, n_early, n_late = pairs.waiting, pairs.links, 0, 0
    for at in range(n_waiting):
        waiting[n_early] = turns[n_late] = number = waiting[at]
        is_late = _record_of(walk, number)[KIND] == LISTED
        n_early, n_late = n_early + 1 - is_late, n_late + is_late
    for at in range(0, n_late, LANES):
        store(waiting, n_early + at, load(turns, at))
    for at in range(n_waiting):
        number, record = waiting[at], _record_of(walk, waiting[at])
        node = pairs.reached[number] + record[OFFSET] + 1
        node -= record_goes_left(record, walk.cells, walk.block + pairs.rows[number])
        pairs.reached[number], pairs.payloads[number], pairs.links[at] = (
            node,
            payload_of(nodes, node),
            link_at(nodes, node),
        )


@kernel
def _pass_records(walk: Walk, n_walking: int, n_stopped: int) -> int:
    """Send on the pairs that have stopped at a record, and not at a leaf. Return how many are walking now."""
    pairs, n_waiting, first_new = walk.pairs, 0, n_walking
    _note_stopped(walk, n_stopped)
    for at in range(n_stopped):
        pairs.waiting[n_waiting] = number = pairs.stopped_numbers[at]
        n_waiting += pairs.payloads[number] < LEAST_CLASS
    while n_waiting:
        _step_by_records(walk, n_waiting)
        n_moved, n_waiting = n_waiting, 0
        for at in range(n_moved):
            pairs.waiting[n_waiting] = pairs.numbers[n_walking] = number = pairs.waiting[at]
            n_waiting += (pairs.links[at] == 0) & (pairs.payloads[number] < LEAST_CLASS)
            n_walking += pairs.links[at] != 0
    for at in range(first_new, n_walking):
        number = pairs.numbers[at]
        pairs.nodes[at], pairs.key_starts[at] = pairs.reached[number], pairs.rows[number] * walk.row_stride
    return n_walking


@kernel
def _list_walking(walk: Walk, n_pairs: int, n_splits: int) -> int:
    """The first `_drop_stopped`. Each pair is still at its number, so results need no scatter."""
    pairs, n_walking = walk.pairs, 0
    for at in range(0, n_pairs, LANES):
        nodes, payloads, is_split = load(pairs.nodes, at), load(pairs.splits, at), load(pairs.links, at) != 0
        goes_on = (is_split | (payloads < LEAST_CLASS) if RECORDS else is_split) & (lane_numbers() < n_pairs - at)
        store(pairs.reached, at, nodes)
        store(pairs.payloads, at, payloads)
        if n_splits or RECORDS:
            store_selected(pairs.numbers, n_walking, lane_numbers() + at, goes_on)
            store_selected(pairs.key_starts, n_walking, load(pairs.key_starts, at), goes_on)
            store_selected(pairs.nodes, n_walking, nodes, goes_on)
            n_walking += count(goes_on)
    return n_walking


@kernel
def descend(walk: Walk, n_pairs: int) -> None:
    """Take each pair from its place in `pairs.nodes` to a leaf, and fill `pairs.reached` and `pairs.payloads`."""
    pairs, n_walking, n_stopped, is_listed = walk.pairs, n_pairs, 0, False
    for at in range(0, n_pairs, LANES):
        store(pairs.key_starts, at, load(pairs.rows, at) * walk.row_stride)
    while n_walking:
        n_splits = _advance(walk, n_walking)
        if is_listed:
            n_kept = _drop_stopped(walk, n_walking, n_stopped)
            n_walking, n_stopped = n_kept, n_stopped + n_walking - n_kept
        else:
            n_walking, is_listed = _list_walking(walk, n_pairs, n_splits), True
        if RECORDS:
            n_walking, n_stopped = _pass_records(walk, n_walking, n_stopped), 0
    _note_stopped(walk, n_stopped)
