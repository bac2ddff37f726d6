"""Moves lanes to and from memory."""

from typing import Any

import numpy as np

from quickwood.native.lanes import LANES, Lanes
from quickwood.native.memory import Span

QUADRUPLE = 4 * LANES


def load(span: Span[Any], at: int) -> Any:
    """`span[at : at + LANES]`, from int32 or floats."""


def load_two(span: Span[Any], at: int) -> Any:
    """`span[at : at + 2]`."""


def load_four(span: Span[Any], at: int) -> Any:
    """`span[at : at + 4]`."""


def load_double(span: Span[Any], at: int) -> Any:
    """`span[at : at + 2 * LANES]`."""


def load_quadruple(span: Span[Any], at: int) -> Any:
    """`span[at : at + QUADRUPLE]`."""


def load_like(span: Span[Any], at: int, like: Lanes) -> Any:
    """As many elements as `like` has lanes."""


def load_first(span: Span[Any], at: int, size: int) -> Any:
    """`load`, from int32 or float64, but it reads only `size` elements, at least 1. The other lanes are 0."""


def store(span: Span[Any], at: int, values: Any) -> None:
    """Write lanes, or `LANES` copies of a scalar, from `span[at]` on."""


def gather_words(source: Span[Any], rows: Span[Any], stride: int) -> Any:
    """The four bytes that start at `source[rows[lane] * stride]`, for each lane."""


def gather(span: Span[Any], places: Span[np.int32]) -> Any:
    """`span[places[lane]]` for each lane, from 32-bit integers or float64."""


def gather_pairs(span: Span[Any], places: Span[np.int32]) -> tuple[Any, Any]:
    """Of 32-bit integers: `span[2 * places[lane]]` for each lane, and the elements that follow those."""


def store_pairs(span: Span[np.int64], at: int, lows: Lanes, highs: Lanes) -> None:
    """Write `LANES` int64 from `span[at]` on, each made of two 32-bit words."""


def transpose(source: Span[Any], source_stride: int, target: Span[Any], target_stride: int) -> None:
    """Copy a square of `LANES` by `LANES` int32, with its rows as columns."""
