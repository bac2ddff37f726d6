"""Survival forests beside their peers: python benchmarks/survival.py DATA_FOLDER [--again] [--million]

Times are CPU seconds on one thread. The peers take a quarter of an hour, so their results are kept in
survival_peers.csv, and `--again` measures them anew. RSCRIPT names an Rscript that has ranger, grf and
randomForestSRC, and PEER_PYTHON a Python that has scikit-survival and comprisk.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from quickwood import RandomForestRegressor
from quickwood.survival import RandomSurvivalForest, brier_scores, concordance_index

HERE = Path(__file__).parent
STORED = HERE / "survival_peers.csv"
R = [os.environ.get("RSCRIPT", "Rscript"), HERE / "survival.R"]
PYTHON = [os.environ.get("PEER_PYTHON", sys.executable), HERE / "survival_peer.py"]
PEERS = {"scikit-survival": PYTHON, "ranger": R, "grf": R, "randomForestSRC": R, "comprisk": PYTHON}
SLOW, OF_CAUSES = ("scikit-survival", "ranger"), ("randomForestSRC", "comprisk")
SMALL, LARGE = 2000, 30_000  # training rows


class Split(NamedTuple):
    rows: pd.DataFrame
    is_test: np.ndarray
    grid: np.ndarray

    def parts(self):
        X, y = self.rows.drop(columns=["event", "time"]), self.rows[["event", "time"]]
        return X[~self.is_test], y[~self.is_test], X[self.is_test], y[self.is_test]

    def scores(self, risks, chances):
        """Harrell's C, and the Brier score over the grid."""
        y = self.parts()[3]
        return concordance_index(y, risks), brier_scores(y, chances, self.grid).mean()


def splits(path, as_codes):
    """70% of the rows to train. Every library gets a gap as the column's median or commonest level."""
    rows = pd.read_parquet(path)
    for name, column in rows.items():
        if pd.api.types.is_numeric_dtype(column):
            rows[name] = column.fillna(column.median()) * 1
        else:
            codes = pd.Series(pd.factorize(column.fillna(column.mode()[0]), sort=True)[0])
            rows[name] = codes if as_codes else ("level" + codes.astype(str)).astype("category")
    n_train = int(0.7 * len(rows))
    grid = np.linspace(*np.quantile(rows.time[rows.event > 0], [0.1, 0.9]), 20)
    for seed in range(10 if n_train < SMALL else 3 if n_train < LARGE else 1):
        yield Split(rows.copy(), np.random.default_rng(seed).permutation(len(rows)) >= n_train, grid)


def run_peer(peer, split):
    n_train, n_causes = (~split.is_test).sum(), split.rows.event.max()
    n_trees = 100 if peer not in SLOW or n_train < SMALL else 20 if n_train < LARGE else 4
    with tempfile.TemporaryDirectory() as folder:
        split.rows.assign(is_test=1 * split.is_test).to_csv(f"{folder}/rows.csv", index=False)
        np.savetxt(f"{folder}/grid.csv", split.grid)
        subprocess.run(
            [*PEERS[peer], folder, peer, str(n_trees)], check=True, env=os.environ | {"OMP_NUM_THREADS": "1"}
        )
        results = np.fromfile(f"{folder}/results")
    found = results[2:].reshape(split.is_test.sum(), -1)
    chances = found[:, n_causes:].reshape(len(found), n_causes, -1)
    return n_trees, *results[:2], *split.scores(found[:, :n_causes], chances)


def measure_peers(paths, peers, again):
    """Each result is stored as it comes."""
    columns = ["set", "peer", "split", "trees", "fit", "curves", "C", "Brier"]
    stored = pd.read_csv(STORED) if STORED.exists() else pd.DataFrame(columns=columns)
    stored = stored.set_index(columns[:3])
    for path in paths:
        for peer in peers:
            for number, split in enumerate(splits(path, as_codes=peer != "randomForestSRC")):
                suits = peer in OF_CAUSES if split.rows.event.max() > 1 else peer != "comprisk" or not number
                if suits and (again or (path.stem, peer, number) not in stored.index):
                    stored.loc[path.stem, peer, number] = run_peer(peer, split)
                    (stored := stored.sort_index()).to_csv(STORED, float_format="%.5g")
    return stored


