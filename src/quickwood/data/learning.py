"""Learns a `Schema` from training data."""

from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, EMPTY, NUMBER, Column, as_level
from quickwood.data.schema import Schema, assemble, read_number_blocks, refuse_sparse_categories
from quickwood.data.sources import ArraySource, RecordSource, Source, source_of
from quickwood.matrix import Matrix


def learn_schema(X: Any, categorical_features: Any) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it."""
    source = source_of(X)
    (n_rows, n_features), by_dtype = source.shape, isinstance(categorical_features, str)
    names = None if source.names is None else tuple(map(as_level, source.names))
    chosen = _chosen_features(source, None if by_dtype else categorical_features)
    if isinstance(source, RecordSource) and any(len(record) != n_features for record in source.records):
        raise ValueError("The dicts in X must all have the same keys. Use None for a missing value.")
    if isinstance(source, ArraySource):
        refuse_sparse_categories(source, bool(chosen))
        if not chosen and source.cells.dtype.kind not in "mM":
            return Schema(n_features), Matrix.from_numbers(source.numbers())
    parts, rest = read_number_blocks(source, np.arange(n_features), np.setdiff1d(np.arange(n_features), chosen))
    kinds, levels, in_nanoseconds, columns = {}, {}, [], {}
    for feature in sorted(rest + chosen):
        name = names[feature] if names else feature
        column = _read_column(source, feature, name, feature in chosen, categorical_features)
        kind = EMPTY if column.is_missing().all() else column.kind
        if kind != NUMBER:
            kinds[feature] = kind
        if kind == CATEGORY:
            levels[feature] = sorted(set(column.distinct or ()), key=lambda level: (isinstance(level, str), level))
        elif kind != EMPTY and _needs_nanoseconds(column):
            in_nanoseconds.append(feature)
        columns[feature] = column
    for features, values, _ in parts:  # a column with no values may hold anything later
        for at in np.flatnonzero(np.isnan(values[0])):
            if np.isnan(values[:, at]).all():
                kinds[int(features[at])] = EMPTY
    schema = Schema(n_features, names, kinds, levels, tuple(in_nanoseconds))
    parts += [(feature, *schema.encode_column(feature, columns.pop(feature), {})) for feature in list(columns)]
    return schema, assemble(parts, n_rows, n_features)


def _read_column(source: Source, feature: int, name: Any, chosen: bool, categorical_features: Any) -> Column:
    """Text can only be a category. Other categories are numbers unless they are chosen, or taken by dtype."""
    column = source.column(feature, name, chosen)
    if chosen:
        return column.as_category()
    if column.kind == CATEGORY and not isinstance(categorical_features, str):
        column = column.as_numbers()
    if column.kind == CATEGORY and categorical_features is None:
        raise ValueError(f"Column {name!r} holds text, but categorical_features is None. Set it to 'from_dtype'.")
    return column


def _needs_nanoseconds(column: Column) -> bool:
    if column.values.dtype.kind not in "mM" or np.datetime_data(column.values.dtype)[0] != "ns":
        return False
    return bool((column.values[~column.is_missing()].view(np.int64) % 1000).any())


def _chosen_features(source: Source, given: Any) -> list[int]:
    """`categorical_features` as indices."""
    items, n_features = [] if given is None else list(given), source.shape[1]
    if all(isinstance(item, bool | np.bool_) for item in items):
        if items and len(items) != n_features:
            raise ValueError(
                f"categorical_features set as a boolean mask must have shape ({n_features},), got {len(items)}."
            )
        return np.flatnonzero(items).tolist()
    if all(isinstance(item, int | np.integer) for item in items):
        if min(items) < 0 or max(items) >= n_features:
            raise ValueError(
                f"categorical_features set as integer indices must be in [0, n_features - 1], got {items}."
            )
        return sorted(set(map(int, items)))
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"categorical_features must be an array-like of bool, int or str, got {items!r}.")
    if source.names is None:
        raise ValueError("categorical_features holds names, but X has none. Give indices or a boolean mask.")
    if unknown := [item for item in items if item not in source.names]:
        raise ValueError(f"categorical_features names {unknown}, which X does not have.")
    return sorted({source.names.index(item) for item in items})
