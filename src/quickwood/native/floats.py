"""Takes float lanes apart, and puts them together."""

from typing import Any

from quickwood.native.lanes import Lanes


def nearest_exponent(values: Lanes) -> Any:
    """For positive floats, the e that puts `value / 2**e` between the square roots of 1/2 and 2."""


def power_of_two(exponents: Lanes) -> Any:
    """`2.0 ** exponents`."""


def single_bits(values: Lanes) -> Any:
    """The bit patterns of the nearest float32 values."""


def from_single_bits(bits: Lanes) -> Any:
    """The float32 values with these bit patterns."""
