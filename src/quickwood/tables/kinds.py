"""Tells whether a column of text holds numbers, dates, clock times or categories."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import dates, numbers
from quickwood.tables.cells import (
    MISSING_IN_TEXT,
    MISSING_IN_VALUES,
    Cells,
    folded,
    is_filled,
    matches,
    n_present,
    n_true,
    nothing,
    replaced,
    tidied,
    without,
)
from quickwood.tables.options import Option, Options, counted, shown
from quickwood.tables.spellings import Place, Readings, date_readings, number_readings, plain_readings

_MOST_ODD_SHARE = 0.2  # a column with more words than this among its numbers is a column of codes
_FEW_NUMBERS = 10
_MOST_LEVELS_MERGED = 10_000
_PROBE_CELLS = 1000


@dataclass
class Guess:
    """A column's kind, and its values under each spelling that fits."""

    kind: str
    readings: Readings
    cells: Cells
    markers: list[str] = field(default_factory=list)  # those found, and taken as missing
    notes: list[tuple[str, Option]] = field(default_factory=list)


def guess_kind(raw: Cells, place: Place, options: Options, forced: str | None, filled: Cells | None) -> Guess:
    """`forced` is "category" or "number" if the caller has said so. Rows that are not `filled` will be left out."""
    marks = [options.decimal] if options.decimal else numbers.MARKS
    plain = not forced and not options.na and not options.date_format and n_present(raw)
    if plain and (readings := plain_readings(raw, marks)) and not _why_codes(raw, next(iter(readings.values()))):
        return Guess("number", readings, raw)
    text, given = without(tidied(raw), ["", *options.na])
    has_blanks = n_true(pc.invert(is_filled(raw))) > (0 if filled is None else len(raw) - n_true(filled))
    guess = None
    if forced != "category":
        cells, found = without(text, set(MISSING_IN_VALUES).difference(options.not_na))
        if n_present(cells) or forced:
            guess = _values(cells, place, options, bool(forced))
        elif set(found) <= set(MISSING_IN_TEXT):
            guess = Guess("empty", {"": nothing(raw, pa.float64())}, cells)
        if guess:
            guess.markers = found
    guess = guess or _category(text, place, options, has_blanks, bool(forced))
    guess.markers = [marker for marker in given if marker] + guess.markers
    return guess


def _why_codes(cells: Cells, values: Cells) -> str | None:
    """Why digits are identifiers, if they are: as numbers they would lose their zeros or their last digits."""
    if pa.types.is_floating(values.type):
        if not numbers.has_mark(cells) and n_true(matches(cells, r"\d+")) == n_present(cells):
            return "its whole numbers are too long for 64 bits"
        return None
    if not n_true(pc.starts_with(cells, "0")):
        return None
    padded, widths = n_true(matches(cells, r"0\d+")), pc.min_max(pc.binary_length(cells)).as_py()
    if padded and (widths["min"] == widths["max"] or 10 * padded > n_present(cells)):
        return "its numbers have leading zeros, as codes do"
    return None


