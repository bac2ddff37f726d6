"""The layout of a tree's nodes, which the packer writes and the walker reads.

A node is two 32-bit words, a link and a payload. From its low bits up, a split's link holds

    column (feature + 1) | missing values go left | payload is a mask of levels | offset of the left child

and the right child follows the left. The payload is a threshold: the bits of a float32, made to order as
unsigned integers. A value goes left if it is at most the threshold, and a level if its bit is clear.

A link of 0 stops the fast walk. The payload then says why:

    at least 0       a leaf, and its row in the tree's table of values
    -1 - class       a leaf that holds one class alone
    RECORD + place   a split that needs more than 8 bytes, and its place in the tree's records
"""

from typing import Any

from quickwood.native.floats import from_single_bits, single_bits
from quickwood.native.lanes import Ints, Lanes, select
from quickwood.native.routines import kernel

RECORD = SIGN = -(2**31)
LEAST_CLASS = -(2**30)  # payloads below this are records

# A record is a run of 32-bit words. All kinds start alike. A float64 takes two words.
KIND, RECORD_FEATURE, OFFSET, MISSING_LEFT, BODY = range(5)
WIDE = 0  # threshold (float64), remainder
MASKED = 1  # mask of the levels that go right
LISTED = 2  # other and unseen levels go left, n, the n sorted levels that go the opposite way
HASHED = 3  # unseen levels go left, salt, cut
COMBINED = 4  # threshold (float64), n, then n times: feature, coefficient (float64)

# In a mask, bit 31 stands for unseen levels and bit 30 for missing values.
MASK_LEVELS, MISSING_BIT, UNSEEN_BIT = 30, 30, 31
ZERO_KEY = 2**31  # the key of 0.0
HASH_RANGE = 2**24


def column_bits(n_features: int) -> int:
    return int(n_features).bit_length()


@kernel
def single_keys(bits: Lanes) -> Ints:
    """The keys of the float32 with these bits."""
    return bits ^ ((bits >> 31) | SIGN)


@kernel
def threshold_keys(values: Lanes) -> Ints:
    """Keys such that `x <= t` exactly if `key(x) <= key(t)` as unsigned integers, for any float32 t."""
    bits = single_bits(values + 0.0)
    return single_keys(bits) + select(from_single_bits(bits) < values, 1, 0)


@kernel
def hash_levels(codes: Any, salt: int) -> Ints:
    """A random order of levels, as keys of 24 bits."""
    mixed = (codes ^ salt) * 0x2C1B3C6D
    mixed = (mixed ^ (mixed >> 15 & 0x1FFFF)) * 0x297A2D39
    mixed = (mixed ^ (mixed >> 15 & 0x1FFFF)) * 0x2C1B3C6D
    return mixed >> 8 & (HASH_RANGE - 1)
