"""Category splits. In each node the levels are put in an order, and then searched like numbers.

Levels are ordered by their mean target, shrunk towards the node's. Levels with too few rows to trust
form one pool. Only the tree's own in-bag rows are ever used, so out-of-bag scores stay honest.
"""

import numpy as np

from quickwood.forest.streams import LEVEL_ORDER
from quickwood.grow.columns.dense import read_keys
from quickwood.grow.columns.level_plans import RANDOM_ORDER
from quickwood.grow.flags import EXPOSURES, REAL_NODE_WEIGHTS, REGRESSION
from quickwood.grow.screen.rough_labels import label_exactly
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.search.state import Node, Search
from quickwood.grow.state import Growth, Levels
from quickwood.native.lanes import LANES, Lanes, count, ints, lane_numbers, magnitude, mask_bits, reals, select, zeros
from quickwood.native.memory import view
from quickwood.native.moves import load, store
from quickwood.native.primitives import below, random_bits
from quickwood.native.reductions import lane_max, lane_sum
from quickwood.native.routines import kernel, routine

PRIOR_WEIGHT = 20.0
NO_POOL, AT_RANDOM = -1, -2
_SMALLEST_FOR_MEANS = 32
_MOST_UNRANKED = 64


@kernel
def _target_group(node: Node) -> int:
    """The majority class, or one of the outputs."""
    leader = 0
    if REGRESSION:
        return below(random_bits(node.key, LEVEL_ORDER), node.n_groups)
    for group in range(1, node.n_groups):
        leader = select(node.totals[group] > node.totals[leader], group, leader)
    return leader


@kernel
def _sum_few_levels(search: Search, levels: Levels, target: int, codes: Lanes, place: int) -> None:
    """Sum the entries for a lane of levels at once."""
    node, keys = search.node, search.column.keys
    amounts, weights = node.amounts, node.weights if REGRESSION else node.amounts
    first, end = node.group_starts[target], node.group_starts[target + 1]
    counts, level_weights, sums = ints(0), zeros(amounts, codes), zeros(amounts, codes)
    for entry in range(search.column.size):
        same = keys[entry] == codes
        counts = select(same, counts + 1, counts)
        level_weights = select(same, level_weights + weights[entry], level_weights)
        sums = select(same, sums + select((entry >= first) & (entry < end), amounts[entry], 0), sums)
    store(levels.seen, place, codes)
    store(levels.counts, place, counts)
    store(levels.weights, place, level_weights)
    store(levels.sums, place, sums)


@kernel
def _sum_many_levels(search: Search, levels: Levels, target: int) -> int:
    """List the levels that are present, with their sums. Return how many there are."""
    node, keys = search.node, search.column.keys
    weights, seen = node.weights if REGRESSION else node.amounts, levels.seen
    counts, level_weights, sums, n_seen = levels.level_counts, levels.level_weights, levels.level_sums, 0
    for entry in range(search.column.size):
        seen[n_seen] = code = keys[entry]
        n_seen += counts[code] == 0
        counts[code] += 1
        level_weights[code] += weights[entry]
    for entry in range(node.group_starts[target], node.group_starts[target + 1]):
        sums[keys[entry]] += node.amounts[entry]
    for at in range(n_seen):
        code = seen[at]
        levels.counts[at], levels.weights[at], levels.sums[at] = counts[code], level_weights[code], sums[code]
        counts[code] = level_weights[code] = sums[code] = 0
    return n_seen


