"""Prepares a problem for the grower: ranks, entries in order, and the routines of the right variant."""

import dataclasses
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from quickwood.forest.sampling import Sampling, draw_rows, part_rows
from quickwood.grow import flags, shortcuts, state
from quickwood.grow.columns.categories import order_levels
from quickwood.grow.columns.combinations import combine, inverse_deviations, record_combination
from quickwood.grow.columns.level_plans import plan_levels
from quickwood.grow.columns.level_records import record_levels
from quickwood.grow.columns.ranks import Ranks, rank_columns
from quickwood.grow.columns.ranks_by_row import add_copy_by_rows, outgrows_cache
from quickwood.grow.columns.sparse import is_mostly_zero, laid_out_again, rank_stored, search_sparse
from quickwood.grow.features import restrict_features
from quickwood.grow.honesty import fill_leaves
from quickwood.grow.packing import pack_tree
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.pruning import grow_best_first, prune
from quickwood.grow.rules.leaves import describe_children
from quickwood.grow.rules.node_sums import label_node
from quickwood.grow.screen.histograms import fill_histograms
from quickwood.grow.screen.planning import ScreenPlan, plan_screen
from quickwood.grow.screen.rough_labels import label_roughly
from quickwood.grow.screen.search import screen_features
from quickwood.grow.search.all_features import most_previewed, preview_features
from quickwood.grow.search.paths import open_every_bin, search_column
from quickwood.grow.search.scoring import every_cut
from quickwood.grow.splitting import split_node
from quickwood.grow.tree_loop import grow_depth_first, grow_trees
from quickwood.grow.twigs.growing import grow_twig
from quickwood.grow.twigs.state import MOST_TURNS
from quickwood.grow.weighing import weigh_entries
from quickwood.native.memory import PADDING, Struct
from quickwood.native.routines import Variant, compile_together, variant_of

_MOST_WHOLE_WEIGHT = 2**30
_MOST_UNTRIED = 40  # features for each that is tried. With more, a twig seldom uses twice what it has read.
_ALWAYS_HARMLESS = "rule", "max_features", "max_depth", "min_samples_split", "random_cuts", "is_ensemble"


def _fields_of(struct: Struct) -> dict[str, Any]:
    """What builds an equal struct in another process, where its arrays have other addresses."""
    numbers = {name: getattr(struct, name) for name, hint in struct.hints.items() if hint in (int, float)}
    return struct.held | {name: value for name, value in numbers.items() if value or name in struct.held}


class Variation(NamedTuple):
    """Other trees for the same rows and ranks. The sampling must draw no weightless row."""

    settings: Settings
    sampling: Sampling
    weights: np.ndarray | None
    targets: np.ndarray | None = None  # numbers, in place of the problem's targets


