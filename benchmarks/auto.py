"""The self-tuning forests against other libraries' defaults: python benchmarks/auto.py DATA_FOLDER

Each library fits on 60% of a task's rows, and at most 5,000, on one thread. Results are kept in auto.csv, and only
those that it lacks are measured, unless --again names the library.
"""

import argparse
import importlib
import resource
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1
from sklearn.metrics import roc_auc_score
from timing import best_time, geometric_mean

RESULTS = Path(__file__).with_name("auto.csv")
KEY = ["task", "split", "library"]
MOST_TRAINING_ROWS, MOST_TEST_ROWS = 5000, 20_000
LARGE_REGRESSION = ("nyc_flights", "protein_casp", "california_housing")


def tasks_in(folder, large):
    """Each task's file and kind."""
    if large:
        paths = sorted(Path(folder, "large").glob("*.parquet"), key=lambda path: path.stat().st_size)
        return {path: "regression" if path.stem in LARGE_REGRESSION else "classes" for path in paths}
    index = pd.read_csv(Path(folder, "suite", "index.csv"))
    return {Path(folder, "suite", f"{name}.parquet"): kind for name, kind in zip(index.name, index.task, strict=True)}


def read_split(path, kind, split, large=False):
    """X and y to fit on, and then to test on. Classes are numbered among the training rows'."""
    X = pd.read_parquet(path)
    y = X.pop("target")
    X = X.astype({name: float if pd.api.types.is_numeric_dtype(X[name]) else "category" for name in X})
    X.columns = [f"x{at}" for at in range(X.shape[1])]
    order, n_training = np.random.default_rng(split).permutation(len(y)), int(0.6 * len(y))
    train, test = np.split(order, [n_training if large else min(n_training, MOST_TRAINING_ROWS)])
    if kind == "regression":
        y = y.to_numpy(float)
    else:
        y = pd.Index(np.unique(y.iloc[train])).get_indexer(y)
        test = test[y[test] >= 0]
    test = test if large else test[:MOST_TEST_ROWS]
    return X.iloc[train], y[train], X.iloc[test], y[test]


def categories_of(X):
    return list(X.select_dtypes("category"))


def as_text(X):
    return X.assign(**{name: X[name].cat.codes.astype(str) for name in categories_of(X)})


def as_codes(X):
    return X.assign(**{name: X[name].cat.codes for name in categories_of(X)})


def scikit_like(module, name, convert=lambda X: X, **parameters):
    def fit(X, y, is_regression):
        kind = getattr(importlib.import_module(module), name + ("Regressor" if is_regression else "Classifier"))
        told = {"cat_features": categories_of(X)} if module == "catboost" else {}
        model, X = kind(random_state=0, **parameters, **told), convert(X)
        start = time.process_time()
        model.fit(X, y)
        seconds, predict = time.process_time() - start, model.predict if is_regression else model.predict_proba
        held = getattr(model, "oob_prediction_" if is_regression else "oob_decision_function_", None)
        return seconds, lambda X: predict(convert(X)), held

    return fit


def fit_ydf(X, y, is_regression):
    import ydf

    ydf.verbose(0)
    task, table = ydf.Task.REGRESSION if is_regression else ydf.Task.CLASSIFICATION, as_text(X).assign(y=y)
    start = time.process_time()
    model = ydf.RandomForestLearner("y", task=task, num_threads=1).train(table)

    def predict(X):
        found = model.predict(as_text(X), num_threads=1, use_slow_engine=True)
        if is_regression:
            return found
        shares = np.column_stack([1 - found, found]) if found.ndim == 1 else found
        return shares[:, np.argsort([int(label) for label in model.label_classes()])]

    return time.process_time() - start, predict, None


LIBRARIES = {
    "CatBoost": scikit_like("catboost", "CatBoost", as_text, thread_count=1, verbose=0, allow_writing_files=False),
    "LightGBM": scikit_like("lightgbm", "LGBM", n_jobs=1, verbose=-1),
    "YDF": fit_ydf,
    "scikit-learn": scikit_like("sklearn.ensemble", "RandomForest", as_codes, n_jobs=1),
    "plain": scikit_like("quickwood", "RandomForest", n_jobs=1),
    **{f"effort {at}": scikit_like("quickwood", "AutoForest", effort=at, n_jobs=1) for at in (1, 2, 3)},
}


def squared_error(y, found):
    """For classes, the Brier score. Rows with no prediction are left out."""
    errors = found - y if found.ndim == 1 else found - np.eye(found.shape[1])[y]
    return np.nanmean((errors**2).reshape(len(y), -1).sum(axis=1))


def scores(y, found):
    if found.ndim == 1:
        return {"loss": squared_error(y, found)}
    # AUC is of each class against the rest, by the classes' sizes.
    auc = np.average([roc_auc_score(y == own, found[:, own]) for own in np.unique(y)], weights=np.unique_counts(y)[1])
    log_loss = -np.log(np.maximum(found[np.arange(len(y)), y], 1e-6)).mean()
    return {"loss": squared_error(y, found), "log_loss": log_loss, "auc": auc}


