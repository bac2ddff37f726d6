"""Averages of a causal forest's effects, which doubly robust scores free of the forest's own bias."""

from functools import cached_property
from typing import Any

import numpy as np

from quickwood.causal.regression import Solution, regress
from quickwood.causal.results import Coefficients, Estimate
from quickwood.fitted.effects import study_of
from quickwood.fitted.model import Fitted

POPULATIONS = {"all": "all rows", "treated": "the treated", "control": "the controls", "overlap": "the overlap"}
# A row is extreme if its chance of an arm, or its strength, is below this share of the mean.
_EXTREME, _CLIPPED = 0.05, 0.01
_MOST_EXTREME = 0.01


class PoorOverlapError(ValueError):
    """Too many rows have no like rows with another treatment."""


class Averages:
    """Of the training rows, or of those in a `subset`."""

    def __init__(self, fitted: Fitted, subset: Any = None) -> None:
        self.study, self.groups = study_of(fitted), fitted.groups
        self.weights = np.ones(fitted.n_rows) if fitted.weights is None else fitted.weights / fitted.weights.max()
        if subset is not None:
            mask = np.asarray(subset)
            if mask.dtype != bool or mask.shape != self.weights.shape:
                raise ValueError(f"subset must be true or false for each of the {fitted.n_rows} training rows.")
            self.weights = self.weights * mask
        if not self.weights.any():
            raise ValueError("subset holds no row that has weight.")
        self.has_arms = self.study.is_binary and not self.study.is_instrumented

    def _mean(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weights))

    @cached_property
    def effects(self) -> np.ndarray:
        """A score is valid with any effect in it, so a row that has none takes the mean."""
        known = self.study.effects[~np.isnan(self.study.effects)]
        return np.nan_to_num(self.study.effects, nan=known.mean() if len(known) else 0.0)

    @cached_property
    def residuals(self) -> np.ndarray:
        return self.study.outcomes - self.effects * self.study.treatments

    @cached_property
    def _is_treated(self) -> np.ndarray:
        return self.study.is_high

    @cached_property
    def _chances(self) -> np.ndarray:
        """The few that are extreme, and that `_check_overlap` lets pass, must not take over."""
        share = self._mean(self._is_treated)
        return np.clip(self.study.propensities, _CLIPPED * share, 1 - _CLIPPED * (1 - share))

    @cached_property
    def strengths(self) -> np.ndarray:
        if self.has_arms:
            return self._chances * (1 - self._chances)
        typical = self._mean(self.study.strengths)
        return typical * np.maximum(self.study.strengths / typical, _CLIPPED)

    @cached_property
    def faults(self) -> dict[str, str]:
        """Why each of some populations has no average to trust."""
        study, faults = self.study, {}
        if self.has_arms:
            share = self._mean(self._is_treated)
            if share in (0, 1):
                raise ValueError("The subset has only one arm of the treatment, so there is nothing to compare.")
            low, high = _EXTREME * share, 1 - _EXTREME * (1 - share)
            extremes = {
                "control": (study.propensities < low, f"propensities come near 0 (below {low:.2g})"),
                "treated": (study.propensities > high, f"propensities come near 1 (above {high:.4g})"),
            }
        else:
            typical = self._mean(study.strengths)
            is_weak = study.strengths * np.sign(typical) <= _EXTREME * abs(typical)
            what = (
                "the instrument hardly moves the treatment" if study.is_instrumented else "the treatment hardly varies"
            )
            extremes = {"all": (is_weak, what)}
        for on, (is_extreme, what) in extremes.items():
            if (extreme := self._mean(is_extreme)) > _MOST_EXTREME:
                faults[on] = faults["all"] = f"{what} in {extreme:.0%} of the rows"
        return faults

    @property
    def populations(self) -> list[str]:
        """Those whose average can be trusted."""
        return [on for on in POPULATIONS if on not in self.faults and (self.has_arms or on in ("all", "overlap"))]

    def _check_overlap(self, on: Any, options: tuple[str, ...], what: str) -> None:
        if not (isinstance(on, str) and on in options):
            raise ValueError(f"on must be {' or '.join(map(repr, options))}, got {on!r}.")
        if on in self.populations:
            return
        others = " or ".join(f'on="{own}"' for own in self.populations if own in options)
        if on not in self.faults:
            raise ValueError(f'on="{on}" needs a treatment of two values, and no instrument. Use {others}.')
        remedy = f"Use {others}, or a subset" if others else "Use a subset"
        raise PoorOverlapError(
            f"{what} over {POPULATIONS[on]} cannot be trusted: {self.faults[on]}. {remedy} of the rows that overlap."
        )

    def scores(self, on: Any, options: tuple[str, ...], what: str) -> tuple[np.ndarray, np.ndarray]:
        """Numbers whose mean given X is the effect, if the effects or the propensities are right; and their weights."""
        self._check_overlap(on, options, what)
        centred = self._is_treated - self._chances if self.has_arms else self.study.instruments
        weights = self.weights * (np.abs(self.strengths) if on == "overlap" else 1)
        return self.effects + centred / self.strengths * self.residuals, weights

    def _terms(self, names: list[str], found: Solution, unit: float, is_one_sided: bool = False) -> list[Estimate]:
        return [
            Estimate(name, float(estimate * unit), float(error * unit), found.freedom, is_one_sided)
            for name, estimate, error in zip(names, found.estimates, found.errors, strict=True)
        ]

    def average(self, on: Any) -> Estimate:
        study, ones = self.study, np.ones((len(self.weights), 1))
        self._check_overlap(on, tuple(POPULATIONS), "The average effect")
        if on == "all":
            found = regress(ones, *self.scores(on, (on,), ""), self.groups)
        elif on == "overlap":
            design, instruments = (np.column_stack([ones, own]) for own in (study.treatments, study.instruments))
            found = regress(design, study.outcomes, self.weights, self.groups, instruments)
        else:  # the gap between the arms, once the other arm is weighted to look like this one
            is_own, odds = self._is_treated == (on == "treated"), self._chances / (1 - self._chances)
            sign = 1 if on == "treated" else -1
            weights = self.weights * np.where(is_own, 1, odds**sign)
            target = self.residuals + sign * is_own * self.effects
            found = regress(np.column_stack([ones, self._is_treated]), target, weights, self.groups)
        return self._terms([f"average effect on {POPULATIONS[on]}"] * len(found.errors), found, study.unit)[-1]

    def projection(self, terms: dict[str, np.ndarray], on: Any) -> Coefficients:
        design = np.column_stack([np.ones(len(self.weights)), *terms.values()])
        found = regress(design, *self.scores(on, ("all", "overlap"), "A projection"), self.groups)
        return Coefficients("Best linear projection", self._terms(["intercept", *terms], found, self.study.unit))

    def calibration(self) -> Coefficients:
        study, mean = self.study, self._mean(self.effects)
        if np.ptp(self.effects[self.weights > 0]) == 0:
            raise ValueError("The forest gives every row the same effect, so there is nothing to calibrate.")
        parts = np.column_stack([np.full(len(self.effects), mean), self.effects - mean])
        design, instruments = parts * study.treatments[:, None], parts * study.instruments[:, None]
        found = regress(design, study.outcomes, self.weights, self.groups, instruments)
        return Coefficients("Calibration of the effects", self._terms(["mean", "differential"], found, 1, True))
