"""Small pieces of text that messages, plots and pages share. Users' text comes out on one line, and inert."""

from collections.abc import Sequence


def printable(text: object) -> str:
    """Text with line breaks and terminal controls spelled out."""
    plain = str(text)
    return plain if plain.isprintable() else "".join(char if char.isprintable() else repr(char)[1:-1] for char in plain)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def shortened(value: object, most: int = 60) -> str:
    """One printable line of at most this many characters."""
    text = printable(str(value)[: most + 1])
    return text if len(text) <= most else f"{text[: most - 1]}…"


def listed(values: Sequence[object], most: int) -> str:
    return ", ".join(map(str, values[:most])) + f" and {len(values) - most:,} more" * (len(values) > most)
