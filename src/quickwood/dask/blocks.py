"""Dask frames and arrays as lists of blocks of whole rows, and what is done to such blocks."""

from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import xxhash
from dask.dataframe.dispatch import concat
from scipy import sparse


def is_lazy(collection: Any) -> bool:
    return isinstance(collection, da.Array | dd.DataFrame | dd.Series)


def in_whole_rows(array: Any) -> Any:
    return array.rechunk({1: -1}) if array.ndim == 2 and array.numblocks[1] > 1 else array


def blocks_of(collection: Any) -> list[Any]:
    """Delayed blocks, in order. Something that is in memory has none.

    They are not optimised, so that an X and a y cut from one frame still share its tasks. Optimised apart,
    each would have a shuffle of its own, and their rows could come out in different orders.
    """
    if isinstance(collection, da.Array):
        return in_whole_rows(collection).to_delayed(optimize_graph=False).ravel().tolist()
    return collection.to_delayed(optimize_graph=False) if is_lazy(collection) else []


def joined(blocks: list[Any]) -> Any:
    """The rows of all the blocks."""
    if isinstance(blocks[0], pd.DataFrame | pd.Series):
        return concat(blocks, uniform=True, ignore_index=True)  # unlike pandas', it keeps unequal categories
    if isinstance(blocks[0], np.ma.MaskedArray):
        return np.ma.concatenate(blocks)
    return sparse.vstack(blocks, format="csr") if sparse.issparse(blocks[0]) else np.concatenate(blocks)


def take(block: Any, rows: np.ndarray) -> Any:
    if isinstance(block, pd.DataFrame):
        return block.take(rows)
    return (sparse.csr_array(block) if sparse.issparse(block) else block)[rows]


def fingerprint(block: Any) -> int:
    """A hash of all the cells, which tells whether a block has come out differently."""
    if isinstance(block, pd.DataFrame):
        parts = [column for _, column in block.items()]
    elif sparse.issparse(block):
        rows = sparse.csr_array(block)
        parts = [rows.data, rows.indices, rows.indptr]
    else:
        parts = [block]
    digest = xxhash.xxh3_64()
    for part in parts:
        if not (isinstance(part.dtype, np.dtype) and part.dtype.kind in "biufmMSU"):  # the bytes are not the values
            cells = part if isinstance(part, pd.Series) else pd.Series(part.ravel())
            part = pd.util.hash_pandas_object(cells, index=False)
        digest.update(np.ascontiguousarray(part).view(np.uint8))
    return digest.intdigest()
