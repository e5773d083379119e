"""A CUDA build in a folder of its own, and the way to run Python against it."""

from __future__ import annotations

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def build_command(folder: Path) -> list[str]:
    """To run in `folder`. There setuptools finds no pyproject.toml, so any version will do."""
    return [sys.executable, str(ROOT / "setup.py"), "--quiet", "build_ext", "--folder", str(folder)]


def environment(folder: Path, **more: str) -> dict[str, str]:
    """For a process that runs in `folder`: in the root, Python would find the in-place modules."""
    paths = [folder, ROOT, ROOT / "tests", ROOT / "tools", ROOT / "benchmarks"]
    search = [*map(str, paths), *filter(None, [os.environ.get("PYTHONPATH")])]
    own = {"PYTHONPATH": os.pathsep.join(search), "PYTHONUNBUFFERED": "1", "TORCHFF_CUDA": "1"}
    return {**os.environ, **own, **more}
