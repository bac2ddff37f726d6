"""Copies a sheet of a workbook to CSV, so that both meet the same rules."""

import csv
import datetime
from pathlib import Path
from typing import Any

from quickwood.extras import require
from quickwood.tables.cells import folded
from quickwood.tables.options import Decision, Option, TableError, shown


def copy_sheet(path: Path, file: str, sheet: str | int | None, copy: Path) -> list[Decision]:
    """`sheet` is a name, or a position counted from 1. The default is the first visible sheet that holds anything."""
    calamine = require("python_calamine", "cli")
    try:
        with path.open("rb") as stream:
            workbook = calamine.CalamineWorkbook.from_filelike(stream)
        names = workbook.sheet_names
        visible = [own.name for own in workbook.sheets_metadata if own.visible == calamine.SheetVisibleEnum.Visible]
        sheets = map(workbook.get_sheet_by_name, visible if sheet is None else [_find_sheet(names, sheet, file)])
        chosen = next((own for own in sheets if own.start is not None), None)
    except calamine.CalamineError as error:
        raise TableError(f"{file} is not a workbook that can be read: {error}.") from error
    if chosen is None:
        raise TableError(f"{file} is empty." if sheet is None else f"{file}: the sheet {sheet!r} is empty.")
    with copy.open("w", encoding="utf-8", newline="") as text:
        csv.writer(text).writerows(map(_spelled, row) for row in chosen.to_python(skip_empty_area=False))
    other = next((name for name in names if name != chosen.name), None)
    return [Decision(f"sheet {shown(chosen.name)}", other and Option("sheet", other))]


def _find_sheet(names: list[str], sheet: str | int, file: str) -> str:
    for name in names:
        if isinstance(sheet, str) and folded(name) == folded(sheet):
            return name
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    raise TableError(f"{file} has no sheet {sheet!r}. It has {', '.join(map(shown, names))}.")


def _spelled(cell: Any) -> str:
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return str(int(cell))
    if isinstance(cell, datetime.timedelta):
        minutes, seconds = divmod(abs(cell).total_seconds(), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    return str(cell)
