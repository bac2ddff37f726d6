"""The machine code of operations across the lanes of one vector."""

from typing import Any

from llvmlite import ir

from quickwood.native import reductions
from quickwood.native.compiler.emitters.instructions import I32, I64, call_llvm, shuffle
from quickwood.native.compiler.kinds import INT, REAL, widened
from quickwood.native.compiler.operations import implement
from quickwood.native.lanes import LANES


def _reduction(stub: Any, on_ints: str, on_reals: str) -> None:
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

    implement(stub, lambda lanes: widened(lanes.element)(lanes), emit)


_reduction(reductions.lane_sum, "add", "+")


_reduction(reductions.lane_or, "or", "")


_reduction(reductions.lane_min, "smin", "<")


_reduction(reductions.lane_max, "smax", ">")


def _running_sum(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> ir.Value:
    values, add = args[0], builder.fadd if signature.return_type.element == REAL else builder.add
    # Shuffles are cheap only within 128 bits, so sums of four come first. A pick of `LANES` is a zero.
    within = [[lane - step if lane & 3 >= step else LANES for lane in range(LANES)] for step in (1, 2)]
    across = [[(lane & -size) - 1 if lane & size else LANES for lane in range(LANES)] for size in (4, 8)]
    for picks in within + across:
        values = add(values, shuffle(builder, values, values.type(None), picks))
    return values


implement(reductions.running_sum, lambda lanes: lanes(lanes), _running_sum)


implement(
    reductions.last_lane,
    lambda lanes: lanes(lanes),
    lambda _, builder, __, args: shuffle(builder, args[0], args[0], [LANES - 1] * LANES),
)
