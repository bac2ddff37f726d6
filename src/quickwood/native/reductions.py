"""Operations across the lanes of one vector."""

from typing import Any

from llvmlite import ir

from quickwood.native.lanes import INT, LANES, REAL, Lanes, shuffle
from quickwood.native.memory import widened
from quickwood.native.primitives import I32, I64, call_llvm, primitive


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
