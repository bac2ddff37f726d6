"""Writes the model files that every later release must read: python tests/models/write.py

Files that exist are never written again. A new kind of model gets a new entry, and a new format a new folder.
The data are random numbers. `inputs.npz` holds the rows to predict, and `NAME.npz` what `NAME.qw` answered.
"""

import dataclasses
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble

import quickwood
from quickwood.causal import CausalForest
from quickwood.convert import from_sklearn
from quickwood.forest import nodes
from quickwood.proximity import ForestImputer, UnsupervisedForest, proximity
from quickwood.store.container import FORMAT
from quickwood.structure import Structure
from quickwood.survival import RandomSurvivalForest

HERE = Path(__file__).parent
IMPUTED = ["single", "few"]


def random_columns(n_rows, seed):
    """Text is missing where it is empty."""
    random = np.random.default_rng(seed)
    columns = {
        "single": random.normal(size=n_rows).astype(np.float32),
        "double": 1 + random.normal(size=n_rows) * 1e-12,
        "big": 2**60 + random.integers(0, 40, n_rows),
        "when": np.datetime64("2020-01-01", "ns") + random.integers(0, 10**15, n_rows),
        "few": random.choice(["ash", "elm", "oak", "yew", "épicéa", ""], n_rows),
        "many": np.char.add("n", random.integers(0, 45, n_rows).astype("U2")),
        "noise": np.char.add("id", random.integers(0, 70, n_rows).astype("U2")),
    }
    columns["single"][random.random(n_rows) < 0.1] = np.nan
    return columns


def frame_of(columns):
    return pd.DataFrame(dict(columns)).replace({"few": {"": None}})


def inputs_for(model, frame):
    """A model that was fitted without names takes the first two columns as an array."""
    return frame if hasattr(model, "feature_names_in_") else frame.iloc[:, :2].to_numpy()


def answers(model, frame):
    """All that the file must go on giving, by name."""
    X, found = inputs_for(model, frame), {"importances": model.feature_importances_}
    if isinstance(model, CausalForest):
        found |= {"predict": model.predict(X), "intervals": model.predict_interval(X), "oob": model.oob_prediction_}
        return found | {"average": np.array(model.average_effect("overlap").interval())}
    found["apply"] = model.apply(X)
    if getattr(model, "honest", False):
        found["errors"] = model.predict(X, return_std=True)[1]
    if isinstance(model, UnsupervisedForest):  # it was fitted on these very rows
        found["proximity"] = proximity(model, X, oob=True).toarray()
    elif hasattr(model, "transform"):
        found["transform"] = model.transform(X).indices
    else:
        found["predict"] = model.predict(X)
    if hasattr(model, "predict_proba"):
        shares = model.predict_proba(X)
        found["predict_proba"] = np.hstack(shares) if isinstance(shares, list) else shares
    if hasattr(model, "estimators_samples_"):  # not known for a forest that came from scikit-learn
        found["samples"] = np.concatenate(model.estimators_samples_).astype(np.int16)
    if isinstance(model, RandomSurvivalForest):
        found["incidence"] = model.predict_cumulative_incidence(X, times=[1, 3, 9])
        found |= {"median": model.predict_median_time(X), "oob": model.oob_prediction_}
    elif hasattr(model, "oob_prediction_"):
        found |= {"oob": model.oob_prediction_, "intervals": model.predict_interval(X, coverage=0.8)}
    if hasattr(model, "oob_decision_function_"):
        found |= {"oob": model.oob_decision_function_, "sets": model.predict_set(X, coverage=0.8)}
        found["sets_by_class"] = model.predict_set(X, coverage=0.8, per_class=True)
    if hasattr(model, "oob_quantiles"):
        found |= {"quantiles": model.predict(X, quantiles=[0.1, 0.5, 0.9]), "oob_quantiles": model.oob_quantiles(0.5)}
    return {name: np.array(value, str) if np.asarray(value).dtype == object else value for name, value in found.items()}


def with_masks_in_records(tree):
    """The same tree as the packer would write it if it had so many columns that a link could not hold the offsets."""
    forest, structure = tree._current().forest, Structure(tree._current().forest)
    words, records = forest.nodes.copy(), forest.records.tolist()
    for node in np.flatnonzero(np.isnan(structure.thresholds) & (structure.records < 0)):
        head = [nodes.MASKED, structure.features[node], structure.left[node] - node, structure.missing_left[node]]
        records += [*head, words[node, 1]]
        words[node] = 0, nodes.RECORD + len(records) - nodes.MASKED_WORDS
    changes = {"nodes": words, "records": np.array(records, np.int32), "record_starts": np.array([0, len(records)])}
    tree._become(dataclasses.replace(tree._fitted, forest=dataclasses.replace(forest, **changes)))
    return tree


