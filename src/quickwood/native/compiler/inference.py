"""Numba's type inference, on the few types and operations that kernels have."""

import contextlib
import functools
import operator
from types import ModuleType
from typing import Any

from numba import types
from numba.core import errors, typeinfer, typing

from quickwood.native.compiler import operations
from quickwood.native.compiler.kinds import Callee, StructType, numba_type
from quickwood.native.variants import is_kernel


class _Typing(typing.BaseContext):
    def __init__(self, amount: Any) -> None:
        super().__init__()
        self.amount = amount

    def resolve_value_type(self, value: Any) -> Any:
        return Callee(value) if callable(value) or isinstance(value, ModuleType) else super().resolve_value_type(value)

    def resolve_function_type(self, callee: Any, args: Any, keywords: Any) -> Any:
        if keywords:
            raise errors.TypingError("Kernels take positional arguments only.")
        function = getattr(callee, "function", callee)
        if is_kernel(function):
            return numba_type(function.__annotations__["return"], self.amount)(*args)
        return operations.find(function, tuple(args))[0]

    def explain_function_type(self, callee: Any) -> str:
        return "A kernel can call kernels, hooks that its variant binds, primitives and `math`."

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        return owner.field(name) if isinstance(owner, StructType) and name in owner.struct.hints else None

    def resolve_setattr(self, owner: Any, name: str, value: Any) -> Any:
        return (field := self.resolve_getattr(owner, name)) and types.none(owner, field)

    def resolve_setitem(self, span: Any, index: Any, value: Any) -> Any:
        return operations.find(operator.setitem, (span, index, value))[0]

    def resolve_static_getitem(self, value: Any, index: int) -> Any:
        return value[index](value) if isinstance(value, types.BaseTuple) else None


class _NoWarnings:
    """Nothing here warns, and Numba's own catcher takes as long as the inference."""

    def catch_warnings(self, **_: Any) -> Any:
        return contextlib.nullcontext()


class _Inferer(typeinfer.TypeInferer):
    """Constants get plain types. Literal ones would be widened again, at the price of more rounds."""

    def typeof_const(self, assign: Any, target: Any, value: Any) -> None:
        self.add_type(target.name, self.resolve_value_type(assign, value), loc=assign.loc)

    def typeof_global(self, assign: Any, target: Any, named: Any) -> None:
        self.typeof_const(assign, target, named.value)


_typing = functools.cache(_Typing)


def infer(code: Any, signature: Any, amount: Any) -> dict[str, Any]:
    """The type of each variable."""
    if len(signature.args) != code.arg_count:
        raise errors.TypingError(f"{code.func_id.func_name} is given {len(signature.args)} arguments.", code.loc)
    inferer = _Inferer(_typing(amount), code, _NoWarnings())
    for index, (name, kind) in enumerate(zip(code.arg_names, signature.args, strict=True)):
        inferer.seed_argument(name, index, kind)
    inferer.seed_return(signature.return_type)
    inferer.build_constraint()
    try:
        inferer.propagate()
        return dict(inferer.unify()[0])
    except errors.TypingError as error:
        error.add_note(f"In the kernel {code.func_id.func_qualname}.")
        raise
