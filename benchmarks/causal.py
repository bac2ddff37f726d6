"""Causal forests against known effects, grf and econml: python benchmarks/causal.py JOB [JOB ...]

designs and real compare with the results of grf that causal_peers.py stored. speed runs grf (set RSCRIPT) and econml
(set ECONML_PYTHON to a Python that has it).
"""

import argparse
import resource
import time

import numpy as np
import pandas as pd
from causal_peers import N_TREES, REAL_TREES, STORED, real_studies, run_econml, run_grf
from timing import geometric_mean

from causal_designs import draw, error_and_coverage, new_rows  # isort: skip (causal_peers puts it on the path)
from quickwood import RandomForestRegressor
from quickwood.causal import CausalForest


def print_table(title, rows, *columns):
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for row in rows:
        print("|", " | ".join(map(str, row)), "|", flush=True)


def designs(given):
    stored = pd.read_csv(STORED / "grf_designs.csv")
    found = []
    for design, n_rows, seed in stored[["design", "rows", "seed"]].itertuples(index=False):
        study, new = draw(design, n_rows, seed), new_rows(design)
        model = CausalForest(N_TREES, random_state=seed, n_jobs=given.threads)
        model.fit(study.X, study.y, treatment=study.treatment)
        found.append(error_and_coverage(new.effect, *model.predict(new.X, return_std=True)))
    stored[["own_error", "own_coverage"]] = found
    means = stored.groupby(["rows", "design"], sort=False).mean().reset_index()
    means["ratio"] = means.own_error / means.error
    rows = (
        (
            o.design,
            o.rows,
            f"{o.own_error:.4f}",
            f"{o.error:.4f}",
            f"{o.ratio:.2f}",
            f"{o.own_coverage:.1%}",
            f"{o.coverage:.1%}",
        )
        for o in means.itertuples()
    )
    columns = "design", "rows", "squared error", "grf's", "ratio", "coverage", "grf's"
    print_table(f"{N_TREES} trees, on 1,000 new rows.", rows, *columns)
    print(
        f"\nThe ratios' geometric mean is {geometric_mean(means.ratio):.2f}, and their mean {means.ratio.mean():.2f}."
    )


def real(given):
    stored = pd.read_csv(STORED / "grf_real.csv", index_col=["set", "on"])

    def rows():
        for name, arrays, averages in real_studies(given.data):
            model = CausalForest(REAL_TREES, random_state=1, n_jobs=given.threads).fit(**arrays)
            for on in averages:
                ours, grf = model.average_effect(on), stored.loc[name, on]
                both = (f"{own.estimate:.4g} ± {own.standard_error:.3g}" for own in (ours, grf))
                yield name, on, *both, f"{abs(ours.estimate - grf.estimate) / grf.standard_error:.2f}"

    print_table(
        f"Average effects, with {REAL_TREES} trees.", rows(), "set", "on", "ours", "grf's", "gap, in grf's errors"
    )


def clustered(seed, n_groups=80, size=20):
    """Whole groups are treated, and each has a level and an effect of its own. The mean effect is 1."""
    rng = np.random.default_rng(seed)
    groups = np.arange(n_groups).repeat(size)
    X = np.column_stack([rng.random(n_groups)[groups], rng.random((len(groups), 9))])
    treatment = rng.random(n_groups)[groups] < 0.3 + 0.4 * X[:, 0]
    level, own_effect = rng.normal(scale=0.5, size=(2, n_groups))[:, groups]
    y = X[:, 0] + X[:, 2] + level + treatment * (2 * X[:, 1] + own_effect) + rng.standard_normal(len(X))
    return {"X": X, "y": y, "treatment": treatment, "groups": groups}


def coverage(given):
    def of_design(design):
        return lambda seed: dict(zip(("X", "y", "treatment"), draw(design, 1600, seed), strict=False))

    studies = {name: (of_design(name), draw(name, 10**6, 0, 5).effect.mean()) for name in ("WA1", "WA2", "WA3", "B")}

    def rows():
        for name, (arguments, truth) in (studies | {"80 groups of 20": (clustered, 1)}).items():
            covers = rejects = 0
            for seed in range(given.simulations):
                model = CausalForest(200, random_state=seed, n_jobs=given.threads).fit(**arguments(seed))
                low, high = model.average_effect().interval()
                covers += low <= truth <= high
                rejects += model.calibration_test()["differential"].p_value < 0.05
            yield name, f"{covers / given.simulations:.1%}", f"{rejects / given.simulations:.1%}"

    title = f"{given.simulations} simulations of 1,600 rows, with 200 trees. WA1 has no effect."
    print_table(title, rows(), "design", "the average's 95% interval covers", "the calibration test rejects at 5%")


def honest(given):
    """Against the spread of the estimates themselves, over new training sets."""
    new, rows = new_rows("B").X[:200], []
    for n_trees in (100, 1000):
        model = RandomForestRegressor(n_trees, honest=True, min_samples_leaf=5, n_jobs=given.threads)
        studies = (draw("B", 1600, seed) for seed in range(30))
        fits = (model.set_params(random_state=seed).fit(own.X, own.y) for seed, own in enumerate(studies))
        means, errors = np.array([own.predict(new, return_std=True) for own in fits]).swapaxes(0, 1)
        rows.append((n_trees, f"{np.sqrt(np.mean(errors**2)):.3f}", f"{np.sqrt(means.var(axis=0, ddof=1).mean()):.3f}"))
    print_table("An honest regression forest, on 30 training sets.", rows, "trees", "standard error", "true spread")


def seconds(call):
    """Of the clock and of the processor, as grf.R gives them."""
    start = np.array([time.perf_counter(), time.process_time()])
    call()
    return np.array([time.perf_counter(), time.process_time()]) - start


def speed(given):
    study, new = draw("WA3", 20_000, 0), draw("WA3", 20_000, 1).X
    arrays, model = {"X": study.X, "y": study.y, "treatment": study.treatment}, CausalForest(200, n_jobs=given.threads)
    ours = {
        "fit_seconds": np.min([seconds(lambda: model.fit(**arrays)) for _ in range(3)], axis=0),
        "predict_seconds": np.min([seconds(lambda: model.predict_interval(new)) for _ in range(3)], axis=0),
    }
    found = {"quickwood": ours}
    found |= {name: run(arrays | {"X_new": new}, 200, threads=given.threads) for name, run in PEERS.items()}
    for at, clock in enumerate(("Wall", "Processor")):
        rows = [
            (name, *(f"{own[key][at]:.2f} ({own[key][at] / ours[key][at]:.1f}x)" for key in ours))
            for name, own in found.items()
        ]
        title = f"{clock} seconds for 200 trees on 20,000 x 10, with {given.threads} thread(s)."
        print_table(title, rows, "library", "fit, centring included", "20,000 intervals")


def memory(given):
    study = draw("WA3", 10**6, 0, 25)
    model = CausalForest(200, n_jobs=given.threads)
    wall, processor = seconds(lambda: model.fit(study.X, study.y, treatment=study.treatment))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"\n1,000,000 x 25, 200 trees: a peak of {peak:.2f} GB, {wall:.0f} s, {processor:.0f} s of the processor.")


PEERS = {"grf": run_grf, "econml": run_econml}

if __name__ == "__main__":
    jobs = {job.__name__: job for job in (designs, real, coverage, honest, speed, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--data", help="for real: the folder that holds causal/")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--simulations", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.jobs:
        jobs[name](arguments)
