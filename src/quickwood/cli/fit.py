"""`quickwood fit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from quickwood.support.wording import counted

if TYPE_CHECKING:
    from quickwood.cli.training import Outcome

_LEADING = 10


def fit(
    data: Data,
    target: Annotated[
        str, typer.Option("--target", "-t", metavar="COL", help="The column to predict: a name, or a position from 1.")
    ],
    columns: Columns,
    parameters: Parameters,
    reading: Reading,
    decision: Decision,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="MODEL", help="Save the model.")] = None,
    tune: Annotated[bool, typer.Option("--tune", help="Choose and mix kinds of tree, for more accuracy.")] = False,
    as_json: AsJson = False,
    n_jobs: Jobs = None,
    scheduler: Scheduler = None,
) -> None:
    """Train a forest on a table, and say how good it is."""
    with writing(output, data) as temporary:
        from quickwood.cli.training import train
        from quickwood.evaluation.thresholds import at_least_cost

        costs = decision.costs()
        outcome = train(data, target, columns, reading, forest_parameters(parameters), tune, n_jobs, scheduler)
        chosen = costs and at_least_cost(outcome.evaluation.predictions, outcome.evaluation.predictions, costs)
        if temporary:
            outcome.model.set_params(verbose=0, n_jobs=None).save(temporary)
    if as_json:
        display.print_json(outcome.to_json() | {"threshold": chosen, "model": output and str(output)})
    else:
        _print(outcome)
        if chosen:
            display.print_threshold(chosen, outcome.evaluation.predictions, costs)
        display.say()
        display.say(
            f"Saved the model to {output}." if output else "The model was not saved.",
            hint=None if output else "-o MODEL",
        )


def _print(outcome: "Outcome") -> None:
    model, prepared, found = outcome.model, outcome.prepared, outcome.evaluation.predictions
    sizes = counted(len(model), "tree"), counted(len(prepared.y), "row"), counted(model.n_features_in_, "feature")
    display.say("Fitted {} to {} and {}.".format(*sizes), "bold")
    for note in prepared.notes:
        display.say(f"- {note.text}", hint=note.flag)
    for line in getattr(model, "summary_", "").splitlines():
        display.say(line)
    if outcome.basis:
        title = f"Score on {outcome.basis} ({counted(len(found.rows), 'row')})"
    else:
        title = "Out-of-bag score (each row is judged by trees that did not see it)"
    display.print_evaluation(outcome.evaluation, title, outcome.explanation)
    shares, names = outcome.ranking.shares, [feature["name"] for feature in outcome.features]
    display.heading(f"Leading features ({outcome.ranking.measure})")
    rows = (
        [names[at], f"{shares[at]:z.1%}", display.bar(shares[at], shares)] for at in outcome.ranking.leaders(_LEADING)
    )
    display.table(["", "", ""], rows, "lrl")
    display.print_cautions(outcome.cautions)
