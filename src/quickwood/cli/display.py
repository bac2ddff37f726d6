"""Prints results. Everything passes through `printable`, and Rich's markup is off, so data cannot drive a terminal."""

import dataclasses
import json
import math
import shlex
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from quickwood.support.wording import counted, printable, shortened

if TYPE_CHECKING:
    from quickwood.cli.notes import Note
    from quickwood.evaluation import Evaluation, Predictions
    from quickwood.evaluation.ranking import Ranking
    from quickwood.evaluation.thresholds import Costs, Threshold

OUT_OF_BAG = "Out-of-bag score (each row is judged by trees that did not see it)"
_MOST_CLASSES = _LEADING = 10
_BAR = 20


def say(text: str = "", style: str = "", hint: str | None = None) -> None:
    """One line, which the terminal wraps. The hint, usually a flag, follows it."""
    line = Text.assemble((printable(text), style), (f"  [{printable(hint)}]" if hint else "", "cyan"))
    Console().print(line, soft_wrap=True)


def heading(text: str) -> None:
    say()
    say(text, "bold")


def table(titles: Sequence[str], rows: Iterable[Sequence[Any]], align: str = "") -> None:
    """`align` has an l or an r for each column. The default is l for the first and r for the others."""
    shown, console = Table(box=box.SIMPLE_HEAD, show_edge=False, show_header=any(titles)), Console()
    for title, side in zip(titles, align or "l".ljust(len(titles), "r"), strict=True):
        shown.add_column(Text(shortened(title)), justify="left" if side == "l" else "right", overflow="fold")
    for row in rows:
        shown.add_row(*(Text(shortened(cell)) for cell in row))
    if not console.is_terminal:
        console.width = 1000  # a file has no edge to fold at
    console.print(shown)


def bar(size: float, sizes: Iterable[float]) -> str:
    largest = max(own for own in (size, *sizes) if own == own)
    return ("#" if Console().options.ascii_only else "█") * round(_BAR * size / largest) if size > 0 else ""


def print_json(result: dict[str, Any]) -> None:
    """JSON has no NaN or infinity, so those become null."""

    def finite(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: finite(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [finite(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(finite(result), indent=2, default=lambda value: finite(_plain(value))))


def _plain(value: Any) -> Any:
    return dataclasses.asdict(value) if dataclasses.is_dataclass(value) else value.tolist()  # type: ignore[arg-type]


def print_fitted(model: Any, n_rows: int, notes: Iterable["Note"]) -> None:
    sizes = (
        counted(model._current().forest.n_trees, "tree"),
        counted(n_rows, "row"),
        counted(model.n_features_in_, "feature"),
    )
    say("Fitted {} to {} and {}.".format(*sizes), "bold")
    for note in notes:
        say(f"- {note.text}", hint=note.flag)


def print_ranking(ranking: "Ranking", names: Sequence[str]) -> None:
    heading(f"Leading features ({ranking.measure})")
    shares = ranking.shares
    table(
        ["", "", ""],
        ([names[at], f"{shares[at]:z.1%}", bar(shares[at], shares)] for at in ranking.leaders(_LEADING)),
        "lrl",
    )


def print_scores(evaluation: Any, title: str) -> None:
    """Of anything that has `scores`, a `verdict` and `beats_baseline`."""
    heading(title)
    table(
        ["", "Model", "± (95%)", "Baseline"],
        ([score.name, *map(score.spell, (score.value, score.margin, score.baseline))] for score in evaluation.scores),
    )
    say()
    say(evaluation.verdict, "green" if evaluation.beats_baseline else "yellow")


def print_evaluation(evaluation: "Evaluation", title: str, explanation: str | None) -> None:
    print_scores(evaluation, title)
    if explanation:
        say(explanation)
    if evaluation.predictions.classes:
        labels, counts = evaluation.confusion(_MOST_CLASSES)
        titles = labels
        if sum(len(label) + 3 for label in labels) > 50:  # too wide to repeat as headings
            titles = [f"({number})" for number in range(1, len(labels) + 1)]
            labels = [f"{title} {shortened(label, 24)}" for title, label in zip(titles, labels, strict=True)]
        heading("Confusion matrix (rows: true class; columns: predicted)")
        table(["", *titles], ([label, *row] for label, row in zip(labels, counts.tolist(), strict=True)))


def print_threshold(chosen: "Threshold", found: "Predictions", costs: "Costs") -> None:
    from quickwood.evaluation.scores import spell_number
    from quickwood.evaluation.thresholds import as_predicted

    heading(f"Threshold for “{chosen.positive}”")
    lines = [
        [
            name,
            *(f"{share:.1%}" if share == share else "" for share in (own.flagged, own.precision, own.recall)),
            spell_number(own.cost),
        ]
        for name, own in (
            ("The predicted class", as_predicted(found, found.classes.index(chosen.positive), costs)),
            (f"From {chosen.value}", chosen),
        )
    ]
    table(["", "Flagged", "Right", "Found", "Cost per row"], lines)
    say(f"{chosen.aim}.", hint=f"predict --threshold {chosen.value} --positive {shlex.quote(str(chosen.positive))}")


def print_cautions(cautions: Sequence[str]) -> None:
    if cautions:
        say()
    for caution in cautions:
        say(f"Warning: {caution}", "yellow")
