"""`quickwood fit`."""

from pathlib import Path
from typing import Annotated

import typer

from quickwood.cli import display
from quickwood.cli.options import (
    AsJson,
    Columns,
    Data,
    Decision,
    Jobs,
    Parameters,
    Reading,
    Scheduler,
    forest_parameters,
)
from quickwood.cli.output import writing
from quickwood.cli.tasks import Fitting, commands_for, task_of


def fit(
    data: Data,
    columns: Columns,
    parameters: Parameters,
    reading: Reading,
    decision: Decision,
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", metavar="COL", help="The column to predict: a name, or a position from 1."),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Choose and mix kinds of tree, for more accuracy.")] = False,
    as_json: AsJson = False,
    n_jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a forest on a table, and say how good it is."""
    with writing(output, data) as temporary:
        request = Fitting(
            data, target, columns, reading, forest_parameters(parameters), decision, tune, n_jobs, scheduler
        )
        model, summary = commands_for(task_of(columns)).fit(request)
        if temporary:
            model.set_params(verbose=0, n_jobs=None).save(temporary)
    if as_json:
        display.print_json(summary.to_json() | {"model": output and str(output)})
    else:
        summary.print()
        display.say()
        display.say(
            f"Saved the model to {output}." if output else "The model was not saved.",
            hint=None if output else "-o MODEL",
        )
