"""A folder of Parquet files, read on this machine."""

from contextlib import nullcontext as as_one_file  # `quickwood.tables` reads a folder as it is

__all__ = ["as_one_file"]
