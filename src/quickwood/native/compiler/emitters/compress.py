"""`store_selected`: the one operation on lanes that each kind of processor needs its own code for.

LLVM's portable `vector.compress` is not used beyond a single AVX-512 register. Elsewhere it crashes.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native import compress as stubs
from quickwood.native.compiler.emitters.instructions import I32, I64, call_llvm, shuffle
from quickwood.native.compiler.emitters.memory import locate, write
from quickwood.native.compiler.kinds import REAL
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES

_WORDS = ir.VectorType(I32, 8)  # an AVX2 register


def _with_avx512(builder: ir.IRBuilder, values: ir.Value, mask: ir.Value) -> ir.Value:
    name = "v16i32" if values.type.element == I32 else "v8f64"
    unset = values.type(ir.Undefined)
    return call_llvm(builder, f"llvm.experimental.vector.compress.{name}", values.type, values, mask, unset)


def _with_avx2(builder: ir.IRBuilder, values: ir.Value, mask: ir.Value) -> ir.Value:
    """Look up, by the mask, the permutation of words that brings the chosen lanes to the front."""
    n_lanes, name = values.type.count, f"compress_orders_{values.type.count}"
    if name not in builder.module.globals:
        orders = [
            _WORDS(sorted(range(8), key=lambda word: not bits >> (word * n_lanes // 8) & 1))
            for bits in range(2**n_lanes)
        ]
        cgutils.global_constant(builder, name, ir.ArrayType(_WORDS, len(orders))(orders))
    bits = builder.zext(builder.bitcast(mask, ir.IntType(n_lanes)), I64)
    order = builder.load(builder.gep(builder.module.globals[name], [I64(0), bits]))
    words = call_llvm(builder, "llvm.x86.avx2.permd", _WORDS, builder.bitcast(values, _WORDS), order)
    return builder.bitcast(words, values.type)


def _store_selected(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    span, at, values, mask = args
    words_per_lane = 2 if signature.args[2].element == REAL else 1
    if (n_words := context.processor.register_lanes) >= 8:
        size, compress = n_words // words_per_lane, _with_avx512 if n_words == 16 else _with_avx2
    else:  # store each lane, and move on only past a chosen one
        size, compress = 1, lambda builder, values, mask: values
    for first in range(0, LANES, size):
        part, chosen = (shuffle(builder, lanes, lanes, range(first, first + size)) for lanes in (values, mask))
        write(builder, compress(builder, part, chosen), locate(builder, signature.args[0], span, at, part.type))
        at = builder.add(at, builder.ctpop(builder.zext(builder.bitcast(chosen, ir.IntType(size)), I64)))


implement(
    stubs.store_selected, lambda span, _, values, mask: types.none(span, types.int64, values, mask), _store_selected
)
