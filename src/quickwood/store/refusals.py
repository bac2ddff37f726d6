"""How a model from outside is refused: always with a ValueError that says why."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def is_whole(number: Any, least: int, most: int) -> bool:
    return type(number) is int and least <= number <= most


@contextlib.contextmanager
def refusing(action: str) -> Iterator[None]:
    """A field that is absent or of the wrong type needs no check of its own: using it raises, and ends up here."""
    try:
        yield
    except _MALFORMED as error:
        is_clear = isinstance(error, ValueError) and not isinstance(error, UnicodeError | json.JSONDecodeError)
        cause = str(error).rstrip(".") if is_clear else f"it is malformed ({error!r})"
        raise ValueError(f"Cannot {action}: {cause:.500}.") from error
