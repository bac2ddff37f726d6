"""Arguments and groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, TSV, gzip, Parquet, Feather or xlsx file, a folder of Parquet files, or - for standard input.",
    ),
]
ModelPath = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from quickwood fit -o, or from model.save.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object instead of text.")]
Jobs = Annotated[int | None, typer.Option("--n-jobs", "-j", help="Threads. By default, all the cores.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")]
KnownTarget = Annotated[
    str | None, typer.Option("--target", "-t", metavar="COL", help="The column of true answers. By default, as in fit.")
]


def _in(panel: str, text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


_reading, _columns = functools.partial(_in, "Reading the file"), functools.partial(_in, "Columns")
_forest, _sampling = functools.partial(_in, "The forest"), functools.partial(_in, "Each tree's rows")
_decision = functools.partial(_in, "Flagging one of two classes")
_effects = functools.partial(_in, "Who a treatment helps")


@dataclass(frozen=True)
class Reading:
    """The fields are the options of `quickwood.tables.read_table`."""

    header: Annotated[bool | None, _reading("Whether a row names the columns.", "--header/--no-header")] = None
    skip: Annotated[int | None, _reading("Lines above the table.", metavar="N")] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.", metavar="NAME")] = None
    delimiter: Annotated[str | None, _reading("What separates cells.", metavar="CHAR")] = None
    encoding: Annotated[str | None, _reading("Such as utf-8 or cp1252.", metavar="NAME")] = None
    decimal: Annotated[str | None, _reading("The decimal mark: . or ,", metavar="CHAR")] = None
    date_format: Annotated[str | None, _reading("Such as %d/%m/%Y.", metavar="FORMAT")] = None
    na: Annotated[list[str] | None, _reading("Also means missing. Repeatable.", metavar="TEXT")] = None
    not_na: Annotated[list[str] | None, _reading("Does not mean missing. Repeatable.", metavar="TEXT")] = None


class Task(StrEnum):
    classification = "classification"
    regression = "regression"
    survival = "survival"
    causal = "causal"
    anomaly = "anomaly"


@dataclass(frozen=True)
class Columns:
    task: Annotated[Task | None, _columns(f"{', '.join(Task)}. By default, inferred.", metavar="TASK")] = None
    event: Annotated[str | None, _columns("Whether the target's time ended in an event.", metavar="COL")] = None
    entry: Annotated[str | None, _columns("With --event: when watching began, if after 0.", metavar="COL")] = None
    treatment: Annotated[str | None, _effects("Estimate this column's effect on the target.", metavar="COL")] = None
    treated: Annotated[str | None, _effects("The value of the treatment that counts as 1.", metavar="VALUE")] = None
    instrument: Annotated[str | None, _effects("What sways the treatment alone, as by lot.", metavar="COL")] = None
    propensity: Annotated[str | None, _effects("A known chance of treatment, such as 0.5.", metavar="COL|P")] = None
    drop: Annotated[list[str] | None, _columns("Leave a column out. Repeatable.", metavar="COL")] = None
    categorical: Annotated[list[str] | None, _columns("Use as categories. Repeatable.", metavar="COL")] = None
    numeric: Annotated[list[str] | None, _columns("Use as numbers. Repeatable.", metavar="COL")] = None
    group: Annotated[str | None, _columns("Rows that belong together, such as a customer's.", metavar="COL")] = None
    time: Annotated[str | None, _columns("When each row is from. Score on the latest.", metavar="COL")] = None
    increasing: Annotated[list[str] | None, _columns("The prediction may only rise with it.", metavar="COL")] = None
    decreasing: Annotated[list[str] | None, _columns("The prediction may only fall with it.", metavar="COL")] = None


@dataclass(frozen=True)
class Decision:
    """Of two classes, one is positive."""

    cost_fp: Annotated[float | None, _decision("The cost of a false flag. It sets the threshold.", metavar="X")] = None
    cost_fn: Annotated[float | None, _decision("The cost of a miss.", metavar="X")] = None
    positive: Annotated[
        str | None, _decision("The class to flag: with costs the rarer, and otherwise the last.", metavar="CLASS")
    ] = None

    def costs(self) -> Any:
        if self.cost_fp is None and self.cost_fn is None:
            return None
        if self.cost_fp is None or self.cost_fn is None:
            raise ValueError("Give both --cost-fp and --cost-fn.")
        from quickwood.evaluation.thresholds import Costs

        return Costs(self.cost_fp, self.cost_fn, self.positive)


_Size = str | None  # a count, a share or a word, which `forest_parameters` tells apart


@dataclass(frozen=True)
class Parameters:
    """The fields are the estimators' parameters."""

    n_estimators: Annotated[_Size, _forest("Trees (100), or auto.", "--n-estimators", "--trees", metavar="N")] = None
    max_features: Annotated[_Size, _forest("Per node: a count, a share, sqrt or log2.", metavar="N")] = None
    max_depth: Annotated[int | None, _forest("By default, no limit.", metavar="N")] = None
    min_samples_leaf: Annotated[_Size, _forest("Rows in a leaf (1): a count or a share.", metavar="N")] = None
    min_samples_split: Annotated[_Size, _forest("Rows in a node that is split (2).", metavar="N")] = None
    min_weight_fraction_leaf: Annotated[float | None, _forest("A leaf's least share of weight.", metavar="X")] = None
    max_leaf_nodes: Annotated[int | None, _forest("Leaves in a tree.", metavar="N")] = None
    min_impurity_decrease: Annotated[float | None, _forest("A split's least gain.", metavar="X")] = None
    ccp_alpha: Annotated[float | None, _forest("Cost-complexity pruning.", metavar="X")] = None
    max_samples: Annotated[_Size, _sampling("Rows for each tree: a count, a share or balanced.", metavar="N")] = None
    replace: Annotated[bool | None, _sampling("Draw rows with replacement (yes).", "--replace/--no-replace")] = None
    honest: Annotated[bool | None, _sampling("Split on half of them, and fill leaves with the rest.", "--honest")] = (
        None
    )
    criterion: Annotated[
        str | None, _forest("gini, entropy; squared_error, absolute_error, poisson.", metavar="NAME")
    ] = None
    class_weight: Annotated[str | None, _sampling("balanced or balanced_subsample.", metavar="NAME")] = None
    voting: Annotated[str | None, _forest("soft averages the leaves; hard counts votes.", metavar="NAME")] = None
    n_combined_features: Annotated[int | None, _forest("Split on sums of this many features.", metavar="N")] = None
    effort: Annotated[int | None, _forest("For --tune: 1 is quick, 3 thorough (2).", metavar="N")] = None
    scoring: Annotated[str | None, _forest("The loss that --tune minimises.", metavar="NAME")] = None
    contamination: Annotated[float | None, _forest("For anomalies: the share to call odd (0.01).", metavar="X")] = None
    random_state: Annotated[int, _sampling("The seed (0).", "--random-state", "--seed", metavar="N")] = 0


def given(group: Any) -> dict[str, Any]:
    """The options of a group that have a value."""
    return {name: value for name, value in vars(group).items() if value is not None and value != []}


def forest_parameters(parameters: Parameters) -> dict[str, Any]:
    """As in Python, 1 is a count and 1.0 a share."""
    return {name: _as_number(value) if isinstance(value, str) else value for name, value in given(parameters).items()}


def _as_number(text: str) -> Any:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return text


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option of its own."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: own.annotation for name, own in parameters.items() if dataclasses.is_dataclass(own.annotation)
    }
    flat = [own for name, own in parameters.items() if name not in groups]
    flat += [field for group in groups.values() for field in inspect.signature(group).parameters.values()]

    @functools.wraps(command)
    def run(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in dataclasses.fields(group)})
        command(**values)

    run.__signature__ = inspect.Signature([own.replace(kind=own.KEYWORD_ONLY) for own in flat])  # type: ignore[attr-defined]
    run.__annotations__ = {own.name: own.annotation for own in flat}
    return run
