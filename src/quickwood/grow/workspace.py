"""Allocates what one thread works in. Much of it is room for the worst case, which is never touched."""

from typing import Any

import numpy as np

from quickwood.forest.nodes import links_for
from quickwood.forest.sampling import Sampler
from quickwood.grow import flags, state
from quickwood.grow.columns.sparse import with_scratch
from quickwood.grow.packing import BATCH
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import NO_LIMIT, Restrictions
from quickwood.grow.screen.planning import new_screen
from quickwood.grow.search import state as search_state
from quickwood.grow.search.paths import FINE_CUTS
from quickwood.grow.search.sorting import MOST_DIGITS
from quickwood.grow.state import Growth
from quickwood.grow.twigs.state import new_twig
from quickwood.native.lanes import LANES
from quickwood.native.memory import PADDING, aligned, untouched
from quickwood.native.routines import REAL_AMOUNTS

_MOST_TABLE_CELLS = 1 << 17


def new_workspace(prepared: Prepared, stop: np.ndarray) -> Growth:
    size, key_room, settings = prepared.most_entries, prepared.shortcuts.key_room, prepared.settings
    amount = np.float64 if REAL_AMOUNTS in prepared.variant else np.int32
    features = state.Features(size=prepared.n_features, most_tried=min(settings.max_features, NO_LIMIT))
    features.add_room(order=prepared.n_features, stored_in=prepared.n_features * prepared.cells.is_sparse)
    if settings.feature_weights is not None:
        features.fill(weights=settings.feature_weights / settings.feature_weights.max())
    work = Growth(
        stop=stop,
        cells=prepared.cells,
        key_room=key_room,
        splits_pairs=prepared.splits_pairs,
        ranks=prepared.ranks,
        sampler=_sampler(prepared),
        sample=_sample(prepared),
        features=features,
        limits=_limits(prepared),
        search=_search(prepared, amount),
        draft=_draft(prepared),
        levels=_levels(prepared, amount),
        routines=prepared.routines,
    ).add_room(keys=max(2 * size + PADDING, 2 * key_room))
    if prepared.stored is not None:
        work.fill(stored=with_scratch(prepared.stored, size))
    if prepared.screen:
        work.fill(screen=new_screen(prepared, prepared.screen, amount))
    if prepared.grows_twigs:
        work.fill(twig=new_twig(prepared.shortcuts.most_in_twig, prepared.n_features, prepared.n_tried))
    if prepared.most_previewed:
        work.fill(preview=_preview(prepared))
    if settings.restrictions:
        work.fill(interactions=_interactions(settings.restrictions, 2 * prepared.most_leaves))
    if prepared.is_combined:
        work.fill(combinations=_combinations(prepared))
    return work


def _sample(prepared: Prepared) -> state.Sample:
    size, n_targets = prepared.most_entries, prepared.most_entries * prepared.is_regression
    sample = state.Sample(
        entries=state.Entries().add_room(rows=size, weights=size, groups=size, targets=n_targets),
        template=prepared.template,
        ranks_follow_template=prepared.stored is not None,
        n_outputs=prepared.n_outputs,
        n_groups=prepared.n_groups,
        has_targets=prepared.is_regression,
        has_real_weights=prepared.has_real_weights,
        is_balanced=prepared.settings.balance_each_sample,
        parameters=np.array(prepared.rule.parameters, np.float64),
        **_row_weights(prepared),
    )
    if prepared.rule.n_outputs:
        sample.fill(n_columns=prepared.problem.targets.shape[1], columns=np.ascontiguousarray(prepared.problem.targets))
    return sample.add_room(
        balanced=prepared.n_rows * prepared.settings.balance_each_sample,
        scratch=size * prepared.rule.scratch_planes,
        by_group=prepared.n_groups,
        spare_ints=3 * (size + LANES),
        spare_reals=n_targets,
    )


