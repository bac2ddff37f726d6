"""`plot_tree`: a tree as boxes, with scikit-learn's arguments."""

import dataclasses
import textwrap
from typing import Any

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.inspection.names import output_names
from quickwood.inspection.rules import one_tree, split_rules
from quickwood.predict.log_odds import shares_of
from quickwood.structure import Structure
from quickwood.support.docstrings import documented
from quickwood.support.extras import require
from quickwood.support.wording import printable, shortened

MOST_BOXES = 2048
_MOST_LEVELS, _MOST_VALUES, _LINE = 5, 6, 28
_CHARACTER, _LEADING = 0.62, 1.25  # a character's width and a line's height, in font sizes
_LARGEST_FONT = 12


@documented
def plot_tree(
    decision_tree: TreeModel,
    tree: int = 0,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rounded: bool = False,
    precision: int = 3,
    ax: Any = None,
    fontsize: float | None = None,
    fill_colors: Any = None,
) -> list[Any]:
    """Draw one tree, with its levels, dates and missing values. A row goes left where a box's rule holds.

    Parameters
    ----------
    decision_tree : estimator
        A fitted tree or forest, or a pipeline that ends in one.
    tree : int
        Which tree of a forest, from 0.
    max_depth : int or None
        The deepest level to draw. A picture holds at most 2,048 boxes.
    feature_names : list of str or None
        In place of the model's own.
    class_names : list of str or None
        In place of the model's own.
    label : "all", "root" or "none"
        Which boxes say what their numbers are.
    filled : bool
        Colour each box by its leading class, or by its value.
    impurity : bool
        Show each node's impurity.
    node_ids : bool
        Show each node's number.
    proportion : bool
        Show shares in place of counts.
    rounded : bool
        Round the boxes' corners.
    precision : int
        Decimals of the numbers. A threshold gets two more significant digits than that.
    ax : matplotlib Axes or None
        Where to draw. None is pyplot's current Axes.
    fontsize : float or None
        None fits the text to the Axes.
    fill_colors : list of colours or None
        With `filled`, one for each class, or one for a regressor.

    Returns
    -------
    list of matplotlib Annotations
        One for each box.

    Examples
    --------
    {tree}
    >>> from quickwood import plot_tree
    >>> len(plot_tree(model, filled=True))
    5
    """
    fitted, structure = one_tree(decision_tree, tree, max_depth=max_depth or None)
    schema, names = fitted.schema, output_names(fitted)
    if label not in ("all", "root", "none"):
        raise ValueError(f"label must be 'all', 'root' or 'none', got {label!r}.")
    if feature_names is not None:
        schema = dataclasses.replace(schema, names=tuple(_checked(feature_names, schema.n_features, "feature_names")))
    if class_names is not None and not isinstance(class_names, bool) and fitted.classes:
        names = _checked(class_names, len(names), "class_names")
    places = _layout(structure, np.inf if max_depth is None else max_depth)
    nodes = list(places)
    values = np.hstack([block[nodes] for _, block in structure.value_blocks()])
    has_shares = bool(fitted.classes) and not fitted.forest.holds_log_odds
    texts, has_classes = [], len(fitted.classes) == 1
    impurity = impurity and not fitted.forest.holds_log_odds
    for node, own in zip(nodes, values, strict=True):
        count, scale = structure.counts[node], structure.weights[node] if has_shares and not proportion else 1
        shown = ", ".join(
            str(round(value, precision)).removesuffix(".0") for value in (own[:_MOST_VALUES] * scale).tolist()
        )
        facts = dict[str, Any]()
        facts |= {fitted.forest.criterion: round(float(structure.impurities[node]), precision)} if impurity else {}
        facts |= {"samples": f"{count / structure.counts[0]:.1%}" if proportion else count}
        facts |= {"value": shown if len(own) == 1 else f"[{shown}{', …' * (len(own) > _MOST_VALUES)}]"}
        facts |= {"class": shortened(names[own.argmax()], _LINE)} if has_classes else {}
        is_labelled = label == "all" or (label == "root" and not node)
        lines = [f"node #{node}"] * node_ids
        if not structure.is_leaf[node]:
            rule = split_rules(structure, schema, node, _MOST_LEVELS, precision + 2)[0]
            lines += textwrap.wrap(printable(rule), _LINE, max_lines=5, placeholder=" …")
        lines += [f"{name} = {fact}" if is_labelled else str(fact) for name, fact in facts.items()]
        texts.append(
            lines + ["(split further)"] * bool(not structure.is_leaf[node] and structure.left[node] not in places)
        )
    ax = require("matplotlib.pyplot", "plot").gca() if ax is None else ax
    colours = (
        _colours(shares_of(values) if fitted.forest.holds_log_odds else values, has_classes, fill_colors)
        if filled
        else ["white"] * len(nodes)
    )
    return _draw(ax, structure, places, texts, colours, "round" if rounded else "square", fontsize)


