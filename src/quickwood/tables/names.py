"""Column names: making them distinct, and finding the one that a person means."""

import difflib
import json
import re
from collections.abc import Sequence

import pyarrow as pa

from quickwood.support.docstrings import documented
from quickwood.tables.cells import folded, tidied_text
from quickwood.tables.options import TableError, shown

_ORIGIN = b"quickwood.origin"


def unnamed(place: int) -> str:
    return f"column{place + 1}"


def distinct_names(cells: Sequence[str]) -> list[str]:
    """A blank name becomes `column3`, and a second `age` becomes `age_2`."""
    names = [re.sub(r"\s*[\r\n]\s*", " ", tidied_text(cell)) or unnamed(place) for place, cell in enumerate(cells)]
    taken, repeats = set(names), dict[str, int]()
    for place, name in enumerate(names):
        if name not in repeats:
            repeats[name] = 1
            continue
        while names[place] in taken:
            repeats[name] += 1
            names[place] = f"{name}_{repeats[name]}"
        taken.add(names[place])
    return names


class Finder:
    """Looks names up exactly, and failing that without regard to letter case and outer spaces."""

    def __init__(self, names: Sequence[str], file: str) -> None:
        self.names, self.file = names, file
        self._exact = {name: place for place, name in enumerate(names)}
        self._alike: dict[str, list[int]] = {}
        for place, name in enumerate(names):
            self._alike.setdefault(folded(name), []).append(place)

    def named(self, name: str) -> int | None:
        if name in self._exact:
            return self._exact[name]
        alike = self._alike.get(folded(name), [])
        if len(alike) > 1:
            first, second = (shown(self.names[place]) for place in alike[:2])
            raise TableError(f"{self.file}: the column {shown(name)} could be {first} or {second}.")
        return alike[0] if alike else None

    def place(self, key: str | int) -> int:
        """Of a name, or else of a position counted from 1."""
        if isinstance(key, str) and (place := self.named(key)) is not None:
            return place
        if not str(key).isdecimal():
            raise self.absent(str(key))
        if not 1 <= int(key) <= len(self.names):
            raise TableError(f"{self.file} has no column {key}. Its columns are numbered 1 to {len(self.names)}.")
        return int(key) - 1

    def absent(self, name: str, why: str = "") -> TableError:
        near = [self.names[self._alike[key][0]] for key in difflib.get_close_matches(folded(name), self._alike)]
        listed = ", ".join(map(shown, near or self.names[:8])) + " and more" * (not near and len(self.names) > 8)
        return TableError(f"{self.file} has no column {shown(name)}{why}. {'Nearest:' if near else 'It has'} {listed}.")


def with_origin(table: pa.Table, names: Sequence[str], file: str) -> pa.Table:
    """Remembers all the columns of the file, so that positions mean the same after some are left out."""
    return table.replace_schema_metadata({_ORIGIN: json.dumps([names, file])})


@documented
def find_column(table: pa.Table, key: str | int) -> str:
    """Give the name of a column, or raise a `TableError` that lists the nearest ones.

    Parameters
    ----------
    table : pyarrow.Table
        From `read_table`.
    key : str or int
        A name in any letter case, or a position in the file, from 1.

    Examples
    --------
    {pets.csv}
    >>> from quickwood.tables import find_column, read_table
    >>> find_column(read_table("pets.csv"), "weight")
    'Weight'
    """
    origin = (table.schema.metadata or {}).get(_ORIGIN)
    finder = Finder(*json.loads(origin)) if origin else Finder(table.column_names, "The table")
    name = finder.names[finder.place(key)]
    if name not in table.column_names:
        raise TableError(f"{finder.file}: the column {shown(name)} is empty, or was dropped.")
    return name
