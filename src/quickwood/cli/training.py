"""The steps of `quickwood fit`: choose a forest, fit it here or on a cluster, and judge it."""

import contextlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from quickwood.auto.estimators import AutoForestClassifier, AutoForestRegressor
from quickwood.cli.configuring import configure
from quickwood.cli.options import Task
from quickwood.cli.preparing import FitInput, prepare
from quickwood.cli.summary import fit_json
from quickwood.cli.tasks import Fitting
from quickwood.estimators.base import fitted_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.forests import RandomForestClassifier, RandomForestRegressor
from quickwood.evaluation import Assessment, Evaluation, evaluate
from quickwood.evaluation.predictions import Predictions, fitted_out_of_bag
from quickwood.evaluation.ranking import Ranking


@dataclass(frozen=True)
class Outcome:
    model: Ensemble
    prepared: FitInput
    evaluation: Evaluation
    ranking: Ranking
    cautions: list[str]
    out_of_bag: Evaluation
    basis: str | None = None  # if rows were held out by group or by time
    explanation: str | None = None

    def to_json(self) -> dict[str, Any]:
        own = {
            "n_rows_without_target": self.prepared.n_without_target,
            "oob_score": self.out_of_bag.scores[0].value,
            "explanation": self.explanation,
            **self.evaluation.to_json(),
            "warnings": self.cautions,
            "tuning": getattr(self.model, "summary_", None),
        }
        return fit_json(self.model, self.prepared, self.ranking.shares, own)


def train(request: Fitting) -> Outcome:
    data, target, columns, reading = request.data, request.needed_target(), request.columns, request.reading
    parameters, tune, n_jobs, scheduler = request.parameters, request.tune, request.n_jobs, request.scheduler
    stays_on_cluster = bool(scheduler) and Path(data).is_dir()
    with contextlib.ExitStack() as stack:
        if scheduler:
            from quickwood import dask
            from quickwood.cli.cluster import prepare_folder

            client = stack.enter_context(dask.connect(scheduler))
        if stays_on_cluster:
            prepared = prepare_folder(data, target, columns, reading, tune)
        else:
            prepared = prepare(data, target, columns, reading)
        X, y = prepared.X, prepared.y
        model = _forest(prepared, parameters | {"n_jobs": n_jobs}, tune)
        if scheduler:
            dask.fit(model, X, y, client, **prepared.dependence)
        else:
            model.fit(X, y, **prepared.dependence)
    prepared.finish(model)
    plain = fitted_out_of_bag(model, y)
    if stays_on_cluster:
        return _from_a_distance(model, prepared, plain)
    judged = Assessment(model, X, y, plain)
    basis, out_of_bag = judged.basis if judged.split else None, judged.out_of_bag or judged.evaluation
    return Outcome(
        model, prepared, judged.evaluation, judged.ranking, judged.cautions, out_of_bag, basis, judged.explanation
    )


def _from_a_distance(model: Ensemble, prepared: FitInput, plain: Predictions) -> Outcome:
    """What can be said without X."""
    evaluation = evaluate(plain._within(fitted_of(model).groups))
    ranking, main = Ranking("share of the gain in training", model.feature_importances_), evaluation.scores[0]
    cautions = [
        f"These out-of-bag scores flatter rows that run in time. {main.name} is {main.spell(model.oob_score_)} when "
        "the last quarter is judged by trees that saw only earlier rows."
    ]
    return Outcome(model, prepared, evaluation, ranking, cautions * ("time" in prepared.splitters), evaluation)


def _forest(prepared: FitInput, parameters: dict[str, Any], tune: bool) -> Ensemble:
    has_classes = prepared.task == Task.classification
    model: Ensemble = (RandomForestClassifier if has_classes else RandomForestRegressor)(oob_score=True)
    if tune:
        model = (AutoForestClassifier if has_classes else AutoForestRegressor)()
    configure(model.set_params(**prepared.parameters), parameters, lambda name: _why_unknown(name, tune))
    return model


def _why_unknown(name: str, tune: bool) -> str:
    if name in (AutoForestClassifier if tune else RandomForestClassifier)().get_params():
        return "is for classification, but the task is regression."
    return "is for a plain forest, and --tune chooses its own kinds of tree. Drop one." if tune else "needs --tune."
