"""The README's chart: for each job, our time as a share of the peer's."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from suite.report import Measured, duration, mebibytes

_OURS, _PEER = "#1f6feb", "#afb8c1"
_BAR = 0.36


def draw(measured: Measured, path: Path) -> None:
    rows = [row for row in measured if row.peer != "savedflow"]
    figure = Figure(figsize=(9, 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for place, row in enumerate(rows):
        pair = measured[row][row.ours], measured[row][row.peer]
        values = [result.bytes_read if row.counts_bytes else result.median for result in pair]
        describe = mebibytes if row.counts_bytes else duration
        bars = axes.barh(
            [place - _BAR / 2, place + _BAR / 2],
            [value / max(values) for value in values],
            _BAR,
            color=[_OURS, _PEER],
        )
        names = zip(("savedflow", row.peer), values, strict=True)
        axes.bar_label(bars, [f"{name} {describe(v)}" for name, v in names], padding=4, size=9)
    axes.set_yticks(range(len(rows)), [row.title.replace("`", "") for row in rows])
    axes.set(xlim=(0, 1.4), ylim=(len(rows) - 0.5, -0.5), xticks=[], frame_on=False)
    axes.set_title("Shorter is better. Each pair has its own scale.", loc="left", size=10)
    axes.tick_params(length=0)
    with matplotlib.rc_context({"svg.hashsalt": "savedflow"}):  # the same ids in every run
        figure.savefig(path, metadata={"Date": None})
