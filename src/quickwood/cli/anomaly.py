"""The commands, for an isolation forest."""

from typing import TYPE_CHECKING, Any

import pyarrow as pa

from quickwood.cli import display
from quickwood.cli.configuring import configure
from quickwood.cli.options import Task, given
from quickwood.cli.predicted_columns import AnswerTables, Results
from quickwood.cli.recipe import Recipe, rows_with_target, stream
from quickwood.cli.summary import fit_json
from quickwood.cli.tasks import Examining, Fitting, Summary, Wanted, refuse_options
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.isolation import IsolationForest
from quickwood.fitted.isolation import isolation_of
from quickwood.support.wording import counted

if TYPE_CHECKING:
    from quickwood.evaluation.oddities import Oddities

_CONTAMINATION = 0.01  # scikit-learn's "auto" can call half of an ordinary table odd


def fit(request: Fitting) -> tuple[TreeModel, Summary]:
    from quickwood.cli.preparing import FitInput, read_file, with_features
    from quickwood.evaluation.oddities import Oddities

    columns, model = request.columns, IsolationForest(contamination=_CONTAMINATION)
    unusable = {name: getattr(columns, name) for name in ("group", "time", "increasing", "decreasing")}
    unusable |= {"tune": request.tune, "scheduler": request.scheduler}
    refuse_options(Task.anomaly, unusable | given(request.decision))
    if request.target is not None:
        raise ValueError("Finding odd rows needs no --target. --drop that column, and give it to quickwood evaluate.")
    configure(
        model, request.parameters | {"n_jobs": request.n_jobs}, lambda _: "does not apply to an isolation forest."
    )
    table, decisions = read_file(request.data, columns, request.reading)
    prepared = FitInput(table, None, Task.anomaly, Recipe(), 0, [])
    prepared = with_features(prepared, decisions, request.data, columns, request.reading)
    prepared.finish(model.set_params(**prepared.parameters).fit(prepared.X))
    found = Oddities(model, prepared.X)

    def to_json() -> dict[str, Any]:
        about = {"threshold": found.threshold, "n_odd": found.n_odd, "oddest": found.oddest, "warnings": found.cautions}
        return fit_json(model, prepared, found.ranking.shares, about)

    def show() -> None:
        display.print_fitted(model, len(table), prepared.notes)
        display.heading("The oddest rows (a usual row scores about 0.5 or less, and the limit is 1)")
        display.table(found.titles, (own.cells() for own in found.oddest), "rrlll")
        display.say()
        display.say(found.verdict, hint="--contamination SHARE")
        display.print_ranking(found.ranking, found.fitted.schema.display_names)
        display.print_cautions(found.cautions)

    return model, Summary(to_json, show)


class _Answers(AnswerTables):
    def __init__(self, model: TreeModel, wanted: Wanted) -> None:
        unusable = {name: getattr(wanted, name) for name in ("proba", "interval", "at")}
        refuse_options(Task.anomaly, unusable | given(wanted.decision))
        self.model, self.n_reasons, self.calls = model, wanted.reasons, {"score_samples": {}}
        self.threshold = -isolation_of(fitted_of(model)).offset if wanted.threshold is None else wanted.threshold
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"--threshold is a score from 0 to 1. Got {self.threshold}.")

    def _columns(self, results: Results) -> dict[str, Any]:
        scores = -results["score_samples"]
        return {"anomaly_score": scores, "is_anomaly": scores > self.threshold}


answers = _Answers


def _read(request: Examining) -> tuple["Oddities", pa.Table]:
    """With the labels as text, if a column of them is named."""
    from quickwood.evaluation.oddities import Oddities

    refuse_options(Task.anomaly, given(request.decision))
    batches = stream(request.model, request.data, request.reading, [request.target] if request.target else [])
    X, kept = (pa.concat_tables(parts, promote_options="permissive") for parts in zip(*batches, strict=True))
    return Oddities(request.model, X), kept


def evaluate(request: Examining) -> Summary:
    from quickwood.evaluation.scores import metrics_json

    if request.target is None:
        raise ValueError(
            "An isolation forest has no target. Name a column that says which rows are odd, with --target."
        )
    found, kept = _read(request)
    if (name := kept.column_names[0]) in found.fitted.schema.display_names:
        raise ValueError(f"Column {name!r} is a feature of the model, so it cannot judge it. Fit with --drop.")
    labels, rows = rows_with_target(kept, name, request.data)
    scores = found.against(labels[name].to_numpy(), rows)
    return Summary(
        lambda: {"task": Task.anomaly, "target": name, "n_rows": len(rows), "metrics": metrics_json(scores)},
        lambda: display.print_score_table(scores, f"The rarer value of “{name}” as odd ({counted(len(rows), 'row')})"),
    )


def report(request: Examining) -> tuple[Any, list[str]]:
    from quickwood.report.anomaly_page import render_anomaly

    refuse_options(Task.anomaly, {"target": request.target})
    return render_anomaly(_read(request)[0], Recipe.of(request.model).notes), []
