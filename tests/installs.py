"""Hides the packages that a `pip install` line would not have brought."""

import importlib.metadata
import shlex
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
_HIDING = """
import importlib.machinery as _machinery, sys as _sys

class _Finder(_machinery.PathFinder):
    @classmethod
    def find_spec(cls, name, *others):
        return None if name in {hidden} else super().find_spec(name, *others)

_sys.meta_path[_sys.meta_path.index(_machinery.PathFinder)] = _Finder
"""


def _requirements(name, extra):
    if name == "quickwood":
        texts = PROJECT["optional-dependencies"][extra] if extra else PROJECT["dependencies"]
    else:
        texts = importlib.metadata.requires(name) or []
    return [own for own in map(Requirement, texts) if not own.marker or own.marker.evaluate({"extra": extra})]


def with_only(arguments):
    """The start of a script, for the arguments of `pip install` in a clone."""
    waiting, seen = [Requirement(word.replace(".", "quickwood", 1)) for word in shlex.split(arguments)], set()
    while waiting:
        wanted = waiting.pop()
        for part in {(canonicalize_name(wanted.name), extra) for extra in ("", *wanted.extras)} - seen:
            seen.add(part)
            waiting += _requirements(*part)
    installed, sources = {name for name, _ in seen}, importlib.metadata.packages_distributions()
    return _HIDING.format(
        hidden={name for name, own in sources.items() if installed.isdisjoint(map(canonicalize_name, own))}
    )
