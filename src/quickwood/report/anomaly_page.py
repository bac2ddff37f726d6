"""The report on an isolation forest: the scores, and the oddest rows with their reasons."""

from collections.abc import Sequence

from quickwood.evaluation.oddities import Oddities
from quickwood.report import charts
from quickwood.report.page import Report, importances, page_of


def render_anomaly(found: Oddities, notes: Sequence[str] = ()) -> Report:
    drawn = list[charts.Chart]()
    with charts.drawing(drawn, "Each row's score", "Rows beyond the dashes count as odd.", 5.4) as ax:
        ax.hist(found.scores, 60, log=True)
        ax.axvline(found.threshold, **charts.GUIDE)
        ax.set(xlabel="Score", ylabel="Rows")
    html = page_of(
        "anomaly.html",
        found.fitted,
        verdict=found.verdict,
        is_good=True,
        cautions=found.cautions,
        notes=notes,
        found=found,
        oddest=[own.cells() for own in found.oddest],
        score_charts=drawn,
        **importances(found.fitted, found.ranking),
    )
    return Report(html, found.verdict, found.cautions)
