"""Takes a tile of (row, tree) pairs to their leaves. A pass moves each pair one step, so no step waits for another."""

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
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers, larger, select
from quickwood.native.memory import Span, prefetch, view
from quickwood.native.moves import gather_words, load, store
from quickwood.native.primitives import is_below
from quickwood.native.routines import kernel
from quickwood.predict.state import MASKS, RECORDS, TILE, Walk

_STEPS = 3  # between two looks at which pairs have stopped
_GROUP = 8
_NEAR_NODES = 1 << 15  # a tree of so few stays in the cache from one full tile to the next


@kernel
def step(nodes: Span[np.uint32], keys: Span[np.uint32], at: int, columns: int, links: Links, stride: int) -> int:
    """The next node. A link of 0 leads to itself."""
    link, threshold = link_at(nodes, at), split_at(nodes, at)
    key = keys[(link & columns) * stride]
    if MASKS:  # a level's key is one bit, so it is above what is left of it outside the mask only if it is inside
        threshold = select(link & links.mask_bit != 0, key & ~threshold, threshold)
    return at + offset_of(links, link) + is_below(threshold, key)


@kernel
def _is_far(walk: Walk) -> bool:
    """A load that misses the cache holds up all that follows it. A prefetch does not, so far more misses overlap."""
    return walk.trees.node_starts[walk.tile.end_tree] - walk.pairs.base > _NEAR_NODES or walk.tile.end_row < TILE


@kernel
def march(walk: Walk, first: int, end: int) -> None:
    """Move all these rows on from `pairs.reached`, while most of a sample have not stopped.

    Such a step costs half as much as one of a listed pair. The last group is filled up with the crown's spare rows.
    """
    nodes, places = walk.trees.nodes + NODE_WORDS * walk.pairs.base, view(walk.pairs.reached, np.uint32)
    keys, mask, links, stride, is_far = (
        walk.keys + first,
        walk.column_mask,
        walk.trees.links,
        walk.column_stride,
        _is_far(walk),
    )
    while 2 * count(gather_words(view(nodes, np.uint8), walk.pairs.reached, 4 * NODE_WORDS) != 0) > LANES:
        for group in range(0, larger(end - first, LANES), _GROUP):
            for at in range(group, group + _GROUP):
                places[at] = node = step(nodes, keys + at, places[at], mask, links, stride)
                if is_far:
                    prefetch(nodes, NODE_WORDS * node)


@kernel
def _step_all(walk: Walk, n_walking: int) -> None:
    """Move each pair some steps, and note the link at which it arrives. The last group is filled up with any pair."""
    pairs, keys, nodes = walk.pairs, walk.keys, walk.trees.nodes + NODE_WORDS * walk.pairs.base
    places, starts = view(pairs.nodes, np.uint32), view(pairs.key_starts, np.uint32)
    mask, links, stride = walk.column_mask, walk.trees.links, walk.column_stride
    is_far = _is_far(walk)
    store(pairs.nodes, n_walking, 0)
    store(pairs.key_starts, n_walking, 0)
    for _ in range(_STEPS):
        for group in range(0, n_walking, _GROUP):
            for at in range(group, group + _GROUP):
                places[at] = node = step(nodes, keys + starts[at], places[at], mask, links, stride)
                if is_far:
                    prefetch(nodes, NODE_WORDS * node)
    for group in range(0, n_walking, _GROUP):
        for at in range(group, group + _GROUP):
            pairs.links[at] = link_at(nodes, places[at])


@kernel
def _drop_stopped(walk: Walk, n_walking: int, n_stopped: int) -> int:
    """Move the pairs whose link is 0 to the list of those that have stopped. Return how many go on."""
    pairs, n_kept = walk.pairs, 0
    for at in range(0, n_walking, LANES):
        numbers, nodes, inside = load(pairs.numbers, at), load(pairs.nodes, at), lane_numbers() < n_walking - at
        goes_on = (load(pairs.links, at) != 0) & inside
        store_selected(pairs.key_starts, n_kept, load(pairs.key_starts, at), goes_on)
        store_selected(pairs.numbers, n_kept, numbers, goes_on)
        store_selected(pairs.nodes, n_kept, nodes, goes_on)
        store_selected(pairs.stopped_numbers, n_stopped + at - n_kept, numbers, goes_on ^ inside)
        store_selected(pairs.stopped_nodes, n_stopped + at - n_kept, nodes, goes_on ^ inside)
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
def _list_walking(walk: Walk, n_pairs: int) -> int:
    """A head start may have brought most to their leaves."""
    pairs, nodes, n_walking = walk.pairs, view(walk.trees.nodes + NODE_WORDS * walk.pairs.base, np.uint8), 0
    store(pairs.nodes, n_pairs, 0)
    for at in range(0, n_pairs, LANES):
        places, goes_on = load(pairs.nodes, at), lane_numbers() < n_pairs - at
        if walk.stages.head_start:
            payloads = gather_words(nodes + 4, pairs.nodes + at, 4 * NODE_WORDS)
            is_split = gather_words(nodes, pairs.nodes + at, 4 * NODE_WORDS) != 0
            goes_on &= is_split | (payloads < LEAST_CLASS) if RECORDS else is_split
            store(pairs.reached, at, places)
            store(pairs.payloads, at, payloads)
        if count(goes_on):
            store_selected(pairs.numbers, n_walking, lane_numbers() + at, goes_on)
            store_selected(pairs.key_starts, n_walking, load(pairs.rows, at) * walk.row_stride, goes_on)
            store_selected(pairs.nodes, n_walking, places, goes_on)
            n_walking += count(goes_on)
    return n_walking


@kernel
def descend(walk: Walk, n_pairs: int) -> None:
    """Take each pair from its place in `pairs.nodes` to a leaf, and fill `pairs.reached` and `pairs.payloads`."""
    n_walking, n_stopped = _list_walking(walk, n_pairs), 0
    while n_walking:
        _step_all(walk, n_walking)
        n_kept = _drop_stopped(walk, n_walking, n_stopped)
        n_walking, n_stopped = n_kept, n_stopped + n_walking - n_kept
        if RECORDS:
            n_walking, n_stopped = _pass_records(walk, n_walking, n_stopped), 0
    _note_stopped(walk, n_stopped)
