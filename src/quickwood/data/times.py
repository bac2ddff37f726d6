"""Dates and durations that come one at a time, as Python objects or as ISO 8601 text."""

import datetime
import re
from typing import Any

import numpy as np

from quickwood.data.calendar import EPOCH
from quickwood.data.columns import DATE, DESCRIPTIONS, DURATION, INSTANT, Column

# Stricter than `fromisoformat`, which would take the count of milliseconds 1701011200123 for a day in 1701.
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:[.,]\d{1,6}(\d*))?)?)?(?:Z|[+-][\d:]+)?)?", re.ASCII)
# A time of day, or a duration as Python and pandas print it. Its groups are those of _PERIOD.
_CLOCK = re.compile(r"()(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d)(?:[.,](\d+))?)?", re.ASCII)
# Without months and years, which have no one length.
_PERIOD = re.compile(
    r"(-?)P(?=.)(?:(-?\d+)D)?(?:T(?=.)(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?\d+)(?:[.,](\d+))?S)?)?", re.ASCII
)
_EXAMPLES = {DATE: "'2024-03-31T14:30:00'", INSTANT: "'2024-03-31T14:30:00Z'", DURATION: "'P1DT2H30M' or '14:30:00'"}
_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)
NOT_A_TIME = -(2**63)  # NumPy's NaT, as a count


def nanoseconds_of(cell: Any, kind: str) -> int | None:
    """A duration's length, or a date's time since 1970. None for a gap, and ValueError for another kind."""
    finer = 0
    if isinstance(cell, str):
        if not (cell := cell.strip()):
            return None
        if kind == DURATION:
            return _duration_in(cell)
        if not (match := _DATE.fullmatch(cell)):
            raise ValueError(cell)
        cell, finer = datetime.datetime.fromisoformat(cell), int(match[1][:3].ljust(3, "0")) if match[1] else 0
    elif cell is None or cell != cell:
        return None
    elif type(cell) is datetime.date:
        cell = datetime.datetime(cell.year, cell.month, cell.day)
    if isinstance(cell, datetime.datetime) and kind == (DATE if cell.tzinfo is None else INSTANT):
        cell -= _NAIVE_EPOCH if kind == DATE else EPOCH
    elif not (isinstance(cell, datetime.timedelta) and kind == DURATION):
        raise ValueError(cell)
    finer += getattr(cell, "nanoseconds", 0)  # pandas' own
    return (cell.days * 86400 + cell.seconds) * 10**9 + cell.microseconds * 1000 + finer


def _duration_in(text: str) -> int:
    if not (match := _PERIOD.fullmatch(text) or _CLOCK.fullmatch(text)):
        raise ValueError(text)
    sign, days, hours, minutes, seconds, fraction = (part or "0" for part in match.groups())
    total = ((int(days) * 24 + int(hours)) * 60 + int(minutes)) * 60 * 10**9 + int(seconds + fraction[:9].ljust(9, "0"))
    if abs(total) >= 2**63 * 1000:
        raise ValueError(text)
    return -total if sign == "-" else total


def spelled_times(column: Column, kind: str, name: Any) -> Column:
    """A column of text as the dates or durations that it spells."""
    counts = []
    for text in column.distinct or ():
        try:
            counts.append(nanoseconds_of(text, kind))
        except ValueError:
            raise ValueError(
                f"Column {name!r} held {DESCRIPTIONS[kind]} at fit time, but now holds {text!r}. "
                f"Write it in ISO 8601, like {_EXAMPLES[kind]}."
            ) from None
    present = list(filter(None, counts))
    is_fine = any(count % 1000 for count in present) and max(map(abs, present)) < 2**63
    step, unit = (1, "ns") if is_fine else (1000, "us")
    times = np.array([NOT_A_TIME if count is None else count // step for count in (*counts, None)], np.int64)
    return Column(kind, times.view(f"{'m' if kind == DURATION else 'M'}8[{unit}]")[column.values])
