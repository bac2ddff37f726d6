"""`class_weight="balanced_subsample"`: within each tree's sample, every class gets the same total weight."""

from quickwood.grow.rules.leaves import matrix_row
from quickwood.grow.state import Sample
from quickwood.native.primitives import whole
from quickwood.native.routines import routine


@routine
def balance_classes(sample: Sample) -> int:
    """With several outputs, a row's factors are multiplied."""
    entries, totals, by_row = sample.entries, sample.by_group, sample.balanced
    n_rows = whole(entries.size / sample.n_outputs)
    for group in range(sample.n_groups):
        totals[group] = 0.0
    for at in range(entries.size):
        by_row[matrix_row(sample, entries.rows[at])] = weight = (
            entries.weights[at] * sample.given_weights[entries.rows[at]]
        )
        totals[entries.groups[at]] += weight
    for first in range(0, entries.size, n_rows):
        n_present = n_draws = 0.0
        for group in range(entries.groups[first], entries.groups[first + n_rows - 1] + 1):
            n_present, n_draws = n_present + (totals[group] > 0), n_draws + totals[group]
        for at in range(first, first + n_rows):
            by_row[matrix_row(sample, entries.rows[at])] *= n_draws / (n_present * totals[entries.groups[at]])
    for at in range(entries.size):
        sample.row_weights[entries.rows[at]] = by_row[matrix_row(sample, entries.rows[at])]
    return 0
