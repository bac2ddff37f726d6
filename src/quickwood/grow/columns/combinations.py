"""Forest-RC: splits on random weighted sums of a few standardised numeric features."""

import numpy as np

from quickwood.data.matrix import Cells, Matrix, read_cell
from quickwood.forest.nodes import COEFFICIENT, COMBINED, N_TERMS, TERM_WORDS, TERMS, THRESHOLD
from quickwood.grow.columns.dense import mark_missing
from quickwood.grow.packing import new_record
from quickwood.grow.search.state import MISSING_KEY
from quickwood.grow.state import DRAFT_FIELDS, FORM, HAS_RECORD, ONLY_MISSING, PAYLOAD, ROW_ABOVE, Combinations, Growth
from quickwood.native.lanes import LANES, ints, larger, magnitude, reals, select, smaller
from quickwood.native.memory import Span, view
from quickwood.native.moves import load, store
from quickwood.native.primitives import below, fraction, random_bits
from quickwood.native.reductions import lane_max, lane_min
from quickwood.native.routines import kernel, routine

_STEPS = 2**30  # keys divide the range of a node's sums this finely


def inverse_deviations(matrix: Matrix, weights: np.ndarray | None) -> np.ndarray:
    """1 over each column's standard deviation. Centring would move no split, so it is left out."""
    scales = np.ones(matrix.shape[1])
    for feature in range(matrix.shape[1]):
        values = matrix.column_block(feature, feature + 1).values[:, 0].astype(np.float64)
        usable = np.isfinite(values)
        values, shares = values[usable], None if weights is None else weights[usable]
        if len(values) and (top := np.abs(values).max()) > 0 and values.min() < values.max():
            values /= top
            variance = np.average((values - np.average(values, weights=shares)) ** 2, weights=shares)
            scales[feature] = 1 / max(top * np.sqrt(variance), 1e-300)
        else:
            scales[feature] = 0.0
    return scales


@kernel
def _draw_terms(terms: Combinations, lead: int, key: int) -> None:
    """The drawn feature, and others that differ from it and from each other."""
    terms.features[0], n_terms, counter = lead, 1, terms.n_terms
    while n_terms < terms.n_terms:
        feature, is_new = terms.numeric[below(random_bits(key, counter), terms.n_numeric)], True
        for term in range(n_terms):
            is_new &= terms.features[term] != feature
        terms.features[n_terms] = feature
        n_terms, counter = n_terms + is_new, counter + 1
    for term in range(n_terms):
        terms.coefficients[term] = (2 * fraction(random_bits(key, term)) - 1) * terms.scales[terms.features[term]]


@kernel
def _compute_sums(terms: Combinations, cells: Cells, rows: Span[np.int32], size: int) -> None:
    """In the same order of operations as the walker, so that both get the same bits."""
    sums = terms.sums
    for at in range(0, size, LANES):
        store(sums, at, 0.0)
    for term in range(terms.n_terms):
        feature, coefficient = terms.features[term], terms.coefficients[term]
        for entry in range(size):
            sums[entry] += coefficient * read_cell(cells, rows[entry], feature)[0]
    store(sums, size, sums[0])


@routine
def combine(work: Growth) -> int:
    """Replace the drawn feature's keys by those of a combination that includes it."""
    node, column, sums = work.search.node, work.search.column, work.combinations.sums
    _draw_terms(work.combinations, column.feature, column.terms_key)
    _compute_sums(work.combinations, work.cells, work.sample.entries.rows + node.start, node.size)
    lows, highs = reals(np.inf), reals(-np.inf)
    for at in range(0, column.size, LANES):
        finite = select(magnitude(load(sums, at)) < np.inf, load(sums, at), np.nan)
        lows, highs = smaller(lows, finite), larger(highs, finite)
    low, high = lane_min(lows), lane_max(highs)
    low = low if low <= high else 0.0
    scale = _STEPS / larger(1e-290, high * 0.5 - low * 0.5)
    first, last = ints(MISSING_KEY), ints(0)
    for at in range(0, column.size, LANES):
        lanes = load(sums, at)
        steps = smaller(_STEPS + 2.0, larger(0.0, (lanes * 0.5 - low * 0.5) * scale + 1.0))
        keys = select(lanes == lanes, ints(steps), MISSING_KEY)
        store(column.keys, at, keys)
        first, last = smaller(first, keys), larger(last, keys)
    column.low, column.high = lane_min(first), lane_max(last)
    if column.low < column.high == MISSING_KEY:
        mark_missing(column, MISSING_KEY)
    return 0


@routine
def record_combination(work: Growth) -> int:
    node, best, terms = work.search.node, work.search.best, work.combinations
    _draw_terms(terms, best.feature, best.terms_key)
    _compute_sums(terms, work.cells, work.sample.entries.rows + node.start, node.size)
    split, low, high = work.draft.nodes + node.number * DRAFT_FIELDS, -np.inf, np.inf
    for entry in range(node.size):
        goes_left = best.keys[entry] <= best.cut
        low = larger(low, select(goes_left, terms.sums[entry], np.nan))
        high = smaller(high, select(goes_left, np.nan, terms.sums[entry]))
    middle = low * 0.5 + high * 0.5
    threshold = np.inf if split[ROW_ABOVE] == ONLY_MISSING else middle if low < middle < high else low
    record, place = new_record(work.output, COMBINED, TERMS + TERM_WORDS * terms.n_terms)
    if work.output.n_records <= work.output.records_room:
        view(record + THRESHOLD, np.float64)[0], record[N_TERMS] = threshold, terms.n_terms
        for term in range(terms.n_terms):
            words = record + (TERMS + TERM_WORDS * term)
            words[0], view(words + COEFFICIENT, np.float64)[0] = terms.features[term], terms.coefficients[term]
    split[PAYLOAD], split[FORM] = place, HAS_RECORD
    return 0
