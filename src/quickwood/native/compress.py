"""Writes only some lanes, side by side."""

from typing import Any

from quickwood.native.lanes import Lanes
from quickwood.native.memory import Span


def store_selected(span: Span[Any], at: int, values: Lanes, mask: Lanes) -> None:
    """Write `values[mask]` from `span[at]` on. The rest of `LANES` places may get other lanes, or 0."""


def store_others(span: Span[Any], at: int, values: Lanes, mask: Lanes) -> None:
    """`store_selected` of the lanes that the mask leaves out."""
