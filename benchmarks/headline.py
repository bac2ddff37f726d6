"""Draws the README's chart from the first table of docs/benchmarks.md: python benchmarks/chart.py"""

import re
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
COLOURS = {"oneDAL": "#0072b2", "scikit-learn": "#e69f00", "YDF": "#009e73"}


def read_table():
    lines = re.search(r"^\| workload .*?\n\n", (DOCS / "benchmarks.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)
    titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines[0].strip().splitlines())
    return dict(zip(titles, zip(*rows, strict=True), strict=True))


def main():
    table, figure = read_table(), Figure(figsize=(9, 3.8), layout="constrained")
    heights = -np.arange(len(table["workload"]))
    for task, ax in zip(("fit", "predict"), figure.subplots(1, 2, sharex=True, sharey=True), strict=True):
        for (peer, colour), marker in zip(COLOURS.items(), "osD", strict=True):
            ratios = [float(cell.rstrip("x")) for cell in table[f"{task}: {peer}"]]
            ax.plot(ratios, heights, marker, color=colour, label=peer, markersize=5.5)
        ax.axvline(1, color="0.3")
        ax.set(xscale="log", title=f"{task}: times as fast as each peer")
        ticks = [1, 2, 4, 10, 30, 100, 1000]
        ax.set_xticks(ticks, [f"{tick}x" for tick in ticks])
        ax.set_yticks(heights, table["workload"])
        ax.minorticks_off()
        ax.grid(color="0.9")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(DOCS / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
