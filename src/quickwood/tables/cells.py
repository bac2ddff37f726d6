"""Small operations on Arrow columns, without `pa.array` or `to_numpy`, which import pandas if it is installed."""

import string
import unicodedata
from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

Cells: TypeAlias = pa.ChunkedArray
BYTE_ORDER_MARK = "\ufeff"
ORDERED = pa.dictionary(pa.int32(), pa.string(), ordered=True)

# What stands for "no value" among words, and the longer list of what does among numbers or dates.
MISSING_IN_TEXT = ("?", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "#N/A", "\\N")
_SPREADSHEET_ERRORS = ("#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!", "#NV", "#N/D")
_DASHES = ("-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "..")
_WORDS = ("na", "Na", "N/a", "n.a.", "N.A.", "NAN", "Null", "None", "none", "NONE", "NaT", "missing", "Missing")
MISSING_IN_VALUES = (*MISSING_IN_TEXT, *_SPREADSHEET_ERRORS, *_DASHES, *_WORDS)


def texts(values: Iterable[str]) -> pa.Array:
    encoded = [value.encode() for value in values]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.Array.from_buffers(pa.string(), len(encoded), [None, *map(pa.py_buffer, (offsets, b"".join(encoded)))])


def is_ordered(kind: pa.DataType) -> bool:
    """Whether this is text whose levels have a declared order."""
    return pa.types.is_dictionary(kind) and kind.ordered and "string" in str(kind.value_type)


def plain(cells: Cells) -> Cells:
    """The values of a dictionary. Arrow's own cast fails on Polars' views of strings."""
    if not pa.types.is_dictionary(cells.type):
        return cells
    kind = pa.string() if pa.types.is_string_view(cells.type.value_type) else cells.type.value_type
    return pa.chunked_array([chunk.dictionary.cast(kind).take(chunk.indices) for chunk in cells.chunks], kind)


def nothing(like: Cells, kind: pa.DataType) -> Cells:
    return pa.chunked_array([pa.nulls(len(like), kind)])


def n_present(cells: Cells) -> int:
    return len(cells) - cells.null_count


def first_true(mask: Cells) -> int:
    return pc.indices_nonzero(mask)[0].as_py()


def matches(cells: Cells, pattern: str) -> Cells:
    return pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)


def n_true(mask: Cells) -> int:
    return pc.sum(mask).as_py() or 0


def is_filled(cells: Cells) -> Cells:
    return pc.and_kleene(cells.is_valid(), pc.invert(pc.utf8_is_space(cells)))


def only(cells: Cells, mask: Cells) -> Cells:
    """Null where the mask is not true."""
    return pc.if_else(mask, cells, pa.nulls(1, cells.type)[0])


def filled_in(cells: Cells, others: Cells) -> Cells:
    """Not `pc.coalesce`, which in some releases (17 and 21) turns nulls of unevenly chunked columns into values."""
    return pc.if_else(cells.is_valid(), cells, others)


def without(cells: Cells, markers: Iterable[str]) -> tuple[Cells, list[str]]:
    """Null in place of the markers, and those of them that occur."""
    marked = pc.is_in(cells, value_set=texts(markers))
    if not pc.any(marked).as_py():
        return cells, []
    return only(cells, pc.invert(marked)), pc.unique(cells.filter(marked)).to_pylist()


def replaced(cells: Cells, replacements: dict[str, str]) -> Cells:
    if not replacements:
        return cells
    return filled_in(pc.take(texts(replacements.values()), pc.index_in(cells, texts(replacements))), cells)


def tidied(cells: Cells) -> Cells:
    """Without outer spaces, and with one spelling for each accent and for the space."""
    if not pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        distinct = pc.unique(cells).drop_null().to_pylist()
        cells = replaced(cells, {text: new for text in distinct if (new := tidied_text(text)) != text})
    return pc.ascii_trim(cells, string.whitespace + "\0")  # fixed-width exports pad with zeros


def tidied_text(text: str) -> str:
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ").strip("\0" + BYTE_ORDER_MARK).strip()


def folded(text: str) -> str:
    """What two spellings of one name or level have in common."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def cast_all(cells: Cells, kind: pa.DataType) -> Cells | None:
    """None unless every cell converts. A failure costs as much as a success or more, so a few cells go first."""
    try:
        cells[:100].cast(kind)
        return cells.cast(kind)
    except pa.ArrowInvalid:
        return None


def cast_each(cells: Cells, kind: pa.DataType) -> Cells:
    """Null for each cell that does not convert. Arrow does not say which those are, so this halves its way to them."""
    if (values := cast_all(cells, kind)) is not None:
        return values
    if len(cells) == 1:
        return nothing(cells, kind)
    half = len(cells) // 2
    return pa.chunked_array([*cast_each(cells[:half], kind).chunks, *cast_each(cells[half:], kind).chunks])
