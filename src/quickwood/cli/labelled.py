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
from quickwood.support.wording import counted


@dataclass(frozen=True)
class Labelled:
    judged: Assessment
    target: str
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
    if judged.is_out_of_bag and recipe.split_kind:  # the model did not keep the split, so read its column again
        ((argument, name),) = model.split_columns_.items()
        values = _split_values(model, name, recipe.split_kind, X, data, reading, rows)
        judged = assess(model, X, y, **{argument: values.fill_null("") if pa.types.is_string(values.type) else values})
    return Labelled(judged, target, rows + 1, notes)


def _split_values(
    model: TreeModel, name: str, kind: str, X: pa.Table, data: str, reading: Reading, rows: np.ndarray
) -> Any:
    if name in X.column_names:
        return X[name]
    if data == "-":
        raise ValueError(f"These are the training rows, and splitting them by {name!r} again needs a file, not a pipe.")
    blank = Schema(0, ())
    batches = stream(model, data, reading, [], with_column(blank, name, kind, [""] if kind == CATEGORY else None))
    return pa.concat_tables(batch for batch, _ in batches)[name].take(rows)
