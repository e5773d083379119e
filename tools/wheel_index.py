"""Writes a simple index (PEP 503) of the CUDA wheels, one for each CUDA version.

It reads a line for each file: its URL, then, if known, `sha256:<digest>`. Other files are left out.
"""

from __future__ import annotations

import argparse
import html
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote


def write_page(folder: Path, links: dict[str, str]) -> None:
    rows = (f'<a href="{html.escape(links[name])}">{html.escape(name)}</a><br>' for name in links)
    folder.mkdir(parents=True, exist_ok=True)
    page = "\n".join(["<!DOCTYPE html>", "<html><body>", *rows, "</body></html>", ""])
    (folder / "index.html").write_text(page, encoding="utf-8")


def write_index(lines: Iterable[str], folder: Path) -> None:
    wheels: dict[str, dict[str, str]] = defaultdict(dict)
    for url, *digest in filter(None, map(str.split, lines)):
        name = unquote(url.rpartition("/")[2])
        if match := re.fullmatch(r"torchff-[^-+]+\+(cu\d+)-.+\.whl", name):
            wheels[match[1]][name] = "#".join([url, *(each.replace(":", "=") for each in digest)])
    write_page(folder, {variant: f"{variant}/" for variant in sorted(wheels)})
    for variant, links in wheels.items():
        write_page(folder / variant, {"torchff": "torchff/"})
        write_page(folder / variant / "torchff", links)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    write_index(sys.stdin, parser.parse_args().folder)
