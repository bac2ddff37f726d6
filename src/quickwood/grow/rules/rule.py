"""What a split rule supplies. The grower calls these hooks, and knows no criterion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.grow import flags
from quickwood.grow.search.paths import open_bins, open_every_bin, search_by_sums, search_keys
from quickwood.grow.search.scoring import every_cut, score_lanes, shortlist
from quickwood.grow.search.state import Node
from quickwood.grow.state import Sample
from quickwood.native.memory import Span
from quickwood.native.routines import REAL_AMOUNTS, Flag, Routine, bind, expect, hook


@hook
def label(sample: Sample, node: Node) -> bool:
    """Label the node's entries and sum them, by `node_sums`. Return False if the node is to stay a leaf."""


@hook
def describe(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    """Write the values of a leaf with these entries, and return its impurity."""


@dataclass(frozen=True)
class Rule:
    """Its functions are kernels, for the hooks of the same names. Whatever could be unsound is off unless asked for."""

    name: str
    label: Callable[..., Any] | None
    describe: Callable[..., Any]
    score_lanes: Callable[..., Any] | None  # None if it has a search of its own
    open_bins: Callable[..., Any] = open_every_bin  # its bound
    shortlist: Callable[..., Any] = every_cut
    search_keys: Callable[..., Any] = search_by_sums
    split_node: Routine | None = None  # if it needs no labels, ranks or search. It gives thresholds as values.
    n_outputs: int | None = None  # if only the first targets make entries, and it reads the others by row
    width: int | None = None  # of a leaf, if that is not a value for each group
    parameters: tuple[float, ...] = ()
    scratch_planes: int = 0  # numbers for each entry in `Sample.scratch`
    has_classes: bool = False
    is_divergence: bool = False
    reweighs: bool = False  # `label` gives the entries real weights of its own
    weighs_by_exposure: bool = False  # and some are next to nothing, so a label alone has no bound
    sorts_by_target: bool = False  # each output's entries stay in order of target
    describes_splits: bool = False
    # Shortcuts.
    previews: bool = False  # `score_lanes` may be given a feature in each lane
    is_squares: bool = False  # of the targets themselves, which the screen and twigs work out in their own ways
    splits_pairs: bool = False  # any cut between two entries with different targets is perfect
    condenses_zeros: bool = False  # only sums matter, so a sparse column's zeros may be one entry

    def __post_init__(self) -> None:
        for has_real_weights in (False,) if self.split_node else (False, True):
            expect(self.switches(has_real_weights))  # so wheels carry its code

    def switches(self, has_real_weights: bool) -> dict[Flag, bool]:
        hooks = (label, describe, score_lanes, open_bins, shortlist, search_keys)
        kernels = {stub: getattr(self, stub.__name__) for stub in hooks}
        return {
            flags.REGRESSION: not self.has_classes,
            flags.DIVERGENCE: self.is_divergence,
            flags.EXPOSURES: self.weighs_by_exposure,
            flags.GIVEN_THRESHOLDS: self.split_node is not None,
            flags.SPLIT_VALUES: self.describes_splits,
            flags.WHOLE_COLUMNS: not self.condenses_zeros,
            flags.REAL_WEIGHTS: has_real_weights,
            flags.REAL_NODE_WEIGHTS: has_real_weights or self.reweighs,
            REAL_AMOUNTS: has_real_weights or not self.has_classes,
            **{bind(stub, target): True for stub, target in kernels.items() if target},
        }
