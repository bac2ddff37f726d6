"""Reads CSV, TSV, Parquet, Feather and Excel files into Arrow tables that estimators take as they are."""

from quickwood.support.extras import require

require("pyarrow", "cli")

from quickwood.tables.names import find_column  # noqa: E402
from quickwood.tables.options import Decision, Option, TableError  # noqa: E402
from quickwood.tables.reading import inspect_table, read_table  # noqa: E402
from quickwood.tables.streaming import stream_table  # noqa: E402

__all__ = ["Decision", "Option", "TableError", "find_column", "inspect_table", "read_table", "stream_table"]
