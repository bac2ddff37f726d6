"""The data sets that the benchmarks share."""

import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")  # Debian's package dataset-fashion-mnist


@dataclass(frozen=True)
class Workload:
    source: object  # the name of a data set, or a function that makes X and y
    n_trees: int
    regression: bool = False
    all_features: bool = False
    a_third: bool = False  # of the features, as regression has by default
    extra_trees: bool = False
    max_depth: int | None = None
    leaf_size: int = 1
    layout: object = np.ascontiguousarray

    def max_features(self, n_features):
        if self.all_features:
            return n_features
        return max(1, n_features // 3 if self.regression or self.a_third else int(np.sqrt(n_features)))

    @property
    def needs_files(self):
        return isinstance(self.source, str)


WORKLOADS = {
    "synthetic_100k": Workload(lambda: synthetic(100_000), 20),
    "synthetic_1m": Workload(lambda: synthetic(1_000_000), 4),
    "covertype": Workload("covertype_100k", 40),
    "fashion_mnist": Workload("fashion_mnist", 10),
    "letters": Workload("letters", 100),
    "adult": Workload("adult", 100),
    "protein": Workload("protein_casp", 40, regression=True),
    "flights": Workload("nyc_flights", 10, regression=True),
    "leukemia": Workload("leukemia_all", 500),
    "diabetes": Workload("diabetes", 500),
}
SMALL_WORKLOADS = ("leukemia", "diabetes")
# The sets in suite/ on which the grower's shortcuts were tuned.
TUNED = ("pol", "irish_wind", "diamonds", "movie_ratings", "concrete")
TUNED += ("spambase", "credit_default", "pendigits", "crash_deaths", "cells")


def untuned(folder):
    """The other sets in the folder's suite/. A target of over 10 different numbers is for regression."""
    targets = {
        path.stem: pd.read_parquet(path, columns=["target"])["target"] for path in Path(folder).glob("suite/*.parquet")
    }
    return {
        name: Workload(name, 100, regression=pd.api.types.is_numeric_dtype(y) and y.nunique() > 10)
        for name, y in sorted(targets.items())
        if name not in TUNED
    }


def read_frame(folder, name):
    """The inputs and the target of a set in the data folder."""
    parquet = [path for part in ("large", "suite") if (path := Path(folder, part, f"{name}.parquet")).exists()]
    frame = pd.read_parquet(parquet[0]) if parquet else pd.read_csv(Path(folder, "breiman", f"{name}.csv.gz"))
    return frame.drop(columns="target"), frame["target"].to_numpy()


def as_codes(frame, dtype=np.float32):
    """Text becomes ordinal codes, with -1 for missing text. Missing numbers stay NaN."""
    text = frame.select_dtypes(exclude="number")
    coded = frame.assign(**{name: pd.factorize(text[name], sort=True)[0] for name in text})
    return np.ascontiguousarray(coded.to_numpy(dtype))


def synthetic(n_rows, n_features=28, **options):
    options = {"n_informative": n_features // 2, "n_redundant": n_features // 7, "flip_y": 0.1} | options
    X, y = make_classification(n_rows, n_features, random_state=0, **options)
    return X.astype(np.float32), y


def _fashion_mnist():
    def read(kind, header):
        files = (FASHION_MNIST / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k"))
        return np.concatenate([np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files])

    return read("images-idx3", 16).reshape(-1, 784).astype(np.float32), read("labels-idx1", 8)


def split_rows(n_rows, seed=0, test_share=0.2):
    """Training and test row numbers."""
    order, n_test = np.random.default_rng(seed).permutation(n_rows), round(n_rows * test_share)
    return order[n_test:], order[:n_test]


def load(workload, folder):
    """X_train, y_train, X_test, y_test, by default as C-ordered float32, with whole-number classes.

    Missing numbers become the median, because oneDAL takes none.
    """
    if not workload.needs_files:
        X, y = workload.source()
    elif workload.source == "fashion_mnist":
        X, y = _fashion_mnist()
    else:
        frame, y = read_frame(folder, workload.source)
        X = as_codes(frame.fillna(frame.median(numeric_only=True)) if frame.isna().any(axis=None) else frame)
    y = y.astype(float) if workload.regression else np.unique(y, return_inverse=True)[1]
    train, test = split_rows(len(X))
    return workload.layout(X[train]), y[train], workload.layout(X[test]), y[test]
