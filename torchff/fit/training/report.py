"""Writes a fit's report: as text, as numbers, and as loss and parity plots."""

from __future__ import annotations

import json
import math
import textwrap
from itertools import groupby
from typing import Any

import numpy as np

from ...io.atomic import atomic_writer
from ...io.extras import require
from ..targets.base import Comparison
from .folder import FitFolder
from .result import Outcome, Result

_VERSION = 1
_COLORS = {"training": "tab:blue", "validation": "tab:orange", "penalty": "tab:green"}
_COLUMNS, _PANEL_INCHES, _TITLE_WIDTH = 3, 4.2, 40
_MOST_POINTS = 5000  # in one series: more only cost time


def write(result: Result, folder: FitFolder, plot: bool) -> None:
    sections = [f"## {title}\n\n{table}" for title, table in result.tables().items()]
    picture = [f"![Loss and parity plots]({folder.plot.name})"] * plot
    with atomic_writer(folder.text) as stream:
        stream.write("\n\n".join(["# Fit", result.headline(), *picture, *sections]) + "\n")
    with atomic_writer(folder.numbers) as stream:
        json.dump(_plain(_record(result)), stream, indent=1, allow_nan=False)
    if plot:
        with atomic_writer(folder.plot, binary=True) as stream:
            draw(result).savefig(stream, format="png", dpi=130)
    else:
        folder.plot.unlink(missing_ok=True)  # it would show an earlier step


def _record(result: Result) -> dict[str, Any]:
    def errors(comparison: Comparison) -> dict[str, Any]:
        deviations = np.abs(comparison.predicted - comparison.reference)
        return {
            "rmse": comparison.rmse,
            "mae": deviations.mean(),
            "mean": comparison.predicted.mean(),
            "notes": comparison.notes,
        }

    columns = ("parameter", "type", "start", "value", "unit")
    return {
        "version": _VERSION,
        **{key: getattr(result, key) for key in ("optimizer", "steps", "converged", "kept_step")},
        "loss": list(result.loss),
        "errors": [
            {"target": target, "part": part, "quantity": after.quantity, "unit": after.unit}
            | {"values": len(after.reference), "before": errors(before), "after": errors(after)}
            for target, part, before, after in result.outcomes
        ],
        "parameters": [{key: getattr(row, key) for key in columns} for row in result.table],
        "history": result.history,
    }


def _plain(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def draw(result: Result) -> Any:
    """A bare Figure, which needs no display."""
    groups: list[list[Outcome]] = []
    for _, of_target in groupby(result.outcomes, lambda each: each.target):
        outcomes = list(of_target)
        for quantity in dict.fromkeys(each.after.quantity for each in outcomes):
            groups.append([each for each in outcomes if each.after.quantity == quantity])
    panels = len(groups) + 1
    columns = 2 if panels == 4 else min(panels, _COLUMNS)
    rows = math.ceil(panels / columns)
    size = (_PANEL_INCHES * columns, _PANEL_INCHES * rows)
    figure = require("matplotlib.figure").Figure(size, layout="constrained")
    _draw_loss(figure.add_subplot(rows, columns, 1), result)
    for place, outcomes in enumerate(groups, 2):
        axes = figure.add_subplot(rows, columns, place)
        is_property = len(outcomes) == len(outcomes[0].after.reference) == 1
        (_draw_property if is_property else _draw_parity)(axes, outcomes)
        axes.set_title(textwrap.fill(outcomes[0].target, _TITLE_WIDTH), parse_math=False)
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.grid(alpha=0.3)
    return figure


def _draw_loss(axes: Any, result: Result) -> None:
    for name, losses in result.history.items():
        if len(steps := np.flatnonzero(losses > 0)):
            marker = "." * (len(steps) <= 50)
            axes.semilogy(steps, losses[steps], color=_COLORS[name], marker=marker, label=name)
    if result.kept_step != result.steps:
        axes.axvline(result.kept_step, color="black", linestyle=":", label="kept")
    axes.set(title="loss", xlabel="step")
    axes.locator_params(axis="x", integer=True)
    axes.grid(alpha=0.3)
    if axes.lines:
        axes.legend(fontsize="small")


def _draw_property(axes: Any, outcomes: list[Outcome]) -> None:
    """One number makes no parity plot."""
    ((_, part, before, after),) = outcomes
    labels: list[str] = []
    for when, color, each in (("before", "0.6", before), ("after", _COLORS[part], after)):
        error, size = map(each.notes.get, ("standard error", "effective sample size"))
        axes.errorbar(len(labels), each.predicted[0], error, fmt="o", color=color, capsize=4)
        labels.append(when if size is None else f"{when}\n{size:.1f} effective frames")
    axes.axhline(after.reference[0], color="black", linewidth=0.7, label="reference")
    axes.set_xticks([0, 1], labels)
    axes.set_xlim(-0.5, 1.5)
    axes.margins(y=0.2)
    axes.set_ylabel(f"{after.quantity} ({after.unit})", parse_math=False)
    axes.legend(fontsize="small")


def _draw_parity(axes: Any, outcomes: list[Outcome]) -> None:
    series = [("before", outcomes[-1].part, "0.7", outcomes[-1].before)]
    series += [("after", each.part, _COLORS[each.part], each.after) for each in outcomes]
    size = np.clip(60 / len(outcomes[0].after.reference) ** 0.5, 2, 7)
    for when, part, color, comparison in series:
        count = len(comparison.reference)
        shown = np.random.default_rng(0).permutation(count)[:_MOST_POINTS]
        label = f"{when}, {part}: RMSE {comparison.rmse:.3g}"
        points = comparison.reference[shown], comparison.predicted[shown]
        axes.plot(*points, "o", color=color, markersize=size, markeredgewidth=0, label=label)
    low, high = zip(axes.get_xlim(), axes.get_ylim(), strict=True)
    limits = (min(low), max(high))
    axes.plot(limits, limits, color="black", linewidth=0.7, zorder=1)
    first = outcomes[0]
    axes.set(xlim=limits, ylim=limits, box_aspect=1)
    axes.set_xlabel(f"reference {first.after.quantity} ({first.after.unit})", parse_math=False)
    axes.set_ylabel(f"force field ({first.after.unit})", parse_math=False)
    axes.ticklabel_format(axis="x", useOffset=False)
    axes.locator_params(nbins=5)
    axes.legend(fontsize="small", loc="upper left")
