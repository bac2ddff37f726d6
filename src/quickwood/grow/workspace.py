"""Allocates what one thread works in. Much of it is room for the worst case, which is never touched."""

from typing import Any

import numpy as np

from quickwood.forest.nodes import column_bits
from quickwood.forest.sampling import Sampler
from quickwood.grow import flags, state
from quickwood.grow.columns.sparse import with_scratch
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import NO_LIMIT
from quickwood.grow.search.paths import FINE_CUTS
from quickwood.grow.search.sorting import MOST_DIGITS
from quickwood.grow.state import PADDING, Growth
from quickwood.native.lanes import LANES
from quickwood.native.memory import aligned

_KEY_ROOM = 1 << 12
_MOST_BINS = 2048
_MOST_TABLE_CELLS = 1 << 17


def _padded(size: int, dtype: Any = np.int32) -> np.ndarray:
    return np.zeros(size + PADDING, dtype)


def new_workspace(prepared: Prepared, stop: np.ndarray) -> Growth:
    size, n_groups, is_regression = prepared.most_entries, prepared.n_groups, prepared.is_regression
    amount = np.float64 if flags.REAL_AMOUNTS in prepared.variant else np.int32
    n_planes = 2 * n_groups + 2 if is_regression else n_groups + 2
    most_bins = min(_MOST_BINS, max(2 * PADDING, _MOST_TABLE_CELLS // n_planes // LANES * LANES))

    def planes() -> dict[str, np.ndarray]:
        weights = _padded(size * is_regression, amount)
        return {"group_starts": _padded(n_groups), "amounts": _padded(size, amount), "weights": weights}

    node_planes = planes()
    condensed = prepared.stored is not None and flags.MEDIANS not in prepared.variant
    work = Growth(
        stop=stop,
        n_features=prepared.n_features,
        n_outputs=prepared.n_outputs,
        n_groups=n_groups,
        is_regression=is_regression,
        has_real_weights=prepared.has_real_weights,
        has_random_cuts=prepared.settings.random_cuts,
        **_row_weights(prepared),
        cells=prepared.cells,
        features=_padded(prepared.n_features),
        keys=_padded(max(2 * size + PADDING, 2 * _KEY_ROOM)),
        key_room=_KEY_ROOM,
        splits_pairs=prepared.splits_pairs(),
        ranks=prepared.ranks,
        sampler=_sampler(prepared),
        template=prepared.template,
        entries=state.Entries(
            rows=_padded(size),
            weights=_padded(size),
            groups=_padded(size),
            targets=_padded(size * is_regression, np.float64),
        ),
        limits=_limits(prepared),
        node=state.Node(totals=_padded(n_planes, np.float64), **node_planes),
        column=state.Column(
            counts=np.ones(size * (flags.COUNTED in prepared.variant) + PADDING, amount),
            **(planes() if condensed else node_planes),
        ),
        coarse=_table(n_planes, most_bins, amount),
        fine=_table(n_planes, FINE_CUTS, amount),
        scratch=state.Scratch(
            most_bins=most_bins,
            missing=_padded(n_planes, np.float64),
            carry=_padded(n_planes, np.float64),
            marks=_padded(most_bins),
            digits=_padded(MOST_DIGITS),
            reals=_padded(size * is_regression, np.float64),
            by_row=np.empty(prepared.n_rows * prepared.settings.balance_each_sample),
            **{
                name: _padded(max(size, int(prepared.problem.n_levels.max())))
                for name in ("positions", "keys", "order", "spare")
            },
        ),
        draft=_draft(prepared),
        levels=_levels(prepared, amount),
        routines=prepared.routines,
    )
    if prepared.stored is not None:
        work.fill(stored=with_scratch(prepared.stored, size))
    if prepared.most_previewed:
        work.fill(preview=_preview(prepared))
    if prepared.is_combined:
        work.fill(combinations=_combinations(prepared))
    if flags.MEDIANS in prepared.variant:
        by_cut = {
            name: _padded(size, np.float64) for name in ("scores", "left_weights", "left_medians", "right_medians")
        }
        work.fill(medians=state.Medians(before=_padded(size), after=_padded(size), **by_cut))
    return work


def _row_weights(prepared: Prepared) -> dict[str, np.ndarray]:
    weights, template, balances = prepared.problem.weights, prepared.template, prepared.settings.balance_each_sample
    if weights is None:
        weights = np.ones(prepared.n_rows * prepared.has_real_weights)
    if prepared.stored is not None and len(weights):
        weights = weights[template.held["rows"]]
    return {"given_weights": weights, "row_weights": np.empty_like(weights) if balances else weights}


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
    limits = state.Limits(
        max_features=min(settings.max_features, NO_LIMIT),
        max_depth=min(settings.max_depth, NO_LIMIT),
        min_split=max(min(settings.min_samples_split, NO_LIMIT), 2 * min_leaf) * prepared.n_outputs,
        min_leaf=min_leaf * prepared.n_outputs,
        min_weight_fraction=settings.min_weight_fraction_leaf,
        min_decrease=settings.min_impurity_decrease,
        max_leaves=min(settings.max_leaf_nodes or NO_LIMIT, NO_LIMIT),
        ccp_alpha=settings.ccp_alpha,
    )
    if settings.monotonic is not None:
        limits.fill(directions=settings.monotonic)
    return limits


def _table(n_planes: int, n_cuts: int, amount: Any) -> state.Table:
    # Each plane is preceded by a zero, which stands for what lies left of the first bin.
    stride = n_cuts + 3 * LANES
    left = aligned(n_planes * stride + 2 * PADDING, amount)
    return state.Table(stride=stride, cuts=_padded(n_cuts), left=(left, LANES))


def _preview(prepared: Prepared) -> state.Preview:
    ranks, size = prepared.ranks.held, prepared.n_features
    offsets, masks, plain_below = np.zeros((3, size + LANES), np.int32)
    offsets[:size], masks[:size] = ranks["row_offsets"], (1 << 8 * ranks["widths"].astype(np.int64)) - 1
    plain_below[:size] = (ranks["missing_ranks"] & state.MISSING_KEY) * (prepared.problem.n_levels == 0)
    preview = state.Preview.with_room(max(size + LANES, prepared.most_previewed * LANES))
    preview.fill(most_entries=prepared.most_previewed, offsets=offsets, masks=masks, plain_below=plain_below)
    return preview


def _draft(prepared: Prepared) -> state.Draft:
    n_nodes, routines = 2 * prepared.most_leaves, prepared.routines
    return state.Draft(
        nodes=np.empty(n_nodes * state.DRAFT_FIELDS, np.int32),
        missing_left=np.empty(n_nodes, np.uint8),
        cut_parts=np.empty(n_nodes * prepared.settings.random_cuts),
        gains=np.empty(n_nodes * bool(routines.prune)),
        bounds=np.empty(2 * n_nodes * (flags.MONOTONIC in prepared.variant)),
        statistics=np.empty(n_nodes * (prepared.n_groups + 1) * bool(routines.describe_children)),
        stack=np.empty(3 * prepared.most_leaves + PADDING, np.int32),
    )


def _levels(prepared: Prepared, amount: Any) -> state.Levels:
    levels = state.Levels(n_levels=prepared.problem.n_levels, may_gamble=prepared.settings.is_ensemble)
    if prepared.has_levels:
        size, ends = int(prepared.problem.n_levels.max()), np.cumsum(prepared.problem.n_levels + 1, dtype=np.int64)
        levels.fill(
            pool_sizes=_padded(prepared.n_features),
            id_like=_padded(prepared.n_features),
            shuffled=_padded(int(ends[-1])),
            shuffled_starts=ends - prepared.problem.n_levels - 1,
            level_weights=_padded(size, amount),
            **{name: _padded(size) for name in ("level_counts", "keys", "seen", "counts")},
            **{name: _padded(size, np.float64) for name in ("level_sums", "weights", "sums")},
        )
    return levels


def _combinations(prepared: Prepared) -> state.Combinations:
    numeric = np.flatnonzero(prepared.problem.n_levels == 0).astype(np.int32)
    n_terms = min(prepared.settings.n_combined_features, len(numeric))
    return state.Combinations(
        n_terms=n_terms,
        n_numeric=len(numeric),
        numeric=numeric,
        scales=prepared.scales,
        features=_padded(n_terms),
        coefficients=np.empty(n_terms),
        sums=_padded(prepared.most_entries, np.float64),
    )


def new_output(prepared: Prepared, n_trees: int, values_room: int, records_room: int) -> state.Output:
    n_leaves = n_trees * prepared.most_leaves
    return state.Output(
        column_bits=column_bits(prepared.n_features),
        values_room=values_room,
        records_room=records_room,
        nodes=np.empty((2 * n_leaves, 2), np.int32),
        leaf_counts=np.empty(n_leaves, np.int32),
        leaf_weights=np.empty(n_leaves),
        values=np.empty((values_room + 1, prepared.n_groups)),
        impurities=np.empty(values_room + 1),
        records=np.empty(records_room + PADDING, np.int32),
    )
