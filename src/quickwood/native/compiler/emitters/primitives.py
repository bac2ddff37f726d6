"""The machine code of operations on scalars, where Numba has none that can stand alone."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native import primitives
from quickwood.native.compiler.emitters.instructions import F64, I1, I64
from quickwood.native.compiler.operations import implement


def _scalar(stub: Any, signature: Any, build: Callable[..., ir.Value]) -> None:
    implement(stub, lambda *_: signature, lambda _, builder, __, args: build(builder, *args))


_scalar(primitives.bits_of, types.int64(types.float64), lambda builder, x: builder.bitcast(x, I64))


_scalar(primitives.from_bits, types.float64(types.int64), lambda builder, x: builder.bitcast(x, F64))


_scalar(
    primitives.bit_length, types.int64(types.int64), lambda builder, x: builder.sub(I64(64), builder.ctlz(x, I1(0)))
)


_scalar(primitives.bit_count, types.int64(types.int64), lambda builder, x: builder.ctpop(x))


_scalar(primitives.lowest_bit, types.int64(types.int64), lambda builder, x: builder.cttz(x, I1(0)))


def _is_below(builder: ir.IRBuilder, first: ir.Value, second: ir.Value) -> ir.Value:
    return builder.zext(builder.icmp_unsigned("<", first, second), I64)


_scalar(primitives.is_below, types.int64(types.int64, types.int64), _is_below)


def _split_mix(builder: ir.IRBuilder, key: ir.Value, counter: ir.Value) -> ir.Value:
    x = builder.add(key, builder.mul(builder.add(counter, I64(1)), I64(0x9E3779B97F4A7C15)))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        x = builder.mul(builder.xor(x, builder.lshr(x, I64(shift))), I64(factor))
    return builder.xor(x, builder.lshr(x, I64(31)))


_scalar(primitives.random_bits, types.int64(types.int64, types.int64), _split_mix)


def _scale_down(builder: ir.IRBuilder, bits: ir.Value, limit: ir.Value) -> ir.Value:
    wide = ir.IntType(128)
    product = builder.mul(builder.zext(bits, wide), builder.zext(limit, wide))
    return builder.trunc(builder.lshr(product, wide(64)), I64)


_scalar(primitives.below, types.int64(types.int64, types.int64), _scale_down)


def _to_fraction(builder: ir.IRBuilder, bits: ir.Value) -> ir.Value:
    return builder.fmul(builder.sitofp(builder.lshr(bits, I64(11)), F64), F64(2.0**-53))


_scalar(primitives.fraction, types.float64(types.int64), _to_fraction)


def _conversion(stub: Any, target: Any) -> None:
    """Arguments are cast to what a signature asks for, so nothing is left to emit."""
    implement(stub, lambda _: target(target), lambda _, __, ___, args: args[0])


_conversion(primitives.whole, types.int64)
_conversion(int, types.int64)
_conversion(float, types.float64)
_conversion(bool, types.boolean)
for _number in (np.int32, np.int64, np.float32, np.float64):
    _conversion(_number, getattr(types, _number.__name__))
_scalar(np.isnan, types.boolean(types.float64), lambda builder, x: builder.fcmp_unordered("uno", x, x))


def _is_among(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    options = cgutils.unpack_tuple(builder, args[0])
    return functools.reduce(builder.or_, [builder.icmp_signed("==", option, args[1]) for option in options])


implement(
    operator.contains, lambda among, _: types.boolean(types.UniTuple(types.int64, len(among)), types.int64), _is_among
)
