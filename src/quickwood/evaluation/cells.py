"""Encoded cells, in the words of their columns."""

import numpy as np

from quickwood.data.schema import Schema
from quickwood.inspection.names import time_dtype


def cell_text(schema: Schema, feature: int, value: float) -> str:
    if np.isnan(value):
        return "(missing)"
    if feature in schema.levels:
        return str(schema.levels_by_code(feature)[int(value)]) if value >= 0 else "(unseen)"
    if dtype := time_dtype(schema, feature):
        time = np.int64(value).astype(dtype)
        return str(np.datetime_as_string(time, "auto") if time.dtype.kind == "M" else time.astype("m8[us]").item())
    return f"{value:.0f}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.7g}"
