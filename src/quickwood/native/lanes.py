"""Lanes: short vectors of int32, float64 or booleans, with NumPy's operators.

They are plain LLVM vectors, which become AVX-512, AVX2, NEON or scalar code as the processor allows.
A scalar beside lanes is broadcast, and int32 lanes beside floats become float64.
"""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from quickwood.native.memory import Span, widened
from quickwood.native.primitives import F64, I1, I32, I64, call_llvm, primitive, register

LANES = 16
INT, REAL, BOOL = types.int32, types.float64, types.boolean


class Lanes:
    """Annotation for lanes of any kind. A kernel that returns lanes names `Ints`, `Reals` or `Mask`."""

    if TYPE_CHECKING:

        def _combine(self, other: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _combine
        __and__ = __or__ = __xor__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _combine
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _combine


class Ints(Lanes):
    """`LANES` int32 values."""


class Reals(Lanes):
    """`LANES` float64 values."""


class Mask(Lanes):
    """`LANES` booleans."""


class LanesType(types.Type):
    def __init__(self, element: Any, count: int = LANES) -> None:
        self.element, self.count = element, count
        self.vector = ir.VectorType({INT: I32, REAL: F64, BOOL: I1}[element], count)
        self.suffix = f"v{count}{'f64' if element == REAL else 'i32'}"
        super().__init__(f"{element}x{count}")


LANES_TYPES = {Ints: LanesType(INT), Reals: LanesType(REAL), Mask: LanesType(BOOL)}


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, lanes.vector)


def kind_of(of: Any) -> Any:
    element = getattr(of, "element", of)
    return REAL if isinstance(element, types.Float) else BOOL if element == BOOL else INT


def _common(*operands: Any) -> Any:
    """The type that holds every operand: lanes if any of them is."""
    kinds = {kind_of(operand) for operand in operands}
    kind = REAL if REAL in kinds else INT if INT in kinds else BOOL
    counts = [operand.count for operand in operands if isinstance(operand, LanesType)]
    return LanesType(kind, counts[0]) if counts else BOOL if kind == BOOL else widened(kind)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Any) -> ir.Value:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def convert(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, target: Any) -> ir.Value:
    if source == target:
        return value
    if not isinstance(target, LanesType):
        return context.cast(builder, value, source, target)
    if not isinstance(source, LanesType):
        one = ir.VectorType(target.vector.element, 1)(None)
        one = builder.insert_element(one, context.cast(builder, value, source, target.element), I32(0))
        return builder.shuffle_vector(one, one, ir.VectorType(I32, target.count)(None))
    return (builder.sitofp if target.element == REAL else builder.fptosi)(value, target.vector)


