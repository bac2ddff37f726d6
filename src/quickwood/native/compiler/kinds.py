"""Numba's types for spans, structs, lanes and the functions that kernels call."""

import typing
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from quickwood.native.lanes import LANES, Ints, Mask, Reals, Singles
from quickwood.native.memory import CHECKED, Amount, Span, Struct

INT, REAL, SINGLE, BOOL = types.int32, types.float64, types.float32, types.boolean
_POINTER = ir.IntType(8).as_pointer()


class SpanType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        self.stored = ir.LiteralStructType([_POINTER] * 3) if CHECKED else _POINTER
        super().__init__(f"span_{element}")


class StructType(types.Type):
    stored = _POINTER

    def __init__(self, struct: type[Struct], amount: Any) -> None:
        self.struct, self.amount = struct, amount
        super().__init__(struct.__name__)

    @property
    def key(self) -> Any:
        return self.struct, self.amount

    def field(self, name: str) -> Any:
        return numba_type(self.struct.hints[name], self.amount)


class LanesType(types.Type):
    def __init__(self, element: Any, count: int = LANES) -> None:
        self.element, self.count = element, count
        lane = {INT: ir.IntType(32), REAL: ir.DoubleType(), SINGLE: ir.FloatType(), BOOL: ir.IntType(1)}[element]
        self.stored = self.vector = ir.VectorType(lane, count)
        self.suffix = f"v{count}" + {REAL: "f64", SINGLE: "f32"}.get(element, "i32")
        super().__init__(f"{element}x{count}")


class Callee(types.Dummy):
    """A kernel, a primitive, an operator or a class. Which one is always known while compiling."""

    def __init__(self, function: Any) -> None:
        self.function = function
        super().__init__(getattr(function, "__name__", str(function)))

    @property
    def key(self) -> Any:
        return self.function


@register_model(SpanType)
@register_model(StructType)
@register_model(LanesType)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: SpanType | StructType | LanesType) -> None:
        super().__init__(manager, kind, kind.stored)


_PLAIN: dict[Any, Any] = {int: types.int64, float: REAL, bool: BOOL, None: types.none}
_PLAIN |= {Ints: LanesType(INT), Reals: LanesType(REAL), Singles: LanesType(SINGLE), Mask: LanesType(BOOL)}


def number_type(dtype: Any) -> Any:
    return numba.from_dtype(np.dtype(dtype))


def numba_type(hint: Any, amount: Any) -> Any:
    """The Numba type of an annotation, in a variant whose `Amount` is `amount`."""
    if hint in _PLAIN:
        return _PLAIN[hint]
    if typing.get_origin(hint) is Span:
        (element,) = typing.get_args(hint)
        return SpanType(amount if element is Amount else number_type(element))
    if typing.get_origin(hint) is tuple:
        return types.Tuple([numba_type(part, amount) for part in typing.get_args(hint)])
    if isinstance(hint, type) and issubclass(hint, Struct):
        return StructType(hint, amount)
    raise TypeError(f"A kernel cannot return {hint}, and a struct cannot hold it.")


def widened(element: Any) -> Any:
    return types.int64 if isinstance(element, types.Integer) else types.float64


def kind_of(of: Any) -> Any:
    """The element of the lanes that hold this scalar, or the elements of this span or these lanes."""
    if isinstance(of, LanesType):
        return of.element
    element = getattr(of, "element", of)
    return REAL if isinstance(element, types.Float) else BOOL if element == BOOL else INT
