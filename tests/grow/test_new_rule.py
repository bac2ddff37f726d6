"""A split rule that the grower has never heard of: a gap between the sides' shares of high targets.

Its leaves hold the share, and the least value of a second column that the entries do not carry.
"""

import numpy as np
from numpy.testing import assert_allclose

from quickwood.data.matrix import Matrix
from quickwood.grow.batches import grow_forest, tree_seeds
from quickwood.grow.prepared import Prepared
from quickwood.grow.problem import Problem, Settings
from quickwood.grow.rules.leaves import columns_of
from quickwood.grow.rules.node_sums import sum_labels
from quickwood.grow.rules.rule import Rule
from quickwood.grow.search.scoring import left_of
from quickwood.native.lanes import Reals, magnitude, smaller
from quickwood.native.routines import kernel
from quickwood.predict.predictor import Predictor


@kernel
def label_high(sample, node) -> bool:
    for at in range(node.size):
        node.labels[at] = sample.entries.targets[node.start + at] > sample.parameters[0]
    return sum_labels(sample.entries, node, node.labels) >= 0


@kernel
def score_excess(search, table, at, missing_left, left_weight) -> Reals:
    return magnitude(left_of(search, table, 0, at, missing_left))


@kernel
def describe_share_and_least(sample, start, end, weight, values) -> float:
    values[0], values[1] = 0.0, np.inf
    for at in range(start, end):
        values[0] += (sample.entries.targets[at] > sample.parameters[0]) / weight
        values[1] = smaller(values[1], columns_of(sample, at)[1])
    return 0.0


EXCESS = Rule("excess", label_high, describe_share_and_least, score_excess, n_outputs=1, width=2, parameters=(0.7,))


def naive_tree(X, targets, depth):
    is_high = targets[:, 0] > 0.7
    if depth == 0 or np.ptp(1 * is_high) == 0:
        return np.tile([is_high.mean(), targets[:, 1].min()], (len(X), 1))
    sides = (X[:, None, :] <= X[None, :, :]).reshape(len(X), -1)
    left, values = sides[:, np.abs((is_high - is_high.mean()) @ sides).argmax()], np.empty((len(X), 2))
    for side in (left, ~left):
        values[side] = naive_tree(X[side], targets[side], depth - 1)
    return values


def test_a_new_rule_grows_a_forest_with_no_change_to_the_grower():
    rng = np.random.default_rng(0)
    X = rng.random((1501, 3))
    targets = np.column_stack([X[:, 0] * X[:, 1] + rng.random(len(X)), rng.random(len(X))])
    problem = Problem(Matrix(X), np.zeros(3, np.int32), targets, ())
    forest = grow_forest(Prepared(problem, Settings(EXCESS, max_features=3, max_depth=3), 2), tree_seeds(0, 4), 2)
    assert_allclose(Predictor(forest).values(Matrix(X), 1), naive_tree(X, targets, 3))
