"""`store_selected`: the one operation on lanes that each kind of processor needs its own code for.

LLVM's portable `vector.compress` is not used beyond a single AVX-512 register. Elsewhere it crashes.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native import compress as stubs
from quickwood.native.compiler.emitters.instructions import I1, I8, I32, I64, call_llvm, shuffle
from quickwood.native.compiler.emitters.memory import locate, write
from quickwood.native.compiler.kinds import REAL
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES

_WORDS, _BYTES = ir.VectorType(I32, 8), ir.VectorType(I8, 16)  # an AVX2 register, and a NEON one
_BITS_IN_NIBBLE = sum(bits.bit_count() << 4 * bits for bits in range(16))


def _with_avx512(builder: ir.IRBuilder, values: ir.Value, bits: ir.Value) -> ir.Value:
    size, zeros = values.type.count, values.type(None)
    mask = builder.bitcast(builder.trunc(bits, ir.IntType(size)), ir.VectorType(I1, size))
    name = "v16i32" if values.type.element == I32 else "v8f64"
    return call_llvm(builder, f"llvm.experimental.vector.compress.{name}", values.type, values, mask, zeros)


@functools.cache
def _orders(n_lanes: int, n_parts: int) -> list[list[int]]:
    """For each mask, the permutation of a register's parts that brings the chosen lanes to the front."""
    parts = range(n_parts)
    return [sorted(parts, key=lambda part: not bits >> (part * n_lanes // n_parts) & 1) for bits in range(2**n_lanes)]


def _by_table(intrinsic: str, register: ir.VectorType, builder: ir.IRBuilder, values: ir.Value, bits: ir.Value) -> Any:
    if (name := f"compress_orders_{values.type.count}") not in builder.module.globals:
        orders = list(map(register, _orders(values.type.count, register.count)))
        cgutils.global_constant(builder, name, ir.ArrayType(register, len(orders))(orders))
    order = builder.load(builder.gep(builder.module.globals[name], [I64(0), bits]))
    return builder.bitcast(
        call_llvm(builder, intrinsic, register, builder.bitcast(values, register), order), values.type
    )


def _count(builder: ir.IRBuilder, bits: ir.Value, is_arm: bool) -> ir.Value:
    if is_arm:  # which counts bits only in its vector registers
        return builder.and_(builder.lshr(I64(_BITS_IN_NIBBLE), builder.shl(bits, I64(2))), I64(15))
    return builder.ctpop(bits)


def _store_selected(flipped: int, context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    span, at, values, mask = args
    all_bits = builder.xor(builder.zext(builder.bitcast(mask, ir.IntType(LANES)), I64), I64(flipped))
    n_words, is_arm = context.processor.register_lanes, context.processor.architecture == "aarch64"
    size = n_words // 2 if signature.args[2].element == REAL else n_words
    compress: Callable[..., ir.Value]
    if n_words == 16:
        compress = _with_avx512
    elif n_words == 8:
        compress = functools.partial(_by_table, "llvm.x86.avx2.permd", _WORDS)
    elif is_arm:
        compress = functools.partial(_by_table, "llvm.aarch64.neon.tbl1.v16i8", _BYTES)
    else:  # store each lane, and move on only past a chosen one
        size, compress = 1, lambda builder, values, bits: values
    for first in range(0, LANES, size):
        part = shuffle(builder, values, values, range(first, first + size))
        chosen = builder.and_(builder.lshr(all_bits, I64(first)), I64((1 << size) - 1))
        write(builder, compress(builder, part, chosen), locate(builder, signature.args[0], span, at, part.type))
        at = builder.add(at, _count(builder, chosen, is_arm))


for _stub, _flipped in ((stubs.store_selected, 0), (stubs.store_others, (1 << LANES) - 1)):
    implement(
        _stub,
        lambda span, _, values, mask: types.none(span, types.int64, values, mask),
        functools.partial(_store_selected, _flipped),
    )
