"""The values at which partial dependence is evaluated."""

from typing import Any

import numpy as np
from scipy import sparse

from quickwood.data.columns import DATE, INSTANT, Column, from_array
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema, Unseen
from quickwood.inspection.names import time_dtype

_TILE_SIDE = 8  # the square root of the number of points that walk together


def default_grid(schema: Schema, matrix: Matrix, feature: int, size: int, percentiles: Any) -> np.ndarray:
    """In the column's own terms: its commonest levels, all its values if they are few, or even steps."""
    cells = matrix.column_block(feature, feature + 1).values[:, 0].astype(np.float64)
    cells = cells[np.isfinite(cells)]
    if feature in schema.levels:
        if not schema.levels[feature]:
            raise ValueError(f"Column {schema.name_of(feature)!r} holds ids, and the model keeps none of them.")
        codes = list(schema.codes[feature].values())
        counts = np.bincount(cells[cells >= 0].astype(int), minlength=max(codes) + 1)[codes]
        return np.array(schema.levels[feature], object)[np.sort(np.argsort(-counts, kind="stable")[:size])]
    if not len(cells):
        raise ValueError(f"Column {schema.name_of(feature)!r} has no finite value in X to build a grid on. Pass grid=.")
    values = np.unique(cells)
    if len(values) > size:
        low, high = np.quantile(cells, percentiles)
        low, high = (low, high) if low < high else values[[0, -1]]  # a column that is nearly constant
        values = np.unique(np.linspace(low / 2, high / 2, size) * 2)
    dtype = time_dtype(schema, feature)
    if feature in schema.calendars and len(values) == size:  # dates that occur: others would be at odd hours
        values = np.unique(np.quantile(cells, np.linspace(percentiles[0], percentiles[1], size), method="nearest"))
    return values.astype(np.int64).astype(dtype) if dtype else values


def given_grid(schema: Schema, feature: int, values: Any) -> np.ndarray:
    grid = np.array(values, object if feature in schema.levels else None)
    if grid.ndim != 1 or not len(grid):
        raise ValueError(f"The grid of {schema.name_of(feature)!r} must be a list of at least one value.")
    return grid


def _encode(schema: Schema, feature: int, grid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values and remainders, as (points, the feature's columns)."""
    column, unseen = from_array(grid, schema.name_of(feature), feature in schema.levels), Unseen()
    if grid.dtype.kind == "M" and (column.kind, schema.kinds.get(feature)) == (DATE, INSTANT):
        column = Column(INSTANT, grid)  # NumPy's dates have no zone, and stand for UTC
    _, values, remainders = schema.part_of(feature, column, unseen)
    if unseen:
        raise ValueError(f"Column {schema.name_of(feature)!r} had no level {unseen[feature][0]!r} at fit time.")
    values = values.astype(np.float64).reshape(len(grid), -1)
    return values, np.zeros(values.shape, np.int16) if remainders is None else remainders.reshape(values.shape)


class Points:
    """Every combination of the grids' values, ordered in tiles, because neighbours share most of their paths."""

    def __init__(self, schema: Schema, features: list[int], grids: list[np.ndarray]) -> None:
        places = np.indices([len(grid) for grid in grids]).reshape(len(grids), -1)
        self.order = np.lexsort(places[::-1] // _TILE_SIDE)  # each point's place in the flattened result
        columns = [column for feature in features for column in schema.columns_of(feature)]
        self.columns, self.n_columns = sorted(columns), schema.n_columns
        encoded = [_encode(schema, feature, grid) for feature, grid in zip(features, grids, strict=True)]
        self.values, self.remainders = (
            np.hstack([own[part][places[at, self.order]] for at, own in enumerate(encoded)])[:, np.argsort(columns)]
            for part in range(2)
        )

    def matrix(self, chosen: slice, is_sparse: bool) -> Matrix:
        """Some points, as rows whose other features are 0."""
        values, remainders = self.values[chosen], self.remainders[chosen]
        layout = np.tile(self.columns, len(values)), np.arange(len(values) + 1) * len(self.columns)
        rows, extra = (
            sparse.csr_array((part.ravel(), *layout), (len(values), self.n_columns)) for part in (values, remainders)
        )
        if not remainders.any():
            return Matrix(rows if is_sparse else rows.toarray())
        return Matrix(rows, extra.data) if is_sparse else Matrix(rows.toarray(), extra.toarray())
