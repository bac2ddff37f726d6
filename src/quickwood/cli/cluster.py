"""A folder of Parquet files that stays on a Dask cluster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import dask.dataframe as dd
import pyarrow as pa
from distributed import get_client

from quickwood.cli.options import Columns, Reading, flag_of, given
from quickwood.cli.preparing import FitInput, monotonic, read_target, resolve_directions
from quickwood.cli.recipe import Recipe
from quickwood.dask import predict
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.tables import find_column


def _open(folder: str, unsupported: dict[str, Any]) -> tuple[Any, pa.Table]:
    """The lazy frame, and an empty table with its columns."""
    if used := [name for name, value in unsupported.items() if value not in (None, False, [])]:
        raise ValueError(f"{flag_of(used[0])} does not work on a folder with --scheduler.")
    frame = dd.read_parquet(str(Path(folder).resolve()), index=False)
    if not len(frame.columns):
        raise ValueError(f"{folder} holds no Parquet files.")
    return frame, pa.Table.from_pandas(frame._meta_nonempty, preserve_index=False)[:0]


def prepare_folder(folder: str, target: str, columns: Columns, reading: Reading, tune: bool) -> FitInput:
    """Only the target comes to this machine."""
    unsupported = {"tune": tune, "group": columns.group, "time": columns.time, "numeric": columns.numeric}
    frame, empty = _open(folder, unsupported | given(reading))
    target = find_column(empty, target)
    left_out = {target, *(find_column(empty, name) for name in columns.drop or ())}
    features = [name for name in empty.column_names if name not in left_out]
    targets = frame[target].compute()
    present = pa.table({target: targets.dropna()})[target]
    if not len(present):
        raise ValueError(f"{folder} has no row with a value in column {target!r}.")
    y, task, notes = read_target(present, target, columns.task, len(targets))
    parameters = monotonic(resolve_directions(empty, columns), features)
    if columns.categorical:
        text = frame._meta.select_dtypes(["string", "object", "category"]).columns
        chosen = {*text, *(find_column(empty, name) for name in columns.categorical)}
        parameters["categorical_features"] = [name for name in features if name in chosen]
    X = (frame if len(y) == len(targets) else frame[frame[target].notnull()])[features]
    return FitInput(X, y, task, Recipe(target), len(targets) - len(y), notes, parameters=parameters)


def folder_results(
    model: TreeModel, folder: str, reading: Reading, keep: list[str], calls: dict[str, dict[str, Any]]
) -> Iterator[tuple[pa.Table, dict[str, Any]]]:
    """For each partition in order: the kept columns, and the result of each of the model's methods in `calls`."""
    frame, empty = _open(folder, Recipe.of(model).reading | given(reading))
    names = {find_column(empty, str(name)): name for name in fitted_of(model).schema.names or ()}
    X = frame[list(names)].rename(columns=names) if names else frame
    lazy = [frame[[find_column(empty, name) for name in keep]]]
    lazy += [predict(model, X, method, **options) for method, options in calls.items()]
    partitions = list(zip(*(own.to_delayed() for own in lazy), strict=True))
    step = 2 * sum(get_client().nthreads().values())  # enough to keep the workers busy, and few to hold here
    for start in range(0, len(partitions), step):
        for kept, *results in dask.compute(*partitions[start : start + step]):
            arrays = {method: result.to_numpy() for method, result in zip(calls, results, strict=True)}
            yield pa.Table.from_pandas(kept, preserve_index=False), arrays
