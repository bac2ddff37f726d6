"""Registers operations with Numba, and defines the scalar ones that it lacks.

A primitive is emitted straight into its caller. Unlike an `@overload`, it costs no compilation of its own.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

Function = TypeVar("Function", bound=Callable[..., Any])
Typer = Callable[..., Any]
Emitter = Callable[[Any, ir.IRBuilder, Any, Any], Any]

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F32, F64 = ir.FloatType(), ir.DoubleType()


def register(function: Any, typer: Typer, emit: Emitter, *patterns: tuple[Any, ...]) -> None:
    """Teach Numba `function`. `typer` maps argument types to a signature, or to None if they do not apply."""

    class Template(AbstractTemplate):
        key = staticmethod(function)

        def generic(self, args: tuple[Any, ...], kws: dict[str, Any]) -> Any:
            return typer(*map(types.unliteral, args))

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(emit)


def primitive(typer: Typer, emit: Emitter) -> Callable[[Function], Function]:
    """Give a body-less, annotated function its machine code."""

    def decorate(stub: Function) -> Function:
        register(stub, typer, emit)
        return stub

    return decorate


def call_llvm(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    declared = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def _scalar(signature: Any, build: Callable[..., ir.Value]) -> Callable[[Function], Function]:
    return primitive(lambda *_: signature, lambda _, builder, __, args: build(builder, *args))


@_scalar(types.int64(types.float64), lambda builder, x: builder.bitcast(x, I64))
def bits_of(value: float) -> int:
    """The bit pattern of a float64."""


@_scalar(types.float64(types.int64), lambda builder, x: builder.bitcast(x, F64))
def from_bits(bits: int) -> float:
    """The float64 with this bit pattern."""


@_scalar(types.int64(types.int64), lambda builder, x: builder.sub(I64(64), builder.ctlz(x, I1(0))))
def bit_length(value: int) -> int:
    """`int.bit_length`, for values that are not negative."""


@_scalar(types.int64(types.int64), lambda builder, x: builder.cttz(x, I1(0)))
def lowest_bit(value: int) -> int:
    """The position of the lowest bit that is set."""


def _is_below(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.zext(builder.icmp_unsigned("<", first, second), I64)


@_scalar(types.int64(types.int64, types.int64), _is_below)
def is_below(first: int, second: int) -> int:
    """1 if `first < second` as unsigned integers, else 0. Adding it takes one instruction."""


def _split_mix(builder: ir.IRBuilder, key: ir.Value, counter: ir.Value) -> ir.Value:
    x = builder.add(key, builder.mul(builder.add(counter, I64(1)), I64(0x9E3779B97F4A7C15)))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = builder.mul(builder.xor(x, builder.lshr(x, I64(shift))), I64(factor))
    return builder.xor(x, builder.lshr(x, I64(31)))


@_scalar(types.int64(types.int64, types.int64), _split_mix)
def random_bits(key: int, counter: int) -> int:
    """Output number `counter` of SplitMix64 started at `key`. This stream is part of the model format."""


def _scale_down(builder: ir.IRBuilder, bits: ir.Value, limit: ir.Value) -> ir.Value:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(bits, wide), builder.zext(limit, wide))
    return builder.trunc(builder.lshr(product, wide(64)), I64)


@_scalar(types.int64(types.int64, types.int64), _scale_down)
def below(bits: int, limit: int) -> int:
    """Map 64 random bits evenly onto `range(limit)`."""


def _to_fraction(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.fmul(builder.sitofp(builder.lshr(bits, I64(11)), F64), F64(2.0**-53))


@_scalar(types.float64(types.int64), _to_fraction)
def fraction(bits: int) -> float:
    """Map 64 random bits evenly onto [0, 1)."""


def _whole(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return context.cast(builder, args[0], signature.args[0], types.int64)


@primitive(lambda value: types.int64(value), _whole)
def whole(value: float) -> int:
    """A float rounded towards zero, or a boolean as 0 or 1."""
