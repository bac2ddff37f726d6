"""A tree as rules that a person can read."""

from numbers import Integral
from typing import Any

import numpy as np

from quickwood.data.calendar import PARTS, TIME_OF_DAY, WEEKDAY
from quickwood.data.columns import INSTANT
from quickwood.data.schema import Schema
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.fitted.model import Fitted
from quickwood.inspection.names import output_names, time_dtype
from quickwood.structure import COMBINATION, LEVELS, Structure
from quickwood.support.docstrings import documented
from quickwood.support.wording import printable

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_DEEPEST_INDENT = 30  # below it a line gives its depth, so that the text grows only as the tree does


@documented
def export_text(
    model: TreeModel,
    tree: int = 0,
    *,
    max_depth: int | None = 10,
    max_levels: int | None = 10,
    digits: int | None = None,
) -> str:
    """One tree of the model as nested rules, with the names of its columns, levels and classes.

    Parameters
    ----------
    tree : int
        Which tree, from 0.
    max_depth : int or None
        The deepest nesting. None means no limit.
    max_levels : int or None
        The most levels that a rule lists. None means no limit.
    digits : int or None
        The significant digits of a threshold. None is exact. A rounded one can mislead about a value right beside it.

    Returns
    -------
    str
        A line for each branch. A leaf adds its prediction and its number of distinct in-bag rows.

    Examples
    --------
    {diabetes}
    >>> from quickwood import DecisionTreeRegressor
    >>> from quickwood.inspection import export_text
    >>> print(export_text(DecisionTreeRegressor(max_depth=1).fit(X, y), digits=2), end="")
    x8 <= -0.0038: 109.986 (218 rows)
    x8 > -0.0038 or missing: 193.152 (224 rows)
    """
    (fitted, structure), lines = one_tree(model, tree, max_depth=max_depth, max_levels=max_levels, digits=digits), []
    outcomes = _outcomes(structure, output_names(fitted), np.inf if max_depth is None else max_depth)
    waiting = [(0, 0, "always")]
    while waiting:
        node, depth, rule = waiting.pop()
        goes_on = not structure.is_leaf[node] and depth != max_depth
        if goes_on:
            left, right = split_rules(structure, fitted.schema, node, max_levels, digits)
            waiting += [(structure.left[node] + 1, depth + 1, right), (structure.left[node], depth + 1, left)]
        if depth or not goes_on:
            indent = "|   " * min(depth - 1, _DEEPEST_INDENT) + f"[{depth}] " * (depth - 1 > _DEEPEST_INDENT)
            lines.append(indent + printable(rule if goes_on else f"{rule}: {outcomes[node]}"))
    return "\n".join(lines) + "\n"


def one_tree(model: TreeModel, tree: int, **limits: int | None) -> tuple[Fitted, Structure]:
    forest = (fitted := fitted_of(forest_and_rows(model)[0])).forest
    if not (isinstance(tree, Integral) and 0 <= tree < forest.n_trees):
        raise ValueError(f"tree must be a number from 0 to {forest.n_trees - 1}, got {tree!r}.")
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
            raise ValueError(f"{name} must be None or a whole number of at least 1, got {limit!r}.")
    return fitted, Structure(forest.trees(tree, tree + 1))


def _outcomes(structure: Structure, names: list[str], max_depth: float) -> dict[int, str]:
    """What each node at which the text stops predicts."""
    ends = np.flatnonzero((structure.depths == max_depth) | (structure.is_leaf & (structure.depths < max_depth)))
    outcomes, (leaders, values) = {}, _leaders(structure, ends)
    spell = "{:+.3g} log-odds" if structure.forest.holds_log_odds else "{:.0%}"
    for node, own_leaders, own_values in zip(ends.tolist(), leaders.T.tolist(), values.T.tolist(), strict=True):
        summary = ", ".join(
            f"{names[leader]} {spell.format(value)}" if structure.forest.n_classes else f"{value:.6g}"
            for leader, value in zip(own_leaders, own_values, strict=True)
        )
        rows = f"{structure.counts[node]} row{'s' * int(structure.counts[node] != 1)}"
        outcomes[node] = f"{summary} ({rows}{'' if structure.is_leaf[node] else ', split further'})"
    return outcomes


