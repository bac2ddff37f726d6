"""Lets a package import each of its public names on first use."""

import importlib
import operator
import threading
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


def import_executors() -> None:
    """scikit-learn imports these, and a first use may come after the main thread has ended.

    Each registers a hook for that moment, which Python refuses once it has passed. Then the hook is run at once.
    """
    for module in ("concurrent.futures.thread", "concurrent.futures.process"):
        try:
            importlib.import_module(module)
        except RuntimeError:
            register, vars(threading)["_register_atexit"] = vars(threading)["_register_atexit"], operator.call
            try:
                importlib.import_module(module)
            finally:
                vars(threading)["_register_atexit"] = register
