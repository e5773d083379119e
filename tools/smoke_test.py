"""Tests the torchff that is installed for this Python. Every kind of package is put through it.

With TORCHFF_CUDA set to 1 or 0, the package must or must not hold CUDA kernels.
"""

from __future__ import annotations

import importlib
import json
import os
import pkgutil
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from pathlib import Path

import torch

import torchff
from torchff.extend import sources, toolchain
from torchff.extend.description import describe


def modules_from_elsewhere() -> list[str]:
    """Imports every module."""
    for module in pkgutil.walk_packages(torchff.__path__, "torchff."):
        try:
            if module.name != "torchff.__main__":
                importlib.import_module(module.name)
        except ImportError as error:
            if "pip install 'torchff[" not in str(error):  # it needs an extra
                raise
    home = Path(sysconfig.get_path("platlib")).resolve()
    return [
        f"{name} came from {module.__file__}, not from {home}"
        for name, module in sys.modules.items()
        if name.startswith("torchff") and home not in Path(str(module.__file__)).resolve().parents
    ]


def missing_headers() -> list[str]:
    """Of all that a user's term includes, on any device. Nothing is compiled."""
    terms = [describe("own", kind, ["k"], None, None) for kind in ("pair", "bond")]
    texts = [sources.kernels(t, "", "", d, ["float"]) for t in terms for d in ("cpu", "cuda")]
    texts += [sources.runtime(), sources.include("common/kit/no_python/Python.h")]
    found: dict[str, bool] = {}
    while texts:
        for name in set(re.findall(r'#include "(common/.+?)"', texts.pop())) - set(found):
            found[name] = (path := toolchain.HERE / "csrc" / name).is_file()
            texts += [path.read_text("utf-8")] if found[name] else []
    found["common/*.cpp"] = any(name.endswith(".cpp") for name in found)
    return [f"the package lacks {name}" for name in sorted(found) if not found[name]]


def main() -> None:
    problems = modules_from_elsewhere() + missing_headers()
    for file in metadata.files("torchff") or ():
        if file.name.startswith(("libtorch", "libc10", "torch_cpu", "c10")):
            problems.append(f"the package holds a copy of torch's {file.name}")
    backends, with_cuda = torchff.ops.backends(), os.environ.get("TORCHFF_CUDA")
    if with_cuda and ("cuda" in backends) != (with_cuda == "1"):
        problems.append(f"TORCHFF_CUDA is {with_cuda}, but there are kernels for {backends}")

    program = shutil.which("torchff", path=sysconfig.get_path("scripts"))
    if program is None:
        sys.exit("the torchff command is not installed")
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "new-term", "own_term"]
        if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=False).returncode:
            problems.append("`torchff new-term` failed")
    total = json.loads(subprocess.check_output([program, "energy", "--json"]))["total"]
    model, coords, box, _ = torchff.water_box(dtype=torch.float64)
    expected = model(coords, box).item()
    if not abs(total / expected - 1) < 1e-5:
        problems.append(f"`torchff energy` gave {total}, and float64 gives {expected}")

    if problems:
        sys.exit("\n".join(problems))
    print(
        f"torchff {torchff.__version__} ({', '.join(backends)}) gives {total:.1f} kJ/mol beside"
        f" torch {torch.__version__} on Python {sys.version.split()[0]}"
    )


if __name__ == "__main__":
    main()
