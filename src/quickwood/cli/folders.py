"""A folder of Parquet files, read on this machine."""

import contextlib
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from quickwood.cli.output import write_tables
from quickwood.tables import TableError


@contextlib.contextmanager
def as_one_file(data: str) -> Iterator[str]:
    """The path itself, or for a folder a temporary file with all of its rows. Errors still name the folder."""
    if not Path(data).is_dir():
        yield data
        return
    with tempfile.TemporaryDirectory(prefix="quickwood-") as scratch:
        joined = Path(scratch, "joined.parquet")
        try:
            write_tables(_tables_in(Path(data)), joined)
        except pa.ArrowException as error:
            raise ValueError(f"{data} cannot be read as one table: {error}") from error
        try:
            yield str(joined)
        except TableError as error:
            raise TableError(error.problem.replace(str(joined), data), *error.fixes) from error


def _tables_in(folder: Path) -> Iterator[pa.Table]:
    from pyarrow import dataset

    base = str(folder.resolve())
    files = [str(path) for path in Path(base).rglob("[!._]*") if path.suffix in (".parquet", ".parq", ".pq")]
    if not (files := [name for name in files if Path(name).is_file()]):
        raise ValueError(f"{folder} holds no Parquet files.")
    # As in Dask, part.10 comes after part.9.
    files.sort(key=lambda name: [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)])
    whole = dataset.dataset(files, partitioning="hive", partition_base_dir=base)
    yield whole.schema.empty_table()
    for part in whole.get_fragments():
        yield from (pa.table(batch) for batch in part.to_batches(whole.schema, batch_readahead=1))
