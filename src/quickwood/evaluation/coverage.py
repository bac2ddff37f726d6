"""How often a regressor's intervals hold the truth, overall and from the lowest predictions to the highest."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quickwood.evaluation.assessment import Assessment
from quickwood.fitted.calibration import IntervalCalibration, checked_coverage
from quickwood.fitted.timeline import dependence_told
from quickwood.predict.out_of_bag import OutOfBag

LEVELS = (0.8, 0.9, 0.95)
N_BANDS = 5
Intervals = Callable[[float], tuple[np.ndarray, ...]]  # from a level to places in the predictions, lows and highs


@dataclass(frozen=True)
class Coverage:
    asked: float
    reached: float
    width: float  # the median
    by_band: list[float]  # in fifths of the rows, by prediction


def interval_coverage(judged: Assessment) -> list[Coverage]:
    """For each level that there are enough rows for. Empty if the model gives no intervals."""
    if (calibration := judged.fitted.part(IntervalCalibration)) is None or judged._outer:
        return []
    intervals = (
        _out_of_bag_intervals(judged, calibration) if judged.is_out_of_bag else _new_intervals(judged, calibration)
    )
    results = []
    for level in LEVELS:
        try:
            places, low, high = intervals(level)
        except ValueError:  # too few rows to calibrate on
            break
        truth, counts = judged.predictions.truth[places], judged.predictions.counts[places]
        holds = (low <= truth) & (truth <= high)
        bands = np.array_split(np.argsort(low + high, kind="stable"), N_BANDS)
        by_band = [float(np.average(holds[band], weights=counts[band])) if len(band) else np.nan for band in bands]
        results.append(Coverage(level, float(np.average(holds, weights=counts)), float(np.median(high - low)), by_band))
    return results


def _new_intervals(judged: Assessment, calibration: IntervalCalibration) -> Intervals:
    fitted, rows = judged.fitted, judged.predictions.rows
    return lambda level: (rows, *calibration.intervals(fitted, judged.X, checked_coverage(level))[:, 0].T)


def _out_of_bag_intervals(judged: Assessment, calibration: IntervalCalibration) -> Intervals:
    votes, found = judged.judge.add_votes(OutOfBag(judged.matrix, 1)), judged.predictions
    assert votes.moments is not None
    places = np.flatnonzero(votes.n_votes[found.rows] > 1)
    centres, spreads = (part[found.rows[places]] for part in votes.moments.centres_and_spreads(votes.n_votes[:, None]))
    errors, blocks = (
        np.abs(found.truth[places, None] - centres),
        places if found.groups is None else found.groups[places],
    )
    halves, others = np.random.default_rng(0).permutation(blocks.max(initial=0) + 1)[blocks] % 2, [calibration] * 2
    if is_calibrated_on(judged):
        others = [
            IntervalCalibration.of_errors(errors[own], spreads[own], found.counts[places[own]], votes.moments.units)
            for own in (halves == 1, halves == 0)
        ]

    def intervals(level: float) -> tuple[np.ndarray, ...]:
        reach = np.choose(halves, [other.reach(checked_coverage(level))(spreads)[:, 0] for other in others])
        return places, centres[:, 0] - reach, centres[:, 0] + reach

    return intervals


def is_calibrated_on(judged: Assessment) -> bool:
    """Whether the fit saw these very errors. Each half of the rows is then checked by the other half's calibration."""
    told = dependence_told(judged.fitted)
    return judged.is_out_of_bag and (judged.split is None or told.blocks is not None)
