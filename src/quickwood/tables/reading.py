"""Reads a whole file, and works out what each column holds."""

import os
from collections.abc import Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from quickwood.support.docstrings import documented
from quickwood.support.parallel import map_each
from quickwood.support.wording import counted
from quickwood.tables import dates, numbers
from quickwood.tables.cells import Cells, is_ordered, n_true, plain, without
from quickwood.tables.kinds import fits_date_format, guess_kind
from quickwood.tables.layout import Expected
from quickwood.tables.names import Finder, with_origin
from quickwood.tables.options import ColumnError, Decision, Option, Options, TableError, no_rows, several, shown
from quickwood.tables.rows import filled_rows, is_total
from quickwood.tables.sources import Source, opened
from quickwood.tables.spellings import Guess, Place, disagreement, narrowed
from quickwood.tables.typed import as_text, in_declared_order, kind_of, simplified

Columns = Iterable[str | int] | str | int
_SPELLINGS = {
    ",": ("with a decimal comma", Option("decimal", ".")),
    dates.DAY_FIRST: ("with the day first", Option("date_format", dates.MONTH_FIRST)),
    dates.MONTH_FIRST: ("with the month first", Option("date_format", dates.DAY_FIRST)),
    dates.YEAR_FIRST: ("with the year first", Option("date_format", dates.DAY_FIRST)),
}


@documented
def read_table(path: str | os.PathLike[str], **options: Any) -> pa.Table:
    """A CSV, TSV, Parquet, Feather or Excel file, or a folder of Parquet files, as a table for the estimators.

    Parameters
    ----------
    **options : keywords
        Those of `inspect_table`.

    Returns
    -------
    pyarrow.Table
        A file that is faulty or ambiguous raises `TableError`.

    Examples
    --------
    {pets.csv}
    >>> from quickwood.tables import read_table
    >>> read_table("pets.csv").to_pydict()
    {'Kind': ['cat', 'dog', 'dog'], 'Weight': [4.5, 21.25, 9.5]}
    """
    return inspect_table(path, **options)[0]


@documented
def inspect_table(
    path: str | os.PathLike[str],
    *,
    header: bool | None = None,
    skip: int | None = None,
    sheet: str | int | None = None,
    delimiter: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    na: Iterable[str | float] | str | float = (),
    not_na: Iterable[str] | str = (),
    categorical: Columns = (),
    numeric: Columns = (),
    drop: Columns = (),
) -> tuple[pa.Table, list[Decision]]:
    """Read a table as `read_table` does, and tell each decision that this took.

    None leaves a matter to the reader. Columns and sheets are given by name, or by position from 1. An option that
    takes a list also takes one item.

    Parameters
    ----------
    header : bool or None
        Whether the first row of the table holds names.
    skip : int or None
        The number of rows above the table.
    sheet : str, int or None
        Of a workbook. By default it is the first visible one with two rows and two columns.
    delimiter : str or None
        One character, or "tab". " " also stands for runs of spaces and tabs.
    encoding : str or None
        A codec of Python, such as "cp1250".
    decimal : ".", "," or None
        The decimal mark.
    date_format : str or None
        "%d/%m/%Y", "%m/%d/%Y" or "%y/%m/%d" set the order, for any separator and time of day. Any other `strptime`
        format must match exactly. Text in Parquet or Feather that fits it becomes dates.
    na : list
        More markers of a missing value. -200 also matches -200.0.
    not_na : list
        Usual markers that are to stay values.
    categorical : list
        Columns to keep as text, in their own letter case and without a declared order.
    numeric : list
        Columns to read as numbers. Any other cell becomes missing, and a decision counts them.
    drop : list
        Columns to leave out, without working out their kind.

    Returns
    -------
    table : pyarrow.Table
        The estimators take it as it is.
    decisions : list of Decision
        Those about the file, and then those about each column.

    Examples
    --------
    {pets.csv}
    >>> from quickwood.tables import inspect_table
    >>> table, decisions = inspect_table("pets.csv", categorical="weight", drop=1)
    >>> table.to_pydict()
    {'Weight': ['4,5', '21,25', '9,5']}
    """
    options = Options(header, skip, sheet, delimiter, encoding, decimal, date_format, na, not_na)
    with opened(path, options, Expected()) as source:
        finder = Finder(source.names, source.file)
        forced = {finder.place(key): "number" for key in several(numeric)}
        forced |= {finder.place(key): "category" for key in several(categorical)}
        dropped = {finder.place(key) for key in several(drop)}
        try:
            table, decisions = _typed_table(source, options, forced, dropped)
        except TableError as error:
            if isinstance(error, ColumnError):
                error.fixes = (Option("drop", error.column),)
            for name, given in (("numeric", numeric), ("categorical", categorical), ("drop", drop)):
                error.add_to(name, several(given))
            raise
        return with_origin(table, source.names, source.file), [*source.decisions, *decisions]


