"""Data and queries for the tests of `quickwood.convert`."""

import numpy as np
import pandas as pd

from quickwood.structure import THRESHOLD, Structure


def numbers(n_rows=300, seed=0, missing=0.1):
    """Columns of several scales, one of them with many ties, and a noisy target."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 4)) * [1, 1e-3, 1e6, 3]
    X[:, 3] = X[:, 3].round()
    y = X[:, 0] + X[:, 3] / 3 + random.normal(size=n_rows)
    X[:, :2][random.random((n_rows, 2)) < missing] = np.nan
    return X, y


def target(kind, y):
    classes = np.digitize(y, [-1, 0, 1])
    return {
        "number": y,
        "numbers": np.column_stack([y, y**2, np.maximum(y, 0)]),
        "count": np.exp(y / 2).round(),
        "binary": y > 0,
        "classes": np.array(["d", "a", "c", "b"])[classes],
        "outputs": np.column_stack([classes * 10, y > 0.5]),
        "one class": np.full(len(y), 7),
        "zero": np.zeros(len(y)),
    }[kind]


def mixed_frame(n_rows, seed, n_new=0):
    """Few, many and noisy levels, which give every kind of split on levels, and times. `n_new` levels are unseen."""
    random = np.random.default_rng(seed)
    few, many, noise = (random.integers(0, size + n_new, n_rows) for size in (6, 60, 300))
    frame = pd.DataFrame(
        {
            "number": random.normal(size=n_rows),
            "few": few.astype(str),
            "many": many.astype(str),
            "noise": pd.Categorical(noise),
            "when": pd.to_datetime(random.integers(10**9, 2 * 10**9, n_rows), unit="s", utc=True),
            "wait": pd.to_timedelta(random.integers(0, 10**6, n_rows), unit="ms"),
        }
    )
    y = np.sin(few) + np.cos(many) + random.normal(size=n_rows) / 2
    return frame.mask(random.random(frame.shape) < 0.08), y


def beside(values, dtype):
    """The values in this dtype, and one step to either side."""
    values = values.astype(dtype)
    if values.dtype.kind == "f":
        return np.nextafter(values, -np.inf), values, np.nextafter(values, np.inf)
    return values - 1, values, values + 1


def rows_at_thresholds(model, X, dtype):
    """For each numeric split, a row of X that reaches it, moved onto the threshold and to either side."""
    structure, paths = (
        Structure(model._current().forest),
        Structure(model._current().forest).paths(model._current().leaves(X)).tocsc(),
    )
    splits = np.flatnonzero((structure.kinds == THRESHOLD) & np.isfinite(structure.thresholds))
    rows = X[paths.indices[paths.indptr[splits]]].astype(dtype)
    moved = np.stack([rows] * 3)
    moved[:, np.arange(len(splits)), structure.features[splits]] = beside(structure.thresholds[splits], dtype)
    return np.concatenate(moved)


def ladder(n_rows=3000):
    """Alternating labels on sorted values, whose tree is as deep as they are many."""
    return np.arange(n_rows, dtype=np.float32)[:, None], np.arange(n_rows) % 2


def answers(model, X):
    """All the numbers that a model of either library predicts, as (rows, width)."""
    found = getattr(model, "predict_proba", model.predict)(X)
    return np.column_stack(found if isinstance(found, list) else [found])
