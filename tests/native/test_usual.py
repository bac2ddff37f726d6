"""A wheel holds all that ordinary use needs."""

import subprocess
import sys
from pathlib import Path

from machine_code import ONLY_USUAL_CODE_RAN, Job

from quickwood.native import usual, variants
from quickwood.native.routines import Flag, bind, expect, hook, kernel, routine

ORDINARY_USE = """
import contextlib, inspect, sys
import numpy as np, pandas as pd, quickwood
from sklearn.base import is_classifier, is_regressor
from quickwood.cli import main

penguins = sys.argv[1]
for target in ("species", "body_mass_g"):
    for command in [
        ["fit", penguins, "--target", target, "-o", "model.qw"],
        ["show", "model.qw"],
        *([name, "model.qw", penguins] for name in ("predict", "evaluate", "explain")),
        ["report", "model.qw", penguins, "-o", "report.html"],
    ]:
        try:
            main(command)
        except SystemExit as stop:
            assert not stop.code, command

rng = np.random.default_rng(0)
plain = pd.DataFrame(rng.normal(size=(600, 12))).add_prefix("x")
days = pd.to_datetime(rng.integers(10**18, size=600))
few, many = rng.choice(list("abc"), 600), rng.integers(60, size=600).astype(str)
messy = plain.mask(plain > 1.5).assign(few=few, many=many, day=days)
for kind in filter(inspect.isclass, map(quickwood.__getattr__, quickwood.__all__)):
    for X, weights, leaf_size in [(plain, None, 1), (messy, 0.1 + rng.random(600), 3)]:
        model, y = kind(), plain["x0"] + rng.normal(size=600)
        if hasattr(model, "fit") and (is_classifier(model) or is_regressor(model)):
            wanted = {"min_samples_leaf": leaf_size, "n_estimators": 20}
            model.set_params(**{name: wanted[name] for name in wanted.keys() & model.get_params().keys()})
            model.fit(X, y > 0 if is_classifier(model) else y, sample_weight=weights)
            model.predict(X), model.predict(X[:1])
"""


def test_every_command_and_estimator_needs_only_what_a_wheel_has(tmp_path):
    command = [
        sys.executable,
        "-c",
        ORDINARY_USE + ONLY_USUAL_CODE_RAN,
        Path(__file__).parents[2] / "examples/penguins.csv",
    ]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert run.returncode == 0, run.stderr[-3000:]


def test_free_flags_are_mixed_with_each_expected_variant(monkeypatch):
    for name in ("EXPECTED", "SETTLED"):
        monkeypatch.setattr(variants, name, set())
        monkeypatch.setattr(usual, name, getattr(variants, name))
    free, tied, off, rare, unread = (
        Flag("free"),
        Flag("tied"),
        Flag("off"),
        Flag("rare", is_usual=False),
        Flag("unread"),
    )

    @hook
    def chosen() -> int: ...

    @kernel
    def target() -> int:
        return free + rare

    @routine
    def plain(job: Job) -> int:
        return tied + off

    @routine
    def hooked(job: Job) -> int:
        return tied + chosen()

    binding = bind(chosen, target)
    expect({binding: True, tied: True, off: False, unread: True})
    expect({off: True}, only_in=hooked)
    assert set(usual.usual_variants(plain)) == {frozenset(), frozenset([tied])}
    assert set(usual.usual_variants(hooked)) == {frozenset([binding, tied]), frozenset([binding, tied, free])}
