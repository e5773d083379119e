"""Draws a run's log."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from ...io.atomic import atomic_writer
from ...io.extras import require
from .recorder import DENSITY, POTENTIAL, TEMPERATURE, TIME, TOTAL

_PANELS = (POTENTIAL, TOTAL, TEMPERATURE, DENSITY)
_MOST_MARKED_POINTS = 50
_LONGEST_IN_PS = 2000


def write_plot(log: Path, target: Path) -> None:
    with log.open(encoding="utf-8") as stream:
        names = stream.readline().strip().split(",")
        columns = dict(zip(names, np.loadtxt(stream, delimiter=",", ndmin=2).T, strict=True))
    times, time_label = columns[TIME], TIME
    if times[-1] > _LONGEST_IN_PS:
        times, time_label = times / 1000, "time (ns)"
    panels = [name for name in _PANELS if name in columns]

    # A bare Figure needs no display, unlike pyplot.
    figure = require("matplotlib.figure").Figure((8, 2 * len(panels)), layout="constrained")
    marker = "." if len(times) <= _MOST_MARKED_POINTS else ""
    for axes, name in zip(figure.subplots(len(panels), sharex=True), panels, strict=True):
        axes.plot(times, columns[name], marker=marker, linewidth=1)
        axes.set_ylabel(name.replace(" (", "\n(").replace("^3", "³"))
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(alpha=0.3)
    axes.set_xlabel(time_label)
    figure.align_ylabels()
    with atomic_writer(target, binary=True) as stream:
        figure.savefig(stream, format="png", dpi=150)
