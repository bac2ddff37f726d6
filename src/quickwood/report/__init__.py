"""One HTML page on how good a model is, which works offline and shows in a notebook."""

import os
from typing import Any

from quickwood.estimators.base import TreeModel
from quickwood.support.extras import require

require("jinja2", "report")
require("matplotlib", "report")

from quickwood.evaluation import assess  # noqa: E402
from quickwood.report.page import Report, render  # noqa: E402

__all__ = ["Report", "report"]


def report(
    model: TreeModel, X: Any, y: Any, path: str | os.PathLike[str] | None = None, *, target: str | None = None
) -> Report:
    """Judge a fitted model on X and y, and write the page to `path`, if one is given.

    If X and y are the training data, every figure is out of bag. `target` names y on the page.
    """
    name = target or getattr(y, "name", None)
    page = render(assess(model, X, y), "the target" if name in (None, "") else str(name))
    if path is not None:
        page.save(path)
    return page