@kernel
def _key_by_mean(search: Search, levels: Levels, target: int, n_seen: int, pool_size: int) -> bool:
    """Put each listed level's key in `sorter.keys`. Return False if all of them are in the pool."""
    node, least = search.node, pool_size * search.node.n_outputs
    pool_weights = pool_sums = reals(0.0)
    trusted = 0
    for at in range(0, n_seen, LANES):
        listed = lane_numbers() < n_seen - at
        pooled = (load(levels.counts, at) < least) & listed
        pool_weights += select(pooled, load(levels.weights, at), 0.0)
        pool_sums += select(pooled, load(levels.sums, at), 0.0)
        trusted |= mask_bits(pooled ^ listed)
    if not trusted:
        return False
    pool_weight, pool_sum = lane_sum(pool_weights), lane_sum(pool_sums)
    share, scale = node.totals[target] / node.weight, 2.0**21 / (node.widest if REGRESSION else 1.0)
    prior = PRIOR_WEIGHT * search.node.n_outputs * (node.weight / search.column.size if REAL_NODE_WEIGHTS else 1.0)
    pool_keys = ints(NO_POOL)
    for at in range(0, n_seen, LANES):
        counts = load(levels.counts, at)
        pooled = counts < least
        weights = select(pooled, pool_weight, load(levels.weights, at))
        shrunk = (select(pooled, pool_sum, load(levels.sums, at)) - share * weights) / (weights + prior)
        if EXPOSURES:  # rates have no range, so they are squeezed into one
            shrunk = shrunk * node.widest / (1 / node.label_unit + magnitude(shrunk))
        # The low bits part levels of equal means, so that XOR can be learned.
        keys = ints(shrunk * scale + (2.0**21 + 2)) << 8 | select(pooled, 255, load(levels.seen, at) & 255)
        store(search.sorter.keys, at, keys)
        pool_keys = select(pooled & (counts > 0) & (lane_numbers() < n_seen - at), keys, pool_keys)
    search.column.pool = lane_max(pool_keys)
    return True


@kernel
def _assign_keys(search: Search, levels: Levels, n_seen: int) -> None:
    """Note each level's key. In a large node keys become ranks, so that a short histogram is exact."""
    keys, seen, pool_key = search.sorter.keys, levels.seen, search.column.pool
    if search.column.size <= _MOST_UNRANKED:
        for at in range(n_seen):
            levels.keys[seen[at]] = keys[at]
        return
    pool_rank = n_trusted = 0
    for at in range(0, n_seen, LANES):
        pool_rank += count((load(keys, at) < pool_key) & (lane_numbers() < n_seen - at))
    for at in range(n_seen):  # most levels of a large column are pooled, and need no sorting
        code, key = seen[at], keys[at]
        levels.keys[code], seen[n_trusted], keys[n_trusted] = pool_rank, code, key
        n_trusted += key != pool_key
    order_by_key(search.sorter, n_trusted, 0, 2**31 - 2)
    for place in range(n_trusted):
        levels.keys[seen[search.sorter.order[place]]] = place + (place >= pool_rank)
    search.column.pool = NO_POOL if pool_key == NO_POOL else pool_rank


@kernel
def _order_by_mean(search: Search, levels: Levels, pool_size: int) -> bool:
    """Return False, and change no key, if every level is in the pool."""
    column, target, n_seen = search.column, _target_group(search.node), search.column.high - search.column.low + 1
    if n_seen <= LANES:
        _sum_few_levels(search, levels, target, lane_numbers() + column.low, 0)
    else:
        n_seen = _sum_many_levels(search, levels, target)
    if not _key_by_mean(search, levels, target, n_seen, pool_size):
        return False
    _assign_keys(search, levels, n_seen)
    read_keys(column, view(levels.keys, np.uint8), column.keys, 4, -1)
    return True


@routine
def order_levels(work: Growth) -> int:
    """Turn the codes in the column into keys. Return 0 if no descendant can use the column either."""
    column, levels = work.search.column, work.levels
    pool_size = levels.pool_sizes[column.feature]
    column.pool, id_like = NO_POOL, levels.id_like[column.feature]
    if levels.n_levels[column.feature] <= 2 and column.high == column.low + 1:
        return 1
    too_small = column.size < _SMALLEST_FOR_MEANS and levels.may_shuffle and not id_like
    is_random = pool_size == RANDOM_ORDER or too_small
    if work.routines.label_roughly and not is_random:
        label_exactly(work)
    if is_random or not _order_by_mean(work.search, levels, pool_size):
        if id_like:
            return 0
        column.pool = AT_RANDOM
        read_keys(column, view(levels.shuffled + levels.shuffled_starts[column.feature], np.uint8), column.keys, 4, -1)
    return 1
