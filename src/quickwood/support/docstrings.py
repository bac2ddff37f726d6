"""Completes numpydoc docstrings, so that each parameter, default and example's set-up is written once."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from quickwood.support.common_docs import PARAMETERS, SETUPS

Subject = TypeVar("Subject", bound=Callable[..., Any])
_TITLE = re.compile(r"\n\n(\w+)\n-{3,}\n")
_ENTRY = re.compile(r"^(\S+) : (.+?)(?:, default=(.+))?\n((?:    .+\n?)+)", re.MULTILINE)
_STARS: dict[Any, str] = {inspect.Parameter.VAR_POSITIONAL: "*", inspect.Parameter.VAR_KEYWORD: "**"}


class Entry(NamedTuple):
    kind: str
    default: str
    text: str  # indented


def documented(subject: Subject) -> Subject:
    """List every parameter of a class or function in its docstring, with the default that its signature has.

    A text comes from the docstring itself, or else from a base class's, or else from `common_docs`.
    A class also gets its bases' attributes.
    """
    if sys.flags.optimize > 1:  # there are no docstrings
        return subject
    parameters, attributes = dict(entries_of(PARAMETERS)), dict[str, Entry]()
    for owner in getattr(subject, "__mro__", (subject,))[::-1]:
        if owner.__module__.startswith("quickwood."):
            parameters |= entries_of(sections_of(owner.__doc__).get("Parameters", ""))
            attributes |= entries_of(sections_of(owner.__doc__).get("Attributes", ""))
    if not getattr(subject, "oob_score", True) and "oob_score" not in defaults_of(subject):  # it is fixed, and off
        attributes = {name: entry for name, entry in attributes.items() if not name.startswith("oob_")}
    taken = {
        name: parameters[name]._replace(default=default)
        for name, default in defaults_of(subject).items()
        if name in parameters and name not in attributes
    }
    composed = {"Parameters": _spelled(taken), "Attributes": _spelled(attributes)}
    rest = {title: text for title, text in sections_of(subject.__doc__).items() if title not in composed}
    parts = [rest.pop("")]
    parts += [f"{title}\n{'-' * len(title)}\n{text}" for title, text in (composed | rest).items() if text]
    subject.__doc__ = "\n\n".join(parts)
    for mark, setup in SETUPS.items():
        subject.__doc__ = subject.__doc__.replace(mark, setup)
    return subject


@functools.cache
def sections_of(docstring: str | None) -> dict[str, str]:
    """By title. The text above the first title has the title ""."""
    pieces = ["", *_TITLE.split(inspect.cleandoc(docstring or ""))]
    return dict(zip(pieces[::2], pieces[1::2], strict=True))


@functools.cache
def entries_of(section: str) -> dict[str, Entry]:
    return {name: Entry(kind, default, text.rstrip()) for name, kind, default, text in _ENTRY.findall(section)}


def defaults_of(subject: Callable[..., Any]) -> dict[str, str]:
    """Each parameter as a docstring names it, stars included, and its default as text, or "" if it has none."""
    return {
        _STARS.get(own.kind, "") + name: "" if own.default is own.empty else repr(own.default).replace("'", '"')
        for name, own in inspect.signature(subject).parameters.items()
    }


def _spelled(entries: dict[str, Entry]) -> str:
    return "\n".join(
        f"{name} : {kind}{default and ', default='}{default}\n{text}" for name, (kind, default, text) in entries.items()
    )
