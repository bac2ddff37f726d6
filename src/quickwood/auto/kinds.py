"""The kinds of tree that each effort tries."""

import math
from dataclasses import dataclass, replace

from quickwood.grow.problem import NO_LIMIT, Settings

_WIDE = 36  # with more features, a classifier's nodes try a number that grows as their root, as the plain forest's do
_DEEPER_FROM = 5000  # rows. Each fourfold adds a level to a chain's trees.


@dataclass(frozen=True)
class Kind:
    share: float | None  # of the features, that a node tries. None is the plain forest's number.
    random_cuts: bool = False
    leaf_size: int = 1
    depth: int | None = None  # only the trees of a boosted chain have a limit

    def settings(self, given: Settings, has_classes: bool, n_rows: int, n_features: int, is_fixed: bool) -> Settings:
        """Within the user's limits. If the features per node are `is_fixed`, every kind takes those that are given."""
        if is_fixed:
            tried = given.max_features
        elif self.share is None:
            tried = math.isqrt(n_features) if has_classes else n_features
        else:
            tried = math.ceil(self.share * min(n_features, math.sqrt(_WIDE * n_features) if has_classes else math.inf))
        depth = NO_LIMIT if self.depth is None else self.depth + (n_rows // _DEEPER_FROM).bit_length() // 2
        return replace(
            given,
            max_features=tried,
            random_cuts=self.random_cuts,
            min_samples_leaf=max(given.min_samples_leaf, self.leaf_size),
            max_depth=min(given.max_depth, depth),
        )


PLAIN = Kind(None)


@dataclass(frozen=True)
class Effort:
    kinds: tuple[Kind, ...]  # beside the plain forest
    on_residuals_of_numbers: tuple[Kind, ...]
    on_residuals_of_classes: tuple[Kind, ...]
    first_trees: int  # of a forest
    most_trees: int
    n_folds: int  # each has a chain that leaves it out
    rate: float  # the share of its step that a boosted tree takes
    most_steps: int
    least_gain: float  # the share of the loss for which more trees are worth growing


# Deep trees find local structure, and shallow chains what is nearly additive. Random cuts suit smooth targets, and
# searched ones find steps and the few features that matter. What is left over is the members' shared bias.
_EXTRA_TREES = Kind(1.0, random_cuts=True)
_SMOOTH_CHAIN, _SHARP_CHAIN = Kind(0.6, random_cuts=True, depth=6), Kind(0.3, depth=4)
_CORRECTING_FOREST = Kind(1 / 3, leaf_size=5)
_MORE_KINDS = (
    Kind(0.3, random_cuts=True),
    Kind(0.4),
    Kind(0.5, leaf_size=10),
    Kind(0.3, depth=2),
    Kind(0.5, depth=6),
    Kind(1.0, random_cuts=True, depth=3),
)
EFFORTS = {
    1: Effort((_SMOOTH_CHAIN,), (_CORRECTING_FOREST,), (), 32, 64, 3, 0.3, 120, 0.01),
    2: Effort(
        (_EXTRA_TREES, _SMOOTH_CHAIN, _SHARP_CHAIN),
        (_CORRECTING_FOREST,),
        (_SMOOTH_CHAIN,),
        32,
        256,
        4,
        0.2,
        300,
        0.003,
    ),
    3: Effort(
        (_EXTRA_TREES, _SMOOTH_CHAIN, _SHARP_CHAIN, *_MORE_KINDS),
        (_CORRECTING_FOREST, _EXTRA_TREES, _SMOOTH_CHAIN),
        (_SMOOTH_CHAIN,),
        64,
        512,
        8,
        0.1,
        800,
        0.001,
    ),
}
