"""What the screen reads and writes. It is for Gini impurity and squared error, with one output and whole weights.

With W the node's weight, l and r those of the two sides, and E a group's sum on the left less what that weight would
have on average, a cut gains W * sum(E**2) / (l * r). The screen counts E in whole *steps*, and a cut's *merit* is
sum(E**2) / (l * r). Merits are float32, and are kept as their bits, which order as they do.
"""

import numpy as np

from quickwood.native.memory import Amount, Span, Struct

N_BINS = 128  # of a feature, in the histograms of large nodes
NO_MERIT = -1
BY_ENTRY = -1  # in place of a shift: each place is an entry, whose key is the cut
# Of a feature that waits for the exact search. A place holds the keys from `ORIGIN + (place << SHIFT)` on.
FEATURE, TURN, N_PLACES, ORIGIN, SHIFT, TOP, PLACE, POOL, LOW, HIGH, WAITING_FIELDS = range(11)
# Of a bin of a large node, in regression.
WEIGHT, SUM, SQUARES, COUNT, CELL = range(5)


class Planes(Struct):
    """One feature's bins. Each plane has a zero before its first place."""

    stride: int
    weights: Span[np.int32]  # up to and including each bin, as are the next two
    counts: Span[np.int32]
    excesses: Span[np.int32]  # a plane for each group
    spreads: Span[np.int32]  # the sum of the sizes of the excesses within the bin


class Histograms(Struct):
    """All features of some large nodes, in bins that are the same throughout the fit."""

    bins: Span[np.uint8]  # (rows, features)
    shifts: Span[np.int32]  # for each feature, from a rank to its bin; negative if it has no bins
    centre: float  # that is taken off the targets
    cell: int  # how many sums a bin has
    n_slots: int
    starts: Span[np.int64]  # for each slot, the entries that it holds
    sizes: Span[np.int64]
    sums: Span[Amount]  # (slots, features, bins, cell)
    own: Span[Amount]  # the node's slot
    root_squares: float  # which sets the scale of rounding errors
    terms: Span[np.float64]  # room for one cell


class Screen(Struct):
    most_compared: int  # entries in a node whose every cut is estimated
    most_rough: int  # in one that is labelled roughly, and binned by itself
    fewest_for_histograms: int
    may_settle: int  # no split's gain is needed
    # The node in hand.
    is_rough: int  # its entries have steps
    is_compared: int  # and so few of them that every cut is estimated
    is_labelled: int  # `label_node` has seen it
    per_unit: float  # steps in a unit of the targets
    perfect_root: float  # the square root of a perfect cut's merit
    n_groups: int  # that have planes. Of two classes, one says all.
    weight: int
    least_weight: int
    weight_bits: int
    gain_of_merit: float
    widest: float  # the most steps of one unit of weight
    slack: float  # the most that rounding moves the square root of a merit
    reached: int  # a merit that some allowed cut has, but for rounding
    leading: int  # while it is being settled: the best cut's merit, and the most that any other has
    rival: int
    steps: Span[np.int32]  # for each entry, its excess
    entry_weights: Span[np.int32]
    packed: Span[np.int32]  # its excess above its weight
    pairs: Span[np.int64]  # its excess in the high word, and its spread above its weight in the low one
    pair_sums: Span[np.int64]  # for each bin. These two are zero between uses.
    bin_counts: Span[np.int32]
    planes: Planes
    histograms: Histograms
    keeps_keys: int  # each waiting feature's, at its `PLACE`
    n_waiting: int
    waiting: Span[np.int32]
    stride: int
    merits: Span[np.int32]  # for each waiting feature, the most that a cut in each place could have
    order: Span[np.int32]  # of the features, as the node found it
    near: Span[np.int32]  # the entries in a run of promising bins, and the merits of their keys
    near_merits: Span[np.int32]
    # A column with its unpromising entries in two lumps for each group.
    keys: Span[np.int32]
    group_starts: Span[np.int32]
    amounts: Span[Amount]
    weights: Span[Amount]
    counts: Span[Amount]
