"""A folder of Parquet files that stays on a Dask cluster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pandas as pd
import pyarrow as pa
from dask.dataframe.utils import clear_known_categories
from distributed import get_client

from quickwood.cli.options import Columns, Reading, flag_of, given
from quickwood.cli.preparing import (
    FitInput,
    checked_splitters,
    find_splitters,
    monotonic,
    read_target,
    resolve_directions,
)
from quickwood.cli.recipe import Recipe
from quickwood.dask import predict
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.tables import find_column
from quickwood.tables.options import Options, unreadable
from quickwood.tables.reading import stored_guess
from quickwood.tables.spellings import Place
from quickwood.tables.stored import StoredSource
from quickwood.tables.typed import as_text

_PARTITION_BYTES = 1 << 28


def _open(folder: str, unsupported: dict[str, Any]) -> tuple[StoredSource, pa.Table]:
    """The folder, and an empty table with the names of its columns."""
    if used := [name for name, value in unsupported.items() if value not in (None, False, [])]:
        raise ValueError(f"{flag_of(used[0])} does not work on a folder with --scheduler.")
    with unreadable(folder):
        source = StoredSource(Path(folder).resolve(), folder)
    return source, pa.table({name: [] for name, named in zip(source.names, source.named, strict=True) if named})


def _lazy_frame(source: StoredSource, names: list[str]) -> Any:
    pieces = source.pieces(names, _PARTITION_BYTES)
    meta = clear_known_categories(_as_frame(pieces[0], pieces[0].without_rows()))
    return dd.from_map(_read_frame, pieces, meta=meta, enforce_metadata=False)


def _read_frame(piece: StoredSource) -> pd.DataFrame:
    return _as_frame(piece, piece.read(()))


def _as_frame(piece: StoredSource, raw: pa.Table) -> pd.DataFrame:
    """Whole numbers and Booleans stay in Arrow's types, since NumPy's would change in a partition that has gaps."""
    typed = pa.table({name: stored_guess(raw[name], Place(piece, name), Options(), None).cells for name in piece.names})
    kept = {kind for kind in typed.schema.types if pa.types.is_integer(kind) or kind in (pa.bool_(), pa.string())}
    return typed.to_pandas(types_mapper={kind: pd.ArrowDtype(kind) for kind in kept}.get)


def _read_text(piece: StoredSource) -> pa.Table:
    raw = piece.read(()) if piece.names else pa.table({})
    return pa.table({name: as_text(raw[name], Place(piece, name)) for name in piece.names})


def prepare_folder(folder: str, target: str, columns: Columns, reading: Reading, tune: bool) -> FitInput:
    """Only the target, and any column that splits the rows, comes to this machine."""
    unsupported = {"tune": tune, "numeric": columns.numeric}
    source, empty = _open(folder, unsupported | given(reading))
    target = find_column(empty, target)
    left_out = {target, *(find_column(empty, name) for name in columns.drop or ())}
    splitters = find_splitters(empty, [target], columns)
    features = [name for name in empty.column_names if name not in (*left_out, splitters.get("groups"))]
    fetched = _lazy_frame(source, list({target, *splitters.values()})).compute()
    targets, labelled = fetched[target], pa.Table.from_pandas(fetched.dropna(subset=[target]), preserve_index=False)
    present = labelled[target]
    if not len(present):
        raise ValueError(f"{folder} has no row with a value in column {target!r}.")
    y, task, notes = read_target(present, target, columns.task, len(targets))
    parameters = monotonic(resolve_directions(empty, columns), features)
    if columns.categorical:
        chosen = {find_column(empty, name) for name in columns.categorical}
        parameters["categorical_features"] = [name for name in features if name in chosen]
    frame = _lazy_frame(source, [*features, target])
    X = (frame if len(y) == len(targets) else frame[frame[target].notnull()])[features]
    return FitInput(
        X,
        y,
        task,
        Recipe(target),
        len(targets) - len(y),
        notes,
        splitters,
        checked_splitters(splitters, labelled),
        parameters,
    )


def folder_results(
    model: TreeModel, folder: str, reading: Reading, keep: list[str], calls: dict[str, dict[str, Any]]
) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
    """For each partition in order: the kept columns, and the result of each of the model's methods in `calls`."""
    source, empty = _open(folder, Recipe.of(model).reading | given(reading))
    names = {find_column(empty, str(name)): name for name in fitted_of(model, any_kind=True).schema.names or ()}
    X = _lazy_frame(source, list(names) or empty.column_names).rename(columns=names)
    lazy = [predict(model, X, method, **options).to_delayed() for method, options in calls.items()]
    kept_names = list(dict.fromkeys(find_column(empty, name) for name in keep))
    texts = map(dask.delayed(_read_text), source.pieces(kept_names, _PARTITION_BYTES))
    partitions = list(zip(texts, *lazy, strict=True))
    step = 2 * sum(get_client().nthreads().values())  # enough to keep the workers busy, and few to hold here
    for start in range(0, len(partitions), step):
        for kept, *results in dask.compute(*partitions[start : start + step]):
            arrays = {method: result.to_numpy() for method, result in zip(calls, results, strict=True)}
            yield kept, arrays
