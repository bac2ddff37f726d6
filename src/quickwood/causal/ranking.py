"""The rank-weighted average effect (Yadlowsky and others, 2021): what treating rows in order of priority gains."""

from typing import Any

import numpy as np

from quickwood.causal.averages import Averages
from quickwood.causal.results import RankingCurve

_SHARES = np.arange(1, 21) / 20
_N_HALVES = 200
_NAMES = {"autoc": "AUTOC", "qini": "Qini"}


def _area_and_gains(scores: np.ndarray, weights: np.ndarray, ties: np.ndarray, is_qini: bool) -> np.ndarray:
    """For rows in order of priority. Those that tie come in no order, so they share their scores."""
    weights = weights / weights.sum()
    totals = np.bincount(ties, weights)
    excess = (np.bincount(ties, weights * scores) / np.where(totals > 0, totals, 1))[ties] - (weights * scores).sum()
    shares, gained = weights.cumsum(), (weights * excess).cumsum()
    area = (weights * (gained if is_qini else gained / shares)).sum()
    return np.append(area, np.interp(_SHARES, np.append(0, shares), np.append(0, gained)) / _SHARES)


def ranking_curve(averages: Averages, priorities: np.ndarray, weighting: Any, seed: int) -> RankingCurve:
    """An estimate varies between halves of the rows or groups as it does between studies."""
    if not (isinstance(weighting, str) and weighting in _NAMES):
        raise ValueError(f'weighting must be "autoc" or "qini", got {weighting!r}.')
    scores, weights = averages.scores("all", ("all",), "A ranking")
    rows = np.flatnonzero(weights)
    rows = rows[np.argsort(-priorities[rows], kind="stable")]
    scores, weights, ties = scores[rows], weights[rows], np.append(0, np.diff(priorities[rows]) != 0).cumsum()
    units = np.unique(rows if averages.groups is None else averages.groups[rows], return_inverse=True)[1]
    if (n_units := int(units.max()) + 1) < 4:
        raise ValueError(f"A ranking needs at least 4 rows or groups, but there are {n_units}.")
    random, halves = np.random.default_rng(seed), []
    for _ in range(_N_HALVES):
        kept = (random.permutation(n_units) < n_units // 2)[units]
        halves.append(_area_and_gains(scores[kept], weights[kept], ties[kept], weighting == "qini"))
    found = _area_and_gains(scores, weights, ties, weighting == "qini") * averages.study.unit
    errors = np.std(halves, axis=0, ddof=1) * averages.study.unit
    curve = {"shares": _SHARES.copy(), "gains": found[1:], "gain_errors": errors[1:]}
    return RankingCurve(_NAMES[weighting], float(found[0]), float(errors[0]), n_units - 1, **curve)
