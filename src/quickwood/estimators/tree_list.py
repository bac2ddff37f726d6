"""A forest as scikit-learn shows it: a list of fitted trees, which the user may change, and their samples."""

import dataclasses
from typing import Any, ClassVar

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.estimators.trees import Tree
from quickwood.forest import Forest, join
from quickwood.parallel import map_each
from quickwood.prediction.out_of_bag import Bags

_QUICK_ROWS = 1 << 13


class TreeList(TreeModel):
    _tree_class: ClassVar[type[Tree]]
    _caches = (*TreeModel._caches, "_estimators", "_estimators_as_built")
    _bags: Bags

    def _has_samples(self) -> bool:
        return any(sampling for _, sampling in self._bags.runs)

    @property
    def estimator(self) -> Tree:
        """An unfitted tree with this forest's parameters."""
        shared = self._tree_class().get_params().keys() - {"class_weight", "random_state"}
        return self._tree_class(**{name: getattr(self, name) for name in shared})

    @property
    def estimator_(self) -> Tree:
        self._fitted_forest()
        return self.estimator

    @property
    def estimators_(self) -> list[Tree]:
        """The trees, as working estimators that share this forest's memory. Changing the list changes the forest."""
        forest = self._fitted_forest()
        if "_estimators" not in vars(self):
            trees, template = [], self.estimator_
            for number, seed in enumerate(forest.seeds.tolist()):
                trees.append(dataclasses.replace(template, random_state=seed))
                trees[-1]._adopt(forest.trees(number, number + 1), self._schema, self._classes)
            self._estimators, self._estimators_as_built = trees, trees.copy()
        return self._estimators

    @estimators_.setter
    def estimators_(self, trees: Any) -> None:
        trees = list(trees)
        for tree in trees:
            if not (isinstance(tree, Tree) and tree.__sklearn_is_fitted__() and self._can_hold(tree)):
                raise ValueError(
                    "estimators_ takes fitted quickwood trees with this forest's columns, classes and criterion."
                )
        if not trees:
            raise ValueError("estimators_ needs at least one tree.")
        self._replace_trees(trees)

    def _replace_trees(self, trees: list[Tree]) -> None:
        forest = self._forest
        # A tree from elsewhere is taken to have seen every row, so it never counts as out of bag.
        own = {
            forest.seeds[at]: run
            for first, end, run in self._bags.between(0, forest.n_trees)
            for at in range(first, end)
        }
        self._bags = Bags(self._bags.n_rows, tuple((1, own.get(tree._forest.seeds[0])) for tree in trees))
        self._adopt(join([tree._forest for tree in trees]), self._schema, self._classes)
        self._estimators, self._estimators_as_built = trees, trees.copy()

    def _can_hold(self, tree: Tree) -> bool:
        same_schema = tree._schema is self._schema or tree._schema.to_json() == self._schema.to_json()
        same_task = (tree._forest.criterion, tree._forest.width) == (self._forest.criterion, self._forest.width)
        return same_schema and same_task and all(map(np.array_equal, tree._classes, self._classes))

    def _fitted_forest(self) -> Forest:
        trees = vars(self).get("_estimators")
        if trees is not None and trees != self._estimators_as_built:
            self.estimators_ = trees
            self._estimators = trees
        return super()._fitted_forest()

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order of row, with repeats."""
        forest, samples = self._fitted_forest(), []
        for first, end, sampling in self._bags.between(0, forest.n_trees):
            if sampling is None and self.bootstrap:
                raise AttributeError("estimators_samples_ is unknown for trees that came from another forest.")
            rows = np.arange(sampling.n_rows if sampling else self._bags.n_rows, dtype=np.int32)

            def draw(seed: int, rows: np.ndarray = rows, sampling: Any = sampling) -> np.ndarray:
                return rows.repeat(sampling.counts(seed) if sampling else 1)

            n_threads = self._n_threads() if len(rows) > _QUICK_ROWS else 1
            samples += map_each(draw, forest.seeds[first:end].tolist(), n_threads)
        return samples

    def __len__(self) -> int:
        return self._fitted_forest().n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Any:
        return iter(self.estimators_)
