"""Grows a boosted chain: each tree is fitted to what the earlier ones have left over."""

import math
from dataclasses import dataclass

import numpy as np

from quickwood.forest import STARTS, Forest
from quickwood.forest.nodes import trees_on
from quickwood.grow.collecting import Collector
from quickwood.grow.prepared import Prepared, Variation
from quickwood.grow.state import Growth
from quickwood.grow.tree_loop import grow_trees
from quickwood.grow.workspace import new_output, new_workspace
from quickwood.native.lanes import larger, smaller
from quickwood.native.memory import Slot, Span, Struct, call, is_raised
from quickwood.native.routines import kernel, routine
from quickwood.predict.predictor import walk_of_changing_tree
from quickwood.predict.state import Walk


class _Boosting(Struct):
    work: Growth
    walk: Walk  # its sums are the latest tree's values
    grow_trees: Slot[Growth]
    walk_rows: Slot[Walk]
    n_trees: int
    rate: float
    limit: float
    has_classes: int
    truth: Span[np.float64]
    scores: Span[np.float64]  # (rows, width)


@kernel
def _set_residuals(job: _Boosting) -> None:
    """They are the grower's targets, one output after another. Two classes have one score, the second's log-odds."""
    n_rows, width, residuals = job.walk.end_row, job.walk.trees.width, job.work.sample.template.targets
    for row in range(n_rows):
        scores, truth = job.scores + row * width, job.truth[row]
        if not job.has_classes:
            residuals[row] = larger(-job.limit, smaller(truth - scores[0], job.limit))
        elif width == 1:
            residuals[row] = truth - 1 / (1 + math.exp(-scores[0]))
        else:
            top, total = scores[0], 0.0
            for at in range(width):
                top = larger(top, scores[at])
            for at in range(width):
                residuals[at * n_rows + row] = math.exp(scores[at] - top)
                total += residuals[at * n_rows + row]
            for at in range(width):
                residuals[at * n_rows + row] = (truth == at) - residuals[at * n_rows + row] / total


@routine
def _boost(job: _Boosting) -> int:
    """Return 0 if the output overflows."""
    work, walk, trees, output = job.work, job.walk, job.walk.trees, job.work.output
    for tree in range(job.n_trees):
        _set_residuals(job)
        work.end_tree = tree + 1
        trees.node_starts[0], trees.value_starts[0] = output.n_nodes, output.n_values
        trees.record_starts[0] = output.n_records
        if not call(job.grow_trees, work):
            return 0
        if is_raised(work.stop):
            break
        trees.node_starts[1], trees.value_starts[1] = output.n_nodes, output.n_values
        trees.record_starts[1] = output.n_records
        for at in range(trees.value_starts[0] * trees.width, output.n_values * trees.width):
            output.values[at] *= job.rate
        call(job.walk_rows, walk)
        walk.is_encoded = walk.block_rows >= walk.end_row
        for at in range(walk.end_row * trees.width):
            job.scores[at] += walk.sums[at]
    return 1


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some more trees for a chain. It holds all that they need beyond the ranks, so it can be grown anywhere."""

    variation: Variation  # its targets are the chain's sums so far, which the residuals replace
    seeds: np.ndarray
    rate: float  # the share of each tree's step that is taken
    limit: float  # on the size of a residual, in regression


def grow_stretch(ranked: Prepared, stretch: Stretch, stop: np.ndarray) -> tuple[Forest, np.ndarray] | None:
    """The trees, and the scores after them. None if `stop` was raised."""
    prepared, whole, seeds = ranked.varied(stretch.variation), ranked.problem, stretch.seeds
    scores, width = prepared.problem.targets, prepared.width
    work, sizes = new_workspace(prepared, stop), np.zeros((len(seeds), 3), np.int64)
    job = _Boosting(n_trees=len(seeds), rate=stretch.rate, limit=stretch.limit, has_classes=bool(whole.n_classes))
    job.fill(truth=whole.targets[:, 0].astype(np.float64), grow_trees=grow_trees.address(prepared.variant))
    n_leaves = len(seeds) * prepared.most_leaves
    records_room = 16 * n_leaves
    while True:
        output = new_output(prepared, len(seeds), n_leaves, records_room)
        work.fill(seeds=seeds, tree_sizes=sizes, output=output)
        held = {name: output.held[name] for name in ("values", "records")}
        held |= {name: np.zeros(2, np.int64) for name in STARTS}
        trees = trees_on(whole.n_levels, n_trees=1, width=width, nodes=output.held["nodes"].view(np.uint32), **held)
        walk, walk_rows = walk_of_changing_tree(trees, whole.matrix, stop)
        walk.fill(sums=np.empty(scores.shape))
        job.fill(work=work, walk=walk, walk_rows=walk_rows, scores=scores.copy())
        if _boost(job):
            break
        records_room = 2 * job.work.output.n_records * len(seeds) // job.work.end_tree
    if stop[0]:
        return None
    collector = Collector(prepared, 1)
    collector.add(0, job.work.output, output.held)
    return collector.forest(seeds, sizes, 1), job.held["scores"]
