"""Splits on how much a treatment's effect differs (Athey, Tibshirani and Wager, 2019).

A row's targets are its outcome Y, treatment W and instrument Z, in units of their spreads. In each node, with y, w and
z taken from the node's means, the effect is t = sum(z * y) / sum(z * w), and a row's say in it is r = z * (y - t * w).
A cut scores sum(r)**2 / sum(z**2) on each side, which is `score_squares` with the weight z**2 and the label r / z**2.
So a side counts by how much its instrument varies, and `min_child_share` keeps some of that in each.

Each child needs half of `min_samples_leaf` rows on either side of the mean of Z. One plane counts both: a low row adds
1 to it, and a high row `_HIGH`.
"""

import numpy as np

from quickwood.grow.rules.bound import open_by_bound
from quickwood.grow.rules.leaves import columns_of, entry_weight
from quickwood.grow.rules.rule import Rule
from quickwood.grow.rules.squares import score_squares, sum_for_squares
from quickwood.grow.search.scoring import left_of
from quickwood.grow.search.state import Node, Search, Table
from quickwood.grow.state import Sample
from quickwood.native.lanes import (
    LANES,
    Lanes,
    Reals,
    count,
    lane_numbers,
    larger,
    magnitude,
    reals,
    rounded,
    select,
    smaller,
)
from quickwood.native.memory import Span
from quickwood.native.moves import load, store
from quickwood.native.routines import kernel

ONE, Y, W, Z, YZ, WZ, N_MEANS = range(7)  # a leaf holds the mean of each, times the weight, over its rows
NO_COVARIANCE = 1e-10
_HIGH = 2.0**26
_COUNT_PLANE = 2
_LEAST_SQUARE = 1e-4  # as a share of the mean, so that no label dwarfs the others


@kernel
def _label(sample: Sample, node: Node) -> bool:
    ys, ws, zs, weights, size = node.labels, node.amounts, node.counts, node.weights, node.size
    total = sum_y = sum_w = sum_z = sum_yz = sum_wz = sum_zz = 0.0
    for at in range(size):
        row, weight = columns_of(sample, node.start + at), entry_weight(sample, node.start + at) * 1.0
        y, w, z = row[0], row[1], row[2]
        ys[at], ws[at], zs[at], weights[at] = y, w, z, weight
        total, sum_y, sum_w, sum_z = total + weight, sum_y + weight * y, sum_w + weight * w, sum_z + weight * z
        sum_yz, sum_wz, sum_zz = sum_yz + weight * z * y, sum_wz + weight * z * w, sum_zz + weight * z * z
    mean_y, mean_w, mean_z = sum_y / total, sum_w / total, sum_z / total
    covariance, variance = sum_wz / total - mean_w * mean_z, sum_zz / total - mean_z * mean_z
    if smaller(magnitude(covariance), variance) <= NO_COVARIANCE:
        return False
    effect, n_high = (sum_yz / total - mean_y * mean_z) / covariance, 0
    for at in range(0, size, LANES):
        offsets = load(zs, at) - mean_z
        squares = larger(offsets * offsets, _LEAST_SQUARE * variance)
        store(ys, at, offsets * (load(ys, at) - mean_y - effect * (load(ws, at) - mean_w)) / squares)
        store(weights, at, load(weights, at) * squares)
        store(zs, at, select(offsets >= 0.0, _HIGH, reals(1.0)))
        n_high += count((offsets >= 0.0) & (lane_numbers() < size - at))
    if smaller(n_high, size - n_high) < node.min_count or not sum_for_squares(sample, node, ys):
        return False
    node.totals[_COUNT_PLANE] = n_high * _HIGH + (size - n_high)
    return True


@kernel
def _fewest(counted: Lanes) -> Reals:
    """Of the high and the low rows."""
    n_high = rounded(counted * (1 / _HIGH) - (0.5 - 0.5 / _HIGH))
    return smaller(n_high, counted - n_high * _HIGH)


@kernel
def _score(search: Search, table: Table, at: int, missing_left: int, left_weight: Lanes) -> Reals:
    left = left_of(search, table, _COUNT_PLANE, at, missing_left)
    fewest = smaller(_fewest(left), _fewest(search.node.totals[_COUNT_PLANE] - left))
    scores = score_squares(search, table, at, missing_left, left_weight)
    return select(fewest >= 0.5 * search.node.min_count, scores, -np.inf)


@kernel
def _describe(sample: Sample, start: int, end: int, weight: float, means: Span[np.float64]) -> float:
    for at in range(N_MEANS):
        means[at] = 0.0
    for at in range(start, end):
        row, share = columns_of(sample, at), entry_weight(sample, at) / (end - start)
        y, w, z = row[0], row[1], row[2]
        means[ONE] += share
        means[Y] += share * y
        means[W] += share * w
        means[Z] += share * z
        means[YZ] += share * y * z
        means[WZ] += share * w * z
    return 0.0


EFFECT = Rule(
    "effect",
    _label,
    _describe,
    _score,
    open_by_bound,
    n_outputs=1,
    width=N_MEANS,
    reweighs=True,
    weighs_by_exposure=True,
)
