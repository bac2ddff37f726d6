"""Times SHAP, permutation importance and partial dependence against the shap package and scikit-learn.

    python benchmarks/inspection.py DATA_FOLDER [--scale 10]

Peers explain the very same full-depth forest, converted with `to_sklearn`. The shap package has one thread, so
our SHAP is timed on one too. Where a peer would take long it is timed on a few rows (shap) or grid points
(scikit-learn), and its time is scaled up; explainer set-up counts once. `--scale` multiplies the trees.
"""

import argparse
import math
import time

import numpy as np
import shap
from sklearn import inspection as theirs
from timing import best_time
from workloads import WORKLOADS, load

from quickwood import RandomForestClassifier, RandomForestRegressor
from quickwood.convert import to_sklearn
from quickwood.inspection import oob_permutation_importance, partial_dependence, shap_values

TREES = {"diabetes": 500, "synthetic_100k": 20, "letters": 50, "covertype": 16, "protein": 24}
SMALL_ROWS, LARGE_ROWS, PEER_POINTS = 100, 2000, 8
PEER_VISITS = 5_000_000  # rows times nodes that the shap package gets
OUT_OF_BAG_SHARE = 0.368  # of the rows, which each of our trees walks, and so scikit-learn gets no more


def timed(function):
    start = time.perf_counter()
    return function(), time.perf_counter() - start


def shap_rows(model, peer, X):
    explainer, set_up = timed(lambda: shap.TreeExplainer(peer))
    explainer.shap_values(X[:1], check_additivity=False)  # its first call is slow, and must not be scaled up
    peer_rows = min(max(PEER_VISITS // sum(tree.tree_.node_count for tree in peer), 8), SMALL_ROWS)
    expected, seconds = timed(lambda: explainer.shap_values(X[:peer_rows], check_additivity=False))
    gap = np.abs(shap_values(model, X[:peer_rows]).values - expected).max()
    for n_rows in sorted({SMALL_ROWS, min(len(X), LARGE_ROWS)}):
        threaded = best_time(shap_values, model, X[:n_rows], budget=0.2)
        alone = best_time(shap_values, model.set_params(n_jobs=1), X[:n_rows], budget=0.2)
        model.set_params(n_jobs=None)
        scaled = set_up + seconds * n_rows / peer_rows
        note = f"{scaled / threaded:.0f}x on all our threads; largest difference {gap:.0e}"
        yield f"SHAP, {n_rows} rows, one thread", "shap", alone, scaled, note


def permutation_rows(model, peer, X, y):
    ours = best_time(oob_permutation_importance, model, X, y, budget=0.3)
    yield "permutation importance", "our fit", ours, best_time(model.fit, X, y, budget=0.3), ""

    def brute(n_jobs):
        options = {"n_repeats": 1, "max_samples": OUT_OF_BAG_SHARE, "random_state": 0}
        theirs.permutation_importance(peer.set_params(n_jobs=n_jobs), X, y, **options)

    seconds = min(best_time(brute, n_jobs, budget=0) for n_jobs in ((1, -1) if len(X) < LARGE_ROWS else (-1,)))
    yield (
        "permutation importance",
        "scikit-learn",
        ours,
        seconds,
        f"{OUT_OF_BAG_SHARE:.0%} of {len(X)} rows, one repeat",
    )


def rows_on_grid(model, peer, X, features, resolution):
    def ours():
        return partial_dependence(model, X, features, grid_resolution=resolution)

    grids = ours().grid_values
    sizes = [PEER_POINTS] if len(features) == 1 else [PEER_POINTS // 2, 2]
    few = {
        at: np.unique(grid[np.linspace(0, len(grid) - 1, size, dtype=int)])
        for at, grid, size in zip(features, grids, sizes, strict=True)
    }
    is_small = len(X) * len(model) <= 50 * SMALL_ROWS
    if is_small:  # scaling would multiply the cost of a call, so the whole grid is timed
        few = dict(zip(features, grids, strict=True))

    def brute(n_jobs):
        return theirs.partial_dependence(peer.set_params(n_jobs=n_jobs), X, features, method="brute", custom_values=few)

    # With few rows, threads cost scikit-learn more than they save. It gets the better of both.
    seconds = min(best_time(brute, n_jobs, budget=0) for n_jobs in ((1,) if is_small else (1, -1)))
    n_points = math.prod(map(len, grids))
    scaled = seconds * n_points / math.prod(map(len, few.values()))
    task = f"partial dependence, {len(features)} feature{'s' * (len(features) > 1)}, {len(X)} rows"
    own_seconds = best_time(ours, budget=0.2)
    yield task, "scikit-learn, brute", own_seconds, scaled, f"{n_points} grid points"
    if isinstance(model, RandomForestRegressor):
        options = {"method": "recursion", "custom_values": dict(zip(features, grids, strict=True))}
        seconds = best_time(lambda: theirs.partial_dependence(peer, X, features, **options), budget=0.2)
        yield task, "scikit-learn, recursion", own_seconds, seconds, "its default, which weighs branches and not rows"


def dependence_rows(model, peer, X):
    """On the most important features, where grid points share the least work."""
    top = np.argsort(-model.feature_importances_)[:2].tolist()
    for features, resolution, n_rows in ((top[:1], 100, SMALL_ROWS), (top[:1], 100, 10_000), (top, 20, LARGE_ROWS)):
        yield from rows_on_grid(model, peer, X[:n_rows], features, resolution)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_folder")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of trees")
    parser.add_argument("--only", nargs="+", choices=TREES, default=TREES)
    options = parser.parse_args()
    print("| data | trees | task | against | ours (s) | theirs (s) | ratio | note |\n" + "|---" * 8 + "|")
    for name in options.only:
        workload, n_trees = WORKLOADS[name], max(2, round(TREES[name] * options.scale))
        X, y, X_test, _ = load(workload, options.data_folder)
        forest = RandomForestRegressor if workload.regression else RandomForestClassifier
        model = forest(n_trees, max_features=workload.max_features(X.shape[1]), random_state=0).fit(X, y)
        peer = to_sklearn(model).set_params(n_jobs=-1)
        oob_permutation_importance(model, X, y)  # compiles
        parts = (
            shap_rows(model, peer, X_test),
            permutation_rows(model, peer, X, y),
            dependence_rows(model, peer, X_test),
        )
        for task, against, ours, seconds, note in (row for part in parts for row in part):
            cells = (name, n_trees, task, against, f"{ours:.3g}", f"{seconds:.3g}", f"{seconds / ours:.1f}x", note)
            print("| " + " | ".join(map(str, cells)) + " |", flush=True)


if __name__ == "__main__":
    main()
