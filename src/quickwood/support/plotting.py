"""What all plots share. Figures are made without pyplot, so they leave no global state and open no window."""

import functools
import io
from typing import Any

import numpy as np

from quickwood.support.extras import require
from quickwood.support.wording import shortened

_LONGEST_LABEL = 40
_YEAR_SECONDS = 365.2425 * 86_400


def axes_or_new(ax: Any, width: float = 6.4, height: float = 4.2) -> Any:
    """The given Axes, or those of a new Figure of this size in inches."""
    if ax is None:
        ax = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained").subplots()
        ax.spines[["top", "right"]].set_visible(False)
        # A notebook learns to show Matplotlib's figures only once pyplot has drawn one.
        ax.figure._repr_png_ = functools.partial(_as_png, ax.figure)
    return ax


def _as_png(figure: Any) -> bytes:
    figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue()


def label(text: Any) -> str:
    """A user's text for a plot: short, on one line, and never read as mathematics."""
    return shortened(text, _LONGEST_LABEL).replace("$", r"\$")


def drawable(values: np.ndarray) -> np.ndarray:
    """Dates become years with fractions if an axis around them could leave Matplotlib's years, 1 to 9999."""
    if values.dtype.kind != "M":
        return values
    years = 1970 + values.astype("M8[s]").astype(np.int64) / _YEAR_SECONDS
    margin = 0.6 * np.ptp(years) + 3  # half a cell of a heat map, or the years around a lone date
    return values if margin + 1 < years.min() and years.max() < 9999 - margin else years


def evenly_spread(size: int, most: int) -> np.ndarray:
    """At most this many places among `size`, from the first to the last."""
    return np.linspace(0, size - 1, min(size, most)).astype(int)


def add_legend(ax: Any, handles: list[Any], names: list[Any]) -> None:
    """A legend beside the Axes. The space keeps Matplotlib from hiding a name that starts with an underscore."""
    labels = [f" {label(name)}" for name in names]
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
