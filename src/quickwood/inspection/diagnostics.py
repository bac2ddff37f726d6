"""How good a forest is out of bag, and why: its error as trees are added, and its trees' strength and correlation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.estimators.base import TreeModel
from quickwood.inspection import plots
from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.names import output_names
from quickwood.inspection.results import Result
from quickwood.inspection.vote_replay import LOSS, MARGIN, SQUARED_MARGIN, WEIGHT, Replay
from quickwood.support.docstrings import documented

_PRINTED_SIZES = 12


@documented
@dataclass(frozen=True, repr=False, eq=False)
class OutOfBagCurve(Result):
    """What `oob_curve` gives. Element i is about the first i + 1 trees.

    Attributes
    ----------
    measure : str
        What the errors are, in words.
    n_trees : array of shape (trees,)
        1, 2, 3 and so on.
    errors : array of shape (trees,)
        The error rate, or the mean squared error.
    n_rows : array of shape (trees,)
        How many rows at least one of those trees left out. The errors are of these rows.
    class_names : list of str, or None
        For a classifier with one output.
    class_errors : array of shape (trees, classes), or None
        Each class's own error rate.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import oob_curve
    >>> oob_curve(model, X, y).class_errors.shape
    (100, 3)
    """

    measure: str
    n_trees: np.ndarray
    errors: np.ndarray
    n_rows: np.ndarray
    class_names: list[str] | None = None
    class_errors: np.ndarray | None = None  # (trees, classes)

    def _title(self) -> str:
        return f"{self.measure[0].upper() + self.measure[1:]}, by the number of trees"

    def _columns(self) -> dict[str, Any]:
        columns = {"n_trees": self.n_trees, "error": self.errors, "n_rows": self.n_rows}
        if self.class_names and self.class_errors is not None:
            columns |= {f"class {name}": own for name, own in zip(self.class_names, self.class_errors.T, strict=True)}
        return columns

    def _summary(self) -> dict[str, Any]:
        shown = np.unique(np.geomspace(1, len(self.n_trees), _PRINTED_SIZES).round().astype(int)) - 1
        return {name: column[shown] for name, column in self._columns().items()}

    @documented
    def plot(self, ax: Any = None) -> Any:
        """Draw the error against the number of trees, with that of the hardest classes, and return the Figure.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import oob_curve
        >>> figure = oob_curve(model, X, y).plot()
        """
        return plots.curve(self, ax)


def _share(totals: Any, counts: Any) -> Any:
    return totals / np.where(counts > 0, counts, np.nan)


@documented
def oob_curve(model: TreeModel, X: Any, y: Any, *, progress: bool | None = None) -> OutOfBagCurve:
    """The out-of-bag error rate, or mean squared error, after each tree. X and y must be the training data.

    Returns
    -------
    OutOfBagCurve
        The trees vote as the model does.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import oob_curve
    >>> print(abs(oob_curve(model, X, y).errors[-1] + model.oob_score_ - 1) < 1e-9)
    True
    """
    data = HeldOut(model, X, y)
    forest, by_class, votes = (
        data.forest,
        len(data.forest.n_classes) == 1,
        Replay(data, data.fitted.voting == "hard", progress),
    )
    totals, counts = votes.totals, votes.counts
    return OutOfBagCurve(
        f"out-of-bag {'error rate' if forest.n_classes else 'mean squared error'}",
        np.arange(1, forest.n_trees + 1),
        _share(totals.sum(axis=1), counts.sum(axis=1)),
        votes.n_voted,
        *((output_names(data.fitted), _share(totals, counts)) if by_class else ()),
    )


@documented
@dataclass(frozen=True, repr=False, eq=False)
class StrengthAndCorrelation(Result):
    """Breiman's out-of-bag estimates. Errors are rates under hard voting, or mean squared errors.

    Attributes
    ----------
    strength : float
        The mean margin. NaN in regression, where `tree_error` takes its place.
    correlation : float
        How alike the trees' margins, or their residuals, are.
    bound : float
        On the error of a forest with endlessly many such trees.
    error : float
        The forest's own.
    tree_error : float
        The mean error of one tree.
    margins : array of shape (rows,), or None
        The share of the votes for a row's class, minus that of the best other class. None in regression.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import strength_and_correlation
    >>> strength_and_correlation(model, X, y).margins.shape
    (150,)
    """

    strength: float  # the mean margin. NaN in regression, where `tree_error` takes its place.
    correlation: float
    bound: float  # on the error of a forest with endlessly many such trees
    error: float
    tree_error: float  # the mean error of one tree
    margins: np.ndarray | None  # for each row, the share of votes for its class minus that of the best other class

    def _title(self) -> str:
        return "Strength and correlation of the trees, out of bag"

    def _columns(self) -> dict[str, Any]:
        names = ["strength"] * (self.margins is not None) + ["correlation", "bound", "error", "tree_error"]
        return {"quantity": names, "value": [getattr(self, name) for name in names]}

    @documented
    def plot(self, ax: Any = None) -> Any:
        """Draw a histogram of the margins, or in regression the errors beside the bound, and return the Figure.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import strength_and_correlation
        >>> figure = strength_and_correlation(model, X, y).plot()
        """
        return plots.margins(self, ax)


@documented
def strength_and_correlation(
    model: TreeModel, X: Any, y: Any, *, progress: bool | None = None
) -> StrengthAndCorrelation:
    """How good the trees are, how alike their mistakes are, and Breiman's bound on the forest's error.

    X and y must be the training data.

    Returns
    -------
    StrengthAndCorrelation
        A classifier must have one output, with at least two classes.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import strength_and_correlation
    >>> found = strength_and_correlation(model, X, y)
    >>> found.error < found.bound
    True
    """
    data = HeldOut(model, X, y)
    n_classes = data.forest.n_classes
    if len(n_classes) > 1 or n_classes == (1,):
        raise ValueError("Strength is the margin between two classes, so it needs one output with at least two.")
    votes = Replay(data, bool(n_classes), progress)
    voters, scored = votes.own[votes.own[:, WEIGHT] > 0], votes.n_votes > 0
    tree_errors = voters[:, LOSS] / voters[:, WEIGHT]
    error, tree_error = float(votes.totals[-1].sum() / votes.counts[-1].sum()), float(tree_errors.mean())
    if not n_classes:
        correlation = float(_share(error, np.sqrt(tree_errors).mean() ** 2))
        return StrengthAndCorrelation(
            np.nan, correlation, tree_error and correlation * tree_error, error, tree_error, None
        )
    margins, spread = _margins(data, _share(votes.sums, votes.n_votes[:, None]), progress)
    strength = float(np.average(margins[scored], weights=data.weights[scored]))
    correlation = float(_share(np.average((margins[scored] - strength) ** 2, weights=data.weights[scored]), spread**2))
    bound = np.inf if strength <= 0 else correlation * (1 - strength**2) / strength**2 if strength < 1 else 0.0
    return StrengthAndCorrelation(strength, correlation, bound, error, tree_error, margins)


def _margins(data: HeldOut, shares: np.ndarray, progress: bool | None) -> tuple[np.ndarray, float]:
    """Each row's margin, and the mean over the trees of the standard deviation of a tree's own margins."""
    rows, classes, others = np.arange(data.n_rows), data.targets[:, 0], shares.copy()
    others[rows, classes] = -1
    rivals = np.nan_to_num(others).argmax(axis=1)
    own = Replay(data, True, progress, rivals).own
    means = own[own[:, WEIGHT] > 0] / own[own[:, WEIGHT] > 0, WEIGHT, None]
    spreads = np.sqrt(np.maximum(means[:, SQUARED_MARGIN] - means[:, MARGIN] ** 2, 0))
    return shares[rows, classes] - shares[rows, rivals], float(spreads.mean())
