"""Writes results: whole or not at all, never over an input, and with text that a spreadsheet will not run."""

import contextlib
import gzip
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from quickwood.support.files import replacing

_FORMULA = r"^(\s*[=+@-]|[\t\r])"
_HARMLESS = r"^\s*([+-]?[\d.,]+([eE][+-]?\d+)?%?|[+-]+|[+-]inf)\s*$"  # signed numbers, and bare signs
_STRUCTURAL = r'[,;"\t\r\n]'  # a spreadsheet may split at any of the three delimiters
_TERMINAL_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"


@contextlib.contextmanager
def writing(output: Path | None, *inputs: str | Path) -> Iterator[Path | None]:
    """The temporary path to write, if there is an output. Entered before the work, a bad path fails at once."""
    if output is None:
        yield None
        return
    for source in inputs if output.is_file() else ():
        if source == "-":
            is_input = os.path.samestat(output.stat(), os.fstat(sys.stdin.fileno()))
        else:
            is_input = Path(source).exists() and any(map(Path(source).samefile, (output, *output.resolve().parents)))
        if is_input:
            raise ValueError(f"{output} is an input of this command, so it will not be overwritten. Choose another -o.")
    with replacing(output) as temporary:
        yield temporary


def write_tables(tables: Iterable[Any], path: Path | None) -> None:
    """Arrow tables, one after another: as Parquet or CSV by the path's suffix, or as CSV to standard output."""
    suffix = path.suffix.lower() if path else ""
    if suffix == ".xlsx":
        raise ValueError("Predictions are written as CSV or Parquet. Name a .csv file, which a spreadsheet opens.")
    if path is None:
        _write_csv(tables, sys.stdout.buffer, ",")
    elif suffix in (".parquet", ".pq"):
        _write_parquet(tables, path)
    else:
        with gzip.open(path, "wb", 3) if suffix == ".gz" else path.open("wb") as sink:
            _write_csv(tables, sink, "\t" if suffix == ".tsv" else ",")


def _write_parquet(tables: Iterable[Any], path: Path) -> None:
    from pyarrow import parquet

    with contextlib.ExitStack() as stack:
        writer = None
        for table in tables:
            writer = writer or stack.enter_context(parquet.ParquetWriter(path, table.schema))
            writer.write_table(table.cast(writer.schema))


def _write_csv(tables: Iterable[Any], sink: Any, delimiter: str) -> None:
    import pyarrow as pa
    from pyarrow import compute, csv

    def write(table: Any) -> None:
        columns, quoted = table.columns, False
        for at, column in enumerate(columns):
            if not pa.types.is_primitive(column.type):
                columns[at] = text = _as_inert_text(column.cast(pa.string()), sink.isatty())
                quoted |= compute.any(compute.match_substring_regex(text.unique(), _STRUCTURAL)).as_py() or False
        # Arrow quotes either all text or none.
        options = csv.WriteOptions(
            include_header=False, delimiter=delimiter, quoting_style="needed" if quoted else "none"
        )
        buffer = pa.BufferOutputStream()
        csv.write_csv(pa.table(columns, table.column_names), buffer, options)
        sink.write(buffer.getvalue())

    for number, table in enumerate(tables):
        if not number:
            write(pa.table({name: [name] for name in table.column_names}))
        write(table)


def _as_inert_text(text: Any, for_terminal: bool) -> Any:
    """An apostrophe goes before what a spreadsheet would take for a formula."""
    from pyarrow import compute

    distinct = text.unique()
    formulas = distinct.filter(compute.match_substring_regex(distinct, _FORMULA))
    formulas = formulas.filter(compute.invert(compute.match_substring_regex(formulas, _HARMLESS)))
    if len(formulas):
        text = compute.if_else(compute.is_in(text, formulas), compute.binary_join_element_wise("'", text, ""), text)
    return compute.replace_substring_regex(text, _TERMINAL_CONTROL, "\ufffd") if for_terminal else text
