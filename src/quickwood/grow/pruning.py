"""Limits that compare one split with another: a number of leaves, and cost-complexity pruning."""

import numpy as np

from quickwood.grow.splitting import may_split
from quickwood.grow.state import CHILD, DRAFT_FIELDS, DROPPED, END, FEATURE, LEAF, START, Draft, Growth
from quickwood.native.memory import Span, call, is_raised
from quickwood.native.routines import kernel, routine


@kernel
def _comes_first(gains: Span[np.float64], number: int, other: int) -> bool:
    return gains[number] > gains[other] or (gains[number] == gains[other] and number < other)


@kernel
def _settle(draft: Draft, size: int, at: int, number: int, depth: int) -> None:
    """Put a (node, depth) item into the heap's hole `at`, moving the hole up or down as needed."""
    heap, gains = draft.waiting, draft.gains
    while True:
        other = 2 * at + 1
        other += other + 1 < size and _comes_first(gains, heap[2 * other + 2], heap[2 * other])
        if at and _comes_first(gains, number, heap[(at - 1) >> 1 << 1]):
            other = (at - 1) >> 1
        elif other >= size or _comes_first(gains, number, heap[2 * other]):
            break
        heap[2 * at], heap[2 * at + 1], at = heap[2 * other], heap[2 * other + 1], other
    heap[2 * at], heap[2 * at + 1] = number, depth


@routine
def grow_best_first(work: Growth) -> int:
    """Every leaf is split on trial. The best trial is kept, and `prune` undoes those that are left over."""
    heap, size, n_leaves = work.draft.waiting, 0, 1
    first, end, depth = 0, 1, 0
    while n_leaves < work.limits.max_leaves and not is_raised(work.stop):
        for number in range(first, end):
            work.search.node.number, work.features.n_constant = number, 0
            if may_split(work, number, depth) and call(work.routines.split_node, work):
                size += 1
                _settle(work.draft, size, size - 1, number, depth)
        if size == 0:
            break
        first, depth = work.draft.nodes[heap[0] * DRAFT_FIELDS + CHILD], heap[1] + 1
        end, size, n_leaves = first + 2, size - 1, n_leaves + 1
        _settle(work.draft, size, 0, heap[2 * size], heap[2 * size + 1])
    for at in range(size):
        work.draft.gains[heap[2 * at]] = -np.inf
    return 0


@kernel
def _outermost_leaf(nodes: Span[np.int32], number: int, side: int) -> Span[np.int32]:
    node = nodes + number * DRAFT_FIELDS
    while node[FEATURE] != LEAF:
        node = nodes + (node[CHILD] + side) * DRAFT_FIELDS
    return node


@kernel
def renumber(draft: Draft) -> None:
    """Drop the nodes that the root no longer leads to, and give the others their places."""
    renumbered, n_kept = draft.places, 0
    for number in range(draft.size):
        renumbered[number] = DROPPED if number else 0
    for number in range(draft.size):
        node = draft.nodes + number * DRAFT_FIELDS
        if renumbered[number] == DROPPED:
            node[FEATURE] = DROPPED
            continue
        renumbered[number], n_kept = n_kept, n_kept + 1
        if node[FEATURE] != LEAF:
            renumbered[node[CHILD]] = renumbered[node[CHILD] + 1] = 0


@routine
def prune(work: Growth) -> int:
    """From the leaves up, keep a split only if its subtree gains more than `ccp_alpha` for each split in it."""
    draft, alpha, worth = work.draft, work.limits.ccp_alpha, work.draft.gains
    for number in range(draft.size - 1, -1, -1):
        node = draft.nodes + number * DRAFT_FIELDS
        if node[FEATURE] != LEAF:
            worth[number] += worth[node[CHILD]] + worth[node[CHILD] + 1] - alpha
            # The margin makes an alpha taken from the pruning path prune its own subtree, despite rounding.
            if worth[number] >= alpha * 1e-9:
                continue
            start, end = _outermost_leaf(draft.nodes, number, 0)[START], _outermost_leaf(draft.nodes, number, 1)[END]
            node[FEATURE], node[START], node[END] = LEAF, start, end
        worth[number] = 0.0
    renumber(draft)
    return 0
