"""Tells whether a column of text holds numbers, dates, clock times or categories."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.support.wording import counted
from quickwood.tables import dates, numbers
from quickwood.tables.cells import (
    MISSING_IN_TEXT,
    Cells,
    is_filled,
    matches,
    n_present,
    n_true,
    nothing,
    tidied,
    without,
)
from quickwood.tables.levels import as_category
from quickwood.tables.options import Option, Options, shown
from quickwood.tables.spellings import Guess, Place, Readings, date_readings, number_readings, plain_readings

_MOST_ODD_SHARE = 0.2  # a column with more words than this among its numbers is a column of codes
_FEW_NUMBERS = 10
_PROBE_CELLS = 1000


def guess_kind(raw: Cells, place: Place, options: Options, forced: str | None, filled: Cells | None) -> Guess:
    """`forced` is "category" or "number" if the caller has said so. Rows that are not `filled` will be left out."""
    if not forced and not options.date_format and (plain := _plain_numbers(raw, place, options)):
        return plain
    text, given = without(tidied(raw), ["", *options.na])
    guess = None if forced == "category" else _unless_category(text, place, options, bool(forced))
    if guess is None:
        n_blanks = n_true(pc.invert(is_filled(raw))) - (0 if filled is None else len(raw) - n_true(filled))
        guess = as_category(text, place, options, n_blanks > 0, bool(forced))
    guess.markers = [marker for marker in given if marker] + guess.markers
    return guess


def _plain_numbers(raw: Cells, place: Place, options: Options) -> Guess | None:
    """A shortcut for most of the cells of most large files."""
    markers = {*options.missing_in_values, *options.na}
    cells, found = raw, list[str]()
    readings = plain_readings(cells, options.marks, place.source.has_points)
    if not readings and plain_readings(without(raw[:100], markers)[0], options.marks, place.source.has_points):
        cells, found = without(raw, markers)
        readings = plain_readings(cells, options.marks, place.source.has_points)
    if readings and n_present(cells) and not _why_codes(cells, next(iter(readings.values()))):
        return Guess("number", readings, cells, found)
    return None


def _unless_category(text: Cells, place: Place, options: Options, forced: bool) -> Guess | None:
    cells, found = without(text, options.missing_in_values)
    if not n_present(cells) and not forced:  # a column of nothing but "None" has a level
        is_empty = set(found) <= set(MISSING_IN_TEXT)
        return Guess("empty", {"": nothing(cells, pa.float64())}, cells, found) if is_empty else None
    guess = _values(cells, place, options, forced)
    return guess and replace(guess, markers=found)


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
    if options.date_format and not forced and fits_date_format(probe, options):
        return _dates(cells, place, [options.date_format])
    if forced or any(n_true(numbers.are_numbers(numbers.in_ascii(probe), mark)) for mark in numbers.MARKS):
        return _numbers(cells, place, number_readings(cells, options.marks, place.source.has_points), forced) or _times(
            cells, probe, place, options
        )
    return _times(cells, probe, place, options)


def fits_date_format(cells: Cells, options: Options) -> bool:
    return bool(options.date_format and _are_most(dates.parse_dates(cells, options.date_format), cells))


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
            fixes = [Option("numeric", place.name), Option("categorical", place.name)]
            if n_either < total:
                place.refuse_odd(cells, values, "is not a number, unlike the rest", *fixes)
            # `numeric` would lose these numbers. Another decimal mark helps if the one given is wrong for all.
            marks = [own for own in numbers.MARKS if n_true(numbers.are_numbers(cells, own)) == total]
            fixes = [*(Option("decimal", own) for own in marks), fixes[1]]
            place.refuse_odd(cells, values, "is not spelled like the other numbers", *fixes)
        return None
    if _why_codes(cells, values):
        return None
    priced = cells.filter(pc.match_substring_regex(cells, numbers.CURRENCY))
    signs = pc.unique(pc.replace_substring_regex(priced, f"[^{numbers.CURRENCY[1:]}", "")).to_pylist()
    if len(signs) > 1:
        problem = f"is in another currency than {shown(priced[0].as_py())}"
        raise place.error(
            cells,
            pc.match_substring(cells, signs[1]),
            problem,
            Option("numeric", place.name),
            Option("categorical", place.name),
        )
    return guess


def _times(cells: Cells, probe: Cells, place: Place, options: Options) -> Guess | None:
    as_dates, as_clocks = (n_true(test(probe)) for test in (dates.look_like_dates, dates.look_like_clocks))
    # 18.00.00 has the shape of both, but there is no month 0.
    if _is_most(as_dates, len(probe)) and (
        as_clocks < as_dates or _are_most(dates.parse_dates(probe, dates.DAY_FIRST), probe)
    ):
        orders = dates.ORDERS if options.date_format not in dates.ORDERS else [options.date_format]
        if any(2 * n_present(dates.parse_dates(probe, order)) >= len(probe) for order in dates.ORDERS):
            return _dates(cells, place, orders)
    if _is_most(as_clocks, len(probe)):
        values = dates.parse_clocks(cells)
        place.refuse_odd(cells, values, "is not a time, unlike the rest", Option("categorical", place.name))
        return Guess("time", {"": values}, cells)
    return None


def _dates(cells: Cells, place: Place, orders: Sequence[str]) -> Guess:
    readings = date_readings(cells, orders)
    place.refuse_odd_dates(cells, readings, "is not a date like the rest", Option("categorical", place.name))
    return Guess("date", readings, cells)
