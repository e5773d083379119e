"""`torchff info`: what is installed, and what the machine offers."""

from __future__ import annotations

import argparse
import json
import platform
from importlib import metadata
from typing import Any

import torch

from .. import ops


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def run(arguments: argparse.Namespace) -> None:
    versions = {
        "torchff": _version("torchff"),
        "python": platform.python_version(),
        **{name: _version(name) for name in ("torch", "numpy", "openmm", "mdtraj")},
    }
    simd, levels, backends = ops.simd_level(), ops.simd_levels(), ops.backends()
    threads, cards = torch.get_num_threads(), _cards()
    if arguments.json:
        machine = {"simd": simd, "simd_levels": levels, "threads": threads, "backends": backends}
        print(json.dumps({"versions": versions, **machine, "cards": cards}, indent=2))
        return
    rows = {
        **{name: version or "not installed" for name, version in versions.items()},
        "SIMD": f"{simd} (available: {', '.join(levels)})",
        "threads": threads,
        "back ends": ", ".join(backends),
    }
    hint = "" if "cuda" in backends else " (unused: torchff was built without CUDA)"
    for index, card in enumerate(cards):
        text = "{name}, compute capability {capability}, {memory_gib:.0f} GiB".format(**card)
        rows[f"cuda:{index}"] = text + hint
    if not cards:
        rows["cards"] = "none found" if torch.version.cuda else "none: this torch has no CUDA"
    for name, value in rows.items():
        print(f"{name:10} {value}")


def _cards() -> list[dict[str, Any]]:
    count = torch.cuda.device_count() if torch.version.cuda and torch.cuda.is_available() else 0
    return [
        {
            "name": card.name,
            "capability": f"{card.major}.{card.minor}",
            "memory_gib": round(card.total_memory / 2**30, 1),
        }
        for card in map(torch.cuda.get_device_properties, range(count))
    ]


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
