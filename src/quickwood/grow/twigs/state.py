"""What a twig is grown in."""

import numpy as np

from quickwood.native.lanes import LANES, Mask, lane_numbers
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import kernel

# A cut is one int32, and of two that tie the lower wins. From its high bits down, it holds the turn in which its
# feature was drawn, its order among that feature's cuts where the left side does not tell it, and the left side.
TURN_SHIFT, ORDER_SHIFT, SIDE, MOST_TURNS = LANES + 6, LANES, (1 << LANES) - 1, 512
NO_CUT = 2**31 - 1
NUMBER, DEPTH, N_CONSTANT, MEMBERS, WAITING_FIELDS = range(5)  # of a node that is yet to be split


class Twig(Struct):
    most_entries: int  # 0 if no twigs are grown
    is_off: int  # in this tree, since the levels of ids are ordered anew in each node
    start: int  # of its entries
    size: int
    depth: int  # of its root
    stamp: int  # another for each twig
    rows: Span[np.int32]
    alike: Span[np.int32]  # for each entry, those that have its class or its target
    has_steps: int
    packed: Span[np.int32]  # if so, each entry's weighted steps above its weight
    slack: float  # the most that rounding takes off a merit, beyond a share of it
    # For each feature:
    stamps: Span[np.int64]  # of the twig that read it last
    ranks: Span[np.int32]  # these three are (features, lanes)
    keys: Span[np.int32]
    sides: Span[np.int32]  # the entries whose key is at most this one's
    gaps: Span[np.int32]  # the entries that have no value
    # The node in hand:
    tried: Span[np.int32]  # for each turn, the feature
    drawn_cuts: Span[np.int32]  # and its random cut
    n_cuts: int
    cuts: Span[np.int32]
    merits: Span[np.int32]
    amounts: Span[np.float64]
    total: float  # of the amounts
    weight: float
    waiting: Span[np.int32]


def new_twig(most_entries: int, n_features: int, n_tried: int) -> Twig:
    by_lanes = dict.fromkeys(["ranks", "keys", "sides"], n_features * LANES)
    by_lanes |= dict.fromkeys(["rows", "alike", "packed", "amounts", "waiting"], WAITING_FIELDS * LANES)
    by_lanes |= dict.fromkeys(["cuts", "merits"], 2 * n_tried * LANES)
    return Twig(most_entries=most_entries).add_room(
        stamps=n_features, gaps=n_features, tried=n_tried, drawn_cuts=n_tried, **by_lanes
    )


@kernel
def lanes_of(members: int) -> Mask:
    return (1 << lane_numbers()) & members != 0
