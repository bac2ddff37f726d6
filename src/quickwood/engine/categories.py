"""Category splits. In each node the levels are put in an order, and then searched like numbers.

Levels are ordered by their mean target, shrunk towards the node's. Levels with too few rows to trust
form one pool. Only the tree's own in-bag rows are ever used, so out-of-bag scores stay honest.
"""

import math

import numpy as np

from quickwood.engine.flags import REAL_WEIGHTS, REGRESSION
from quickwood.engine.packing import new_record
from quickwood.engine.sorting import order_by_key
from quickwood.engine.splitting import gather_ranks, read_keys
from quickwood.engine.state import DRAFT_FIELDS, HAS_MASK, HAS_RECORD, HIGH, LOW, Growth
from quickwood.native.lanes import (
    LANES,
    Lanes,
    count,
    ints,
    lane_max,
    lane_numbers,
    lane_or,
    lane_sum,
    larger,
    load,
    mask_bits,
    reals,
    select,
    smaller,
    store,
    zeros,
)
from quickwood.native.memory import call, view
from quickwood.native.primitives import below, random_bits, whole
from quickwood.native.routines import kernel, routine
from quickwood.nodes import BODY, HASH_RANGE, HASHED, LISTED, MASK_LEVELS, MISSING_BIT, hash_levels

PRIOR_WEIGHT = 20.0
LARGEST_POOL_SIZE = 30
RANDOM_ORDER = -1  # in place of a pool size
_NO_POOL, _AT_RANDOM = -1, -2
_FEWEST_REPEATS = 0.25  # a column in which fewer rows repeat a level is taken for ids or free text
_SMALLEST_FOR_MEANS = 32
_MOST_UNRANKED = 64
_ORDER_STREAM = 1 << 41


@kernel
def _tree_bits(work: Growth, feature: int) -> int:
    return random_bits(work.tree_key, -2 - feature)


@kernel
def _noise_ratio(work: Growth, step: int) -> tuple[float, float]:
    """k, the variance within levels over that between them, and the share of rows that repeat a level.

    It is a one-way analysis of variance on every `step`th entry. A class counts as a target of 0 or 1.
    """
    node, codes, size = work.node, work.column.keys, work.column.size
    counts, sums = work.levels.level_counts, work.levels.level_sums
    n_rows = n_levels = squared_counts = 0.0
    for at in range(0, size, step):
        n_levels += counts[codes[at]] == 0
        squared_counts += 2 * counts[codes[at]] + 1
        counts[codes[at]] += 1
        n_rows += 1
    total = between = explained_by_mean = 0.0
    at = 0
    for group in range(node.n_groups):
        first, group_sum = at, 0.0
        while at < node.group_starts[group + 1]:
            value = node.amounts[at] / node.weights[at] if REGRESSION else 1.0
            between += (2 * sums[codes[at]] + value) * value / counts[codes[at]]
            sums[codes[at]] += value
            total, group_sum = total + value * value, group_sum + value
            at += step
        explained_by_mean += group_sum * group_sum / n_rows
        for entry in range(first, at, step):
            sums[codes[entry]] = 0.0
    for at in range(0, size, step):
        counts[codes[at]] = 0
    outputs = work.n_outputs  # each row is counted once for each output
    n_rows, between, explained_by_mean = n_rows / outputs, between * outputs, explained_by_mean * outputs
    if n_rows <= n_levels or n_levels < 2:
        return np.inf, larger(0.0, 1 - n_levels / n_rows)
    within = larger(0.0, total - between) / (n_rows - n_levels)
    typical_count = (n_rows - squared_counts / (n_rows * outputs * outputs)) / (n_levels - 1)
    spread = ((between - explained_by_mean) / (n_levels - 1) - within) / typical_count
    return within / spread if spread > 0 else np.inf, 1 - n_levels / n_rows


@routine
def plan_levels(work: Growth) -> int:
    """Decide, for this tree, how far each category column's level means can be trusted."""
    node, levels = work.node, work.levels
    node.start, node.end, work.column.size = 0, work.entries.size, work.entries.size
    work.column.keys = work.keys
    if not call(work.routines.summarise, work):
        return 0
    for feature in range(work.n_features):
        if levels.n_levels[feature]:
            gather_ranks(work, feature)
            enough = larger(2048, 64 * levels.n_levels[feature]) * work.n_outputs
            ratio, repeats = _noise_ratio(work, 1 + whole(node.end / enough) if work.n_outputs == 1 else 1)
            levels.id_like[feature] = id_like = repeats < _FEWEST_REPEATS
            # The fewer the levels, the fewer ways there are to overfit them.
            needed = smaller(2 * ratio, smaller(levels.n_levels[feature] / 4, LARGEST_POOL_SIZE))
            gambles = ratio > 1 and not id_like and levels.may_gamble and _tree_bits(work, feature) < 0
            levels.pool_sizes[feature] = RANDOM_ORDER if gambles else larger(1 + id_like, math.ceil(needed))
            if not id_like:
                _shuffle_levels(work, feature)
    return 0


