"""The decisions of a fit, each with the flag that overrides it."""

from collections.abc import Collection
from dataclasses import dataclass

from quickwood.data.columns import CATEGORY, DATE, DURATION, INSTANT, NUMBER
from quickwood.data.schema import Schema
from quickwood.support.wording import listed
from quickwood.tables import Decision

_MOST_NAMED = 30
_KINDS = {
    NUMBER: ("Numbers", "--categorical COL"),
    CATEGORY: ("Categories", "--numeric COL"),
    DATE: ("Dates", "--categorical COL"),
    INSTANT: ("Dates with a time zone", "--categorical COL"),
    DURATION: ("Times", "--categorical COL"),
}


@dataclass(frozen=True)
class Note:
    text: str
    flag: str | None = None


def reading_notes(decisions: list[Decision], used: Collection[str]) -> list[Note]:
    """Columns about which the reader decided the same share a note. `kind_notes` covers their kinds."""
    alike: dict[str, list[Decision]] = {}
    seen: set[str | None] = set()
    for decision in decisions:
        if decision.column is None or (decision.column in seen and decision.column in used):
            alike.setdefault(decision.text, []).append(decision)
        seen.add(decision.column)
    notes = []
    for text, (first, *others) in alike.items():
        columns = [own.column for own in (first, *others) if own.column is not None]
        sentence = f"In {listed(columns, _MOST_NAMED)}: {text}" if columns else f"{text[0].upper()}{text[1:]}"
        notes.append(Note(f"{sentence.removesuffix('.')}.", first.override.flag if first.override else None))
    return notes


def kind_notes(schema: Schema) -> list[Note]:
    names: dict[str, list[str]] = {}
    for at, name in enumerate(schema.display_names):
        names.setdefault(schema.kinds.get(at, NUMBER), []).append(name)
    return [
        Note(f"{title}: {listed(names[kind], _MOST_NAMED)}.", flag)
        for kind, (title, flag) in _KINDS.items()
        if kind in names
    ]
