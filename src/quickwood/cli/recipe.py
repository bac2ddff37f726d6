"""What `fit` leaves on a model for the later commands, and the reading of files by it."""

import dataclasses
import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from quickwood.cli.options import Reading, given
from quickwood.data.columns import NUMBER
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.saving import load
from quickwood.tables import stream_table
from quickwood.tables.streaming import Batch

# These say what the data mean. The other reading options describe one file.
LASTING = ("na", "not_na", "date_format", "header")


@dataclass(frozen=True)
class Recipe:
    target: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    split_kind: str | None = None  # in format 1, of the column that must be read to split the rows again
    notes: list[str] = field(default_factory=list)  # on columns that were left out
    roles: dict[str, str] = field(default_factory=dict)  # a task's other columns that are no features

    def attach(self, model: TreeModel) -> None:
        model.recipe_ = json.dumps(dataclasses.asdict(self))

    @classmethod
    def of(cls, model: TreeModel) -> "Recipe":
        return cls(**json.loads(getattr(model, "recipe_", "{}")))


def open_model(path: Path, n_jobs: int | None = None) -> TreeModel:
    model = load(path)
    return model.set_params(n_jobs=n_jobs) if model._is_forest else model


def open_single_target_model(path: Path, n_jobs: int | None) -> TreeModel:
    model = open_model(path, n_jobs)
    if not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which predicts nothing. Use Python.")
    if model.n_outputs_ > 1 and fitted_of(model, any_kind=True).task != "survival":  # whose outputs are causes
        raise ValueError(f"{path} predicts {model.n_outputs_} targets, and this command handles one. Use Python.")
    return model


def stream(
    model: TreeModel, data: str, reading: Reading, keep: list[str], schema: Schema | None = None
) -> Iterator[Batch]:
    """Batches of (features, kept columns), read as the model's training data were."""
    options = Recipe.of(model).reading | given(reading)
    return stream_table(data, schema or fitted_of(model, any_kind=True).schema, keep=keep, **options)


def with_column(schema: Schema, name: str, kind: str, levels: list[Any] | None = None) -> Schema:
    """The schema with one more column to read, unless it has that column."""
    if name in (schema.names or ()):
        return schema
    at = schema.n_features
    kinds, known = {} if kind == NUMBER else {at: kind}, {} if levels is None else {at: levels}
    return dataclasses.replace(
        schema,
        n_features=at + 1,
        names=(*(schema.names or ()), name),
        kinds=schema.kinds | kinds,
        levels=schema.levels | known,
    )


def rows_with_target(table: pa.Table, target: str, data: str) -> tuple[pa.Table, np.ndarray]:
    """Those rows, and their places in the table."""
    present = compute.invert(compute.is_null(table[target], nan_is_null=True))
    rows = np.flatnonzero(present.to_numpy())
    if not len(rows):
        raise ValueError(f"{data} has no row with a value in column {target!r}.")
    return table if len(rows) == len(table) else table.filter(present), rows
