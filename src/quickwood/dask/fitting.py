"""`fit`: chooses between a copy of the data on each worker and a sample for each tree."""

from functools import partial
from typing import Any, TypeVar

import numpy as np
from dask.utils import format_bytes
from distributed.system import MEMORY_LIMIT

from quickwood.auto.estimators import AutoForest
from quickwood.dask.blocks import is_lazy
from quickwood.dask.cluster import Cluster, checked_cluster
from quickwood.dask.footprint import Footprint, encoded_bytes, rounded_down
from quickwood.dask.replicated import ReplicatedBackend
from quickwood.dask.sampled import SampledBackend
from quickwood.dask.survey import Survey, collect, survey_of
from quickwood.data.dependence import check_name, dependence_of, is_name
from quickwood.data.matrix import Matrix
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.forests import ForestClassifier, ForestRegressor
from quickwood.estimators.isolation import IsolationForest
from quickwood.estimators.quantile import QuantileForestRegressor
from quickwood.estimators.survival import RandomSurvivalForest
from quickwood.estimators.training import Training
from quickwood.fitted.effects import Study
from quickwood.grow.problem import Problem
from quickwood.support.docstrings import documented

Model = TypeVar("Model", bound=Ensemble)


@documented
def fit(
    model: Model,
    X: Any,
    y: Any,
    client: Any = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    replicate: bool | None = None,
) -> Model:
    """Fit a forest on a cluster. The rows of X, y and the other arrays pair up by position.

    Parameters
    ----------
    model : estimator
        A quickwood forest for classes, numbers or survival.
    X : Dask frame or array, or anything that `model.fit` takes
        Rows of features.
    y : Dask collection or array
        The classes or numbers to predict. For survival, a frame of `event`, `time` and perhaps `entry`.
    client : distributed.Client or None
        None is the current client.
    sample_weight : Dask collection, array or None
        As in `model.fit`.
    groups : Dask collection, array, str or None
        As in `model.fit`.
    time : Dask collection, array, str or None
        As in `model.fit`.
    replicate : bool or None
        True gives each worker a copy of X. False gives each tree its own sample, of `max_samples` rows drawn from
        all the partitions. None makes copies if they fit.

    Returns
    -------
    estimator
        `model`, fitted.

    Examples
    --------
    {iris}
    {cluster}
    >>> from quickwood import RandomForestClassifier
    >>> from quickwood.dask import fit
    >>> with cluster, cluster.get_client():
    ...     model = fit(RandomForestClassifier(10), X, y)
    >>> len(model)
    10
    """
    if Study in getattr(model, "_parts", {}).values():
        raise TypeError(
            "A causal forest grows on the out-of-bag residuals of other forests, which need all the rows in one place. "
            "Fit it on one machine. quickwood.dask.predict takes it."
        )
    if isinstance(model, IsolationForest):
        raise TypeError(
            "An isolation tree reads a few hundred rows, so a cluster would gain nothing. Fit it on a sample, such as "
            "X.sample(frac=0.01).compute(). quickwood.dask.predict takes it."
        )
    if not isinstance(model, ForestClassifier | ForestRegressor | RandomSurvivalForest):
        raise TypeError(f"A cluster fits quickwood's supervised forests, and {type(model).__name__} is not one.")
    model._check_parameters()
    if replicate not in (None, True, False):
        raise ValueError(f"replicate must be None, True or False, got {replicate!r}.")
    if replicate is False and not is_lazy(X):
        raise TypeError("replicate=False draws samples from partitions, so X must be a Dask frame or array.")
    cluster = checked_cluster(client)
    is_survival = isinstance(model, RandomSurvivalForest)
    if is_survival and (replicate is False or time is not None):
        raise ValueError(
            "A survival forest takes no time, and no replicate=False: it drops its rows down the finished trees to "
            "find their curves, so X must fit on one worker."
        )
    if is_lazy(X) and not replicate and not is_survival:
        X, groups, time = _with_named_columns(X, groups, time)
        survey, columns = survey_of(cluster, model, X, y, sample_weight, groups, time)
        training = _read_surveyed(model, survey, *columns)
        footprint = survey.footprint(training.problem.targets.shape[1])
        client_can_hold = 2 * footprint.raw_bytes + footprint.encoded_bytes < MEMORY_LIMIT
        if replicate is False or not (client_can_hold and _workers_can_hold(cluster, footprint, training.planned)):
            _check_options(model)
            _check_samples(cluster, footprint, training.planned)
            return model._fit_training(training, partial(SampledBackend, cluster, survey, training.schema))
        replicate = True
    training = model._read_forest_training(*collect(cluster, (X, y, sample_weight, groups, time), [])[1])
    if not replicate:
        _check_copies(cluster, training.planned)
    return model._fit_training(training, partial(ReplicatedBackend, cluster))


