"""Least squares with errors that allow for groups and unequal noise. Every average here is one of its coefficients."""

from typing import NamedTuple

import numpy as np

_MOST_CONDITION = 1e12


class Solution(NamedTuple):
    estimates: np.ndarray
    errors: np.ndarray
    freedom: int  # for Student's t


def regress(
    design: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    instruments: np.ndarray | None = None,
) -> Solution:
    """The variance is the sum of the squared changes from leaving out each row or group, which is HC3."""
    rows = weights > 0
    design, target = design[rows], target[rows]
    tests = (design if instruments is None else instruments[rows]) * weights[rows, None]
    sizes = np.sqrt(np.abs(np.einsum("ij,ij->j", tests, design)))
    design, tests = (own / np.where(sizes > 0, sizes, 1) for own in (design, tests))
    gram, (n_rows, n_terms) = tests.T @ design, design.shape
    members = None if groups is None else np.unique(groups[rows], return_inverse=True)[1]
    n_units = n_rows if members is None else int(members.max()) + 1
    if n_units <= n_terms or np.linalg.cond(gram) > _MOST_CONDITION:
        raise ValueError(
            f"{n_terms} term(s) cannot be told apart on {n_units} {'row' if groups is None else 'group'}(s): those are "
            "too few, or a term is constant or follows from the others."
        )
    inverse = np.linalg.inv(gram)
    estimates = inverse @ (tests.T @ target)
    pulls = tests * (target - design @ estimates)[:, None]
    if members is None:
        leverages = np.einsum("ij,ij->i", design @ inverse, tests)
        changes = pulls @ inverse.T / np.maximum(1 - leverages, 1 / _MOST_CONDITION)[:, None]
    else:
        own_grams = np.stack([_by_group(design * test[:, None], members) for test in tests.T], axis=1)
        changes = np.einsum(
            "gij,gj->gi", np.linalg.pinv(gram - own_grams, 1 / _MOST_CONDITION), _by_group(pulls, members)
        )
    freedom = n_units - (n_terms if members is None else 1)
    return Solution(estimates / sizes, np.linalg.norm(changes, axis=0) / sizes, freedom)


def _by_group(table: np.ndarray, members: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(members, column) for column in table.T])
