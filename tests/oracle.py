"""Slow, obvious implementations that the engine is checked against."""

import numpy as np
from scipy.special import xlogy


def weighted_median(y, weights):
    order = np.argsort(y, kind="stable")
    y, below = y[order], np.cumsum(weights[order])
    at = np.searchsorted(below, below[-1] / 2 * (1 - 1e-15))
    return (y[at] + y[at + 1]) / 2 if np.isclose(below[at], below[-1] / 2, rtol=1e-15, atol=0) else y[at]


def node_value(criterion, y, weights):
    """Of one output. For classes, the share of class 1."""
    if criterion == "absolute_error":
        return weighted_median(y, weights)
    return np.average(y == 1 if criterion in ("gini", "entropy") else y, weights=weights)


def loss(criterion, y, weights):
    """Weight times impurity, averaged over the outputs."""
    total, losses = weights.sum(), []
    for column in y.T:
        if criterion in ("gini", "entropy"):
            shares = np.bincount(column.astype(int), weights) / total
            losses.append(
                total * (1 - shares @ shares if criterion == "gini" else -xlogy(shares, shares).sum() / np.log(2))
            )
        elif criterion == "poisson":
            mean = node_value(criterion, column, weights)
            losses.append(weights @ xlogy(column, column / mean) if mean > 0 else np.inf)
        else:
            errors = column - node_value(criterion, column, weights)
            losses.append(weights @ (errors**2 if criterion == "squared_error" else np.abs(errors)))
    return np.mean(losses)


def candidate_sides(column):
    """Every way to send a column's rows left: each threshold, with NaN on either side."""
    missing = np.isnan(column)
    for value in np.unique(column[~missing]):
        yield column <= value
        if missing.any():
            yield (column <= value) | missing


def goes_left(tree, node, rows):
    """The side that `tree_`'s public arrays give, for rows with categories as codes."""
    values = rows[:, tree.feature[node]]
    if np.isnan(tree.threshold[node]):
        left = tree.levels_left(node)[np.nan_to_num(values).astype(int)]
    else:
        if tree.structure.kinds[node] == 3:
            values = sum(
                weight * rows[:, feature].astype(float)
                for feature, weight in zip(*tree.structure.terms(node), strict=True)
            )
        left = values <= tree.threshold[node]
    return np.where(np.isnan(values), bool(tree.missing_go_to_left[node]), left)


def rows_by_node(tree, X, rows=None):
    """A naive walk: the rows that reach each node."""
    reached = {0: np.arange(len(X)) if rows is None else rows}
    for node in np.flatnonzero(tree.children_left >= 0):
        left = goes_left(tree, node, X[reached[node]])
        reached[tree.children_left[node]], reached[tree.children_right[node]] = (
            reached[node][left],
            reached[node][~left],
        )
    return reached


def walk(tree, X):
    leaves = np.empty(len(X), int)
    for node, rows in rows_by_node(tree, X).items():
        if tree.children_left[node] < 0:
            leaves[rows] = node
    return leaves


def check_tree(model, X, y, weights=None):
    """Every split is admissible and as good as any other, every leaf has a reason, and the statistics are right."""
    tree, criterion, y = model.tree_, model.criterion, y.reshape(len(y), -1)
    weights = np.ones(len(y)) if weights is None else weights
    reached, bounds = rows_by_node(tree, X, np.flatnonzero(weights)), {0: (-np.inf, np.inf)}
    directions = np.zeros(X.shape[1]) if model.monotonic_cst is None else model.monotonic_cst
    least_weight = model.min_weight_fraction_leaf * weights.sum()

    paths, sets = {0: set()}, [set(own) for own in model.interaction_cst or ()]
    sets.append(set(range(X.shape[1])).difference(*sets))

    def split_loss(node, feature, left, slack):
        if not any(paths[node] | {feature} <= own for own in sets):
            return np.inf
        sides = reached[node][left], reached[node][~left]
        if any(len(side) < model.min_samples_leaf or weights[side].sum() < least_weight + slack for side in sides):
            return np.inf
        if model.monotonic_cst is not None:
            low, high = (node_value(criterion, y[side, 0], weights[side]) for side in sides)
            if (high - low) * directions[feature] < slack * abs(directions[feature]):
                return np.inf
            if min(low, high) < bounds[node][0] + slack or max(low, high) > bounds[node][1] - slack:
                return np.inf
        return sum(loss(criterion, y[side], weights[side]) for side in sides)

    for node in range(tree.node_count):
        rows, feature = reached[node], tree.feature[node]
        own_loss = loss(criterion, y[rows], weights[rows])
        assert tree.n_node_samples[node] == len(rows)
        assert np.isclose(tree.weighted_n_node_samples[node], weights[rows].sum())
        assert np.isclose(tree.impurity[node] * weights[rows].sum(), own_loss, atol=1e-9) or np.isinf(own_loss)
        if criterion not in ("gini", "entropy"):
            assert np.allclose(tree.value[node, :, 0], [node_value(criterion, c, weights[rows]) for c in y[rows].T])
        options = [split_loss(node, f, left, 1e-9) for f in range(X.shape[1]) for left in candidate_sides(X[rows, f])]
        best = min(options, default=np.inf)
        if feature < 0:
            is_limited = tree.compute_node_depths()[node] - 1 == model.max_depth or len(rows) < model.min_samples_split
            assert (y[rows] == y[rows][0]).all() or is_limited or best == np.inf
            continue
        left = goes_left(tree, node, X[rows])
        assert (y[rows] != y[rows][0]).any()
        assert split_loss(node, feature, left, -1e-9) <= min(best + 1e-10 * own_loss, np.finfo(float).max)
        (low, high), children = bounds[node], (tree.children_left[node], tree.children_right[node])
        middle = np.mean([node_value(criterion, y[side, 0], weights[side]) for side in (rows[left], rows[~left])])
        halves = (
            [(low, middle), (middle, high)][:: int(directions[feature])] if directions[feature] else [(low, high)] * 2
        )
        bounds.update(zip(children, halves, strict=True))
        paths.update(dict.fromkeys(children, paths[node] | {feature}))
