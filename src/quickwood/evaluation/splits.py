"""Which rows to hold out together: as the model or the caller says, or else as the data show."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from quickwood.data.columns import DATE, INSTANT
from quickwood.data.dependence import Dependence, group_numbers, stretches_of
from quickwood.data.matrix import Matrix
from quickwood.data.schema import Schema
from quickwood.evaluation.scores import FEWEST_ROWS
from quickwood.fitted.fingerprint import hash_rows

_MANY_REPEATS = 0.1
_BY_CHANCE = 0.1  # a low bar, since features that go together repeat more often than shuffled ones
_IN_ORDER = 0.9  # of the steps from row to row, which leaves room for several series that follow each other
_FEWEST_STEPS = 8


@dataclass(frozen=True)
class Split:
    dependence: Dependence
    groups_name: str | None = None
    time_name: str | None = None
    is_noticed: bool = False  # in the data. Its groups are then repeated rows.

    @property
    def title(self) -> str:
        """Which rows a score is about."""
        groups = (
            "rows held out with their repeats"
            if self.is_noticed
            else "held-out groups" + _named("of", self.groups_name)
        )
        if self.dependence.stretches is None:
            return groups
        latest = "the latest rows" + _named("by", self.time_name)
        return latest if self.dependence.groups is None else f"{latest}, among {groups}"

    @property
    def method(self) -> str:
        """What the trees that judge a row have not seen."""
        kin = "none of its repeats" if self.is_noticed else "none of its group"
        if self.dependence.stretches is None:
            return f"each row is judged by trees that saw {kin}"
        return "the last quarter is judged by trees that saw only earlier rows" + f", and {kin}" * (
            self.dependence.groups is not None
        )

    @property
    def findings(self) -> list[str]:
        """What was noticed, as cautions."""
        groups, found = self.dependence.groups, []
        if self.is_noticed and self.time_name:
            found.append(
                f"The rows are in the order of “{self.time_name}”, but the fit was not told so. If the model is to "
                "predict later rows, its own out-of-bag score and its intervals flatter it: give that as the time."
            )
        if self.is_noticed and groups is not None:
            count = len(groups) - groups.max() - 1
            found.append(
                f"{count:,} rows ({count / len(groups):.0%}) repeat another row exactly, apart from any id. If they "
                "are copies of one record, the model's own out-of-bag score and its intervals flatter it: remove them."
            )
        return found


def _named(preposition: str, name: str | None) -> str:
    return f" {preposition} “{name}”" if name else ""


def noticed_split(schema: Schema, matrix: Matrix, ids: Collection[int], n_threads: int) -> Split | None:
    """`ids` are features that name rows, behind which repeats could hide."""
    if matrix.shape[0] < FEWEST_ROWS:
        return None
    groups, stretches, name = _repeats(schema, matrix, ids, n_threads), None, None
    for feature in sorted(at for at, kind in schema.kinds.items() if kind in (DATE, INSTANT)):
        if (times := _if_in_order(matrix.values[:, feature])) is not None:
            stretches, name = stretches_of(times), schema.display_names[feature]
            break
    return None if groups is None and name is None else Split(Dependence(groups, stretches), None, name, True)


def _if_in_order(times: np.ndarray) -> np.ndarray | None:
    """The times, with each gap filled from a row nearby, if nearly all of them rise or fall from row to row."""
    known = np.flatnonzero(~np.isnan(times))
    steps = np.sign(np.diff(times[known]))
    n_steps = np.count_nonzero(steps)
    if 2 * len(known) < len(times) or n_steps < _FEWEST_STEPS or abs(steps.sum()) < (2 * _IN_ORDER - 1) * n_steps:
        return None
    return times[known[np.minimum(np.searchsorted(known, np.arange(len(times))), len(known) - 1)]]


def _repeats(schema: Schema, matrix: Matrix, ids: Collection[int], n_threads: int) -> np.ndarray | None:
    """A group for each distinct row, if far more rows repeat than would by chance.

    Where features have few values, independent rows repeat too, and new rows will repeat the old ones as often.
    """
    n_rows, used = matrix.shape[0], np.arange(schema.n_columns) < schema.n_features
    used[list(ids)] = False
    hashes = hash_rows(matrix, used, n_threads)
    if (n_repeats := _n_repeats(hashes)) < _MANY_REPEATS * n_rows:
        return None
    by_chance = _n_repeats(_shuffled_hashes(matrix, used))
    if by_chance > _BY_CHANCE * n_repeats:
        return None
    return group_numbers(np.unique(hashes, return_inverse=True)[1])


def _n_repeats(hashes: np.ndarray) -> int:
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))


def _shuffled_hashes(matrix: Matrix, used: np.ndarray) -> np.ndarray:
    """Of rows whose cells are drawn column by column."""
    random, n_rows = np.random.default_rng(0), matrix.shape[0]
    if matrix.is_sparse:
        stored = matrix.values.tocoo()
        stored.row = random.integers(0, n_rows, stored.nnz)
        return hash_rows(Matrix.from_numbers(stored), used, 1)
    hashes, one = np.zeros(n_rows, np.int64), np.ones(1, bool)
    for column in np.flatnonzero(used).tolist():
        hashes += random.permutation(hash_rows(matrix.column_block(column, column + 1), one, 1, salt=column))
    return hashes
