"""The parts of a date that trees can split by, beside the instant itself."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np

# Seconds since midnight; Monday is 0; and the days count from 1.
PARTS = TIME_OF_DAY, WEEKDAY, DAY_OF_MONTH, DAY_OF_YEAR = "time of day", "weekday", "day of month", "day of year"
UTC = "UTC"
_DAY = 86400
_THURSDAY = 3  # the first of January 1970
_PYTHON_DAYS = (-719000, 2932000)  # about the years 1 to 9999
_OFFSET = re.compile(r"[+-]\d\d:?\d\d$")


def zone_name(zone: Any) -> str:
    """A time zone of any library as a key of the tz database, or as a fixed offset such as "+0100"."""
    if isinstance(zone, datetime.tzinfo) and zone.utcoffset(None) is not None:
        return f"{datetime.time(tzinfo=zone):%z}"[:5].replace("+0000", UTC)
    name = re.sub(r"^tzfile\(.(.*zoneinfo/)?(.*).\)$", r"\2", str(zone))  # as dateutil prints them
    try:
        return name if isinstance(found := zone_named(name), zoneinfo.ZoneInfo) else zone_name(found)
    except (KeyError, ValueError):
        raise ValueError(f"The time zone {name!r} is unknown. Convert to one such as 'Europe/Paris'.") from None


def zone_named(name: str) -> Any:
    if name == UTC:
        return datetime.UTC
    return datetime.datetime.strptime(name, "%z").tzinfo if _OFFSET.match(name) else zoneinfo.ZoneInfo(name)


def calendar_parts(times: np.ndarray, per_second: float, zone: str) -> np.ndarray:
    """`PARTS` as (rows, parts), from floats that count the time since 1970 in UTC."""
    missing = np.isnan(times)
    seconds = np.nan_to_num(times, nan=np.fmax.reduce(times, initial=0)).astype(np.float64) // per_second
    days, clock = np.divmod(_in_zone(seconds.astype(np.int64), zone), _DAY)
    distinct, places = _distinct(days)
    dates, parts = distinct.astype("M8[D]"), np.empty((len(times), len(PARTS)), np.float32, order="F")
    since = [(dates - dates.astype(f"M8[{unit}]")).astype(np.float32) + 1 for unit in "MY"]
    parts[:, 0] = clock
    for column, table in enumerate([(distinct + _THURSDAY) % 7, *since], 1):
        parts[:, column] = table[places]
    parts[missing] = np.nan
    return parts


def _distinct(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At least the days that occur, and each row's place among them."""
    first, last = days.min(), days.max()
    if last - first < len(days):
        return np.arange(first, last + 1), days - first
    return np.unique(days, return_inverse=True)


def _in_zone(seconds: np.ndarray, name: str) -> np.ndarray:
    """The zone is asked twice for each day, and for each row only on the days when the clocks change."""
    if (fixed := (zone := zone_named(name)).utcoffset(None)) is not None:
        return seconds + int(fixed.total_seconds())

    def offsets(moments: np.ndarray) -> np.ndarray:
        clipped = np.clip(moments, *np.multiply(_PYTHON_DAYS, _DAY)).tolist()
        epoch = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
        found = [(epoch + datetime.timedelta(seconds=own)).astimezone(zone).utcoffset() for own in clipped]
        return np.array(found, "m8[s]").astype(np.int64)

    distinct, places = _distinct(seconds // _DAY)
    starts = offsets(distinct * _DAY)
    shifts, changing = starts[places], (starts != offsets((distinct + 1) * _DAY))[places]
    moments, which = np.unique(seconds[changing], return_inverse=True)
    shifts[changing] = offsets(moments)[which]
    return seconds + shifts