class Prepared:
    """What all threads share. It is only read, so any number of batches can be grown from it.

    It can be pickled, so that other processes grow trees without ranking again.
    """

    def __init__(self, problem: Problem, settings: Settings, n_threads: int, ranked: "Prepared | None" = None) -> None:
        """`ranked` lends its ranks of the same matrix."""
        problem = problem if ranked else problem.without_weightless_rows()
        self.problem, self.settings = problem, settings
        self.shortcuts, self.rule = shortcuts.SHORTCUTS, settings.rule
        if not self.shortcuts.bounds_bins:
            self.rule = dataclasses.replace(self.rule, open_bins=open_every_bin)
        if not self.shortcuts.shortlists:
            self.rule = dataclasses.replace(self.rule, shortlist=every_cut)
        self.n_rows, self.n_outputs = len(problem.targets), self.rule.n_outputs or problem.targets.shape[1]
        self.n_features = len(problem.n_levels)
        self.n_tried = min(settings.max_features, self.n_features)  # in a node
        self.n_groups = sum(problem.n_classes) or self.n_outputs
        self.width = self.rule.width or self.n_groups
        self.is_regression = not problem.n_classes
        self.has_real_weights = settings.balance_each_sample or not self._weights_are_whole()
        self.has_levels = bool(problem.n_levels.any())
        self.is_combined = settings.n_combined_features > 1
        self.template = self._template()
        drawn = problem.sampling.most_rows if problem.sampling else self.n_rows
        self.most_entries = drawn * self.n_outputs
        self.most_leaves = min(drawn, 1 << min(settings.max_depth, 31), 2 * (settings.max_leaf_nodes or drawn))
        self.stored: state.Stored | None = None
        rows = self.template.held["rows"][: self.template.size]
        if ranked:
            self.ranks: Ranks = ranked.ranks
            if ranked.stored is not None:
                self.stored = laid_out_again(ranked.stored, ranked.template, rows, settings)
        elif self.rule.split_node:
            self.ranks = Ranks(used=np.zeros(1, np.int64))
        elif not self.has_levels and not self.is_combined and is_mostly_zero(problem.matrix):
            self.ranks, self.stored = rank_stored(problem.matrix, rows, settings, n_threads)
        else:
            self.ranks = rank_columns(problem.matrix, problem.n_levels, settings.random_cuts, n_threads)
        self.cells = problem.matrix.cells()
        self.scales = inverse_deviations(problem.matrix, problem.influences) if self.is_combined else np.empty(0)
        self.variant = self._variant()
        self.screen: ScreenPlan | None = plan_screen(self, n_threads, ranked.screen if ranked else None)
        self.most_previewed = self._most_previewed()
        if ranked:  # its ranks are shared, and must stay as they are
            self.most_previewed *= self.ranks.row_width > 0
        elif self.most_previewed or (
            self.stored is None and self.shortcuts.copies_by_rows and outgrows_cache(self.ranks)
        ):
            add_copy_by_rows(self.ranks, n_threads)
            self.most_previewed *= bool(self.ranks.row_width)

    def varied(self, variation: Variation | None) -> "Prepared":
        if variation is None:
            return self
        problem = dataclasses.replace(self.problem, sampling=variation.sampling, weights=variation.weights)
        if variation.targets is not None:
            problem = dataclasses.replace(problem, targets=variation.targets, n_classes=())
        return Prepared(problem, variation.settings, 1, self)

    def __getstate__(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name not in ("cells", "variant", "routines")}
        structs = {name: (type(value), _fields_of(value)) for name, value in plain.items() if isinstance(value, Struct)}
        ranks = structs["ranks"][1]
        ranks["by_column"] = ranks["by_column"][: ranks["used"][0]]  # the rest was never written
        return {"plain": {name: plain[name] for name in plain.keys() - structs.keys()}, "structs": structs}

    def __setstate__(self, saved: dict[str, Any]) -> None:
        vars(self).update(saved["plain"], **{name: kind(**fields) for name, (kind, fields) in saved["structs"].items()})
        self.cells, self.variant = self.problem.matrix.cells(), self._variant()

    def _weights_are_whole(self) -> bool:
        weights = self.problem.weights
        if weights is None:
            return True
        if self.problem.sampling:  # the entries' whole weights are then their draws
            return False
        return bool(weights.sum() * self.n_outputs <= _MOST_WHOLE_WEIGHT and (weights == np.rint(weights)).all())

    def _template(self) -> state.Entries:
        """Entries by output, and then by class or, if the rule asks, by target."""
        size, is_sorted = self.n_rows * self.n_outputs, not self.is_regression or self.rule.sorts_by_target
        rows, groups = np.zeros((2, size + PADDING), np.int32)
        targets, first_group = np.zeros(size * self.is_regression + PADDING), 0
        for output, own in enumerate(self.problem.targets.T[: self.n_outputs]):
            part = slice(output * self.n_rows, (output + 1) * self.n_rows)
            if is_sorted:  # a stable sort of 16-bit numbers is a radix sort
                is_narrow = not self.is_regression and self.n_groups < 2**16
                rows[part] = order = (own.astype(np.uint16) if is_narrow else own).argsort(kind="stable")
                own = own[order]
            else:
                rows[part] = np.arange(self.n_rows, dtype=np.int32)
            if not self.is_regression:
                groups[part], first_group = own + first_group, first_group + self.problem.n_classes[output]
                continue
            targets[part] = own
            if output:  # zeros that are never written take no memory
                groups[part] = output
        return state.Entries(size=size, rows=rows, groups=groups, targets=targets)

    def _variant(self) -> Variant:
        settings = self.settings
        # A missing category is just a level. A combination can be NaN through infinities alone.
        missing = (self.ranks.held["missing_ranks"] >= 0) & (self.problem.n_levels == 0)
        return variant_of(
            {
                **self.rule.switches(self.has_real_weights),
                flags.COUNTED: settings.min_samples_leaf > 1,
                flags.MISSING: self.is_combined or missing.any(),
                flags.MONOTONIC: settings.monotonic is not None,
                flags.FEATURE_WEIGHTS: settings.feature_weights is not None,
                flags.RANDOM_CUTS: settings.random_cuts,
            }
        )

    def _most_previewed(self) -> int:
        is_plain = self.stored is None and not self.is_combined and self.settings.monotonic is None
        if not (is_plain and self.rule.previews and self.shortcuts.previews) or self.grows_twigs:
            return 0
        n_tried = self.n_tried * (self.problem.n_levels == 0).mean()
        return most_previewed(self.n_features, n_tried, self.settings.random_cuts)

    @property
    def weighs_each_sample(self) -> bool:
        return self.has_real_weights and self.problem.sampling is not None

    @property
    def is_honest(self) -> bool:
        return bool(self.problem.sampling and self.problem.sampling.is_honest)

    @property
    def is_pruned(self) -> bool:
        return bool(self.settings.max_leaf_nodes or self.settings.ccp_alpha or self.is_honest)

    @property
    def describes_early(self) -> bool:
        return self.rule.describes_splits or (self.is_pruned and self.rule.sorts_by_target)

    def _is_plain_but_for(self, *harmless: str) -> bool:
        """Whether every other setting has its default, so that a new setting turns a shortcut off."""
        is_plain = self.settings.changed <= {*_ALWAYS_HARMLESS, *harmless}
        return is_plain and self.n_outputs == 1 and self.stored is None and not self.has_real_weights

    @property
    def splits_pairs(self) -> bool:
        """Whether two entries are always best split by the first feature drawn that parts them."""
        return (
            self.rule.splits_pairs and self.shortcuts.splits_pairs and not self.has_levels and self._is_plain_but_for()
        )

    @cached_property
    def grows_twigs(self) -> bool:
        is_allowed = self.rule.is_squares and self.shortcuts.most_in_twig > 0
        is_allowed &= self.settings.is_ensemble or not self.has_levels  # a lone tree orders levels in each node
        is_allowed &= self.n_tried <= MOST_TURNS and self.n_features <= _MOST_UNTRIED * max(self.n_tried, _MOST_UNTRIED)
        return is_allowed and self._is_plain_but_for("min_samples_leaf", "feature_weights")

    @cached_property
    def routines(self) -> state.Routines:
        """Compiled on first use, by the process that grows the trees."""
        settings, plan = self.settings, self.problem.sampling
        is_needed = {
            weigh_entries: self.weighs_each_sample,
            restrict_features: settings.restrictions is not None,
            grow_best_first if settings.max_leaf_nodes else grow_depth_first: True,
            **dict.fromkeys([split_node, label_node, search_column, pack_tree], True),
            **dict.fromkeys([plan_levels, order_levels, record_levels], self.has_levels),
            **dict.fromkeys([combine, record_combination], self.is_combined),
            grow_twig: self.grows_twigs,
            preview_features: self.most_previewed,
            screen_features: self.screen,
            label_roughly: self.screen and self.is_regression,
            fill_histograms: self.screen and self.screen.bins is not None,
            search_sparse: self.stored is not None,
            describe_children: self.describes_early or settings.monotonic is not None,
            prune: settings.max_leaf_nodes or settings.ccp_alpha,
            **dict.fromkeys([part_rows, fill_leaves], self.is_honest),
        }
        needed = [(routine, self.variant) for routine, is_on in is_needed.items() if is_on]
        needed += [(draw_rows, plan.variant)] if plan and plan.is_random else []
        compile_together([*needed, (grow_trees, self.variant)])
        return state.Routines(**{routine.function.__name__: routine.address(variant) for routine, variant in needed})
