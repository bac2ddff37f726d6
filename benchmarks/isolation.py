"""Isolation forests beside scikit-learn's and coniferest's: python benchmarks/isolation.py DATA_FOLDER

100 trees of 256 rows, on one thread. Times are CPU time, and the libraries take turns. It needs coniferest.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from coniferest.isoforest import IsolationForest as Coniferest
from sklearn import ensemble
from sklearn.metrics import roc_auc_score
from timing import geometric_mean

import quickwood

LIBRARIES = {
    "ours": lambda seed: quickwood.IsolationForest(random_state=seed, n_jobs=1),
    "scikit-learn": lambda seed: ensemble.IsolationForest(random_state=seed),
    "coniferest": lambda seed: Coniferest(random_seed=seed, n_jobs=1),
}


def run(library, seed, X, y):
    model, start = LIBRARIES[library](seed), time.process_time()
    model.fit(X)
    fitted, scores = time.process_time(), model.score_samples(X)
    return fitted - start, time.process_time() - fitted, roc_auc_score(y, -scores)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--peers", nargs="+", default=list(LIBRARIES)[1:], choices=list(LIBRARIES)[1:])
    options = parser.parse_args()
    libraries, ratios, aucs = ["ours", *options.peers], [], []
    titles = ["set", "shape", *(f"{task}: {own}" for task in ("fit, ms", "score, ms", "AUC") for own in libraries)]
    print("| " + " | ".join(titles) + " |\n" + "|---" * len(titles) + "|")
    for path in sorted((options.folder / "anomaly").glob("*.parquet")):
        rows = pd.read_parquet(path)
        X, y = np.ascontiguousarray(rows.drop(columns="target"), np.float64), rows.target
        runs = np.array([[run(own, seed, X, y) for own in libraries] for seed in range(options.seeds)])
        times = runs[..., :2].min(axis=0).T * 1000
        ratios.append(times[:, 1:] / times[:, :1])
        aucs.append(runs[..., 2])
        cells = [*(f"{own:.3g}" for own in times.ravel()), *(f"{own:.3f}" for own in aucs[-1].mean(axis=0))]
        print(f"| {path.stem} | {len(X):,} x {X.shape[1]:,} | " + " | ".join(cells) + " |", flush=True)
    print()
    for task, each in zip(("Fit", "Scoring"), np.transpose(ratios, (1, 2, 0)), strict=True):
        for peer, own in zip(options.peers, each, strict=True):
            print(f"- {task}: {geometric_mean(own):.1f}x {peer}, and at least {own.min():.1f}x.")
    for library, own in zip(libraries, np.mean(aucs, axis=0).T, strict=True):
        print(f"- Mean AUC of {library}: {own.mean():.4f} ± {own.std() / np.sqrt(len(own)):.4f}.")


if __name__ == "__main__":
    main()