def _search(prepared: Prepared, amount: Any) -> search_state.Search:
    if prepared.rule.split_node:  # it searches nothing, but its records of levels are sorted
        return search_state.Search(sorter=_sorter(prepared)) if prepared.has_levels else search_state.Search()
    size, n_groups, shortcuts = prepared.most_entries, prepared.n_groups, prepared.shortcuts
    n_planes, n_labels = n_groups * (1 + prepared.is_regression) + 2, size * prepared.is_regression
    most_bins = shortcuts.most_bins * min(1 + (size >> 19), 8)  # in a huge node, finer bins spare much sorting
    most_bins = min(most_bins, max(2 * PADDING, _MOST_TABLE_CELLS // n_planes // LANES * LANES))
    planes = {"group_starts": n_groups, "amounts": size, "weights": n_labels}
    node = search_state.Node(
        n_outputs=prepared.n_outputs,
        min_count=min(prepared.settings.min_samples_leaf, prepared.n_rows) * prepared.n_outputs,
        weight_scale=1.0,
        counts=np.ones(size * (flags.COUNTED in prepared.variant) + PADDING, amount),
    ).add_room(amount, totals=n_planes, labels=n_labels, minima=n_groups, **planes)
    column = search_state.Column()
    column.group_starts, column.amounts, column.weights = node.group_starts, node.amounts, node.weights
    column.counts = node.counts
    if prepared.stored is not None and prepared.rule.condenses_zeros:
        column.add_room(amount, **planes)
    bins = search_state.Bins(most=most_bins).add_room(of_entries=size, is_open=most_bins, carry=n_planes)
    bins.open_entries = bins.of_entries  # bins are filled before any is opened
    search = search_state.Search(
        node=node,
        column=column,
        coarse=_table(n_planes, max(most_bins, shortcuts.most_compared_entries), amount),
        fine=_table(n_planes, FINE_CUTS, amount),
        bins=bins,
        sorter=_sorter(prepared),
        most_compared_entries=shortcuts.most_compared_entries
        if amount is np.int32
        else shortcuts.most_compared_real_entries,
        most_compared_cuts=shortcuts.most_compared_cuts,
        most_cuts_across=shortcuts.most_cuts_across,
    )
    if prepared.settings.monotonic is not None:
        search.fill(directions=prepared.settings.monotonic)
    if prepared.rule.sorts_by_target:
        search.fill(medians=search_state.Medians.with_room(size))
    return search.add_room(scores=max(most_bins, shortcuts.most_compared_entries, FINE_CUTS), missing=n_planes)


def _sorter(prepared: Prepared) -> search_state.Sorter:
    size = max(prepared.most_entries, int(prepared.problem.n_levels.max()) if prepared.has_levels else 0)
    return search_state.Sorter().add_room(keys=size, order=size, spare=size, digits=MOST_DIGITS)


def _row_weights(prepared: Prepared) -> dict[str, np.ndarray]:
    weights, template, varies = prepared.problem.weights, prepared.template, prepared.weighs_each_sample
    if weights is None:
        weights = np.ones(prepared.n_rows * prepared.has_real_weights)
    if prepared.stored is not None and len(weights):
        weights = weights[template.held["rows"]]
    return {"given_weights": weights, "row_weights": np.empty_like(weights) if varies else weights}


def _sampler(prepared: Prepared) -> Sampler:
    """Without sampling, the counts are fixed: whole weights, or 1."""
    weights = prepared.problem.weights
    if prepared.problem.sampling:
        return prepared.problem.sampling.sampler()
    if weights is None or prepared.has_real_weights:
        return Sampler(counts=np.ones(prepared.n_rows, np.int32))
    return Sampler(counts=weights.astype(np.int32))


def _limits(prepared: Prepared) -> state.Limits:
    settings, min_leaf = prepared.settings, min(prepared.settings.min_samples_leaf, prepared.n_rows)
    return state.Limits(
        max_depth=min(settings.max_depth, NO_LIMIT),
        min_split=max(min(settings.min_samples_split, NO_LIMIT), 2 * min_leaf) * prepared.n_outputs,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        min_child_share=settings.min_child_share,
        min_decrease=settings.min_impurity_decrease,
        max_leaves=min(settings.max_leaf_nodes or NO_LIMIT, NO_LIMIT),
        ccp_alpha=settings.ccp_alpha,
    )


def _table(n_planes: int, n_cuts: int, amount: Any) -> search_state.Table:
    # Each plane is preceded by a zero, which stands for what lies left of the first bin.
    stride = n_cuts + 3 * LANES
    left = aligned(n_planes * stride + 2 * PADDING, amount)
    return search_state.Table(stride=stride, left=(left, LANES)).add_room(cuts=n_cuts)


def _preview(prepared: Prepared) -> state.Preview:
    ranks, size = prepared.ranks.held, prepared.n_features
    offsets, masks, plain_below = np.zeros((3, size + LANES), np.int32)
    offsets[:size], masks[:size] = ranks["row_offsets"], (1 << 8 * ranks["widths"].astype(np.int64)) - 1
    plain_below[:size] = (ranks["missing_ranks"] & search_state.MISSING_KEY) * (prepared.problem.n_levels == 0)
    preview = state.Preview.with_room(max(size + LANES, prepared.most_previewed * LANES))
    preview.fill(most_entries=prepared.most_previewed, offsets=offsets, masks=masks, plain_below=plain_below)
    return preview


def _draft(prepared: Prepared) -> state.Draft:
    n_nodes, routines = 2 * prepared.most_leaves, prepared.routines
    draft = state.Draft(
        has_random_cuts=prepared.settings.random_cuts,
        is_pruned=prepared.is_pruned,
        is_described=prepared.describes_early,
    )
    return draft.add_room(
        nodes=n_nodes * state.DRAFT_FIELDS,
        missing_left=n_nodes,
        cut_parts=n_nodes * draft.has_random_cuts,
        thresholds=n_nodes * (flags.GIVEN_THRESHOLDS in prepared.variant),
        gains=n_nodes * draft.is_pruned,
        places=n_nodes * draft.is_pruned,
        bounds=2 * n_nodes * (flags.MONOTONIC in prepared.variant),
        statistics=n_nodes * (prepared.width + 1) * bool(routines.describe_children),
        waiting=3 * prepared.most_leaves,
    )


def _levels(prepared: Prepared, amount: Any) -> state.Levels:
    levels = state.Levels(n_levels=prepared.problem.n_levels, may_shuffle=prepared.settings.is_ensemble)
    if prepared.has_levels:
        size, ends = int(prepared.problem.n_levels.max()), np.cumsum(prepared.problem.n_levels + 1, dtype=np.int64)
        levels.fill(shuffled_starts=ends - prepared.problem.n_levels - 1)
        names = "level_counts", "level_weights", "level_sums", "keys", "seen", "counts", "weights", "sums"
        by_feature = dict.fromkeys(["pool_sizes", "id_like"], prepared.n_features)
        levels.add_room(amount, shuffled=int(ends[-1]), **by_feature, **dict.fromkeys(names, size))
    return levels


def _interactions(given: Restrictions, n_nodes: int) -> state.Interactions:
    size, n_words = len(given.owners), -(-given.sets.shape[1] // 64)
    sets = np.packbits(np.pad(given.sets, ((0, 0), (0, -given.sets.shape[1] % 64))), axis=1).view(np.int64)
    return state.Interactions(
        is_usable=given.is_usable.view(np.uint8),
        owners=given.owners,
        most_owners=given.most_owners,
        n_words=n_words,
        sets=sets,
    ).add_room(is_allowed=size, parents=n_nodes, on_path=size, open_sets=n_words)


def _combinations(prepared: Prepared) -> state.Combinations:
    numeric = np.flatnonzero(prepared.problem.n_levels == 0).astype(np.int32)
    n_terms = min(prepared.settings.n_combined_features, len(numeric))
    combinations = state.Combinations(n_terms=n_terms, n_numeric=len(numeric), numeric=numeric, scales=prepared.scales)
    return combinations.add_room(features=n_terms, coefficients=n_terms, sums=prepared.most_entries)


def new_output(prepared: Prepared, n_trees: int, values_room: int, records_room: int) -> state.Output:
    n_leaves = n_trees * prepared.most_leaves
    return state.Output(
        width=prepared.width,
        links=links_for(prepared.n_features),
        values_room=values_room,
        records_room=records_room,
        nodes=np.empty((2 * n_leaves, 2), np.int32),
        leaf_counts=np.empty(n_leaves, np.int32),
        leaf_weights=np.empty(n_leaves),
        values=np.empty((values_room + 1, prepared.width)),
        impurities=untouched(values_room + 1, np.float64),
        records=np.empty(records_room + PADDING, np.int32),
    ).add_room(splits=BATCH, leaves=BATCH)