def _with_named_columns(X: Any, groups: Any, time: Any) -> tuple[Any, Any, Any]:
    """Lazy columns in place of their names."""
    for argument, given in ("groups", groups), ("time", time):
        if is_name(given):
            check_name(given, list(getattr(X, "columns", ())), argument)
    rest = X.drop(columns=[groups]) if is_name(groups) else X
    return rest, X[groups] if is_name(groups) else groups, X[time] if is_name(time) else time


def _read_surveyed(model: Ensemble, survey: Survey, y: Any, sample_weight: Any, groups: Any, time: Any) -> Training:
    """What a local fit would read, with a stand-in for X that takes no memory."""
    earlier, n_rows = model._earlier(), int(survey.starts[-1])
    schema = earlier.schema if earlier else survey.schema()
    stand_in = Matrix(np.broadcast_to(np.float32(np.nan), (n_rows, schema.n_columns)))
    training = model._training_of(schema, stand_in, y, sample_weight, earlier)
    return model._for_forest(training, dependence_of(groups, time, n_rows))


def _n_draws(problem: Problem) -> int:
    return problem.sampling.mean_rows if problem.sampling else len(problem.targets)


def _workers_can_hold(cluster: Cluster, footprint: Footprint, problem: Problem) -> bool:
    return all(footprint.whole(_n_draws(problem), n_threads) <= room for n_threads, room in cluster.workers)


def _check_copies(cluster: Cluster, problem: Problem) -> None:
    footprint = Footprint(
        len(problem.targets), problem.targets.shape[1], raw_bytes=0, encoded_bytes=encoded_bytes(problem.matrix)
    )
    if not _workers_can_hold(cluster, footprint, problem):
        raise ValueError(
            f"X and its ranks take {format_bytes(footprint.encoded_bytes)}, which with the growing trees is more than "
            "a worker can hold. Pass X as a Dask frame or array and set max_samples, or give the workers more memory."
        )


def _check_options(model: Ensemble) -> None:
    """Refuse what needs all of X in one place."""
    reasons = {
        "A quantile forest keeps the leaf of every training row": isinstance(model, QuantileForestRegressor),
        "An honest tree draws half of the rows, and parts them where it grows": getattr(model, "honest", False),
        "A self-tuning forest passes over all the rows after each boosted tree": isinstance(model, AutoForest),
    }
    for reason, applies in reasons.items():
        if applies:
            raise ValueError(
                f"{reason}, so X must fit on one worker. Fit on a sample of X, or give the workers more memory."
            )
    if (earlier := model._earlier()) and earlier.schema.ids:
        raise ValueError(
            f"A warm start gives the ids in column {earlier.schema.name_of(min(earlier.schema.ids))!r} their codes "
            "again, for which X must fit on one worker. Drop that column, or fit afresh."
        )
    if earlier and model.oob_score:
        raise ValueError(
            "A warm start with oob_score checks that X holds the earlier trees' rows, for which X must fit on one "
            "worker. Set oob_score=False, or fit afresh."
        )


def _check_samples(cluster: Cluster, footprint: Footprint, problem: Problem) -> None:
    most = footprint.most_rows(cluster.room_per_thread)
    if not most:
        raise ValueError("A worker's thread has no room for even one row of X. Give the workers more memory.")
    rows_per_draw = _n_draws(problem) / problem.sampling.n_draws if problem.sampling else 1
    fitting = f"max_samples={rounded_down(max(1, int(min(most, footprint.n_rows) / rows_per_draw)))}"
    if problem.sampling is None:
        raise ValueError(
            f"With bootstrap=False every tree takes all {footprint.n_rows} rows, so each worker needs a copy of X. "
            f"To grow each tree on a sample instead, set bootstrap=True and {fitting} or less."
        )
    if min(_n_draws(problem), footprint.n_rows) > most:
        raise ValueError(
            f"A tree's sample of {_n_draws(problem)} rows does not fit in a worker, which has "
            f"{format_bytes(cluster.room_per_thread)} to spare for each thread. Set {fitting} or less, "
            "or give the workers more memory or fewer threads."
        )