def _unify(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> list[ir.Value]:
    return [convert(context, builder, v, kind, _common(*kinds)) for v, kind in zip(values, kinds, strict=True)]


def _binary(functions: list[Any], on_ints: str, on_reals: str = "", compare: bool = False) -> None:
    def typer(left: Any, right: Any) -> Any:
        if isinstance(left, LanesType) or isinstance(right, LanesType):
            common = _common(left, right)
            return (LanesType(BOOL, common.count) if compare else common)(left, right)
        return None

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        left, right = _unify(context, builder, signature.args, args)
        real = _common(*signature.args).element == REAL
        if not compare:
            return getattr(builder, on_reals if real else on_ints)(left, right)
        on_floats = builder.fcmp_unordered if on_ints == "!=" else builder.fcmp_ordered
        return (on_floats if real else builder.icmp_signed)(on_ints, left, right)

    for function in functions:
        register(
            function,
            typer,
            emit,
            (LanesType, LanesType),
            (LanesType, types.Number),
            (types.Number, LanesType),
            (LanesType, types.Boolean),
        )


_binary([operator.add, operator.iadd], "add", "fadd")
_binary([operator.sub, operator.isub], "sub", "fsub")
_binary([operator.mul, operator.imul], "mul", "fmul")
_binary([operator.truediv], "", "fdiv")
_binary([operator.and_, operator.iand], "and_")
_binary([operator.or_, operator.ior], "or_")
_binary([operator.xor], "xor")
_binary([operator.lshift], "shl")
_binary([operator.rshift], "ashr")
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary([getattr(operator, _name)], _symbol, compare=True)


def _is_above(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.icmp_unsigned(">", *_unify(context, builder, signature.args, args))


@primitive(lambda lanes, limit: LanesType(BOOL, lanes.count)(lanes, limit), _is_above)
def is_above(values: Lanes, limit: int) -> Any:
    """`values > limit`, as unsigned 32-bit integers."""


def _select(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    pairs = zip(args[1:], signature.args[1:], strict=True)
    options = [convert(context, builder, value, kind, signature.return_type) for value, kind in pairs]
    chosen = builder.select(args[0], *options)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@primitive(lambda mask, yes, no: _common(mask, yes, no)(mask, yes, no), _select)
def select(mask: Any, yes: Any, no: Any) -> Any:
    """`np.where`, for lanes and for scalars. It never becomes a branch."""


def _extreme(symbol: str) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        first, second = _unify(context, builder, signature.args, args)
        compare = builder.fcmp_ordered if kind_of(signature.return_type) == REAL else builder.icmp_signed
        return builder.select(compare(symbol, second, first), second, first)

    return primitive(lambda first, second: _common(first, second)(first, second), emit)


@_extreme("<")
def smaller(first: Any, second: Any) -> Any:
    """The minimum of lanes or scalars. A NaN in `second` is passed over."""


@_extreme(">")
def larger(first: Any, second: Any) -> Any:
    """The maximum of lanes or scalars. A NaN in `second` is passed over."""


def _unary(name: str) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        suffix = getattr(signature.return_type, "suffix", "f64")
        return call_llvm(builder, f"llvm.{name}.{suffix}", args[0].type, args[0])

    return primitive(lambda value: value(value), emit)


@_unary("fabs")
def magnitude(values: Any) -> Any:
    """The absolute value of float lanes or of a float."""


@_unary("rint")
def rounded(values: Any) -> Any:
    """The nearest whole number, for float lanes or a float."""


def _cast(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return convert(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda value: LanesType(REAL, getattr(value, "count", LANES))(value), _cast)
def reals(value: Any) -> Any:
    """Float lanes from other lanes, or from a scalar."""


@primitive(lambda value: LanesType(INT, getattr(value, "count", LANES))(value), _cast)
def ints(value: Any) -> Any:
    """Integer lanes from other lanes, rounding towards zero, or from a scalar."""


@primitive(
    lambda span, like: LanesType(kind_of(span), like.count)(span, like),
    lambda _, __, signature, ___: signature.return_type.vector(None),
)
def zeros(kind: Span[Any], like: Lanes) -> Any:
    """As many zeros as `like` has lanes, of the kind that the span holds."""


@primitive(lambda: LanesType(INT)(), lambda *_: LanesType(INT).vector(list(range(LANES))))
def lane_numbers() -> Any:
    """0, 1, 2 and so on."""


def _mask_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.zext(builder.bitcast(args[0], ir.IntType(signature.args[0].count)), I64)


@primitive(lambda mask: types.int64(mask), _mask_bits)
def mask_bits(mask: Lanes) -> int:
    """One bit for each lane, so 0 if none is true."""


@primitive(lambda mask: types.int64(mask), lambda *given: given[1].ctpop(_mask_bits(*given)))
def count(mask: Lanes) -> int:
    """How many lanes are true."""


@primitive(
    lambda lanes: widened(lanes.element)(lanes),
    lambda context, builder, signature, args: context.cast(
        builder, builder.extract_element(args[0], I32(0)), signature.args[0].element, signature.return_type
    ),
)
def first_lane(values: Lanes) -> Any:
    """Lane 0, as a scalar."""


def register_lanes(context: Any) -> int:
    features = context.codegen().magic_tuple()[2].split(",")
    return 16 if "+avx512f" in features else 8 if "+avx2" in features else 4


@primitive(lambda: types.int64(), lambda context, *_: I64(register_lanes(context)))
def lanes_per_register() -> int:
    """How many int32 this processor handles at once. It may choose a path, and must never change a result."""
