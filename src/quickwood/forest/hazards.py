"""Nelson and Aalen's hazards of some rows that are in order of time. Splits, risks and curves all start here.

Only the order of the event times matters. A time's *rank* is the number of distinct event times up to it, and a row
is at risk at the ranks above its entry's, up to its own. A row's *code* holds its rank, and then its event.
"""

import numpy as np

from quickwood.data.lifetimes import MOST_CAUSES, Lifetimes
from quickwood.data.matrix import count_below
from quickwood.native.lanes import larger, select
from quickwood.native.memory import Span
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel

_EVENT_BITS = MOST_CAUSES.bit_length()
_LEAST_AT_RISK = 1e-300


def codes_of(lifetimes: Lifetimes, event_times: np.ndarray) -> np.ndarray:
    """As float64: a column of the codes for each cause, and then one of the entries' ranks if there are any."""
    codes = np.searchsorted(event_times, lifetimes.times, "right") << _EVENT_BITS | lifetimes.events
    entries = [np.searchsorted(event_times, lifetimes.entries, "right")] if len(lifetimes.entries) else []
    return np.column_stack([codes] * len(lifetimes.causes) + entries).astype(np.float64)


@kernel
def rank_of(code: float) -> int:
    return whole(code) >> _EVENT_BITS


@kernel
def event_of(code: float) -> int:
    return whole(code) & (1 << _EVENT_BITS) - 1


@kernel
def delay_entries(
    codes: Span[np.float64], weights: Span[np.float64], entries: Span[np.int32], size: int, joining: Span[np.float64]
) -> None:
    """Fill `joining` with the weight that the rows at risk gain at each place, going back in time.

    `entries` come as ranks, and leave as the last place at which each row is not yet at risk, or -1.
    """
    for at in range(size):
        joining[at] = weights[at]
    for at in range(size):
        entries[at] = place = count_below(codes, size, (entries[at] + 1) << _EVENT_BITS) - 1
        joining[larger(place, 0)] -= select(place < 0, 0.0, weights[at])


@kernel
def fill_hazards(
    codes: Span[np.float64],
    weights: Span[np.float64],
    joining: Span[np.float64],
    size: int,
    n_causes: int,
    hazards: Span[np.float64],
) -> None:
    """For each cause and place: its events over the weight at risk at the first place of a rank, and elsewhere 0.

    Without delayed entry, `joining` is `weights`.
    """
    for cause in range(n_causes):
        own, at_risk, events, rank = hazards + cause * size, 0.0, 0.0, rank_of(codes[size - 1])
        for at in range(size - 1, -1, -1):
            at_risk += joining[at]
            events += select(event_of(codes[at]) == cause + 1, weights[at], 0.0)
            earlier = select(at > 0, rank_of(codes[larger(at - 1, 0)]), -1)
            own[at] = select(earlier < rank, events, 0.0) / larger(larger(at_risk, events), _LEAST_AT_RISK)
            events, rank = select(earlier < rank, 0.0, events), earlier
