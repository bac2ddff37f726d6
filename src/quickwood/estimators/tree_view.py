"""`tree_`: one tree under scikit-learn's array names."""

import heapq
from functools import cached_property
from typing import Any

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.forest import Forest
from quickwood.predict.predictor import Predictor
from quickwood.structure import Structure, impurity_importances


def _read_only(compute: Any) -> Any:
    def get(view: "TreeView") -> np.ndarray:
        array = compute(view).view()
        array.flags.writeable = False
        return array

    return cached_property(get)


class TreeView:
    """Arrays are built when first read. A split on levels has the threshold NaN: see `levels_left`."""

    def __init__(self, tree: Forest) -> None:
        self.structure = Structure(tree)
        self.node_count = self.capacity = self.structure.size
        self.n_leaves, self.n_features = (self.node_count + 1) // 2, tree.n_features
        self.n_outputs, self.n_classes = tree.n_outputs, tree.output_sizes
        self.max_n_classes = int(self.n_classes.max())

    children_left = _read_only(lambda view: view.structure.left)
    children_right = _read_only(lambda view: view.structure.left + ~view.structure.is_leaf)
    feature = _read_only(lambda view: view.structure.features)
    threshold = _read_only(lambda view: view.structure.thresholds)
    missing_go_to_left = _read_only(lambda view: view.structure.missing_left.view(np.uint8))
    impurity = _read_only(lambda view: view.structure.impurities)
    n_node_samples = _read_only(lambda view: view.structure.counts)
    weighted_n_node_samples = _read_only(lambda view: view.structure.weights)
    value = _read_only(lambda view: view.structure.forest.by_output(view.structure.values))

    @property
    def max_depth(self) -> int:
        return int(self.structure.depths.max())

    def levels_left(self, node: int) -> np.ndarray:
        """For a split on levels, whether each level goes left, in sorted order, and then unseen ones."""
        return self.structure.levels_left(node)

    def compute_node_depths(self) -> np.ndarray:
        """The root has depth 1, as in scikit-learn."""
        return self.structure.depths + 1

    def compute_feature_importances(self, normalize: bool = True) -> np.ndarray:
        if normalize:
            return impurity_importances(self.structure.forest)
        return self.structure.sum_by_feature(self.structure.gains)[0] / self.structure.weights[0]

    def apply(self, X: Any) -> np.ndarray:
        """X is numeric, with categories as their codes."""
        return Predictor(self.structure.forest).leaves(Matrix.from_numbers(X), 1)[:, 0]

    def decision_path(self, X: Any) -> Any:
        return self.structure.paths(self.apply(X)[:, None])

    def predict(self, X: Any) -> np.ndarray:
        values = self.structure.forest.by_output(self.structure.leaf_values[self.apply(X)].toarray())
        return values[:, 0] if self.n_outputs == 1 else values

    def pruning_path(self) -> tuple[np.ndarray, np.ndarray]:
        """The alpha at which each weakest link is cut, and the total impurity of the leaves after that."""
        structure, total = self.structure, self.structure.weights[0]
        # From the leaves up. A subtree is a heap of (-alpha, gain, splits): runs of splits that go together.
        heaps: dict[int, list[tuple[float, float, int]]] = {}
        for node in structure.splits[::-1].tolist():
            left = int(structure.left[node])
            small, heap = sorted((heaps.pop(left, []), heaps.pop(left + 1, [])), key=len)
            for run in small:
                heapq.heappush(heap, run)
            gain, n_splits = structure.gains[node] / total, 1
            while heap and -heap[0][0] >= gain / n_splits:  # a stronger run below goes with this split
                _, more_gain, more_splits = heapq.heappop(heap)
                gain, n_splits = gain + more_gain, n_splits + more_splits
            heapq.heappush(heap, (-gain / n_splits, gain, n_splits))
            heaps[node] = heap
        runs = np.array([(0.0, 0.0, 0), *sorted(heaps.get(0, []), reverse=True)])
        unpruned = (structure.impurities * structure.weights)[structure.is_leaf].sum() / total
        return np.abs(runs[:, 0]), unpruned + np.cumsum(runs[:, 1])
