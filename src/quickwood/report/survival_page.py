"""The report on a survival forest: curves by risk group, calibration and importances."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from quickwood.evaluation.survival_assessment import SurvivalAssessment
from quickwood.evaluation.survival_scores import incidences
from quickwood.report import charts
from quickwood.report.page import MOST_DEPENDENCES, Report, importances, page_of
from quickwood.support.plotting import label
from quickwood.support.wording import shortened

_GROUPS = ("Lowest risk", "Second", "Third", "Highest risk")
_MOST_CAUSES, _N_STEPS = 4, 60
_MOST_BANDS, _EVENTS_PER_BAND = 10, 30
_FEWEST_AT_RISK = 5


def render_survival(judged: SurvivalAssessment, target: str, notes: Sequence[str] = ()) -> Report:
    lifetimes, drawn, tables = judged.lifetimes, list[charts.Chart](), []
    causes, names = list(range(min(_MOST_CAUSES, len(lifetimes.causes)))), lifetimes.causes.tolist()
    steps, checked = np.linspace(0, lifetimes.times[lifetimes.events > 0].max(), _N_STEPS), judged.times[[3, 10, 20]]
    curves, chances = judged.chances(steps), judged.chances(checked)
    calibrations: list[charts.Chart] = []
    for cause in causes:
        event = "an event" if len(names) == 1 else f"“{shortened(names[cause], 24)}”"
        groups = _bands(judged.risks[:, cause], len(_GROUPS))
        _draw_groups(drawn, judged, groups, cause, steps, curves[:, cause], event, target)
        _draw_calibration(calibrations, judged, cause, checked, chances[:, cause], event)
        tables.append((event, [_group_row(judged, name, rows, cause, checked) for name, rows in _named(groups)]))
    leaders = judged.ranking.leaders(MOST_DEPENDENCES)
    html = page_of(
        "survival.html",
        judged.fitted,
        verdict=judged.verdict,
        is_good=judged.beats_baseline,
        target=target,
        notes=notes,
        evaluation=judged,
        cautions=judged.cautions,
        n_events=np.count_nonzero(lifetimes.events),
        has_causes=len(names) > 1,
        checked=checked,
        group_charts=drawn,
        group_tables=tables,
        calibrations=calibrations,
        dependences=charts.partial_dependences(judged, leaders, causes, "Mean risk", names if len(names) > 1 else None),
        **importances(judged.fitted, judged.ranking),
    )
    return Report(html, judged.verdict, judged.cautions)


def _bands(values: np.ndarray, count: int) -> list[np.ndarray]:
    """The rows in order of value, in up to so many bands of about one size. Equal values stay together."""
    bands = np.quantile(values, np.arange(1, count) / count).searchsorted(values)
    return [np.flatnonzero(bands == band) for band in np.unique(bands)]


def _named(groups: list[np.ndarray]) -> list[tuple[str, np.ndarray]]:
    names = [*_GROUPS[: len(groups) - 1], _GROUPS[-1] if len(groups) > 1 else "All rows"]
    return list(zip(names, groups, strict=True))


def _observed(judged: SurvivalAssessment, rows: np.ndarray, cause: int, times: np.ndarray) -> np.ndarray:
    """NaN once too few of the rows are still watched, unless all have had their events."""
    own = judged.lifetimes.of_rows(rows)
    found = incidences(own, times, judged.weights[rows])
    is_known = (times <= np.sort(own.times)[-_FEWEST_AT_RISK:][0]) | (found.sum(axis=0) > 0.95)
    return np.where(is_known, found[cause], np.nan)


def _group_row(judged: SurvivalAssessment, name: str, rows: np.ndarray, cause: int, times: np.ndarray) -> list[Any]:
    n_events = np.count_nonzero(judged.lifetimes.events[rows] == cause + 1)
    return [name, len(rows), n_events, _observed(judged, rows, cause, times)]


def _draw_groups(
    drawn: list[charts.Chart],
    judged: SurvivalAssessment,
    groups: list[np.ndarray],
    cause: int,
    times: np.ndarray,
    chances: np.ndarray,
    event: str,
    target: str,
) -> None:
    """With one cause the curves fall, as survival curves do."""
    is_alone = len(judged.lifetimes.causes) == 1
    title = "Share that lasts" if is_alone else f"Share with {event}"
    with charts.drawing(drawn, title, "Solid lines are what happened, and dashes what the model expected.", 5.4) as ax:
        lines = []
        for rows in groups:
            pair = _observed(judged, rows, cause, times), np.average(chances[rows], 0, judged.weights[rows])
            seen, expected = (1 - own if is_alone else own for own in pair)
            lines += ax.step(times, seen, where="post")
            ax.plot(times, expected, "--", color=lines[-1].get_color(), linewidth=1)
        ax.set_xlabel(label(target))
        charts.in_percent(ax.yaxis)
        charts.legend(ax, lines, [name for name, _ in _named(groups)])


def _draw_calibration(
    drawn: list[charts.Chart],
    judged: SurvivalAssessment,
    cause: int,
    times: np.ndarray,
    chances: np.ndarray,
    event: str,
) -> None:
    n_bands = int(np.clip(np.count_nonzero(judged.lifetimes.events == cause + 1) // _EVENTS_PER_BAND, 3, _MOST_BANDS))
    with charts.drawing(drawn, f"Chance of {event}", "On the dashes, a chance means what it says.", 5.4) as ax:
        lines = []
        for at, own in enumerate(chances.T):
            bands = _bands(own, n_bands)
            given = [np.average(own[rows], weights=judged.weights[rows]) for rows in bands]
            lines += ax.plot(given, [_observed(judged, rows, cause, times[at, None])[0] for rows in bands], marker="o")
        ax.axline((0, 0), slope=1, **charts.GUIDE)
        ax.set(xlabel="Chance given", ylabel="Share that had it")
        charts.in_percent(ax.xaxis, ax.yaxis)
        charts.legend(ax, lines, [f"by {time:.3g}" if time < 1000 else f"by {time:,.0f}" for time in times])
