"""The machine code that moves lanes to and from memory."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native import moves
from quickwood.native.compiler.emitters.instructions import I1, I32, I64, call_llvm, shuffle
from quickwood.native.compiler.emitters.lanes import convert
from quickwood.native.compiler.emitters.memory import locate, read, write
from quickwood.native.compiler.kinds import INT, LanesType, kind_of
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES


def _load(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    span, lanes = signature.args[0], signature.return_type
    stored = ir.VectorType(context.get_value_type(span.element), lanes.count)
    values = read(builder, locate(builder, span, args[0], args[1], stored))
    return values if stored == lanes.vector else builder.fpext(values, lanes.vector)


implement(moves.load, lambda span, _: LanesType(kind_of(span))(span, types.int64), _load)


implement(moves.load_two, lambda span, _: LanesType(kind_of(span), 2)(span, types.int64), _load)


implement(moves.load_four, lambda span, _: LanesType(kind_of(span), 4)(span, types.int64), _load)


implement(moves.load_double, lambda span, _: LanesType(kind_of(span), 2 * LANES)(span, types.int64), _load)


implement(moves.load_quadruple, lambda span, _: LanesType(kind_of(span), moves.QUADRUPLE)(span, types.int64), _load)


implement(moves.load_like, lambda span, _, like: LanesType(kind_of(span), like.count)(span, types.int64, like), _load)


def _load_first(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    lanes, (span, at, size) = signature.return_type, args
    size = builder.select(builder.icmp_signed("<", size, I64(LANES)), size, I64(LANES))
    locate(builder, signature.args[0], span, builder.add(at, builder.sub(size, I64(1))), lanes.vector.element)
    start = locate(builder, signature.args[0], span, at, lanes.vector.element)
    limits = convert(context, builder, size, types.int64, LanesType(INT))
    wanted = builder.icmp_signed("<", limits.type(list(range(LANES))), limits)
    name, loaded = f"llvm.masked.load.{lanes.suffix}.p0", cgutils.alloca_once(builder, lanes.vector)
    # Without AVX-512 a masked load is slow, so it is kept for the loads that need it.
    is_whole = I1(0) if context.processor.register_lanes == LANES else builder.icmp_signed("==", size, I64(LANES))
    with builder.if_else(is_whole) as (whole, partial):
        with whole:
            builder.store(read(builder, builder.bitcast(start, lanes.vector.as_pointer())), loaded)
        with partial:
            builder.store(call_llvm(builder, name, lanes.vector, start, I32(1), wanted, lanes.vector(None)), loaded)
    return builder.load(loaded)


implement(moves.load_first, lambda span, *_: LanesType(kind_of(span))(span, types.int64, types.int64), _load_first)


def _store(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    span, given = signature.args[0], signature.args[2]
    target = LanesType(kind_of(span), getattr(given, "count", LANES))
    values = convert(context, builder, args[2], given, target)
    write(builder, values, locate(builder, span, args[0], args[1], values.type))


implement(moves.store, lambda span, _, values: types.none(span, types.int64, values), _store)


def _gathered(builder: ir.IRBuilder, signature: Any, args: Any, stride: ir.Value, item: ir.Type) -> list[ir.Value]:
    """Plain loads: gather instructions are slower on AMD, and on Intel with its current microcode."""
    places = (read(builder, locate(builder, signature.args[1], args[1], I64(lane), I32)) for lane in range(LANES))
    starts = (builder.mul(builder.zext(place, I64), stride) for place in places)
    return [read(builder, locate(builder, signature.args[0], args[0], start, item)) for start in starts]


def _vector_of(builder: ir.IRBuilder, items: list[ir.Value]) -> ir.Value:
    vector = ir.VectorType(items[0].type, len(items))(None)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, I32(lane))
    return vector


def _gather(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    stride = args[2] if len(args) > 2 else I64(1)
    return _vector_of(builder, _gathered(builder, signature, args, stride, signature.return_type.vector.element))


implement(moves.gather_words, lambda source, rows, _: LanesType(INT)(source, rows, types.int64), _gather)


implement(moves.gather, lambda span, places: LanesType(kind_of(span))(span, places), _gather)


def _gather_pairs(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    """Pairs are placed so that no word has to leave its 128 bits."""
    pairs, words = _gathered(builder, signature, args, I64(2), I64), LanesType(INT).vector
    halves = [[pair for lane, pair in enumerate(pairs) if lane & 2 == half] for half in (0, 2)]
    first, second = (builder.bitcast(_vector_of(builder, half), words) for half in halves)
    picks = [(lane & -4) + (lane & 1) * 2 + (lane & 2) // 2 * LANES for lane in range(LANES)]
    parts = [shuffle(builder, first, second, (pick + word for pick in picks)) for word in (0, 1)]
    return context.make_tuple(builder, signature.return_type, parts)


implement(moves.gather_pairs, lambda span, places: types.UniTuple(LanesType(INT), 2)(span, places), _gather_pairs)


def _store_pairs(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    words = shuffle(builder, args[2], args[3], (at // 2 + at % 2 * LANES for at in range(2 * LANES)))
    write(builder, words, locate(builder, signature.args[0], args[0], args[1], words.type))


implement(moves.store_pairs, lambda span, _, lows, highs: types.none(span, types.int64, lows, highs), _store_pairs)


def _transpose(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    """Shuffles are cheap only within 128 bits. So squares of 4 by 4 are loaded side by side, and turned there."""

    def place(which: int, row: int, column: int, size: int) -> ir.Value:
        at = builder.add(builder.mul(args[which + 1], I64(row)), I64(column))
        return locate(builder, signature.args[which], args[which], at, ir.VectorType(I32, size))

    def mixed(first: ir.Value, second: ir.Value, picks: tuple[int, ...]) -> ir.Value:
        return shuffle(builder, first, second, [at + pick % 4 + pick // 4 * LANES for at in fours for pick in picks])

    fours = range(0, LANES, 4)
    for column in fours:
        rows = []
        for row in range(4):
            parts = [read(builder, place(0, first + row, column, 4)) for first in fours]
            halves = [shuffle(builder, parts[at], parts[at + 1], range(8)) for at in (0, 2)]
            rows.append(shuffle(builder, halves[0], halves[1], range(LANES)))
        for half, picks in enumerate([(0, 4, 1, 5), (2, 6, 3, 7)]):
            upper, lower = mixed(rows[0], rows[1], picks), mixed(rows[2], rows[3], picks)
            for turn, pairs in enumerate([(0, 1, 4, 5), (2, 3, 6, 7)]):
                write(builder, mixed(upper, lower, pairs), place(2, column + 2 * half + turn, 0, LANES))


implement(
    moves.transpose, lambda source, _, target, __: types.none(source, types.int64, target, types.int64), _transpose
)
