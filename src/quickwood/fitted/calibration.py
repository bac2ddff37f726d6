"""Conformal calibration: out-of-bag errors stand in for the errors on new rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from numbers import Real
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.fitted.model import Fitted
from quickwood.forest import class_starts
from quickwood.predict.out_of_bag import OutOfBag

_FLOORS = (0.25, 0.5, 1, 2, 4)  # in typical spreads
_TUNED_COVERAGE = 0.9
_FEWEST_AGREED = 0.05  # a smaller share of the rows cannot take much of the others' coverage


def checked_coverage(coverage: Any) -> Fraction:
    """The decimal that was meant: 0.9 as a float is above 9/10, and would ask for one row too many."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage must be a number above 0 and below 1, such as 0.9. Got {coverage!r}.")
    return Fraction(str(coverage))


@dataclass(frozen=True, eq=False)
class Scores:
    """How badly the training rows fit, out of bag. Each stratum of the rows gets its own coverage."""

    values: np.ndarray  # in order of stratum, and then rising
    weights: np.ndarray  # the same rows', or empty if all are alike
    sizes: np.ndarray  # int64, of each stratum

    @classmethod
    def of(cls, values: np.ndarray, strata: np.ndarray, n_strata: int, weights: np.ndarray | None) -> "Scores":
        """From (rows, outputs), with one weight for each row."""
        flat, sizes = values.ravel(), np.bincount(strata.ravel(), minlength=n_strata).astype(np.int64)
        if weights is not None:
            order = np.lexsort((flat, strata.ravel()))
            return cls(flat[order], (weights / weights.max(initial=0))[order // values.shape[1]], sizes)
        ordered = flat[np.argsort(strata.ravel().astype(np.min_scalar_type(n_strata)), kind="stable")]
        for own in np.split(ordered, np.cumsum(sizes[:-1])):
            own.sort()
        return cls(ordered, np.empty(0), sizes)

    def check(self, n_strata: int) -> None:
        arrays = (self.values, self.weights, self.sizes)
        fits = all(isinstance(array, np.ndarray) and array.ndim == 1 for array in arrays)
        fits = fits and [array.dtype.char for array in arrays] == ["d", "d", np.dtype(np.int64).char]
        fits = fits and len(self.sizes) == n_strata and 0 <= self.sizes.min() <= self.sizes.max() <= len(self.values)
        fits = fits and self.sizes.sum() == len(self.values) and len(self.weights) in (0, len(self.values))
        if not fits or np.isnan(self.values).any() or not (self.weights >= 0).all():
            raise ValueError("The calibration does not match the trees.")

    def limits(self, coverage: Fraction, name_rows: Callable[[int], str | None]) -> np.ndarray:
        """For each stratum, the score that this share of new rows stay within, or NaN if it has no rows.

        A new score is as likely to take any of n + 1 places among n known ones. With weights, n is the effective
        number of rows. Too few are an error, unless `name_rows` has no name for them: then the worst is taken.
        """
        limits, first = np.full(len(self.sizes), np.nan), 0
        for stratum, size in enumerate(self.sizes.tolist()):
            weights, n_rows, place = self.weights[first : first + size], size, math.ceil(coverage * (size + 1)) - 1
            if weights.any():
                weights = weights / weights.max()
                n_rows, running = weights.sum() ** 2 / (weights @ weights), np.cumsum(weights)
                place = int(np.searchsorted(running, float(coverage) * running[-1] * (1 + 1 / n_rows) * (1 - 1e-12)))
            if place >= size and (name := name_rows(stratum)):
                had = f"{int(n_rows)} in effect, by their weights" if n_rows < size else size
                raise ValueError(
                    f"coverage={float(coverage)} needs at least {math.ceil(coverage / (1 - coverage))} {name} with "
                    f"out-of-bag results, but the fit had {had}. Ask for less, or fit with more rows or trees."
                )
            if size:
                limits[stratum], first = self.values[first + min(place, size - 1)], first + size
        return limits


def _counted_rows(fitted: Fitted, votes: OutOfBag, fewest_votes: int) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows that have weight and enough votes, and their weights unless all are alike."""
    rows = np.flatnonzero((votes.n_votes >= fewest_votes) & (True if fitted.weights is None else fitted.weights > 0))
    weights = None if fitted.weights is None else fitted.weights[rows]
    return rows, None if weights is None or (weights == weights[:1]).all() else weights


@dataclass(frozen=True, eq=False)
class SetCalibration:
    """A row's score is minus the share of the vote for its true class."""

    voting: str
    by_output: Scores
    by_class: Scores

    @classmethod
    def of(cls, fitted: Fitted, votes: OutOfBag, targets: np.ndarray) -> "SetCalibration":
        (rows, weights), forest = _counted_rows(fitted, votes, 1), fitted.forest
        classes = targets[rows] + class_starts(forest.n_classes)
        scores = -votes.sums.take(rows[:, None] * forest.width + classes) / votes.n_votes[rows, None]
        by_output = Scores.of(scores, np.indices(scores.shape)[1], forest.n_outputs, weights)
        return cls(fitted.voting, by_output, Scores.of(scores, classes, forest.width, weights))

    def check(self, fitted: Fitted) -> None:
        self.by_output.check(len(fitted.classes))
        self.by_class.check(fitted.forest.width)

    def sets(self, fitted: Fitted, X: Any, coverage: Fraction, per_class: bool) -> list[np.ndarray]:
        """For each output, (rows, classes) of bool. The leading class is always in."""
        if per_class:
            names: list[Any] = [f"rows of class {label!r}" for own in fitted.classes for label in own.tolist()]
            for weightless in np.flatnonzero(self.by_class.sizes == 0) if fitted.weights is not None else ():
                names[weightless] = None
            limits = self.by_class.limits(coverage, names.__getitem__)
        else:
            limits = self.by_output.limits(coverage, lambda _: "rows").repeat(fitted.forest.n_classes)
        shares = fitted.values(X)
        sets = [part.copy() for part in fitted.by_output(-shares <= limits)]
        for chosen, part in zip(sets, fitted.by_output(shares), strict=True):
            chosen[np.arange(len(part)), part.argmax(axis=1)] = True
        return sets


@dataclass(frozen=True, eq=False)
class IntervalCalibration:
    """A row's score is its error over its scale: the spread of its trees, plus a floor.

    Each output has two strata: all rows, and those on which the trees disagree. Where most targets are 0, exact
    predictions make up the coverage of the first, and alone it would shrink every interval to a point.
    """

    floors: np.ndarray  # for each output
    scores: Scores

    @classmethod
    def of(cls, fitted: Fitted, votes: OutOfBag, targets: np.ndarray) -> "IntervalCalibration":
        assert votes.moments is not None
        rows, weights = _counted_rows(fitted, votes, 2)  # one tree has no spread
        centres, spreads = (part[rows] for part in votes.moments.centres_and_spreads(votes.n_votes[:, None]))
        return cls.of_errors(np.abs(targets[rows] - centres), spreads, weights, votes.moments.units)

    @classmethod
    def of_errors(
        cls, errors: np.ndarray, spreads: np.ndarray, weights: np.ndarray | None, units: np.ndarray
    ) -> "IntervalCalibration":
        """From (rows, outputs)."""
        floors, parts = [], []
        for own, spread, unit in zip(errors.T, spreads.T, units, strict=True):
            is_apart = spread.any() and np.average(spread == 0, weights=weights) >= _FEWEST_AGREED
            tuned = spread > 0 if is_apart else slice(None)
            floors.append(spread_floor(own[tuned], spread[tuned], None if weights is None else weights[tuned], unit))
            parts += [(own / (spread + floors[-1]), rows) for rows in (slice(None), tuned if is_apart else slice(0))]
        values = [scores[rows] for scores, rows in parts]
        strata = np.arange(len(parts)).repeat(list(map(len, values)))
        weights = None if weights is None else np.concatenate([weights[rows] for _, rows in parts])
        return cls(np.array(floors), Scores.of(np.concatenate(values)[:, None], strata, len(parts), weights))

    def check(self, fitted: Fitted) -> None:
        self.scores.check(2 * fitted.forest.width)
        if np.shape(self.floors) != (fitted.forest.width,) or not (self.floors >= 0).all():
            raise ValueError("The calibration does not match the trees.")

    def reach(self, coverage: Fraction) -> Callable[[np.ndarray], np.ndarray]:
        """A function from the trees' spreads, as (rows, outputs), to half the width of the intervals."""
        overall, disagreeing = self.scores.limits(coverage, lambda at: None if at % 2 else "rows").reshape(-1, 2).T
        return lambda spreads: np.where(spreads > 0, np.fmax(overall, disagreeing), overall) * (spreads + self.floors)

    def intervals(self, fitted: Fitted, X: Any, coverage: Fraction) -> np.ndarray:
        """As (rows, outputs, 2)."""
        reach_of = self.reach(coverage)

        def fill(matrix: Matrix, bounds: np.ndarray, n_threads: int) -> None:
            values, moments = fitted.bagged.predictor.values_and_moments(matrix, n_threads)
            centres, spreads = moments.centres_and_spreads(fitted.bagged.forest.n_trees)
            if fitted.bagged is not fitted:
                values = centres = fitted.predictor.values(matrix, n_threads)
            reach = reach_of(spreads)
            # `values`, which `predict` gives, differ from the centres by rounding alone.
            bounds[..., 0], bounds[..., 1] = np.minimum(centres - reach, values), np.maximum(centres + reach, values)

        return fitted.for_rows(X, (fitted.forest.width, 2), np.float64, fill)


def spread_floor(errors: np.ndarray, spreads: np.ndarray, weights: np.ndarray | None, unit: float) -> float:
    """What is added to every spread, because trees can all agree and be wrong.

    The less the spread says about the error, the more is added: whichever gives the narrowest intervals.
    Medians and geometric means keep a few wild rows from deciding that.
    """
    if not spreads.any():
        return unit
    typical, place = np.median(spreads[spreads > 0]), int(_TUNED_COVERAGE * len(errors))

    def width(floor: float) -> float:
        scales = spreads / typical + floor
        if weights is None:
            limit = np.partition(errors / scales, place)[place]
        else:
            limit = np.quantile(errors / scales, _TUNED_COVERAGE, method="inverted_cdf", weights=weights)
        return limit * np.exp(np.average(np.log(scales), weights=weights))

    return float(max(min(_FLOORS, key=width) * typical, math.ulp(0)))
