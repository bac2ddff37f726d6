"""Decides which nodes of a fit are screened, and allocates the screen."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from quickwood.grow.problem import NO_LIMIT, Settings
from quickwood.grow.screen.binning import bin_rows
from quickwood.grow.screen.estimates import MOST_BINS
from quickwood.grow.screen.settling import MOST_NEAR
from quickwood.grow.screen.state import CELL, N_BINS, WAITING_FIELDS, Histograms, Planes, Screen
from quickwood.native.lanes import LANES
from quickwood.native.memory import aligned

if TYPE_CHECKING:
    from quickwood.grow.prepared import Prepared

_MOST_FEATURES, _MOST_BINNED_FEATURES, _MOST_CLASSES = 1024, 256, 8
_N_SLOTS, _BINNED_PER_FEATURE = 16, 2048
_FEWEST_UNSETTLED = 4  # features in a node, if the winner needs its exact gain in any case


@dataclass(frozen=True)
class ScreenPlan:
    most_binned: int
    bins: np.ndarray | None = None
    shifts: np.ndarray | None = None


def _may_settle(settings: Settings) -> bool:
    return not (settings.max_leaf_nodes or settings.ccp_alpha or settings.min_impurity_decrease)


def plan_screen(prepared: "Prepared", n_threads: int, lent: ScreenPlan | None) -> ScreenPlan | None:
    """A plan for the same ranks lends its bins."""
    settings, shortcuts, n_features = prepared.settings, prepared.shortcuts, prepared.n_features
    is_plain = prepared.stored is None and settings.monotonic is None and prepared.n_outputs == 1
    is_plain &= not (prepared.is_combined or prepared.has_real_weights or settings.random_cuts)
    if not (is_plain and prepared.rule.is_squares and n_features <= _MOST_FEATURES):
        return None
    n_tried = prepared.n_tried  # the more there are, the more searches a bound spares
    most_binned = min(shortcuts.most_screened_in_bins, _BINNED_PER_FEATURE * n_tried) * prepared.is_regression
    most_binned *= _may_settle(settings) or n_tried >= _FEWEST_UNSETTLED
    # Histograms cost all the features. They pay if nodes try most of those, or if reading one misses the cache.
    is_tall = prepared.most_entries * (n_tried / n_features) ** 2 >= 8 * shortcuts.fewest_for_histograms
    is_tall &= prepared.is_regression or n_tried > 2  # the winner is read in any case
    if is_tall and prepared.n_groups <= _MOST_CLASSES and n_features <= _MOST_BINNED_FEATURES:
        if lent and lent.bins is not None:
            return ScreenPlan(most_binned, lent.bins, lent.shifts)
        return ScreenPlan(most_binned, *bin_rows(prepared.ranks, prepared.problem.n_levels, n_threads))
    return ScreenPlan(most_binned) if most_binned else None


def new_screen(prepared: "Prepared", plan: ScreenPlan, amount: Any) -> Screen:
    shortcuts, n_tried, settings = prepared.shortcuts, prepared.n_tried, prepared.settings
    stride = max(MOST_BINS, shortcuts.most_screened_by_comparing) + 2 * LANES
    room = np.zeros((4, min(prepared.n_groups, _MOST_CLASSES) * stride + LANES), np.int32)
    planes = {name: (own, LANES) for name, own in zip(("weights", "counts", "excesses", "spreads"), room, strict=True)}
    fewest_for_histograms = NO_LIMIT if plan.bins is None else shortcuts.fewest_for_histograms
    screen = Screen(
        most_compared=shortcuts.most_screened_by_comparing,
        most_rough=plan.most_binned,
        fewest_for_histograms=fewest_for_histograms,
        may_settle=_may_settle(settings),
        planes=Planes(stride=stride, **planes),
        stride=stride,
    ).add_room(
        amount,
        **dict.fromkeys(["steps", "entry_weights", "packed", "pairs"], min(plan.most_binned, prepared.most_entries)),
        **dict.fromkeys(["pair_sums", "bin_counts"], stride),
        **dict.fromkeys(["near", "near_merits"], MOST_NEAR),
        waiting=(n_tried + 1) * WAITING_FIELDS,
        merits=(n_tried + 1) * stride,
        order=prepared.n_features,
        group_starts=prepared.n_groups,
        **dict.fromkeys(["keys", "amounts", "weights", "counts"], prepared.most_entries + 2 * prepared.n_groups),
    )
    if plan.bins is not None:
        cell = CELL if prepared.is_regression else prepared.n_groups + (prepared.settings.min_samples_leaf > 1)
        histograms = Histograms(
            bins=plan.bins,
            shifts=plan.shifts,
            centre=float(prepared.problem.targets[:: -(-prepared.n_rows // 1024), 0].mean()),
            cell=cell,
            n_slots=_N_SLOTS,
            sums=aligned(_N_SLOTS * prepared.n_features * N_BINS * cell, amount, np.empty),
            terms=np.empty(CELL),
            **{name: np.zeros(_N_SLOTS, np.int64) for name in ("starts", "sizes")},
        )
        screen.fill(histograms=histograms)
    return screen
