"""Start-up, memory, Ctrl-C and scaling: python benchmarks/resources.py STUDY [STUDY ...]"""

import argparse
import compileall
import itertools
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import joblib
import numpy as np
from timing import best_time

import quickwood

ROOT = Path(__file__).parents[1]
PENGUINS = str(ROOT / "examples" / "penguins.csv")
READ_PENGUINS = f"import pandas as pd; X = pd.read_csv({PENGUINS!r}); y = X.pop('species')"
PEER_SCRIPT = f"""{READ_PENGUINS}
from sklearn.ensemble import RandomForestClassifier
print(RandomForestClassifier(oob_score=True).fit(pd.get_dummies(X), y).oob_score_)
"""
FIT_AND_PREDICT = f"{READ_PENGUINS}; import quickwood; quickwood.RandomForestClassifier().fit(X, y).predict(X)"
ONE_ROW = "import quickwood; model = quickwood.load('m.qw'); model.predict(dict.fromkeys(model.feature_names_in_))"
COMMAND = ["-m", "quickwood"]
# Each list starts with an empty cache.
SESSIONS = [
    {
        "the README's command": [*COMMAND, "fit", PENGUINS, "--target", "species"],
        "then with `-o`": [*COMMAND, "fit", PENGUINS, "--target", "species", "-o", "m.qw"],
        "then `predict`": [*COMMAND, "predict", "m.qw", PENGUINS],
        "then a regression": [*COMMAND, "fit", PENGUINS, "--target", "body_mass_g"],
        "then `report`": [*COMMAND, "report", "m.qw", PENGUINS, "-o", "m.html"],
        "the README's command again": [*COMMAND, "fit", PENGUINS, "--target", "species"],
    },
    {"fit and predict in Python": ["-c", FIT_AND_PREDICT]},
    {"load, and predict one row": ["-c", ONE_ROW], "the same again": ["-c", ONE_ROW]},
]
SERIAL_JOB = """
import sys
sys.path.insert(0, {folder!r})
from resources import forest_for, make_data
X, y = make_data({n_rows}, n_classes={n_classes})
model = forest_for({n_classes}, 100).set_params(n_jobs=1).fit(X[:2000], y[:2000])
def measured():
    for _ in range({repeats}):
        model.fit(X, y)
measured()
"""


def make_data(n_rows, n_features=28, n_classes=2, dtype=np.float32):
    """With no classes, a regression target."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_rows, n_features), dtype)
    y = X[:, 0] + X[:, 1] * X[:, 2] + rng.standard_normal(n_rows)
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def forest_for(n_classes, n_trees):
    kind = quickwood.RandomForestClassifier if n_classes else quickwood.RandomForestRegressor
    return kind(n_trees, max_features=5, oob_score=True)


def name_of(n_rows, n_classes):
    return f"{n_rows:,} x 28, {'two classes' if n_classes else 'regression'}"


def start_times(source, folder):
    """Seconds for each step of `SESSIONS`, and for scikit-learn's script. `source` is put first on Python's path."""

    def run(arguments, cache):
        environment = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}
        subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)

    times = {}
    for session in SESSIONS:
        cache = tempfile.mkdtemp(dir=folder)
        times |= {name: best_time(run, arguments, cache, most=1) for name, arguments in session.items()}
    return times | {"a pandas and scikit-learn script": best_time(run, ["-c", PEER_SCRIPT], cache, most=1)}


def startup(older=None, rounds=3):
    """Whole processes: from a wheel with this processor's code, from the source, and from an older checkout."""
    with tempfile.TemporaryDirectory() as scratch:
        sources = {"wheel": Path(scratch, "wheel"), "source": ROOT / "src"} | (
            {"older": older / "src"} if older else {}
        )
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", sources["wheel"], ROOT]
        subprocess.run(install, env=os.environ | {"QUICKWOOD_PREBUILD": "host"}, check=True)
        runs = {name: [] for name in sources}
        for _, (name, source) in itertools.product(range(rounds), sources.items()):
            compileall.compile_dir(source, quiet=1)  # as pip does
            runs[name].append(start_times(source.absolute(), tempfile.mkdtemp(dir=scratch)))
    print(f"| least seconds of {rounds} | {' | '.join(runs)} |\n|---{'|---' * len(runs)}|")
    for step in runs["source"][0]:
        print(f"| {step} | " + " | ".join(f"{min(run[step] for run in own):.2f}" for own in runs.values()) + " |")


def resident(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith(field))


