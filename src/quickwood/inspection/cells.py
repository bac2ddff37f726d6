"""Encoded cells, in the words of their columns."""

import numpy as np

from quickwood.data.columns import INSTANT
from quickwood.data.schema import Schema
from quickwood.inspection.names import time_dtype


def cell_text(schema: Schema, feature: int, value: float, is_exact: bool = False) -> str:
    if np.isnan(value):
        return "(missing)"
    if feature in schema.levels:
        return str(schema.levels_by_code(feature)[int(value)]) if value >= 0 else "(unseen)"
    if dtype := time_dtype(schema, feature):
        time = np.int64(value).astype(dtype)
        if time.dtype.kind == "m":
            return str(time.astype("m8[us]").item())
        return str(np.datetime_as_string(time, "auto", "UTC" if schema.kinds[feature] == INSTANT else "naive"))
    if float(value).is_integer() and abs(value) < 1e15:
        return f"{value:.0f}"
    with np.errstate(over="ignore"):  # a float32 may have been widened to share a matrix with other columns
        return (
            str(np.float32(value) if np.float32(value) == np.float64(value) else value) if is_exact else f"{value:.7g}"
        )
