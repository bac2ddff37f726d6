"""A forest that needs no labels."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from quickwood.data.sources import source_of
from quickwood.estimators.base import Training
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.forests import share_right
from quickwood.estimators.parameters import check_size, resolve_settings, seed_of
from quickwood.estimators.trees import DecisionTreeClassifier
from quickwood.matrix import Matrix
from quickwood.training_data import check_encoded

_CLASSES = np.array(["real", "synthetic"])


@dataclass(repr=False, eq=False, kw_only=True)
class UnsupervisedForest(Ensemble):
    """A random forest that tells the rows of X from as many rows whose cells are drawn column by column.

    Those have X's marginals and none of its dependence, so the trees learn what goes with what. Pass the
    fitted forest to `proximity`, `outlier_scores` or `embed`. It takes the parameters of
    `RandomForestClassifier`, apart from `class_weight` and `voting`. With `oob_score=True`, `oob_score_` is
    the share of rows told apart: near 0.5, the forest has found no structure and its proximities mean little.
    """

    criterion: str = "gini"
    max_features: Any = "sqrt"

    class_weight: ClassVar[None] = None
    _criteria = DecisionTreeClassifier._criteria
    _tree_class = DecisionTreeClassifier

    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. `y` is ignored."""
        if sparse.issparse(X):
            raise TypeError("UnsupervisedForest does not take sparse data. Pass X.toarray().")
        return super().fit(X, np.broadcast_to(0, source_of(X).shape[0]))

    def _encode_targets(self, table: np.ndarray, weights: Any) -> tuple[np.ndarray, list[np.ndarray], Any]:
        return np.arange(2, dtype=np.int32).repeat(len(table))[:, None], [_CLASSES], None

    def _read_training(self, X: Any, y: Any, sample_weight: Any, schema: Any = None) -> Training:
        check_size(2 * len(y), 1, 1)
        training = super()._read_training(X, y, None, schema)
        problem = training.problem
        settings = resolve_settings(self, len(problem.targets), problem.n_levels, problem.n_classes, 1)
        if schema is None:  # a warm start goes on with the same synthetic rows
            self._synthetic_seed = seed_of(self.random_state)
        problem = dataclasses.replace(problem, matrix=with_synthetic_rows(problem.matrix, self._synthetic_seed))
        return dataclasses.replace(training, problem=problem, settings=settings)

    def _set_out_of_bag(self, training: Training, means: np.ndarray, scored: np.ndarray) -> None:
        truth, guesses = training.problem.targets[scored, 0], means[scored].argmax(axis=1)
        metric = self.oob_score if callable(self.oob_score) else share_right
        self.oob_score_ = metric(truth, guesses) if scored.any() else np.nan

    def _calibrate(self, training: Training, out_of_bag: Any) -> None:
        """There are no predictions to calibrate."""

    def _has_out_of_bag(self) -> bool:
        return hasattr(self, "oob_score_")

    def _check_same_rows(self, X: Any, y: Any) -> None:
        self._real_rows(X)

    def _real_rows(self, X: Any) -> Matrix:
        """X encoded, if it is the training data."""
        real = self._encode(X)
        if real.is_sparse or 2 * real.shape[0] != self._bags.n_rows:
            raise ValueError(f"X is not this model's training data, which has {self._bags.n_rows // 2} dense rows.")
        check_encoded(self, with_synthetic_rows(real, self._synthetic_seed))
        return real

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags


def with_synthetic_rows(real: Matrix, seed: int) -> Matrix:
    """The rows, and then as many again, each of whose cells comes from a random row of the same column."""
    n_rows, n_features = real.shape
    values = np.empty((2 * n_rows, n_features), real.values.dtype, order="F")
    remainders = None if real.remainders is None else np.empty(values.shape, np.int16)
    # A bit generator's raw stream is the same in every NumPy, and a saved forest needs the same rows again.
    bits = np.random.PCG64([seed, 1])
    for feature in range(n_features):
        rows = np.append(np.arange(n_rows), (bits.random_raw(n_rows) % n_rows).astype(np.intp))
        values[:, feature] = real.values[rows, feature]
        if remainders is not None and real.remainders is not None:
            remainders[:, feature] = real.remainders[rows, feature]
    return Matrix(values, remainders)