def cpu_time(call, *arguments):
    """The least of three."""
    times = []
    for _ in range(3):
        start = time.process_time()
        call(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def our_scores(path, n_trees, as_codes, n_seeds=3, **parameters):
    found = []
    for split in splits(path, as_codes):
        X, y, X_test, _ = split.parts()
        for seed in range(n_seeds):
            model = RandomSurvivalForest(n_trees, random_state=seed, n_jobs=1, **parameters).fit(X, y)
            found.append(split.scores(model.predict(X_test), model.predict_cumulative_incidence(X_test, split.grid)))
    return np.mean(found, axis=0)


def score_row(path, peers):
    cells = {}
    for title, own, settings in (
        ("ours, leaf 3", SLOW, {"as_codes": True, "min_samples_leaf": 3}),
        ("our defaults", OF_CAUSES, {"as_codes": False}),
    ):
        if rivals := [peer for peer in own if peer in peers.index and (peer != "comprisk" or len(peers.loc[peer]) > 1)]:
            scores = {title: our_scores(path, int(peers.loc[rivals[0]].trees.iloc[0]), **settings)}
            scores |= {peer: peers.loc[peer][["C", "Brier"]].mean() for peer in rivals}
            cells |= {name: "{:.3f} / {:.4f}".format(*own) for name, own in scores.items()}
    return cells


def speed_row(path, peers):
    """For 100 trees with leaves of 3 rows. A ratio is the peer's time over ours."""
    X, y, X_test, _ = next(splits(path, as_codes=True)).parts()
    X, X_test, settings = X.to_numpy(float), X_test.to_numpy(float), {"min_samples_leaf": 3, "n_jobs": 1}
    model = RandomSurvivalForest(**settings)
    fit, curves = cpu_time(model.fit, X, y), cpu_time(model.predict_survival_function, X_test, True)
    regression = RandomForestRegressor(max_features="sqrt", min_samples_split=6, **settings)
    cells = {"rows": f"{len(X):,}", "our fit, s": f"{fit:.3f}"}
    cells["over regression"] = f"{fit / cpu_time(regression.fit, X, y.time):.2f}"
    least = (peers[["fit", "curves"]].div(peers.trees, axis=0) * 100).groupby("peer").min()
    cells |= {peer: f"{least.fit[peer] / fit:.1f}x" for peer in PEERS if peer in least.index}
    return cells | {
        f"curves: {peer}": f"{least.curves[peer] / curves:.0f}x" for peer in SLOW[:1] if peer in least.index
    }


def print_table(rows):
    table = pd.DataFrame.from_dict(rows, orient="index").fillna("").rename_axis("set").reset_index()
    for cells in [table.columns, ["---"] * table.shape[1], *table.to_numpy()]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def million():
    """Every time is distinct, and six rows in ten have an event."""
    random = np.random.default_rng(0)
    X = random.normal(size=(1_000_000, 20))
    lasted, watched = random.exponential(np.exp(X[:, 0] + X[:, 1] * X[:, 2])), random.exponential(1.7, len(X))
    y, start = {"event": lasted <= watched, "time": np.minimum(lasted, watched)}, time.process_time()
    model = RandomSurvivalForest(oob_score=True, random_state=0).fit(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{time.process_time() - start:.0f} CPU seconds, {peak:.2f} GB at the peak, C = {model.oob_score_:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", help="names of sets")
    parser.add_argument("--peers", nargs="*", default=list(PEERS), choices=PEERS, help="those to measure")
    parser.add_argument("--again", action="store_true", help="measure the peers even if their results are stored")
    parser.add_argument("--tables", nargs="*", default=["speed", "scores"], choices=["speed", "scores"])
    parser.add_argument("--million", action="store_true", help="only fit a million generated rows by 20")
    options = parser.parse_args()
    if options.million:
        return million()
    paths = sorted((options.folder / "survival").glob("*.parquet"), key=lambda path: len(pd.read_parquet(path)))
    paths = [path for path in paths if path.stem in (options.only or [path.stem])]
    stored = measure_peers(paths, options.peers, options.again)
    for table in options.tables:
        row = {"speed": speed_row, "scores": score_row}[table]
        print_table({path.stem: row(path, stored.loc[path.stem]) for path in paths})


if __name__ == "__main__":
    main()
