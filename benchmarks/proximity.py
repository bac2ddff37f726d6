"""Proximities, imputation and a comparison with R: python benchmarks/proximity.py DATA_FOLDER [--long]"""

import argparse
import multiprocessing
import resource
import shutil
import subprocess
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr
from sklearn.ensemble import RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import IterativeImputer
from timing import best_time, geometric_mean
from workloads import as_codes, read_frame, synthetic

from quickwood import RandomForestClassifier
from quickwood.proximity import ForestImputer, embed, outlier_scores, proximity

SCALE_CASES = {"synthetic": {}, "covertype_100k": {}, "synthetic, max_depth=6": {"max_depth": 6}}
IMPUTED_SETS = ["diabetes", "glass", "boston_housing", "abalone"]
MORE_IMPUTED_SETS = ["liver", "ecoli", "vehicle", "vowel", "german_credit", "california_housing"]
R_SCRIPT = """
suppressMessages(library(randomForest))
rows <- read.csv("rows.csv"); y <- factor(rows$y); X <- rows[names(rows) != "y"]
save <- function(x, name) writeBin(as.double(x), name)
for (seed in 1:2) {
  set.seed(seed)
  forest <- randomForest(X, y, ntree = 1000, proximity = TRUE, oob.prox = TRUE)
  whole <- predict(forest, X, proximity = TRUE)$proximity
  save(whole, paste0("whole", seed)); save(forest$proximity, paste0("oob", seed))
  save(outlier(whole, y), paste0("outliers", seed)); save(dist(cmdscale(sqrt(1 - whole))), paste0("map", seed))
}
ours <- matrix(readBin("ours", "double", nrow(X)^2), nrow(X))
save(outlier(ours, y), "outliers_of_ours"); save(dist(cmdscale(sqrt(1 - ours))), "map_of_ours")
"""


def timed(function, *args, **options):
    start = time.perf_counter()
    return function(*args, **options), time.perf_counter() - start


def measure_scale(folder, name):
    """Runs in a process of its own, so that the peak memory is this case's."""
    if name.startswith("synthetic"):
        X, y = synthetic(100_000)
    else:
        frame, y = read_frame(folder, name)
        X = as_codes(frame)
    model = RandomForestClassifier(100, random_state=0, **SCALE_CASES[name])
    proximity(model.fit(X[:2000], y[:2000]), X[:2000], top_k=10)  # compiles
    fit, nearest = best_time(model.fit, X, y, budget=1.5), best_time(proximity, model, X, None, 10, budget=1.5)
    return fit, nearest, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9  # Linux counts KiB


def report_scale(folder):
    print("| 100,000 rows, 100 trees | fit (s) | top_k=10 (s) | in fits | process peak (GB) |")
    print("|---|---|---|---|---|")
    for name in SCALE_CASES:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            fit, nearest, peak = pool.submit(measure_scale, folder, name).result()
        print(f"| {name} | {fit:.2f} | {nearest:.2f} | {nearest / fit:.2f} | {peak:.2f} |", flush=True)


def imputation_error(filled, truth, blanked):
    """The root mean square over blanked cells, in standard deviations. A wrong level counts 1 / Gini impurity."""
    errors = []
    for name, gaps in zip(truth, blanked.T, strict=True):
        if pd.api.types.is_numeric_dtype(truth[name]):
            errors.append((filled[name] - truth[name])[gaps] ** 2 / truth[name].var())
        else:
            errors.append((filled[name] != truth[name])[gaps] / (1 - (truth[name].value_counts(True) ** 2).sum()))
    return float(np.sqrt(np.concatenate(errors).mean()))


def impute_with_scikit_learn(frame, n_rounds):
    """Text is imputed as 0/1 columns, of which the largest wins."""
    text = frame.select_dtypes(exclude="number")
    parts = {name: pd.get_dummies(text[name], dtype=float).mask(text[name].isna()) for name in text}
    wide = pd.concat({name: parts.get(name, frame[[name]]) for name in frame}, axis=1)
    # One thread is its quicker setting on so few rows.
    peer = IterativeImputer(RandomForestRegressor(random_state=0), max_iter=n_rounds, random_state=0)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        wide = pd.DataFrame(peer.fit_transform(wide.to_numpy(float)), wide.index, wide.columns)
    return pd.DataFrame({name: wide[name].idxmax(axis=1) if name in parts else wide[name][name] for name in frame})


