"""A forest that needs no labels."""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from quickwood.data.matrix import Matrix
from quickwood.data.sources import source_of
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.parameters import check_size, seed_of
from quickwood.estimators.training import Training
from quickwood.estimators.trees import DecisionTreeClassifier
from quickwood.fitted.model import Fitted
from quickwood.fitted.training_data import check_training
from quickwood.forest import Forest
from quickwood.support.docstrings import documented

_CLASSES = np.array(["real", "synthetic"])


@dataclass(frozen=True)
class Synthetic:
    seed: int

    def check(self, fitted: Fitted) -> None:
        if type(self.seed) is not int or self.seed < 0:
            raise ValueError("The synthetic rows have no seed.")

    def added_to(self, real: Matrix) -> Matrix:
        """The rows, and then as many again, each of whose cells comes from a random row of the same column."""
        n_rows, n_features = real.shape
        values = np.empty((2 * n_rows, n_features), real.values.dtype, order="F")
        remainders = None if real.remainders is None else np.empty(values.shape, np.int16)
        # A bit generator's raw stream is the same in every NumPy, and a saved forest needs the same rows again.
        bits = np.random.PCG64([self.seed, 1])
        for feature in range(n_features):
            rows = np.append(np.arange(n_rows), (bits.random_raw(n_rows) % n_rows).astype(np.intp))
            values[:, feature] = real.values[rows, feature]
            if remainders is not None and real.remainders is not None:
                remainders[:, feature] = real.remainders[rows, feature]
        return Matrix(values, remainders)


@documented
@dataclass(repr=False, eq=False, kw_only=True)
class UnsupervisedForest(Ensemble):
    """A random forest that tells the rows of X from as many rows whose cells are drawn column by column.

    Those have X's marginals and none of its dependence, so the trees learn what goes with what. Pass the
    fitted forest to `proximity`, `outlier_scores` or `embed`.

    Parameters
    ----------
    criterion : "gini", "entropy" or "log_loss"
        As in `RandomForestClassifier`.

    Attributes
    ----------
    oob_score_ : float
        With `oob_score`, the share of rows told apart. Near 0.5, the forest has found no structure, and its
        proximities mean little.
    classes_ : array of str
        "real" and "synthetic".
    n_classes_ : int
        Always 2.

    Examples
    --------
    {iris}
    >>> from quickwood.proximity import UnsupervisedForest
    >>> print(UnsupervisedForest(oob_score=True, random_state=0).fit(X).oob_score_ > 0.7)
    True
    """

    criterion: str = "gini"
    max_features: Any = "sqrt"

    class_weight: ClassVar[None] = None
    _criteria = DecisionTreeClassifier._criteria
    _reads_calendars = False  # parts that disagree with their date would give the synthetic rows away
    _tree_class = DecisionTreeClassifier
    _parts: ClassVar = {"synthetic": Synthetic}

    @documented
    def fit(self, X: Any, y: Any = None) -> Self:  # type: ignore[override]
        """Grow the trees. X may not be sparse.

        Parameters
        ----------
        y : None
            Ignored.

        Examples
        --------
        {iris}
        >>> from quickwood.proximity import UnsupervisedForest
        >>> UnsupervisedForest(10).fit(X).apply(X).shape
        (150, 10)
        """
        if sparse.issparse(X):
            raise TypeError("UnsupervisedForest does not take sparse data. Pass X.toarray().")
        return super().fit(X, np.broadcast_to(0, source_of(X).shape[0]))

    def _encode_targets(self, table: np.ndarray, weights: Any) -> tuple[np.ndarray, tuple[np.ndarray, ...], Any]:
        return np.arange(2, dtype=np.int32).repeat(len(table))[:, None], (_CLASSES,), None

    def _read_training(self, X: Any, y: Any, sample_weight: Any, earlier: Fitted | None = None) -> Training:
        check_size(2 * len(y), 1, 1)
        training = super()._read_training(X, y, None, earlier)
        # A warm start goes on with the same synthetic rows.
        synthetic = (earlier and earlier.part(Synthetic)) or Synthetic(seed_of(self.random_state))
        problem = dataclasses.replace(training.problem, matrix=synthetic.added_to(training.problem.matrix))
        return dataclasses.replace(training, problem=problem, parts=(synthetic,))

    def _parts_for_trees(self, fitted: Fitted, trees: list[Forest]) -> list[Any]:
        return list(fitted.parts.values())

    def _check_same_rows(self, earlier: Fitted, X: Any, y: Any) -> None:
        training_rows(earlier, X)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = False
        return tags


def training_rows(fitted: Fitted, X: Any) -> Matrix:
    """X encoded, if it is the training data, or the real half of it."""
    real, synthetic = fitted.encode(X), fitted.part(Synthetic)
    if synthetic and (real.is_sparse or 2 * real.shape[0] != fitted.n_rows):
        raise ValueError(f"X is not this model's training data, which has {fitted.n_rows // 2} dense rows.")
    check_training(fitted, synthetic.added_to(real) if synthetic else real)
    return real
