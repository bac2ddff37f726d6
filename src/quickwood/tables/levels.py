"""Categories: which cells are missing, and which spellings are the same level."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables import dates, numbers
from quickwood.tables.cells import (
    MISSING_IN_TEXT,
    MISSING_IN_VALUES,
    Cells,
    folded,
    n_present,
    n_true,
    replaced,
    tidied_text,
    without,
)
from quickwood.tables.options import Option, Options, shown
from quickwood.tables.spellings import Guess, Place

_MOST_LEVELS_MERGED = 10_000


def as_category(cells: Cells, place: Place, options: Options, has_blanks: bool, forced: bool) -> Guess:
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
        elif 2 * n_true(dates.look_like_dates(pa.chunked_array([distinct[:100]]))) > len(distinct[:100]):
            notes.append(("not dates, because their spelling is not a known one", Option("date_format")))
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


class KnownLevels:
    """Finds the known level that a cell spells in another letter case, with outer spaces, or as an equal number."""

    def __init__(self, levels: list[str]) -> None:
        self.known, keys = set(levels), list(map(_level_key, levels))
        counts = Counter(keys)
        self.alike = {key: level for key, level in zip(keys, levels, strict=True) if counts[key] == 1}

    def matched(self, cells: Cells) -> Cells:
        strangers = [text for text in pc.unique(cells).drop_null().to_pylist() if text not in self.known]
        found = {}
        for text, tidy in zip(strangers, map(tidied_text, strangers), strict=True):
            level = tidy if tidy in self.known else self.alike.get(_level_key(tidy), tidy)
            if level != text:
                found[text] = level
        return replaced(cells, found)


def _level_key(text: str) -> str:
    """A spreadsheet saves the code 007 as 7, and pandas as 7.0."""
    key = folded(text)
    digits = key.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdecimal() else key
