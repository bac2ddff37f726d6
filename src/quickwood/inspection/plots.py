"""Draws the results. Each function takes a result and the Axes to draw on, or None, and returns the Figure."""

from typing import Any

import numpy as np

from quickwood.inspection.names import output_number
from quickwood.inspection.results import as_text, largest_first
from quickwood.support.extras import require
from quickwood.support.plotting import add_legend, axes_or_new, drawable, evenly_spread, label

_MOST_SERIES = 10  # lines in one plot: as many as Matplotlib has colours
_MOST_DOTS, _MOST_CURVES, _MOST_TICKS = 2000, 100, 12


def importances(result: Any, ax: Any, max_features: int) -> Any:
    shown = largest_first(result.importances_mean)[:max_features]
    ax = axes_or_new(ax, 6.4, 1.1 + 0.28 * len(shown))
    ax.barh(range(len(shown)), result.importances_mean[shown], xerr=2 * result.standard_errors[shown], ecolor="0.2")
    ax.axvline(0, color="0.2", linewidth=0.8)
    ax.set_yticks(range(len(shown)), [label(result.feature_names[at]) for at in shown])
    ax.set(ylim=(len(shown) - 0.4, -0.6), xlabel=result.measure)
    return ax.figure


def curve(result: Any, ax: Any) -> Any:
    ax = axes_or_new(ax)
    lines = ax.plot(result.n_trees, result.errors, color="black", linewidth=2, zorder=3, marker=".", markevery=[-1])
    if result.class_names and result.class_errors is not None:
        shown = np.sort(largest_first(result.class_errors[-1])[:_MOST_SERIES])
        lines += ax.plot(result.n_trees, result.class_errors[:, shown], linewidth=1)
        add_legend(ax, lines, ["all rows", *(result.class_names[at] for at in shown)])
    ax.set(xlabel="trees", ylabel=result.measure, ylim=(0, None))
    ax.locator_params(axis="x", integer=True)
    return ax.figure


def margins(result: Any, ax: Any) -> Any:
    ax = axes_or_new(ax, height=2.2 if result.margins is None else 4.2)
    if result.margins is None:
        ax.barh(["forest", "bound", "one tree"], [result.error, result.bound, result.tree_error])
        ax.set(xlabel="out-of-bag mean squared error", title=f"correlation {result.correlation:.3g}")
        return ax.figure
    ax.hist(result.margins[~np.isnan(result.margins)], np.linspace(-1, 1, 41))
    ax.axvline(0, color="0.6", linewidth=0.8)
    ax.axvline(result.strength, color="black", linestyle="--")
    title = f"strength {result.strength:.3g} (dashed), correlation {result.correlation:.3g}, bound {result.bound:.3g}"
    ax.set(xlabel="out-of-bag margin (below 0: misclassified)", ylabel="rows", title=title)
    return ax.figure


def shap_summary(result: Any, ax: Any, output: Any, max_features: int) -> Any:
    from scipy.stats import rankdata  # slow to import, and needed only here

    number = -1 if output is None else output_number(result.output_names, output)
    values = result._by_output[:, :, number]
    features = largest_first(np.abs(values).mean(axis=0))[:max_features]
    rows = evenly_spread(len(values), _MOST_DOTS)
    ax = axes_or_new(ax, 7.2, max(2.6, 1.2 + 0.36 * len(features)))
    colours = require("matplotlib", "plot").colormaps["plasma"].with_extremes(bad="0.6")
    for place, feature in enumerate(features):
        cells = result._matrix.column_block(feature, feature + 1).values[rows, 0]
        ranks = (rankdata(cells, nan_policy="omit") - 0.5) / max(1, np.count_nonzero(cells == cells))
        shades = np.full(len(rows), np.nan) if result._schema.n_levels[feature] else ranks
        heights = place + _swarm(values[rows, feature])
        dots = ax.scatter(
            values[rows, feature], heights, 9, shades, cmap=colours, vmin=0, vmax=1, linewidths=0, plotnonfinite=True
        )
    ax.axvline(0, color="0.6", linewidth=0.8, zorder=0)
    ax.set_yticks(range(len(features)), [label(result.feature_names[feature]) for feature in features])
    ax.set_ylim(len(features) - 0.4, -0.6)
    ax.set_xlabel("SHAP value" + f" for {label(result.output_names[number])}" * (result.values.ndim == 3))
    bar = ax.figure.colorbar(dots, ax=ax, aspect=30, label="value (grey: level or missing)")
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax.figure


