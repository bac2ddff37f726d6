"""Compiles kernels into routines: cached machine code, one copy for each variant that is used.

A `@routine` takes one struct and returns an int. Python calls it without the GIL, and other routines call
it by address. A `@kernel` is a helper, compiled into each routine that calls it. Both may test `Flag`
globals, which are constants by the time Numba sees them, so a variant pays nothing, in compile time or
in run time, for the branches that it does not take. They may also call a `@hook`, which each variant binds
to a kernel of its choice.
"""

import ctypes
import functools
import hashlib
import os
import re
import sys
import threading
import typing
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import compiler
from numba.core.registry import cpu_target

from quickwood.native.lanes import LANES_TYPES
from quickwood.native.memory import CHECKED, Amount, Span, Struct, numba_type
from quickwood.native.primitives import register

Function = TypeVar("Function", bound=Callable[..., Any])
_KERNELS: set[Any] = set()
_HOOKS: set[Any] = set()
_compiling = threading.RLock()


class Flag:
    """A compile-time switch. A variant is the set of flags that are on."""

    def __init__(self, name: str) -> None:
        self.name = name


class Binding(Flag):
    """In a variant that has this flag, calls of `hook` go to `target`."""

    def __init__(self, hook: Any, target: Any) -> None:
        super().__init__(f"{hook.__name__}={target.__module__}.{target.__name__}")
        self.hook, self.target = hook, target


Variant = frozenset[Flag]
REAL_AMOUNTS = Flag("real_amounts")  # `Amount` is float64, not int32


def variant_of(switches: dict[Flag, Any]) -> Variant:
    """The flags whose value is true."""
    return frozenset(flag for flag, on in switches.items() if on)


def kernel(function: Function) -> Function:
    """Mark a helper of routines. Its return annotation is its Numba return type."""
    _KERNELS.add(function)
    return function


def hook(stub: Function) -> Function:
    """Mark a body-less function that stands for a kernel which the variant chooses."""
    _HOOKS.add(stub)
    return stub


@functools.cache
def bind(stub: Any, target: Any) -> Binding:
    return Binding(stub, target)


def _binding_of(value: Any, variant: Variant) -> Binding | None:
    if not (isinstance(value, FunctionType) and value in _HOOKS):
        return None
    return next(flag for flag in variant if isinstance(flag, Binding) and flag.hook is value)


def _named_globals(function: Any) -> dict[str, Any]:
    return {name: function.__globals__[name] for name in function.__code__.co_names if name in function.__globals__}


def _is_kernel(value: Any) -> bool:
    return isinstance(value, FunctionType) and value in _KERNELS


@functools.cache
def _amount_fields(struct: Any) -> list[str]:
    return [name for name, hint in struct.hints.items() if hint == Span[Amount]]


@functools.cache
def _flags_read(function: Any, variant: Variant) -> Variant:
    """The flags that a function and its kernels depend on."""
    flags: set[Flag] = set()
    for value in _named_globals(function).values():
        if binding := _binding_of(value, variant):
            flags |= {binding} | _flags_read(binding.target, variant)
        elif isinstance(value, Flag):
            flags.add(value)
        elif _is_kernel(value):
            flags |= _flags_read(value, variant)
    if set().union(*map(_amount_fields, Struct.__subclasses__())).intersection(function.__code__.co_names):
        flags.add(REAL_AMOUNTS)
    return frozenset(flags)