def _leaders(structure: Structure, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As (outputs, nodes), the first column that holds the output's largest value, and that value."""
    sizes = structure.forest.output_sizes
    output_of, shape = np.repeat(np.arange(len(sizes)), sizes), (len(sizes), len(nodes))
    leaders, largest = np.zeros(shape, np.int64), np.full(shape, -np.inf)
    for first, block in structure.value_blocks():
        for column, values in enumerate(block[nodes].T, first):
            leads = values > largest[output_of[column]]
            leaders[output_of[column], leads], largest[output_of[column], leads] = column, values[leads]
    return leaders, largest


def split_rules(
    structure: Structure, schema: Schema, node: int, max_levels: int | None, digits: int | None
) -> list[str]:
    """What sends a row left, and what sends it right."""
    feature, threshold = int(structure.features[node]), float(structure.thresholds[node])
    subject = schema.column_names[feature]
    if structure.kinds[node] == COMBINATION:
        terms = [
            f"{_number(factor, digits)} * {schema.column_names[at]}"
            for at, factor in zip(*structure.terms(node), strict=True)
        ]
        subject = " + ".join(terms).replace(" + -", " - ")
    if structure.kinds[node] == LEVELS:
        rules = _level_rules(subject, schema.levels_by_code(feature), structure.levels_left(node), max_levels)
    elif threshold == np.inf:
        rules = [f"{subject} is not missing", None]
    elif feature >= schema.n_features and structure.kinds[node] != COMBINATION:
        rules = list(_calendar_rules(schema, feature, int(threshold)))
    elif feature in schema.ordered and structure.kinds[node] != COMBINATION:
        rules = [f"{subject} {sign} {schema.levels[feature][int(threshold)]!r}" for sign in ("<=", ">")]
    else:
        dtype = None if structure.kinds[node] == COMBINATION else time_dtype(schema, feature)
        limit = _limit(threshold, int(structure.threshold_remainders[node]), dtype, digits)
        limit += " UTC" * bool(dtype and schema.kinds[feature] == INSTANT)
        rules = [f"{subject} <= {limit}", f"{subject} > {limit}"]
    side = 1 - int(structure.missing_left[node])
    rules[side] = f"{rules[side]} or missing" if rules[side] else f"{subject} is missing"
    return [rule or "never" for rule in rules]


def _calendar_rules(schema: Schema, column: int, last: int) -> list[str]:
    """`last` is the highest value that goes left."""
    name, part = schema.display_names[schema.owners[column]], PARTS[(column - schema.n_features) % len(PARTS)]
    if part == WEEKDAY:
        sides = _WEEKDAYS[: last + 1], _WEEKDAYS[last + 1 :]
        return [f"{name} is " + (" or ".join(days) if len(days) < 3 else f"{days[0]} to {days[-1]}") for days in sides]
    limit = (
        f"{last // 3600:02}:{last // 60 % 60:02}:{last % 60:02}".removesuffix(":00") if part == TIME_OF_DAY else last
    )
    return [f"{schema.column_names[column]} {sign} {limit}" for sign in ("<=", ">")]


def _limit(threshold: float, remainder: int, dtype: str | None, digits: int | None) -> str:
    if dtype:
        time = np.array(int(np.floor(threshold)) + remainder).astype(dtype)
        return (
            str(np.datetime_as_string(time, "auto")) if time.dtype.kind == "M" else f"{time / np.timedelta64(1, 's')} s"
        )
    is_whole = threshold.is_integer() and abs(threshold) <= 2**64
    return str(int(threshold) + remainder) if is_whole and not digits else _number(threshold, digits)


def _number(value: float, digits: int | None) -> str:
    return f"{value:.{digits}g}" if digits else repr(float(value))


def _level_rules(subject: str, levels: list[Any], goes_left: np.ndarray, max_levels: int | None) -> list[Any]:
    """The levels are listed for the side that unseen levels do not take, so both rules hold for any level."""
    listed = np.flatnonzero(goes_left[:-1] != goes_left[-1])
    shown = [repr(levels[code]) for code in listed[:max_levels]]
    members = "{" + ", ".join(shown) + f" and {len(listed) - len(shown)} more" * (len(listed) > len(shown)) + "}"
    rules = [f"{subject} in {members}", f"{subject} not in {members}"] if shown else [None, f"{subject} is not missing"]
    return rules[::-1] if goes_left[-1] else rules
