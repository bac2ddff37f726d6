"""Searches every feature of a very small node at once, with a feature in each lane.

There, the search of one feature is nearly all overhead. The draws then only look its result up. Sums and scores
are those of the ordinary search, so a node gets the same split either way.
"""

import functools

import numpy as np

from quickwood.grow.columns.ranks import Ranks
from quickwood.grow.flags import RANDOM_CUTS
from quickwood.grow.search.comparisons import tally
from quickwood.grow.search.random_cuts import draw_cut
from quickwood.grow.search.scoring import better_cuts, cut_scores
from quickwood.grow.search.state import MISSING_KEY
from quickwood.grow.state import CONSTANT, NOT_PREVIEWED, PREVIEWED, Growth, Preview
from quickwood.native.lanes import LANES, ints, larger, reals, select, smaller
from quickwood.native.memory import Span
from quickwood.native.moves import gather_words, load, store
from quickwood.native.routines import kernel, routine

# Rough costs, in cycles: of the ordinary search for one feature, and here for a vector of them.
_FEATURE, _FEATURE_ENTRY = 100, 2
_ENTRY, _CUT, _ENTRY_AT_CUT, _RANDOM_CUT = 20, 14, 2, 150
_FEWEST_ENTRIES, _MOST_ENTRIES = 8, 256  # a limit below the first gains too little to repay the copy by rows


@functools.lru_cache(64)
def most_previewed(n_features: int, n_tried: float, random_cuts: bool) -> int:
    """The largest node for which this is quicker than trying so many features in turn, or 0."""
    sizes = np.arange(1, _MOST_ENTRIES + 1)
    cuts = (_CUT + _ENTRY_AT_CUT * sizes) * (1 if random_cuts else sizes) + _RANDOM_CUT * random_cuts
    costs = -(-n_features // LANES) * (_ENTRY * sizes + cuts)
    most = int(np.count_nonzero(costs < n_tried * (_FEATURE + _FEATURE_ENTRY * sizes)))
    return most if most >= _FEWEST_ENTRIES else 0


@kernel
def _read_keys(preview: Preview, ranks: Ranks, rows: Span[np.int32], size: int, first: int) -> None:
    """Give each entry a vector of keys, for the features from `first` on. Note their ranges and states."""
    masks, lows, highs = load(preview.masks, first), ints(MISSING_KEY), ints(0)
    for entry in range(size):
        keys = gather_words(ranks.by_row + rows[entry] * ranks.row_width, preview.offsets + first, 1) & masks
        store(preview.keys, entry * LANES, keys)
        lows, highs = smaller(lows, keys), larger(highs, keys)
    states = select(highs >= load(preview.plain_below, first), NOT_PREVIEWED, ints(PREVIEWED))
    store(preview.states, first, select(lows == highs, CONSTANT, states))
    if RANDOM_CUTS:
        store(preview.lows, 0, lows)
        store(preview.highs, 0, highs)


@routine
def preview_features(work: Growth) -> int:
    """Every entry's key is a cut."""
    preview, search, node = work.preview, work.search, work.search.node
    for first in range(0, work.features.size, LANES):
        _read_keys(preview, work.ranks, work.sample.entries.rows + node.start, node.size, first)
        top_scores, top_cuts = reals(-np.inf), ints(MISSING_KEY)
        for lane in range(smaller(LANES, work.features.size - first) if RANDOM_CUTS else 0):
            preview.lows[lane] = draw_cut(node, search.column, first + lane, preview.lows[lane], preview.highs[lane])
        for entry in range(1 if RANDOM_CUTS else node.size):
            cuts = load(preview.lows if RANDOM_CUTS else preview.keys, entry * LANES)
            tally(search, preview.keys, True, cuts, 0)
            scores = cut_scores(search, search.coarse, 0, 0)
            top_scores, top_cuts = larger(top_scores, scores), better_cuts(top_scores, top_cuts, scores, cuts)
        store(preview.scores, first, top_scores)
        store(preview.cuts, first, top_cuts)
    return 0