@kernel
def _target_group(work: Growth) -> int:
    """The majority class, or one of the outputs."""
    node, leader = work.node, 0
    if REGRESSION:
        return below(random_bits(node.key, _ORDER_STREAM), node.n_groups)
    for group in range(1, node.n_groups):
        leader = select(node.totals[group] > node.totals[leader], group, leader)
    return leader


@kernel
def _sum_few_levels(work: Growth, target: int, codes: Lanes, place: int) -> None:
    """Sum the entries for a lane of levels at once."""
    node, levels, keys = work.node, work.levels, work.column.keys
    amounts, weights = node.amounts, node.weights if REGRESSION else node.amounts
    first, end = node.group_starts[target], node.group_starts[target + 1]
    counts, level_weights, sums = ints(0), zeros(amounts, codes), zeros(amounts, codes)
    for entry in range(work.column.size):
        same = keys[entry] == codes
        counts = select(same, counts + 1, counts)
        level_weights = select(same, level_weights + weights[entry], level_weights)
        sums = select(same, sums + select((entry >= first) & (entry < end), amounts[entry], 0), sums)
    store(levels.seen, place, codes)
    store(levels.counts, place, counts)
    store(levels.weights, place, level_weights)
    store(levels.sums, place, sums)


@kernel
def _sum_many_levels(work: Growth, target: int) -> int:
    """List the levels that are present, with their sums. Return how many there are."""
    node, levels, keys = work.node, work.levels, work.column.keys
    weights, seen = node.weights if REGRESSION else node.amounts, levels.seen
    counts, level_weights, sums, n_seen = levels.level_counts, levels.level_weights, levels.level_sums, 0
    for entry in range(work.column.size):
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
def _key_by_mean(work: Growth, target: int, n_seen: int, pool_size: int) -> bool:
    """Put each listed level's key in `scratch.keys`. Return False if all of them are in the pool."""
    node, levels, least = work.node, work.levels, pool_size * work.n_outputs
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
    prior = PRIOR_WEIGHT * work.n_outputs * (node.weight / work.column.size if REAL_WEIGHTS else 1.0)
    pool_keys = ints(_NO_POOL)
    for at in range(0, n_seen, LANES):
        counts = load(levels.counts, at)
        pooled = counts < least
        weights = select(pooled, pool_weight, load(levels.weights, at))
        shrunk = (select(pooled, pool_sum, load(levels.sums, at)) - share * weights) / (weights + prior)
        # The low bits part levels of equal means, so that XOR can be learned.
        keys = ints(shrunk * scale + (2.0**21 + 2)) << 8 | select(pooled, 255, load(levels.seen, at) & 255)
        store(work.scratch.keys, at, keys)
        pool_keys = select(pooled & (counts > 0) & (lane_numbers() < n_seen - at), keys, pool_keys)
    work.column.recipe = lane_max(pool_keys)
    return True


@kernel
def _assign_keys(work: Growth, n_seen: int) -> None:
    """Note each level's key. In a large node keys become ranks, so that a short histogram is exact."""
    levels, keys, seen, pool_key = work.levels, work.scratch.keys, work.levels.seen, work.column.recipe
    if work.column.size <= _MOST_UNRANKED:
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
    order_by_key(work.scratch, keys, n_trusted, 0, 2**31 - 2)
    for place in range(n_trusted):
        levels.keys[seen[work.scratch.order[place]]] = place + (place >= pool_rank)
    work.column.recipe = _NO_POOL if pool_key == _NO_POOL else pool_rank


@kernel
def _order_by_mean(work: Growth, pool_size: int) -> bool:
    """Return False, and change no key, if every level is in the pool."""
    column, target, n_seen = work.column, _target_group(work), work.column.high - work.column.low + 1
    if n_seen <= LANES:
        _sum_few_levels(work, target, lane_numbers() + column.low, 0)
    else:
        n_seen = _sum_many_levels(work, target)
    if not _key_by_mean(work, target, n_seen, pool_size):
        return False
    _assign_keys(work, n_seen)
    read_keys(column, view(work.levels.keys, np.uint8), column.keys, 4, -1)
    return True


@routine
def order_levels(work: Growth) -> int:
    """Turn the codes in `work.column` into keys. Return 0 if no descendant can use the column either."""
    column, levels, pool_size = work.column, work.levels, work.levels.pool_sizes[work.column.feature]
    column.recipe, id_like = _NO_POOL, levels.id_like[column.feature]
    if levels.n_levels[column.feature] <= 2 and column.high == column.low + 1:
        return 1
    too_small = column.size < _SMALLEST_FOR_MEANS and levels.may_gamble and not id_like
    if pool_size == RANDOM_ORDER or too_small or not _order_by_mean(work, pool_size):
        if id_like:
            return 0
        column.recipe = _AT_RANDOM
        read_keys(column, view(levels.shuffled + levels.shuffled_starts[column.feature], np.uint8), column.keys, 4, -1)
    return 1


