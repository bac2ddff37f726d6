"""The public calls that no other benchmark times, beside a peer: python benchmarks/interfaces.py [--only TEXT]

Each runs on a small and a large input. A call that no peer offers is compared with our own fit of the same forest.
"""

import argparse
import copy
import importlib
import pickle
import tempfile
import warnings
from pathlib import Path
from types import SimpleNamespace

import joblib
import numpy as np
import sklearn.ensemble
import sklearn.tree
import treelite
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.datasets import make_friedman1
from sklearn.pipeline import make_pipeline
from timing import best_time
from workloads import synthetic

import quickwood
from quickwood import convert, evaluation, inspection, proximity

SIZES = {"small": (400, 12, 100), "large": (40_000, 24, 20)}  # rows, features, trees
PEERS = {"scikit-learn": "sklearn.ensemble", "oneDAL": "sklearnex.ensemble"}


def fitted(module, X, y, numbers, n_trees):
    """One library's models. Ours and scikit-learn's have single trees too."""
    forests = importlib.import_module(module)
    trees = {"quickwood": quickwood, "sklearn.ensemble": sklearn.tree}.get(module)
    options = {"n_estimators": n_trees, "n_jobs": -1, "random_state": 0}
    models = SimpleNamespace(
        forest=forests.RandomForestClassifier(**options).fit(X, y),
        scored=forests.RandomForestClassifier(oob_score=True, **options).fit(X, y),
        regressor=forests.RandomForestRegressor(max_features="sqrt", oob_score=True, **options).fit(X, numbers),
    )
    if trees:
        models.tree = trees.DecisionTreeClassifier(random_state=0).fit(X, y)
        models.regression_tree = trees.DecisionTreeRegressor(random_state=0).fit(X, numbers)
    return models


def tree_arrays(model):
    return [(own.tree_.feature, own.tree_.threshold, own.tree_.value) for own in copy.deepcopy(model).estimators_]


def shared_calls(X, y, numbers, new):
    """Calls that are spelled the same in every library. True marks those that oneDAL speeds up."""
    return {
        "predict, labels": (lambda m: m.forest.predict(new), True),
        "predict_log_proba": (lambda m: m.forest.predict_log_proba(new), True),
        "score": (lambda m: m.forest.score(X, y), True),
        "fit with oob_score": (lambda m: m.scored.fit(X, y), True),
        "fit with sample_weight": (lambda m: copy.copy(m.forest).fit(X, y, np.abs(numbers)), True),
        "fit, then feature_importances_": (lambda m: m.forest.fit(X, y).feature_importances_, True),
        "feature_importances_": (lambda m: m.forest.feature_importances_, False),
        "feature_importances_, regression": (lambda m: m.regressor.feature_importances_, False),
        "apply": (lambda m: m.forest.apply(new), False),
        "decision_path": (lambda m: m.forest.decision_path(new), False),
        "estimators_samples_": (lambda m: m.forest.estimators_samples_, False),
        "copy, then every tree_": (lambda m: tree_arrays(m.forest), False),
        "pickle and unpickle": (lambda m: pickle.loads(pickle.dumps(m.forest)), False),
        "one tree: fit": (lambda m: m.tree.fit(X, y), False),
        "one tree: fit, regression": (lambda m: m.regression_tree.fit(X, numbers), False),
        "one tree: predict": (lambda m: m.tree.predict(new), False),
        "one tree: predict one row": (lambda m: m.tree.predict(new[:1]), False),
        "one tree: decision_path": (lambda m: m.tree.decision_path(new), False),
        "one tree: pruning path": (lambda m: m.tree.cost_complexity_pruning_path(X, y), False),
    }


