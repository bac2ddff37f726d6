"""Keeps the README's figures and chart: python benchmarks/headline.py [DATA_FOLDER --processor NAME]

With a folder, it measures this machine, and replaces the tables for its kind of processor in docs/benchmarks.md.
Then it writes the README's table and docs/speed.png from the tables on that page.
"""

import argparse
import re
from pathlib import Path

import joblib
import numpy as np
from llvmlite import binding
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from peers import PEERS, compare, ratios_in, summary
from shapes import LARGE_NODES
from timing import geometric_mean
from workloads import SMALL_WORKLOADS, WORKLOADS

ROOT = Path(__file__).parents[1]
PAGE, README, CHART = ROOT / "docs" / "benchmarks.md", ROOT / "README.md", ROOT / "docs" / "speed.png"
KINDS, TASKS = {"AVX-512": "avx512f", "AVX2": "avx2"}, ("fit", "predict")
STYLES = {
    "oneDAL": "C0o",
    "scikit-learn": "C1s",
    "YDF": "C2D",
    "ranger": "C4^",
    "LightGBM": "C3v",
}  # a colour and a marker


def _block(path, name):
    return re.search(f"<!-- {name} -->\n(.*?)<!-- end -->", path.read_text("utf-8"), re.DOTALL)


def _replace(path, name, text):
    block = _block(path, name)
    path.write_text(f"{block.string[: block.start(1)]}{text}\n\n{block.string[block.end(1) :]}", "utf-8")


def measure(folder, processor):
    kind = next(kind for kind, feature in KINDS.items() if binding.get_host_cpu_features()[feature])
    workloads, threads = (
        {name: own for name, own in WORKLOADS.items() if name not in SMALL_WORKLOADS},
        joblib.cpu_count(),
    )
    table = compare(workloads, folder, list(STYLES), threads)
    print(f"\n{summary(table)}\n")
    shallow = compare(LARGE_NODES, folder, ["oneDAL", "LightGBM", "XGBRF"], threads)
    about = "Tall data with limited depth, 30 trees, and all or a third of the features in each node:"
    parts = f"### {kind}: {processor}, {threads} cores", table, summary(table), about, shallow, summary(shallow)
    _replace(PAGE, kind, "\n\n".join(parts))


def machines():
    """By title, the ratios in each of a machine's tables."""
    blocks = (_block(PAGE, kind)[1] for kind in KINDS)
    return {
        re.search("### (.*)", block)[1]: list(map(ratios_in, re.findall(r"(?:^\|.*\n)+", block, re.MULTILINE)))
        for block in blocks
        if block.strip()
    }


def headline(measured):
    peers = [peer for peer in PEERS if any(("fit", peer) in tables[0] for tables in measured.values())]
    rows, notes = [["", "processor", *peers], ["---"] * (len(peers) + 2)], []
    for task in TASKS:
        for title, (main, *_) in measured.items():
            means = (
                f"{geometric_mean(own.values()):.1f}x" if (own := main.get((task, peer))) else "" for peer in peers
            )
            rows.append([task, title, *means])
    for title, (_, *shallow) in measured.items():
        for ratios in (table["fit", "LightGBM"].values() for table in shallow):
            notes.append(
                f"Those trees are of full depth, which LightGBM is not made for, and its long runs are scaled from a "
                f"few trees. On tall data with limited depth, a fit is {min(ratios):.1f}x to {max(ratios):.1f}x "
                f"as fast as LightGBM's ({title.partition(':')[0]})."
            )
    return "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), *notes])


def draw(measured):
    figure, handles = Figure(figsize=(9, 0.6 + 2.6 * len(measured)), layout="constrained"), {}
    grid = figure.subplots(len(measured), 2, sharex=True, sharey="row", squeeze=False)
    for (title, (main, *_)), axes in zip(measured.items(), grid, strict=True):
        for (task, peer), ratios in main.items():
            ax, heights = axes[TASKS.index(task)], -np.arange(len(ratios))
            (handles[peer],) = ax.plot(list(ratios.values()), heights, STYLES[peer], markersize=5.5)
            ax.set_yticks(heights, ratios)
            ax.set_title(f"{task}, {title}", fontsize=10)
    for ax in grid.flat:
        ax.axvline(1, color="0.3")
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        ax.xaxis.set_major_formatter("{x:g}x")
        ax.minorticks_off()
        ax.grid(color="0.9")
    figure.legend(
        handles.values(), handles, loc="outside lower center", ncols=5, frameon=False, title="times as fast as"
    )
    figure.savefig(CHART, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--processor", help='such as "AMD EPYC (Zen 3)"')
    options = parser.parse_args()
    if options.folder:
        measure(options.folder, options.processor or parser.error("name the processor with --processor"))
    measured = machines()
    _replace(README, "headline", f"\n{headline(measured)}")
    draw(measured)
    print(f"\n{headline(measured)}\n\nWrote the README's table and {CHART.relative_to(ROOT)}.")


if __name__ == "__main__":
    main()
