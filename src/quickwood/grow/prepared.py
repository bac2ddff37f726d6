"""Prepares a problem for the grower: ranks, entries in order, and the routines of the right variant."""

from functools import cached_property
from typing import Any

import numpy as np

from quickwood.forest import class_starts
from quickwood.forest.sampling import draw_rows
from quickwood.grow import flags, state
from quickwood.grow.balancing import balance_classes
from quickwood.grow.columns.categories import order_levels
from quickwood.grow.columns.combinations import combine, inverse_deviations, record_combination
from quickwood.grow.columns.level_plans import plan_levels
from quickwood.grow.columns.level_records import record_levels
from quickwood.grow.columns.ranks import rank_columns
from quickwood.grow.columns.ranks_by_row import add_copy_by_rows, outgrows_cache
from quickwood.grow.columns.sparse import is_mostly_zero, rank_stored, search_sparse
from quickwood.grow.packing import pack_tree
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.pruning import grow_best_first, prune
from quickwood.grow.rules.absolute_error import search_medians
from quickwood.grow.rules.leaves import describe_children
from quickwood.grow.rules.node_sums import summarise
from quickwood.grow.search.all_features import most_previewed, preview_features
from quickwood.grow.search.paths import search
from quickwood.grow.splitting import split_node
from quickwood.grow.tree_loop import grow_depth_first, grow_trees
from quickwood.native.memory import Struct
from quickwood.native.routines import Variant, variant_of

_MOST_WHOLE_WEIGHT = 2**30


def _with_padding(values: np.ndarray, dtype: Any) -> np.ndarray:
    padded = np.zeros(values.size + state.PADDING, dtype)
    padded[: values.size] = values.ravel()
    return padded


def _fields_of(struct: Struct) -> dict[str, Any]:
    """What builds an equal struct in another process, where its arrays have other addresses."""
    numbers = {name: getattr(struct, name) for name, hint in struct.hints.items() if hint in (int, float)}
    return struct.held | {name: value for name, value in numbers.items() if value or name in struct.held}


