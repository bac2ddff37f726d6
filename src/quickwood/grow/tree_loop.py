"""Grows whole trees, many in one call: sample, split until nothing is left to split, prune and pack."""

import numpy as np

from quickwood.forest.sampling import Sampler
from quickwood.forest.streams import TREE
from quickwood.grow.partition import add_leaf
from quickwood.grow.rules.leaves import total_weight
from quickwood.grow.splitting import may_split
from quickwood.grow.state import CHILD, DRAFT_FIELDS, END, START, Entries, Growth, Sample
from quickwood.native.compress import store_selected
from quickwood.native.lanes import LANES, count, lane_numbers
from quickwood.native.memory import Span, call, is_raised
from quickwood.native.moves import gather, load, store
from quickwood.native.primitives import random_bits
from quickwood.native.routines import kernel, routine


@kernel
def collect_entries(sample: Sample, drawn: Span[np.int32]) -> None:
    """Keep the template's entries whose row is in the tree's sample."""
    template, entries, size = sample.template, sample.entries, 0
    for at in range(0, template.size, LANES):
        weights = gather(drawn, template.rows + at)
        kept = (weights > 0) & (lane_numbers() < template.size - at)
        rows = lane_numbers() + at if sample.ranks_follow_template else load(template.rows, at)
        store_selected(entries.rows, size, rows, kept)
        store_selected(entries.weights, size, weights, kept)
        if sample.n_groups > 1:  # or they are all 0 already
            store_selected(entries.groups, size, load(template.groups, at), kept)
        if sample.has_targets:
            store_selected(entries.targets, size, load(template.targets, at), kept)
        size += count(kept)
    entries.size = size


@kernel
def _take_listed(entries: Entries, sampler: Sampler) -> None:
    """With no pass over all the rows, and no targets."""
    entries.size, entries.targets[0] = sampler.n_listed, 0.0
    for at in range(sampler.n_listed):
        entries.rows[at], entries.weights[at] = sampler.listed[at], sampler.counts[sampler.listed[at]]


@routine
def grow_depth_first(work: Growth) -> int:
    """A stack item is a node, its depth, and how many features its ancestors found constant."""
    node, features, stack = work.search.node, work.features, work.draft.waiting
    stack[0] = stack[1] = stack[2] = 0
    top = 3 * may_split(work, 0, 0)
    while top and not is_raised(work.stop):
        top -= 3
        node.number, depth, features.n_constant = stack[top], stack[top + 1] + 1, stack[top + 2]
        leaf = work.draft.nodes + node.number * DRAFT_FIELDS
        if 2 * work.splits_pairs < leaf[END] - leaf[START] <= work.twig.most_entries and not work.twig.is_off:
            work.twig.depth = depth - 1
            call(work.routines.grow_twig, work)
        elif call(work.routines.split_node, work):
            left = work.draft.nodes[node.number * DRAFT_FIELDS + CHILD]
            for child in range(left + 1, left - 1, -1):
                stack[top], stack[top + 1], stack[top + 2] = child, depth, features.n_constant
                top += 3 * may_split(work, child, depth)
    return 0


@kernel
def _grow_tree(work: Growth) -> None:
    routines, sample = work.routines, work.sample
    work.sampler.seed = work.seeds[work.next_tree]
    work.tree_key = random_bits(work.sampler.seed, TREE)
    if routines.draw_rows:
        call(routines.draw_rows, work.sampler)
    if routines.part_rows:
        call(routines.part_rows, work.sampler)
    if work.sampler.n_listed:
        _take_listed(sample.entries, work.sampler)
    else:
        collect_entries(sample, work.sampler.counts)
    if routines.weigh_entries:
        call(routines.weigh_entries, sample)
    sample.weight = total_weight(sample, 0, sample.entries.size)
    for at in range(0, work.features.size, LANES):
        store(work.features.order, at, lane_numbers() + at)
    work.draft.size, work.output.tree_records = 0, work.output.n_records
    add_leaf(work.draft, -1, 0, sample.entries.size)
    if routines.describe_children:
        call(routines.describe_children, work)
    if routines.plan_levels:
        call(routines.plan_levels, work)
    call(routines.grow_best_first or routines.grow_depth_first, work)
    if routines.prune:
        call(routines.prune, work)
    if routines.fill_leaves:
        call(routines.fill_leaves, work)
    call(routines.pack_tree, work)


@routine
def grow_trees(work: Growth) -> int:
    """Grow the trees from `work.next_tree` on. Return 0, short of `end_tree`, if the output overflows."""
    output = work.output
    if work.next_tree == work.first_tree:
        output.n_nodes = output.n_leaves = output.n_values = output.n_records = 0
        output.top_count = output.top_weight = output.top_impurity = 0
    while work.next_tree < work.end_tree and not is_raised(work.stop):
        n_nodes, n_values = output.n_nodes, output.n_values
        _grow_tree(work)
        if output.n_values > output.values_room or output.n_records > output.records_room:
            return 0
        sizes = work.tree_sizes + 3 * work.next_tree
        sizes[0], sizes[1] = output.n_nodes - n_nodes, output.n_values - n_values
        sizes[2] = output.n_records - output.tree_records
        work.next_tree += 1
    return 1