def _swarm(values: np.ndarray) -> np.ndarray:
    """Offsets that spread dots most where they are densest."""
    bins = np.digitize(values, np.linspace(values.min(), values.max(), 40))
    crowding = np.bincount(bins)[bins]
    return np.random.default_rng(0).uniform(-0.38, 0.38, len(values)) * np.sqrt(crowding / crowding.max())


def dependence(result: Any, ax: Any, output: Any) -> Any:
    ax, names = axes_or_new(ax), result.output_names
    shows_one = (
        len(result.grid_values) == 2 or result.individual is not None or (result.is_classifier and len(names) == 2)
    )
    if output is not None or shows_one:
        outputs = [len(names) - 1 if output is None else output_number(names, output)]
    else:
        outputs = sorted(largest_first(np.ptp(result.average, axis=1))[:_MOST_SERIES])
    of_one = f" of {label(names[outputs[0]])}" if len(outputs) == 1 and len(names) > 1 else ""
    measure = f"mean {'probability' if result.is_classifier else 'prediction'}{of_one}"
    if len(result.grid_values) == 2:
        _heat_map(result, ax, outputs[0], measure)
    else:
        _curves(result, ax, outputs, measure)
    return ax.figure


def _positions(result: Any, axis: Any, which: int) -> tuple[np.ndarray, np.ndarray]:
    """Name an axis. Returns where the grid's values lie on it, ascending, and which values those are."""
    grid = result.grid_values[which]
    axis.set_label_text(label(result.feature_names[which]))
    if result.is_categorical[which] or grid.dtype.kind not in "iufM" or not np.isfinite(grid).all():
        axis.set_ticks(np.arange(len(grid)), [label(as_text(value)) for value in grid])
        axis.set_tick_params(labelsize="x-small" if len(grid) > _MOST_TICKS else None)
        if axis.axis_name == "x" and sum(len(as_text(value)) + 2 for value in grid) > 50:
            axis.set_tick_params(labelrotation=90)
        return np.arange(len(grid)), np.arange(len(grid))
    if (grid := drawable(grid)).dtype.kind != "M":
        axis.get_major_locator().set_params(nbins=6, integer=bool((grid % 1 == 0).all()))
    elif axis.axis_name == "x":
        axis.set_tick_params(labelrotation=45)
    return np.unique(grid, return_index=True)


def _curves(result: Any, ax: Any, outputs: list[int], measure: str) -> None:
    positions, order = _positions(result, ax.xaxis, 0)
    if result.individual is not None:
        curves = result.individual[outputs[0]]
        rows = evenly_spread(len(curves), _MOST_CURVES)
        ax.plot(positions, curves[rows][:, order].T, color="0.5", alpha=0.25, linewidth=0.6)
    style = "o" if result.is_categorical[0] else "-" if len(order) > _MOST_TICKS else "o-"
    lines = ax.plot(positions, result.average[outputs][:, order].T, style, linewidth=2)
    ax.set_ylabel(measure)
    if len(outputs) > 1:
        add_legend(ax, lines, [result.output_names[at] for at in outputs])


def _heat_map(result: Any, ax: Any, output: int, measure: str) -> None:
    (across, columns), (up, rows) = _positions(result, ax.xaxis, 0), _positions(result, ax.yaxis, 1)
    cells = ax.pcolormesh(across, up, result.average[output][np.ix_(columns, rows)].T, shading="nearest")
    ax.figure.colorbar(cells, ax=ax, label=measure)
