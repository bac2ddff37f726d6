"""What a split rule supplies. The grower calls these hooks, and knows no criterion."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.grow import flags
from quickwood.grow.search.paths import open_bins, open_every_bin, search_by_sums, search_keys
from quickwood.grow.search.scoring import score_lanes
from quickwood.grow.search.state import Node
from quickwood.grow.state import Sample
from quickwood.native.memory import Span
from quickwood.native.routines import Variant, bind, hook, variant_of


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
    label: Callable[..., Any]
    describe: Callable[..., Any]
    score_lanes: Callable[..., Any] | None  # None if it has a search of its own
    open_bins: Callable[..., Any] = open_every_bin  # its bound
    search_keys: Callable[..., Any] = search_by_sums
    n_outputs: int | None = None  # if only the first targets make entries, and it reads the others by row
    width: int | None = None  # of a leaf, if that is not a value for each group
    parameters: tuple[float, ...] = ()
    is_divergence: bool = False
    reweighs: bool = False  # `label` gives the entries real weights of its own
    sorts_by_target: bool = False  # each output's entries stay in order of target
    describes_splits: bool = False
    # Shortcuts.
    previews: bool = False  # `score_lanes` may be given a feature in each lane
    splits_pairs: bool = False  # any cut between two entries with different targets is perfect
    condenses_zeros: bool = False  # only sums matter, so a sparse column's zeros may be one entry

    @property
    def variant(self) -> Variant:
        hooks = (label, describe, score_lanes, open_bins, search_keys)
        switches = {
            flags.DIVERGENCE: self.is_divergence,
            flags.SPLIT_VALUES: self.describes_splits,
            flags.WHOLE_COLUMNS: not self.condenses_zeros,
        }
        kernels = {stub: getattr(self, stub.__name__) for stub in hooks}
        return variant_of(switches).union(bind(stub, target) for stub, target in kernels.items() if target)
