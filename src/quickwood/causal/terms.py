"""Turns the columns of a best linear projection into numbers."""

from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, NUMBER
from quickwood.data.sources import ArraySource, column_of, source_of

_MOST_LEVELS = 50


def terms_of(A: Any, n_rows: int) -> dict[str, np.ndarray]:
    """By name. A category gives a term for each level but its first in sorted order."""
    if A is None:
        return {}
    if np.ndim(A) == 1 and not isinstance(next(iter(A), None), dict):
        columns = [(name := getattr(A, "name", None) or "A", column_of(A, name, n_rows, False))]
    else:
        source = source_of(A)
        if source.shape[0] != n_rows:
            raise ValueError(f"A must have the {n_rows} training rows, in order, but it has {source.shape[0]}.")
        if isinstance(source, ArraySource) and not isinstance(source.cells, np.ndarray):
            source = ArraySource(source.cells.toarray())
        names = source.names or [f"A{place}" for place in range(source.shape[1])]
        columns = [(name, source.column(place, name, False)) for place, name in enumerate(names)]
    terms = {}
    for name, column in columns:
        levels = column.distinct or []
        if column.is_missing().any() or column.kind not in (NUMBER, CATEGORY) or np.isinf(column.values).any():
            raise ValueError(f"The column {name!r} of A must hold finite numbers or categories, with no gaps.")
        if column.kind != CATEGORY:
            terms[str(name)] = column.values.astype(np.float64)
            continue
        codes = sorted(np.unique(column.values).tolist(), key=lambda code: str(levels[code]))
        if len(codes) > _MOST_LEVELS:
            raise ValueError(f"The column {name!r} of A has {len(codes)} levels, but the limit is {_MOST_LEVELS}.")
        terms |= {f"{name} = {levels[code]}": 1.0 * (column.values == code) for code in codes[1:]}
    return terms
