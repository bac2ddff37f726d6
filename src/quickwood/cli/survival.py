"""The commands, for a survival forest."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from quickwood.cli import display
from quickwood.cli.configuring import configure
from quickwood.cli.notes import Note
from quickwood.cli.options import Task, given
from quickwood.cli.predicted_columns import AnswerTables, Results
from quickwood.cli.recipe import Recipe, stream, with_column
from quickwood.cli.summary import fit_json
from quickwood.cli.tasks import Examining, Fitting, Summary, Wanted, refuse_options
from quickwood.data.columns import NUMBER
from quickwood.data.lifetimes import Lifetimes, as_column, lifetimes_of
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.survival import RandomSurvivalForest
from quickwood.fitted.survival import lifetimes_in
from quickwood.support.wording import counted, listed
from quickwood.tables import find_column

if TYPE_CHECKING:
    from quickwood.evaluation.survival_assessment import SurvivalAssessment


def _read_lifetimes(table: pa.Table, roles: dict[str, str], causes: np.ndarray | None = None) -> Lifetimes:
    if len(set(roles.values())) < len(roles):
        raise ValueError("--target, --event and --entry must name different columns.")
    columns = {role: (f"Column {name!r}", as_column(table[name], name, len(table))) for role, name in roles.items()}
    return lifetimes_of(columns, causes, first_row=1)


def fit(request: Fitting) -> tuple[TreeModel, Summary]:
    from quickwood.cli.preparing import FitInput, read_file, with_features
    from quickwood.evaluation.survival_assessment import SurvivalAssessment

    columns, model = request.columns, RandomSurvivalForest(oob_score=True)
    unusable = {name: getattr(columns, name) for name in ("time", "increasing", "decreasing")}
    refuse_options(Task.survival, unusable | given(request.decision) | {"tune": request.tune})
    if request.target is None or columns.event is None:
        raise ValueError("Survival needs --target, the time that each row lasted, and --event, whether it then ended.")
    configure(model, request.parameters | {"n_jobs": request.n_jobs}, lambda _: "does not apply to a survival forest.")
    table, decisions = read_file(request.data, columns, request.reading)
    asked = {"time": request.target, "event": columns.event, "entry": columns.entry}
    roles = {role: find_column(table, name) for role, name in asked.items() if name}
    y = _read_lifetimes(table, roles)
    recipe = Recipe(roles["time"], roles=roles)
    prepared = FitInput(table, y, Task.survival, recipe, 0, [_note_on(y, roles)])
    prepared = with_features(prepared, decisions, request.data, columns, request.reading)
    model.set_params(**prepared.parameters)
    if request.scheduler:
        from quickwood import dask

        with dask.connect(request.scheduler) as client:
            dask.fit(model, prepared.X, y, client, **prepared.dependence)
    else:
        model.fit(prepared.X, y, **prepared.dependence)
    prepared.finish(model)
    judged = SurvivalAssessment(model, prepared.X, y)

    def to_json() -> dict[str, Any]:
        about = {"oob_score": model.oob_score_, **judged.to_json(), "warnings": judged.cautions}
        return fit_json(model, prepared, judged.ranking.shares, about)

    def show() -> None:
        display.print_fitted(model, len(table), prepared.notes)
        display.print_scores(judged, display.OUT_OF_BAG)
        display.print_ranking(judged.ranking, judged.fitted.schema.display_names)
        display.print_cautions(judged.cautions)

    return model, Summary(to_json, show)


def _note_on(y: Lifetimes, roles: dict[str, str]) -> Note:
    censored, *counts = np.bincount(y.events, minlength=len(y.causes) + 1).tolist()
    events = counted(sum(counts), "event")
    if len(counts) > 1:
        events += f" ({listed([f'{count:,} of “{cause}”' for cause, count in zip(y.causes, counts, strict=True)], 5)})"
    return Note(f"Survival: “{roles['event']}” has {events}. {counted(censored, 'row')} had none by “{roles['time']}”.")


class _Answers(AnswerTables):
    def __init__(self, model: TreeModel, wanted: Wanted) -> None:
        unusable = {"proba": wanted.proba, "interval": wanted.interval, "threshold": wanted.threshold}
        positive = wanted.decision.positive
        self.causes = lifetimes_in(fitted_of(model)).causes.tolist()
        is_cause = len(self.causes) > 1 and bool(wanted.reasons)
        refuse_options(Task.survival, unusable | given(wanted.decision) | ({"positive": None} if is_cause else {}))
        if is_cause and positive not in list(map(str, self.causes)):
            raise ValueError(f"With several causes, --reasons needs --positive and one of {listed(self.causes, 9)}.")
        self.model, self.n_reasons, self.explained = model, wanted.reasons, positive
        self.times = _times(wanted.at or [])
        self.calls = {"predict": {}, "predict_median_time": {}}
        if self.times:
            self.calls["predict_cumulative_incidence" if len(self.causes) > 1 else "predict_survival_function"] = {
                "times": list(self.times.values())
            }

    def _columns(self, results: Results) -> dict[str, Any]:
        risks, medians = results["predict"], results["predict_median_time"]
        names = [f"risk_{cause}" for cause in self.causes] if len(self.causes) > 1 else ["risk"]
        columns = dict(zip(names, risks.reshape(len(risks), len(names)).T, strict=True))
        columns["median_time"] = pa.array(medians, mask=np.isinf(medians))
        lost = results.get("predict_cumulative_incidence")
        for at, time in enumerate(self.times):
            if lost is None:
                columns[f"survival_{time}"] = results["predict_survival_function"][:, at]
            else:
                columns[f"survival_{time}"] = np.maximum(0, 1 - lost[:, :, at].sum(axis=1))
                columns |= {f"incidence_{cause}_{time}": lost[:, place, at] for place, cause in enumerate(self.causes)}
        return columns


def _times(texts: list[str]) -> dict[str, float]:
    """By how the user wrote them."""
    parts = [part.strip() for text in texts for part in text.split(",")]
    try:
        times = {part: float(part) for part in parts}
    except ValueError:
        times = {"": np.nan}
    if not all(0 <= time < np.inf for time in times.values()):
        raise ValueError(f"--at takes times from 0, in the unit of the target, such as 12,24. Got {','.join(texts)!r}.")
    return times


answers = _Answers


def _judge(request: Examining) -> tuple["SurvivalAssessment", str]:
    from quickwood.evaluation.survival_assessment import SurvivalAssessment

    refuse_options(Task.survival, given(request.decision))
    fitted, roles = fitted_of(request.model), Recipe.of(request.model).roles
    if not roles:
        raise ValueError("The model does not record its columns of times and events. Use quickwood.report.report.")
    roles = roles | {"time": request.target or roles["time"]}
    schema, numbers = fitted.schema, [name for role, name in roles.items() if role != "event"]
    if roles["time"] in schema.display_names:
        raise ValueError(f"Column {roles['time']!r} is a feature of the model, so it cannot be the target.")
    for name in numbers:
        schema = with_column(schema, name, NUMBER)
    batches = stream(request.model, request.data, request.reading, [roles["event"]], schema)
    parts = (features.append_column(roles["event"], kept.column(0)) for features, kept in batches)
    table = pa.concat_tables(parts, promote_options="permissive")
    y = _read_lifetimes(table, roles, lifetimes_in(fitted).causes)
    return SurvivalAssessment(request.model, table.drop_columns(list(roles.values())), y), roles["time"]


def evaluate(request: Examining) -> Summary:
    judged, target = _judge(request)
    about = {"task": Task.survival, "target": target, "n_rows": len(judged.lifetimes.times)}

    def show() -> None:
        display.print_scores(judged, f"Score on {judged.basis} ({counted(len(judged.rows), 'row')})")
        display.print_cautions(judged.cautions)

    return Summary(lambda: about | judged.to_json() | {"warnings": judged.cautions}, show)


def report(request: Examining) -> tuple[Any, list[str]]:
    from quickwood.report.survival_page import render_survival

    return render_survival(*_judge(request), Recipe.of(request.model).notes), []