def _typed_table(
    source: Source, options: Options, forced: dict[int, str], dropped: set[int]
) -> tuple[pa.Table, list[Decision]]:
    places = [at for at, named in enumerate(source.named) if at not in dropped and (named or not source.typed)]
    if not places:
        raise TableError(f"{source.file} has no columns left to read.")
    raw, decisions = source.read(set(range(len(source.names))).difference(places)), []
    if not source.typed and is_total(raw):
        decisions.append(Decision(f"skipped row {source.row_number(len(raw) - 1)}, which holds totals"))
        raw = raw.slice(0, len(raw) - 1)
    filled = None if source.typed else filled_rows(raw)
    if not (len(raw) if filled is None else n_true(filled)):
        raise no_rows(source.file)

    def guess(at: int) -> Guess:
        place, cells = Place(source, source.names[at]), raw.column(at)
        if not source.typed:
            return guess_kind(cells, place, options, forced.get(at), filled)
        return stored_guess(cells, place, options, forced.get(at))

    guesses = dict(zip(places, map_each(guess, places, pa.cpu_count() if len(raw) > 20_000 else 1), strict=True))
    if void := [
        at for at in places if guesses[at].kind == "empty" and not source.named[at] and not guesses[at].markers
    ]:
        decisions.append(Decision(f"skipped {counted(len(void), 'column')} with no name and no values"))
    if filled is not None:
        decisions.append(Decision(f"skipped {counted(len(raw) - n_true(filled), 'empty row')}"))
    found = {spelling for own in guesses.values() if len(own.readings) == 1 for spelling in own.readings}
    columns = {}
    for at in sorted(set(places).difference(void)):
        name = source.names[at]
        columns[name] = _settled(guesses[at], Place(source, name), found, options.na)
        decisions += _decisions(guesses[at], name, options)
    if not columns:
        raise TableError(f"{source.file} has no columns left to read.")
    table = pa.Table.from_arrays(list(columns.values()), list(columns))
    return table if filled is None else table.filter(filled), decisions


def stored_guess(cells: Cells, place: Place, options: Options, forced: str | None) -> Guess:
    """A stored type stands, unless an option says otherwise."""
    if is_ordered(cells.type) and not forced:
        cells = in_declared_order(cells, place, lambda levels: without(levels, options.na)[0])
        return Guess(kind_of(cells), {"": cells}, cells)
    cells = simplified(cells, place, options.na)
    if forced == "category":
        cells = as_text(cells, place)
    elif kind_of(cells) == "category" and (forced or fits_date_format(cells.drop_null()[:1000], options)):
        return guess_kind(cells, place, options, forced, None)
    return Guess(kind_of(cells), {"": cells}, cells)


def _settled(guess: Guess, place: Place, found: set[str], na: tuple[str, ...]) -> Cells:
    """The values. Where the column alone leaves its spelling open, the other columns may settle it."""
    if disagreement(guess.readings) is not None:
        guess.readings = narrowed(guess.readings, found)
        place.refuse_ambiguous(guess.cells, guess.readings)
    values = next(iter(guess.readings.values()))
    if guess.kind == "number" and not place.source.typed:
        for marker in na:
            before, values = values.null_count, numbers.without_values(values, [marker])
            if values.null_count > before and marker not in guess.markers:
                guess.markers.append(marker)
    return values


def _decisions(guess: Guess, name: str, options: Options) -> list[Decision]:
    """One for the kind, and one for each further choice."""
    values = next(iter(guess.readings.values()))
    if guess.kind == "empty":
        return [Decision("no values", None, name)]
    text, override = guess.kind, Option("categorical", name)
    if guess.kind == "category":
        text, override = (
            f"category with {counted(pc.count_distinct(plain(values)).as_py(), 'level')}",
            Option("numeric", name),
        )
    notes = [(text, override), *guess.notes]
    if len(guess.readings) == 1 and (spelling := _SPELLINGS.get(next(iter(guess.readings)))):
        notes.append(spelling)
    if guess.markers:
        own = [marker for marker in guess.markers if marker not in options.na]
        notes.append(
            (
                f"{', '.join(map(shown, guess.markers))} taken as missing",
                Option("not_na", own[0]) if own else Option("na"),
            )
        )
    return [Decision(text, override, name) for text, override in notes]
