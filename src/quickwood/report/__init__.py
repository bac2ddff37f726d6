"""One HTML page on how good a model is, which works offline and shows in a notebook."""

import os
from typing import Any

from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import unwrap
from quickwood.support.docstrings import documented
from quickwood.support.extras import require

require("jinja2", "report")
require("matplotlib", "report")

from quickwood.evaluation import assess  # noqa: E402
from quickwood.evaluation.survival_assessment import SurvivalAssessment  # noqa: E402
from quickwood.evaluation.thresholds import Costs  # noqa: E402
from quickwood.evaluation.treatments import Findings  # noqa: E402
from quickwood.report.causal_page import render_causal  # noqa: E402
from quickwood.report.page import Report, render  # noqa: E402
from quickwood.report.survival_page import render_survival  # noqa: E402

__all__ = ["Report", "report"]


@documented
def report(
    model: TreeModel,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    target: str | None = None,
    cost_fp: float | None = None,
    cost_fn: float | None = None,
    positive: Any = None,
) -> Report:
    """Judge a fitted model on X and y, as one HTML page. If they are the training data, every figure is out of bag.

    Parameters
    ----------
    path : str, path or None
        Where to write the page.
    target : str or None
        The name of y on the page. By default it is y's own, if it has one.
    cost_fp : float or None
        Of two classes, the cost of flagging a row wrongly. With both costs, the page gives the threshold of least cost.
    cost_fn : float or None
        The cost of a miss.
    positive : label or None
        The class that those costs are about. None is the rarer one.

    Returns
    -------
    Report
        The page holds some of the data: levels, and cells of the ten worst rows.

    Examples
    --------
    {classifier}
    >>> from quickwood.report import report
    >>> report(model, X, y, "iris.html", target="species").verdict[:15]
    'The model beats'
    """
    name = target or getattr(y, "name", None)
    costs = None if cost_fp is None and cost_fn is None else Costs(cost_fp, cost_fn, positive)  # type: ignore[arg-type]
    inner = unwrap(model, X, y)
    fitted = fitted_of(inner.model, any_kind=True)
    if costs:
        fitted.require_targets("A threshold of least cost")
    if fitted.task == "survival":
        page = render_survival(SurvivalAssessment(inner.model, inner.X, y), target or "time")
    elif fitted.task == "causal":
        page = render_causal(Findings(inner.model, inner.X), str(name or "the outcome"), "the treatment")
    else:
        page = render(assess(model, X, y), "the target" if name in (None, "") else str(name), costs)
    if path is not None:
        page.save(path)
    return page
