"""Every public name documents all that it takes and holds, its example runs, and the reference says the same."""

import dataclasses
import doctest
import inspect
import runpy
import subprocess
import sys
import warnings
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
from sklearn.datasets import load_iris

from quickwood.support.docstrings import defaults_of, documented

reference = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "docs" / "write_reference.py")))
NAMES = reference.public_names()
METHODS = {own.__qualname__: own for subject in NAMES.values() for own in reference.methods_of(subject).values()}
SUBJECTS = NAMES | METHODS


def test_the_reference_is_up_to_date():
    assert reference.PAGE.read_text("utf-8") == reference.page(), "Run python docs/write_reference.py"


@pytest.mark.parametrize("name", [name for name in SUBJECTS if not name.endswith("Warning")])
def test_every_parameter_is_documented(name):
    subject = SUBJECTS[name]
    taken = {own: default for own, default in defaults_of(subject).items() if own != "self" and own[0] != "_"}
    fields = reference.entries(subject, "Attributes")
    told = {own: entry.default for own, entry in reference.entries(subject, "Parameters").items()}
    assert told == {own: default for own, default in taken.items() if own not in fields}


@pytest.mark.parametrize("name", [name for name, own in NAMES.items() if inspect.isclass(own)])
def test_every_attribute_is_documented(name):
    subject = NAMES[name]
    members = inspect.getmembers(subject, lambda own: isinstance(own, property | cached_property))
    held = {own for own, _ in members}
    if reference.is_estimator(subject):
        X, y = load_iris(return_X_y=True)
        y = {"event": y > 0, "time": X[:, 0]} if name.startswith("quickwood.survival") else y
        options = {"oob_score": True, "bootstrap": True} if "oob_score" in defaults_of(subject) else {}
        extras = {"treatment": [0, 1] * 75} if "treatment" in defaults_of(subject.fit) else {}
        model = subject(**options).fit(pd.DataFrame(X, columns=list("abcd")), y, **extras)
        held |= vars(model).keys() - defaults_of(subject)
    elif dataclasses.is_dataclass(subject):
        held |= {field.name for field in dataclasses.fields(subject)}
    assert {own for own in held if own[0] != "_"} == set(reference.entries(subject, "Attributes"))


@pytest.mark.parametrize("name", SUBJECTS)
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = reference.sections_of(SUBJECTS[name].__doc__)["Examples"]
    example, failures = doctest.DocTestParser().get_doctest(text, {}, name, None, None), []
    with warnings.catch_warnings():
        result = doctest.DocTestRunner(verbose=False).run(example, out=failures.append)
    assert result.attempted and not result.failed, "".join(failures)


def test_a_parameter_without_a_text_is_not_made_up():
    @documented
    def tool(X, novelty=3, *, progress=None):
        """Does something."""

    assert list(reference.entries(tool, "Parameters")) == ["X", "progress"]


def test_it_imports_without_docstrings():
    script = "".join(f"from quickwood{package} import *\n" for package in reference.PACKAGES) + "print(load.__doc__)"
    assert subprocess.check_output([sys.executable, "-OO", "-c", script], text=True) == "None\n"
