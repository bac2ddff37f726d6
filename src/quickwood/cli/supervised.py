"""The commands, for a model of classes or numbers."""

from typing import Any

from quickwood.cli import display
from quickwood.cli.predicted_columns import Answers
from quickwood.cli.recipe import Recipe
from quickwood.cli.tasks import Examining, Fitting, Summary, Wanted, refuse_options
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.support.wording import counted


def fit(request: Fitting) -> tuple[TreeModel, Summary]:
    from quickwood.cli.training import train
    from quickwood.evaluation.thresholds import at_least_cost

    costs, outcome = request.decision.costs(), train(request)
    found = outcome.evaluation.predictions
    chosen = costs and at_least_cost(found, found, costs)

    def show() -> None:
        display.print_fitted(outcome.model, len(outcome.prepared.y), outcome.prepared.notes)
        for line in getattr(outcome.model, "summary_", "").splitlines():
            display.say(line)
        title = f"Score on {outcome.basis} ({counted(len(found.rows), 'row')})" if outcome.basis else display.OUT_OF_BAG
        display.print_evaluation(outcome.evaluation, title, outcome.explanation)
        display.print_ranking(outcome.ranking, fitted_of(outcome.model).schema.display_names)
        display.print_cautions(outcome.cautions)
        if chosen:
            display.print_threshold(chosen, found, costs)

    return outcome.model, Summary(lambda: outcome.to_json() | {"threshold": chosen}, show)


def answers(model: TreeModel, wanted: Wanted) -> Answers:
    refuse_options(fitted_of(model).task, {"at": wanted.at})
    return Answers(model, wanted.proba, wanted.interval, wanted.threshold, wanted.decision, wanted.reasons)


def evaluate(request: Examining) -> Summary:
    from quickwood.cli.labelled import judge

    costs, found = request.decision.costs(), judge(request.model, request.data, request.target, request.reading)
    evaluation, chosen = found.judged.evaluation, costs and found.judged._at_least_cost(costs)

    def to_json() -> dict[str, Any]:
        about = {"task": found.judged.fitted.task, "target": found.target, "n_rows": len(found.row_numbers)}
        remarks = {"explanation": found.judged.explanation, "notes": found.notes, "warnings": found.judged.doubts}
        return about | evaluation.to_json() | {"threshold": chosen} | remarks

    def show() -> None:
        for note in found.notes:
            display.say(note)
        title = f"Score on {found.judged.basis} ({counted(len(evaluation.predictions.rows), 'row')})"
        display.print_evaluation(evaluation, title, found.judged.explanation)
        if chosen:
            display.print_threshold(chosen, evaluation.predictions, costs)
        display.print_cautions(found.judged.doubts)

    return Summary(to_json, show)


def report(request: Examining) -> tuple[Any, list[str]]:
    from quickwood.cli.labelled import judge
    from quickwood.report.page import render

    found = judge(request.model, request.data, request.target, request.reading)
    notes = [*found.notes, *Recipe.of(request.model).notes]
    page = render(found.judged, found.target, request.decision.costs(), row_numbers=found.row_numbers, notes=notes)
    return page, [found.judged.explanation] if found.judged.explanation else []
