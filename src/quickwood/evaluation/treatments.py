"""What a causal forest found in its training rows: the average effect, whether effects differ, and for whom."""

import contextlib
import warnings
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from quickwood.causal import CausalForest, Estimate, RankingCurve
from quickwood.causal.averages import POPULATIONS, Averages
from quickwood.data.schema import UnseenLevelWarning
from quickwood.data.sources import source_of
from quickwood.evaluation.ranking import Ranking
from quickwood.evaluation.scores import spell_number
from quickwood.fitted.effects import study_of
from quickwood.fitted.training_data import check_training
from quickwood.inspection.cells import cell_text

_ASSUMPTION = (
    "These are effects only if the treatment was drawn by lot, or the features hold all that sways both it and the "
    "outcome, and none of them is changed by it. The data cannot check that."
)
_INSTRUMENT_ASSUMPTION = (
    "These are effects only if the instrument is as good as random, and reaches the outcome only through the "
    "treatment. They are those of the rows whose treatment it changes. The data cannot check that."
)
_LEVEL = 0.05
_MOST_FEATURES, _MOST_LEVELS, _N_BANDS, _FEWEST_ROWS, _FEW_GROUPS = 3, 6, 3, 30, 30


class Subgroup(NamedTuple):
    feature: str
    values: str
    n_rows: int
    effect: Estimate


def spelled(own: Estimate) -> tuple[str, str, str]:
    """The estimate, its standard error and its 95% interval."""
    return spell_number(own.estimate), spell_number(own.standard_error), " to ".join(map(spell_number, own.interval()))


class Findings:
    """X must be the training rows, in order."""

    def __init__(self, model: CausalForest, X: Any) -> None:
        self.model, self.X, self.fitted = model, X, model._current()
        try:
            self.matrix = check_training(self.fitted, self.fitted.encode(X))
        except ValueError as error:
            raise ValueError(f"A causal forest is judged only on the rows that it was fitted on. {error}") from error
        self.study, self._averages = study_of(self.fitted), Averages(self.fitted)
        self.averages = {on: self._averages.average(on) for on in self._averages.populations}
        self.on = "all" if "all" in self.averages else "overlap"
        self.ranking = Ranking("share of the splits near the roots of the trees", model.feature_importances_)
        self.assumption = _INSTRUMENT_ASSUMPTION if self.study.is_instrumented else _ASSUMPTION

    @cached_property
    def calibration(self) -> Estimate | None:
        """None if every row gets the same effect."""
        with contextlib.suppress(ValueError):
            return self._averages.calibration()["differential"]
        return None

    @property
    def effects_differ(self) -> bool:
        return self.calibration is not None and self.calibration.p_value < _LEVEL

    @property
    def named_averages(self) -> list[tuple[str, Estimate]]:
        return [(POPULATIONS[on].capitalize(), own) for on, own in self.averages.items()]

    @property
    def is_clear(self) -> bool:
        return self.averages[self.on].p_value < _LEVEL

    @property
    def verdict(self) -> str:
        effect, _, interval = spelled(self.averages[self.on])
        doubt = "" if self.is_clear else ", which could be chance"
        return f"The average effect on {POPULATIONS[self.on]} is {effect} (95% interval: {interval}){doubt}."

    @property
    def variation(self) -> str:
        if self.calibration is None:
            return "The forest found no differences between rows to test."
        chance = "p < 0.001" if self.calibration.p_value < 0.001 else f"p = {self.calibration.p_value:.2g}"
        if self.effects_differ:
            return f"The effect differs between rows (calibration test, {chance})."
        return f"There is no clear sign that the effect differs between rows (calibration test, {chance})."

    @property
    def cautions(self) -> list[str]:
        faults, groups, found = self._averages.faults, self.fitted.groups, []
        if self.on != "all":
            found.append(
                f"There is no average over all rows to trust: {faults['all']}. The overlap weighs each row by how much "
                "the treatment varies among its like."
            )
        if groups is not None and (n_groups := len(np.unique(groups))) < _FEW_GROUPS:
            found.append(f"With only {n_groups} groups, the intervals may be too narrow.")
        return found

    @cached_property
    def subgroups(self) -> list[Subgroup]:
        """By the leading features, if effects differ at all. One that has no average to trust is left out."""
        found, names = [], self.fitted.schema.display_names
        for feature in self.ranking.leaders(_MOST_FEATURES) if self.effects_differ else ():
            for text, rows in self._bands(feature):
                if rows.sum() >= _FEWEST_ROWS:
                    with contextlib.suppress(ValueError):
                        effect = Averages(self.fitted, rows).average(self.on)
                        found.append(Subgroup(names[feature], text, int(rows.sum()), effect))
        return found

    def _bands(self, feature: int) -> Iterator[tuple[str, np.ndarray]]:
        schema, cells = self.fitted.schema, self.matrix.column_block(feature, feature + 1).values[:, 0]
        known = cells[~np.isnan(cells)]
        values, sizes = np.unique(known, return_counts=True)
        if schema.n_levels[feature] or len(values) <= _N_BANDS + 1:
            for value in np.sort(values[np.argsort(-sizes, kind="stable")[:_MOST_LEVELS]]):
                yield cell_text(schema, feature, value), cells == value
        else:
            tops = np.unique(np.quantile(known, np.arange(1, _N_BANDS) / _N_BANDS, method="lower"))
            bands = np.where(np.isnan(cells), -1, np.searchsorted(tops, cells))
            for band in np.unique(bands[bands >= 0]):
                own = cells[bands == band]
                ends = dict.fromkeys(cell_text(schema, feature, end) for end in (own.min(), own.max()))
                yield " to ".join(ends), bands == band
        yield cell_text(schema, feature, np.nan), np.isnan(cells)

    @cached_property
    def curve(self) -> RankingCurve | None:
        """A forest on half of the rows or groups ranks the others. None if they are too few, or overlap poorly."""
        fitted, study = self.fitted, self.study
        units = np.arange(fitted.n_rows) if fitted.groups is None else fitted.groups
        learns = (np.random.default_rng(0).permutation(units.max() + 1) % 2 == 0)[units]
        arguments = {"treatment": study.treatments, "sample_weight": fitted.weights, "groups": fitted.groups}
        arguments["instrument"] = study.instruments if study.is_instrumented else None
        rule = clone(self.model).set_params(
            n_estimators=max(2, fitted.forest.n_trees // 4), max_samples=None, verbose=0
        )
        if self.on == "all":
            with contextlib.suppress(ValueError):
                half = {name: own[learns] for name, own in arguments.items() if own is not None}
                rule.fit(source_of(self.X).rows(np.flatnonzero(learns).tolist()), study.outcomes[learns], **half)
                with warnings.catch_warnings(action="ignore", category=UnseenLevelWarning):
                    return self.model.rank_average_effect(rule.predict(self.X), subset=~learns)
        return None

    def to_json(self) -> dict[str, Any]:
        def plain(own: Estimate) -> dict[str, Any]:
            numbers = {name: getattr(own, name) for name in ("estimate", "standard_error", "p_value")}
            return numbers | {"interval": own.interval()}

        return {
            "verdict": f"{self.verdict} {self.variation}",
            "average_effects": {on: plain(own) for on, own in self.averages.items()},
            "calibration": self.calibration and plain(self.calibration),
            "effects_differ": self.effects_differ,
            "subgroups": [own._asdict() | {"effect": plain(own.effect)} for own in self.subgroups],
            "warnings": self.cautions,
        }
