"""From bytes to lines of text: compression and encoding."""

import codecs
import io
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from quickwood.support.extras import require
from quickwood.tables.cells import BYTE_ORDER_MARK
from quickwood.tables.options import Option, TableError, shown

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd", b"BZh91AY": "bz2"}
_BLOCK_BYTES, _SAMPLE_BLOCKS, _MOST_OFFERED = 1 << 16, 8, 4
_CLOSE = 0.7  # of the best confidence
_UNIT = re.compile(rb"[\xb0\xb5\xba][A-Za-z]")  # such as °C and µg, which Big5 would read as one character
_WORD, _PIECE = re.compile(rb"[@-~\x80-\xff]{2,}"), re.compile(rb"[0-9@-~\x80-\xff]+")


def open_bytes(path: Path) -> pa.NativeFile:
    """An open file, so that no library takes the name for a URL or a pattern."""
    stream = pa.OSFile(os.fsencode(path))
    start = stream.read(8)
    stream.seek(0)
    return pa.input_stream(
        stream, next((name for magic, name in _COMPRESSIONS.items() if start.startswith(magic)), None)
    )


def read_lines(path: Path, file: str, encoding: str) -> Iterator[str]:
    """Raises at the very line that is not in the encoding, and not at the block that holds it."""
    with io.TextIOWrapper(open_bytes(path), encoding, "surrogateescape", newline="") as lines:
        number = 0
        try:
            for number, line in enumerate(lines, 1):  # noqa: B007
                line.encode()
                yield line.removeprefix(BYTE_ORDER_MARK)  # joined files have one each
        except UnicodeError as error:
            problem = f"this is not {encoding} text. Correct the line, unless the whole file is in another encoding."
            raise TableError(f"{file}, line {max(1, number)}: {problem}", Option("encoding")) from error


def find_encoding(path: Path, file: str, given: str | None, whole: bool = False) -> str:
    """UTF-8 if the start of the file is that or, if `whole`, the first parts of it that are not ASCII."""
    if given is None:
        with io.BufferedReader(open_bytes(path)) as stream:
            blocks = iter(lambda: stream.read(_BLOCK_BYTES) + stream.readline(), b"")
            sample = next(blocks, b"")
            if whole or not _is_utf8(sample):
                sample += b"".join(islice((block for block in blocks if not block.isascii()), _SAMPLE_BLOCKS))
        given = "utf-8" if _is_utf8(sample) else _detected(sample, file)  # the detector is slow to load
    try:
        "".encode(given)
    except LookupError:
        raise TableError(f"{file}: {given!r} is not the name of an encoding, as 'utf-8' or 'cp1252' is.") from None
    name = codecs.lookup(given).name
    return "utf-8" if name in ("ascii", "utf-8-sig") else name


def _is_utf8(sample: bytes) -> bool:
    return b"\0" not in sample and sample.decode(errors="ignore").encode() == sample


def _detected(sample: bytes, file: str) -> str:
    """chardet's choice, unless one that reads differently comes close.

    It models languages, so it is given the words, once each. With no word, as in a list of prices, it has a default.
    """
    chardet = require("chardet", "cli")
    words = [word for word in dict.fromkeys(_WORD.findall(sample)) if not (word.isascii() or _UNIT.fullmatch(word))]
    if 3 * sum(len(word) > 4 and _is_utf8(word) for word in words) > len(words):
        return "utf-8"  # but for some lines, which reading will refuse
    guesses = chardet.detect_all(
        sample if b"\0" in sample else b"".join(word + b"\n" for word in words),  # zeros: UTF-16, or no text
        ignore_threshold=True,
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        prefer_superset=True,
        compat_names=False,
        empty_input_encoding="cp1252",
        no_match_encoding=None,
    )
    if guesses[0]["encoding"] is None:
        raise TableError(f"{file} is not text in a known encoding, Parquet or an Excel workbook.", Option("encoding"))
    readings: dict[str, str] = {}
    for guess in (guess for guess in guesses if guess["confidence"] > _CLOSE * guesses[0]["confidence"]):
        readings.setdefault(sample.decode(guess["encoding"], "replace"), guess["encoding"])
    if len(close := list(readings.values())[:_MOST_OFFERED]) > 1:
        spellings = ([piece.decode(own, "replace") for own in close] for piece in dict.fromkeys(_PIECE.findall(sample)))
        spelled = max(spellings, key=lambda own: len({*own}))
        problem = f"{file} is not UTF-8, and a word in it could be {' or '.join(map(shown, spelled))}."
        raise TableError(problem, *(Option("encoding", own) for own in close))
    return guesses[0]["encoding"]
