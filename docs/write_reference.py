"""Writes the part of reference.md that comes from the docstrings: python docs/write_reference.py"""

import importlib
import inspect
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from sklearn.base import BaseEstimator

from quickwood.support.common_docs import PARAMETERS
from quickwood.support.docstrings import Entry, defaults_of, entries_of, sections_of

PAGE = Path(__file__).with_name("reference.md")
MARK = "<!-- docs/write_reference.py writes the rest of this page from the docstrings. -->\n"
PACKAGES = (
    "",
    ".survival",
    ".causal",
    ".inspection",
    ".proximity",
    ".convert",
    ".evaluation",
    ".report",
    ".tables",
    ".dask",
)
COMMON = entries_of(PARAMETERS)


def public_names() -> dict[str, Any]:
    modules = (importlib.import_module(f"quickwood{package}") for package in PACKAGES)
    return {f"{module.__name__}.{name}": getattr(module, name) for module in modules for name in module.__all__}


def is_estimator(subject: Any) -> bool:
    return inspect.isclass(subject) and issubclass(subject, BaseEstimator)


def methods_of(subject: Any) -> dict[str, Any]:
    """The public ones that are quickwood's own."""
    found = inspect.getmembers(subject, inspect.isfunction) if inspect.isclass(subject) else []
    return {name: own for name, own in found if name[0] != "_" and own.__module__.startswith("quickwood")}


def entries(subject: Any, title: str) -> dict[str, Entry]:
    return entries_of(sections_of(subject.__doc__).get(title, ""))


def _line(text: str) -> str:
    return " ".join(text.split())


def _table(titles: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(_line, row))} |" for row in [titles, ["---"] * len(titles), *rows])


def _summary(subject: Any) -> str:
    return _line(sections_of(subject.__doc__)[""])


def _call(name: str, function: Any) -> str:
    kinds, parts = inspect.signature(function).parameters, []
    for own, default in defaults_of(function).items():
        if own in kinds and kinds[own].kind == inspect.Parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        parts += [own + (default and f"={default}")] * (own != "self")
    return f"`{name}({', '.join(parts)})`"


def _details(subject: Any) -> Iterator[str]:
    """Parameters that mean what they mean everywhere are left out."""
    for name, entry in (entries(subject, "Parameters") | entries(subject, "Attributes")).items():
        if entry._replace(default="") != COMMON.get(name):
            yield f"`{name}` ({entry.kind}): {_line(entry.text)}"
    for title in ("Returns", "Yields"):
        for head, text in re.findall(r"^(\S.*)\n((?:    .+\n?)+)", sections_of(subject.__doc__).get(title, ""), re.M):
            yield f"{title} {head.replace(' : ', ', ')}: {_line(text)}"


def _item(name: str, function: Any, note: str = "") -> str:
    return "\n  - ".join([f"- {_call(name, function)}{note}. {_summary(function)}", *_details(function)])


def _owners(owners: list[str], estimators: dict[str, Any]) -> str:
    others = [name for name in estimators if name not in owners]
    if len(others) < len(owners):
        return "all but " + ", ".join(others) if others else "all"
    return ", ".join(owners)


def _merged(estimators: dict[str, Any], members_of: Any) -> Iterator[tuple[str, Any, str]]:
    """Each member that some of the estimators share, once, with the estimators that have it."""
    owners: dict[tuple[str, Any], list[str]] = {}
    for owner, estimator in estimators.items():
        for member in members_of(estimator).items():
            owners.setdefault(member, []).append(owner)
    for (name, member), own in sorted(owners.items(), key=lambda item: item[0][0]):
        yield name, member, _owners(own, estimators)


def _estimators(estimators: dict[str, Any]) -> Iterator[str]:
    yield "## Estimators"
    yield _table(["class", "what it is"], ([f"`{name}`", _summary(own)] for name, own in estimators.items()))
    estimators = {own.__name__: own for own in estimators.values()}
    yield "### Parameters"
    rows, last = [], None
    for name, (kind, default, text), owners in _merged(estimators, lambda own: entries(own, "Parameters")):
        rows.append([f"`{name}`", f"`{default}`", "The same." if text == last else f"{kind}. {text}", owners])
        last = text
    yield _table(["parameter", "default", "meaning", "of"], rows)
    yield "### Attributes"
    attributes = _merged(estimators, lambda own: entries(own, "Attributes"))
    yield _table(["attribute", "holds", "of"], ([f"`{n}`", f"{e.kind}. {e.text}", of] for n, e, of in attributes))
    yield "### Methods"
    yield "`score`, `get_params`, `set_params` and `fit_transform` are scikit-learn's own."
    yield "\n".join(_item(name, own, f", of {owners}") for name, own, owners in _merged(estimators, methods_of))


def _parts() -> Iterator[str]:
    names, last = public_names(), None
    yield from _estimators({name: own for name, own in names.items() if is_estimator(own)})
    yield "## Common arguments"
    yield "These mean the same in every method and function that does not say otherwise."
    taken = {name for own in names.values() if is_estimator(own) for name in defaults_of(own)} - {"random_state"}
    yield _table(["name", "meaning"], ([f"`{n}`", f"{e.kind}. {e.text}"] for n, e in COMMON.items() if n not in taken))
    for path, subject in names.items():
        package, _, name = path.rpartition(".")
        if is_estimator(subject):
            continue
        if package != last:
            yield f"## {(last := package)}"
        if inspect.isclass(subject):
            lines = [f"- class `{name}`. {_summary(subject)}", *_details(subject)]
            lines += [_item(f".{method}", own)[2:].replace("\n", "\n  ") for method, own in methods_of(subject).items()]
            yield "\n  - ".join(lines)
        else:
            yield _item(name, subject)


def page() -> str:
    return PAGE.read_text("utf-8").partition(MARK)[0] + MARK + "\n" + "\n\n".join(_parts()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
