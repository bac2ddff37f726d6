"""The report on a causal forest: the average effect, whether effects differ, and for whom."""

from collections.abc import Sequence

import numpy as np

from quickwood.evaluation.treatments import Findings, spelled
from quickwood.report import charts
from quickwood.report.page import MOST_DEPENDENCES, Report, importances, page_of


def render_causal(found: Findings, target: str, treatment: str, notes: Sequence[str] = ()) -> Report:
    leaders = found.ranking.leaders(MOST_DEPENDENCES) if found.effects_differ else []
    html = page_of(
        "causal.html",
        found.fitted,
        verdict=found.verdict,
        is_good=found.is_clear,
        cautions=found.cautions,
        target=target,
        treatment=treatment,
        notes=notes,
        found=found,
        averages=[[name, *spelled(own)] for name, own in found.named_averages],
        subgroups=[[own.feature, own.values, f"{own.n_rows:,}", *spelled(own.effect)] for own in found.subgroups],
        variation_charts=_variation_charts(found),
        overlap_charts=_overlap_charts(found),
        dependences=charts.partial_dependences(found, leaders, [0], "Mean effect", None),
        **importances(found.fitted, found.ranking),
    )
    return Report(html, found.verdict, found.cautions)


def _variation_charts(found: Findings) -> list[charts.Chart]:
    drawn, effects = list[charts.Chart](), found.model.oob_prediction_
    caption = "Out of bag. They spread by chance too, even where all are equal. The dashes are the average."
    with charts.drawing(drawn, "Each row's effect", caption, 5.4) as ax:
        ax.hist(effects[~np.isnan(effects)], 40)
        ax.axvline(found.averages[found.on].estimate, **charts.GUIDE)
        ax.set(xlabel="Effect", ylabel="Rows")
    if curve := found.curve:
        area, _, interval = spelled(curve)
        caption = (
            "A forest on half of the rows ranks the other half. Above 0, it finds those with larger effects. "
            f"The area under the curve is {area} (95% interval: {interval})."
        )
        with charts.drawing(drawn, "Treating the most promising rows first", caption, 5.4) as ax:
            curve.plot(ax)
    return drawn


def _overlap_charts(found: Findings) -> list[charts.Chart]:
    drawn, study = list[charts.Chart](), found.study
    if study.is_binary:
        name = "instrument" if study.is_instrumented else "treatment"
        caption = "Rows can be compared only where both arms have some."
        with charts.drawing(drawn, f"Chance of the higher {name}", caption, 5.4) as ax:
            arms = study.propensities[~study.is_high], study.propensities[study.is_high]
            bars = [
                ax.hist(arm, np.linspace(0, 1, 42), weights=np.full(len(arm), 1 / len(arm)), alpha=0.6)[2]
                for arm in arms
            ]
            ax.set(xlabel="Chance, given the features", ylabel="Share of the arm")
            charts.in_percent(ax.xaxis, ax.yaxis)
            charts.legend(ax, bars, [f"lower {name}", f"higher {name}"])
    return drawn
