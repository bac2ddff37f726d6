"""The `quickwood` command. Each command imports what is heavy only when it runs, so help and mistakes are quick."""

import gc
import importlib.util
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from quickwood.support.wording import printable

_NEEDED = ("typer", "rich", "pyarrow")
_MOST_WARNINGS = 10


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    """Run a command and exit: with 0, with 1 for bad input, or with 2 for bad usage."""
    if not all(map(importlib.util.find_spec, _NEEDED)):
        _fail('The command line needs the "cli" extra: pip install "quickwood[cli]"')
    gc.set_threshold(100_000)  # importing makes many objects and no garbage
    from quickwood.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _WarningLines()
            status = app(list(sys.argv[1:] if arguments is None else arguments) or ["--help"], "quickwood", None, False)
        sys.stdout.flush()
    except BrokenPipeError:  # the reader, such as head, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 1
    except KeyboardInterrupt:
        status = 130
    except Exception as error:
        if os.environ.get("QUICKWOOD_TRACEBACK"):
            raise
        _fail(_describe(error), getattr(error, "exit_code", 1))
    sys.exit(status or 0)


def _describe(error: Exception) -> str:
    for method in ("format_message", "with_flags"):  # a mistake in the arguments, or in a table
        if hasattr(error, method):
            return str(getattr(error, method)())
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    expected = isinstance(error, ValueError | TypeError | OSError | ImportError | RuntimeError)
    return str(error) if expected else f"{type(error).__name__}: {error} (QUICKWOOD_TRACEBACK=1 shows where)"


def _fail(message: str, status: int = 1) -> NoReturn:
    print(f"Error: {printable(message)}", file=sys.stderr)
    sys.exit(status)


class _WarningLines:
    """Shows each warning once, as one line. A streamed file could otherwise give one for every batch."""

    def __init__(self) -> None:
        self.shown: set[str] = set()

    def __call__(self, message: Warning | str, *_: object, **__: object) -> None:
        if (text := printable(message)) not in self.shown and len(self.shown) < _MOST_WARNINGS:
            self.shown.add(text)
            more = " Further warnings are not shown." * (len(self.shown) == _MOST_WARNINGS)
            print(f"Warning: {text}{more}", file=sys.stderr)
