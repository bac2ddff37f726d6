"""The search for mostly-zero data. It reads stored values only: all of a group's zeros are one entry."""

from typing import Any

import numpy as np
from scipy import sparse

from quickwood.data.matrix import Matrix
from quickwood.grow.columns.dense import mark_missing
from quickwood.grow.columns.ranks import Ranks, rank_columns
from quickwood.grow.features import draw_feature, set_aside
from quickwood.grow.flags import COUNTED, REAL_NODE_WEIGHTS, REGRESSION, WHOLE_COLUMNS
from quickwood.grow.problem import Settings
from quickwood.grow.search.state import MISSING_KEY, Column, Node
from quickwood.grow.splitting import try_column
from quickwood.grow.state import Entries, Growth, Stored
from quickwood.native.lanes import LANES, larger, smaller
from quickwood.native.memory import PADDING, Span
from quickwood.native.moves import load, store
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel, routine

_MOST_DENSITY = 1 / 32  # above about this, the ordinary search is quicker
_LEAST_FEATURES = 16
_COUNTING_CELLS = 1 << 18


def is_mostly_zero(matrix: Matrix) -> bool:
    """The values choose the search, not their container, so dense and sparse input give the same forest."""
    n_rows, n_features = matrix.shape
    allowed = n_rows * n_features * _MOST_DENSITY
    if n_features < _LEAST_FEATURES:
        return False
    if matrix.is_sparse:
        return bool(np.count_nonzero(matrix.values.data) <= allowed)
    step = max(1, _COUNTING_CELLS // n_features)
    for start in range(0, n_rows, step):
        allowed -= np.count_nonzero(matrix.values[start : start + step] != 0)
        if allowed < 0:
            return False
    return True


def rank_stored(matrix: Matrix, rows: np.ndarray, settings: Settings, n_threads: int) -> tuple[Ranks, Stored]:
    """Rank all stored values as one column, and lay out the ranks of `rows` by row and by column."""
    if not matrix.is_sparse:
        values = sparse.csr_array(matrix.values)
        matrix = Matrix(values, None if matrix.remainders is None else matrix.remainders[values.nonzero()])
    ranks = rank_columns(matrix.stored_column(), np.zeros(1, np.int32), settings.random_cuts, n_threads)
    width, size = int(ranks.held["widths"][0]), ranks.n_rows
    words = np.ndarray(size, np.uint32, ranks.held["by_column"], strides=width) & np.uint32(256**width - 1)
    ranks.fill(by_column=np.empty(0, np.uint8))
    zero_rank, shifted = int(words[-1]), words[:-1].view(np.int32)
    shifted -= zero_rank  # so that SciPy sees which are zeros
    by_row = sparse.csr_array((shifted, matrix.values.indices, matrix.values.indptr), matrix.shape)[rows]
    del words, shifted
    by_row.eliminate_zeros()
    by_row.data += zero_rank
    return ranks, _laid_out(by_row, zero_rank, int(ranks.held["missing_ranks"][0]), settings)


def laid_out_again(stored: Stored, template: Entries, rows: np.ndarray, settings: Settings) -> Stored:
    """The same ranks, which follow `template`, for other entries."""
    held, places = stored.held, np.empty(template.size, np.int32)
    places[template.held["rows"][: template.size]] = np.arange(template.size)
    shape = template.size, len(held["column_starts"]) - 1
    by_row = sparse.csr_array((held["row_ranks"], held["row_features"], held["row_starts"]), shape)
    return _laid_out(by_row[places[rows]], stored.zero_rank, stored.missing_rank, settings)


def _laid_out(by_row: Any, zero_rank: int, missing_rank: int, settings: Settings) -> Stored:
    by_column = by_row.tocsc()
    return Stored(
        zero_rank=zero_rank,
        missing_rank=missing_rank,
        copy_below=_copy_below(np.diff(by_column.indptr), by_row.shape[0], settings.max_features),
        row_starts=by_row.indptr.astype(np.int64),
        row_features=by_row.indices.astype(np.int32, copy=False),
        row_ranks=by_row.data,
        column_starts=by_column.indptr.astype(np.int64),
        column_rows=by_column.indices.astype(np.int32, copy=False),
        column_ranks=by_column.data,
    )


def _copy_below(column_sizes: np.ndarray, n_rows: int, max_features: int) -> int:
    """The node size below which copying its rows beats scanning whole columns, most of them in vain."""
    sizes, frequencies = np.unique(column_sizes, return_counts=True)
    node_sizes = 2 ** np.arange(0, np.log2(n_rows) + 0.25, 0.25)
    n_present = (1 - (1 - sizes / n_rows) ** node_sizes[:, None]) @ frequencies
    n_scanned = np.minimum(1, max_features / np.maximum(n_present, 1)) * len(column_sizes)
    copying = 4 * node_sizes * column_sizes.sum() / n_rows
    return int(node_sizes[copying <= n_scanned * (column_sizes.mean() + 20)].max(initial=0))


def with_scratch(shared: Stored, most_entries: int) -> Stored:
    """A copy of the shared struct for one thread."""
    n_features, n_stored = len(shared.held["column_starts"]) - 1, len(shared.held["row_ranks"])
    return Stored(
        **shared.held,
        stamp=1,
        places=np.zeros(len(shared.held["row_starts"]), np.int64),
        present=np.empty(n_features + 1, np.int32),
        copy_ends=np.empty(n_features, np.int64),
        copy_sizes=np.zeros(n_features, np.int32),
        copy_entries=np.empty(n_stored, np.int32),
        copy_ranks=np.empty(n_stored, np.int32),
        found_entries=np.empty(most_entries + PADDING, np.int32),
        found_ranks=np.empty(most_entries + PADDING, np.int32),
    )


@kernel
def _copy_node(stored: Stored, rows: Span[np.int32], size: int) -> int:
    """Transpose the node's rows into short columns. Return how many features are present."""
    n_present = 0
    sizes, ends, features, present = stored.copy_sizes, stored.copy_ends, stored.row_features, stored.present
    for entry in range(size):
        for at in range(stored.row_starts[rows[entry]], stored.row_starts[rows[entry] + 1]):
            present[n_present] = feature = features[at]
            n_present += sizes[feature] == 0
            sizes[feature] += 1
    start = 0
    for at in range(n_present):
        ends[present[at]] = start
        start += sizes[present[at]]
    entries, ranks, row_ranks = stored.copy_entries, stored.copy_ranks, stored.row_ranks
    for entry in range(size):
        for at in range(stored.row_starts[rows[entry]], stored.row_starts[rows[entry] + 1]):
            place = ends[features[at]]
            entries[place], ranks[place], ends[features[at]] = entry, row_ranks[at], place + 1
    return n_present


@kernel
def _find_stored(stored: Stored, feature: int, copied: bool) -> tuple[Span[np.int32], Span[np.int32], int]:
    """The node's entries that have a stored value, in order, with their ranks and their number."""
    if copied:
        start = stored.copy_ends[feature] - stored.copy_sizes[feature]
        return stored.copy_entries + start, stored.copy_ranks + start, stored.copy_sizes[feature]
    entries, ranks, places, stamp, n_found = stored.found_entries, stored.found_ranks, stored.places, stored.stamp, 0
    rows, column_ranks = stored.column_rows, stored.column_ranks
    for at in range(stored.column_starts[feature], stored.column_starts[feature + 1]):
        entry = places[rows[at]] - stamp
        entries[n_found], ranks[n_found] = entry, column_ranks[at]
        n_found += entry >= 0
    return entries, ranks, n_found


@kernel
def _spread_out(stored: Stored, keys: Span[np.int32], size: int, feature: int, copied: bool, missing_key: int) -> None:
    """Write a key for every entry of the node."""
    entries, ranks, n_found = _find_stored(stored, feature, copied)
    for at in range(0, size, LANES):
        store(keys, at, stored.zero_rank)
    for at in range(n_found):
        keys[entries[at]] = missing_key if ranks[at] == stored.missing_rank else ranks[at]


@kernel
def _condense(stored: Stored, node: Node, column: Column, feature: int, copied: bool) -> None:
    """Fill the column with the stored values and, for each group, one entry for its zeros."""
    entries, ranks, n_found = _find_stored(stored, feature, copied)
    keys, amounts, node_amounts = column.keys, column.amounts, node.amounts
    at = size = 0
    for group in range(node.n_groups):
        column.group_starts[group], end = size, node.group_starts[group + 1]
        amount, weight, n_zeros = node.totals[group], node.weight / node.n_outputs, end - node.group_starts[group]
        while at < n_found and entries[at] < end:
            keys[size], amounts[size] = ranks[at], node_amounts[entries[at]]
            amount -= node_amounts[entries[at]]
            if REGRESSION:
                column.weights[size] = node.weights[entries[at]]
                weight -= node.weights[entries[at]]
            if COUNTED:
                column.counts[size] = 1
            at, size, n_zeros = at + 1, size + 1, n_zeros - 1
        keys[size], amounts[size] = stored.zero_rank, amount
        if REGRESSION:
            column.weights[size] = weight
        if COUNTED:
            column.counts[size] = n_zeros
        size += n_zeros > 0
    column.group_starts[node.n_groups] = column.size = size


@kernel
def _load_column(stored: Stored, node: Node, column: Column, feature: int, copied: bool) -> None:
    column.feature = feature
    if WHOLE_COLUMNS:
        column.size = node.size
        _spread_out(stored, column.keys, node.size, feature, copied, stored.missing_rank)
    else:
        _condense(stored, node, column, feature, copied)
    store(column.keys, column.size, column.keys[0])
    lows = highs = load(column.keys, 0)
    for at in range(LANES, column.size, LANES):
        lows, highs = smaller(lows, load(column.keys, at)), larger(highs, load(column.keys, at))
    column.low, column.high, column.has_missing = lane_min(lows), lane_max(highs), False


@routine
def search_sparse(work: Growth) -> int:
    """Find the node's best split. A small node draws only among the features that its rows have."""
    node, column, best, stored = work.search.node, work.search.column, work.search.best, work.stored
    rows, size = work.sample.entries.rows + node.start, node.size
    # Whole weights count as repeated rows here too, or the two would draw different features.
    copied = (size if REAL_NODE_WEIGHTS else node.weight) < stored.copy_below
    if copied:
        features, n_features, n_constant = stored.present, _copy_node(stored, rows, size), 0
        for at in range(n_features if work.routines.restrict_features else 0):
            n_constant = set_aside(features, at, n_constant, work.interactions.is_allowed[features[at]] == 0)
    else:
        features, n_features, n_constant = work.features.order, work.features.size, work.features.n_constant
        places, stamp = stored.places, stored.stamp
        for entry in range(size):
            places[rows[entry]] = stamp + entry
    n_drawn, n_left = n_constant, work.features.most_tried
    while n_left and n_drawn < n_features:
        _load_column(stored, node, column, draw_feature(work.features, features, n_features, n_drawn, node.key), copied)
        n_drawn += 1
        if column.low == column.high:
            n_constant = set_aside(features, n_drawn - 1, n_constant, True)
            continue
        if column.high == stored.missing_rank:
            mark_missing(column, column.high)
        n_left = 0 if try_column(work) else n_left - 1
    if best.feature >= 0:
        _spread_out(stored, work.keys + best.place, size, best.feature, copied, MISSING_KEY)
    if copied:
        for at in range(n_features):
            stored.copy_sizes[features[at]] = 0
    else:
        work.features.n_constant = n_constant
        stored.stamp += size  # which puts all the places just written below the stamp
    return 0
