"""What reading a file adds to a fit: python benchmarks/tables.py DATA_FOLDER"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from timing import best_time
from workloads import synthetic

from quickwood import RandomForestClassifier
from quickwood.data.schema import Schema
from quickwood.tables import read_table, stream_table

FIT_TREES, FULL_TREES = 20, 100
STREAM = """
import re, sys
from quickwood.data.schema import Schema
from quickwood.tables import stream_table
for _ in stream_table(sys.argv[1], Schema(28, tuple(f"x{at}" for at in range(28))), keep="target"):
    pass
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def python(code, *arguments):
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], check=True, capture_output=True).stdout


def write_csv(path, X, y, copies=1):
    table = pa.table({**{f"x{at}": np.ascontiguousarray(X[:, at]) for at in range(X.shape[1])}, "target": y})
    pa.csv.write_csv(table, path)
    rows = path.read_bytes().partition(b"\n")[2]
    with path.open("ab") as file:
        for _ in range(copies - 1):
            file.write(rows)
    return Schema(X.shape[1], tuple(table.column_names[:-1]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument(
        "--copies", type=int, default=3, help="of those rows in the streamed file; 10 takes 3 GB of disk"
    )
    given = parser.parse_args()
    X, y = synthetic(given.rows)
    RandomForestClassifier(2).fit(X[:1000], y[:1000])
    fit = best_time(RandomForestClassifier(FIT_TREES).fit, X, y) * FULL_TREES / FIT_TREES
    small = Path(given.folder, "raw", "Telco-Customer-Churn.csv")
    cold = best_time(python, "import sys, quickwood.tables as t; t.read_table(sys.argv[1])", small, budget=2)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "large.csv")
        schema = write_csv(path, X, y)
        ours, bare = (best_time(read, path, budget=3) for read in (read_table, pa.csv.read_csv))
        streamed = best_time(lambda: sum(len(batch.features) for batch in stream_table(path, schema)))
        write_csv(path, X, y, given.copies)
        peak = int(python(STREAM, path)) / 1024
    print("| measure | result |\n|---|---|")
    versus = f"over the {FULL_TREES}-tree fit (scaled from {FIT_TREES} trees)"
    print(f"| read {given.rows:,} x 28 CSV, {versus} | {ours / fit:.2f} ({ours:.2f} s) |")
    print(f"| the same, over Arrow's bare reader | {ours / bare:.2f} |")
    print(f"| the same streamed, over Arrow's bare reader | {streamed / bare:.2f} |")
    print(f"| read 7,043 x 21 CSV, whole process | {cold:.2f} s |")
    print(f"| stream {given.rows * given.copies:,} x 28 CSV, peak memory | {peak:.0f} MB |")


if __name__ == "__main__":
    main()
