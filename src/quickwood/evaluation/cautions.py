"""Reasons to distrust a score, as sentences for the user."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, NUMBER, Column
from quickwood.data.matrix import Matrix
from quickwood.data.sources import source_of
from quickwood.estimators.forests import RandomForestClassifier, RandomForestRegressor
from quickwood.evaluation.predictions import NEW, OUT_OF_BAG, Predictions, fitted_out_of_bag
from quickwood.evaluation.scores import FEWEST_ROWS, Evaluation
from quickwood.fitted.model import Fitted

_MANY_DUPLICATES = 0.1
_SUSPICIOUS_SKILL = 0.9
_TRIAL_ROWS = 5000
_AS_IF_SEEN = {"accuracy": 0.99, "r2": 0.8}  # a full-grown forest reaches these on its training rows, even on noise
_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|key|no|number|index)$)|I[Dd]$")


def is_text_id(n_distinct: int, n_present: int) -> bool:
    """Whether text is so seldom repeated that it names rows and cannot describe them."""
    return n_present >= FEWEST_ROWS and n_distinct >= 0.98 * n_present


def _is_id(column: Column, name: str) -> bool:
    values = column.values[~column.is_missing()]
    if column.kind == CATEGORY:
        return is_text_id(len(np.unique(values)), len(values))
    if column.kind != NUMBER or len(values) < FEWEST_ROWS:
        return False
    # Most columns show a fraction or a repeat early, and need no sorting.
    if not all(
        np.isfinite(v).all() and not (v % 1).any() and len(np.unique(v)) == len(v) for v in (values[:999], values)
    ):
        return False
    return float(values.max()) - float(values.min()) < 2 * len(values) or bool(_ID_NAME.search(name))


def id_cautions(fitted: Fitted, X: Any) -> list[str]:
    """Features that have another value in nearly every row, and look like labels rather than measurements."""
    source, schema = source_of(X), fitted.schema
    if not isinstance(getattr(source, "cells", np.empty(0)), np.ndarray):  # an id column would not be sparse
        return []
    return [
        f"“{name}” looks like an id: it differs in nearly every row. It cannot help with new rows, and it flatters "
        "the score if the rows were numbered in order of the target. Consider leaving it out."
        for feature, (name, place) in enumerate(zip(schema.display_names, schema.places(source, ""), strict=True))
        if _is_id(source.column(place, name, feature in schema.levels), name)
    ]


def duplicate_cautions(matrix: Matrix, found: Predictions) -> list[str]:
    """A row's twin can be in a tree's sample while the row itself is out of bag."""
    hashes = np.zeros(matrix.shape[0], np.uint64)
    if matrix.is_sparse:
        parts: Iterable[np.ndarray] = [matrix.values @ np.random.default_rng(0).random(matrix.shape[1])]
    else:
        parts = [*matrix.values.T, *(() if matrix.remainders is None else matrix.remainders.T)]
    for part in parts:
        hashes = _mixed(hashes, part)
    hashes = np.sort(_mixed(hashes[found.rows], found.truth))
    n_repeats = np.count_nonzero(hashes[1:] == hashes[:-1])
    if n_repeats < _MANY_DUPLICATES * len(hashes):
        return []
    return [
        f"{n_repeats:,} rows ({n_repeats / len(hashes):.0%}) repeat another row exactly. If they are copies of one "
        "record, the out-of-bag score flatters the model: remove them, or score on held-out groups."
    ]


def _mixed(hashes: np.ndarray, column: np.ndarray) -> np.ndarray:
    mixed = hashes ^ column.astype(np.float64).view(np.uint64)
    mixed ^= mixed >> np.uint64(32)
    mixed *= np.uint64(0x9E3779B97F4A7C15)
    return mixed ^ mixed >> np.uint64(29)


def leak_cautions(fitted: Fitted, matrix: Matrix, found: Predictions, features: Iterable[int]) -> list[str]:
    """Those of `features` from which a small forest predicts the target almost perfectly, with no other help."""
    if len(found.rows) < FEWEST_ROWS or fitted.schema.n_features == 1:
        return []
    sample = np.random.default_rng(0).permutation(len(found.rows))[:_TRIAL_ROWS]
    kind, cautions = RandomForestClassifier if found.classes else RandomForestRegressor, []
    for feature in features:
        column, truth = matrix.column_block(feature, feature + 1).values[found.rows[sample]], found.truth[sample]
        categories = [0] if fitted.forest.n_levels[feature] else None
        trial = kind(24, min_samples_split=8, oob_score=True, categorical_features=categories, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            skill = fitted_out_of_bag(trial.set_params(n_jobs=fitted.n_threads).fit(column, truth), truth).skill
        if skill >= _SUSPICIOUS_SKILL:
            cautions.append(
                f"“{fitted.schema.display_names[feature]}” alone predicts the target suspiciously well: it accounts "
                f"for {skill:.0%} of the variation. If it is not known until the target is, it is a leak: leave it out."
            )
    return cautions


def overlap_cautions(fitted: Fitted, evaluation: Evaluation, expected: float) -> list[str]:
    """A model keeps no rows, so a few training rows that its fingerprint misses show only by their score.

    `expected` is the main score out of bag, or NaN.
    """
    found, main = evaluation.predictions, evaluation.scores[0]
    if found.source != NEW:
        return []
    advice = "If they include training rows, every score here flatters the model."
    # The out-of-bag score has its own error, which is like this one's at its number of rows.
    if main.value - expected > main.margin * np.sqrt(1 + len(found.rows) / fitted.n_rows):
        return [
            f"These rows score {main.spell(main.value)}, well above the {main.spell(expected)} that the model "
            f"scored out of bag. {advice}"
        ]
    if np.isnan(expected) and main.value >= _AS_IF_SEEN[main.key]:
        return [
            "These rows score as well as training rows would, and the model has no out-of-bag score to check that "
            f"against. {advice}"
        ]
    if len(found.rows) == fitted.n_rows and not fitted.fingerprints:
        return [f"There are as many rows as the model was fitted on, but not the same ones in the same order. {advice}"]
    return []


def split_cautions(column: str | None, found: Predictions) -> list[str]:
    """`column` is the one by which, as the fit was told, the rows are not independent."""
    if found.source != OUT_OF_BAG or column is None:
        return []
    return [
        f"The fit split the rows by “{column}”, because out-of-bag scores such as these flatter the model. "
        "The commands quickwood evaluate and quickwood report repeat that split."
    ]


def unknown_class_cautions(fitted: Fitted, found: Predictions) -> list[str]:
    """Labels that the model never saw, and so can never give."""
    if not found.classes or len(found.classes) == fitted.forest.width:
        return []
    count, example = np.count_nonzero(found.truth >= fitted.forest.width), found.classes[fitted.forest.width]
    return [f"{count:,} rows have a class that the model never saw, such as “{example}”. They count as wrong."]
