"""Draw races as bars: python benchmarks/chart.py race.png fixed.json drawn.json

Each JSON file is what `race.py --json` wrote, and gets a colour and its name in the legend.
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def draw(races):
    count = sum(map(len, races.values()))
    figure = Figure(figsize=(7.5, 1.2 + 0.24 * count), layout="constrained")
    axes = figure.subplots()
    for label, rows in races.items():
        names, ratios = ([row[column] for row in rows] for column in ("name", "ratio"))
        axes.bar_label(axes.barh(names, ratios, label=label), fmt="%.1fx", padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=1.2, label="PyTorch")
    axes.set(ylim=(count - 0.4, -0.6), xlabel="training speed, as a multiple of PyTorch's")
    axes.margins(x=0.08)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(races) + 1, frameon=False)
    return figure


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    picture, *files = map(Path, sys.argv[1:])
    races = {file.stem: json.loads(file.read_text())["Training step (ms)"] for file in files}
    draw(races).savefig(picture, dpi=130)
