"""Draws speed.svg from the performance page's tables of dynamics and of force fields.

It measures nothing. run.py calls it, and a test holds the plot and the tables together.
"""

from __future__ import annotations

import re
from html import escape, unescape
from typing import NamedTuple

from page import figures_of
from section import Table

NAME = "speed.svg"
WIDTH, LEFT, RIGHT, HEAD, GAP = 720, 170, 150, 56, 7  # pixels
DARK, LIGHT, GREY = "#1f5fa8", "#8fb8e0", "#9a9a9a"


class Bar(NamedTuple):
    length: float
    label: str
    color: str


Groups = list[tuple[str, list[Bar]]]  # bars that stand together, under one name


def number(cell: str) -> float:
    """The first, if a cell has several."""
    return float(re.findall(r"[\d.]+", cell.replace(",", ""))[0])


def dynamics_bars(table: Table) -> Groups:
    """Of the first row's system and ensemble. A length is a speed, with that row's as 1."""
    first = table[0]

    def bar(speed: float, time: str, color: str) -> list[Bar]:
        return [Bar(speed, f"{speed:.2f}" + (f" ({time} a step)" if time else ""), color)]

    groups = []
    for row in table:
        if row["ns/day"] and all(row[head] == first[head] for head in ("System", "Ensemble")):
            speed = number(row["ns/day"]) / number(first["ns/day"])
            color = DARK if row is first else LIGHT
            groups.append((f"torchff, {row['Instructions']}", bar(speed, row["torchff"], color)))
    for peer in ("GROMACS", "OpenMM"):
        if ratio := first.get(f"Speed over {peer}"):
            groups.append((peer, bar(1 / number(ratio), first[peer], GREY)))
    return groups


def force_field_bars(table: Table) -> Groups:
    def bars(speed: str, narrower: str | None) -> list[Bar]:
        own = Bar(number(speed), speed, DARK)
        return [own, Bar(number(narrower), f"{narrower} with AVX2", LIGHT)] if narrower else [own]

    return [(row["Kind"], bars(row["Speed"], row.get("With AVX2"))) for row in table]


def text(x: float, y: float, words: str, size: int, anchor: str = "start") -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(unescape(words))}</text>'


def panel(top: int, title: str, machine: str, groups: Groups, height: int) -> tuple[list[str], int]:
    """Its shapes, and where it ends. `height` is a bar's."""
    scale = (WIDTH - LEFT - RIGHT) / max(bar.length for _, bars in groups for bar in bars)
    shapes = [text(10, top + 24, title, 15), text(10, top + 42, machine.partition(";")[0], 11)]
    y = top + HEAD
    for name, bars in groups:
        shapes.append(text(LEFT - 8, y + (height + 1) * len(bars) / 2 + 4, name, 13, "end"))
        for length, label, color in bars:
            size = f'width="{scale * length:.1f}" height="{height}"'
            shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{color}"/>')
            shapes.append(text(LEFT + scale * length + 4, y + height / 2 + 4, label, 11))
            y += height + 1
        y += GAP
    return shapes, y


def draw(page: str) -> str:
    (steps, *_), machine = figures_of(page, "dynamics")
    title = f"Dynamics of {steps[0]['System']}: speed, with torchff's as 1"
    upper, middle = panel(0, title, machine, dynamics_bars(steps), 20)
    (kinds, *_), machine = figures_of(page, "force_fields")
    title = "Energy and forces: times as fast as OpenMM's CPU platform"
    lower, bottom = panel(middle, title, machine, force_field_bars(kinds), 11)
    size = f'width="{WIDTH}" height="{bottom + GAP}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#222">',
        f'<rect {size} fill="white"/>',  # for readers with a dark theme
        *upper,
        *lower,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"
