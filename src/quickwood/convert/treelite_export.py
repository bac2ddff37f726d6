"""`to_treelite`. It writes version 4 of Treelite's format, which every release from 4.0 on reads.

Treelite's builder takes several calls for each node, and its `set_field` never frees the arrays that it is given.
"""

import itertools
import json
import math
import struct
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.convert.exportable import checked_parts, exportable, left_within_trees, schema_json
from quickwood.estimators.base import TreeModel
from quickwood.fitted.isolation import Isolation
from quickwood.forest import Forest
from quickwood.predict.log_odds import steepness
from quickwood.structure import LEVELS, THRESHOLD, Structure
from quickwood.structure.level_sets import LevelSets, level_sets
from quickwood.support.docstrings import documented
from quickwood.support.extras import require

_VERSION, _FLOAT64 = (4, 0, 0), 3
_REGRESSOR, _CLASSIFIER, _ISOLATION = 1, 2, 4  # values of task_type
_NUMERICAL, _CATEGORICAL = np.int8(1), np.int8(2)  # values of node_type
_AT_MOST = np.int8(3)  # a value of cmp
MOST_MEMBERS = 2**29  # 2 GiB of codes


@documented
def to_treelite(model: TreeModel) -> Any:
    """Export the model to Treelite. It needs the `treelite` extra.

    Returns
    -------
    treelite.Model
        It takes the float64 matrix that `encode` makes, and predicts (rows, outputs, classes): shares in the order
        of `classes_`, or in regression one value. An isolation forest gives minus its `score_samples`.

    Examples
    --------
    {classifier}
    >>> from quickwood.convert import to_treelite
    >>> to_treelite(model).num_tree
    100
    """
    treelite = require("treelite", "treelite")
    return treelite.Model.deserialize_bytes(b"".join(treelite_pieces(model)))


def treelite_pieces(model: TreeModel) -> Iterator[Any]:
    """The content of a Treelite file, as bytes and contiguous arrays."""
    fitted = exportable(model, "Treelite")
    forest, n_members = fitted.predictor.forest, 0
    if forest.holds_log_odds:
        forest = replace(forest, values=forest.values * steepness(forest.width))
    yield _header(forest, schema_json(fitted.schema), fitted.part(Isolation))
    for part in checked_parts(fitted, forest, "Treelite"):
        sets = level_sets(part)
        if (n_members := n_members + sets.sizes.sum()) > MOST_MEMBERS:
            raise ValueError(
                f"Treelite lists the levels of each split, and this model needs more than the limit of "
                f"{MOST_MEMBERS:,}. Fit fewer or smaller trees."
            )
        yield from _trees(part, sets)


def _arrays(*arrays: Any) -> list[Any]:
    """Each is its length, and then its elements."""
    return [piece for array in arrays for piece in (struct.pack("=Q", len(array)), array)]


def _header(forest: Forest, schema: dict[str, Any], isolation: Isolation | None) -> bytes:
    n_classes = forest.output_sizes.astype(np.int32)
    shape, is_classifier = np.array([len(n_classes), n_classes.max()], np.int32), n_classes.max() > 1
    task, postprocessor = (_CLASSIFIER, b"identity_multiclass") if is_classifier else (_REGRESSOR, b"identity")
    postprocessor = b"softmax" if forest.holds_log_odds else postprocessor
    if isolation:
        task, postprocessor = _ISOLATION, b"exponential_standard_ratio"
    targets, classes = (np.full(forest.n_trees, -1 if size > 1 else 0, np.int32) for size in shape)  # -1 is all
    return b"".join(
        [
            struct.pack("=3i2BQi", *_VERSION, _FLOAT64, _FLOAT64, forest.n_trees, forest.n_features),
            struct.pack("=B?i", task, True, len(n_classes)),  # the trees are averaged
            *_arrays(n_classes, shape, targets, classes, postprocessor),
            struct.pack("=2f", 1, (isolation and isolation.usual_length) or 1),  # sigmoid_alpha and ratio_c
            *_arrays(np.zeros(shape.prod()), json.dumps({"quickwood.schema": json.dumps(schema)}).encode()),
            struct.pack("=i", 0),  # no optional fields
        ]
    )


def _runs(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    ends = sizes.cumsum(dtype=np.int64)
    return ends - sizes, ends


def _trees(part: Structure, sets: LevelSets) -> Iterator[Any]:
    forest, has_vector = part.forest, part.is_leaf & (part.forest.width > 1)
    vectors = forest.by_output(part.leaf_values[part.is_leaf].toarray()) if forest.width > 1 else np.empty((0, 1))
    left = left_within_trees(part).astype(np.int32)
    on_numbers, on_levels = part.kinds == THRESHOLD, part.kinds == LEVELS
    of_nodes = (
        on_numbers * _NUMERICAL + on_levels * _CATEGORICAL,
        left,
        left + ~part.is_leaf,
        np.maximum(part.features, -1).astype(np.int32),
        part.missing_left,
        np.zeros(part.size) if forest.width > 1 else part.leaf_values.toarray().ravel(),
        np.where(on_numbers, part.thresholds, 0),
        on_numbers * _AT_MOST,
        sets.go_right,
    )
    for tree, (start, end) in enumerate(itertools.pairwise(forest.node_starts.tolist())):
        own, present = slice(start, end), np.ones(end - start, bool)
        leaves = slice(*forest.leaf_starts[tree : tree + 2])
        yield struct.pack("=i?", end - start, on_levels[own].any())
        yield from _arrays(
            *(array[own] for array in of_nodes),
            *(vectors[leaves].ravel(), *_runs(has_vector[own] * math.prod(vectors.shape[1:]))),
            *(sets.members(start + np.flatnonzero(on_levels[own])), *_runs(sets.sizes[own])),
            *(part.counts[own], present, part.weights[own], present),
            *(b"", b""),  # no gains
        )
        yield struct.pack("=2i", 0, 0)  # no optional fields
