"""The report's charts, as SVG images that are part of the page."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import dates, rcsetup, style, ticker
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve, roc_curve

from quickwood.data.sources import source_of
from quickwood.evaluation import Assessment, Predictions, curves
from quickwood.inspection import oob_curve, partial_dependence
from quickwood.support.plotting import drawable, evenly_spread, label

_STYLE = {
    "svg.fonttype": "none",  # the browser draws the text, so every script shows
    "svg.hashsalt": "quickwood",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "axes.prop_cycle": rcsetup.cycler(color=["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"]),
}
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 1}
_MOST_POINTS, _MOST_DOTS, _MOST_LEVELS, _GRID_POINTS = 400, 1500, 10, 20
_DEPENDENCE_ROWS = 1000


@dataclass
class Chart:
    title: str
    caption: str = ""
    source: str = ""  # a data URL


@contextlib.contextmanager
def drawing(charts: list[Chart], title: str, caption: str = "", width: float = 3.6) -> Iterator[Any]:
    """Gives axes, and adds what is drawn on them to `charts`. The user's Matplotlib settings play no part."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure, image = Figure((width, 3.2), layout="constrained"), io.BytesIO()
        yield figure.subplots()
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    charts.append(Chart(title, caption, f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}"))


def legend(ax: Any, lines: list[Any], of: list[Any]) -> None:
    """Below the axes, where it cannot be taken for data. The space keeps a name with a leading _ from being hidden."""
    names = [f" {label(name)}" for name in of]
    ax.figure.legend(lines, names, loc="outside lower center", ncols=max(1, 45 // (max(map(len, names)) + 7)))


def in_percent(*axes: Any) -> None:
    for axis in axes:
        axis.set_major_formatter(ticker.FuncFormatter(lambda share, _: f"{100 * share:z.4g}%"))


def class_charts(found: Predictions, classes: list[int]) -> list[Chart]:
    charts: list[Chart] = []
    pairs = [(found.truth == place, found.values[:, place]) for place in classes]
    for title, caption, axis_names, lines in (
        (
            "ROC curve",
            "The nearer to the top left corner, the better. The dashes are chance.",
            ("False alarms, of the other rows", "Found, of the class"),
            [roc_curve(*pair, sample_weight=found.weights)[:2] for pair in pairs],
        ),
        (
            "Precision and recall",
            "Finding more of a class means more of the finds are wrong.",
            ("Found, of the class (recall)", "Finds that are right (precision)"),
            [precision_recall_curve(*pair, sample_weight=found.weights)[1::-1] for pair in pairs],
        ),
        (
            "Calibration",
            "On the dashes, a probability means what it says.",
            ("Probability given", "How often it was true"),
            [curves.calibration(found, place) for place in classes],
        ),
    ):
        with drawing(charts, title, caption) as ax:
            marker, is_precision = "o" if title == "Calibration" else "", title.startswith("Precision")
            thinned = ([part[evenly_spread(len(part), _MOST_POINTS)] for part in line] for line in lines)
            drawn = [ax.plot(*line, marker=marker, markersize=4)[0] for line in thinned]
            if not is_precision or len(classes) == 1:
                ax.plot([0, 1], [found.mean(pairs[0][0])] * 2 if is_precision else [0, 1], **GUIDE)
            ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02), xlabel=axis_names[0], ylabel=axis_names[1])
            in_percent(ax.xaxis, ax.yaxis)
            legend(ax, drawn, [found.classes[place] for place in classes])
    return charts


def error_charts(found: Predictions) -> list[Chart]:
    charts: list[Chart] = []
    residuals = found.truth - found.values
    shown = np.random.default_rng(0).permutation(len(residuals))[:_MOST_DOTS]
    sample = f" A sample of {_MOST_DOTS:,} rows is shown." * (len(shown) < len(residuals))
    for title, caption, heights, name, slope in (
        ("Truth against prediction", "A perfect model would lie on the dashes.", found.truth, "True", 1),
        ("Residuals", "Above the dashes, the prediction was too low.", residuals, "True minus predicted", 0),
    ):
        with drawing(charts, title, caption + sample) as ax:
            ax.plot(found.values[shown], heights[shown], ".", markersize=4, alpha=0.4, markeredgewidth=0)
            ends = np.array([found.values[shown].min(), found.values[shown].max()])
            ax.plot(ends, slope * ends, **GUIDE)
            ax.set(xlabel="Predicted", ylabel=name)
            ax.locator_params(axis="x", nbins=4)
    with drawing(charts, "Size of the residuals", "The largest 1% are left out.") as ax:
        reach = np.quantile(np.abs(residuals), 0.99) or 1.0
        ax.hist(residuals, np.linspace(-reach, reach, 42), weights=found.weights)
        ax.set(xlabel="True minus predicted", ylabel="Rows")
        ax.locator_params(axis="x", nbins=5)
    return charts


def tree_curve(judged: Assessment) -> Chart:
    charts: list[Chart] = []
    curve = oob_curve(judged.judge, judged.X, judged.y)  # type: ignore[arg-type]
    with drawing(
        charts, "Out-of-bag error by number of trees", "Once it is flat, more trees will not help.", 5.4
    ) as ax:
        shown = evenly_spread(len(curve.errors), _MOST_POINTS)
        ax.plot(curve.n_trees[shown], curve.errors[shown], marker="o", markevery=[-1], markersize=4)
        ax.set(xlabel="Trees", ylabel="Wrong" if judged.predictions.classes else "Mean squared error", ylim=(0, None))
        if judged.predictions.classes:
            in_percent(ax.yaxis)
    return charts[0]


def dependences(judged: Assessment, features: list[int], classes: list[int]) -> list[Chart]:
    names, outputs = judged.predictions.classes, [place for place in classes if place < judged.fitted.forest.width]
    return partial_dependences(
        judged, features, outputs or [0], "Mean probability" if names else "Mean prediction", names
    )


def partial_dependences(judged: Any, features: list[int], outputs: list[int], title: str, names: Any) -> list[Chart]:
    """Averaged over a sample of the rows. The charts share a scale, so that they compare. Outputs may have `names`."""
    charts: list[Chart] = []
    model, schema = judged.model, judged.fitted.schema
    rows = np.sort(np.random.default_rng(0).permutation(judged.matrix.shape[0])[:_DEPENDENCE_ROWS])
    X = source_of(judged.X).rows(rows.tolist())
    results = [
        partial_dependence(
            model, X, schema.name_of(at), grid_resolution=_MOST_LEVELS if at in schema.levels else _GRID_POINTS
        )
        for at in features
        if np.isfinite(judged.matrix.column_block(at, at + 1).values[rows]).any() and schema.levels.get(at) != []
    ]
    extremes = [end(result.average[outputs]) for result in results for end in (np.min, np.max)]
    for result in results:
        with drawing(charts, result.feature_names[0], width=5.4) as ax:
            draw = _draw_levels if result.is_categorical[0] else _draw_curves
            lines, axis = draw(ax, result.grid_values[0], result.average[outputs].T)
            axis.set_data_interval(min(extremes), max(extremes))
            axis.set_label_text(title)
            if result.is_classifier:
                in_percent(axis)
            if names:
                legend(ax, lines, [names[place] for place in outputs])
    return charts


def _draw_levels(ax: Any, levels: np.ndarray, averages: np.ndarray) -> tuple[list[Any], Any]:
    """The lines, and the axis of the predictions."""
    ax.set_yticks(range(len(levels)), [label(str(level)) for level in levels])
    ax.set_ylim(len(levels) - 0.5, -0.5)
    ax.grid(axis="y", color="0.9")
    ax.locator_params(axis="x", nbins=5)
    return ax.plot(averages, range(len(levels)), "o"), ax.xaxis


def _draw_curves(ax: Any, grid: np.ndarray, averages: np.ndarray) -> tuple[list[Any], Any]:
    if grid.dtype.kind == "m":
        grid = grid / np.timedelta64(1, "h")
        ax.set_xlabel("Hours")
    lines = ax.plot(grid := drawable(grid), averages, marker=".")
    if grid.dtype.kind == "M":
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ax.xaxis.get_major_locator()))
    return lines, ax.yaxis
