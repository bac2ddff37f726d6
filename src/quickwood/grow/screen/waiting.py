"""The features that have been bounded, and wait for the rest. Where there is room, they keep their keys."""

import numpy as np

from quickwood.grow.columns.categories import NO_POOL
from quickwood.grow.columns.dense import gather_ranks
from quickwood.grow.screen.state import FEATURE, HIGH, LOW, PLACE, POOL, TOP, TURN, WAITING_FIELDS
from quickwood.grow.splitting import note_column
from quickwood.grow.state import Growth
from quickwood.native.memory import Span
from quickwood.native.routines import kernel


@kernel
def let_wait(work: Growth, feature: int, turn: int, top: int) -> None:
    screen, column = work.screen, work.search.column
    waiting, screen.n_waiting = screen.waiting + screen.n_waiting * WAITING_FIELDS, screen.n_waiting + 1
    waiting[FEATURE], waiting[TURN], waiting[TOP] = feature, turn, top
    if screen.keeps_keys:
        waiting[PLACE], waiting[POOL], waiting[LOW], waiting[HIGH] = column.place, column.pool, column.low, column.high
        note_column(work, False)


@kernel
def recall(work: Growth, waiting: Span[np.int32]) -> None:
    """Make it the column again. One whose keys were not kept is a number, or has two levels."""
    column = work.search.column
    if work.screen.keeps_keys:
        column.place, column.pool, column.low, column.high = waiting[PLACE], waiting[POOL], waiting[LOW], waiting[HIGH]
        column.feature, column.size, column.has_missing = waiting[FEATURE], work.search.node.size, 0
        column.keys = work.keys + column.place
    else:
        gather_ranks(work, waiting[FEATURE])
        column.pool = NO_POOL
