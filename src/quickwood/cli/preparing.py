"""From a table to the X and y of a fit, with a note of each decision made on the way."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from quickwood.cli.notes import Note, kind_notes, reading_notes
from quickwood.cli.options import Columns, Reading, Task, given
from quickwood.cli.recipe import LASTING, Recipe, rows_with_target
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.evaluation.cautions import is_text_id
from quickwood.support.wording import counted
from quickwood.tables import Decision, Option, find_column, inspect_table

MOST_CLASSES = 1000
_MOST_NUMBERED_CLASSES = 10


@dataclass
class FitInput:
    X: Any  # an Arrow table, or a Dask frame
    y: Any
    task: Task
    recipe: Recipe
    n_without_target: int
    notes: list[Note]
    splitters: dict[str, str] = field(default_factory=dict)  # the columns for `fit`'s groups and time
    dependence: dict[str, Any] = field(default_factory=dict)  # and their values
    parameters: dict[str, Any] = field(default_factory=dict)

    def finish(self, model: TreeModel) -> None:
        """Leave on a fitted model what later commands need, and note how it took the columns."""
        self.recipe.attach(model)
        if self.splitters:
            model.split_columns_ = self.splitters
        self.notes += kind_notes(fitted_of(model, any_kind=True).schema)


def read_file(data: str, columns: Columns, reading: Reading) -> tuple[pa.Table, list[Decision]]:
    return inspect_table(
        data,
        categorical=[*(columns.categorical or ()), *([columns.group] if columns.group else ())],
        numeric=columns.numeric or (),
        drop=[name for name in columns.drop or () if name not in (columns.group, columns.time)],
        **given(reading),
    )


def prepare(data: str, target: str, columns: Columns, reading: Reading) -> FitInput:
    whole, decisions = read_file(data, columns, reading)
    table, _ = rows_with_target(whole, target := find_column(whole, target), data)
    y, task, notes = read_target(table[target], target, columns.task, len(whole))
    found = FitInput(table, y, task, Recipe(target), len(whole) - len(table), notes)
    return with_features(found, decisions, data, columns, reading)


def with_features(
    found: FitInput, decisions: list[Decision], data: str, columns: Columns, reading: Reading
) -> FitInput:
    """`found` has the whole table for X, and a recipe that names the columns which are no features."""
    table, target = found.X, found.recipe.target
    taken = {name for name in (target, *found.recipe.roles.values()) if name is not None}
    directions = resolve_directions(table, columns)
    wanted = {find_column(table, name) for name in columns.categorical or ()}
    splitters = find_splitters(table, taken, columns)
    left_out = {
        name: Note(f"“{name}” splits the rows for scoring, and is not a feature.")
        for argument, name in splitters.items()
        if argument == "groups" or columns.time in (columns.drop or ())
    }
    for name in table.column_names:
        if name not in (*taken, *left_out) and (note := _reason_to_leave_out(name, table[name], name in wanted)):
            left_out[name] = note
    X = table.drop_columns([*taken, *left_out])
    if not X.num_columns:
        reasons = " ".join(note.text for note in left_out.values())
        besides = f" besides the target {target!r}" * (target is not None)
        raise ValueError(f"{data} has no usable column{besides}. {reasons}".strip())
    chosen = [name for name in X.column_names if name in wanted]
    lasting = {name: value for name, value in given(reading).items() if name in LASTING}
    return replace(
        found,
        X=X,
        recipe=replace(found.recipe, reading=lasting, notes=[note.text for note in left_out.values()]),
        notes=[*reading_notes(decisions, {*taken, *X.column_names}), *found.notes, *left_out.values()],
        splitters=splitters,
        dependence=checked_splitters(splitters, table),
        parameters=monotonic(directions, X.column_names) | ({"categorical_features": chosen} if chosen else {}),
    )


def find_splitters(table: pa.Table, targets: Collection[Any], columns: Columns) -> dict[str, str]:
    asked = {"groups": columns.group, "time": columns.time}
    splitters = {argument: find_column(table, name) for argument, name in asked.items() if name}
    for target in set(splitters.values()).intersection(targets):
        raise ValueError(f"Column {target!r} is the target, so it cannot also split the rows.")
    return splitters


def checked_splitters(splitters: dict[str, str], table: pa.Table) -> dict[str, Any]:
    """Their values. A fault is told in the command line's words."""
    for argument, name in splitters.items():
        column = table[name]
        if column.null_count:
            raise ValueError(f"Cannot split by column {name!r}: it is empty in {counted(column.null_count, 'row')}.")
        if argument == "time" and pa.types.is_string(column.type):
            raise ValueError(f"--time needs dates or numbers, but column {name!r} holds text. Try --date-format.")
        if len(column.unique()) < 2:
            raise ValueError(f"Cannot split by column {name!r}: it has only one value, so no rows can be held out.")
    return {argument: table[name] for argument, name in splitters.items()}


