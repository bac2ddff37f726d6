"""`Mixture`: where the members of a self-tuning forest lie among its trees.

Leaves are scaled so that the mean of all the trees is the members' weighted sum. But a row is out of bag for other
shares of each member's trees, so out-of-bag results must be taken member by member. The last is a plain forest.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from quickwood.data.matrix import Matrix
from quickwood.fitted.fingerprint import hash_targets
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.predict.log_odds import shares_of
from quickwood.predict.out_of_bag import OutOfBag
from quickwood.predict.state import ORIGIN
from quickwood.structure import impurity_importances

if TYPE_CHECKING:
    from quickwood.fitted.model import Fitted


@dataclass(frozen=True, eq=False)
class Mixture:
    descriptions: list[str]
    sizes: np.ndarray  # int64: each member's trees
    shares: np.ndarray  # in proportion to how much each member's part of the prediction varies
    measure: str
    gain: float  # the share of the plain forest's `measure` that the mixture saves
    targets_hash: int  # `ordered_hash` of y, which scaled leaves cannot vouch for

    def check(self, fitted: "Fitted") -> None:
        shape, n_trees = (len(self.descriptions),), fitted.forest.n_trees
        fits = self.sizes.dtype == np.int64 and self.shares.dtype == np.float64 and fitted.bags is not None
        fits = fits and self.sizes.shape == self.shares.shape == shape and self.sizes.sum() == n_trees
        fits = fits and bool(0 < self.sizes.min() <= self.sizes.max() <= n_trees and (self.shares >= 0).all())
        if not (fits and all(isinstance(text, str) for text in self.descriptions)):
            raise ValueError("The mixture does not match the trees.")

    def members(self, fitted: "Fitted") -> Iterator[tuple[Forest, Bags]]:
        assert fitted.bags is not None
        for start, stop in itertools.pairwise([0, *self.sizes.cumsum().tolist()]):
            yield fitted.forest.trees(start, stop), fitted.bags.of_trees(start, stop)

    def plain(self, fitted: "Fitted") -> "Fitted":
        """Its leaves and the spread of its trees mean what they usually do. Its values are scaled and shifted."""
        *_, (forest, bags) = self.members(fitted)
        return replace(fitted, forest=forest, bags=bags, parts={})

    def add_votes(self, fitted: "Fitted", sums: OutOfBag) -> None:
        """As if the plain forest's trees, with their own spread, had voted for the mixture's prediction."""
        if sums.n_trees:
            return
        values, votes = _out_of_bag(fitted, self.members(fitted), sums.matrix)
        sums.n_trees, sums.n_votes, sums.moments = fitted.forest.n_trees, np.maximum(votes.n_votes, 1), votes.moments
        sums.sums = values * sums.n_votes[:, None]
        if votes.moments:
            votes.moments.table[..., ORIGIN] += (values - votes.means()) / votes.moments.units

    def voter(self, fitted: "Fitted", rows: np.ndarray) -> Callable[[Matrix], np.ndarray]:
        """A function that predicts these training rows out of bag, whatever their cells have been changed to."""
        members = [(own, bags.of_rows(rows, own.seeds, fitted.n_threads)) for own, bags in self.members(fitted)]
        return lambda matrix: _out_of_bag(fitted, members, matrix)[0]

    def importances(self, fitted: "Fitted") -> np.ndarray:
        """For each column. Within a member a tree counts by its gains, since those of a chain dwindle."""
        each = [impurity_importances(own, fitted.n_threads, by_tree=False) for own, _ in self.members(fitted)]
        shares = np.einsum("m,mc->c", self.shares, each)
        return shares / shares.sum() if shares.any() else shares

    def summary(self) -> str:
        order = np.argsort(-self.shares, kind="stable")
        lines = [f"{self.shares[at]:4.0%}  {self.descriptions[at]}" for at in order]
        verdict = f"{abs(self.gain):.1%} {'below' if self.gain >= 0 else 'above'} a plain forest's"
        return "\n".join([f"On rows that its trees did not see, the {self.measure} is {verdict}. It mixes:", *lines])


def ordered_hash(targets: np.ndarray) -> int:
    return int((hash_targets(targets) * np.arange(1, 2 * len(targets), 2)).sum())


def _out_of_bag(
    fitted: "Fitted", members: Iterable[tuple[Forest, Bags]], matrix: Matrix
) -> tuple[np.ndarray, OutOfBag]:
    """The mixture's predictions, and the last member's votes."""
    values = np.zeros((matrix.shape[0], fitted.forest.width))
    for forest, bags in members:
        votes = OutOfBag(matrix, forest.width)
        votes.add_up_to(forest.n_trees, forest, bags, False, fitted.n_threads)
        values += votes.filled_means() * (forest.n_trees / fitted.forest.n_trees)
    return shares_of(values) if fitted.forest.holds_log_odds else values, votes
