"""Names a routine's machine code after all that it is made from, so that stale code is never found."""

import hashlib
import marshal
from collections.abc import Iterator
from importlib import resources
from types import FunctionType
from typing import Any

from quickwood import __version__
from quickwood.native.memory import CHECKED
from quickwood.native.variants import SOURCES, Callables, Variant, fields_of, has_real_amounts, kernels_of, struct_of


def _sources_in(folder: Any) -> Iterator[str]:
    for entry in sorted(folder.iterdir() if folder.is_dir() else (), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield entry.read_text("utf-8")
        elif entry.name in ("compiler", "emitters"):
            yield from _sources_in(entry)


_COMPILER = hashlib.sha256(repr((__version__, CHECKED, *_sources_in(resources.files(__package__)))).encode())


def _described(value: Any) -> Any:
    if isinstance(value, FunctionType):
        return f"{value.__module__}.{value.__qualname__}"
    return value.__name__ if isinstance(value, Callables) else value


def fingerprint(function: FunctionType, variant: Variant) -> str:
    """Variants that differ only in flags which the routine does not read have the same one.

    It is the same in every version of Python and of Numba, since the code depends on neither.
    """
    digest, kernels = _COMPILER.copy(), kernels_of(function, variant)
    for source in dict.fromkeys("".join(SOURCES[one]).encode() or marshal.dumps(one.__code__) for one in kernels):
        digest.update(source)
    for one, names in kernels.items():
        values = [(name, _described(value)) for name, value in names]
        digest.update(repr((_described(one), one.__annotations__["return"], values)).encode())
    digest.update(repr((*fields_of(struct_of(function)), has_real_amounts(function, variant))).encode())
    return f"{function.__name__}-{digest.hexdigest()[:20]}"
