"""The header, and the titles and units around it, where they come again because files were joined."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.tables.cells import BYTE_ORDER_MARK, folded, texts
from quickwood.tables.dialects import Row


def content(row: Row) -> tuple[str, ...]:
    return tuple(filter(None, map(folded, row)))


class Repeats:
    """Knows the rows above the data by their own cells: those that the data do not hold.

    Without such a cell, a row of data might equal the header by chance, and none is taken for a repeat.
    """

    def __init__(self, above: Sequence[Row], header: Row, own: Sequence[Sequence[int]]) -> None:
        """`own` has the places of such cells for each row of `above`, among which is the header."""
        self._rows = {content(row) for row, places in zip(above, own, strict=True) if places}
        self._watched = {place for places in own for place in (*places[:1], *places[-1:])}
        cells = {row[place] for row, places in zip(above, own, strict=True) for place in places}
        self._signs = {spell(cell) for cell in cells for spell in (str, str.lower, str.upper, str.title)}
        self._own_names, self._n_names = set(map(folded, cells)).intersection(content(header)), len(content(header))

    def may_be_in(self, table: pa.Table) -> bool:
        """A quick look at a column or two."""
        marked = (BYTE_ORDER_MARK + form.format(sign) for sign in self._signs for form in ("{}", '"{}"'))
        signs = texts([*self._signs, *marked])
        columns = (table.column(place) for place in self._watched if place < table.num_columns)
        return any(pc.any(pc.is_in(pc.ascii_trim_whitespace(cells), signs)).as_py() for cells in columns)

    def may_be(self, row: Row) -> bool:
        """The same for one row."""
        for place in self._watched:  # noqa: SIM110  (a generator would slow down every row)
            if row and row[min(place, len(row) - 1)].strip() in self._signs:
                return True
        return False

    def is_repeat(self, row: Row) -> bool:
        return content(row) in self._rows

    def is_other_header(self, row: Row) -> bool:
        """With the names in another order, or with some other names."""
        return len(self._own_names.intersection(content(row))) > max(1, self._n_names // 2)
