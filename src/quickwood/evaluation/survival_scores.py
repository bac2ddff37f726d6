"""Scores of risks and of curves, where some rows' events are not known."""

from typing import Any

import numpy as np

from quickwood.data.lifetimes import Lifetimes, read_lifetimes
from quickwood.data.targets import checked_weights
from quickwood.estimators.step_function import checked_times
from quickwood.fitted.concordance import concordance
from quickwood.support.docstrings import documented


def _life_table(lifetimes: Lifetimes, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The distinct times, the weight at risk and each cause's hazard at each, and the share alive before and after."""
    times, places = np.unique(lifetimes.times, return_inverse=True)
    ended = np.zeros((len(lifetimes.causes) + 1, len(times)))
    np.add.at(ended, (lifetimes.events, places), weights)
    net = ended.sum(axis=0)
    if len(lifetimes.entries):
        net -= np.bincount(times.searchsorted(lifetimes.entries, "right"), weights, len(times) + 1)[1:]
    at_risk = np.maximum(net[::-1].cumsum()[::-1], np.maximum(ended[1:].sum(axis=0), 1e-300))
    hazards = ended[1:] / at_risk
    return times, at_risk, hazards, np.append(1, np.cumprod(1 - hazards.sum(axis=0)))


def incidences(lifetimes: Lifetimes, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Aalen and Johansen's estimate, as (causes, times). Its sum over the causes is 1 less Kaplan and Meier's."""
    distinct, _, hazards, alive = _life_table(lifetimes, weights)
    return np.pad(np.cumsum(alive[:-1] * hazards, axis=1), ((0, 0), (1, 0)))[:, distinct.searchsorted(times, "right")]


def _watching_weights(lifetimes: Lifetimes, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """How many rows each stands for at each time, as (rows, times). 0 where it is not known what had happened.

    A row that had its event stands for the loss of Kaplan and Meier's curve that it caused, and those still at risk
    share what is left. Without delayed entry, that is the inverse of the chance to stay uncensored.
    """
    distinct, at_risk, _, alive = _life_table(lifetimes, weights)
    exits, has_event = lifetimes.times[:, None], lifetimes.events[:, None] > 0
    losses = (alive[:-1] / at_risk)[distinct.searchsorted(exits)] * has_event
    is_watched = (exits > times) | ((exits == times) & ~has_event)
    if len(lifetimes.entries):
        is_watched &= lifetimes.entries[:, None] < times
    shares = alive[distinct.searchsorted(times, "right")] / np.maximum(weights @ is_watched, 1e-300)
    return np.where(is_watched, shares, losses * (exits <= times)) * weights.sum()


def brier_losses(lifetimes: Lifetimes, chances: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's squared error at each time, for a mean by `weights`. `chances` are (rows, 1 or causes, times)."""
    events = lifetimes.events[:, None] if chances.shape[1] > 1 else np.minimum(lifetimes.events, 1)[:, None]
    is_cause = events == np.arange(1, chances.shape[1] + 1)
    happened = is_cause[:, :, None] & (lifetimes.times[:, None] <= times)[:, None]
    return ((chances - happened) ** 2).mean(axis=1) * _watching_weights(lifetimes, times, weights)


@documented
def concordance_index(y: Any, risks: Any, sample_weight: Any = None) -> float:
    """Harrell's concordance: the share of comparable pairs in which the higher risk has its event first.

    Parameters
    ----------
    y : frame, dict or structured array
        As in `RandomSurvivalForest.fit`.
    risks : array of shape (rows,) or (rows, causes)
        Risks within 1e-8 of each other tie, and count one half. A row whose risk is NaN is left out.

    Returns
    -------
    float
        0.5 is chance. With several causes, the mean of theirs. NaN if no pair can be compared.

    Examples
    --------
    >>> from quickwood.survival import concordance_index
    >>> concordance_index({"event": [1, 1, 0, 1], "time": [2, 4, 5, 9]}, [0.9, 0.4, 0.6, 0.1])
    0.8
    """
    lifetimes, table = read_lifetimes(y), np.asarray(risks, np.float64)
    table, shape = table[:, None] if table.ndim == 1 else table, (len(lifetimes.times), len(lifetimes.causes))
    if table.shape != shape:
        raise ValueError(f"y has {shape[0]} rows and {shape[1]} cause(s), but risks has the shape {np.shape(risks)}.")
    return concordance(lifetimes, table, checked_weights(sample_weight, len(table)))


@documented
def brier_scores(y: Any, curves: Any, times: Any) -> np.ndarray:
    """The squared error of curves at each time, with rows weighted to make up for those that were censored.

    Parameters
    ----------
    y : frame, dict or structured array
        As in `RandomSurvivalForest.fit`. The weights come from these rows, and take censoring to be random.
    curves : array of shape (rows, times) or (rows, causes, times)
        From `predict_survival_function`, or from `predict_cumulative_incidence`, whose causes are averaged.
    times : float or list of floats
        Those of the curves.

    Returns
    -------
    array of shape (times,)
        Lower is better. Over evenly spaced times, their mean is the integrated Brier score.

    Examples
    --------
    >>> from quickwood.survival import brier_scores
    >>> brier_scores({"event": [1, 0], "time": [2, 9]}, [[0.5], [1.0]], times=[4])
    array([0.125])
    """
    lifetimes, times, given = read_lifetimes(y), checked_times(times), np.asarray(curves, np.float64)
    n_rows, n_causes = len(lifetimes.times), len(lifetimes.causes)
    if given.shape not in ((n_rows, len(times)), (n_rows, n_causes, len(times))):
        raise ValueError(
            f"y has {n_rows} rows and {n_causes} cause(s), and there are {len(times)} times, but curves has the "
            f"shape {given.shape}."
        )
    return brier_losses(lifetimes, given if given.ndim == 3 else 1 - given[:, None], times, np.ones(n_rows)).mean(
        axis=0
    )