def peak_growth(function, *args):
    """How far a call raises the resident memory, in bytes. Linux only."""
    Path("/proc/self/clear_refs").write_text("5")
    before = resident("VmRSS")
    function(*args)
    return resident("VmHWM") - before


def fit_memory(n_rows, n_features, n_classes, dtype):
    X, y = make_data(n_rows, n_features, n_classes, dtype)
    model = (quickwood.RandomForestClassifier if n_classes else quickwood.RandomForestRegressor)(4)
    model.fit(X[:20_000], y[:20_000])
    growth = peak_growth(model.fit, X, y)
    size = sum(part.nbytes for part in vars(model._current().forest).values() if isinstance(part, np.ndarray))
    allowed = 3 * 4 * X.size + 64 * n_rows * min(4, joblib.cpu_count())
    return (growth - size) / 1e6, allowed / 1e6, resident("VmHWM") / 1e9


def memory():
    print("| input | working memory, MB | allowed, MB | whole process, GB |\n|---|---|---|---|")
    for shape in [
        (10**6, 28, 2, "float32"),
        (10**6, 28, 2, "float64"),
        (10**6, 28, 0, "float32"),
        (10**6, 4, 0, "float32"),
        (10**7, 28, 2, "float32"),
    ]:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            name = f"{shape[0]:,} x {shape[1]}, {shape[3]}, {'two classes' if shape[2] else 'regression'}"
            print("| {} | {:.0f} | {:.0f} | {:.1f} |".format(name, *pool.submit(fit_memory, *shape).result()))


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    X, y = make_data(5_000_000, n_classes=0)
    model = quickwood.RandomForestRegressor().fit(X[:20_000], y[:20_000])
    for delay in (0.3, 1.5, 4):
        threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        try:
            model.fit(X, y)
        except KeyboardInterrupt:
            print(f"Ctrl-C after {delay} s is answered in {time.perf_counter() - start - delay:.2f} s")


def threads():
    counts = [2**power for power in range(joblib.cpu_count().bit_length())]
    print(
        "| job | one thread, s | "
        + " | ".join(f"{n} threads" for n in counts[1:])
        + " |\n|---"
        + "|---" * len(counts)
        + "|"
    )
    for n_rows, n_classes in ((5_000, 2), (200_000, 2), (50_000, 0)):
        X, y = make_data(n_rows, n_classes=n_classes)
        model = forest_for(n_classes, 128).fit(X, y)
        for job, arguments in (("fit", (X, y)), ("predict", (X,))):
            times = [best_time(getattr(model.set_params(n_jobs=n), job), *arguments, budget=1.5) for n in counts]
            name = f"{job}, {name_of(n_rows, n_classes)}"
            print(f"| {name} | {times[0]:.3f} | " + " | ".join(f"{times[0] / own:.2f}x" for own in times[1:]) + " |")


def serial():
    """What more cores cannot share, as part of a one-thread fit. py-spy tells which samples hold the GIL."""

    def samples(job, *options):
        with tempfile.NamedTemporaryFile("r") as stacks:
            command = ["py-spy", "record", "--rate=500", "--format=raw", f"--output={stacks.name}", *options]
            subprocess.run([*command, "--", sys.executable, "-c", job], check=True, stdout=subprocess.DEVNULL)
            counts = [line.rpartition(" ") for line in stacks if "measured (" in line or "guarded (" in line]
        shared = sum(int(count) for stack, _, count in counts if "worker (" in stack)
        # Elsewhere inside run_workers, the calling thread only waits.
        return shared, sum(int(count) for stack, _, count in counts if not re.search(r"(worker|wait) \(", stack))

    print("| input | outside the workers | in them, holding the GIL | at most, on 16 cores |\n|---|---|---|---|")
    for n_rows, n_classes, repeats in ((5_000, 2, 150), (200_000, 2, 2), (50_000, 0, 5)):
        job = SERIAL_JOB.format(folder=str(Path(__file__).parent), n_rows=n_rows, n_classes=n_classes, repeats=repeats)
        (shared, alone), (locked, _) = samples(job), samples(job, "--gil")
        shares = np.array([alone, locked]) / (shared + alone)
        cells = [name_of(n_rows, n_classes), *map("{:.1%}".format, shares), f"{16 / (1 + 15 * shares.sum()):.1f}x"]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (startup, memory, interrupt, threads, serial)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    parser.add_argument("--older", type=Path, help="for startup: a checkout to measure beside this one")
    parser.add_argument("--rounds", type=int, default=3, help="for startup")
    arguments = parser.parse_args()
    for name in arguments.studies:
        studies[name](*[arguments.older, arguments.rounds] * (name == "startup"))
