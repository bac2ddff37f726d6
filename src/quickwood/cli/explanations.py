"""What `quickwood explain` prints: the SHAP values of a few rows."""

import re

import numpy as np
import pyarrow as pa

from quickwood.cli import display
from quickwood.cli.options import Reading
from quickwood.cli.recipe import stream
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.evaluation.scores import spell_number
from quickwood.inspection import shap_values
from quickwood.inspection.cells import cell_text
from quickwood.support.wording import counted

MOST_ROWS = 1000
_FIRST_FEW = 5


def _row_numbers(text: str) -> list[int]:
    numbers: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*(\d{1,18})(?:-(\d{1,18}))?\s*", part)
        if not match or not 1 <= int(match[1]) <= int(match[2] or match[1]):
            raise ValueError(f"--rows takes numbers from 1 and ranges, such as 3,10-12. Got {part!r}.")
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1)[: MOST_ROWS + 1])
        if len(numbers) > MOST_ROWS:
            raise ValueError(
                f"--rows takes at most {MOST_ROWS:,} rows. For more, use quickwood.inspection.shap_values."
            )
    return sorted(numbers)


def read_rows(model: TreeModel, data: str, reading: Reading, asked: str | None) -> tuple[pa.Table, list[int]]:
    """The rows and their numbers. The file is read no further than the last of them."""
    numbers = np.arange(1, _FIRST_FEW + 1) if asked is None else np.array(_row_numbers(asked))
    parts, n_read = [], 0
    for batch, _ in stream(model, data, reading, []):
        parts.append(batch.take(numbers[(n_read < numbers) & (numbers <= n_read + len(batch))] - n_read - 1))
        n_read += len(batch)
        if n_read >= numbers[-1]:
            break
    if asked and n_read < numbers[-1]:
        raise ValueError(f"{data} has {counted(n_read, 'row')}, so there is no row {numbers[numbers > n_read][0]}.")
    return pa.concat_tables(parts), numbers[numbers <= n_read].tolist()


def print_reasons(model: TreeModel, X: pa.Table, numbers: list[int], top: int) -> None:
    fitted, explained = fitted_of(model), shap_values(model, X)
    results, cells = fitted.values(X), explained.data
    effects, bases = explained.values.reshape(*cells.shape, -1), explained.base_values.reshape(results.shape)
    spell = "{:z.1%}".format if fitted.classes else spell_number
    moved, step = ("log-odds", "{:z.2f}".format) if explained.are_log_odds else ("prediction", spell)
    display.say(f"Each line is how far a feature moves the {moved} from the average (its SHAP value).")
    for row, number in enumerate(numbers):
        output = int(results[row].argmax())
        own, result = effects[row, :, output], spell(results[row, output])
        answer = f"{fitted.classes[0][output]}, with probability {result}" if fitted.classes else result
        if fitted.task not in ("classification", "regression"):
            answer = f"{'risk of ' * (results.shape[1] > 1)}{explained.output_names[output]} {result}"
        order = np.argsort(-np.abs(own), kind="stable")
        lines = [
            (explained.feature_names[at], cell_text(fitted.schema, at, cells[row, at]), own[at]) for at in order[:top]
        ]
        if len(order) > top:
            lines.append((f"({counted(len(order) - top, 'other')})", "", own[order[top:]].sum()))
        display.heading(f"Row {number}: {answer}")
        display.table(
            ["", "", ""],
            [
                ["(average)", "", step(bases[row, output])],
                *([name, cell, "+" * bool(effect > 0) + step(effect)] for name, cell, effect in lines),
            ],
            "llr",
        )
