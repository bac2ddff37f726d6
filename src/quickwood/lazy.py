"""Lets a package import each of its public names on first use."""

import importlib
from collections.abc import Callable
from typing import Any


def on_first_use(names: dict[str, Any], homes: dict[str, str]) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for a package, from its globals and the module that holds each name."""

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {names['__name__']!r} has no attribute {name!r}")
        names[name] = getattr(importlib.import_module(f"{names['__name__']}.{homes[name]}"), name)
        return names[name]

    return get, lambda: sorted({*names, *homes})