def recipes(inputs):
    """For each name, a function that fits the model."""
    X, random = frame_of(random_columns(160, seed=0)), np.random.default_rng(1)
    y = X.single.fillna(1) + (X.double - 1) * 1e12 + (X.big - 2**60) / 20 + X.few.isin(["ash", "oak"])
    y = (y + X.many.str[1:].astype(int) % 3 + random.normal(size=len(X)) / 3).to_numpy()
    labels = np.array(["low", "middle", "high"], object)[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    numbers, weights = X.iloc[:, :2].to_numpy(), random.random(len(X)) * (random.random(len(X)) < 0.9)
    small = {"random_state": 0, "max_depth": 5}

    def warm():
        model = quickwood.RandomForestRegressor(2, warm_start=True, **small).fit(X, y, weights)
        model.set_params(n_estimators=4, replace=False).fit(X, y, weights)
        return model.set_params(n_estimators=6).fit(X, y)

    return {
        "forest_classifier": lambda: quickwood.RandomForestClassifier(16, oob_score=True, **small).fit(X, labels),
        "forest_regressor": lambda: quickwood.RandomForestRegressor(12, oob_score=True, **small).fit(X, y),
        "quantile_forest": lambda: quickwood.QuantileForestRegressor(12, oob_score=True, **small).fit(X, y, weights),
        "combinations": lambda: quickwood.RandomForestClassifier(3, n_combined_features=2, voting="hard", **small).fit(
            X, y > 3
        ),
        "warm_weighted": warm,
        "extra_classifier": lambda: quickwood.ExtraTreesClassifier(3, criterion="entropy", **small).fit(
            numbers, np.column_stack([y > 2, np.digitize(y, [1, 4])])
        ),
        "extra_regressor": lambda: quickwood.ExtraTreesRegressor(3, criterion="poisson", **small).fit(
            numbers, np.column_stack([np.abs(y), y**2])
        ),
        "tree_classifier": lambda: with_masks_in_records(
            quickwood.DecisionTreeClassifier(class_weight={"low": 2.5}, random_state=0).fit(X[["few", "big"]], labels)
        ),
        "tree_regressor": lambda: quickwood.DecisionTreeRegressor(criterion="absolute_error", **small).fit(X, y),
        "unsupervised": lambda: UnsupervisedForest(8, **small).fit(inputs),
        "heavy_rows": lambda: quickwood.RandomForestClassifier(24, oob_score="accuracy", **small).fit(
            X, labels, weights * np.where(labels == "low", 9, 1)
        ),
        "ordered_and_ids": lambda: quickwood.RandomForestRegressor(24, oob_score=True, max_features=1, **small).fit(
            X.assign(
                few=pd.Categorical(X.few, ["yew", "oak", "fir", "elm", "ash", "épicéa"], ordered=True),
                many=X.many.where(X.index < 30, "n" + X.index.astype(str)),
                noise=("id" + X.index.astype(str)).where(X.index % 2 == 0),
            ),
            np.where(y > 4, y, 0),
        ),
        "groups_and_time": lambda: quickwood.QuantileForestRegressor(24, oob_score=True, **small).fit(
            X, y, weights, groups=np.arange(len(X)) // 4, time="when"
        ),
        "strata": lambda: quickwood.RandomForestClassifier(
            24, max_samples={"low": 90, "high": 0.5}, feature_weights={"big": 3}, oob_score=True, **small
        ).fit(X, labels),
        "honest": lambda: quickwood.RandomForestRegressor(8, honest=True, **small).fit(X, y, weights),
        "causal": lambda: CausalForest(16, min_samples_leaf=2, **small).fit(
            X, y * (X.index % 2), weights, treatment=X.index % 2, groups=np.arange(len(X)) // 4
        ),
        "auto_classifier": lambda: quickwood.AutoForestClassifier(effort=1, n_estimators=12, **small).fit(X, labels),
        "auto_regressor": lambda: quickwood.AutoForestRegressor(effort=1, n_estimators=12, **small).fit(X, y, weights),
        "survival": lambda: RandomSurvivalForest(24, oob_score=True, **small).fit(
            X, {"event": weights > 0.3, "time": abs(y)}
        ),
        "competing_risks": lambda: RandomSurvivalForest(24, oob_score=True, **small).fit(
            X,
            {"event": np.where(weights < 0.2, "censored", labels), "time": abs(y), "entry": abs(y) * weights / 2},
            weights,
        ),
        "embedding": lambda: quickwood.RandomTreesEmbedding(3, **small).fit(X),
        "from_sklearn": lambda: from_sklearn(ensemble.RandomForestClassifier(3, **small).fit(numbers, labels)),
    }


def main():
    folder = HERE / f"format-{FORMAT}"
    folder.mkdir(exist_ok=True)
    if not (folder / "inputs.npz").exists():
        columns = random_columns(60, seed=2)
        columns["few"][0], columns["many"][1], columns["noise"][2] = "fir", "new", "new"
        np.savez_compressed(folder / "inputs.npz", **columns)
    frame = frame_of(np.load(folder / "inputs.npz"))
    for name, fit in recipes(frame).items():
        if not (folder / f"{name}.qw").exists():
            model = fit()
            np.savez_compressed(folder / f"{name}.npz", **answers(model, frame))
            model.save(folder / f"{name}.qw")
            if name == "warm_weighted":
                (folder / f"{name}.pickle").write_bytes(pickle.dumps(model, protocol=4))
    if not (folder / "imputer.pkl").exists():
        imputer = ForestImputer(2, max_iter=1, min_samples_leaf=9, random_state=0).fit(frame[IMPUTED])
        (folder / "imputer.pkl").write_bytes(pickle.dumps(imputer, protocol=4))
        imputer.transform(frame[IMPUTED]).to_csv(folder / "imputer.csv", index=False)


if __name__ == "__main__":
    main()
