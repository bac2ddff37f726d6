"""What `fit` leaves on a model for the later commands, and the reading of files by it."""

import dataclasses
import json
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from quickwood.cli.options import Reading, given
from quickwood.data.columns import CATEGORY, NUMBER
from quickwood.data.schema import Schema, UnseenLevelWarning
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.saving import load
from quickwood.evaluation.validation import hold_out_groups, hold_out_latest, time_blocks
from quickwood.tables import stream_table
from quickwood.tables.streaming import Batch

# These say what the data mean. The other reading options describe one file.
LASTING = ("na", "not_na", "date_format", "header")


@dataclass(frozen=True)
class Recipe:
    target: str | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    split_column: str | None = None
    split_kind: str | None = None  # a category for --group; a number or a time for --time
    notes: list[str] = field(default_factory=list)  # on columns that were left out

    def attach(self, model: TreeModel) -> None:
        model.recipe_ = json.dumps(dataclasses.asdict(self))
        if self.split_column:  # so that `assess` warns of out-of-bag scores
            model.split_column_ = self.split_column

    @classmethod
    def of(cls, model: TreeModel) -> "Recipe":
        return cls(**json.loads(getattr(model, "recipe_", "{}")))

    def split(self, column: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Whether each row is held out, and its group."""
        # Levels that only the held-out rows have are to be expected. `main` restores the filters.
        warnings.simplefilter("ignore", UnseenLevelWarning)
        try:
            if self.split_kind != CATEGORY:
                if column.null_count:
                    raise ValueError(f"it is empty in {column.null_count:,} rows")
                return hold_out_latest(column.to_numpy()), time_blocks(column.to_numpy())
            groups = compute.index_in(column, column.unique()).to_numpy()
            return hold_out_groups(groups, seed), groups
        except ValueError as error:
            raise ValueError(f"Cannot split by column {self.split_column!r}: {error}.") from error

    @property
    def split_title(self) -> str:
        template = "held-out groups of “{}”" if self.split_kind == CATEGORY else "the latest rows by “{}”"
        return template.format(self.split_column)


def open_model(path: Path, n_jobs: int | None = None) -> TreeModel:
    model = load(path)
    return model.set_params(n_jobs=n_jobs) if isinstance(model, Ensemble) else model


def open_single_target_model(path: Path, n_jobs: int | None) -> TreeModel:
    model = open_model(path, n_jobs)
    if model.n_outputs_ > 1:
        raise ValueError(f"{path} predicts {model.n_outputs_} targets, and this command handles one. Use Python.")
    return model


def stream(
    model: TreeModel, data: str, reading: Reading, keep: list[str], schema: Schema | None = None
) -> Iterator[Batch]:
    """Batches of (features, kept columns), read as the model's training data were."""
    options = Recipe.of(model).reading | given(reading)
    return stream_table(data, schema or fitted_of(model).schema, keep=keep, **options)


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
