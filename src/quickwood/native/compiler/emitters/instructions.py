"""LLVM's types and instructions that several emitters share."""

from collections.abc import Iterable

from llvmlite import ir
from numba.core import cgutils

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
F64, POINTER = ir.DoubleType(), I8.as_pointer()


def call_llvm(builder: ir.IRBuilder, name: str, returns: ir.Type, *args: ir.Value) -> ir.Value:
    declared = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), args)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Iterable[int]) -> ir.Value:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))
