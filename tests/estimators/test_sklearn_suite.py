"""scikit-learn's own forest tests pass on our classes, but for those that `sklearn_suite` lists."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import sklearn

VERSION = tuple(map(int, sklearn.__version__.split(".")[:2]))


@pytest.mark.skipif(VERSION < (1, 10), reason="the exceptions start with 1.10")
def test_scikit_learns_forest_tests_pass(tmp_path):
    path = os.pathsep.join(filter(None, [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]))
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "sklearn_suite",
        "--pyargs",
        "sklearn.ensemble.tests.test_forest",
    ]
    run = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert run.returncode == 0, f"On scikit-learn {sklearn.__version__}:\n{run.stdout[-6000:]}{run.stderr[-2000:]}"
    assert " xfailed" in run.stdout  # so our classes were the ones under test
