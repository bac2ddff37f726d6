"""Operations on scalars that Python lacks."""


def bits_of(value: float) -> int:
    """The bit pattern of a float64."""


def from_bits(bits: int) -> float:
    """The float64 with this bit pattern."""


def bit_length(value: int) -> int:
    """`int.bit_length`, for values that are not negative."""


def bit_count(value: int) -> int:
    """How many of the 64 bits are set."""


def lowest_bit(value: int) -> int:
    """The position of the lowest bit that is set."""


def is_below(first: int, second: int) -> int:
    """1 if `first < second` as unsigned integers, else 0. Adding it takes one instruction."""


def random_bits(key: int, counter: int) -> int:
    """Output number `counter` of SplitMix64 started at `key`. This stream is part of the model format."""


def below(bits: int, limit: int) -> int:
    """Map 64 random bits evenly onto `range(limit)`."""


def fraction(bits: int) -> float:
    """Map 64 random bits evenly onto [0, 1)."""


def whole(value: float) -> int:
    """A float rounded towards zero, or a boolean as 0 or 1."""
