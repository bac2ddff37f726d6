"""Groups, time and balanced draws: python benchmarks/dependence.py DATA_FOLDER"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.ensemble import BalancedRandomForestClassifier
from sklearn.metrics import average_precision_score, balanced_accuracy_score, roc_auc_score
from sklearn.model_selection import StratifiedShuffleSplit
from timing import best_time
from workloads import read_frame

from quickwood import RandomForestClassifier, RandomForestRegressor


def subjects(n_subjects, seed):
    random = np.random.default_rng(seed)
    groups = np.arange(n_subjects).repeat(random.integers(1, 10, n_subjects))
    X = random.normal(size=(n_subjects, 5))[groups] + random.normal(size=(len(groups), 5)) / 20
    return X, X[:, 0] + random.normal(size=n_subjects)[groups] + random.normal(size=len(groups)) / 5, groups


def results(model, X, y):
    low, high = model.predict_interval(X).T
    return model.oob_score_, model.score(X, y), ((low <= y) & (y <= high)).mean()


def print_rows(title, fit, X, y, **told):
    for label, arguments in (("not told", {}), ("told", told)):
        score, new, coverage = np.mean([results(fit(seed, **arguments), X, y) for seed in range(10)], axis=0)
        print(f"| {title}, {label} | {score:.2f} | {new:.2f} | {coverage:.0%} |")


def honesty(folder):
    def on_subjects(seed, grouped=False):
        X, y, groups = subjects(600, seed)
        return RandomForestRegressor(oob_score=True, random_state=seed).fit(X, y, groups=groups if grouped else None)

    air = pd.read_csv(folder / "raw/AirQualityUCI.csv", sep=";", decimal=",", na_values=-200).dropna(subset="CO(GT)")
    air["when"] = pd.to_datetime(air["Date"] + air["Time"], format="%d/%m/%Y%H.%M.%S")
    X, y, cut = air[["when", "T", "RH", "AH"]], air["CO(GT)"], len(air) * 3 // 4

    def on_air(seed, **time):
        return RandomForestRegressor(oob_score=True, random_state=seed).fit(X[:cut], y[:cut], **time)

    print("| data | `oob_score_` | R² of new rows | 90% intervals cover |\n|---|---|---|---|")
    print_rows("600 subjects", on_subjects, *subjects(3000, 99)[:2], grouped=True)
    print_rows("air quality", on_air, X[cut:], y[cut:], time="when")


def costs():
    for n_subjects, n_trees in ((200, 100), (40_000, 10)):
        (X, y, groups), model = subjects(n_subjects, 0), RandomForestRegressor(n_trees, oob_score=n_trees > 10)
        fits = (partial(model.fit, X, y, groups=own) for own in (None, None, groups, groups.astype(str)))
        _, plain, numbers, text = (best_time(fit, budget=3) for fit in fits)
        print(f"{len(y):,} rows: groups take {numbers / plain:.2f} of the time, or {text / plain:.2f} as text")


def balanced(folder):
    X, y = read_frame(folder, "mammography")
    X, y = X.to_numpy(), np.unique(y, return_inverse=True)[1]
    print("| forest | balanced accuracy | AUC | average precision | fit, ms |\n|---|---|---|---|---|")
    for kind in (partial(RandomForestClassifier, max_samples="balanced"), BalancedRandomForestClassifier):
        found = []
        for seed, (train, test) in enumerate(StratifiedShuffleSplit(10, test_size=0.3, random_state=0).split(X, y)):
            model = kind(n_jobs=1, random_state=seed)
            seconds, shares = best_time(model.fit, X[train], y[train]), model.predict_proba(X[test])[:, 1]
            ranking = (metric(y[test], shares) for metric in (roc_auc_score, average_precision_score))
            found.append((balanced_accuracy_score(y[test], shares > 0.5), *ranking, seconds * 1000))
        print("| {} | {:.3f} | {:.3f} | {:.3f} | {:.1f} |".format(type(model).__name__, *np.mean(found, axis=0)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    honesty(folder)
    costs()
    balanced(folder)
