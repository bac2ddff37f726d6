"""A forest as scikit-learn shows it: a list of fitted trees, which the user may change, and their samples."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.estimators.trees import Tree
from quickwood.fitted.ids import merged_ids
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest, join
from quickwood.forest.bags import Bags
from quickwood.support.parallel import map_each

_QUICK_ROWS = 1 << 13


class _Shown(NamedTuple):
    forest: Forest
    trees: list[Tree]  # the list that the user has
    as_built: list[Tree]


class TreeList(TreeModel):
    """What scikit-learn's tools look for in a forest.

    Attributes
    ----------
    estimators_ : list of trees
        The trees, as working estimators. Changing the list changes the forest.
    estimators_samples_ : list of arrays
        The rows that each tree drew, in order of row, with repeats.
    estimator : tree
        An unfitted tree with this forest's parameters.
    estimator_ : tree
        The same, once the forest is fitted.
    """

    _tree_class: ClassVar[type[Tree]]

    @property
    def estimator(self) -> Tree:
        """An unfitted tree with this forest's parameters."""
        shared = self._tree_class().get_params().keys() - {"class_weight", "random_state"}
        return self._tree_class(**{name: getattr(self, f"{name}_", getattr(self, name)) for name in shared})

    @property
    def estimator_(self) -> Tree:
        self._current()
        return self.estimator

    @property
    def estimators_(self) -> list[Tree]:
        """The trees, as working estimators that share this forest's memory. Changing the list changes the forest."""
        fitted = self._current()
        if (shown := vars(self).get("_trees")) is None or shown.forest is not fitted.forest:
            trees, template = [], self.estimator
            for number, seed in enumerate(fitted.forest.seeds.tolist()):
                trees.append(tree := dataclasses.replace(template, random_state=seed))
                own = Fitted(
                    type(tree).__name__, fitted.forest.trees(number, number + 1), fitted.schema, fitted.classes
                )
                tree._become(dataclasses.replace(own, fingerprints=fitted.fingerprints))
            self._trees = shown = _Shown(fitted.forest, trees, trees.copy())
        return shown.trees

    @estimators_.setter
    def estimators_(self, trees: Iterable[Tree]) -> None:
        self._replace_trees(super()._current(), list(trees))

    def _replace_trees(self, fitted: Fitted, trees: list[Tree]) -> None:
        if not trees:
            raise ValueError("estimators_ needs at least one tree.")
        each = [tree._current() for tree in trees if isinstance(tree, Tree) and tree.__sklearn_is_fitted__()]
        schema: Any = functools.reduce(merged_ids, (own.schema for own in each), fitted.schema)
        if len(each) < len(trees) or schema is None or not all(_has_same_task(fitted, own) for own in each):
            raise ValueError(
                "estimators_ takes fitted quickwood trees with this forest's columns, classes and criterion."
            )
        # A tree from elsewhere is taken to have seen every row, so it never counts as out of bag.
        runs = fitted.bags.between(0, fitted.forest.n_trees) if fitted.bags else ()
        samplings = {fitted.forest.seeds[at]: sampling for first, end, sampling in runs for at in range(first, end)}
        changed = dataclasses.replace(
            fitted,
            forest=(forest := join([own.forest for own in each])),
            schema=schema,
            bags=Bags(fitted.n_rows, tuple((1, samplings.get(seed)) for seed in forest.seeds)),
            fingerprints=tuple({own.total: own for tree in each for own in tree.fingerprints}.values()),
            parts={},
        )
        changed = changed.with_parts(*self._parts_for_trees(fitted, [own.forest for own in each]))
        self._become(changed, _trees=_Shown(forest, trees, trees.copy()))

    def _parts_for_trees(self, fitted: Fitted, trees: list[Forest]) -> list[Any]:
        """The parts that still hold for another list of trees."""
        return []

    def _current(self) -> Fitted:
        fitted, shown = super()._current(), vars(self).get("_trees")
        if shown is None or shown.trees == shown.as_built or shown.forest is not fitted.forest:
            return fitted
        self._replace_trees(fitted, shown.trees)
        return super()._current()

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The rows that each tree drew, in order of row, with repeats."""
        fitted, samples = self._current(), []
        for first, end, sampling in fitted.bags.between(0, fitted.forest.n_trees) if fitted.bags else ():
            if sampling is None and self.bootstrap:
                raise AttributeError("estimators_samples_ is unknown for trees that came from another forest.")
            rows = np.arange(sampling.n_rows if sampling else fitted.n_rows, dtype=np.int32)

            def draw(seed: int, rows: np.ndarray = rows, sampling: Any = sampling) -> np.ndarray:
                return rows.repeat(sampling.counts(seed) if sampling else 1)

            n_threads = fitted.n_threads if len(rows) > _QUICK_ROWS else 1
            samples += map_each(draw, fitted.forest.seeds[first:end].tolist(), n_threads)
        return samples

    def __len__(self) -> int:
        return self._current().forest.n_trees

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Tree]:
        return iter(self.estimators_)


def _has_same_task(fitted: Fitted, tree: Fitted) -> bool:
    same_leaves = (tree.forest.criterion, tree.forest.width) == (fitted.forest.criterion, fitted.forest.width)
    return same_leaves and all(map(np.array_equal, tree.classes, fitted.classes))
