"""What all plots share. Figures are made without pyplot, so they leave no global state and open no window."""

from typing import Any

from quickwood.extras import require

_LONGEST_LABEL = 40


def axes_or_new(ax: Any, width: float = 6.4, height: float = 4.2) -> Any:
    """The given Axes, or those of a new Figure of this size in inches."""
    if ax is None:
        ax = require("matplotlib.figure", "plot").Figure((width, height), layout="constrained").subplots()
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def printable(text: Any) -> str:
    """Text with line breaks and terminal controls spelled out."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in str(text))


def label(text: Any) -> str:
    """A user's text for a plot: short, on one line, and never read as mathematics."""
    plain = printable(text)
    return (plain if len(plain) <= _LONGEST_LABEL else plain[: _LONGEST_LABEL - 1] + "…").replace("$", r"\$")


def add_legend(ax: Any, handles: list[Any], names: list[Any]) -> None:
    """A legend beside the Axes. The space keeps Matplotlib from hiding a name that starts with an underscore."""
    labels = [f" {label(name)}" for name in names]
    ax.legend(handles, labels, loc="upper left", bbox_to_anchor=(1, 1))
