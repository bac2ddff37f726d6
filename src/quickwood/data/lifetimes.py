"""Reads a survival forest's y: how long each row was watched, and how that ended."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np

from quickwood.data.columns import DESCRIPTIONS, DURATION, NUMBER, Column
from quickwood.data.sources import column_of
from quickwood.support.wording import listed

MOST_CAUSES = 15
_CENSORED = "censored"
_NO_EVENT = ("no", "n", "false", "f", "alive", "living", "active", "stayed", "retained", _CENSORED)
_EVENT = ("yes", "y", "true", "t", "dead", "died", "death", "deceased", "event", "failed", "failure", "churned")
_ROLES = ("event", "time", "entry")


@dataclass(frozen=True, eq=False)
class Lifetimes:
    """A row is at risk after its entry, and up to and including its time."""

    times: np.ndarray  # float64
    events: np.ndarray  # uint8: 0 if the row was censored, and otherwise its cause's place in `causes`, from 1
    entries: np.ndarray  # float64, with minus infinity for "from the start". Empty if that is so of all the rows.
    causes: np.ndarray  # their numbers or names

    def of_rows(self, rows: Any) -> "Lifetimes":
        entries = self.entries[rows] if len(self.entries) else self.entries
        return replace(self, times=self.times[rows], events=self.events[rows], entries=entries)

    def distinct_times(self, weights: np.ndarray | None, of_events: bool) -> np.ndarray:
        """Of the rows that have weight."""
        return np.unique(self.times[(self.events >= of_events) & (True if weights is None else weights > 0)])

    def ends_like(self, other: "Lifetimes") -> bool:
        return np.array_equal(self.times, other.times) and np.array_equal(self.events, other.events)

    def check(self, fitted: Any) -> None:
        """As a part of a fitted model."""
        times, events, entries = self.times, self.events, self.entries
        has_types = (times.dtype, events.dtype, entries.dtype) == (np.float64, np.uint8, np.float64)
        has_sizes = times.shape == events.shape == (fitted.n_rows,) and entries.shape in ((0,), times.shape)
        if not (has_types and has_sizes and self.causes.shape == (fitted.forest.width,) and len(times)):
            raise ValueError("There is not one time and one event for each row.")
        if not (0 <= times.min() <= times.max() < np.inf and 0 < events.max() <= len(self.causes) <= MOST_CAUSES):
            raise ValueError("The training rows' times or events are impossible.")


def read_lifetimes(y: Any, n_rows: int | None = None, entry: Any = None, causes: np.ndarray | None = None) -> Lifetimes:
    """`causes` are those of a fitted model. Without them, they are those that y has."""
    if isinstance(y, Lifetimes) and entry is None and n_rows in (None, len(y.times)):
        return y
    fields = _fields_of(y)
    if entry is not None and "entry" in fields:
        raise ValueError("entry is given twice: as an argument, and as a column of y. Drop one.")
    given = fields | ({} if entry is None else {"entry": entry})
    size = len(fields["time"]) if n_rows is None else n_rows
    return lifetimes_of({role: (role, as_column(own, role, size)) for role, own in given.items()}, causes)


def as_column(given: Any, name: str, n_rows: int) -> Column:
    return given if isinstance(given, Column) else column_of(given, name, n_rows, False)


def lifetimes_of(columns: dict[str, tuple[str, Column]], causes: Any = None, first_row: int = 0) -> Lifetimes:
    """From the columns for "event", "time" and perhaps "entry", each with what messages call it."""

    def refuse(is_wrong: np.ndarray, fault: str, remedy: str) -> None:
        if is_wrong.any():
            first = first_row + is_wrong.argmax()
            raise ValueError(f"{fault} in {is_wrong.sum():,} of the rows, first in row {first}. {remedy}")

    found = {}
    for role, (name, given) in columns.items():
        refuse((column := given.as_numbers()).is_missing(), f"{name} is missing", "Drop or fill those rows.")
        if role == "event":
            events, causes = _events(name, column, causes)
            continue
        found[role] = values = _durations(name, column)
        refuse(values < 0, f"{name} is negative", "Times count from 0.")
        refuse(values == np.inf, f"{name} is infinite", "A row without an event has the time when it was last seen.")
    times, entries = found["time"], found.get("entry", np.empty(0))
    if not entries.any():
        return Lifetimes(times, events, np.empty(0), causes)
    entry, remedy = columns["entry"][0], "A row is at risk only after its entry, so move those a little earlier."
    refuse(entries > times, f"{entry} is after the exit", "A row enters before its time, on the same clock.")
    refuse((entries == times) & (entries > 0) & (events > 0), f"{entry} equals the time of an event", remedy)
    return Lifetimes(times, events, np.where(entries > 0, entries, -np.inf), causes)


def _fields_of(y: Any) -> dict[str, Any]:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    names: Any = ()
    if isinstance(y, np.ndarray):
        names = y.dtype.names or ()
        if len(names) == 2 and not {"event", "time"} <= set(names):  # scikit-survival goes by position
            if y.dtype[0].kind != "b":
                raise ValueError(f"The first field of y, {names[0]!r}, must be the event as a bool, or be named event.")
            return {"event": y[names[0]], "time": y[names[1]]}
    elif isinstance(y, Mapping):
        names = y.keys()
    elif nw.dependencies.is_into_dataframe(y):
        names = nw.from_native(y).columns
    if not {"event", "time"} <= set(names) <= set(_ROLES):
        found = f"it has {listed(list(map(repr, names)), 5)}" if names else f"it is a plain {type(y).__name__}"
        raise ValueError(
            f"y must be a frame, a dict or a structured array with the columns event, time and perhaps entry: {found}."
        )
    return {name: y[name] for name in names}


def _durations(name: str, column: Column) -> np.ndarray:
    if column.kind != NUMBER:
        remedy = "Divide it by a unit" if column.kind == DURATION else "Give the time since each row's start in a unit"
        raise ValueError(f"{name} must hold numbers, but it holds {DESCRIPTIONS[column.kind]}. {remedy} such as a day.")
    return column.values.astype(np.float64)


def _events(name: str, column: Column, known: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number, and the causes."""
    column = column.as_category()
    meanings = _meanings(name, column.distinct or [], known is not None and known.dtype.kind == "U")
    found = sorted(set(meanings) - {0})
    causes = (found or [1]) if known is None else known.tolist()
    if len(causes) > MOST_CAUSES:
        raise ValueError(f"{name} has {len(causes):,} causes, but the limit is {MOST_CAUSES}. Is it the time?")
    for cause in set(found) - set(causes):
        raise ValueError(f"{name} holds {cause!r}, but the model knows only the causes {causes}, and 0 for none.")
    numbers = np.array([meaning and causes.index(meaning) + 1 for meaning in meanings], np.uint8)
    return numbers[column.values], np.array(causes)


def _meanings(name: str, levels: list[Any], names_causes: bool) -> list[Any]:
    """For each level: 0 if it is no event, and otherwise its cause."""
    if all(not isinstance(level, str) and level >= 0 and level % 1 == 0 and level < 2**63 for level in levels):
        return list(map(int, levels))
    words = [str(level).strip().lower() for level in levels]
    if set(words) <= {*_NO_EVENT, *_EVENT} and not names_causes and (_CENSORED not in words or len(words) < 3):
        return [int(word in _EVENT) for word in words]
    if names_causes or _CENSORED in words:
        return [0 if word in _NO_EVENT else str(level).strip() for level, word in zip(levels, words, strict=True)]
    unknown = [level for level, word in zip(levels, words, strict=True) if word not in {*_NO_EVENT, *_EVENT}]
    raise ValueError(
        f"{name} holds {listed(list(map(repr, unknown)), 4)}, which does not say whether there was an event. "
        "Use 1 and 0, yes and no, or true and false. For several causes use 0, 1, 2 and so on, or their names and "
        f"{_CENSORED!r}."
    )
