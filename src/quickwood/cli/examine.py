"""`quickwood evaluate`, `report` and `explain`: a saved model on a table."""

from pathlib import Path
from typing import Annotated

import typer

from quickwood.cli import display
from quickwood.cli.options import AsJson, Data, Decision, Jobs, KnownTarget, ModelPath, Reading
from quickwood.cli.output import writing
from quickwood.cli.tasks import Examining, commands_of


def evaluate(
    model_path: ModelPath,
    data: Data,
    reading: Reading,
    decision: Decision,
    target: KnownTarget = None,
    as_json: AsJson = False,
    n_jobs: Jobs = None,
) -> None:
    """Score a model on a table that has the true answers."""
    from quickwood.cli.recipe import open_single_target_model

    model = open_single_target_model(model_path, n_jobs)
    summary = commands_of(model).evaluate(Examining(model, data, target, reading, decision))
    if as_json:
        display.print_json(summary.to_json())
    else:
        summary.print()


def report(
    model_path: ModelPath,
    data: Data,
    reading: Reading,
    decision: Decision,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="PAGE", help="The HTML file.")] = Path(
        "report.html"
    ),
    target: KnownTarget = None,
    n_jobs: Jobs = None,
) -> None:
    """Write one HTML page on how good a model is, for a colleague to read."""
    with writing(output, model_path, data) as temporary:
        from quickwood.cli.recipe import open_single_target_model

        model = open_single_target_model(model_path, n_jobs)
        page, remarks = commands_of(model).report(Examining(model, data, target, reading, decision))
        page.save(temporary or output)
    for sentence in (page.verdict, *remarks):
        display.say(sentence)
    display.print_cautions(page.warnings)
    display.say(f"Wrote {output}.")


def explain(
    model_path: ModelPath,
    data: Data,
    reading: Reading,
    rows: Annotated[
        str | None,
        typer.Option("--rows", "--row", metavar="LIST", help="Such as 3,10-12, from 1. By default, the first 5."),
    ] = None,
    top: Annotated[int, typer.Option(min=1, metavar="N", help="Features to show for each row.")] = 5,
    n_jobs: Jobs = None,
) -> None:
    """Say why some rows get their predictions."""
    from quickwood.cli.explanations import print_reasons, read_rows
    from quickwood.cli.recipe import open_single_target_model

    model = open_single_target_model(model_path, n_jobs)
    print_reasons(model, *read_rows(model, data, reading, rows), top)