def _checked(names: Any, size: int, argument: str) -> list[str]:
    if len(names) != size:
        raise ValueError(f"{argument} must have {size} names, but has {len(names)}.")
    return list(map(str, names))


def _layout(structure: Structure, max_depth: float) -> dict[int, float]:
    """Where each box lies from left to right, in depth-first order. The last boxes of the branches are 1 apart."""
    if (n_boxes := np.count_nonzero(structure.depths <= max_depth)) > MOST_BOXES:
        raise ValueError(f"The picture would have {n_boxes:,} boxes, and the limit is {MOST_BOXES:,}. Set max_depth.")
    places, waiting, n_ends = dict[int, float](), [0], 0
    while waiting:
        places[node := waiting.pop()] = n_ends
        if structure.is_leaf[node] or structure.depths[node] == max_depth:
            n_ends += 1
        else:
            waiting += [int(structure.left[node]) + 1, int(structure.left[node])]
    for node in reversed(places):
        if (left := structure.left[node]) in places:
            places[node] = (places[left] + places[left + 1]) / 2
    return places


def _colours(values: np.ndarray, has_classes: bool, given: Any) -> list[Any]:
    """White is an even vote, or the lowest value."""
    palette = np.array(require("matplotlib", "plot").colormaps["tab10"].colors)
    if given is not None:
        palette = require("matplotlib.colors", "plot").to_rgba_array(given)[:, :3]
        if len(palette) != (size := values.shape[1] if has_classes else 1):
            raise ValueError(f"fill_colors must have {size} colours, but has {len(palette)}.")
    if has_classes:
        ordered = np.sort(np.pad(values, ((0, 0), (1, 0))), axis=1)
        hues, strengths = palette[values.argmax(axis=1) % len(palette)], ordered[:, -1] - ordered[:, -2]
    else:
        hues, strengths = palette[1 % len(palette)], (values[:, 0] - values[:, 0].min()) / (np.ptp(values[:, 0]) or 1)
    return list(1 - 0.7 * strengths[:, None] * (1 - hues))


def _draw(
    ax: Any,
    structure: Structure,
    places: dict[int, float],
    texts: list[list[str]],
    colours: list[Any],
    style: str,
    fontsize: float | None,
) -> list[Any]:
    n_across, n_down = max(places.values()) + 1, structure.depths[list(places)].max() + 1
    ax.clear()
    ax.set(xlim=(-0.5, n_across - 0.5), ylim=(n_down - 0.5, -0.5))
    ax.set_axis_off()
    width, height = ax.get_window_extent().size * 72 / ax.figure.dpi
    widest, tallest = max(len(line) for lines in texts for line in lines), max(map(len, texts))
    fitting = min(
        width / n_across / (_CHARACTER * widest + 1), height / n_down / (_LEADING * tallest + 2), _LARGEST_FONT
    )
    boxes, points = [], {node: (place, structure.depths[node]) for node, place in places.items()}
    edges = [[points[structure.parents[node]], points[node]] for node in places if node]
    ax.add_collection(require("matplotlib.collections", "plot").LineCollection(edges, colors="0.4", linewidths=0.8))
    options = {"ha": "center", "va": "center", "size": fontsize or max(1, fitting), "parse_math": False}
    for point, lines, colour in zip(points.values(), texts, colours, strict=True):
        frame = {"boxstyle": style, "facecolor": colour, "edgecolor": "0.3", "linewidth": 0.6}
        boxes.append(ax.annotate("\n".join(lines), point, bbox=frame, **options))
    for edge, word in zip([edge for edge in edges if not edge[0][1]], ("yes", "no"), strict=False):
        ax.text(*np.mean(edge, axis=0), word, backgroundcolor="white", **options)
    return boxes
