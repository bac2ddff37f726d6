"""`quickwood predict`."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer

from quickwood.cli.options import Data, Decision, Jobs, ModelPath, Reading, Scheduler
from quickwood.cli.output import write_tables, writing
from quickwood.cli.tasks import Wanted, commands_of


def predict(
    model_path: ModelPath,
    data: Data,
    reading: Reading,
    decision: Decision,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="OUT", help="CSV or Parquet. By default, standard output.")
    ] = None,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COL", help="Copy a column of DATA, such as an id. Repeatable.")
    ] = None,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="COVERAGE", help="Add a range, or a set of classes, that holds the truth this often: 0.9."
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="P", help="Of two classes, predict the positive one from this probability.")
    ] = None,
    reasons: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Add the features that move each prediction most.")
    ] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="TIMES", help="For survival, add the chance of lasting to these: 12,24.")
    ] = None,
    n_jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Write a prediction for each row of a table."""
    output = None if output == Path("-") else output
    with writing(output, model_path, data) as temporary, contextlib.ExitStack() as stack:
        from quickwood.cli.recipe import open_single_target_model, stream
        from quickwood.support.progress import progress_bar

        model = open_single_target_model(model_path, n_jobs)
        answers = commands_of(model).answers(model, Wanted(proba, interval, threshold, reasons, at, decision))
        if scheduler:
            if reasons:
                raise ValueError("--reasons does not work with --scheduler. Leave one of them out.")
            if not Path(data).is_dir():
                raise ValueError(f"With --scheduler, DATA must be a folder of Parquet files, which {data} is not.")
            from quickwood import dask
            from quickwood.cli.cluster import folder_results

            stack.enter_context(dask.connect(scheduler))
            batches = folder_results(model, data, reading, keep or [], answers.calls)
        else:
            batches = ((kept, answers.results(X)) for X, kept in stream(model, data, reading, keep or []))
        advance = stack.enter_context(progress_bar(None, "row", None if output else False))
        write_tables(answers.tables(batches, advance), temporary)