def counterparts(ours, theirs, new, folder):
    """Our call, the name of the peer, and the peer's call for the same job."""
    imported = convert.from_sklearn(theirs.forest)
    return {
        "save": (lambda: ours.forest.save(folder / "a"), "joblib", lambda: joblib.dump(theirs.forest, folder / "b")),
        "load": (lambda: quickwood.load(folder / "a"), "joblib", lambda: joblib.load(folder / "b")),
        "to_treelite": (
            lambda: convert.to_treelite(ours.forest),
            "Treelite",
            lambda: treelite.sklearn.import_model(theirs.forest),
        ),
        "predict, from_sklearn": (lambda: imported.predict(new), "scikit-learn", lambda: theirs.forest.predict(new)),
        "RandomTreesEmbedding": (
            lambda: quickwood.RandomTreesEmbedding(len(ours.forest)).fit_transform(new),
            "scikit-learn",
            lambda: sklearn.ensemble.RandomTreesEmbedding(len(ours.forest), n_jobs=-1).fit_transform(new),
        ),
        "plot_tree, 3 levels": (
            lambda: quickwood.plot_tree(ours.tree, max_depth=3, ax=Figure().subplots()),
            "scikit-learn",
            lambda: sklearn.tree.plot_tree(theirs.tree, max_depth=3, ax=FigureCanvasAgg(Figure()).figure.subplots()),
        ),
        "export_text": (
            lambda: inspection.export_text(ours.tree),
            "scikit-learn",
            lambda: sklearn.tree.export_text(theirs.tree),
        ),
    }


def own_calls(ours, theirs, X, y, new):
    model = ours.scored
    return {
        "from_sklearn": lambda: convert.from_sklearn(theirs.forest),
        "to_sklearn": lambda: convert.to_sklearn(model),
        "to_onnx": lambda: convert.to_onnx(model),
        "to_onnx, float32 columns": lambda: convert.to_onnx(model, "float32", "columns"),
        "predict_set": lambda: model.predict_set(new),
        "predict_interval": lambda: ours.regressor.predict_interval(new),
        "unbiased_importance": lambda: inspection.unbiased_importance(model, X, y),
        "oob_curve": lambda: inspection.oob_curve(model, X, y),
        "strength_and_correlation": lambda: inspection.strength_and_correlation(model, X, y),
        "outlier_scores": lambda: proximity.outlier_scores(model, X, y),
        "outlier_scores, of new rows": lambda: proximity.outlier_scores(model, new, reference=X),
        "reasons, 400 rows": lambda: inspection.reasons(model, new[:400]),
        "assess": lambda: evaluation.assess(model, X, y).evaluation,
        "assess, through a pipeline": lambda: evaluation.assess(make_pipeline(model), X, y).evaluation,
        "fit with groups": lambda: copy.copy(model).fit(X, y, groups=np.arange(len(y)) // 4),
        "fit with time": lambda: copy.copy(model).fit(X, y, time=np.arange(len(y))),
        "fit with honest": lambda: copy.copy(model).set_params(honest=True).fit(X, y),
        "embed": lambda: proximity.embed(model, X),
        "UnsupervisedForest": lambda: proximity.UnsupervisedForest(len(model)).fit(X),
    }


def measure(size, folder, only):
    """For each call: our seconds, the peer's name and its seconds."""
    n_rows, n_features, n_trees = SIZES[size]
    both, labels = synthetic(2 * n_rows, n_features, n_classes=3)
    X, new, y = both[:n_rows], both[n_rows:], labels[:n_rows]
    numbers = make_friedman1(n_rows, noise=1, random_state=0)[1] + X[:, :4].sum(axis=1)
    ours = fitted("quickwood", X, y, numbers, n_trees)
    peers = {name: fitted(module, X, y, numbers, n_trees) for name, module in PEERS.items()}

    def seconds(call, *args):
        call(*args)
        return best_time(call, *args, budget=0.2)

    for name, (call, in_onedal) in shared_calls(X, y, numbers, new).items():
        if only in name:
            times = {peer: seconds(call, own) for peer, own in peers.items() if in_onedal or peer != "oneDAL"}
            yield name, (seconds(call, ours), *min(times.items(), key=lambda item: item[1]))
    for name, (call, peer, theirs) in counterparts(ours, peers["scikit-learn"], new, folder).items():
        if only in name:
            yield name, (seconds(call), peer, seconds(theirs))
    fit = seconds(ours.scored.fit, X, y)
    for name, call in own_calls(ours, peers["scikit-learn"], X, y, new).items():
        if only in name:
            yield name, (seconds(call), "our fit", fit)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="part of the names of the calls")
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        small, large = (dict(measure(size, Path(folder), only)) for size in SIZES)
    print("| call | small, ms | against | large, ms | against |\n|---|---|---|---|---|")
    for name in small:
        cells = (f"{own * 1000:.3g} | {theirs / own:.1f}x {peer}" for own, peer, theirs in (small[name], large[name]))
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
