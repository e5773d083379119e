"""The wheels that torchff ships, and how each is built into dist/.

build VARIANT     here, from an sdist, with this Python's torch (`make wheel`)
release VARIANT   by cibuildwheel, in its containers, with the tests afterwards
matrix            prints the jobs of the wheels workflow
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
DIST = ROOT / "dist"
TORCH_LIBRARIES = ("libtorch*.so", "libc10*.so")  # the user's torch supplies them


class Variant(NamedTuple):
    runners: tuple[str, ...]
    cuda: str = ""
    architectures: str = ""


_LINUX = ("ubuntu-24.04",)
# Machine code also runs on later cards of the same major version, and PTX on any later card.
VARIANTS = {
    "cpu": Variant((*_LINUX, "ubuntu-24.04-arm", "macos-15", "windows-2025")),
    "cu126": Variant(_LINUX, "12.6", "7.0 7.5 8.0 9.0+PTX"),
    "cu130": Variant(_LINUX, "13.0", "7.5 8.0 9.0 10.0 12.0+PTX"),
    "cu132": Variant(_LINUX, "13.2", "7.5 8.0 9.0 10.0 12.0+PTX"),
}


def variables(name: str) -> dict[str, str]:
    """For setup.py. PyPI refuses local versions, so the CPU wheel has none."""
    variant = VARIANTS[name]
    return {
        "TORCHFF_CUDA": "1" if variant.cuda else "0",
        "TORCHFF_CUDA_VERSION": variant.cuda,
        "TORCH_CUDA_ARCH_LIST": os.environ.get("TORCH_CUDA_ARCH_LIST") or variant.architectures,
    }


def run(name: str, *arguments: str | Path) -> None:
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])  # for patchelf
    environment = os.environ | variables(name) | {"PATH": path}
    command = [sys.executable, *arguments]
    if status := subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode:
        sys.exit(status)


def repair(name: str, wheel: Path, folder: Path) -> None:
    """Gives a Linux wheel its manylinux tag. Elsewhere it needs nothing but torch as it is."""
    if sys.platform == "linux":
        excluded = [f"--exclude={library}" for library in TORCH_LIBRARIES]
        run(name, "-m", "auditwheel", "repair", *excluded, "--wheel-dir", folder, wheel)
    else:
        (folder / wheel.name).write_bytes(wheel.read_bytes())


def build(name: str) -> None:
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        run(name, "-m", "build", "--quiet", "--no-isolation", "--outdir", folder)
        (wheel,) = Path(folder).glob("*.whl")
        run(name, "-m", "abi3audit", "--strict", wheel)
        repair(name, wheel, DIST)


def matrix() -> list[dict[str, str]]:
    return [
        {"variant": name, "runner": runner}
        for name, variant in VARIANTS.items()
        for runner in variant.runners
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("action", choices=["build", "release", "matrix"])
    parser.add_argument("variant", choices=list(VARIANTS), nargs="?", default="cpu")
    options = parser.parse_args()
    if options.action == "matrix":
        print(json.dumps({"include": matrix()}))
    elif options.action == "build":
        build(options.variant)
    else:
        run(options.variant, "-m", "cibuildwheel", "--output-dir", DIST)


if __name__ == "__main__":
    main()
