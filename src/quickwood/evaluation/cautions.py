"""Reasons to distrust a score, as sentences for the user."""

import re
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from quickwood.data.columns import CATEGORY, NUMBER, Column
from quickwood.data.matrix import Matrix
from quickwood.data.sources import source_of
from quickwood.estimators.forests import RandomForestClassifier, RandomForestRegressor
from quickwood.evaluation.predictions import NEW, OUT_OF_BAG, Predictions, fitted_out_of_bag
from quickwood.evaluation.scores import FEWEST_ROWS, Evaluation
from quickwood.fitted.model import Fitted

_FEWEST_IN_HEAP, _LEAST_HEAP = 10, 0.01
_FEWEST_HEAP_ROWS, _HEAP_CELLS = 1000, 1 << 21
_MOST_NAMED = 5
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


def id_features(fitted: Fitted, X: Any) -> list[int]:
    """Those that have another value in nearly every row, and look like labels rather than measurements."""
    source, schema = source_of(X), fitted.schema
    if not isinstance(getattr(source, "cells", np.empty(0)), np.ndarray):  # an id column would not be sparse
        return []
    return [
        feature
        for feature, (name, place) in enumerate(zip(schema.display_names, schema.places(source, ""), strict=True))
        if _is_id(source.column(place, name, feature in schema.levels), name)
    ]


def id_cautions(fitted: Fitted, features: list[int]) -> list[str]:
    return [
        f"“{fitted.schema.display_names[feature]}” looks like an id: it differs in nearly every row. It cannot help "
        "with new rows, and it flatters the score if the rows were numbered in order of the target. Consider leaving "
        "it out."
        for feature in features
    ]


def heap_cautions(fitted: Fitted, matrix: Matrix, found: Predictions) -> list[str]:
    """Values such as -200 or 9999 that many rows share, far from all the others."""
    schema, holders = fitted.schema, dict[float, list[str]]()
    step = -(-len(found.rows) // max(_FEWEST_HEAP_ROWS, min(_TRIAL_ROWS, _HEAP_CELLS // schema.n_features)))
    columns = [] if found.classes else [("the target", found.truth)]
    if not matrix.is_sparse:
        sample = matrix.values[found.rows[::step]]
        columns += [
            (f"“{name}”", sample[:, at]) for at, name in enumerate(schema.display_names) if at not in schema.kinds
        ]
    for name, values in columns:
        for value in _heaps(values[np.isfinite(values)]):
            holders.setdefault(value, []).append(name)
    return [
        f"Many rows have exactly {value:.10g}, far from the other values, in {', '.join(names[:_MOST_NAMED])}"
        + f" and {len(names) - _MOST_NAMED:,} more" * (len(names) > _MOST_NAMED)
        + ". If it stands for a missing value, mark it as missing."
        for value, names in list(holders.items())[:_MOST_NAMED]
    ]


def _heaps(values: np.ndarray) -> Iterator[float]:
    for side in (-1, 1) if len(values) else ():
        outwards = side * values.astype(np.float64)
        is_last = outwards == (last := outwards.max())
        if is_last.sum() < max(_FEWEST_IN_HEAP, _LEAST_HEAP * len(values)):
            continue
        if len(rest := np.unique(outwards[~is_last])) >= _FEWEST_IN_HEAP:
            low, high, near = np.quantile(rest, [0.25, 0.75, 0.9])
            is_only_negative = side < 0 and last > 0 >= rest[-1]  # then a smaller gap will do
            if last - rest[-1] > (rest[-1] - near if is_only_negative else max(2 * (high - low), rest[-1] - near)):
                yield float(side * last)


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


def split_cautions(columns: dict[str, str], found: Predictions) -> list[str]:
    """A model of format 1 knows the column that its rows were split by, but not its values."""
    return [
        f"The fit split the rows by “{column}”, because out-of-bag scores such as these flatter the model. "
        f"Pass that column as {argument}=."
        for argument, column in columns.items()
        if found.source == OUT_OF_BAG
    ]


def pipeline_cautions(target_readers: list[Any]) -> list[str]:
    return [
        f"The pipeline's {type(step).__name__} has seen the targets of all these rows, so out-of-bag scores flatter "
        "the model. Judge it on new rows."
        for step in target_readers[:1]
    ]


def unknown_class_cautions(fitted: Fitted, found: Predictions) -> list[str]:
    """Labels that the model never saw, and so can never give."""
    if not found.classes or len(found.classes) == fitted.forest.width:
        return []
    count, example = np.count_nonzero(found.truth >= fitted.forest.width), found.classes[fitted.forest.width]
    return [f"{count:,} rows have a class that the model never saw, such as “{example}”. They count as wrong."]
