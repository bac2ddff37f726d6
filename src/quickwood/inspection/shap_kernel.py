"""Path-dependent TreeSHAP by quadrature, for a block of rows at a time.

On the path to a leaf of value v, let feature j keep a share z of the weight (its cover), and let o be 1 if
the row passes all of j's tests, else 0. Shapley's weights are Beta integrals, so the leaf gives feature i

    the integral over [0, 1] of  v * P(t) * g_i(t),   where   f_j = z (1 - t) + o t,   P = the product of all f_j,
                                                              g_i = (o - z) / f_i.

With d features that is a polynomial of degree d - 1, which ceil(d / 2) Gauss-Legendre points integrate
exactly. Each edge changes one feature's f and g, and g starts at 0. So P is carried down the tree, the sum
of v * P is carried up, and an edge credits its feature with that sum times the change in g. Every f lies
between 0 and 1, and no polynomial is ever expanded, so depth does not amplify rounding.
"""

import numpy as np

from quickwood.forest.nodes import leaf_outputs, leaf_value, link_at, record_at, split_at
from quickwood.forest.records import record_goes_left
from quickwood.inspection.routing import lanes_go_right
from quickwood.inspection.shap_order import (
    EARLIER,
    FEATURE,
    IS_LEAF,
    IS_RIGHT,
    IS_SECOND,
    LEVEL,
    NODE,
    PARENT,
    VISIT_FIELDS,
    Tour,
)
from quickwood.native.lanes import LANES, reals, select, smaller
from quickwood.native.memory import Span, Struct, is_raised
from quickwood.native.moves import load, store
from quickwood.native.routines import kernel, routine
from quickwood.predict.encoding import encode_block
from quickwood.predict.state import RECORDS, Walk

# A row's state at an edge: it failed an earlier test of the feature, it fails this one, or it passes them all.
GONE, FAILS, PASSES = range(3)
# What a level keeps for each point, a lane each: 1 / f and g of a row that passes, the factors by which
# P changes, and the changes in g times the points' weights.
INVERSE, GAIN, PASS_FACTOR, FAIL_FACTOR, PASS_CREDIT, FAIL_CREDIT, TERMS = range(0, 7 * LANES, LANES)


class Path(Struct):
    """For each level from the root to the current node."""

    features: Span[np.int64]
    covers: Span[np.float64]
    terms: Span[np.float64]
    states: Span[np.int32]  # for each row
    products: Span[np.float64]  # P, as (lanes of rows, points, lane)
    first_sums: Span[np.int64]  # where the node's entries start in `Sums`


class Sums(Struct):
    """A stack of sums of v * P. A subtree has an entry only for the classes that it holds, which are mostly few."""

    size: int
    outputs: Span[np.int64]
    below: Span[np.int64]  # the next entry down for the same output, or -1
    top: Span[np.int64]  # for each output, its highest entry, or -1
    slots: Span[np.int64]  # a permutation: where in `values` each entry lies
    values: Span[np.float64]  # each is shaped like a P


class Explainer(Struct):
    walk: Walk  # by columns
    tour: Tour
    path: Path
    sums: Sums
    first_row: int
    end_row: int
    n_rows: int  # rounded up to whole lanes
    point_starts: Span[np.int64]  # for each tree
    point_counts: Span[np.int64]
    points: Span[np.float64]
    point_weights: Span[np.float64]
    first_point: int  # up to `LANES` points are taken at a time
    n_points: int
    implied: int  # class shares sum to 1, so this class gets the opposite of the others' credit. Or -1.
    credits: Span[np.float64]  # (features, outputs, rows)
    n_features: int
    results: Span[np.float64]  # (rows, features, outputs)


