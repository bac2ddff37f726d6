"""What both out-of-bag importances give: the mean and the spread of the trees' scores."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.inspection import plots
from quickwood.inspection.results import Result, largest_first
from quickwood.support.docstrings import documented


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Importances(Result):
    """Each tree gives each feature a score. These are the scores' mean and standard deviation over the trees.

    Attributes
    ----------
    measure : str
        What a score is, in words.
    feature_names : list of str
        Of the features, or of their groups.
    importances_mean : array of shape (features,)
        The mean score.
    importances_std : array of shape (features,)
        The spread of the scores over the trees.
    standard_errors : array of shape (features,)
        How far the mean would move with other trees on the same data. NaN for one tree.
    n_trees : int
        How many trees left some row out.
    class_names : list of str, or None
        For the permutation importance of a classifier with one output.
    class_importances : array of shape (features, classes), or None
        The rise in each class's own error rate.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import oob_permutation_importance
    >>> oob_permutation_importance(model, X, y).class_importances.shape
    (4, 3)
    """

    measure: str
    feature_names: list[str]  # or the names of groups
    importances_mean: np.ndarray
    importances_std: np.ndarray
    n_trees: int  # that left some row out
    class_names: list[str] | None = None
    class_importances: np.ndarray | None = None  # (features, classes): the rise in each class's own error rate

    @property
    def standard_errors(self) -> np.ndarray:
        """How far the mean would move with other trees on the same data. NaN for one tree."""
        return self.importances_std / np.sqrt(self.n_trees - 1 or np.nan)

    def _title(self) -> str:
        return f"{self.measure[0].upper() + self.measure[1:]}, over {self.n_trees} trees"

    def _columns(self) -> dict[str, Any]:
        order = largest_first(self.importances_mean)
        columns = {"importance": self.importances_mean, "std": self.importances_std, "std_error": self.standard_errors}
        if self.class_names and self.class_importances is not None:
            columns |= {
                f"class {name}": own for name, own in zip(self.class_names, self.class_importances.T, strict=True)
            }
        return {"feature": [self.feature_names[at] for at in order]} | {key: own[order] for key, own in columns.items()}

    @documented
    def plot(self, ax: Any = None, *, max_features: int = 20) -> Any:
        """Draw bars for the most important features, with two standard errors each way, and return the Figure.

        Parameters
        ----------
        max_features : int
            The most bars.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import unbiased_importance
        >>> figure = unbiased_importance(model, X, y).plot()
        """
        return plots.importances(self, ax, max_features)


class RunningSpread:
    """The running mean and spread of the trees' scores."""

    def __init__(self, size: int) -> None:
        self.count, self.mean, self.squares = 0, np.zeros(size), np.zeros(size)

    def add(self, scores: np.ndarray) -> None:
        """Take (trees, features)."""
        if len(scores):
            mean, total = scores.mean(axis=0), self.count + len(scores)
            shift = mean - self.mean
            self.squares += ((scores - mean) ** 2).sum(axis=0) + shift**2 * (self.count * len(scores) / total)
            self.count, self.mean = total, self.mean + shift * (len(scores) / total)

    def summary(self) -> tuple[np.ndarray, np.ndarray, int]:
        return self.mean, np.sqrt(self.squares / self.count), self.count
