"""How often a regressor's intervals hold the truth, overall and from the lowest predictions to the highest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quickwood.estimators.conformal import checked_coverage, rows_to_cover
from quickwood.evaluation.assessment import Assessment
from quickwood.evaluation.predictions import out_of_bag_votes

LEVELS = (0.8, 0.9, 0.95)
N_BANDS = 5
Intervals = Callable[[float], tuple[np.ndarray, ...]]  # from a level to the truth, the lows and the highs


@dataclass(frozen=True)
class Coverage:
    asked: float
    reached: float
    width: float  # the median
    by_band: list[float]  # in fifths of the rows, by prediction


def interval_coverage(judged: Assessment) -> list[Coverage]:
    """For each level that there are enough rows for. Empty if the model gives no intervals."""
    if not getattr(judged.model, "_has_out_of_bag", bool)():
        return []
    intervals, results = _out_of_bag_intervals(judged) if judged.is_out_of_bag else _new_intervals(judged), []
    for level in LEVELS:
        try:
            truth, low, high = intervals(level)
        except ValueError:  # too few rows to calibrate on
            break
        holds = (low <= truth) & (truth <= high)
        bands = np.array_split(holds[np.argsort(low + high, kind="stable")], N_BANDS)
        by_band = [float(band.mean()) if len(band) else np.nan for band in bands]
        results.append(Coverage(level, float(holds.mean()), float(np.median(high - low)), by_band))
    return results


def _new_intervals(judged: Assessment) -> Intervals:
    return lambda level: (judged.predictions.truth, *judged.model.predict_interval(judged.X, level).T)


def _out_of_bag_intervals(judged: Assessment) -> Intervals:
    """The model was calibrated on these very rows, so here each half is checked by the other half's calibration."""
    votes, found = out_of_bag_votes(judged.model, judged.matrix), judged.predictions
    assert votes.moments is not None
    usable = votes.n_votes[found.rows] > 1
    truth, rows = found.truth[usable], found.rows[usable]
    centres, spreads = (part[rows, 0] for part in votes.moments.centres_and_spreads(votes.n_votes[:, None]))
    scales = spreads + judged.model._spread_floors_[0]
    halves = np.random.default_rng(0).permutation(len(truth)) % 2
    errors = [np.sort((np.abs(truth - centres) / scales)[halves == half]) for half in (1, 0)]

    def intervals(level: float) -> tuple[np.ndarray, ...]:
        factors = np.array([own[rows_to_cover(checked_coverage(level), len(own)) - 1] for own in errors])
        return truth, centres - factors[halves] * scales, centres + factors[halves] * scales

    return intervals