def report_imputation(folder, names, n_rows, n_rounds):
    print(f"\n20% of cells blanked. IterativeImputer has 100 trees and {n_rounds} rounds (its default is 10).\n")
    print("| set | error | IterativeImputer's | ratio | time (s) | IterativeImputer's | speed-up |")
    print("|---|---|---|---|---|---|---|")
    ratios, speedups = [], []
    for name in names:
        truth = read_frame(folder, name)[0].dropna().sample(frac=1, random_state=0)[:n_rows]
        truth = truth.loc[:, truth.nunique() > 1]
        blanked = np.random.default_rng(0).random(truth.shape) < 0.2
        frame, imputer = truth.mask(blanked), ForestImputer(random_state=0)
        error = imputation_error(imputer.fit_transform(frame), truth, blanked)
        seconds = best_time(imputer.fit_transform, frame)
        theirs, their_seconds = timed(impute_with_scikit_learn, frame, n_rounds)
        their_error = imputation_error(theirs, truth, blanked)
        ratios.append(error / their_error)
        speedups.append(their_seconds / seconds)
        errors = f"{error:.3f} | {their_error:.3f} | {ratios[-1]:.3f}"
        print(f"| {name} | {errors} | {seconds:.2f} | {their_seconds:.1f} | {speedups[-1]:.0f}x |", flush=True)
    ratio, speedup = geometric_mean(ratios), geometric_mean(speedups)
    print(f"| geometric mean | | | {ratio:.3f} | | | {speedup:.0f}x |")


def report_r(folder):
    if not shutil.which("Rscript"):
        print("\nRscript is absent, so the comparison with R (Debian's r-cran-randomforest) is skipped.")
        return
    X, y = read_frame(folder, "glass")
    model = RandomForestClassifier(1000, random_state=0).fit(X, y)
    whole, oob = (proximity(model, X, oob=oob).toarray() for oob in (False, True))
    ours = {
        "whole": whole,
        "oob": oob,
        "outliers": outlier_scores(model, X, y),
        "map": pdist(embed(model, X).coordinates),
    }
    with tempfile.TemporaryDirectory() as place:
        X.assign(y=y).to_csv(Path(place, "rows.csv"), index=False)
        whole.tofile(Path(place, "ours"))
        subprocess.run(["Rscript", "-"], input=R_SCRIPT, text=True, cwd=place, check=True)
        theirs = {path.name: np.fromfile(path) for path in Path(place).iterdir() if path.suffix != ".csv"}
    print("\nglass, 1000 trees. Forests differ by chance, so R is also compared with another seed of itself.\n")
    print("| result | correlation with R | R with itself | largest difference, from the same proximities |")
    print("|---|---|---|---|")
    pairs = ~np.eye(len(X), dtype=bool).ravel()
    titles = {"whole": "proximity", "oob": "out-of-bag proximity", "outliers": "outlier ranks", "map": "map distances"}
    for name, title in titles.items():
        results = np.stack([ours[name].ravel(), theirs[f"{name}1"], theirs[f"{name}2"]])
        results = results[:, pairs] if name in ("whole", "oob") else results
        agreement = spearmanr(results, axis=1).statistic if name == "outliers" else np.corrcoef(results)
        same = theirs.get(f"{name}_of_ours")
        difference = "" if same is None else f"{np.abs(same - ours[name]).max():.0e}"
        print(f"| {title} | {agreement[0, 1]:.3f} | {agreement[1, 2]:.3f} | {difference} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--long", action="store_true", help="impute more sets and rows, against all ten rounds")
    arguments = parser.parse_args()
    report_scale(arguments.folder)
    if arguments.long:
        report_imputation(arguments.folder, IMPUTED_SETS + MORE_IMPUTED_SETS, 2000, 10)
    else:
        report_imputation(arguments.folder, IMPUTED_SETS, 500, 4)
    report_r(arguments.folder)


if __name__ == "__main__":
    main()
