"""The time and memory of some commands: python benchmarks/command_line.py DATA_FOLDER [--rows N]

Commands run as whole processes, after a run on a small file that leaves their code compiled.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.csv"


def command(*arguments):
    """Seconds, and peak memory in bytes."""
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "quickwood", *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"quickwood {arguments[0]} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def streaming(scratch, n_rows):
    header, *lines = PENGUINS.read_text().splitlines(keepends=True)
    with (scratch / "long.csv").open("w") as file:
        file.write(header)
        file.writelines(["".join(lines)] * -(-n_rows // len(lines)))
    command("fit", PENGUINS, "--target", "species", "-o", scratch / "model")
    seconds, peak = command("predict", scratch / "model", scratch / "long.csv", "--keep", "year", "--proba")
    return f"predict {n_rows:,} CSV rows with probabilities (in {seconds:.1f} s): peak GB", peak / 1e9


def small_fit(folder):
    arguments = "fit", folder / "raw" / "Telco-Customer-Churn.csv", "--target", "Churn"
    return "fit 7,043 rows: seconds", min(command(*arguments)[0] for _ in range(3))


def reporting(folder, scratch, n_rows):
    from pyarrow import parquet

    table, data = parquet.read_table(folder / "large" / "covertype_100k.parquet"), scratch / "covertype.parquet"
    for size in (500, n_rows):
        parquet.write_table(table.take(list(range(0, len(table), len(table) // size))), data)
        command("fit", data, "--target", "target", "-o", scratch / "model")
        seconds, _ = command("report", scratch / "model", data, "-o", scratch / "report.html")
    return f"report on {n_rows:,} rows of 7 classes and 54 features: seconds", seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000, help="predict gets 10 times this, the report 1/20")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # A child's peak memory starts from its parent's, so that is measured before this process loads anything.
        results = [streaming(scratch, 10 * options.rows), small_fit(options.folder)]
        results.append(reporting(options.folder, scratch, options.rows // 20))
    print("| measure | result |\n|---|---|")
    for measure, result in results:
        print(f"| {measure} | {result:.2f} |")


if __name__ == "__main__":
    main()