class _Specialiser:
    """Copies a routine and its kernels, with the flags of one variant in their globals."""

    def __init__(self, variant: Variant) -> None:
        self.variant = variant
        self.amount = types.float64 if REAL_AMOUNTS in variant else types.int32
        self.copies: dict[Any, Any] = {}
        self.compiled: dict[Any, Any] = {}

    def copy(self, function: Any) -> Any:
        if function not in self.copies:
            names = dict(function.__globals__)
            for name, value in _named_globals(function).items():
                if isinstance(value, Flag):
                    names[name] = value in self.variant
                elif _is_kernel(value):
                    names[name] = self.copy(value)
                elif binding := _binding_of(value, self.variant):
                    names[name] = self.copy(binding.target)
            self.copies[function] = copy = FunctionType(function.__code__, names, function.__name__)
            hint = function.__annotations__["return"]
            returns = LANES_TYPES.get(hint) or numba_type(hint, self.amount)
            register(copy, lambda *args: returns(*args), functools.partial(self.emit_call, copy))
        return self.copies[function]

    def emit_call(self, function: Any, context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
        # A kernel goes into its routine's own library, unfinished. As a dispatcher it would be optimised
        # and turned into machine code once alone, and once more for each level of callers.
        key = (function, signature.args)
        if key not in self.compiled:
            flags = compiler.Flags()
            flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
            flags.forceinline = True
            flags.nrt, flags.error_model = False, "numpy"
            library = context.active_code_library
            self.compiled[key] = compiler.compile_extra(
                context.typing_context, context, function, signature.args, signature.return_type, flags, {}, library
            ).fndesc
            # Once it is inlined, LLVM may drop it.
            library.get_function(self.compiled[key].mangled_name).linkage = "linkonce_odr"
        _keep_loops_as_written(builder.function)
        return context.call_internal_no_propagate(builder, self.compiled[key], signature, args)[1]


def _keep_loops_as_written(function: ir.Function) -> None:
    # Most loops here run a few times. This keeps LLVM from vectorising them, which would slow them and it.
    function.attributes.add("noimplicitfloat")


@functools.cache
def _source_digest(module: str) -> bytes:
    """A hash of a module's source, and of all the package's modules that it imports."""
    source = Path(cast(str, sys.modules[module].__file__)).read_bytes()
    digest = hashlib.sha256(source)
    for package in re.findall(rb"^from (quickwood[\w.]*) import ", source, re.MULTILINE):
        if not hasattr(sys.modules[package.decode()], "__path__"):
            digest.update(_source_digest(package.decode()))
    return digest.digest()


def _cache_name(function: Any, variant: Variant) -> str:
    """Numba's cache watches only a routine's own file, and takes no lock.

    This name covers the kernels that it calls too, so stale code is never loaded. It also gives each variant
    and processor a file of its own, so processes that start cold together can only write equal files.
    """
    target = cpu_target.target_context.codegen().magic_tuple()
    homes = {function.__module__, *(flag.target.__module__ for flag in variant if isinstance(flag, Binding))}
    identity = (list(map(_source_digest, sorted(homes))), sorted(flag.name for flag in variant), target, CHECKED)
    return f"{function.__name__}_{hashlib.sha256(repr(identity).encode()).hexdigest()[:16]}"


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("quickwood: compiling for this processor. It takes some seconds, once.", file=sys.stderr)


class _AnnouncingCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        _announce()
        return super().define_pipelines()


class Routine:
    """A function of one struct, compiled on first use for each variant."""

    def __init__(self, function: Callable[[Any], int]) -> None:
        self.function = function
        self.entries: dict[Variant, Any] = {}
        self.compiled: dict[Variant, Any] = {}

    def __call__(self, argument: Struct, variant: Variant = frozenset()) -> int:
        return (self.entries.get(variant) or self.entry(variant))(ctypes.addressof(argument))

    def address(self, variant: Variant = frozenset()) -> int:
        """Compile if need be, and return what kernels pass to `call`."""
        return cast(int, ctypes.cast(self.entry(variant), ctypes.c_void_p).value)

    def entry(self, variant: Variant) -> Any:
        if variant not in self.entries:
            with _compiling:
                relevant = variant & _flags_read(self.function, variant)
                if relevant not in self.compiled:
                    self.compiled[relevant] = self._compile(relevant)
                prototype = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)
                self.entries[variant] = prototype(self.compiled[relevant].address)
        return self.entries[variant]

    def _compile(self, variant: Variant) -> Any:
        specialiser = _Specialiser(variant)
        function = specialiser.copy(self.function)
        function.__qualname__ = _cache_name(self.function, variant)
        struct = next(iter(typing.get_type_hints(self.function).values()))
        signature = types.int64(numba_type(struct, specialiser.amount))
        options = {"pipeline_class": _AnnouncingCompiler, "error_model": "numpy", "_nrt": False}
        try:
            return numba.cfunc(signature, cache=True, **options)(function)
        except (RuntimeError, OSError):  # no folder can be written, or the disk is full
            specialiser.compiled.clear()
            return numba.cfunc(signature, **options)(function)


routine = Routine


if hasattr(os, "register_at_fork"):
    # A child forked in mid-compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )
