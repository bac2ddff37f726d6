"""Finds the signature and the machine code of an operator or a primitive, for the types of its arguments.

Arithmetic on scalars, and `math`, are Numba's own. Its arrays, containers and runtime are left out: they take longer
to import than a routine takes to compile, and code that used them could not be loaded without Numba.
"""

import functools
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import base, callconv, typing
from numba.core.typing import mathdecl, templates
from numba.cpython import mathimpl

from quickwood.native.processors import Processor

Typer = Callable[..., Any]
Emitter = Callable[[Any, ir.IRBuilder, Any, Any], Any]
_OURS: dict[Any, list[tuple[Typer, Emitter]]] = defaultdict(list)


def implement(function: Any, typer: Typer, emit: Emitter) -> None:
    """`typer` maps the arguments' types to a signature, or to None if they do not apply."""
    _OURS[function].append((typer, emit))


class _ScalarTyping(typing.BaseContext):
    def load_additional_registries(self) -> None:
        self.install_registry(mathdecl.registry)


SCALARS = _ScalarTyping()


class Context(base.BaseContext):
    """What emitters are given: Numba's casts, constants and LLVM types, and the processor to compile for."""

    error_model = callconv.NumpyErrorModel(None)  # dividing by zero raises nothing

    def __init__(self, processor: Processor) -> None:
        super().__init__(SCALARS, "cpu")
        self.processor = processor
        self.refresh()

    def load_additional_registries(self) -> None:
        from numba.cpython import builtins, numbers, tupleobj  # noqa: F401

        self.install_registry(mathimpl.registry)

    def add_linking_libs(self, libs: Any) -> None:
        """Nothing is linked."""


@functools.cache
def find(function: Any, args: tuple[Any, ...]) -> tuple[Any, Emitter | None]:
    """Both are None if kernels cannot make this call."""
    for typer, emit in _OURS[function]:
        if signature := typer(*args):
            return signature, emit
    if all(isinstance(arg, types.Number | types.Boolean) for arg in args):
        for template in getattr(SCALARS._lookup_global(function), "templates", ()):
            # An overload would be compiled by the whole of Numba.
            if not issubclass(template, templates._OverloadFunctionTemplate) and (
                signature := template(SCALARS).apply(args, {})
            ):
                return signature, functools.partial(_emit_scalar, template.key)
    return None, None


def _emit_scalar(function: Any, context: Context, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return context._defns[function].find(signature.args)(context, builder, signature, args)
