"""Lanes: short vectors of int32, float64 or booleans, with NumPy's operators.

They are plain LLVM vectors, which become AVX-512, AVX2, NEON or scalar code as the processor allows.
A scalar beside lanes is broadcast, and int32 lanes beside floats become float64.
"""

from typing import TYPE_CHECKING, Any

from quickwood.native.memory import Span

LANES = 16


class Lanes:
    """Annotation for lanes of any kind. A kernel that returns lanes names their kind."""

    if TYPE_CHECKING:

        def _combine(self, other: Any) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _combine
        __and__ = __or__ = __xor__ = __lshift__ = __rlshift__ = __rshift__ = __rrshift__ = _combine
        __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = _combine


class Ints(Lanes):
    """`LANES` int32 values."""


class Reals(Lanes):
    """`LANES` float64 values."""


class Singles(Lanes):
    """`LANES` float32 values, for estimates. Whatever is beside them becomes float32 too."""


class Mask(Lanes):
    """`LANES` booleans."""


def is_above(values: Lanes, limit: int) -> Any:
    """`values > limit`, as unsigned 32-bit integers."""


def select(mask: Any, yes: Any, no: Any) -> Any:
    """`np.where`, for lanes and for scalars. It never becomes a branch."""


def smaller(first: Any, second: Any) -> Any:
    """The minimum of lanes or scalars. A NaN in `second` is passed over."""


def larger(first: Any, second: Any) -> Any:
    """The maximum of lanes or scalars. A NaN in `second` is passed over."""


def magnitude(values: Any) -> Any:
    """The absolute value of float lanes or of a float."""


def rounded(values: Any) -> Any:
    """The nearest whole number, for float lanes or a float."""


def reals(value: Any) -> Any:
    """Float lanes from other lanes, or from a scalar."""


def singles(value: Any) -> Any:
    """float32 lanes from other lanes, or from a scalar."""


def ints(value: Any) -> Any:
    """Integer lanes from other lanes, rounding towards zero, or from a scalar."""


def zeros(kind: Span[Any], like: Lanes) -> Any:
    """As many zeros as `like` has lanes, of the kind that the span holds."""


def lane_numbers() -> Any:
    """0, 1, 2 and so on."""


def mask_bits(mask: Lanes) -> int:
    """One bit for each lane, so 0 if none is true."""


def count(mask: Lanes) -> int:
    """How many lanes are true."""


def first_lane(values: Lanes) -> Any:
    """Lane 0, as a scalar."""


def every_other(values: Lanes, second: Any) -> Any:
    """Half of the lanes: those at odd places if `second`, and otherwise those at even places."""


def lanes_per_register() -> int:
    """How many int32 this processor handles at once. It may choose a path, and must never change a result."""
