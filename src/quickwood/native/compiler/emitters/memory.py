"""The machine code of spans and structs."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from quickwood.native import memory
from quickwood.native.compiler.emitters.instructions import I32, I64, POINTER, call_llvm
from quickwood.native.compiler.kinds import SpanType, StructType, number_type, widened
from quickwood.native.compiler.operations import implement
from quickwood.native.memory import CHECKED


def _advance(builder: ir.IRBuilder, span_type: SpanType, span: ir.Value, index: ir.Value) -> ir.Value:
    element = ir.IntType(span_type.element.bitwidth).as_pointer()
    start = builder.extract_value(span, 0) if CHECKED else span
    return builder.bitcast(builder.gep(builder.bitcast(start, element), [index]), POINTER)


def locate(builder: ir.IRBuilder, span_type: SpanType, span: ir.Value, index: ir.Value, item: Any) -> Any:
    """A pointer to an `item` (a number or a vector) that starts at element `index`."""
    address = _advance(builder, span_type, span, index)
    if CHECKED:
        end = builder.bitcast(builder.gep(builder.bitcast(address, item.as_pointer()), [I64(1)]), POINTER)
        early = builder.icmp_unsigned("<", address, builder.extract_value(span, 1))
        late = builder.icmp_unsigned(">", end, builder.extract_value(span, 2))
        with builder.if_then(builder.or_(early, late), likely=False):
            cgutils.printf(builder, f"access out of bounds in {builder.function.name}\n")
            call_llvm(builder, "fflush", I32, POINTER(None))
            call_llvm(builder, "abort", ir.VoidType())
    return builder.bitcast(address, item.as_pointer())


def _tagged(builder: ir.IRBuilder, access: ir.Instruction, kind: str) -> ir.Instruction:
    """Tell LLVM that elements and fields never overlap, so that a loop which writes elements reads a field once."""
    node = builder.module.add_metadata([kind, builder.module.add_metadata(["quickwood"]), I64(0)])
    access.set_metadata("tbaa", builder.module.add_metadata([node, node, I64(0)]))
    return access


def read(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    """Load what `locate` found."""
    return _tagged(builder, builder.load(pointer, align=1), "element")


def write(builder: ir.IRBuilder, value: ir.Value, pointer: ir.Value) -> None:
    _tagged(builder, builder.store(value, pointer, align=1), "element")


def _is_indexed(span: Any, index: Any) -> bool:
    return isinstance(span, SpanType) and isinstance(index, types.Integer | types.Boolean)


def _on_span(make_signature: Any) -> Any:
    return lambda span, index, *_: make_signature(span) if _is_indexed(span, index) else None


def _get_item(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    span = signature.args[0]
    value = read(builder, locate(builder, span, args[0], args[1], context.get_value_type(span.element)))
    return context.cast(builder, value, span.element, signature.return_type)


def _set_item(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    span = signature.args[0]
    value = context.cast(builder, args[2], signature.args[2], span.element)
    write(builder, value, locate(builder, span, args[0], args[1], value.type))


def _offset(sign: int) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        address = _advance(builder, signature.args[0], args[0], builder.mul(args[1], I64(sign)))
        return builder.insert_value(args[0], address, 0) if CHECKED else address

    return emit


implement(operator.getitem, _on_span(lambda s: widened(s.element)(s, types.int64)), _get_item)
implement(operator.setitem, _on_span(lambda s: types.none(s, types.int64, widened(s.element))), _set_item)
implement(operator.add, _on_span(lambda s: s(s, types.int64)), _offset(1))
implement(operator.sub, _on_span(lambda s: s(s, types.int64)), _offset(-1))
implement(
    memory.view,
    lambda span, dtype: SpanType(number_type(dtype.function))(span, dtype),
    lambda _, __, ___, args: args[0],
)


def _reserve(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    counter = locate(builder, signature.args[0], args[0], I64(0), I64)
    return builder.atomic_rmw("add", counter, args[1], "monotonic")


implement(memory.reserve, lambda span, _: types.int64(span, types.int64), _reserve)


def _poll(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    flag = builder.load_atomic(locate(builder, signature.args[0], args[0], I64(0), I64), "monotonic", 8)
    return builder.icmp_signed("!=", flag, I64(0))


implement(memory.is_raised, lambda span: types.boolean(span), _poll)


def _prefetch(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    address = _advance(builder, signature.args[0], *args)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


implement(memory.prefetch, lambda span, _: types.none(span, types.int64), _prefetch)


def _call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, [POINTER]).as_pointer()), [args[1]])


implement(memory.call, lambda _, struct: types.int64(types.int64, struct), _call)


def _field_address(builder: ir.IRBuilder, struct: StructType, base: ir.Value, name: str) -> ir.Value:
    return builder.gep(base, [I64(getattr(struct.struct, name).offset)], inbounds=True)


def read_field(context: Any, builder: ir.IRBuilder, struct: StructType, base: ir.Value, name: str) -> ir.Value:
    address, kind = _field_address(builder, struct, base, name), struct.field(name)
    if isinstance(kind, StructType):
        return address
    return _tagged(builder, builder.load(builder.bitcast(address, context.get_value_type(kind).as_pointer())), "field")


def write_field(builder: ir.IRBuilder, struct: StructType, base: ir.Value, name: str, value: ir.Value) -> None:
    pointer = builder.bitcast(_field_address(builder, struct, base, name), value.type.as_pointer())
    _tagged(builder, builder.store(value, pointer), "field")
