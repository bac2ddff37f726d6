"""Dates and clock times. ISO 8601 is the quick case; other spellings are lists of strptime formats."""

import datetime

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables.cells import (
    Cells,
    cast_all,
    cast_each,
    filled_in,
    matches,
    n_present,
    n_true,
    nothing,
    only,
    texts,
)

NAIVE, ZONED, CLOCK = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.duration("us")
DAY_FIRST, MONTH_FIRST, YEAR_FIRST = "%d/%m/%Y", "%m/%d/%Y", "%y/%m/%d"
ORDERS = (DAY_FIRST, MONTH_FIRST, YEAR_FIRST)

_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d(?::\d\d(?::\d\d(?:\.\d{1,9})?)?)?)?"
_ISO_ZONED = _ISO + r"(?:Z|[-+]\d\d(?::?\d\d)?)"
_TIMES = {"": "", r" \d\d?:\d\d": " %H:%M", r" \d\d?:\d\d:\d\d": " %H:%M:%S"}
# The shape of each date, once its separators are slashes, and its format.
_ANY_ORDER = {
    r"\d{4}/\d\d?/\d\d?": "%Y/%m/%d",
    r"\d\d?/[a-z]{3,9}/\d{4}": "%d/%b/%Y",
    r"\d\d?/[a-z]{3,9}/\d\d": "%d/%b/%y",
    r"[a-z]{3,9}/\d\d?/\d{4}": "%b/%d/%Y",
}
_BY_ORDER = {
    DAY_FIRST: {r"\d\d?/\d\d?/\d{4}": "%d/%m/%Y", r"\d\d?/\d\d?/\d\d": "%d/%m/%y"},
    MONTH_FIRST: {r"\d\d?/\d\d?/\d{4}": "%m/%d/%Y", r"\d\d?/\d\d?/\d\d": "%m/%d/%y"},
    YEAR_FIRST: {r"\d\d/\d\d/\d\d": "%y/%m/%d"},
}
_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = f"(?:{'|'.join(name[:3] for name in _MONTHS)})[a-z]*"
_DATE_SHAPES = (
    r"\d{1,4}[-/]\d\d?[-/]\d\d?(?:\d\d)?|\d\d?\.\d\d?\.\d{4}|\d\d(?:\d\d)?\.\d\d\.\d\d"
    rf"|\d\d?[-. ]+{_MONTH}[-., ]+\d\d(?:\d\d)?|{_MONTH}[-. ]+\d\d?[-, ]+\d{{4}}"
)
DATE_LIKE = rf"(?:{_DATE_SHAPES})(?:(?:T|,? )\d[-+\d:. ]*(?:[ap]m|Z|UTC)?)?"
_CLOCK = r"(?P<hours>-?\d{1,6}):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))? ?(?P<half>[ap]m)?"
_DOTTED_CLOCK = r"(?:[01]\d|2[0-3])\.[0-5]\d\.[0-5]\d"
CLOCK_LIKE = f"{_CLOCK}|{_DOTTED_CLOCK}"


def look_like_dates(cells: Cells) -> Cells:
    return matches(cells, DATE_LIKE)


def plain_dates(cells: Cells) -> Cells | None:
    """None unless each cell is ISO 8601, all with a time zone or all without."""
    for kind in (NAIVE, ZONED, pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
        if (values := cast_all(cells, kind)) is not None:
            return values
    return None


def parse_dates(cells: Cells, order: str) -> Cells:
    """Null for what is not a date. `order` is one of `ORDERS`, with any separator and time, or an exact format."""
    if (values := plain_dates(cells)) is not None and "%d-%m" not in order:
        return values
    distinct = pa.chunked_array([pc.unique(cells).drop_null()])
    values = _by_order(distinct, order) if order in ORDERS else _by_format(distinct, order)
    return values.take(pc.index_in(cells, distinct))


def _by_order(cells: Cells, order: str) -> Cells:
    cells = pc.replace_substring_regex(only(cells, look_like_dates(cells)), r" ?UTC$| ([-+]\d\d:?\d\d)$", r"\1Z")
    cells = pc.replace_substring_regex(cells, r"([-+]\d\d:?\d\d)Z$", r"\1")
    zoned = pc.and_(matches(cells, _ISO_ZONED), pc.invert(matches(cells, _ISO)))
    if 2 * n_true(zoned) > n_present(cells):
        return cast_each(only(cells, zoned), ZONED)
    values = cast_each(only(cells, matches(cells, _ISO)), NAIVE)
    # Nobody writes the month first with dots, or a short year first with slashes.
    if order != DAY_FIRST:
        cells = only(cells, pc.invert(matches(cells, r"\d\d?\.\d.*" if order == MONTH_FIRST else r"\d\d[./].*")))
    cells = pc.replace_substring_regex(cells, r"^(\w+)[-/., ]+(\w+)[-/., ]+(\d+)(?:T|,? )?", r"\1/\2/\3 ")
    cells = _in_24_hours(pc.utf8_rtrim_whitespace(cells))
    for date_shape, date_format in (_ANY_ORDER | _BY_ORDER[order]).items():
        if values.null_count and n_true(matches(cells, date_shape + "(?: .*)?")):
            in_digits = _with_month_numbers(cells) if "%b" in date_format else cells
            for time_shape, time_format in _TIMES.items():
                fitting = only(in_digits, matches(cells, date_shape + time_shape))
                values = filled_in(values, _strptime(fitting, date_format.replace("%b", "%m") + time_format))
    return values


def _with_month_numbers(cells: Cells) -> Cells:
    """Arrow's strptime is given digits only: on Windows, before release 27, it knows neither %b nor %p."""
    cells = pc.ascii_lower(cells)
    for number, name in enumerate(_MONTHS, 1):
        if n_true(pc.match_substring(cells, name[:3])):
            cells = pc.replace_substring_regex(cells, rf"\b(?:{name[:3]}|{name[:4]}|{name})/", f"{number}/")
    return cells


def _in_24_hours(cells: Cells) -> Cells:
    """1:05 PM becomes 13:05. An hour above 12 keeps its AM or PM, and so fits no shape."""
    if not n_true(pc.ends_with(cells, "m", ignore_case=True)):
        return cells
    parts = pc.extract_regex(cells, r"(?i)^(?P<day>\S+ )0?(?P<hour>[1-9]|1[0-2])(?P<rest>:[\d:]+) ?(?P<half>[ap])m$")
    day, hour, rest, half = parts.flatten()
    keys = texts(f"{hour}{half}" for half in "ap" for hour in (12, *range(1, 12)))
    nothing_between = texts([""])[0]
    hour = pc.index_in(pc.binary_join_element_wise(hour, pc.ascii_lower(half), nothing_between), keys)
    return filled_in(pc.binary_join_element_wise(day, hour.cast(pa.string()), rest, nothing_between), cells)


def _strptime(cells: Cells, spelling: str) -> Cells:
    """Arrow rolls 31 February over into March, so such a day must also be among the numbers of the cell."""
    values = pc.strptime(cells, spelling, "us", error_is_null=True)
    days = pc.day(values).cast(pa.string())
    day_at = spelling.split("/").index("%d") if "%d/" in spelling else 2
    written = pc.replace_substring_regex(cells, rf"^(?:\w+/){{{day_at}}}0?(\d+).*", r"\1")
    return only(values, pc.equal(days, written))


def _by_format(cells: Cells, spelling: str) -> Cells:
    """Python's strptime, which is the one that people look formats up for."""

    def in_iso(text: str) -> str:
        try:
            return datetime.datetime.strptime(text, spelling).isoformat()
        except ValueError:
            return ""

    spelled = pa.chunked_array([texts(map(in_iso, cells.to_pylist()))])
    values = only(spelled, matches(spelled, ".+")).cast(ZONED if "%z" in spelling else NAIVE)
    return filled_in(values, cast_each(only(cells, matches(cells, _ISO)), NAIVE)) if values.type == NAIVE else values


def look_like_clocks(cells: Cells) -> Cells:
    return matches(cells, CLOCK_LIKE)


def parse_clocks(cells: Cells) -> Cells:
    """The time since midnight, or any length in hours, minutes and seconds. Null for what is neither."""
    distinct = pc.unique(cells.filter(look_like_clocks(cells)))
    if not len(distinct):
        return nothing(cells, CLOCK)
    spelled = pc.replace_substring_regex(pc.utf8_lower(distinct), r"^(\d\d)\.(\d\d)\.", r"\1:\2:")
    microseconds = texts(str(_microseconds(**parts)) for parts in pc.extract_regex(spelled, _CLOCK).to_pylist())
    return pc.take(microseconds.cast(pa.int64()).cast(CLOCK), pc.index_in(cells, distinct))


def _microseconds(hours: str, minutes: str, seconds: str, half: str) -> int:
    whole_hours = int(hours) % 12 + 12 * (half == "pm") if half else abs(int(hours))
    length = round((whole_hours * 3600 + int(minutes) * 60 + float(seconds or 0)) * 1e6)
    return -length if hours.startswith("-") else length