def _values(cells: Cells, place: Place, options: Options, forced: bool) -> Guess | None:
    """Numbers, dates or clock times, if nearly all cells are. The few that are not are an error."""
    # Spread over the column, to spare a column of words the full trials.
    present = cells.drop_null()
    step = max(1, len(present) // 10)
    probe = present
    if len(present) > _PROBE_CELLS:
        probe = pa.chunked_array([own for at in range(0, len(present), step) for own in present[at : at + 100].chunks])
    if not forced and not n_true(pc.match_substring_regex(probe, r"\p{Nd}")):
        return None
    if options.date_format and not forced and _are_most(dates.parse_dates(probe, options.date_format), probe):
        return _dates(cells, place, [options.date_format])
    marks = [options.decimal] if options.decimal else numbers.MARKS
    if forced or any(n_true(numbers.are_numbers(numbers.in_ascii(probe), mark)) for mark in numbers.MARKS):
        return _numbers(cells, place, number_readings(cells, marks), forced) or _times(cells, probe, place, options)
    return _times(cells, probe, place, options)


def _are_most(values: Cells, cells: Cells) -> bool:
    return _is_most(n_present(values), n_present(cells))


def _is_most(count: int, total: int) -> bool:
    return 2 * count > total and total - count <= max(2, _MOST_ODD_SHARE * total)


def _numbers(cells: Cells, place: Place, readings: Readings, forced: bool) -> Guess | None:
    values, total = next(iter(readings.values())), n_present(cells)
    guess, n_odd = Guess("number", readings, cells), total - n_present(values)
    if forced:
        if n_odd:
            guess.notes.append(
                (f"{counted(n_odd, 'cell')} without a number taken as missing", Option("categorical", place.name))
            )
        return guess
    if n_odd:
        odd = cells.filter(pc.and_(cells.is_valid(), values.is_null()))
        n_numbers, n_words = pc.count_distinct(values).as_py(), pc.count_distinct(odd).as_py()
        # As in 1, 2, 3, "more": a word that is as common as a level is one.
        are_levels = n_numbers <= _FEW_NUMBERS and n_odd >= max(5, total / 50) * n_words
        n_either = n_true(pc.or_(*(numbers.are_numbers(cells, mark) for mark in numbers.MARKS)))
        if not are_levels and (_is_most(n_either, total) or (n_words <= 3 and n_numbers > _FEW_NUMBERS)):
            fixes = Option("numeric", place.name), Option("categorical", place.name)
            like = "is not spelled like the other numbers" if n_either == total else "is not a number, unlike the rest"
            place.refuse_odd(cells, values, like, *fixes)
        return None
    if _why_codes(cells, values):
        return None
    priced = cells.filter(pc.match_substring_regex(cells, numbers.CURRENCY))
    signs = pc.unique(pc.replace_substring_regex(priced, f"[^{numbers.CURRENCY[1:]}", "")).to_pylist()
    if len(signs) > 1:
        problem = f"is in another currency than {shown(priced[0].as_py())}"
        raise place.error(cells, pc.match_substring(cells, signs[1]), problem, Option("numeric", place.name))
    return guess


def _times(cells: Cells, probe: Cells, place: Place, options: Options) -> Guess | None:
    as_dates, as_clocks = (n_true(test(probe)) for test in (dates.look_like_dates, dates.look_like_clocks))
    # 18.00.00 has the shape of both, but there is no month 0.
    if _is_most(as_dates, len(probe)) and (
        as_clocks < as_dates or _are_most(dates.parse_dates(probe, dates.DAY_FIRST), probe)
    ):
        orders = dates.ORDERS if options.date_format not in dates.ORDERS else [options.date_format]
        if any(2 * n_present(dates.parse_dates(probe, order)) > len(probe) for order in dates.ORDERS):
            return _dates(cells, place, orders)
    if _is_most(as_clocks, len(probe)):
        values = dates.parse_clocks(cells)
        place.refuse_odd(cells, values, "is not a time, unlike the rest", Option("categorical", place.name))
        return Guess("time", {"": values}, cells)
    return None


def _dates(cells: Cells, place: Place, orders: Sequence[str]) -> Guess:
    readings = date_readings(cells, orders)
    fixes = Option("date_format"), Option("categorical", place.name)
    place.refuse_odd(cells, next(iter(readings.values())), "is not a date like the rest", *fixes)
    return Guess("date", readings, cells)


def _category(cells: Cells, place: Place, options: Options, has_blanks: bool, forced: bool) -> Guess:
    markers = set(MISSING_IN_TEXT).difference(options.not_na)
    distinct = pc.unique(cells).drop_null()
    levels = distinct.to_pylist() if len(distinct) <= _MOST_LEVELS_MERGED else []
    notes = []
    if "NA" in markers and (why := _why_na_is_level(levels, has_blanks)):
        markers.remove("NA")
        notes.append((f"'NA' is a level, because {why}", Option("na", "NA")))
    cells, found = without(cells, markers)
    if not forced:
        if why := _why_not_numbers(pa.chunked_array([distinct])):
            notes.append((f"not numbers, because {why}", Option("numeric", place.name)))
        if merges := _case_merges(cells, levels):
            old, new = next(iter(merges.items()))
            notes.append((f"letter case ignored, so {shown(old)} is {shown(new)}", Option("categorical", place.name)))
            cells = replaced(cells, merges)
    return Guess("category", {"": cells}, cells, found, notes)


def _why_na_is_level(levels: list[str], has_blanks: bool) -> str | None:
    if "NA" not in levels:
        return None
    if has_blanks:
        return "blanks mark what is missing"
    codes = [level for level in levels if level not in MISSING_IN_TEXT]
    if all(code.isupper() and 2 <= len(code) <= 5 for code in codes) and any(
        len(code) == 2 and code not in ("NO", "OK") for code in codes
    ):
        return "the other levels are codes like it"  # Namibia, North America
    return None


def _why_not_numbers(distinct: Cells) -> str | None:
    distinct, _ = without(distinct, MISSING_IN_VALUES)
    are_numbers = pc.or_(*(numbers.are_numbers(distinct, mark) for mark in numbers.MARKS))
    if 2 * n_true(are_numbers) < max(1, n_present(distinct)):
        return None
    words = distinct.filter(pc.invert(are_numbers))
    if len(words):
        return f"it also holds words such as {shown(words[0].as_py())}"
    return "they are codes, with leading zeros or more digits than 64 bits hold"


def _case_merges(cells: Cells, levels: list[str]) -> dict[str, str]:
    """yes, Yes and YES become the commonest of them. Short codes and mixed case (Aa, aBc) may mean what they say."""
    alike: dict[str, list[str]] = {}
    for level in levels:
        key = folded(level)
        if (len(key) > 3 or key in ("yes", "no")) and level.isprintable() and not any(map(str.isdigit, key)):
            alike.setdefault(key, []).append(level)
    groups = [group for group in alike.values() if len(group) > 1]
    groups = [
        group
        for group in groups
        if all(own.islower() or own.isupper() or own[1:].islower() or own.istitle() for own in group)
    ]
    if not groups:
        return {}
    counts = {own["values"]: own["counts"] for own in pc.value_counts(cells).to_pylist()}
    commonest = [max(sorted(group), key=lambda level: counts.get(level, 0)) for group in groups]
    return {level: best for group, best in zip(groups, commonest, strict=True) for level in group if level != best}
