"""Scores and fit times on data frames with categories: python benchmarks/frames.py DATA_FOLDER scores|times"""

import argparse
import warnings

import joblib
import numpy as np
import sklearn.ensemble
from sklearn.metrics import r2_score, roc_auc_score
from timing import best_time
from workloads import as_codes, read_frame, split_rows

import quickwood

SETS = ["adult", "bank_marketing", "amazon_access", "nyc_flights", "soybean", "german_credit"]
REGRESSION = {"nyc_flights", "abalone", "servo", "california_housing"}
MOST_ROWS = 50_000


def score(y, predicted):
    """R² for regression, AUC for two classes, and otherwise accuracy."""
    if predicted.ndim == 1:
        return r2_score(y, predicted)
    return roc_auc_score(y, predicted[:, 1]) if predicted.shape[1] == 2 else np.mean(predicted.argmax(axis=1) == y)


def load(folder, name):
    frame, y = read_frame(folder, name)
    kept = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
    return frame.iloc[kept], y[kept] if name in REGRESSION else np.unique(y[kept], return_inverse=True)[1]


def evaluate(library, regression, X, y, seed, **parameters):
    train, test = split_rows(len(y), seed)
    rows = getattr(X, "iloc", X)
    forest = library.RandomForestRegressor if regression else library.RandomForestClassifier
    model = forest(random_state=seed, n_jobs=-1, **parameters).fit(rows[train], y[train])
    scores = [score(y[test], (model.predict if regression else model.predict_proba)(rows[test]))]
    if model.oob_score:
        scores.append(score(y[train], model.oob_prediction_ if regression else model.oob_decision_function_))
    return scores


def print_scores(folder):
    print("| data | splits | test | out of bag | scikit-learn on codes | difference |\n|---|---|---|---|---|---|")
    for name in SETS:
        X, y = load(folder, name)
        regression, n_splits = name in REGRESSION, 3 if len(y) > 5000 else 40
        ours = np.array([evaluate(quickwood, regression, X, y, seed, oob_score=True) for seed in range(n_splits)])
        theirs = np.ravel([evaluate(sklearn.ensemble, regression, as_codes(X), y, seed) for seed in range(n_splits)])
        gains = ours[:, 0] - theirs
        difference = f"{gains.mean():+.4f} ± {gains.std(ddof=1) / np.sqrt(n_splits):.4f}"
        print(
            "| {} | {} | {:.4f} | {:.4f} | {:.4f} | {} |".format(
                name, n_splits, *ours.mean(axis=0), theirs.mean(), difference
            )
        )


def print_times(folder):
    import ydf

    ydf.verbose(0)
    print("| data | frame / codes | 10% NaN / codes | YDF / frame | YDF / 10% NaN | predict: frame / codes |")
    print("|---" * 6 + "|")
    for name in SETS:
        X, y = load(folder, name)
        regression, n_trees = name in REGRESSION, 20 if name in REGRESSION else 100
        codes = as_codes(X)
        holed = np.where(np.random.default_rng(0).random(codes.shape) < 0.1, np.nan, codes)
        model = (quickwood.RandomForestRegressor if regression else quickwood.RandomForestClassifier)(n_trees)
        clean, *ours = (best_time(model.fit(inputs, y).fit, inputs, y) for inputs in (codes, X, holed))
        learner = ydf.RandomForestLearner(
            "y",
            task=ydf.Task.REGRESSION if regression else ydf.Task.CLASSIFICATION,
            num_trees=n_trees,
            num_candidate_attributes=model[0].max_features_,
            max_depth=-1,
            min_examples=1,
            compute_oob_performances=False,
            num_threads=joblib.cpu_count(),
        )
        theirs = [best_time(learner.train, table) for table in (X.assign(y=y), {"x": holed, "y": y})]
        on_frame, on_codes = (best_time(model.fit(inputs, y).predict, inputs) for inputs in (X, codes))
        ratios = [*np.divide(ours, clean), *np.divide(theirs, ours), on_frame / on_codes]
        print(f"| {name} | " + " | ".join(f"{ratio:.2f}" for ratio in ratios) + " |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("table", choices=["scores", "times"])
    options = parser.parse_args()
    warnings.simplefilter("ignore", quickwood.UnseenLevelWarning)
    (print_scores if options.table == "scores" else print_times)(options.folder)
