"""The machine code of `for ... in range(...)`: a plain counter. Numba's own is many times as long, and can raise.

A range, its iterator and the result of a step never leave their loop, so they are Python tuples of LLVM values.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native.compiler.emitters.instructions import I64
from quickwood.native.compiler.operations import implement

_RANGE, _ITERATOR = types.range_state64_type, types.range_iter64_type


def _range(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    return (I64(0), *args, I64(1)) if len(args) == 1 else (*args, I64(1))[:3]


def _start(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    start, stop, step = args[0]
    counter = cgutils.alloca_once(builder, I64)
    builder.store(start, counter)
    return counter, stop, step


def _step(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Any:
    counter, stop, step = args[0]
    value = builder.load(counter)
    builder.store(builder.add(value, step, flags=["nsw"]), counter)
    is_rising = builder.icmp_signed(">", step, I64(0))
    return value, builder.select(
        is_rising, builder.icmp_signed("<", value, stop), builder.icmp_signed(">", value, stop)
    )


def _type_range(*limits: Any) -> Any:
    are_whole = all(isinstance(limit, types.Integer | types.Boolean) for limit in limits)
    return _RANGE(*[types.int64] * len(limits)) if are_whole else None


implement(range, _type_range, _range)
implement("getiter", lambda values: _ITERATOR(_RANGE) if values == _RANGE else None, _start)
implement("iternext", lambda _: types.Pair(types.int64, types.boolean)(_ITERATOR), _step)
