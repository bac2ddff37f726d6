"""Scores and fit times on data frames with categories: python benchmarks/frames.py DATA_FOLDER"""

import numpy as np
from sklearn.metrics import r2_score, roc_auc_score
from workloads import read_frame, split_rows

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