@kernel
def _set_states(job: Explainer, tree: int, visit: Span[np.int32]) -> None:
    walk, n_rows = job.walk, job.n_rows
    states, earlier = job.path.states + visit[LEVEL] * n_rows, job.path.states + visit[EARLIER] * n_rows
    link, payload = link_at(walk.trees.nodes, visit[PARENT]), split_at(walk.trees.nodes, visit[PARENT])
    on_left, on_right = PASSES - visit[IS_RIGHT], FAILS + visit[IS_RIGHT]
    if visit[IS_SECOND]:  # the sibling's states are still here
        for at in range(0, n_rows, LANES):
            store(states, at, select(load(states, at) == GONE, GONE, PASSES + FAILS - load(states, at)))
    elif RECORDS and link == 0:
        record = record_at(walk.trees, tree, visit[PARENT])
        for at in range(n_rows):
            states[at] = GONE
            if earlier[at] == PASSES and job.first_row + at < job.end_row:
                states[at] = select(record_goes_left(record, walk.cells, job.first_row + at), on_left, on_right)
    else:
        for at in range(0, n_rows, LANES):
            sides = select(lanes_go_right(job.walk, link, payload, at), load(earlier, at) * 0 + on_right, on_left)
            store(states, at, select(load(earlier, at) == PASSES, sides, GONE))


@kernel
def _set_terms(job: Explainer, visit: Span[np.int32], share: float) -> None:
    path, level = job.path, visit[LEVEL]
    terms, earlier = path.terms + level * TERMS, path.terms + visit[EARLIER] * TERMS
    points, weights = load(job.points, job.first_point), load(job.point_weights, job.first_point)
    path.covers[level] = cover = path.covers[visit[EARLIER]] * share
    failing = cover * (1.0 - points)
    inverse = 1.0 / (failing + points)
    store(terms, INVERSE, inverse)
    store(terms, GAIN, (1.0 - cover) * inverse * weights)
    store(terms, PASS_FACTOR, (failing + points) * load(earlier, INVERSE))
    store(terms, FAIL_FACTOR, failing * load(earlier, INVERSE))
    store(terms, PASS_CREDIT, load(terms, GAIN) - load(earlier, GAIN))
    store(terms, FAIL_CREDIT, load(path.terms, FAIL_CREDIT) - load(earlier, GAIN))


@kernel
def _carry_down(job: Explainer, level: int, share: float, value: float, target: Span[np.float64]) -> None:
    """Write the value times the node's P."""
    n_rows, n_points, terms = job.n_rows, job.n_points, job.path.terms + level * TERMS
    source, states = job.path.products + (level - 1) * n_rows * n_points, job.path.states + level * n_rows
    for row in range(0, n_rows, LANES):
        passes, fails = load(states, row) == PASSES, load(states, row) == FAILS
        for point in range(n_points):
            otherwise = select(fails, reals(terms[FAIL_FACTOR + point]), share)
            factors, at = select(passes, terms[PASS_FACTOR + point], otherwise), row * n_points + point * LANES
            store(target, at, load(source, at) * factors * value)


@kernel
def _push_sum(job: Explainer, output: int) -> Span[np.float64]:
    sums, entry = job.sums, job.sums.size
    sums.outputs[entry], sums.below[entry], sums.top[output], sums.size = output, sums.top[output], entry, entry + 1
    return sums.values + sums.slots[entry] * job.n_rows * job.n_points


@kernel
def _enter(job: Explainer, tree: int, number: int) -> None:
    trees, path, visit = job.walk.trees, job.path, job.tour.visits + number * VISIT_FIELDS
    level, share = visit[LEVEL], job.tour.shares[number]
    path.features[level], path.first_sums[level] = visit[FEATURE], job.sums.size
    _set_states(job, tree, visit)
    _set_terms(job, visit, share)
    if not visit[IS_LEAF]:
        _carry_down(job, level, share, 1.0, path.products + level * job.n_rows * job.n_points)
        return
    first, end = leaf_outputs(trees, visit[NODE])
    for output in range(first, end):
        value = leaf_value(trees, tree, visit[NODE], output)
        if value != 0 and output != job.implied:
            _carry_down(job, level, share, value, _push_sum(job, output))


