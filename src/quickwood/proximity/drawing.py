"""Draws an embedding as a map of the rows."""

from typing import Any

import numpy as np

from quickwood.data.columns import NUMBER, Column, from_array
from quickwood.data.targets import as_table
from quickwood.support.extras import require
from quickwood.support.plotting import add_legend, axes_or_new

_COLOURS = np.array([f"C{number}" for number in (0, 1, 2, 3, 4, 5, 6, 8, 9, 7)])  # grey is last, for the rest
_MOST_VECTOR_POINTS = 5000


def draw_map(coordinates: np.ndarray, explained: np.ndarray, y: Any, ax: Any) -> Any:
    n_rows = len(coordinates)
    across, up = np.pad(coordinates, ((0, 0), (0, 1))).T[:2]
    column = None if y is None else from_array(as_table(y, n_rows, warn_of_column=False)[:, 0], "y", True)
    ax = axes_or_new(ax, 6.4, 4.8)
    size = float(np.clip(20_000 / n_rows, 2, 24))
    style = {"s": size, "alpha": 0.7, "linewidths": 0, "rasterized": n_rows > _MOST_VECTOR_POINTS}
    if column is None:
        ax.scatter(across, up, **style)
    elif column.kind == NUMBER and len(np.unique(column.values)) > len(_COLOURS):
        shades = require("matplotlib", "plot").colormaps["viridis"].with_extremes(bad="0.7")
        values = np.where(column.is_missing(), np.nan, column.values)
        ax.figure.colorbar(ax.scatter(across, up, c=values, cmap=shades, plotnonfinite=True, **style), ax=ax)
    else:
        groups, names = _groups(column.as_category())
        colours = require("matplotlib.colors", "plot").to_rgba_array(_COLOURS.tolist())
        ax.scatter(across, up, c=colours[groups], **style)
        handles = [ax.scatter([], [], color=colours[group], linewidths=0) for group in names]
        add_legend(ax, handles, list(names.values()))
    for axis, (number, share) in zip((ax.xaxis, ax.yaxis), enumerate(explained, 1), strict=False):
        axis.set_label_text(f"Axis {number} ({share:.1%} of the scatter)")
    ax.set_aspect("equal", "datalim")
    return ax.figure


def _groups(column: Column) -> tuple[np.ndarray, dict[int, Any]]:
    """Each row's colour, and each colour's name. The rarest labels and missing ones share the last."""
    labels, rest = column.distinct or [], len(_COLOURS) - 1
    counts = np.bincount(column.values + 1, minlength=len(labels) + 1)[1:]
    has_missing = bool(column.is_missing().any())
    n_named = len(labels) if len(labels) + has_missing <= len(_COLOURS) else rest
    frequent = np.argsort(-counts, kind="stable")[:n_named]
    named = sorted(frequent, key=lambda at: (isinstance(labels[at], str), labels[at]))
    group_of = np.full(len(labels) + 1, rest)
    group_of[named] = range(n_named)
    names = {group: labels[at] for group, at in enumerate(named)}
    if has_missing or n_named < len(labels):
        names[rest] = "(other)" if n_named < len(labels) else "(missing)"
    return group_of[column.values], names
