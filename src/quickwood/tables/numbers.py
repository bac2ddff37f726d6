"""Numbers as people write them: with a decimal comma, grouped digits, a currency or a percent sign."""

import unicodedata
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables.cells import Cells, cast_all, matches, n_present, n_true, only, replaced, texts

MARKS = (".", ",")
_INTEGERS = (pa.int64(), pa.uint64())
CURRENCY = "[$€£¥₹₩₽]"
# A cell reads differently under the two marks only if it is like 1.234 or 1,234.
_EITHER_WAY = rf"[-+( ]*{CURRENCY}?[- ]?[1-9]\d{{0,2}}[.,]\d{{3}} ?(?:{CURRENCY}|%)?[-)]?"


def _pattern(mark: str) -> str:
    group = "[,' ]" if mark == "." else "[.' ]"
    whole = rf"\d+|[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}"  # the last as in India
    digits = rf"(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)"
    amount = rf"(?:{CURRENCY} ?{digits}|{digits} ?{CURRENCY})"
    negative = rf"{CURRENCY} ?-{digits}|\((?:{amount}|{digits})\)|{digits}-"
    return rf"[-+]?(?:{digits}(?:e[-+]?\d+| ?%)?|{amount}|inf|infinity)|{negative}"


def plain_numbers(cells: Cells) -> Cells | None:
    """None unless each cell is as a program would write it. Integers stay so, as float64 merges large ones."""
    if not _has_byte(cells[:100], b".") and not _has_byte(cells, b".xX"):  # Arrow takes 0x1F for an integer
        for kind in _INTEGERS:
            if (values := cast_all(cells, kind)) is not None:
                return values
    values = cast_all(cells, pa.float64())
    if values is not None and _is_inexact(values) and n_true(matches(cells, r"[-+]?\d+(?:\.0*)?")) == n_present(cells):
        digits = pc.replace_substring_regex(cells, r"^\+|\.0*$", "")
        return next((own for kind in _INTEGERS if (own := cast_all(digits, kind)) is not None), values)
    return values


def _is_inexact(values: Cells) -> bool:
    """Whether float64 may have rounded a whole number."""
    return any(abs(end or 0) >= 2**53 for end in pc.min_max(values).as_py().values())


def comma_numbers(cells: Cells) -> Cells | None:
    """The same with decimal commas."""
    if not _has_byte(cells[:100], b",") or _has_byte(cells, b"."):
        return None
    if plain_numbers(pc.replace_substring(cells[:100], ",", ".")) is None:
        return None
    return plain_numbers(pc.replace_substring(cells, ",", "."))


def _has_byte(cells: Cells, wanted: bytes) -> bool:
    for chunk in cells.chunks:
        if len(chunk) and (text := chunk.buffers()[2]):
            start, stop = np.frombuffer(chunk.buffers()[1], np.int32)[[chunk.offset, chunk.offset + len(chunk)]]
            if any(map(text[start:stop].to_pybytes().__contains__, wanted)):
                return True
    return False


def in_ascii(cells: Cells) -> Cells:
    """Full-width digits, typeset minus signs and narrow spaces become their plain forms."""
    typeset = pc.unique(cells.filter(pc.match_substring_regex(cells, rf"[^\x00-\x7f{CURRENCY[1:]}"))).to_pylist()
    plain = str.maketrans("\N{MINUS SIGN}\N{RIGHT SINGLE QUOTATION MARK}", "-'")
    return replaced(cells, {text: unicodedata.normalize("NFKC", text).translate(plain) for text in typeset})


def are_numbers(cells: Cells, mark: str) -> Cells:
    return matches(cells, _pattern(mark))


def parse_numbers(cells: Cells, mark: str) -> Cells:
    """Null for what is not a number under this decimal mark. 12% is 0.12, as in a spreadsheet."""
    cells = only(cells, are_numbers(cells, mark))
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    if n_true(pc.ends_with(cells, "-")):  # as accounting systems write it
        cells = pc.replace_substring_regex(cells, "^(.*)-$", r"-\1")
    if _has_byte(cells, b"+,' $%(\xc2\xe2"):
        cells = pc.replace_substring_regex(cells, rf"[+,' )]|{CURRENCY}", "")
        cells = pc.replace_substring(pc.replace_substring(cells, "%", "e-2"), "(", "-")
    return plain_numbers(cells)


def reads_either_way(cells: Cells) -> bool:
    """Whether some cells are like 1.234, and none shows which mark is the decimal one."""
    for part in (cells[:100], cells):
        if not _has_byte(part, b".,"):
            continue
        marked = pc.match_substring_regex(part, "[.,]")
        if n_true(marked) > n_true(matches(part, _EITHER_WAY)):
            return False
    return _has_byte(cells, b".,") and n_true(matches(cells, _EITHER_WAY)) > 0


def without_values(values: Cells, markers: Iterable[str]) -> Cells:
    """Null for each number that a marker spells: -200 also stands for -200.0."""
    for marker in markers:
        value = parse_numbers(pa.chunked_array([texts([marker])]), "," if "," in marker else ".")
        if not value.null_count and (same := cast_all(value, values.type)) is not None:
            values = only(values, pc.not_equal(values, same[0]))
    return values


def has_mark(cells: Cells) -> bool:
    return _has_byte(cells[:100], b".,") or _has_byte(cells, b".,")