@kernel
def _credit(job: Explainer, level: int, output: int, values: Span[np.float64]) -> None:
    n_rows, n_points, path = job.n_rows, job.n_points, job.path
    terms, states = path.terms + level * TERMS, path.states + level * n_rows
    credits = job.credits + (path.features[level] * job.walk.trees.width + output) * n_rows
    for row in range(0, n_rows, LANES):
        passes, total = load(states, row) == PASSES, reals(0.0)
        for point in range(n_points):
            change = select(passes, reals(terms[PASS_CREDIT + point]), terms[FAIL_CREDIT + point])
            total += load(values, row * n_points + point * LANES) * change
        store(credits, row, load(credits, row) + select(load(states, row) == GONE, 0.0, total))


@kernel
def _leave(job: Explainer, level: int) -> None:
    """Credit the edge into the finished node at this level, and merge the node's sums into its parent's."""
    sums, size, kept = job.sums, job.n_rows * job.n_points, job.path.first_sums[level]
    for entry in range(kept, sums.size):
        output, below, slot = sums.outputs[entry], sums.below[entry], sums.slots[entry]
        values = sums.values + slot * size
        _credit(job, level, output, values)
        if below >= job.path.first_sums[level - 1]:
            sums.top[output], total = below, sums.values + sums.slots[below] * size
            for at in range(0, size, LANES):
                store(total, at, load(total, at) + load(values, at))
        else:
            sums.slots[entry], sums.slots[kept] = sums.slots[kept], slot
            sums.outputs[kept], sums.below[kept], sums.top[output] = output, below, kept
            kept += 1
    sums.size = kept


@kernel
def _start_at_root(job: Explainer) -> None:
    path, sums = job.path, job.sums
    for entry in range(sums.size):
        sums.top[sums.outputs[entry]] = -1
    sums.size, path.first_sums[0], path.covers[0] = 0, 0, 1.0
    store(path.terms, INVERSE, 1.0)
    store(path.terms, GAIN, 0.0)
    # A row that fails has g = -1 / (1 - t), whatever the cover.
    store(path.terms, FAIL_CREDIT, load(job.point_weights, job.first_point) / (load(job.points, job.first_point) - 1.0))
    for at in range(0, job.n_rows, LANES):
        store(path.states, at, PASSES)
    for at in range(0, job.n_rows * job.n_points, LANES):
        store(path.products, at, 1.0)


@kernel
def _explain_tree(job: Explainer, tree: int) -> None:
    starts, depth = job.walk.trees.node_starts, 0
    _start_at_root(job)
    for number in range(starts[tree] + 1, starts[tree + 1] + 1):
        level = job.tour.visits[number * VISIT_FIELDS + LEVEL] if number < starts[tree + 1] else 1
        for finished in range(depth, level - 1, -1):
            _leave(job, finished)
        if number < starts[tree + 1]:
            _enter(job, tree, number)
        depth = level
        if is_raised(job.walk.stop):
            break


@kernel
def _hand_over(job: Explainer) -> None:
    """Move the credits into the results."""
    n_features, width = job.n_features, job.walk.trees.width
    for feature in range(n_features):
        credits = job.credits + feature * width * job.n_rows
        for row in range(job.end_row - job.first_row):
            results, total = job.results + ((job.first_row + row) * n_features + feature) * width, 0.0
            for output in range(width):
                results[output] += credits[output * job.n_rows + row]
                total += credits[output * job.n_rows + row]
            if job.implied >= 0:
                results[job.implied] -= total
        for at in range(0, width * job.n_rows, LANES):
            store(credits, at, 0.0)


@routine
def explain_rows(job: Explainer) -> int:
    """Add each tree's SHAP values to the results of the rows from `first_row` to `end_row`."""
    walk = job.walk
    encode_block(walk, job.first_row, job.end_row)
    job.n_rows = (job.end_row - job.first_row + LANES - 1) & -LANES
    for tree in range(walk.trees.n_trees):
        for done in range(0, job.point_counts[tree], LANES):
            job.first_point, job.n_points = job.point_starts[tree] + done, smaller(LANES, job.point_counts[tree] - done)
            _explain_tree(job, tree)
            if is_raised(walk.stop):
                return 0
    _hand_over(job)
    return 0
