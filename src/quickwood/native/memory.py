"""Spans and structs: how kernels see memory that Python owns.

A span is a bare pointer. It has no reference count, no wraparound of negative indices and no read-only
twin type, and integers load as int64, so that kernels never meet Numba's mixed-sign arithmetic. With
`NUMBA_BOUNDSCHECK=1` a span also carries its limits, and a stray access stops the process.
"""

import ctypes
import operator
import typing
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import lower_getattr_generic, lower_setattr_generic, models, register_model

from quickwood.native.primitives import I8, I32, I64, call_llvm, primitive, register

CHECKED = bool(numba.config.BOUNDSCHECK)
Element = TypeVar("Element")
_LINE = 64
_Bytes = ctypes.c_char * 0


class Amount:
    """The element type of summed weights and targets. Each variant picks int32 or float64."""


class Span(Generic[Element]):
    """Annotation for a pointer to numbers. `span + n` is the span that starts n elements later."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...
        def __setitem__(self, index: int, value: Any) -> None: ...
        def __add__(self, offset: int) -> "Span[Element]": ...
        def __sub__(self, offset: int) -> "Span[Element]": ...


if TYPE_CHECKING:

    class Slot(int, Generic[Element]):
        """Annotation for the address of a routine that takes this struct, or for 0."""

else:

    class Slot:
        def __class_getitem__(cls, _: Any) -> type:
            return int


class _CheckedSpan(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("address", "first", "end"))


class _StructMeta(type(ctypes.Structure)):  # type: ignore[misc]
    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        hints = typing.get_type_hints(cls)
        cls.hints = {name: hint for name, hint in hints.items() if typing.get_origin(hint) is not ClassVar}
        spans = {name: typing.get_args(hint)[0] for name, hint in cls.hints.items() if typing.get_origin(hint) is Span}
        cls.dtypes = {
            name: [np.dtype(dtype) for dtype in ((np.int32, np.float64) if element is Amount else (element,))]
            for name, element in spans.items()
        }
        if cls.hints:
            cls._fields_ = [(name, _c_type(hint)) for name, hint in cls.hints.items()]


def _c_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Span:
        return _CheckedSpan if CHECKED else ctypes.c_int64
    return {int: ctypes.c_int64, float: ctypes.c_double}.get(hint, hint)


if TYPE_CHECKING:
    _Structure = Any
else:

    class _Structure(ctypes.Structure, metaclass=_StructMeta):
        pass


class Struct(_Structure):
    """Named fields that Python fills, and that kernels read and write in place.

    Annotate fields as `int`, `float`, `Span[dtype]`, `Slot[struct]` or another struct.
    """

    hints: ClassVar[dict[str, Any]]
    dtypes: ClassVar[dict[str, list[np.dtype]]]  # what each span may point at

    def __init__(self, **values: Any) -> None:
        self.held: Any = {}
        self.fill(**values)

    @classmethod
    def with_room(cls, size: int) -> Self:
        """Each span has this many zeros. They are cut from one array, which is far quicker than filling each."""
        stride = -(-size * max(dtype.itemsize for (dtype,) in cls.dtypes.values()) // _LINE) * _LINE
        struct, room = cls(), aligned(len(cls.dtypes) * stride, np.uint8)
        struct.held["room"], first = room, _address(room)
        for name, start in zip(cls.dtypes, range(first, first + room.size, stride), strict=True):
            setattr(struct, name, _CheckedSpan(start, start, start + stride) if CHECKED else start)
        return struct

    def fill(self, **values: Any) -> None:
        """Set fields, and keep what they point into alive. A struct is copied in.

        A span takes an array, or an array and the index at which the span starts.
        """
        for name, given in values.items():
            if name not in self.hints:
                raise TypeError(f"{type(self).__name__} has no field {name!r}")
            value, start = given if isinstance(given, tuple) else (given, 0)
            self.held[name] = value
            if isinstance(value, np.ndarray):
                if value.dtype not in self.dtypes[name]:
                    raise TypeError(f"{type(self).__name__}.{name} holds {self.dtypes[name]}, not {value.dtype}")
                value = _point_at(value, start)
            setattr(self, name, value)


def _address(array: np.ndarray) -> int:
    # The buffer protocol is several times as quick, but it takes only what can be written.
    return ctypes.addressof(_Bytes.from_buffer(array)) if array.flags.writeable else array.ctypes.data


def _point_at(array: np.ndarray, start: int) -> Any:
    if not array.flags.c_contiguous:
        raise TypeError("a span needs a contiguous array")
    first = _address(array)
    address = first + start * array.itemsize
    return _CheckedSpan(address, first, first + array.nbytes) if CHECKED else address


def aligned(size: int, dtype: Any = np.float64, new: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line. A vector that straddles two takes twice as long to move."""
    itemsize = np.dtype(dtype).itemsize
    room = new(size + _LINE // itemsize, dtype)
    return room[-_address(room) % _LINE // itemsize :][:size]


class SpanType(types.Type):
    def __init__(self, element: Any) -> None:
        self.element = element
        super().__init__(f"span_{element}")


class StructType(types.Type):
    def __init__(self, struct: type[Struct], amount: Any) -> None:
        self.struct, self.amount = struct, amount
        super().__init__(f"{struct.__module__}.{struct.__name__}_{amount}")

    def field(self, name: str) -> Any:
        return numba_type(self.struct.hints[name], self.amount)


def numba_type(hint: Any, amount: Any) -> Any:
    """The Numba type of an annotation, in a variant whose `Amount` is `amount`."""
    if typing.get_origin(hint) is Span:
        (element,) = typing.get_args(hint)
        return SpanType(amount if element is Amount else numba.from_dtype(np.dtype(element)))
    if typing.get_origin(hint) is tuple:
        return types.Tuple([numba_type(part, amount) for part in typing.get_args(hint)])
    if isinstance(hint, _StructMeta):
        return StructType(hint, amount)
    return {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}[hint]


_POINTER = I8.as_pointer()


@register_model(SpanType)
class _SpanModel(models.PrimitiveModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, ir.LiteralStructType([_POINTER] * 3) if CHECKED else _POINTER)


@register_model(StructType)
class _StructModel(models.PrimitiveModel):
    def __init__(self, manager: Any, struct: StructType) -> None:
        super().__init__(manager, struct, _POINTER)


def widened(element: Any) -> Any:
    return types.int64 if isinstance(element, types.Integer) else types.float64


def _advance(builder: ir.IRBuilder, span_type: SpanType, span: ir.Value, index: ir.Value) -> ir.Value:
    element = ir.IntType(span_type.element.bitwidth).as_pointer()
    start = builder.extract_value(span, 0) if CHECKED else span
    return builder.bitcast(builder.gep(builder.bitcast(start, element), [index]), _POINTER)


def locate(builder: ir.IRBuilder, span_type: SpanType, span: ir.Value, index: ir.Value, item: Any) -> Any:
    """A pointer to an `item` (a number or a vector) that starts at element `index`."""
    address = _advance(builder, span_type, span, index)
    if CHECKED:
        end = builder.bitcast(builder.gep(builder.bitcast(address, item.as_pointer()), [I64(1)]), _POINTER)
        early = builder.icmp_unsigned("<", address, builder.extract_value(span, 1))
        late = builder.icmp_unsigned(">", end, builder.extract_value(span, 2))
        with builder.if_then(builder.or_(early, late), likely=False):
            cgutils.printf(builder, f"access out of bounds in {builder.function.name}\n")
            call_llvm(builder, "fflush", I32, _POINTER(None))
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


def _on_span(make_signature: Any) -> Any:
    return lambda span, *rest: make_signature(span) if isinstance(span, SpanType) else None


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


_INDEXED = (SpanType, types.Integer)
register(operator.getitem, _on_span(lambda s: widened(s.element)(s, types.int64)), _get_item, _INDEXED)
register(
    operator.setitem,
    _on_span(lambda s: types.none(s, types.int64, widened(s.element))),
    _set_item,
    (*_INDEXED, types.Any),
)
for _operator, _sign in ((operator.add, 1), (operator.iadd, 1), (operator.sub, -1)):
    register(_operator, _on_span(lambda s: s(s, types.int64)), _offset(_sign), _INDEXED)


@primitive(lambda span, dtype: SpanType(dtype.instance_type)(span, dtype), lambda _, __, ___, args: args[0])
def view(span: Span[Any], dtype: type[Element]) -> Span[Element]:
    """The same memory, as another element type. It need not be aligned."""


def _reserve(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    counter = locate(builder, signature.args[0], args[0], I64(0), I64)
    return builder.atomic_rmw("add", counter, args[1], "monotonic")


@primitive(lambda span, _: types.int64(span, types.int64), _reserve)
def reserve(counter: Span[np.int64], size: int) -> int:
    """Add to `counter[0]` atomically, and return what it held."""


def _poll(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    flag = builder.load_atomic(locate(builder, signature.args[0], args[0], I64(0), I64), "monotonic", 8)
    return builder.icmp_signed("!=", flag, I64(0))


@primitive(lambda span: types.boolean(span), _poll)
def is_raised(flag: Span[np.int64]) -> bool:
    """Read a flag that another thread may set at any time."""


def _prefetch(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    address = _advance(builder, signature.args[0], *args)
    call_llvm(builder, "llvm.prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))


@primitive(lambda span, _: types.none(span, types.int64), _prefetch)
def prefetch(span: Span[Any], index: int) -> None:
    """Ask for an element to be brought into the cache. Any index is safe."""


def _call(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, [_POINTER]).as_pointer()), [args[1]])


@primitive(lambda _, struct: types.int64(types.int64, struct), _call)
def call(routine: Slot[Element], argument: Element) -> int:
    """Call another routine, whose address Python has put in a struct."""


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:
        return struct.field(name) if name in struct.struct.hints else None


def _field_pointer(context: Any, builder: ir.IRBuilder, struct: StructType, base: Any, name: str) -> Any:
    address = builder.gep(base, [I64(getattr(struct.struct, name).offset)], inbounds=True)
    if isinstance(struct.field(name), StructType):
        return address
    return builder.bitcast(address, context.get_value_type(struct.field(name)).as_pointer())


@lower_getattr_generic(StructType)
def _get_field(context: Any, builder: ir.IRBuilder, struct: StructType, base: Any, name: str) -> Any:
    pointer = _field_pointer(context, builder, struct, base, name)
    return pointer if isinstance(struct.field(name), StructType) else _tagged(builder, builder.load(pointer), "field")


@lower_setattr_generic(StructType)
def _set_field(context: Any, builder: ir.IRBuilder, signature: Any, args: Any, name: str) -> None:
    struct, given = signature.args
    value = context.cast(builder, args[1], given, struct.field(name))
    _tagged(builder, builder.store(value, _field_pointer(context, builder, struct, args[0], name)), "field")
