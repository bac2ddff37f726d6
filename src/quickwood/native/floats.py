"""Takes float lanes apart, and puts them together."""

from typing import Any

from llvmlite import ir

from quickwood.native.lanes import INT, LANES, REAL, Lanes, LanesType
from quickwood.native.primitives import I64, primitive


def _split_float(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    words = ir.VectorType(I64, LANES)
    bits = builder.sub(builder.bitcast(args[0], words), words([0x3FE6A09E667F3BCD] * LANES))
    return builder.trunc(builder.ashr(bits, words([52] * LANES)), signature.return_type.vector)


@primitive(lambda values: LanesType(INT)(values), _split_float)
def nearest_exponent(values: Lanes) -> Any:
    """For positive floats, the e that puts `value / 2**e` between the square roots of 1/2 and 2."""


def _power_of_two(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    words = ir.VectorType(I64, LANES)
    biased = builder.add(builder.sext(args[0], words), words([1023] * LANES))
    return builder.bitcast(builder.shl(biased, words([52] * LANES)), signature.return_type.vector)


@primitive(lambda exponents: LanesType(REAL)(exponents), _power_of_two)
def power_of_two(exponents: Lanes) -> Any:
    """`2.0 ** exponents`."""


def _single_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    single = builder.fptrunc(args[0], ir.VectorType(ir.FloatType(), LANES))
    return builder.bitcast(single, signature.return_type.vector)


@primitive(lambda values: LanesType(INT)(values), _single_bits)
def single_bits(values: Lanes) -> Any:
    """The bit patterns of the nearest float32 values."""


def _from_single_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    single = builder.bitcast(args[0], ir.VectorType(ir.FloatType(), LANES))
    return builder.fpext(single, signature.return_type.vector)


@primitive(lambda bits: LanesType(REAL)(bits), _from_single_bits)
def from_single_bits(bits: Lanes) -> Any:
    """The float32 values with these bit patterns."""
