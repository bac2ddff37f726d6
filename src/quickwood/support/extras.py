"""Imports what only an optional extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an error that names the extra to install."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f'This needs {module}, from the "{extra}" extra: pip install "quickwood[{extra}]"') from error
