"""Learns a `Schema` from training data."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood.data.calendar import zone_name
from quickwood.data.columns import CATEGORY, DATE, EMPTY, INSTANT, NUMBER, Column, as_level, sorted_levels
from quickwood.data.matrix import Matrix
from quickwood.data.parts import Part, assemble, map_columns, read_number_blocks
from quickwood.data.schema import Schema, refuse_sparse_categories
from quickwood.data.sources import ArraySource, RecordSource, Source, source_of


def learn_schema(
    X: Any, categorical_features: Any, n_threads: int = 1, with_calendars: bool = True
) -> tuple[Schema, Matrix]:
    """The schema of X, and X encoded by it."""
    source = source_of(X)
    n_rows, n_features = source.shape
    names = None if source.names is None else tuple(map(as_level, source.names))
    chosen = chosen_features(source.names, n_features, categorical_features)
    if isinstance(source, RecordSource) and any(len(record) != n_features for record in source.records):
        raise ValueError("The dicts in X must all have the same keys. Use None for a missing value.")
    if isinstance(source, ArraySource):
        refuse_sparse_categories(source, bool(chosen))
        if not chosen and source.cells.dtype.kind not in "mM":
            return Schema(n_features), Matrix.from_numbers(source.numbers())
    parts, rest = read_number_blocks(source, np.arange(n_features), sorted(set(range(n_features)) - set(chosen)))

    def read(feature: int) -> Column:
        name = names[feature] if names else feature
        return _read_column(source, feature, name, feature in chosen, categorical_features)

    features = sorted(rest + chosen)
    columns = dict(zip(features, map_columns(read, features, n_rows, n_threads), strict=True))
    schema = _schema_of(n_features, names, columns, parts)
    if with_calendars:
        dates = [at for at in features if schema.kinds.get(at) in (DATE, INSTANT)]
        schema = dataclasses.replace(schema, calendars={at: zone_name(columns[at].zone) for at in dates})
    parts += map_columns(lambda at: schema.part_of(at, columns.pop(at), {}), features, n_rows, n_threads)
    return schema, assemble(parts, n_rows, schema.n_columns, n_threads)


def _schema_of(n_features: int, names: Any, columns: dict[int, Column], blocks: list[Part]) -> Schema:
    kinds, levels, in_nanoseconds, ordered, n_present = {}, {}, [], [], {}
    for feature, column in columns.items():
        kind = EMPTY if column.is_empty() else column.kind  # a column with no values may hold anything later
        if kind != NUMBER:
            kinds[feature] = kind
        if kind == CATEGORY and column.is_ordered:
            levels[feature] = list(column.distinct or ())
            ordered.append(feature)
        elif kind == CATEGORY:
            levels[feature], n_present[feature] = sorted_levels(column.distinct or ()), int((column.values >= 0).sum())
        elif kind != EMPTY and _needs_nanoseconds(column):
            in_nanoseconds.append(feature)
    for features, values, _ in blocks:
        for at in np.flatnonzero(np.isnan(values[0])):
            if np.isnan(values[:, at]).all():
                kinds[int(features[at])] = EMPTY
    return Schema(n_features, names, kinds, levels, tuple(in_nanoseconds), tuple(ordered), n_present=n_present)


def _read_column(source: Source, feature: int, name: Any, chosen: bool, categorical_features: Any) -> Column:
    """Text is a category unless it spells fractions. Categories of numbers are numbers unless taken by dtype."""
    column = source.column(feature, name, chosen)
    if chosen:
        return column.as_category()
    if column.kind != CATEGORY:
        return column
    if any(isinstance(level, str) for level in column.distinct or ()):
        numbers = column.as_numbers() if column.is_text else column
        if (
            numbers.values.dtype.kind == "f"
            and (numbers.values != np.rint(numbers.values))[~numbers.is_missing()].any()
        ):
            return numbers
    elif not isinstance(categorical_features, str):
        return column.as_numbers()
    if categorical_features is None and not column.is_ordered:
        raise ValueError(f"Column {name!r} holds text, but categorical_features is None. Set it to 'from_dtype'.")
    return column


def _needs_nanoseconds(column: Column) -> bool:
    if column.values.dtype.kind not in "mM" or np.datetime_data(column.values.dtype)[0] != "ns":
        return False
    return bool((column.values[~column.is_missing()].view(np.int64) % 1000).any())


def chosen_features(names: Sequence[Any] | None, n_features: int, given: Any) -> list[int]:
    """`categorical_features` as indices."""
    items = [] if given is None or isinstance(given, str) else list(given)
    if not items:
        return []
    if all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != n_features:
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
    if names is None:
        raise ValueError("categorical_features holds names, but X has none. Give indices or a boolean mask.")
    if unknown := [item for item in items if item not in names]:
        raise ValueError(f"categorical_features names {unknown}, which X does not have.")
    return sorted({names.index(item) for item in items})
