"""Runs grf, and stores what it finds in tests/causal, so that neither the tests nor causal.py need R.

python benchmarks/causal_peers.py {designs,real,summaries} [--data FOLDER]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

TESTS = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS))

from causal_designs import DESIGNS, draw, error_and_coverage, new_rows  # noqa: E402

STORED = TESTS / "causal"
N_TREES, DRAWS = 500, {1600: 10, 10_000: 3}
REAL_TREES = 1000


def run_peer(program, script, arrays, n_trees, seed=1, threads=1, averages=("none",), summaries=False):
    """`arrays` are named like the arguments of `CausalForest.fit`, with X_new for rows to predict."""
    settings = {"n_features": arrays["X"].shape[1], "n_trees": n_trees, "seed": seed, "threads": threads}
    settings |= {"averages": " ".join(averages), "summaries": int(summaries)}
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame([settings]).to_csv(Path(folder, "settings.csv"), index=False)
        for name, values in arrays.items():
            np.ascontiguousarray(values, float).tofile(Path(folder, name))
        subprocess.run([program, Path(__file__).with_name(script), folder], check=True)
        return {path.name.removeprefix("out_"): np.fromfile(path) for path in Path(folder).glob("out_*")}


run_grf = partial(run_peer, os.environ.get("RSCRIPT", "Rscript"), "grf.R")
run_econml = partial(run_peer, os.environ.get("ECONML_PYTHON", sys.executable), "econml_run.py")


def real_studies(folder):
    """Each one's name, the arguments of `fit`, and the averages that its overlap allows."""
    every = ("all", "treated", "overlap")
    for name, averages in {
        "lalonde_nsw": every,
        "ihdp": ("treated", "overlap"),
        "star": every,
        "lalonde_cps": ("treated", "overlap"),
        "acic18_mindset": every,
        "pension_401k": ("all",),
        "school_rct": every,
    }.items():
        frame = pd.read_parquet(Path(folder, "causal", f"{name}.parquet"))
        if name == "ihdp":
            frame = frame[frame.replicate == frame.replicate.min()].drop(columns=["mu0", "mu1", "replicate"])
        if name == "star":  # small classes against the two other arms
            frame = frame.assign(treatment=frame.treatment.str.startswith("small"))
        texts = frame.select_dtypes(exclude=["number", "bool"])
        frame = frame.assign(**{column: pd.factorize(texts[column])[0] for column in texts}).astype(float)
        roles = {"y": "outcome", "treatment": "treatment", "groups": "cluster", "instrument": "instrument"}
        arrays = {role: frame.pop(column).to_numpy() for role, column in roles.items() if column in frame}
        yield name, arrays | {"X": frame.to_numpy()}, averages


def store_designs(_):
    rows = []
    for n_rows, n_draws in DRAWS.items():
        for design in DESIGNS:
            for seed in range(n_draws):
                study, new = draw(design, n_rows, seed), new_rows(design)
                found = run_grf(
                    {"X": study.X, "y": study.y, "treatment": study.treatment, "X_new": new.X}, N_TREES, seed
                )
                rows.append((design, n_rows, seed, *error_and_coverage(new.effect, found["effects"], found["errors"])))
            table = pd.DataFrame(rows, columns=["design", "rows", "seed", "error", "coverage"])
            table.to_csv(STORED / "grf_designs.csv", index=False, float_format="%.4g")


def store_real(folder):
    rows = []
    for name, arrays, averages in real_studies(folder):
        found = run_grf(arrays, REAL_TREES, averages=averages)
        rows += [(name, on, *found[on]) for on in averages]
        table = pd.DataFrame(rows, columns=["set", "on", "estimate", "standard_error"])
        table.to_csv(STORED / "grf_real.csv", index=False, float_format="%.6g")


def store_summaries(_):
    """With grf's own estimates for each row, our formulas must give its summaries exactly."""
    study, stored = draw("WA3", 150, 0, 5), {}
    extras = {"groups": np.arange(150) ** 2 // 600, "sample_weight": 0.5 + study.X[:, 3]}
    for name, names in {"plain": [], "weighted": ["sample_weight"], "clustered": list(extras)}.items():
        arrays = {"X": study.X, "y": study.y, "treatment": study.treatment} | {own: extras[own] for own in names}
        found = run_grf(arrays, 200, averages=("all", "treated", "control", "overlap"), summaries=True)
        found |= {own: extras[own] for own in names}
        stored[name] = {key: [float(f"{x:.8g}") for x in found[key]] for key in sorted(found) if "seconds" not in key}
    (STORED / "grf_summaries.json").write_text(json.dumps(stored, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    jobs = {"designs": store_designs, "real": store_real, "summaries": store_summaries}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--data", help="the folder that holds causal/")
    arguments = parser.parse_args()
    jobs[arguments.job](arguments.data)
