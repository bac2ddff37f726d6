"""The parts of a date that trees can split by, beside the instant itself."""

import datetime
import re
import zoneinfo
from typing import Any

import numpy as np

# Seconds since midnight; Monday is 0; and the days count from 1.
PARTS = TIME_OF_DAY, WEEKDAY, DAY_OF_MONTH, DAY_OF_YEAR = "time of day", "weekday", "day of month", "day of year"
UTC = "UTC"
EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
DAY = 86400
THURSDAY = 3  # the first of January 1970
PYTHON_SECONDS = (-719000 * DAY, 2932000 * DAY)  # about the years 1 to 9999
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
    days, clock = np.divmod(_in_zone(seconds.astype(np.int64), zone), DAY)
    distinct, places = _distinct(days)
    dates, parts = distinct.astype("M8[D]"), np.empty((len(times), len(PARTS)), np.float32, order="F")
    since = [(dates - dates.astype(f"M8[{unit}]")).astype(np.float32) + 1 for unit in "MY"]
    parts[:, 0] = clock
    for column, table in enumerate([(distinct + THURSDAY) % 7, *since], 1):
        parts[:, column] = table[places]
    parts[missing] = np.nan
    return parts


def _distinct(days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At least the days that occur, and each row's place among them."""
    first, last = days.min(), days.max()
    if last - first < len(days):
        return np.arange(first, last + 1), days - first
    return np.unique(days, return_inverse=True)


def parts_of_moment(microseconds: float, zone: datetime.tzinfo) -> tuple[float, ...]:
    """`calendar_parts` of one date, without NumPy's overhead."""
    if microseconds != microseconds:
        return (microseconds,) * len(PARTS)
    local = (EPOCH + datetime.timedelta(0, microseconds // 1e6)).astimezone(zone)
    day_of_year = local.toordinal() - datetime.date(local.year, 1, 1).toordinal() + 1
    return local.hour * 3600 + local.minute * 60 + local.second, local.weekday(), local.day, day_of_year


def offsets_at(seconds: np.ndarray, zone: datetime.tzinfo) -> np.ndarray:
    """How many seconds the zone's clock is ahead of UTC at each moment."""
    moments = (EPOCH + datetime.timedelta(0, own) for own in np.clip(seconds, *PYTHON_SECONDS).tolist())
    return np.array([own.astimezone(zone).utcoffset().total_seconds() for own in moments], np.int64)  # type: ignore[union-attr]


def _in_zone(seconds: np.ndarray, name: str) -> np.ndarray:
    """The zone is asked twice for each day, and for each row only on the days when the clocks change."""
    if (fixed := (zone := zone_named(name)).utcoffset(None)) is not None:
        return seconds + int(fixed.total_seconds())
    distinct, places = _distinct(seconds // DAY)
    starts = offsets_at(distinct * DAY, zone)
    shifts, changing = starts[places], (starts != offsets_at((distinct + 1) * DAY, zone))[places]
    moments, which = np.unique(seconds[changing], return_inverse=True)
    shifts[changing] = offsets_at(moments, zone)[which]
    return seconds + shifts
