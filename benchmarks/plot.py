"""Draws docs/speed.svg from the table of force fields in docs/performance.md.

It measures nothing. Run it after a change to that table: a test holds the two together.
"""

from __future__ import annotations

import itertools
from html import escape
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
SECTION = "## Other force fields"
SERIES = {"Speed": ("AVX-512", "#1f5fa8"), "With AVX2": ("AVX2", "#8fb8e0")}  # by column
WIDTH, LEFT, RIGHT, TOP, ROW, BAR = 680, 190, 40, 44, 30, 11  # pixels
TICK = 10


def read_table(page: str) -> list[dict[str, str]]:
    """The rows of the section's first table, by the names of the columns."""
    after = page.split(SECTION, 1)[1]
    lines = after[after.index("\n|") + 1 :].splitlines()
    head, _, *rows = (
        [cell.strip() for cell in line.strip("|").split("|")]
        for line in itertools.takewhile(lambda line: line.startswith("|"), lines)
    )
    return [dict(zip(head, row, strict=True)) for row in rows]


def ratio(cell: str) -> float:
    return float(cell.strip("*x"))


def text(x: float, y: float, words: str, anchor: str = "start", size: int = 13) -> str:
    place = f'x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"'
    return f'<text {place} font-size="{size}">{escape(words)}</text>'


def bar(x: float, y: float, width: float, color: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR}" fill="{color}"/>'


def draw(rows: list[dict[str, str]]) -> str:
    ticks = int(max(ratio(row[column]) for row in rows for column in SERIES) // TICK) + 1
    scale = (WIDTH - LEFT - RIGHT) / (ticks * TICK)
    bottom = TOP + ROW * len(rows)
    shapes = [text(10, 22, "Energy and forces: times as fast as OpenMM's CPU platform", size=14)]
    for value in range(0, ticks * TICK + 1, TICK):
        x = LEFT + scale * value
        shapes.append(f'<path d="M{x:.0f} {TOP - 4}V{bottom}" stroke="#e4e4e4"/>')
        shapes.append(text(x, bottom + 16, str(value), "middle", 12))
    for place, (column, (name, color)) in enumerate(SERIES.items()):
        x = WIDTH - 180 + 95 * place
        shapes += [bar(x, 12, BAR, color), text(x + 16, 22, name)]
        for index, row in enumerate(rows):
            y, length = TOP + ROW * index + (BAR + 1) * place, scale * ratio(row[column])
            label = text(LEFT + length + 4, y + 10, row[column].strip("*"), size=11)
            shapes += [bar(LEFT, y, length, color), label]
    for index, row in enumerate(rows):
        shapes.append(text(LEFT - 8, TOP + ROW * index + 16, row["Kind"], "end"))
    size = f'width="{WIDTH}" height="{bottom + 26}"'
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" fill="#222">',
        f'<rect {size} fill="white"/>',  # for readers with a dark theme
        *shapes,
        "</svg>",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    table = read_table((DOCS / "performance.md").read_text(encoding="utf-8"))
    (DOCS / "speed.svg").write_text(draw(table), encoding="utf-8")
