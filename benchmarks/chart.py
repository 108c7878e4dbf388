"""Draws each ratio to langchain-quickjs as a bar, with its target as a tick."""

import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

# A table row that `Row.format_cells` made, if it has a minimum ratio.
_ROW = re.compile(r"^\| ([^|]+) \|[^|]+\|[^|]+\| ([\d,.]+)x \| ([\d.]+)x(: \*\*missed\*\*)? \|$", re.MULTILINE)


def draw_chart(markdown: str, path: Path) -> None:
    """Draws the comparisons in the tables of `markdown`, if there are any, as an SVG file at `path`."""
    if not (rows := _ROW.findall(markdown)):
        return
    figure = Figure(figsize=(9, 1 + 0.28 * len(rows)), layout="constrained")
    axes = figure.subplots()
    max_ratio = 1.0
    for work, ratio_text, target_text, miss in rows:
        name, ratio, target = work.replace("`", ""), float(ratio_text.replace(",", "")), float(target_text)
        axes.barh(name, ratio - 1, left=1, color="#d9822b" if miss else "#4c8fbd")
        tick = axes.scatter(target, name, marker="|", s=170, color="black")
        label = f"{ratio_text}x, missed" if miss else f"{ratio_text}x"
        axes.annotate(label, (max(ratio, target), name), (5, 0), textcoords="offset points", va="center")
        max_ratio = max(max_ratio, ratio, target)
    axes.set(xscale="log", xlim=(1, 2.5 * max_ratio), ylim=(len(rows) - 0.4, -0.6))
    axes.set_xlabel("Times better than langchain-quickjs")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend([tick], ["Target"], loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jsrepl"}):
        figure.savefig(path, metadata={"Date": None})
