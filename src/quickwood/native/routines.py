"""Routines: machine code that is found or compiled on first use, one copy for each variant that is used.

A `@routine` takes one struct and returns an int. Python calls it without the GIL, and other routines call
it by address. A `@kernel` is a helper, compiled into each routine that calls it. Both may test `Flag`
globals, which are constants by the time Numba sees them, so a variant pays nothing, in compile time or
in run time, for the branches that it does not take. They may also call a `@hook`, which each variant binds
to a kernel of its choice.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, cast

from quickwood.native import cache, processors
from quickwood.native.fingerprints import fingerprint
from quickwood.native.memory import Struct
from quickwood.native.variants import REAL_AMOUNTS, Flag, Variant, bind, expect, hook, kernel, variant_of

__all__ = ["REAL_AMOUNTS", "Flag", "Variant", "bind", "expect", "hook", "kernel", "variant_of"]

_loaded: dict[str, Any] = {}  # by fingerprint
_loading = threading.RLock()


class Routine:
    """A function of one struct, compiled on first use for each variant."""

    def __init__(self, function: Callable[[Any], int]) -> None:
        self.function = cast(FunctionType, kernel(function))
        self.entries: dict[Variant, Any] = {}

    def __call__(self, argument: Struct, variant: Variant = frozenset()) -> int:
        return (self.entries.get(variant) or self.entry(variant))(ctypes.addressof(argument))

    def address(self, variant: Variant = frozenset()) -> int:
        """Compile if need be, and return what kernels pass to `call`."""
        return cast(int, ctypes.c_void_p.from_buffer(self.entries.get(variant) or self.entry(variant)).value)

    def entry(self, variant: Variant = frozenset()) -> Any:
        compile_together([(self, variant)])
        return self.entries[variant]


routine = Routine


def compile_together(wanted: Iterable[tuple[Routine, Variant]]) -> None:
    """Make these ready to call. Those that are neither prebuilt nor cached are compiled, on all cores."""
    if not (wanted := [(one, variant) for one, variant in wanted if variant not in one.entries]):
        return
    with _loading:
        names, missing = {(one, variant): fingerprint(one.function, variant) for one, variant in wanted}, {}
        for (one, variant), name in names.items():
            if name in _loaded:
                continue
            if code := cache.find(name):
                _loaded[name] = processors.load(code)
            else:
                missing[name] = one.function, variant
        if missing:
            _compile(missing)
        for (one, variant), name in names.items():
            one.entries[variant] = _loaded[name]


def _compile(jobs: dict[str, tuple[FunctionType, Variant]]) -> None:
    from quickwood.native.compiler.pool import compile_all

    compiled = {}

    def deliver(name: str, code: bytes) -> None:
        compiled[name] = code
        cache.keep(name, code)

    compile_all(jobs, processors.host(), deliver)
    _loaded.update({name: processors.load(code) for name, code in compiled.items()})


if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit locks that nobody releases.
    os.register_at_fork(before=_loading.acquire, after_in_parent=_loading.release, after_in_child=_loading.release)
