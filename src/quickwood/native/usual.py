"""The routines and variants that users reach without an unusual option. Wheels and `quickwood warmup` compile them.

The list keeps itself. It has every routine in the package, in each variant that `expect` was told of, with every mix
of the other flags that the routine reads, unless they are unusual.
"""

import importlib
import itertools
from collections.abc import Iterator
from importlib import resources
from typing import Any

from quickwood.native.fingerprints import fingerprint
from quickwood.native.routines import Routine
from quickwood.native.variants import EXPECTED, SETTLED, Flag, Variant, flags_read, lacks_bindings


def _kernel_modules(folder: Any, package: str) -> Iterator[str]:
    """Other modules are not imported, since they may need an extra."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir() and entry.name not in ("native", "__pycache__"):
            yield from _kernel_modules(entry, f"{package}.{entry.name}")
        elif entry.name.endswith(".py") and "\nfrom quickwood.native" in entry.read_text("utf-8"):
            yield f"{package}.{entry.name.removesuffix('.py')}".removesuffix(".__init__")


def _subsets(flags: list[Flag]) -> Iterator[Variant]:
    return (frozenset(some) for size in range(len(flags) + 1) for some in itertools.combinations(flags, size))


def usual_variants(routine: Routine) -> Iterator[Variant]:
    """Some may differ only in flags that the routine does not read."""
    function = routine.function
    bases = {variant & flags_read(function, variant) for variant, only_in in EXPECTED if only_in in (None, routine)}
    for base in {Variant(), *bases}:
        if not lacks_bindings(function, base):
            free = [flag for flag in flags_read(function, base) - SETTLED if flag.is_usual]
            yield from (base | some for some in _subsets(free))


def usual_code() -> dict[str, tuple[Routine, Variant]]:
    """By fingerprint."""
    modules = [importlib.import_module(name) for name in _kernel_modules(resources.files("quickwood"), "quickwood")]
    routines = {value: None for module in modules for value in vars(module).values() if isinstance(value, Routine)}
    return {
        fingerprint(routine.function, variant): (routine, variant)
        for routine in routines
        for variant in usual_variants(routine)
    }