@kernel
def _salt(work: Growth, feature: int) -> int:
    return _tree_bits(work, feature) & 0x7FFFFFFF


@kernel
def _shuffle_levels(work: Growth, feature: int) -> None:
    """The tree's random order is that of a salted hash, so a split on it is stored in constant space."""
    levels, hashes, n_codes = work.levels, work.scratch.keys, work.levels.n_levels[feature] + 1
    for at in range(0, n_codes, LANES):
        store(hashes, at, hash_levels(lane_numbers() + at, _salt(work, feature)))
    order_by_key(work.scratch, hashes, n_codes, 0, HASH_RANGE - 1)
    shuffled, order, rank = levels.shuffled + levels.shuffled_starts[feature], work.scratch.order, 0
    for place in range(n_codes):
        rank += hashes[order[place]] != hashes[order[larger(place - 1, 0)]]
        shuffled[order[place]] = rank


@kernel
def _hash_at_cut(work: Growth) -> int:
    best, highest = work.best, ints(0)
    for at in range(0, work.column.size, LANES):
        goes_left = (load(best.keys, at) <= best.cut) & (lane_numbers() < work.column.size - at)
        highest = larger(
            highest, select(goes_left, hash_levels(load(work.column.keys, at), _salt(work, best.feature)), 0)
        )
    return lane_max(highest)


@kernel
def _mask_of_split(work: Growth, others_left: int, missing_code: int) -> int:
    """A bit for each level that goes right."""
    best, codes, lefts, rights = work.best, work.column.keys, ints(0), ints(0)
    for at in range(0, work.column.size, LANES):
        lanes = load(codes, at)
        bits = select(lane_numbers() < work.column.size - at, 1 << select(lanes == missing_code, MISSING_BIT, lanes), 0)
        goes_left = load(best.keys, at) <= best.cut
        lefts, rights = lefts | select(goes_left, bits, 0), rights | select(goes_left, 0, bits)
    absent_right = select(others_left != 0, 0, ~(1 << MISSING_BIT)) | select(
        best.heavier_left != 0, 0, 1 << MISSING_BIT
    )
    return lane_or(rights) | (absent_right & ~lane_or(lefts))


@kernel
def _list_levels(work: Growth, others_left: int, missing_code: int) -> int:
    """Record the levels that do not go with the others. Return the record's place."""
    best, codes, marks, listed, n_listed = work.best, work.column.keys, work.levels.level_counts, work.scratch.keys, 0
    marks[missing_code] = 1
    for entry in range(work.column.size):
        listed[n_listed] = code = codes[entry]
        n_listed += (marks[code] == 0) & ((best.keys[entry] <= best.cut) != others_left)
        marks[code] = 1
    for entry in range(work.column.size):
        marks[codes[entry]] = 0
    marks[missing_code] = 0
    if n_listed == 0:  # the split sets the missing values apart. List a code that no level has.
        listed[0], n_listed = missing_code, 1
    order_by_key(work.scratch, listed, n_listed, 0, missing_code)
    record, place = new_record(work.output, LISTED, 2 + n_listed)
    if work.output.n_records <= work.output.records_room:
        record[BODY], record[BODY + 1] = others_left, n_listed
        for at in range(n_listed):
            record[BODY + 2 + at] = listed[work.scratch.order[at]]
    return place


@routine
def record_levels(work: Growth) -> int:
    """Describe the winning split by its levels. Absent ones follow the pool, or else the heavier child."""
    best, number, missing_code = work.best, work.node.number, work.levels.n_levels[work.best.feature]
    split = work.draft.nodes + number * DRAFT_FIELDS
    others_left = best.heavier_left if best.recipe < 0 else whole(best.recipe <= best.cut)
    gather_ranks(work, best.feature)
    if missing_code <= MASK_LEVELS:
        split[LOW], split[HIGH] = _mask_of_split(work, others_left, missing_code), HAS_MASK
        work.draft.missing_left[number] = split[LOW] >> MISSING_BIT & 1 == 0
        return 0
    if work.column.high == missing_code:
        entry = 0
        while work.column.keys[entry] != missing_code:
            entry += 1
        work.draft.missing_left[number] = best.keys[entry] <= best.cut
    if best.recipe == _AT_RANDOM:
        record, place = new_record(work.output, HASHED, 3)
        record[BODY], record[BODY + 1] = others_left, _salt(work, best.feature)
        record[BODY + 2] = _hash_at_cut(work)
    else:
        place = _list_levels(work, others_left, missing_code)
    split[LOW], split[HIGH] = place, HAS_RECORD
    return 0
