"""What `torchff energy --explain` shows: the path that each force took."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ..io.convert import Route
from ..model import Model

_COLUMNS = ("force", "path", "term", "class")


def rows(model: Model, routes: list[Route] | None) -> list[dict[str, Any]]:
    """A model that came from no forces gets a row for each term."""
    terms = dict(model.terms.items())
    steps: list[tuple[str | None, str, str | None]] = list(routes or ())
    if routes is None:
        paths = ("generic" if hasattr(term, "expression") else "native" for term in terms.values())
        steps = [(None, path, name) for path, name in zip(paths, terms, strict=True)]
    compiled = [name for name, term in terms.items() if getattr(term, "is_compiled", False)]
    return [
        {
            "force": force,
            "path": "compiled" if name in compiled else path,
            "term": name,
            "class": name and type(terms[name]).__name__,
            "expression": str(terms[str(name)].expression) if path == "generic" else None,
        }
        for force, path, name in steps
    ]


def table(explained: list[dict[str, Any]]) -> Iterator[str]:
    has_forces = any(row["force"] for row in explained)
    if not has_forces:
        yield "This model was not converted from OpenMM's forces here, so only its terms are shown."
    columns = _COLUMNS[not has_forces :]
    cells = [columns, *([row[name] or "-" for name in columns] for row in explained)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for line in cells:
        yield "  ".join(map(str.ljust, line, widths)).rstrip()
    for row in explained:
        if row["path"] == "generic":
            yield ""
            yield f"{row['term']} matches no native kernel, and is slower: PyTorch evaluates"
            lines = (" ".join(line.split()) for line in row["expression"].splitlines())
            yield from (f"  {line}" for line in lines if line)  # generalized Born has several
