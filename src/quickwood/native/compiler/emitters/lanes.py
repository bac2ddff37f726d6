"""The machine code of arithmetic on lanes."""

import operator
from typing import Any

from llvmlite import ir
from numba import types

from quickwood.native import lanes
from quickwood.native.compiler.emitters.instructions import I32, I64, call_llvm, shuffle
from quickwood.native.compiler.kinds import BOOL, INT, REAL, SINGLE, LanesType, kind_of, widened
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES


def _common(*operands: Any) -> Any:
    """The type that holds every operand: lanes if any of them is."""
    kinds = {kind_of(operand) for operand in operands}
    kind = next(kind for kind in (SINGLE, REAL, INT, BOOL) if kind in kinds)
    counts = [operand.count for operand in operands if isinstance(operand, LanesType)]
    return LanesType(kind, counts[0]) if counts else BOOL if kind == BOOL else widened(kind)


def convert(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, target: Any) -> ir.Value:
    if source == target:
        return value
    if not isinstance(target, LanesType):
        return context.cast(builder, value, source, target)
    if not isinstance(source, LanesType):
        one = ir.VectorType(target.vector.element, 1)(None)
        one = builder.insert_element(one, context.cast(builder, value, source, target.element), I32(0))
        return builder.shuffle_vector(one, one, ir.VectorType(I32, target.count)(None))
    if source.element == REAL and target.element == SINGLE:
        return builder.fptrunc(value, target.vector)
    return (builder.fptosi if target.element == INT else builder.sitofp)(value, target.vector)


def _unify(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> list[ir.Value]:
    return [convert(context, builder, v, kind, _common(*kinds)) for v, kind in zip(values, kinds, strict=True)]


def _binary(function: Any, on_ints: str, on_reals: str = "", compare: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) or isinstance(right, LanesType):
            common = _common(left, right)
            return (LanesType(BOOL, common.count) if compare else common)(left, right)
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        left, right = _unify(context, builder, signature.args, args)
        real = _common(*signature.args).element in (REAL, SINGLE)
        if not compare:
            return getattr(builder, on_reals if real else on_ints)(left, right)
        on_floats = builder.fcmp_unordered if on_ints == "!=" else builder.fcmp_ordered
        return (on_floats if real else builder.icmp_signed)(on_ints, left, right)

    implement(function, typer, emit)


_binary(operator.add, "add", "fadd")
_binary(operator.sub, "sub", "fsub")
_binary(operator.mul, "mul", "fmul")
_binary(operator.truediv, "", "fdiv")
_binary(operator.and_, "and_")
_binary(operator.or_, "or_")
_binary(operator.xor, "xor")
_binary(operator.lshift, "shl")
_binary(operator.rshift, "ashr")
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary(getattr(operator, _name), _symbol, compare=True)


def _is_above(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.icmp_unsigned(">", *_unify(context, builder, signature.args, args))


implement(lanes.is_above, lambda values, limit: LanesType(BOOL, values.count)(values, limit), _is_above)


def _select(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    pairs = zip(args[1:], signature.args[1:], strict=True)
    options = [convert(context, builder, value, kind, signature.return_type) for value, kind in pairs]
    chosen = builder.select(args[0], *options)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


implement(lanes.select, lambda mask, yes, no: _common(mask, yes, no)(mask, yes, no), _select)


def _extreme(stub: Any, symbol: str) -> None:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        first, second = _unify(context, builder, signature.args, args)
        compare = builder.fcmp_ordered if kind_of(signature.return_type) in (REAL, SINGLE) else builder.icmp_signed
        return builder.select(compare(symbol, second, first), second, first)

    implement(stub, lambda first, second: _common(first, second)(first, second), emit)


_extreme(lanes.smaller, "<")


_extreme(lanes.larger, ">")


def _unary(stub: Any, name: str) -> None:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        suffix = getattr(signature.return_type, "suffix", "f64")
        return call_llvm(builder, f"llvm.{name}.{suffix}", args[0].type, args[0])

    implement(stub, lambda value: value(value), emit)


_unary(lanes.magnitude, "fabs")


_unary(lanes.rounded, "rint")


def _cast(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return convert(context, builder, args[0], signature.args[0], signature.return_type)


implement(lanes.reals, lambda value: LanesType(REAL, getattr(value, "count", LANES))(value), _cast)


implement(lanes.singles, lambda value: LanesType(SINGLE, getattr(value, "count", LANES))(value), _cast)


implement(lanes.ints, lambda value: LanesType(INT, getattr(value, "count", LANES))(value), _cast)


implement(
    lanes.zeros,
    lambda span, like: LanesType(kind_of(span), like.count)(span, like),
    lambda _, __, signature, ___: signature.return_type.vector(None),
)


implement(lanes.lane_numbers, lambda: LanesType(INT)(), lambda *_: LanesType(INT).vector(list(range(LANES))))


def _mask_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.zext(builder.bitcast(args[0], ir.IntType(signature.args[0].count)), I64)


implement(lanes.mask_bits, lambda mask: types.int64(mask), _mask_bits)


implement(lanes.count, lambda mask: types.int64(mask), lambda *given: given[1].ctpop(_mask_bits(*given)))


implement(
    lanes.first_lane,
    lambda values: widened(values.element)(values),
    lambda context, builder, signature, args: context.cast(
        builder, builder.extract_element(args[0], I32(0)), signature.args[0].element, signature.return_type
    ),
)


def _every_other(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    even, odd = (shuffle(builder, args[0], args[0], range(first, args[0].type.count, 2)) for first in (0, 1))
    return builder.select(args[1], odd, even)


implement(lanes.every_other, lambda values, _: LanesType(values.element, values.count // 2)(values, BOOL), _every_other)


implement(lanes.lanes_per_register, lambda: types.int64(), lambda context, *_: I64(context.processor.register_lanes))
