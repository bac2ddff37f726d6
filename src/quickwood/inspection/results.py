"""What every result can do: print as a table, in a terminal or a notebook, and become a data frame."""

import html
from typing import Any

import narwhals as nw
import numpy as np

from quickwood.support.docstrings import documented
from quickwood.support.wording import printable

_MOST_ROWS, _MOST_COLUMNS = 30, 12


class Result:
    def _title(self) -> str:
        raise NotImplementedError

    def _columns(self) -> dict[str, Any]:
        """The whole result as a table."""
        raise NotImplementedError

    def _summary(self) -> dict[str, Any]:
        """The table that is printed."""
        return self._columns()

    @documented
    def to_frame(self, backend: Any = "pandas") -> Any:
        """Give the whole result as a data frame.

        Parameters
        ----------
        backend : "pandas", "polars" or "pyarrow"
            The library whose frame it is.

        Examples
        --------
        {classifier}
        >>> from quickwood.inspection import unbiased_importance
        >>> list(unbiased_importance(model, X, y).to_frame().columns)
        ['feature', 'importance', 'std', 'std_error']
        """
        return nw.from_dict(self._columns(), backend=backend).to_native()

    def _shown(self) -> tuple[list[list[str]], str]:
        """Columns of text, each headed by its name, and a note of what was left out."""
        columns = list(self._summary().items())
        hidden = {"rows": len(columns[0][1]) - _MOST_ROWS, "columns": len(columns) - _MOST_COLUMNS}
        note = " and ".join(f"{count} more {what}" for what, count in hidden.items() if count > 0)
        shown = [[printable(name), *map(as_text, cells[:_MOST_ROWS])] for name, cells in columns[:_MOST_COLUMNS]]
        return shown, note and f"({note}: see to_frame())"

    def __repr__(self) -> str:
        columns, note = self._shown()
        widths = [max(map(len, column)) for column in columns]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in zip(*columns, strict=True)
        ]
        return "\n".join([printable(self._title()), *lines, note]).rstrip()

    def _repr_html_(self) -> str:
        columns, note = self._shown()
        rows = "".join(
            "<tr>"
            + "".join(f"<t{'d' if at else 'h'}>{html.escape(cell)}</t{'d' if at else 'h'}>" for cell in row)
            + "</tr>"
            for at, row in enumerate(zip(*columns, strict=True))
        )
        return f"<table><caption>{html.escape(self._title())}</caption>{rows}</table>{note}"


def as_text(cell: Any) -> str:
    return f"{cell:.4g}" if isinstance(cell, float | np.floating) else printable(cell)


def largest_first(numbers: np.ndarray) -> np.ndarray:
    return np.argsort(-numbers, kind="stable")
