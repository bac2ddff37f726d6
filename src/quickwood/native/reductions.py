"""Operations across the lanes of one vector."""

from typing import Any

from quickwood.native.lanes import Lanes


def lane_sum(values: Lanes) -> Any:
    """The sum of all lanes."""


def lane_or(values: Lanes) -> Any:
    """The bits that are set in any lane."""


def lane_min(values: Lanes) -> Any:
    """The least lane. None may be NaN."""


def lane_max(values: Lanes) -> Any:
    """The greatest lane. None may be NaN."""


def running_sum(values: Lanes) -> Any:
    """`np.cumsum`."""


def last_lane(values: Lanes) -> Any:
    """The last lane, in every lane."""
