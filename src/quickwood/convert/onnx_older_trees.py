"""TreeEnsembleRegressor, of ML opset 3, which ONNX Runtime 1.17 and skl2onnx know.

It compares and sums in float64, and rounds only its result to float32. It has no sets, so a split on levels
becomes a *chain* of tests for one level each, which share the child that they lead to.
"""

from collections import defaultdict

import numpy as np

from quickwood.convert import onnx_graph
from quickwood.convert.exportable import checked_parts
from quickwood.convert.onnx_graph import ML, Graph
from quickwood.fitted.model import Fitted
from quickwood.structure import LEVELS, Structure
from quickwood.structure.level_sets import level_sets

OPSET = 3
MOST_LEVELS = 256  # ONNX Runtime walks a chain test by test, and loads it by recursion
_MODES = np.array([b"LEAF", b"BRANCH_LEQ", b"BRANCH_EQ"], object)  # by `Structure.kinds`
_NO_LEVEL = 0.5
_NODE_BYTES, _WEIGHT_BYTES = 42, 20


def too_many_levels(fitted: Fitted) -> list[int]:
    """The columns whose splits may be too long for a chain. No split names more levels than the schema keeps."""
    schema, counts = fitted.schema, fitted.schema.n_levels
    hashed = {feature for feature, ids in schema.ids.items() if len(ids.digests)}
    return [
        feature
        for feature, levels in schema.levels.items()
        if counts[feature] > MOST_LEVELS and (feature in hashed or len(levels) > MOST_LEVELS)
    ]


def add_means(graph: Graph, fitted: Fitted, matrix: str) -> str:
    """The mean of the trees' values, as float64."""
    forest, pieces = fitted.predictor.forest, defaultdict(list)
    n_trees = n_nodes = n_weights = 0
    for part in checked_parts(fitted, forest, "ONNX"):
        for name, piece in _attributes(part, n_trees).items():
            pieces[name].append(piece)
        n_trees += part.forest.n_trees
        n_nodes += len(pieces["nodes_modes"][-1])
        n_weights += len(pieces["target_ids"][-1])
        if n_nodes * _NODE_BYTES + n_weights * _WEIGHT_BYTES > onnx_graph.MOST_BYTES:
            raise ValueError(
                f"An ONNX model is limited to 2 GiB, and this one passes that with {n_nodes:,} nodes. "
                "Fit fewer or smaller trees, or export in float64, which takes less room."
            )
    if forest.n_levels.any():
        # Negated, because newer ONNX Runtimes merge tests for small positive integers, and not always rightly.
        matrix = graph.add("Mul", matrix, np.where(forest.n_levels > 0, -1.0, 1.0))
    means = graph.add("TreeEnsembleRegressor", matrix, domain=ML, n_targets=forest.width, aggregate_function="AVERAGE")
    for name in list(pieces):
        graph.attach({name: np.concatenate(pieces.pop(name))}, ("nodes_values_as_tensor", "target_weights_as_tensor"))
    return graph.cast(means, np.float64)


def _attributes(part: Structure, first_tree: int) -> dict[str, np.ndarray]:
    sets, on_levels = level_sets(part), part.kinds == LEVELS
    lengths = np.maximum(sets.sizes, 1)
    owners, starts = np.repeat(np.arange(part.size), lengths), lengths.cumsum() - lengths
    roots = starts[part.forest.node_starts[part.trees]]
    heads, ids = starts - roots, np.arange(len(owners)) - roots[owners]  # both count from the tree's root
    true_ids, false_ids = np.where(part.is_leaf, 0, heads[part.left + np.stack([sets.go_right, ~sets.go_right])])
    is_last = ids == (heads + lengths - 1)[owners]
    values = np.where(on_levels, -_NO_LEVEL, np.where(part.is_leaf, 0, part.thresholds))[owners]
    values[sets.sizes[owners] > 0] = -sets.members(np.flatnonzero(on_levels))
    weights = part.leaf_values.tocoo()
    # The operator needs at least one weight.
    empty = np.flatnonzero(part.is_leaf & (np.diff(part.leaf_values.indptr) == 0))
    leaves = np.append(weights.row, empty)
    return {
        "nodes_treeids": first_tree + part.trees[owners],
        "nodes_nodeids": ids,
        "nodes_featureids": np.maximum(part.features, 0)[owners],
        "nodes_modes": _MODES[part.kinds[owners]],
        "nodes_values_as_tensor": values,
        "nodes_missing_value_tracks_true": ((part.missing_left != sets.go_right) & ~part.is_leaf).view(np.int8)[owners],
        "nodes_truenodeids": true_ids[owners],
        "nodes_falsenodeids": np.where(is_last, false_ids[owners], ids + 1),
        "target_treeids": first_tree + part.trees[leaves],
        "target_nodeids": heads[leaves],
        "target_ids": np.pad(weights.col, (0, len(empty))),
        "target_weights_as_tensor": np.pad(weights.data, (0, len(empty))),
    }
