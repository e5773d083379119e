"""Reads and rewrites the figures that stand between the markers of the performance page."""

from __future__ import annotations

import os
import re
from pathlib import Path

from section import Figures, Table

_OPENING, _CLOSING = "<!-- figures: {} -->\n", "<!-- end of figures -->"


def _place(page: str, section: str) -> tuple[int, int]:
    opening = _OPENING.format(section)
    start = page.find(opening) + len(opening)
    end = page.find("<!--", start)
    if page.count(opening) != 1 or not page.startswith(_CLOSING, end):
        raise ValueError(f"the page must have one {opening.strip()}, and {_CLOSING} after it")
    return start, end


def _escaped(text: str) -> str:
    """A structure's name must not end a cell, a line or a section."""
    return " ".join(text.split()).replace("|", "&#124;").replace("<", "&lt;")


def _markdown(table: Table) -> str:
    heads = list(dict.fromkeys(head for row in table for head in row))
    if not heads:
        raise ValueError("a table must have rows, got none")
    rows = [heads, *([row.get(head, "") for head in heads] for row in table)]
    lines = ["|" + "".join(f" {_escaped(cell)} |" if cell else " |" for cell in r) for r in rows]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def render(figures: Figures) -> str:
    return "\n\n".join([*map(_markdown, figures.tables), f"*{_escaped(figures.machine)}*"])


def with_figures(page: str, section: str, figures: Figures) -> str:
    start, end = _place(page, section)
    return f"{page[:start]}\n{render(figures)}\n\n{page[end:]}"


def figures_of(page: str, section: str) -> Figures:
    *tables, machine = page[slice(*_place(page, section))].strip().split("\n\n")

    def parsed(table: str) -> Table:
        heads, _, *rows = (re.findall(r"\| *(.*?) *(?=\|)", line) for line in table.splitlines())
        return [dict(zip(heads, row, strict=True)) for row in rows]

    return Figures([parsed(table) for table in tables], machine.strip("*"))


def save(path: Path, text: str) -> None:
    """All at once, so that an interruption leaves the old file."""
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
