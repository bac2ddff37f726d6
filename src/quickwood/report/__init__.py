"""One HTML page on how good a model is, which works offline and shows in a notebook."""

import os
from typing import Any

from quickwood.estimators.base import TreeModel
from quickwood.support.docstrings import documented
from quickwood.support.extras import require

require("jinja2", "report")
require("matplotlib", "report")

from quickwood.evaluation import assess  # noqa: E402
from quickwood.report.page import Report, render  # noqa: E402

__all__ = ["Report", "report"]


@documented
def report(
    model: TreeModel, X: Any, y: Any, path: str | os.PathLike[str] | None = None, *, target: str | None = None
) -> Report:
    """Judge a fitted model on X and y, as one HTML page. If they are the training data, every figure is out of bag.

    Parameters
    ----------
    path : str, path or None
        Where to write the page.
    target : str or None
        The name of y on the page. By default it is y's own, if it has one.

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
    page = render(assess(model, X, y), "the target" if name in (None, "") else str(name))
    if path is not None:
        page.save(path)
    return page
