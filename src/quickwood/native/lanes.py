"""Lanes: short vectors of int32, float64 or booleans, with NumPy's operators.

They are plain LLVM vectors, which become AVX-512, AVX2, NEON or scalar code as the processor allows.
A scalar beside lanes is broadcast, and int32 lanes beside floats become float64.
"""

import operator
from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba import types
from numba.extending import models, register_model

from quickwood.native.memory import Span, locate, widened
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


def _kind(of: Any) -> Any:
    element = getattr(of, "element", of)
    return REAL if isinstance(element, types.Float) else BOOL if element == BOOL else INT


def _common(*operands: Any) -> Any:
    """The type that holds every operand: lanes if any of them is."""
    kinds = {_kind(operand) for operand in operands}
    kind = REAL if REAL in kinds else INT if INT in kinds else BOOL
    counts = [operand.count for operand in operands if isinstance(operand, LanesType)]
    return LanesType(kind, counts[0]) if counts else BOOL if kind == BOOL else widened(kind)


def shuffle(builder: ir.IRBuilder, first: ir.Value, second: ir.Value, picks: Any) -> ir.Value:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def _convert(context: Any, builder: ir.IRBuilder, value: ir.Value, source: Any, target: Any) -> ir.Value:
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
    return [_convert(context, builder, v, kind, _common(*kinds)) for v, kind in zip(values, kinds, strict=True)]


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


