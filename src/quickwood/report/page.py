"""Fills the page's template from an `Assessment`."""

import html
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jinja2
import numpy as np

import quickwood
from quickwood.evaluation import Assessment, curves
from quickwood.evaluation.coverage import interval_coverage, is_calibrated_on
from quickwood.evaluation.ranking import Ranking
from quickwood.evaluation.scores import spell_number
from quickwood.evaluation.thresholds import Costs, threshold_advice
from quickwood.fitted.mixture import Mixture
from quickwood.fitted.model import Fitted
from quickwood.inspection.cells import cell_text
from quickwood.report import charts
from quickwood.support.docstrings import documented
from quickwood.support.files import replacing
from quickwood.support.wording import printable, shortened

_MOST_CLASSES, _MOST_CURVES, _MOST_BARS, MOST_DEPENDENCES = 12, 6, 15, 4
_WORST_ROWS, _WORST_ROW_FEATURES = 10, 4


@documented
@dataclass(frozen=True, repr=False)
class Report:
    """What `report` gives. It shows in a notebook.

    Attributes
    ----------
    html : str
        The whole page.
    verdict : str
        Whether the model beats a constant guess, as a sentence.
    warnings : list of str
        Reasons to distrust the score.

    Examples
    --------
    {classifier}
    >>> from quickwood.report import report
    >>> "<html" in report(model, X, y).html
    True
    """

    html: str
    verdict: str
    warnings: list[str]

    @documented
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. An old file is replaced whole or not at all.

        Parameters
        ----------
        path : str or path
            The file to write.

        Examples
        --------
        {classifier}
        >>> from quickwood.report import report
        >>> report(model, X, y).save("iris.html")
        """
        with replacing(path) as temporary:
            temporary.write_text(self.html, encoding="utf-8")

    def __repr__(self) -> str:
        return f"<Report: {printable(self.verdict)}>"

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's stay apart."""
        style = "width: 100%; height: 48rem; border: 0"
        return f'<iframe sandbox title="Model report" style="{style}" srcdoc="{html.escape(self.html)}"></iframe>'


def render(
    judged: Assessment,
    target: str,
    costs: Costs | None = None,
    *,
    row_numbers: np.ndarray | None = None,
    notes: Sequence[str] = (),
) -> Report:
    """`row_numbers` says where the assessment's rows are in a file."""
    found, fitted, ranking = judged.predictions, judged.fitted, judged.ranking
    chosen, classes = costs and judged._at_least_cost(costs), curves.leading_classes(found, _MOST_CURVES)
    classes = [found.classes.index(chosen.positive)] if chosen and classes else classes
    mixture = fitted.part(Mixture)
    page = page_of(
        "page.html",
        fitted,
        verdict=judged.evaluation.verdict,
        is_good=judged.evaluation.beats_baseline,
        target=target,
        basis=judged.basis,
        explanation=judged.explanation,
        notes=notes,
        found=found,
        evaluation=judged.evaluation,
        doubts=judged.doubts,
        cautions=judged.cautions,
        dependences=charts.dependences(judged, ranking.leaders(MOST_DEPENDENCES), classes),
        tree_curve=charts.tree_curve(judged) if judged.is_out_of_bag and not mixture else None,
        mixture=mixture and mixture.summary().splitlines(),
        in_shell=row_numbers is not None,
        wrapper=judged._outer and type(judged._wrapping.outer).__name__,
        chosen=chosen,
        **importances(fitted, ranking),
        **_worst_rows(judged, row_numbers),
        **(_for_classes(judged, classes, costs) if found.classes else _for_numbers(judged)),
    )
    return Report(page, judged.evaluation.verdict, judged.cautions)


def page_of(template: str, fitted: Fitted, **values: Any) -> str:
    """The layout that every template extends needs a `verdict`, whether it `is_good`, and `cautions`."""
    about = {"estimator": fitted.name, "n_trees": fitted.forest.n_trees, "n_features": fitted.schema.n_features}
    return _environment().get_template(template).render(version=quickwood.__version__, **about, **values)


def importances(fitted: Fitted, ranking: Ranking) -> dict[str, Any]:
    shares = [(fitted.schema.display_names[at], ranking.shares[at]) for at in ranking.leaders(_MOST_BARS)]
    return {"measure": ranking.measure, "importances": shares}


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("quickwood.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": lambda share: "" if np.isnan(share) else f"{share:z.1%}",
        "whole": "{:,}".format,
        "number": spell_number,
        "short": shortened,
    }
    return environment


def _for_classes(judged: Assessment, classes: list[int], costs: Costs | None) -> dict[str, Any]:
    found = judged.predictions
    labels, counts = judged.evaluation.confusion(_MOST_CLASSES)
    is_binary = len(found.classes) == 2 and bool(classes)
    return {
        "labels": labels,
        "confusion": counts.tolist(),
        "class_charts": charts.class_charts(found, classes) if classes else [],
        "n_curves": len(classes),
        "positive": str(found.classes[classes[0]]) if is_binary else None,
        "thresholds": threshold_advice(found, classes[0], costs) if is_binary else [],
        "place": classes[0] if is_binary else None,
    }


def _for_numbers(judged: Assessment) -> dict[str, Any]:
    return {
        "error_charts": charts.error_charts(judged.predictions),
        "coverages": interval_coverage(judged),
        "by_halves": is_calibrated_on(judged),
    }


def _worst_rows(judged: Assessment, row_numbers: np.ndarray | None) -> dict[str, Any]:
    found, schema, features = judged.predictions, judged.fitted.schema, judged.ranking.leaders(_WORST_ROW_FEATURES)
    worst, lines = curves.worst_rows(found, _WORST_ROWS), []
    for at, cells in zip(worst, judged.matrix.rows(found.rows[worst]).dense().values, strict=True):
        if found.classes:
            answers = [
                *(found.classes[own[at]] for own in (found.truth, found.guesses)),
                f"{found.values[at].max():.0%}",
            ]
        else:
            answers = list(map(spell_number, (found.truth[at], found.values[at], found.values[at] - found.truth[at])))
        number = found.rows[at] if row_numbers is None else row_numbers[found.rows[at]]
        lines.append([number, *answers, *(cell_text(schema, feature, cells[feature]) for feature in features)])
    titles = ["Row", "True", "Predicted", "How sure" if found.classes else "Too high by"]
    return {"worst_titles": titles + [schema.display_names[at] for at in features], "worst_rows": lines}
