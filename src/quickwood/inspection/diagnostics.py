"""How good a forest is out of bag, and why: its error as trees are added, and its trees' strength and correlation."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.inspection.held_out import HeldOut
from quickwood.inspection.names import output_names
from quickwood.inspection.results import MOST_SERIES, Result, largest_first
from quickwood.plotting import add_legend, axes_or_new

_PRINTED_SIZES = 12


@dataclass(frozen=True, repr=False, eq=False)
class OutOfBagCurve(Result):
    """Element i is about the first i + 1 trees, and the rows that at least one of them left out."""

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

    def plot(self, ax: Any = None) -> Any:
        """The error against the number of trees, and that of the hardest classes. Returns the Figure."""
        ax = axes_or_new(ax)
        lines = ax.plot(self.n_trees, self.errors, color="black", linewidth=2, zorder=3, marker=".", markevery=[-1])
        if self.class_names and self.class_errors is not None:
            shown = np.sort(largest_first(self.class_errors[-1])[:MOST_SERIES])
            lines += ax.plot(self.n_trees, self.class_errors[:, shown], linewidth=1)
            add_legend(ax, lines, ["all rows", *(self.class_names[at] for at in shown)])
        ax.set(xlabel="trees", ylabel=self.measure, ylim=(0, None))
        ax.locator_params(axis="x", integer=True)
        return ax.figure


def _losses(data: HeldOut, rows: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    """Each row's squared error, or whether its class is wrong, averaged over the outputs."""
    if not data.forest.n_classes:
        return ((predictions - data.targets[rows]) ** 2).mean(axis=1)
    guesses = np.column_stack([part.argmax(axis=1) for part in data.model._by_output(predictions)])
    return (guesses != data.targets[rows]).mean(axis=1)


def _share(totals: Any, counts: Any) -> Any:
    return totals / np.where(counts > 0, counts, np.nan)


def oob_curve(model: Any, X: Any, y: Any, *, progress: bool | None = None) -> OutOfBagCurve:
    """The out-of-bag error rate, or mean squared error, after each tree. X and y must be the training data."""
    data = HeldOut(model, X, y)
    forest, by_class = data.forest, len(data.forest.n_classes) == 1
    classes, n_classes = (data.targets[:, 0], forest.width) if by_class else (np.zeros(data.n_rows, int), 1)
    sums, n_votes, losses = np.zeros((data.n_rows, forest.width)), np.zeros(data.n_rows), np.zeros(data.n_rows)
    totals, counts = np.zeros((2, forest.n_trees, n_classes))
    latest = np.zeros(forest.n_trees, int)  # a tree that left no row out changes nothing
    for tree in data.trees(progress, getattr(model, "voting", "soft") == "hard"):
        sums[tree.rows] = own_sums = sums[tree.rows] + tree.structure.leaf_values[tree.leaves]
        n_votes[tree.rows] += 1
        losses[tree.rows] = _losses(data, tree.rows, own_sums / n_votes[tree.rows, None])
        totals[tree.number], counts[tree.number] = (np.bincount(classes, of, n_classes) for of in (losses, n_votes > 0))
        latest[tree.number] = tree.number
    totals, counts = (of[np.maximum.accumulate(latest)] for of in (totals, counts))
    return OutOfBagCurve(
        f"out-of-bag {'error rate' if forest.n_classes else 'mean squared error'}",
        np.arange(1, forest.n_trees + 1),
        _share(totals.sum(axis=1), counts.sum(axis=1)),
        counts.sum(axis=1).astype(int),
        *((output_names(model), _share(totals, counts)) if by_class else ()),
    )


@dataclass(frozen=True, repr=False, eq=False)
class StrengthAndCorrelation(Result):
    """Breiman's out-of-bag estimates. Errors are rates under hard voting, or mean squared errors."""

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

    def plot(self, ax: Any = None) -> Any:
        """A histogram of the margins, or in regression the errors beside the bound. Returns the Figure."""
        ax = axes_or_new(ax, height=2.2 if self.margins is None else 4.2)
        if self.margins is None:
            ax.barh(["forest", "bound", "one tree"], [self.error, self.bound, self.tree_error])
            ax.set(xlabel="out-of-bag mean squared error", title=f"correlation {self.correlation:.3g}")
            return ax.figure
        ax.hist(self.margins[~np.isnan(self.margins)], np.linspace(-1, 1, 41))
        ax.axvline(0, color="0.6", linewidth=0.8)
        ax.axvline(self.strength, color="black", linestyle="--")
        title = f"strength {self.strength:.3g} (dashed), correlation {self.correlation:.3g}, bound {self.bound:.3g}"
        ax.set(xlabel="out-of-bag margin (below 0: misclassified)", ylabel="rows", title=title)
        return ax.figure


def strength_and_correlation(model: Any, X: Any, y: Any, *, progress: bool | None = None) -> StrengthAndCorrelation:
    """How good the trees are, how alike their mistakes are, and Breiman's bound on the forest's error.

    X and y must be the training data.
    """
    data = HeldOut(model, X, y)
    n_classes = data.forest.n_classes
    if len(n_classes) > 1 or n_classes == (1,):
        raise ValueError("Strength is the margin between two classes, so it needs one output with at least two.")
    sums, n_votes, tree_errors = np.zeros((data.n_rows, data.forest.width)), np.zeros(data.n_rows), []
    for tree in data.trees(progress, hard_votes=bool(n_classes)):
        values = tree.structure.leaf_values[tree.leaves]
        sums[tree.rows] += values
        n_votes[tree.rows] += 1
        tree_errors.append(_losses(data, tree.rows, values).mean())
    means, scored = _share(sums, n_votes[:, None]), np.flatnonzero(n_votes)
    error, tree_error = float(_losses(data, scored, means[scored]).mean()), float(np.mean(tree_errors))
    if not n_classes:
        correlation = float(_share(error, np.sqrt(tree_errors).mean() ** 2))
        return StrengthAndCorrelation(
            np.nan, correlation, tree_error and correlation * tree_error, error, tree_error, None
        )
    margins, spread = _margins(data, means, progress)
    strength = float(margins[scored].mean())
    correlation = float(_share(margins[scored].var(), spread**2))
    bound = np.inf if strength <= 0 else correlation * (1 - strength**2) / strength**2 if strength < 1 else 0.0
    return StrengthAndCorrelation(strength, correlation, bound, error, tree_error, margins)


def _margins(data: HeldOut, shares: np.ndarray, progress: bool | None) -> tuple[np.ndarray, float]:
    """Each row's margin, and the mean over the trees of the standard deviation of a tree's own margins."""
    rows, classes, others = np.arange(data.n_rows), data.targets[:, 0], shares.copy()
    others[rows, classes] = -1
    rivals, spreads = np.nan_to_num(others).argmax(axis=1), []
    for tree in data.trees(progress, hard_votes=True):
        votes = tree.structure.leaf_values
        spreads.append(np.std(votes[tree.leaves, classes[tree.rows]] - votes[tree.leaves, rivals[tree.rows]]))
    return shares[rows, classes] - shares[rows, rivals], float(np.mean(spreads))
