"""What each task does for each command. A new task is a `Task`, a module with the `Commands`, and a line below."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from quickwood.cli.options import Columns, Decision, Reading, Task, flag_of, given

if TYPE_CHECKING:
    from quickwood.cli.predicted_columns import AnswerTables
    from quickwood.estimators.base import TreeModel
    from quickwood.report.page import Report

_MODULES = {Task.classification: "supervised", Task.regression: "supervised", Task.survival: "survival"}
_OWNERS = {"event": Task.survival, "entry": Task.survival}  # options that imply a task
_MODULES[Task.causal] = "causal"
_OWNERS |= dict.fromkeys(("treatment", "treated", "instrument", "propensity"), Task.causal)


@dataclass(frozen=True)
class Fitting:
    data: str
    target: str | None
    columns: Columns
    reading: Reading
    parameters: dict[str, Any]
    decision: Decision
    tune: bool
    n_jobs: int | None
    scheduler: str | None

    def needed_target(self) -> str:
        if self.target is None:
            raise ValueError("Name the column to predict with --target.")
        return self.target


@dataclass(frozen=True)
class Wanted:
    """What `predict` is to write, beyond the plain answer."""

    proba: bool
    interval: float | None
    threshold: float | None
    reasons: int | None
    at: list[str] | None
    decision: Decision


@dataclass(frozen=True)
class Examining:
    model: "TreeModel"
    data: str
    target: str | None
    reading: Reading
    decision: Decision


class Summary(NamedTuple):
    to_json: Callable[[], dict[str, Any]]
    print: Callable[[], None]


class Commands(Protocol):
    def fit(self, request: Fitting) -> tuple["TreeModel", Summary]: ...

    def answers(self, model: "TreeModel", wanted: Wanted) -> "AnswerTables": ...

    def evaluate(self, request: Examining) -> Summary: ...

    def report(self, request: Examining) -> tuple["Report", list[str]]:
        """The page, and the sentences to print between its verdict and its warnings."""


def commands_for(task: str) -> Commands:
    commands: Any = importlib.import_module(f"quickwood.cli.{_MODULES[Task(task)]}")
    return commands


def commands_of(model: "TreeModel") -> Commands:
    return commands_for(model._current().task)


def task_of(columns: Columns) -> Task:
    """Whether it is classes or numbers is only known once the target has been read."""
    implied = {name: task for name, task in _OWNERS.items() if name in given(columns)}
    task = columns.task or next(iter(implied.values()), Task.regression)
    refuse_options(task, {name: own != task for name, own in implied.items()})
    return task


def refuse_options(task: str, options: dict[str, Any]) -> None:
    """Any of these that was given."""
    for name, value in options.items():
        if value is not None and value is not False and value != []:
            raise ValueError(f"{flag_of(name)} has no meaning where the task is {task}.")
