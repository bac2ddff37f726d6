"""What the caller may set, and how decisions and errors point to it."""

import contextlib
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from quickwood.support.docstrings import documented
from quickwood.tables.cells import MISSING_IN_VALUES

_LONGEST_SHOWN = 60


@documented
@dataclass(frozen=True)
class Option:
    """One setting, which can be spelled for Python, by `str`, or for the command line.

    Attributes
    ----------
    name : str
        A parameter of `inspect_table`.
    value : object
        With None, the option is just its name.
    flag : str
        As the command line spells it.

    Examples
    --------
    >>> from quickwood.tables import Option
    >>> print(Option("not_na", "NA"), Option("not_na", "NA").flag)
    not_na='NA' --not-na NA
    """

    name: str
    value: Any = None

    def __str__(self) -> str:
        return f"{self.name}={'...' if self.value is None else repr(self.value)}"

    @property
    def flag(self) -> str:
        name = self.name.replace("_", "-")
        if self.value is None or isinstance(self.value, bool):
            return f"--no-{name}" if self.value is False else f"--{name}"
        if isinstance(self.value, list):
            return " ".join(Option(self.name, value).flag for value in self.value)
        text = str(self.value)
        quoted = shlex.quote(text) if text.isprintable() else f"${text!r}"  # as bash and zsh take escapes
        return f"--{name}{'=' if text.startswith('-') else ' '}{quoted}"


@documented
@dataclass(frozen=True)
class Decision:
    """Something that the reader settled by itself, about one column or else about the file.

    Attributes
    ----------
    text : str
        What was settled.
    override : Option or None
        The setting that would settle it otherwise.
    column : str or None
        None if it is about the file.

    Examples
    --------
    {pets.csv}
    >>> from quickwood.tables import inspect_table
    >>> print(inspect_table("pets.csv")[1][-1])
    'Weight': with a decimal comma (override: decimal='.')
    """

    text: str
    override: Option | None = None
    column: str | None = None

    def __str__(self) -> str:
        about = "" if self.column is None else f"{self.column!r}: "
        return about + self.text + (f" (override: {self.override})" if self.override else "")


@documented
class TableError(ValueError):
    """A file that cannot be read, or can be read in several ways. It is a ValueError.

    Parameters
    ----------
    problem : str
        What is wrong, with the file, column, row and value.
    *fixes : Option
        Any one of them gets past it. Both parameters are kept as attributes.

    Examples
    --------
    >>> from quickwood.tables import Option, TableError
    >>> print(TableError("1.234 is ambiguous.", Option("decimal", ",")))
    1.234 is ambiguous. Use decimal=','.
    """

    def __init__(self, problem: str, *fixes: Option) -> None:
        super().__init__(problem, *fixes)
        self.problem, self.fixes = problem, fixes

    def __str__(self) -> str:
        return self._with([str(fix) for fix in self.fixes])

    @documented
    def add_to(self, name: str, given: Iterable[Any]) -> None:
        """Repeat in the advice what an option lists already, since setting the option replaces its list.

        Parameters
        ----------
        name : str
            Of an option that takes a list.
        given : list
            What it holds.

        Examples
        --------
        >>> from quickwood.tables import Option, TableError
        >>> error = TableError("'x' is no number.", Option("na", "x"))
        >>> error.add_to("na", ["-"])
        >>> print(error)
        'x' is no number. Use na=['-', 'x'].
        """
        if given := list(given):
            self.fixes = tuple(
                Option(name, [*given, *several(fix.value)]) if fix.name == name else fix for fix in self.fixes
            )

    @documented
    def with_flags(self) -> str:
        """Give the message for someone at the command line.

        Examples
        --------
        >>> from quickwood.tables import Option, TableError
        >>> TableError("1.234 is ambiguous.", Option("decimal", ",")).with_flags()
        '1.234 is ambiguous. Use --decimal ,.'
        """
        return self._with([fix.flag for fix in self.fixes])

    def _with(self, fixes: list[str]) -> str:
        return f"{self.problem} Use {' or '.join(fixes)}." if fixes else self.problem


class ColumnError(TableError):
    """A column that cannot be read at all. Only where columns can be dropped does it become advice to do so."""

    def __init__(self, problem: str, column: str) -> None:
        super().__init__(problem)
        self.args, self.column = (problem, column), column


@contextlib.contextmanager
def unreadable(file: str) -> Iterator[None]:
    """Failures of the system or of Arrow inside the block name the file."""
    try:
        yield
    except (OSError, EOFError, pa.ArrowException) as error:
        reason = getattr(error, "strerror", None) or str(error)
        raise TableError(f"{file} cannot be read: {' '.join(reason.split())[:200].rstrip('.')}.") from error


@dataclass(frozen=True)
class Options:
    """How to read a file. None leaves the matter to the reader."""

    header: bool | None = None
    skip: int | None = None
    sheet: str | int | None = None
    delimiter: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    na: Any = ()
    not_na: Any = ()

    def __post_init__(self) -> None:
        for name in ("na", "not_na"):
            object.__setattr__(self, name, tuple(str(marker).strip() for marker in several(getattr(self, name))))
        if self.delimiter in ("\\t", "tab"):
            object.__setattr__(self, "delimiter", "\t")
        if self.delimiter is not None and (len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n\0'):
            raise TableError(f"The delimiter must be one ASCII character, or 'tab', not {self.delimiter!r}.")
        if self.decimal not in (None, ".", ","):
            raise TableError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if not (self.header is None or isinstance(self.header, bool)):
            raise TableError(f"header is True, False or None, not {self.header!r}. To pass over rows, set skip.")
        try:
            if self.date_format:
                datetime.strptime(datetime(2000, 1, 1, tzinfo=UTC).strftime(self.date_format), self.date_format)
        except (ValueError, re.error) as error:
            raise TableError(f"{self.date_format!r} is not a date format, as '%d/%m/%Y' is.") from error
        if self.skip is not None and self.skip < 0:
            raise TableError(f"The number of rows to skip cannot be {self.skip}.")

    @property
    def marks(self) -> list[str]:
        """The decimal marks to try."""
        return [self.decimal] if self.decimal else [".", ","]

    @property
    def missing_in_values(self) -> set[str]:
        return set(MISSING_IN_VALUES).difference(self.not_na)


def bad_column(file: str, name: str, problem: str) -> ColumnError:
    return ColumnError(f"{file}, column {shown(name)}: {problem}.", name)


def no_rows(file: str) -> TableError:
    return TableError(f"{file} has a header but no rows.")


def several(given: Any) -> list[Any]:
    """An option that takes a list also takes one item."""
    return (
        [] if given is None else list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    )


def shown(value: Any) -> str:
    """Text from the data, on one short line."""
    text = str(value)
    return repr(text if len(text) <= _LONGEST_SHOWN else text[:_LONGEST_SHOWN] + "...")
