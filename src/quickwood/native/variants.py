"""Kernels, flags and hooks: what a routine is made of in one variant."""

import functools
import linecache
import typing
from collections.abc import Callable, Iterator
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from quickwood.native.memory import Amount, Span, Struct

Function = TypeVar("Function", bound=Callable[..., Any])
Callables = FunctionType | BuiltinFunctionType | np.ufunc | type
Names = tuple[tuple[str, Any], ...]
SOURCES: dict[Any, list[str]] = {}  # for each kernel, the lines of its module
_HOOKS: set[Any] = set()


class Flag:
    """A compile-time switch. A variant is the set of flags that are on.

    Code for a flag that only an unusual option turns on is left out of wheels, and compiles on first use.
    """

    def __init__(self, name: str, is_usual: bool = True) -> None:
        self.name, self.is_usual = name, is_usual

    def __repr__(self) -> str:
        return self.name


class Binding(Flag):
    """In a variant that has this flag, calls of `hook` go to `target`."""

    def __init__(self, hook: Any, target: Any) -> None:
        super().__init__(f"{hook.__name__}={target.__module__}.{target.__name__}")
        self.hook, self.target = hook, target


Variant = frozenset[Flag]
REAL_AMOUNTS = Flag("real_amounts")  # `Amount` is float64, not int32
EXPECTED: set[tuple[Variant, Any]] = set()
SETTLED: set[Flag] = set()  # those that `expect` was told of, on or off


def variant_of(switches: dict[Flag, Any]) -> Variant:
    """The flags whose value is true."""
    return frozenset(flag for flag, on in switches.items() if on)


def expect(switches: dict[Flag, Any], only_in: Any = None) -> None:
    """For bindings, and flags that depend on each other: say at import that this mix of them is a usual one.

    Wheels then have them in such mixes alone: in every routine that reads them, or `only_in` one.
    """
    EXPECTED.add((variant_of(switches), only_in))
    SETTLED.update(switches)


def kernel(function: Function) -> Function:
    """Mark a helper of routines. Its return annotation is its Numba return type."""
    # The source is read now, while it is what was imported. By the first call the file may have been replaced.
    linecache.checkcache(function.__code__.co_filename)
    SOURCES[function] = linecache.getlines(function.__code__.co_filename, function.__globals__)
    return function


def is_kernel(value: Any) -> bool:
    return isinstance(value, FunctionType) and value in SOURCES


def hook(stub: Function) -> Function:
    """Mark a body-less function that stands for a kernel which the variant chooses."""
    _HOOKS.add(stub)
    return stub


@functools.cache
def bind(stub: Any, target: Any) -> Binding:
    return Binding(stub, target)


def _outer_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """All that a function may read from outside itself, however it was imported."""
    code = function.__code__
    scope = {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    scope |= {name: cell.cell_contents for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True)}
    found: list[tuple[str, Any, tuple[Any, ...]]] = [(name, value, ()) for name, value in scope.items()]
    for name, value, path in found:
        if not isinstance(value, ModuleType):
            yield name, value
        elif value not in path:
            inner = vars(value)
            found += [(f"{name}.{part}", inner[part], (*path, value)) for part in code.co_names if part in inner]


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float | np.generic)


def names_in(function: FunctionType, variant: Variant) -> Names:
    """The constants and functions that a kernel names. Flags have become booleans, and hooks their kernels."""
    targets = {flag.hook: flag.target for flag in variant if isinstance(flag, Binding)}
    names = {}
    for name, value in _outer_values(function):
        if isinstance(value, Flag):
            names[name] = value in variant
        elif isinstance(value, Callables) or _is_constant(value):
            names[name] = targets.get(value, value)
    return tuple(sorted(names.items()))


def kernels_of(function: FunctionType, variant: Variant) -> dict[FunctionType, Names]:
    """A routine and every kernel that it may reach, each with its `names_in`."""
    kernels, waiting = {}, [function]
    for one in waiting:
        if one not in kernels:
            kernels[one] = names_in(one, variant)
            waiting += [value for _, value in kernels[one] if is_kernel(value)]
    return kernels


def flags_read(function: FunctionType, variant: Variant) -> Variant:
    """Whether on or off. Bindings, and `REAL_AMOUNTS`, count only if the variant has them."""
    values = [value for one in kernels_of(function, variant) for _, value in _outer_values(one)]
    bindings = {flag for flag in variant if isinstance(flag, Binding) and any(flag.hook is value for value in values)}
    amounts = variant_of({REAL_AMOUNTS: has_real_amounts(function, variant)})
    return amounts.union(bindings, (value for value in values if isinstance(value, Flag)))


def lacks_bindings(function: FunctionType, variant: Variant) -> bool:
    return any(value in _HOOKS for names in kernels_of(function, variant).values() for _, value in names)


def struct_of(function: FunctionType) -> type[Struct]:
    """The argument of a routine."""
    return next(iter(typing.get_type_hints(function).values()))


def fields_of(struct: type[Struct]) -> Iterator[tuple[str, Any]]:
    """Each field's name and annotation, those of inner structs too."""
    for name, hint in struct.hints.items():
        yield name, hint
        if isinstance(hint, type) and issubclass(hint, Struct):
            yield from fields_of(hint)


def has_real_amounts(function: FunctionType, variant: Variant) -> bool:
    """False also if the routine cannot tell. An amount comes only from a field of its argument, or from a result."""
    if REAL_AMOUNTS not in variant:
        return False
    fields = {name for name, hint in fields_of(struct_of(function)) if hint == Span[Amount]}
    kernels = kernels_of(function, variant)
    return any(
        fields.intersection(one.__code__.co_names) or _has_amount(one.__annotations__["return"]) for one in kernels
    )


def _has_amount(hint: Any) -> bool:
    return hint is Amount or any(map(_has_amount, typing.get_args(hint)))
