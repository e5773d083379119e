"""Show the versions, SIMD level, threads and back ends."""

from __future__ import annotations

import argparse
import json
import platform
from importlib import metadata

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
    threads = torch.get_num_threads()
    if arguments.json:
        machine = {"simd": simd, "simd_levels": levels, "threads": threads, "backends": backends}
        print(json.dumps({"versions": versions, **machine}, indent=2))
        return
    rows = {
        **{name: version or "not installed" for name, version in versions.items()},
        "SIMD": f"{simd} (available: {', '.join(levels)})",
        "threads": threads,
        "back ends": ", ".join(backends),
    }
    for name, value in rows.items():
        print(f"{name:10} {value}")


def _version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None