class Prepared:
    """What all threads share. It is only read, so any number of batches can be grown from it.

    It can be pickled, so that other processes grow trees without ranking again.
    """

    def __init__(self, problem: Problem, settings: Settings, n_threads: int) -> None:
        self.problem, self.settings = problem, settings = problem.without_weightless_rows(), settings
        self.n_rows, self.n_outputs = problem.targets.shape
        self.n_features = len(problem.n_levels)
        self.n_groups = sum(problem.n_classes) or self.n_outputs
        self.is_regression = not problem.n_classes
        self.has_real_weights = settings.balance_each_sample or not self._weights_are_whole()
        self.has_levels = bool(problem.n_levels.any())
        self.is_combined = settings.n_combined_features > 1
        self.template = self._template()
        drawn = problem.sampling.most_rows if problem.sampling else self.n_rows
        self.most_entries = drawn * self.n_outputs
        self.most_leaves = min(drawn, 1 << min(settings.max_depth, 31), 2 * (settings.max_leaf_nodes or drawn))
        self.stored: state.Stored | None = None
        if not self.has_levels and not self.is_combined and is_mostly_zero(problem.matrix):
            rows = self.template.held["rows"][: self.template.size]
            self.ranks, self.stored = rank_stored(problem.matrix, rows, settings, n_threads)
        else:
            self.ranks = rank_columns(problem.matrix, problem.n_levels, settings.random_cuts, n_threads)
        self.cells = problem.matrix.cells()
        self.scales = inverse_deviations(problem.matrix, problem.influences) if self.is_combined else np.empty(0)
        self.variant = self._variant()
        self.most_previewed = self._most_previewed()
        if self.most_previewed or (self.stored is None and outgrows_cache(self.ranks)):
            add_copy_by_rows(self.ranks, n_threads)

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
        """Entries by output, then by class. Absolute error needs them by target."""
        targets = self.problem.targets.T
        if self.is_regression and self.settings.criterion != "absolute_error":
            rows: np.ndarray = np.tile(np.arange(self.n_rows, dtype=np.int32), (self.n_outputs, 1))
        else:
            # A stable sort of 16-bit numbers is a radix sort.
            narrow = not self.is_regression and self.n_groups < 2**16
            rows = np.argsort(targets.astype(np.uint16) if narrow else targets, axis=1, kind="stable")
            targets = np.take_along_axis(targets, rows, axis=1)
        template = state.Entries(size=rows.size, rows=_with_padding(rows, np.int32))
        if self.is_regression:
            groups = np.repeat(np.arange(self.n_outputs, dtype=np.int32), self.n_rows)
            template.fill(targets=_with_padding(targets, np.float64))
        else:
            groups = targets + class_starts(self.problem.n_classes)[:, None]
        template.fill(groups=_with_padding(groups, np.int32))
        return template

    def _variant(self) -> Variant:
        settings = self.settings
        # A missing category is just a level. A combination can be NaN through infinities alone.
        missing = (self.ranks.held["missing_ranks"] >= 0) & (self.problem.n_levels == 0)
        return variant_of(
            {
                flags.REGRESSION: self.is_regression,
                flags.DIVERGENCE: settings.criterion in ("entropy", "poisson"),
                flags.MEDIANS: settings.criterion == "absolute_error",
                flags.REAL_WEIGHTS: self.has_real_weights,
                flags.REAL_AMOUNTS: self.has_real_weights or self.is_regression,
                flags.COUNTED: settings.min_samples_leaf > 1,
                flags.MISSING: self.is_combined or missing.any(),
                flags.MONOTONIC: settings.monotonic is not None,
                flags.RANDOM_CUTS: settings.random_cuts,
            }
        )

    def _most_previewed(self) -> int:
        if self.stored is not None or self.is_combined or self.variant & {flags.MEDIANS, flags.MONOTONIC}:
            return 0
        n_tried = min(self.settings.max_features, self.n_features) * (self.problem.n_levels == 0).mean()
        return most_previewed(self.n_features, n_tried, self.settings.random_cuts)

    def splits_pairs(self) -> bool:
        """Whether two entries are always best split by the first feature drawn that parts them."""
        settings, routines = self.settings, self.routines
        plain = (
            self.variant <= {flags.REGRESSION, flags.REAL_AMOUNTS, flags.MISSING, flags.RANDOM_CUTS}
            and self.n_outputs == 1
        )
        needs_scores = settings.min_weight_fraction_leaf or settings.min_impurity_decrease or routines.prune
        return plain and not (needs_scores or self.has_levels or self.is_combined or self.stored is not None)

    @cached_property
    def routines(self) -> state.Routines:
        """Compiled on first use, by the process that grows the trees."""
        settings, medians = self.settings, flags.MEDIANS in self.variant
        needed = {
            "grow": grow_best_first if settings.max_leaf_nodes else grow_depth_first,
            "split": split_node,
            "summarise": summarise,
            "search": search_medians if medians else search,
            "pack": pack_tree,
        }
        if self.has_levels:
            needed.update(plan_levels=plan_levels, order_levels=order_levels, record_levels=record_levels)
        if self.most_previewed:
            needed.update(preview=preview_features)
        if self.is_combined:
            needed.update(combine=combine, record_combination=record_combination)
        if self.stored is not None:
            needed.update(search_sparse=search_sparse)
        if settings.balance_each_sample:
            needed.update(balance=balance_classes)
        if medians or settings.monotonic is not None:
            needed.update(describe_children=describe_children)
        if settings.max_leaf_nodes or settings.ccp_alpha:
            needed.update(prune=prune)
        routines = state.Routines(**{name: routine.address(self.variant) for name, routine in needed.items()})
        if self.problem.sampling:
            routines.sample = draw_rows.address(self.problem.sampling.variant)
        grow_trees.address(self.variant)
        return routines
