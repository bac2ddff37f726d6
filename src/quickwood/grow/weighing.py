"""Gives a tree's entries real weights: their draws times their rows' weights, and perhaps balanced by class."""

from quickwood.grow.rules.leaves import matrix_row
from quickwood.grow.state import Sample
from quickwood.native.primitives import whole
from quickwood.native.routines import kernel, routine


@kernel
def _balance_classes(sample: Sample) -> None:
    """Every class gets the same total weight. With several outputs, a row's factors are multiplied."""
    entries, totals, by_row = sample.entries, sample.by_group, sample.balanced
    n_rows = whole(entries.size / sample.n_outputs)
    for group in range(sample.n_groups):
        totals[group] = 0.0
    for at in range(entries.size):
        by_row[matrix_row(sample, entries.rows[at])] = sample.row_weights[entries.rows[at]]
        totals[entries.groups[at]] += sample.row_weights[entries.rows[at]]
    for first in range(0, entries.size, n_rows):
        n_present = n_draws = 0.0
        for group in range(entries.groups[first], entries.groups[first + n_rows - 1] + 1):
            n_present, n_draws = n_present + (totals[group] > 0), n_draws + totals[group]
        for at in range(first, first + n_rows):
            by_row[matrix_row(sample, entries.rows[at])] *= n_draws / (n_present * totals[entries.groups[at]])
    for at in range(entries.size):
        sample.row_weights[entries.rows[at]] = by_row[matrix_row(sample, entries.rows[at])]


@routine
def weigh_entries(sample: Sample) -> int:
    entries = sample.entries
    for at in range(entries.size):
        sample.row_weights[entries.rows[at]] = entries.weights[at] * sample.given_weights[entries.rows[at]]
    if sample.is_balanced:
        _balance_classes(sample)
    return 0
