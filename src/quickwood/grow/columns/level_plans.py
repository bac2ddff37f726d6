"""Decides, once for each tree, how far the means of each category column's levels can be trusted."""

import math

import numpy as np

from quickwood.forest.nodes import HASH_RANGE, hash_levels
from quickwood.forest.streams import FIRST_LEVEL_PLAN
from quickwood.grow.columns.dense import gather_ranks
from quickwood.grow.flags import EXPOSURES, REGRESSION
from quickwood.grow.search.sorting import order_by_key
from quickwood.grow.search.state import Node, Sorter
from quickwood.grow.state import Growth, Levels
from quickwood.native.lanes import LANES, lane_numbers, larger, smaller
from quickwood.native.memory import Span, call
from quickwood.native.moves import store
from quickwood.native.primitives import random_bits, whole
from quickwood.native.routines import kernel, routine

LARGEST_POOL_SIZE = 30
RANDOM_ORDER = -1  # in place of a pool size
_FEWEST_IDS = 10
_FEWEST_REPEATS = 0.25  # a column in which fewer rows repeat a level is taken for ids or free text


@kernel
def _tree_bits(tree_key: int, feature: int) -> int:
    return random_bits(tree_key, FIRST_LEVEL_PLAN - feature)


@kernel
def _noise_ratio(node: Node, codes: Span[np.int32], levels: Levels, step: int) -> tuple[float, float]:
    """k, the variance within levels over that between them, and the share of rows that repeat a level.

    It is a one-way analysis of variance on every `step`th entry. A class counts as a target of 0 or 1.
    """
    counts, sums, size = levels.level_counts, levels.level_sums, node.size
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
            value = node.amounts[at] / (1.0 if EXPOSURES else node.weights[at]) if REGRESSION else 1.0
            between += (2 * sums[codes[at]] + value) * value / counts[codes[at]]
            sums[codes[at]] += value
            total, group_sum = total + value * value, group_sum + value
            at += step
        explained_by_mean += group_sum * group_sum / n_rows
        for entry in range(first, at, step):
            sums[codes[entry]] = 0.0
    for at in range(0, size, step):
        counts[codes[at]] = 0
    outputs = node.n_outputs  # each row is counted once for each output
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
    node, levels = work.search.node, work.levels
    node.number, node.start, node.size, work.search.column.keys = 0, 0, work.sample.entries.size, work.keys
    work.twig.is_off = False
    if not call(work.routines.label_node, work):
        return 0
    for feature in range(work.features.size):
        if levels.n_levels[feature]:
            gather_ranks(work, feature)
            enough = larger(2048, 64 * levels.n_levels[feature]) * node.n_outputs
            step = 1 + whole(node.size / enough) if node.n_outputs == 1 else 1
            ratio, repeats = _noise_ratio(node, work.keys, levels, step)
            levels.id_like[feature] = id_like = repeats < _FEWEST_REPEATS and levels.n_levels[feature] >= _FEWEST_IDS
            work.twig.is_off |= id_like
            # The fewer the levels, the fewer ways there are to overfit them.
            needed = smaller(2 * ratio, smaller(levels.n_levels[feature] / 4, LARGEST_POOL_SIZE))
            shuffles = ratio > 1 and not id_like and levels.may_shuffle and _tree_bits(work.tree_key, feature) < 0
            levels.pool_sizes[feature] = RANDOM_ORDER if shuffles else larger(1 + id_like, math.ceil(needed))
            if not id_like:
                _shuffle_levels(levels, work.search.sorter, feature, salt_of(work.tree_key, feature))
    return 0


@kernel
def salt_of(tree_key: int, feature: int) -> int:
    return _tree_bits(tree_key, feature) & 0x7FFFFFFF


@kernel
def _shuffle_levels(levels: Levels, sorter: Sorter, feature: int, salt: int) -> None:
    """The tree's random order is that of a salted hash, so a split on it is stored in constant space."""
    hashes, n_codes = sorter.keys, levels.n_levels[feature] + 1
    for at in range(0, n_codes, LANES):
        store(hashes, at, hash_levels(lane_numbers() + at, salt))
    order_by_key(sorter, n_codes, 0, HASH_RANGE - 1)
    shuffled, order, rank = levels.shuffled + levels.shuffled_starts[feature], sorter.order, 0
    for place in range(n_codes):
        rank += hashes[order[place]] != hashes[order[larger(place - 1, 0)]]
        shuffled[order[place]] = rank
