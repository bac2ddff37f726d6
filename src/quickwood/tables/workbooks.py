"""Copies a sheet of a workbook to CSV, so that both meet the same rules."""

import csv
import datetime
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from quickwood.support.extras import require
from quickwood.tables.cells import folded, texts
from quickwood.tables.numbers import reads_either_way
from quickwood.tables.options import Decision, Option, Options, TableError, shown


def copy_sheet(path: Path, file: str, options: Options, copy: Path) -> list[Decision]:
    """The default sheet is the first visible one that is more than a cover: it has two rows and two columns."""
    sheet, mark = options.sheet, options.decimal or "."
    calamine = require("python_calamine", "cli")
    try:
        with path.open("rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        names = workbook.sheet_names
        visible = [own.name for own in workbook.sheets_metadata if own.visible == calamine.SheetVisibleEnum.Visible]
        candidates = visible if sheet is None else [_find_sheet(names, sheet, file)]
        chosen = _first_table(workbook.get_sheet_by_name(name, load_merged_cells=False) for name in candidates)
    except calamine.CalamineError as error:
        raise TableError(f"{file} is not a workbook that can be read: {error}.") from error
    if chosen is None:
        raise TableError(f"{file} is empty." if sheet is None else f"{file}: the sheet {sheet!r} is empty.")
    rows = chosen.to_python(skip_empty_area=False)
    if options.decimal is None:
        _refuse_ambiguous_text(rows, file)
    with copy.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows([_spelled(cell, mark) for cell in row] for row in rows)
    other = next((name for name in names if name != chosen.name), None)
    return [Decision(f"sheet {shown(chosen.name)}", other and Option("sheet", other))]


def _refuse_ambiguous_text(rows: list[list[Any]], file: str) -> None:
    """In the copy, the text 1.234 would pass for a number cell, whose point is always a decimal one."""
    for place, column in enumerate(zip(*rows, strict=True)):
        marked = [cell for cell in column if isinstance(cell, str) and re.fullmatch(r"-?\d+[.,][\d.,]+", cell.strip())]
        if marked and reads_either_way(pa.chunked_array([texts(map(str.strip, marked))])):
            where = f"{file}, column {place + 1}, row {column.index(marked[0]) + 1}"
            problem = f"{where}: the text {shown(marked[0])} could have decimals or thousands."
            raise TableError(problem, Option("decimal", "."), Option("decimal", ","))


def _first_table(sheets: Iterable[Any]) -> Any:
    smaller = []
    for sheet in sheets:
        if sheet.height > 1 and sheet.width > 1:
            return sheet
        smaller += [sheet] if sheet.height else []
    return max(smaller, key=lambda sheet: sheet.height, default=None)


def _find_sheet(names: list[str], sheet: str | int, file: str) -> str:
    for name in names:
        if isinstance(sheet, str) and folded(name) == folded(sheet):
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise TableError(f"{file} has no sheet {sheet!r}. It has {', '.join(map(shown, names))}.")


def _spelled(cell: Any, mark: str) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float):
        return str(int(cell)) if cell.is_integer() and abs(cell) < 2**63 else str(cell).replace(".", mark)
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)
