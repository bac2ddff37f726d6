"""The list of commands."""

from typing import Annotated

import typer

import quickwood
from quickwood.cli import examine, fit, model_file, predict
from quickwood.cli.options import with_option_groups

app = typer.Typer(add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"quickwood {quickwood.__version__}")
        raise typer.Exit


@app.callback()
def _program(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Random forests: from a table to a model, an honest score and predictions."""


def warmup() -> None:
    """Compile ahead of time, as when building a container image."""
    from quickwood.native.routines import compile_together
    from quickwood.native.usual import usual_code

    code = usual_code()
    compile_together(code.values())
    print(f"Ready: {len(code)} routines")


for command in (
    fit.fit,
    predict.predict,
    examine.evaluate,
    examine.explain,
    examine.report,
    model_file.show,
    model_file.export,
    warmup,
):
    app.command()(with_option_groups(command))
