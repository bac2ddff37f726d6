"""The commands, for a causal forest."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
from pyarrow import compute

from quickwood.causal import CausalForest
from quickwood.cli import display
from quickwood.cli.configuring import configure
from quickwood.cli.notes import Note
from quickwood.cli.options import Task, given
from quickwood.cli.predicted_columns import AnswerTables, Results
from quickwood.cli.recipe import Recipe, rows_with_target, stream, with_column
from quickwood.cli.summary import fit_json
from quickwood.cli.tasks import Examining, Fitting, Summary, Wanted, refuse_options
from quickwood.data.columns import CATEGORY
from quickwood.estimators.base import TreeModel
from quickwood.support.wording import counted, listed
from quickwood.tables import find_column

if TYPE_CHECKING:
    from quickwood.evaluation.treatments import Findings

_WORDS_FOR_0 = {"no", "n", "false", "none", "control", "placebo", "untreated"}
_FLAGS_FOR_1 = {"target": "--positive", "treatment": "--treated"}


def _as_numbers(table: pa.Table, role: str, name: str, counts_as_1: str | None, notes: list[Note]) -> np.ndarray:
    """Text becomes 0 and 1. Which is which sets the sign of every result, so it is never guessed from their order."""
    column = table[name].cast(getattr(table[name].type, "value_type", table[name].type))
    if column.null_count:
        raise ValueError(f"The {role} {name!r} is empty in {counted(column.null_count, 'row')}. Remove those rows.")
    if pa.types.is_temporal(column.type):
        raise ValueError(f"The {role} {name!r} holds dates or times. Make it a number, such as a count of days.")
    is_text, flag = pa.types.is_string(column.type) or pa.types.is_large_string(column.type), _FLAGS_FOR_1.get(role)
    if not is_text and counts_as_1 is None:
        return column.to_numpy().astype(np.float64)
    texts = column.cast(pa.string())
    levels = sorted(texts.unique().to_pylist())
    if counts_as_1 is None:
        others = [level for level in levels if level.casefold() not in _WORDS_FOR_0]
        if len(levels) > 2 or (len(levels), len(others)) in ((2, 0), (2, 2)):
            remedy = f"Say which value counts as 1 with {flag} VALUE" if flag else "Make it numbers"
            raise ValueError(f"The {role} {name!r} holds text: {listed(levels, 5)}. {remedy}.")
        counts_as_1 = (others or levels)[0]
    if counts_as_1 not in levels:
        raise ValueError(f"{flag} must be a value of {name!r}: {listed(levels, 5)}. Got {counts_as_1!r}.")
    rest = listed([f"“{level}”" for level in levels if level != counts_as_1], 3)
    notes.append(Note(f"In “{name}”, “{counts_as_1}” counts as 1, and {rest} as 0.", flag and f"{flag} VALUE"))
    return compute.equal(texts, counts_as_1).to_numpy().astype(np.float64)


def fit(request: Fitting) -> tuple[TreeModel, Summary]:
    from quickwood.cli.preparing import FitInput, read_file, with_features
    from quickwood.evaluation.treatments import Findings

    columns, decision, model = request.columns, request.decision, CausalForest()
    unusable = {name: getattr(columns, name) for name in ("time", "increasing", "decreasing")}
    refuse_options(Task.causal, unusable | given(decision) | {"positive": None, "tune": request.tune})
    if request.target is None or columns.treatment is None:
        raise ValueError("An effect needs --target, the outcome, and --treatment, what may have changed it.")
    if request.scheduler:
        raise ValueError("A causal forest needs all the rows on one machine. Leave out --scheduler.")
    configure(model, request.parameters | {"n_jobs": request.n_jobs}, lambda _: "does not apply to a causal forest.")
    whole, decisions = read_file(request.data, columns, request.reading)
    arguments: dict[str, Any] = {}
    asked = {"target": request.target, "treatment": columns.treatment, "instrument": columns.instrument}
    if re.fullmatch(r"0?\.\d+", columns.propensity or ""):
        arguments["propensity"] = float(columns.propensity or "")
    else:
        asked["propensity"] = columns.propensity
    roles = {role: find_column(whole, name) for role, name in asked.items() if name}
    if len(set(roles.values())) < len(roles):
        raise ValueError(f"{', '.join(f'--{role}' for role in roles)} must name different columns.")
    table, ones = rows_with_target(whole, roles["target"], request.data)[0], {"target": decision.positive}
    n_blank, ones["treatment"] = len(whole) - len(table), columns.treated
    text = f"Left out {counted(n_blank, 'row')} with no value in “{roles['target']}”."
    notes = [Note(f"{text} If the treatment sways which are missing, the effects are biased.")] * bool(n_blank)
    arguments |= {role: _as_numbers(table, role, name, ones.get(role), notes) for role, name in roles.items()}
    y, recipe = arguments.pop("target"), Recipe(roles.pop("target"), roles=roles)
    prepared = FitInput(table, y, Task.causal, recipe, n_blank, notes)
    prepared = with_features(prepared, decisions, request.data, columns, request.reading)
    prepared.recipe.notes.extend(note.text for note in notes)
    model.set_params(**prepared.parameters).fit(prepared.X, y, **arguments, **prepared.dependence)
    prepared.finish(model)
    found = Findings(model, prepared.X)

    def show() -> None:
        display.print_fitted(model, len(table), prepared.notes)
        _print_findings(found, recipe)

    return model, Summary(lambda: fit_json(model, prepared, found.ranking.shares, roles | found.to_json()), show)


def _print_findings(found: "Findings", recipe: Recipe) -> None:
    from quickwood.evaluation.treatments import spelled

    titles = ["Effect", "Standard error", "95% interval"]
    display.heading(f"Effect on “{recipe.target}” of one unit more of “{recipe.roles['treatment']}”")
    display.table(["", *titles], ([name, *spelled(own)] for name, own in found.named_averages))
    display.say()
    display.say(found.verdict, "green" if found.is_clear else "yellow")
    display.say(found.variation)
    if found.subgroups:
        display.heading("For whom (by the features that the forest splits on most)")
        rows = ([own.feature, own.values, f"{own.n_rows:,}", *spelled(own.effect)] for own in found.subgroups)
        display.table(["", "", "Rows", *titles], rows, "llrrrr")
    display.say()
    display.say(found.assumption)
    display.print_cautions(found.cautions)


class _Answers(AnswerTables):
    def __init__(self, model: TreeModel, wanted: Wanted) -> None:
        unusable = {name: getattr(wanted, name) for name in ("proba", "threshold", "reasons", "at")}
        refuse_options(Task.causal, unusable | given(wanted.decision))
        self.model, self.n_reasons = model, None
        self.calls = {"predict_interval": {"coverage": 0.95 if wanted.interval is None else wanted.interval}}

    def _columns(self, results: Results) -> dict[str, Any]:
        lows, highs = results["predict_interval"].T
        columns = {"effect": lows / 2 + highs / 2, "lower": lows, "upper": highs}
        return {name: pa.array(own, mask=np.isnan(own)) for name, own in columns.items()}


answers = _Answers


def _findings(request: Examining) -> tuple["Findings", Recipe]:
    from quickwood.evaluation.treatments import Findings

    refuse_options(Task.causal, given(request.decision) | {"target": request.target})
    model, recipe = request.model, Recipe.of(request.model)
    assert isinstance(model, CausalForest)
    if recipe.target is None:
        raise ValueError("The model does not record its outcome and treatment. Use quickwood.report.report.")
    schema = with_column(model._current().schema, recipe.target, CATEGORY, [""])
    batches = (batch for batch, _ in stream(model, request.data, request.reading, [], schema))
    table, _ = rows_with_target(pa.concat_tables(batches, promote_options="permissive"), recipe.target, request.data)
    return Findings(model, table.drop_columns(recipe.target)), recipe


def evaluate(request: Examining) -> Summary:
    found, recipe = _findings(request)
    about = {"task": Task.causal, "target": recipe.target, "n_rows": found.fitted.n_rows}
    return Summary(lambda: about | recipe.roles | found.to_json(), lambda: _print_findings(found, recipe))


def report(request: Examining) -> tuple[Any, list[str]]:
    from quickwood.report.causal_page import render_causal

    found, recipe = _findings(request)
    return render_causal(found, str(recipe.target), recipe.roles["treatment"], recipe.notes), [found.variation]
