"""Rows of a text file or sheet that are not data."""

import math

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import numbers
from quickwood.tables.cells import Cells, folded, is_filled, n_present, tidied

_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal", "suma"}


def filled_rows(raw: pa.Table) -> Cells | None:
    """Which rows hold anything, or None if all do."""
    filled = None
    for cells in raw.columns:
        filled = is_filled(cells) if filled is None else pc.or_(filled, is_filled(cells))
        if pc.all(filled, min_count=0).as_py():
            return None
    return filled


def is_total(raw: pa.Table) -> bool:
    """Whether the last row is labelled as a total, and holds the sum of some column."""
    last = [cells[-1].as_py() or "" for cells in raw.columns] if len(raw) > 2 else []
    if not any(folded(cell).rstrip(":") in _TOTALS for cell in last):
        return False
    for cells in raw.columns:
        for mark in numbers.MARKS:
            values = numbers.parse_numbers(tidied(cells), mark).cast(pa.float64(), safe=False)
            total, above = values[-1].as_py(), values[:-1]
            if total and n_present(above) > 1 and math.isclose(pc.sum(above).as_py(), total, rel_tol=1e-4):
                return True
    return False
