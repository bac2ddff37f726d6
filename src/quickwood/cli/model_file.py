"""`quickwood show` and `export`: a saved model on its own."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from quickwood.cli import display
from quickwood.cli.options import AsJson, ModelPath
from quickwood.cli.output import writing
from quickwood.support.wording import counted, listed

_MOST_LISTED = 5


def show(
    model_path: ModelPath,
    tree: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Also print this tree, from 1, as rules.")
    ] = None,
    depth: Annotated[int, typer.Option(min=1, metavar="N", help="Levels of the tree to print.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Print a model's features and parameters, or one of its trees."""
    from quickwood.cli.recipe import open_model
    from quickwood.cli.summary import describe
    from quickwood.inspection import export_text

    model = open_model(model_path)
    about = describe(model)
    if tree:
        if tree > about["n_trees"]:
            raise ValueError(f"--tree must be from 1 to {about['n_trees']}. Got {tree}.")
        about["tree"] = export_text(model, tree - 1, max_depth=depth)
    if as_json:
        display.print_json(about)
        return
    _print(about, type(model)().get_params())
    if tree:
        display.heading(f"Tree {tree}")
        for line in about["tree"].splitlines():
            display.say(line)


def _print(about: dict[str, Any], defaults: dict[str, Any]) -> None:
    display.say(about["estimator"], "bold")
    facts = {
        "Target": about["target"],
        "Classes": about["classes"] and listed(about["classes"], _MOST_LISTED),
        "Training rows": about["n_rows"] and f"{about['n_rows']:,}",
        "Trees": f"{about['n_trees']:,}",
        "Nodes": f"{about['n_nodes']:,}",
        "Out-of-bag score": None if about["oob_score"] is None else f"{about['oob_score']:.3f}",
    }
    display.table(["", ""], (fact for fact in facts.items() if fact[1] is not None), "ll")
    display.heading("Features")
    rows = ([own["name"], own["kind"], listed(own.get("levels", []), _MOST_LISTED)] for own in about["features"])
    display.table(["Name", "Kind", "Levels"], rows, "lll")
    display.heading("Parameters")
    rows = (
        [name, value, "" if repr(value) == repr(defaults[name]) else "(set)"]
        for name, value in about["parameters"].items()
    )
    display.table(["", "", ""], rows, "lll")


class Format(StrEnum):
    onnx = "onnx"
    treelite = "treelite"


class Dtype(StrEnum):
    float64 = "float64"
    float32 = "float32"


class Inputs(StrEnum):
    matrix = "matrix"
    columns = "columns"


def export(
    model_path: ModelPath,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    kind: Annotated[
        Format | None, typer.Option("--format", help="By default, from OUT: .onnx, .tl or .treelite.")
    ] = None,
    dtype: Annotated[Dtype, typer.Option(help="The type of an ONNX model's numbers.")] = Dtype.float64,
    inputs: Annotated[
        Inputs, typer.Option(help="What an ONNX model takes: one encoded matrix, or each column by its name.")
    ] = Inputs.matrix,
) -> None:
    """Write a model for ONNX Runtime or Treelite."""
    kind = kind or {".onnx": Format.onnx, ".tl": Format.treelite, ".treelite": Format.treelite}.get(
        output.suffix.lower()
    )
    if kind is None:
        raise ValueError(
            f"The name {output} does not say which format to write. Add --format onnx or --format treelite."
        )
    if kind == Format.treelite and (dtype, inputs) != (Dtype.float64, Inputs.matrix):
        raise ValueError("--dtype and --inputs are for ONNX. A Treelite model takes a float64 matrix.")
    with writing(output, model_path) as temporary:
        from quickwood.cli.recipe import open_model
        from quickwood.convert import to_onnx
        from quickwood.convert.treelite_export import treelite_pieces
        from quickwood.estimators.base import fitted_of

        model = open_model(model_path)
        with (temporary or output).open("wb") as file:
            if kind == Format.treelite:
                file.writelines(treelite_pieces(model))
            else:
                file.write((exported := to_onnx(model, dtype.value, inputs.value)).SerializeToString())
    if inputs == Inputs.columns:
        display.say(f"Wrote {output}. Each input has one value for each row.")
        display.table(["Input", "Send"], ([own.name, own.doc_string] for own in exported.graph.input), "ll")
        return
    schema = fitted_of(model).schema
    display.say(
        f"Wrote {output}. It takes a {dtype} matrix of {counted(schema.n_columns, 'column')}, in the order that "
        f"quickwood show lists them{', and then four for each date' * bool(schema.calendars)}. "
        "quickwood.convert.encode makes one from a table."
    )
