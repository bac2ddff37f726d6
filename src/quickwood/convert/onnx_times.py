"""Dates and durations inside an ONNX graph: from int64 counts to the columns that `Schema` makes of them."""

import functools

import numpy as np

from quickwood.convert.onnx_graph import Graph
from quickwood.data.calendar import DAY, PYTHON_SECONDS, THURSDAY, offsets_at, zone_named
from quickwood.data.schema import Schema
from quickwood.data.times import NOT_A_TIME

_CYCLE = 146097  # days in 400 years, after which the calendar repeats itself
# No zone changes before the first of these days, and from 2100 each follows a yearly rule, and so the cycle too.
_FIRST_DAY, _FIRST_RULED_DAY = np.array(["1800", "2100"], "M8[D]").astype(np.int64).tolist()
_STEP = 2.0**-53 * (1 + 2.0**-52)  # adding this share of a float64's size moves it to its neighbour


def time_columns(graph: Graph, schema: Schema, feature: int, counts: str) -> list[str]:
    """The time itself, and then any `PARTS` of its calendar."""
    is_gap = graph.add("Equal", counts, NOT_A_TIME)
    counts = graph.add("Where", is_gap, 0, counts)
    columns = [rounded(graph, counts, upwards=True)]
    if feature in schema.calendars:
        # The model reads the calendar from the float64 at or below the count.
        below = graph.cast(rounded(graph, counts, upwards=False), np.int64)
        seconds, _ = _divide(graph, below, 10**9 if feature in schema.in_nanoseconds else 10**6)
        parts = _calendar_parts(graph, _in_zone(graph, seconds, schema.calendars[feature]))
        columns += [graph.cast(part, np.float64) for part in parts]
    return [graph.add("Where", is_gap, np.nan, column) for column in columns]


def rounded(graph: Graph, integers: str, upwards: bool) -> str:
    """int64 to the float64 at or above it, as in `encode`, or to that at or below it."""
    # As in `exact_floats`, both parts convert exactly, and so the error of their sum is known.
    low = graph.add("Mod", integers, 2048)
    high, low = graph.cast(graph.add("Sub", integers, low), np.float64), graph.cast(low, np.float64)
    nearest = graph.add("Add", high, low)
    is_off = graph.add("Less" if upwards else "Greater", graph.add("Sub", nearest, high), low)
    step = graph.add("Mul", graph.add("Abs", nearest), _STEP if upwards else -_STEP)
    return graph.add("Where", is_off, graph.add("Add", nearest, step), nearest)


def _divide(graph: Graph, integers: str, divisor: int) -> tuple[str, str]:
    """Python's `divmod`. Div rounds towards 0."""
    remainders = graph.add("Mod", integers, divisor)
    towards_zero = graph.add("Div", integers, divisor)
    is_too_high = graph.add("Greater", graph.add("Mul", towards_zero, divisor), integers)
    return graph.add("Sub", towards_zero, graph.cast(is_too_high, np.int64)), remainders


def _calendar_parts(graph: Graph, seconds: str) -> list[str]:
    days, clock = _divide(graph, seconds, DAY)
    months, in_cycle = np.arange(400 * 12).astype("M8[M]"), graph.add("Mod", days, _CYCLE)
    month_starts, year_starts = (own.astype("M8[D]").astype(np.int64) for own in (months, months.astype("M8[Y]")))
    month = graph.place_among(month_starts, in_cycle)
    since = [graph.add("Sub", in_cycle, graph.add("Gather", own - 1, month)) for own in (month_starts, year_starts)]
    return [clock, graph.add("Mod", graph.add("Add", days, THURSDAY), 7), *since]


def _in_zone(graph: Graph, seconds: str, name: str) -> str:
    if (fixed := zone_named(name).utcoffset(None)) is not None:
        return graph.add("Add", seconds, int(fixed.total_seconds()))
    starts, offsets = _clock_changes(name)
    latest, ruled = PYTHON_SECONDS[1], _FIRST_RULED_DAY * DAY
    moments = graph.add("Where", graph.add("Less", seconds, latest), seconds, latest)
    in_cycle = graph.add("Add", graph.add("Mod", graph.add("Sub", moments, ruled), _CYCLE * DAY), ruled)
    moments = graph.add("Where", graph.add("Less", moments, ruled), moments, in_cycle)
    return graph.add("Add", seconds, graph.add("Gather", offsets, graph.place_among(starts, moments)))


@functools.cache
def _clock_changes(name: str) -> tuple[np.ndarray, np.ndarray]:
    """The seconds from which each offset holds, and those offsets. `zoneinfo` tells only by being asked."""
    zone, days = zone_named(name), np.arange(_FIRST_DAY, _FIRST_RULED_DAY + _CYCLE + 1) * DAY
    offsets = offsets_at(days, zone)
    changing = np.flatnonzero(np.diff(offsets))
    before, after = days[changing], days[changing + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        before, after = np.where(offsets_at(middle, zone) == offsets[changing], (middle, after), (before, middle))
    starts = np.append(days[0], after)
    return starts, offsets_at(starts, zone)
