"""ONNX's TreeEnsemble operator, of ML opset 5.

A leaf there adds one number to one target. So a tree becomes *layers*: layer k holds each leaf's k-th value
that is not zero, and only the branches that lead to one. A tree with pure leaves is a single layer.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from quickwood.convert import onnx_graph
from quickwood.convert.exportable import checked_parts
from quickwood.convert.onnx_graph import ML, Graph
from quickwood.fitted.model import Fitted
from quickwood.structure import LEVELS, Structure
from quickwood.structure.level_sets import LevelSets, level_sets

_AT_MOST, _MEMBER = 0, 6  # values of nodes_modes
_NO_LEVEL = -2
_SPLIT_BYTES, _LEAF_BYTES, _MEMBER_BYTES = 28, 11, 8
_TENSORS = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")


def add_means(graph: Graph, fitted: Fitted, matrix: str) -> str:
    """The mean of the trees' values, as float64."""
    forest = fitted.predictor.forest
    sums = graph.add("TreeEnsemble", matrix, domain=ML, n_targets=forest.width)
    graph.attach(_attributes(checked_parts(fitted, forest, "ONNX")), _TENSORS)
    return graph.add("Div", sums, float(forest.n_trees))


class _Layers:
    """Collects layers as pieces of the operator's arrays."""

    def __init__(self) -> None:
        self.pieces: dict[str, list[np.ndarray]] = defaultdict(list)
        self.n_splits = self.n_leaves = self.n_members = 0

    def add_trees(self, part: Structure) -> None:
        sets, roots = level_sets(part), []
        values, sizes = part.leaf_values, np.diff(part.leaf_values.indptr)
        for rank in range(sizes.max(initial=1)):
            weights, target_of, own = np.zeros(part.size), np.zeros(part.size, np.int64), np.flatnonzero(sizes > rank)
            places = values.indptr[own] + rank
            weights[own], target_of[own] = values.data[places], values.indices[places]
            needed = part.sum_upwards((weights != 0).astype(np.float64)) > 0
            needed[part.forest.node_starts[:-1]] |= rank == 0
            roots.append(self._add_layer(part, sets, needed, weights, target_of))
        # Tree by tree, so that each target's sum is taken in the model's own order.
        by_tree = np.column_stack(roots).ravel()
        self.pieces["tree_roots"].append(by_tree[by_tree >= 0])

    def _add_layer(
        self, part: Structure, sets: LevelSets, needed: np.ndarray, weights: np.ndarray, targets: np.ndarray
    ) -> np.ndarray:
        """Returns each tree's root, or -1 if the tree has nothing in this layer."""
        is_split = needed & ~part.is_leaf
        # A root must be a split, so a lone leaf becomes one with the same leaf on both sides.
        is_listed = is_split | (needed & (part.parents < 0))
        splits, numbers = np.flatnonzero(is_listed), np.where(is_listed, self.n_splits + is_listed.cumsum() - 1, -1)
        true_is_right, on_levels = sets.go_right[splits], part.kinds[splits] == LEVELS
        children = np.where(is_split[splits], part.left[splits] + np.stack([true_is_right, ~true_is_right]), splits)
        is_end = ~is_split[children]
        # ONNX Runtime before 1.24 takes a root for a leaf if a leaf and a branch under it have the same number.
        # Each tree has one leaf more than it has splits, so such leaves, put last, have numbers that no split has.
        is_last = is_end & ~is_end[::-1] & (part.parents[splits] < 0)
        places = np.concatenate([np.flatnonzero(is_end & ~is_last), np.flatnonzero(is_last)])
        ids, ends = numbers[children], children.take(places)
        ids.put(places, self.n_leaves + np.arange(len(ends)))
        self._count(len(splits), len(ends), int((sets.sizes[splits[on_levels]] + 2).sum()))
        for name, piece in {
            "nodes_featureids": np.maximum(part.features[splits], 0),
            "nodes_modes": np.where(on_levels, _MEMBER, _AT_MOST).astype(np.uint8),
            "nodes_splits": np.where(on_levels, 0, part.thresholds[splits]),
            "nodes_missing_value_tracks_true": (part.missing_left[splits] != true_is_right).view(np.int8),
            "nodes_truenodeids": ids[0],
            "nodes_falsenodeids": ids[1],
            "nodes_trueleafs": is_end[0].view(np.int8),
            "nodes_falseleafs": is_end[1].view(np.int8),
            "leaf_targetids": targets[ends],
            "leaf_weights": weights[ends],
            "membership_values": _memberships(part, sets, splits[on_levels], children[1, on_levels]),
        }.items():
            self.pieces[name].append(piece)
        return numbers[part.forest.node_starts[:-1]]

    def add_idle_tree(self) -> None:
        """One split at a threshold, which adds 0 on both sides."""
        for name, piece in {
            **dict.fromkeys(["nodes_featureids", "nodes_splits", "nodes_missing_value_tracks_true"], (0,)),
            **dict.fromkeys(["nodes_trueleafs", "nodes_falseleafs"], (1,)),
            **dict.fromkeys(["leaf_targetids", "leaf_weights"], (0, 0)),
            "nodes_modes": (_AT_MOST,),
            "nodes_truenodeids": (self.n_leaves,),
            "nodes_falsenodeids": (self.n_leaves + 1,),
            "tree_roots": (self.n_splits,),
        }.items():
            self.pieces[name].append(np.array(piece, self.pieces[name][0].dtype))

    def _count(self, n_splits: int, n_leaves: int, n_members: int) -> None:
        self.n_splits += n_splits
        self.n_leaves += n_leaves
        self.n_members += n_members
        n_bytes = self.n_splits * _SPLIT_BYTES + self.n_leaves * _LEAF_BYTES + self.n_members * _MEMBER_BYTES
        if n_bytes > onnx_graph.MOST_BYTES:
            raise ValueError(
                f"An ONNX model is limited to 2 GiB, and this one passes that with {self.n_splits:,} splits and "
                f"{self.n_members:,} listed levels. Fit fewer or smaller trees."
            )


def _memberships(part: Structure, sets: LevelSets, splits: np.ndarray, false_children: np.ndarray) -> np.ndarray:
    """Each split's set, and then NaN."""
    # ONNX Runtime needs a member in every set. It also merges a split with its false child on the same column
    # when their true branches have equal weights, even for different targets; but not if a member is negative.
    padded = (sets.sizes[splits] == 0) | (part.features[false_children] == part.features[splits])
    ends = sets.sizes[splits].cumsum()
    members = np.insert(sets.members(splits).astype(np.float64), ends[padded], _NO_LEVEL)
    return np.insert(members, ends + padded.cumsum(), np.nan)


def _attributes(parts: Iterable[Structure]) -> dict[str, np.ndarray]:
    """The operator's arrays by name. Empty ones are left out."""
    layers = _Layers()
    for part in parts:
        layers.add_trees(part)
    # ONNX Runtime before 1.23 misreads an ensemble whose splits are all on levels.
    if all((modes == _MEMBER).all() for modes in layers.pieces["nodes_modes"]):
        layers.add_idle_tree()
    arrays = {name: np.concatenate(layers.pieces.pop(name)) for name in list(layers.pieces)}
    return {name: array for name, array in arrays.items() if len(array)}