def _select(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    pairs = zip(args[1:], signature.args[1:], strict=True)
    options = [_convert(context, builder, value, kind, signature.return_type) for value, kind in pairs]
    chosen = builder.select(args[0], *options)
    chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
    return chosen


@primitive(lambda mask, yes, no: _common(mask, yes, no)(mask, yes, no), _select)
def select(mask: Any, yes: Any, no: Any) -> Any:
    """`np.where`, for lanes and for scalars. It never becomes a branch."""


def _extreme(symbol: str) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        first, second = _unify(context, builder, signature.args, args)
        compare = builder.fcmp_ordered if _kind(signature.return_type) == REAL else builder.icmp_signed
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
    return _convert(context, builder, args[0], signature.args[0], signature.return_type)


@primitive(lambda value: LanesType(REAL, getattr(value, "count", LANES))(value), _cast)
def reals(value: Any) -> Any:
    """Float lanes from other lanes, or from a scalar."""


@primitive(lambda value: LanesType(INT, getattr(value, "count", LANES))(value), _cast)
def ints(value: Any) -> Any:
    """Integer lanes from other lanes, rounding towards zero, or from a scalar."""


@primitive(
    lambda span, like: LanesType(_kind(span), like.count)(span, like),
    lambda _, __, signature, ___: signature.return_type.vector(None),
)
def zeros(kind: Span[Any], like: Lanes) -> Any:
    """As many zeros as `like` has lanes, of the kind that the span holds."""


@primitive(lambda: LanesType(INT)(), lambda *_: LanesType(INT).vector(list(range(LANES))))
def lane_numbers() -> Any:
    """0, 1, 2 and so on."""


def _load(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    span, lanes = signature.args[0], signature.return_type
    stored = ir.VectorType(context.get_value_type(span.element), lanes.count)
    values = builder.load(locate(builder, span, args[0], args[1], stored), align=1)
    return values if stored == lanes.vector else builder.fpext(values, lanes.vector)


@primitive(lambda span, _: LanesType(_kind(span))(span, types.int64), _load)
def load(span: Span[Any], at: int) -> Any:
    """`span[at : at + LANES]`, from int32 or floats."""


@primitive(lambda span, _: LanesType(_kind(span), 2 * LANES)(span, types.int64), _load)
def load_double(span: Span[Any], at: int) -> Any:
    """`span[at : at + 2 * LANES]`."""


def _store(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> None:
    span, given = signature.args[0], signature.args[2]
    target = LanesType(_kind(span), getattr(given, "count", LANES))
    values = _convert(context, builder, args[2], given, target)
    builder.store(values, locate(builder, span, args[0], args[1], values.type), align=1)


@primitive(lambda span, _, values: types.none(span, types.int64, values), _store)
def store(span: Span[Any], at: int, values: Any) -> None:
    """Write lanes, or `LANES` copies of a scalar, from `span[at]` on."""


def _gather_words(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    # Sixteen plain loads: gather instructions are slower on AMD, and on Intel with its current microcode.
    words = signature.return_type.vector(None)
    for lane in range(LANES):
        row = builder.load(locate(builder, signature.args[1], args[1], I64(lane), I32))
        at = builder.mul(builder.zext(row, I64), args[2])
        word = builder.load(locate(builder, signature.args[0], args[0], at, I32), align=1)
        words = builder.insert_element(words, word, I32(lane))
    return words


@primitive(lambda source, rows, _: LanesType(INT)(source, rows, types.int64), _gather_words)
def gather_words(source: Span[Any], rows: Span[Any], stride: int) -> Any:
    """The four bytes that start at `source[rows[lane] * stride]`, for each lane."""


def _reduction(on_ints: str, on_reals: str) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
        lanes, values = signature.args[0], args[0]
        if lanes.element == INT:
            return builder.sext(call_llvm(builder, f"llvm.vector.reduce.{on_ints}.{lanes.suffix}", I32, values), I64)
        # Halving in a fixed order gives the same bits on every processor.
        while (half := values.type.count // 2) >= 1:
            low, high = (shuffle(builder, values, values, range(at, at + half)) for at in (0, half))
            if on_reals == "+":
                values = builder.fadd(low, high)
            else:
                values = builder.select(builder.fcmp_ordered(on_reals, low, high), low, high)
        return builder.extract_element(values, I32(0))

    return primitive(lambda lanes: widened(lanes.element)(lanes), emit)


@_reduction("add", "+")
def lane_sum(values: Lanes) -> Any:
    """The sum of all lanes."""


@_reduction("or", "")
def lane_or(values: Lanes) -> Any:
    """The bits that are set in any lane."""


@_reduction("smin", "<")
def lane_min(values: Lanes) -> Any:
    """The least lane. None may be NaN."""


@_reduction("smax", ">")
def lane_max(values: Lanes) -> Any:
    """The greatest lane. None may be NaN."""


def _running_sum(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    values, add = args[0], builder.fadd if signature.return_type.element == REAL else builder.add
    for step in (1, 2, 4, 8):
        values = add(values, shuffle(builder, values.type(None), values, range(LANES - step, 2 * LANES - step)))
    return values


@primitive(lambda lanes: lanes(lanes), _running_sum)
def running_sum(values: Lanes) -> Any:
    """`np.cumsum`."""


@primitive(
    lambda lanes: lanes(lanes), lambda _, builder, __, args: shuffle(builder, args[0], args[0], [LANES - 1] * LANES)
)
def last_lane(values: Lanes) -> Any:
    """The last lane, in every lane."""


def _mask_bits(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    return builder.zext(builder.bitcast(args[0], ir.IntType(signature.args[0].count)), I64)


@primitive(lambda mask: types.int64(mask), _mask_bits)
def mask_bits(mask: Lanes) -> int:
    """One bit for each lane, so 0 if none is true."""


@primitive(lambda mask: types.int64(mask), lambda *given: given[1].ctpop(_mask_bits(*given)))
def count(mask: Lanes) -> int:
    """How many lanes are true."""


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


@primitive(
    lambda lanes: widened(lanes.element)(lanes),
    lambda context, builder, signature, args: context.cast(
        builder, builder.extract_element(args[0], I32(0)), signature.args[0].element, signature.return_type
    ),
)
def first_lane(values: Lanes) -> Any:
    """Lane 0, as a scalar."""