def _reason_to_leave_out(name: str, column: Any, is_wanted: bool) -> Note | None:
    n_present = len(column) - column.null_count
    if not n_present:
        return Note(f"“{name}” is left out: it is empty in every row that has a target.")
    if not is_wanted and pa.types.is_string(column.type) and is_text_id(len(column.unique().drop_null()), n_present):
        text = f"“{name}” looks like an id, and is left out: its text differs in nearly every row."
        return Note(text, Option("categorical", name).flag)
    return None


def resolve_directions(table: pa.Table, columns: Columns) -> dict[str, int]:
    rising, falling = (
        {find_column(table, name) for name in own or ()} for own in (columns.increasing, columns.decreasing)
    )
    if rising & falling:
        raise ValueError(f"Column {min(rising & falling)!r} cannot be both --increasing and --decreasing.")
    return dict.fromkeys(rising, 1) | dict.fromkeys(falling, -1)


def monotonic(directions: dict[str, int], features: list[str]) -> dict[str, Any]:
    if strangers := directions.keys() - features:
        raise ValueError(f"Column {min(strangers)!r} is not a feature, so it cannot be --increasing or --decreasing.")
    return {"monotonic_cst": [directions.get(name, 0) for name in features]} if directions else {}


def read_target(column: Any, name: str, asked: Task | None, n_read: int) -> tuple[np.ndarray, Task, list[Note]]:
    """y, the task and the notes on them, from a column without missing values."""
    notes = []
    if len(column) < n_read:
        notes.append(Note(f"Left out {counted(n_read - len(column), 'row')} with no value in “{name}”."))
    column = column.cast(getattr(column.type, "value_type", column.type))
    if pa.types.is_temporal(column.type):
        raise ValueError(f"The target {name!r} holds dates or times. Make it a number, such as a count of days.")
    distinct, is_numeric = column.unique(), pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if len(distinct) == 1:
        raise ValueError(f"The target {name!r} is {distinct[0].as_py()!r} in every row, so there is nothing to learn.")
    if is_numeric and not np.isfinite(distinct.to_numpy()).all():
        flags = Option("na", [str(value) for value in distinct.to_pylist() if np.isinf(value)]).flag
        raise ValueError(f"The target {name!r} holds an infinite value. Mark it as missing with {flags}, or fix it.")
    is_whole = is_numeric and not (distinct.to_numpy() % 1).any()
    is_few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(2, len(column) // 2))
    task = asked or (Task.regression if is_numeric and not (is_whole and is_few) else Task.classification)
    if task == Task.regression:
        if not (is_numeric or pa.types.is_boolean(column.type)):
            raise ValueError(f"Regression needs numbers, but the target {name!r} holds {distinct[0].as_py()!r}.")
        text = f"Regression: “{name}” has {len(distinct):,} different numbers."
        notes.append(Note(text, None if asked else "--task classification"))
        return column.to_numpy().astype(np.float64), task, notes
    if len(distinct) > MOST_CLASSES or is_text_id(len(distinct), len(column)):
        raise ValueError(
            f"The target {name!r} has {len(distinct):,} different values in {len(column):,} rows, such as "
            f"{distinct[0].as_py()!r}. Classes must repeat, and there may be at most {MOST_CLASSES:,}."
        )
    text = f"Classification: “{name}” has {len(distinct):,} classes."
    notes.append(Note(text, "--task regression" if is_numeric and not asked else None))
    if pa.types.is_floating(column.type):
        column = column.cast(pa.int64() if is_whole else pa.string())
    return as_labels(column), task, notes


def as_labels(column: Any) -> np.ndarray:
    """Rows share one Python string for each class."""
    column = column.cast(getattr(column.type, "value_type", column.type))
    distinct = column.unique()
    return distinct.to_numpy(zero_copy_only=False)[compute.index_in(column, distinct).to_numpy()]
