"""Reads a source's columns in bulk or on threads, and puts the encoded parts together as one `Matrix`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix, exact_floats
from quickwood.data.sources import Source
from quickwood.support.parallel import map_each

Part = tuple[Any, np.ndarray, np.ndarray | None]  # which features, their values and their remainders
_ROWS_PER_THREAD = 1 << 13  # with fewer, a column is mostly Python, which threads cannot share


def map_columns(function: Callable[[int], Any], features: Sequence[int], n_rows: int, n_threads: int) -> list[Any]:
    return map_each(function, features, max(1, min(n_threads, n_rows // _ROWS_PER_THREAD)))


def read_number_blocks(source: Source, places: np.ndarray, features: list[int]) -> tuple[list[Part], list[int]]:
    """The parts for those of `features` that the source gives in bulk, and the features that are left."""
    if not features:
        return [], []
    wanted, is_left, parts = np.array(features), np.ones(len(features), bool), list[Part]()
    for members, block in source.number_blocks(places[wanted]):
        parts.append((wanted[members], *exact_floats(block)))
        is_left[members] = False
    return parts, wanted[is_left].tolist()


def assemble(parts: list[Part], n_rows: int, n_features: int, n_threads: int) -> Matrix:
    """The list is emptied as it is copied, so that no column is held twice for long."""
    if len(parts) == 1 and parts[0][1].ndim == 2:
        return Matrix(*parts[0][1:])
    values = np.empty((n_rows, n_features), np.result_type(*{part[1].dtype for part in parts}), order="F")
    needs_remainders = any(part[2] is not None for part in parts)
    remainders = np.zeros((n_rows, n_features), np.int16) if needs_remainders else None

    def copy_one(_: int) -> None:
        features, part_values, part_remainders = parts.pop()
        values[:, features] = part_values
        if remainders is not None and part_remainders is not None:
            remainders[:, features] = part_remainders

    map_columns(copy_one, range(len(parts)), n_rows, n_threads)
    return Matrix(values, remainders)
