"""The machine code that takes float lanes apart, and puts them together."""

from typing import Any

from llvmlite import ir

from quickwood.native import floats
from quickwood.native.compiler.emitters.instructions import I64
from quickwood.native.compiler.kinds import INT, REAL, LanesType
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES


def _split_float(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    words = ir.VectorType(I64, LANES)
    bits = builder.sub(builder.bitcast(args[0], words), words([0x3FE6A09E667F3BCD] * LANES))
    return builder.trunc(builder.ashr(bits, words([52] * LANES)), signature.return_type.vector)


implement(floats.nearest_exponent, lambda values: LanesType(INT)(values), _split_float)


def _power_of_two(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    words = ir.VectorType(I64, LANES)
    biased = builder.add(builder.sext(args[0], words), words([1023] * LANES))
    return builder.bitcast(builder.shl(biased, words([52] * LANES)), signature.return_type.vector)


implement(floats.power_of_two, lambda exponents: LanesType(REAL)(exponents), _power_of_two)


def _single_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    single = builder.fptrunc(args[0], ir.VectorType(ir.FloatType(), args[0].type.count))
    return builder.bitcast(single, signature.return_type.vector)


implement(floats.single_bits, lambda values: LanesType(INT, values.count)(values), _single_bits)


def _from_single_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    single = builder.bitcast(args[0], ir.VectorType(ir.FloatType(), LANES))
    return builder.fpext(single, signature.return_type.vector)


implement(floats.from_single_bits, lambda bits: LanesType(REAL)(bits), _from_single_bits)
