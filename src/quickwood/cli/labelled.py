"""Reads a table with its true answers, and judges a saved model on it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from quickwood.cli.options import Reading
from quickwood.cli.preparing import as_labels
from quickwood.cli.recipe import Recipe, rows_with_target, stream, with_column
from quickwood.data.columns import CATEGORY, NUMBER
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.evaluation import Assessment, assess
from quickwood.evaluation.validation import assess_held_out
from quickwood.support.wording import counted


@dataclass(frozen=True)
class Labelled:
    judged: Assessment
    target: str
    basis: str  # which rows the score is about
    row_numbers: np.ndarray  # in the file, from 1, of the assessment's rows
    notes: list[str]


def judge(model: TreeModel, data: str, target: str | None, reading: Reading) -> Labelled:
    recipe, fitted = Recipe.of(model), fitted_of(model)
    if not (target := target or recipe.target):
        raise ValueError("The model does not record its target. Name the column of true answers with --target.")
    if not fitted.schema.names:
        raise ValueError("The model was fitted without column names, so it cannot be matched to a labelled file.")
    if target in fitted.schema.names:
        raise ValueError(f"Column {target!r} is a feature of the model, so it cannot be the target.")
    classes = fitted.classes[0].tolist() if fitted.classes else []
    is_text = any(isinstance(label, str | bool) for label in classes)
    schema = with_column(fitted.schema, target, CATEGORY if is_text else NUMBER, classes if is_text else None)
    batches = (batch for batch, _ in stream(model, data, reading, [], schema))
    everything = pa.concat_tables(batches, promote_options="permissive")
    table, rows = rows_with_target(everything, target, data)
    X, y = table.drop_columns(target), as_labels(table[target]) if classes else table[target].to_numpy()
    n_blank = len(everything) - len(table)
    notes = [f"Left out {counted(n_blank, 'row')} with no value in “{target}”."] * bool(n_blank)
    judged = assess(model, X, y)
    if not judged.is_out_of_bag:
        return Labelled(judged, target, "new rows", rows + 1, notes)
    if not recipe.split_column:
        return Labelled(judged, target, "the training rows, out of bag", rows + 1, notes)
    # The fit was told that out-of-bag scores flatter these rows, so repeat its split.
    is_held, groups = recipe.split(_split_values(model, recipe, X, data, reading, rows), model.random_state)
    return Labelled(assess_held_out(model, X, y, is_held, groups), target, recipe.split_title, rows[is_held] + 1, notes)


def _split_values(model: TreeModel, recipe: Recipe, X: pa.Table, data: str, reading: Reading, rows: np.ndarray) -> Any:
    name, kind = recipe.split_column or "", recipe.split_kind or ""
    if name in X.column_names:
        return X[name]
    if data == "-":
        raise ValueError(f"These are the training rows, and splitting them by {name!r} again needs a file, not a pipe.")
    blank = Schema(0, ())
    batches = stream(model, data, reading, [], with_column(blank, name, kind, [""] if kind == CATEGORY else None))
    return pa.concat_tables(batch for batch, _ in batches)[name].take(rows)