def measure(library, kind, X, y, X_test, y_test):
    if library == "plain" or library.startswith("effort"):  # so that loading machine code is not timed
        rows = np.argsort(-X.isna().to_numpy().sum(axis=1), kind="stable")[:300]
        LIBRARIES[library](X.iloc[rows], y[rows], kind == "regression")
    seconds, predict, held = LIBRARIES[library](X, y, kind == "regression")
    out_of_bag = {} if held is None else {"out_of_bag": squared_error(y, held)}
    return {"seconds": seconds, **scores(y_test, predict(X_test)), **out_of_bag}


def stored():
    return pd.read_csv(RESULTS) if RESULTS.exists() else pd.DataFrame(columns=KEY)


def store(row):
    table = pd.concat([stored(), pd.DataFrame([row])]).drop_duplicates(KEY, keep="last").sort_values(KEY)
    table.to_csv(RESULTS, index=False, float_format="%.5g")


def print_tables(tasks, is_large):
    """Ratios are on the same split, as geometric means. Splits that CatBoost lacks are left out."""
    kinds = {path.stem: kind for path, kind in tasks.items()}
    table = stored()[lambda own: own.task.isin(kinds)].set_index(KEY).unstack("library")
    table = table[table["loss", "CatBoost"].notna()]
    losses, kind_of = table["loss"], table.index.get_level_values("task").map(kinds)
    ratios = {name: table[name].div(table[name, "CatBoost"], axis=0) for name in ("loss", "log_loss", "auc")}
    times = table["seconds"].div(table["seconds", "scikit-learn"], axis=0)
    columns = {"all": ratios["loss"], **{kind: ratios["loss"][kind_of == kind] for kind in sorted(set(kind_of))}}
    columns |= {"log loss": ratios["log_loss"], "AUC": ratios["auc"], "CPU time over scikit-learn's": times}
    summary = pd.DataFrame({name: np.exp(np.log(own).mean()) for name, own in columns.items()})
    print_table(summary.assign(fits=losses.count()).reindex([name for name in LIBRARIES if name in losses]))
    if is_large:
        print_table(ratios["loss"].join(table["seconds"].add_suffix(", s")).droplevel("split"))
    for name in losses.filter(like="effort"):
        by_task = (losses[name] / losses["plain"]).groupby("task").agg(geometric_mean)
        wins = (ratios["loss"][name].groupby("task").agg(geometric_mean) < 1).sum()
        honesty = geometric_mean((table["out_of_bag", name] / losses[name]).dropna())
        print(
            f"{name}: beats CatBoost on {wins} of {by_task.count()} tasks. Out-of-bag over test loss: {honesty:.3f}. "
            f"At worst, {by_task.max():.3f} of the plain forest's loss, on {by_task.idxmax()}."
        )


def print_table(table):
    print("| | " + " | ".join(table) + " |\n" + "|---" * (1 + table.shape[1]) + "|")
    for name, row in table.iterrows():
        print(f"| {name} | " + " | ".join(f"{value:.{3 * bool(value % 1)}f}" for value in row) + " |")
    print()


def print_growth():
    """The process's peak memory only rises, and so do the sizes."""
    from quickwood import AutoForestRegressor

    AutoForestRegressor().fit(*make_friedman1(1000, 10))  # so that loading machine code is not timed
    rows = {}
    for n_rows in 10_000, 100_000, 1_000_000:
        X, y = make_friedman1(n_rows, 10, noise=1, random_state=0)
        start, model = time.process_time(), AutoForestRegressor(random_state=0).fit(X, y)
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        one_row = best_time(model.predict, X[:1], most=1000) * 1e6
        rows[f"{n_rows:,} rows"] = {"CPU s": seconds, "peak GB": peak, "trees": len(model), "one row, µs": one_row}
    print_table(pd.DataFrame(rows).T)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--large", action="store_true", help="the sets in large/, with no limit on rows, and one split")
    parser.add_argument("--libraries", nargs="*", default=list(LIBRARIES), choices=LIBRARIES)
    parser.add_argument("--again", nargs="*", default=[], choices=LIBRARIES)
    parser.add_argument("--only", nargs="+", help="measure only these tasks")
    parser.add_argument("--growth", action="store_true", help="time and memory up to a million generated rows")
    options = parser.parse_args()
    if options.growth:
        return print_growth()
    tasks, known = tasks_in(options.folder, options.large), set(stored()[KEY].itertuples(index=False, name=None))
    warnings.simplefilter("ignore")
    for split in range(1 if options.large else 3):
        for path, kind in tasks.items():
            for library in options.libraries if path.stem in (options.only or [path.stem]) else ():
                if library in options.again or (path.stem, split, library) not in known:
                    found = measure(library, kind, *read_split(path, kind, split, options.large))
                    store({"task": path.stem, "split": split, "library": library, **found})
    print_tables(tasks, options.large)


if __name__ == "__main__":
    main()
