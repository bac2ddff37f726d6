"""`quickwood evaluate`, `report` and `explain`: a saved model on a table."""

from pathlib import Path
from typing import Annotated

import typer

from quickwood.cli import display
from quickwood.cli.options import AsJson, Data, Decision, Jobs, KnownTarget, ModelPath, Reading
from quickwood.cli.output import writing
from quickwood.support.wording import counted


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
    from quickwood.cli.labelled import judge
    from quickwood.cli.recipe import open_single_target_model

    costs, found = decision.costs(), judge(open_single_target_model(model_path, n_jobs), data, target, reading)
    evaluation, chosen = found.judged.evaluation, costs and found.judged._at_least_cost(costs)
    if as_json:
        task = "classification" if evaluation.predictions.classes else "regression"
        about = {"task": task, "target": found.target, "n_rows": len(found.row_numbers)}
        remarks = {"explanation": found.judged.explanation, "notes": found.notes, "warnings": found.judged.doubts}
        display.print_json(about | evaluation.to_json() | {"threshold": chosen} | remarks)
        return
    for note in found.notes:
        display.say(note)
    title = f"Score on {found.judged.basis} ({counted(len(evaluation.predictions.rows), 'row')})"
    display.print_evaluation(evaluation, title, found.judged.explanation)
    if chosen:
        display.print_threshold(chosen, evaluation.predictions, costs)
    display.print_cautions(found.judged.doubts)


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
        from quickwood.cli.labelled import judge
        from quickwood.cli.recipe import Recipe, open_single_target_model
        from quickwood.report.page import render

        model = open_single_target_model(model_path, n_jobs)
        found = judge(model, data, target, reading)
        notes = [*found.notes, *Recipe.of(model).notes]
        page = render(found.judged, found.target, decision.costs(), row_numbers=found.row_numbers, notes=notes)
        page.save(temporary or output)
    display.say(found.judged.evaluation.verdict)
    if found.judged.explanation:
        display.say(found.judged.explanation)
    display.print_cautions(found.judged.cautions)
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
