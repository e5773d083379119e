"""`make cuda-check`: all that can be checked of the CUDA kernels with nvcc and no GPU.

With --quick, only the fused nonbonded kernels and PME are optimised and checked for spills.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from cuda_build import ROOT, build_command, environment

FOLDER = ROOT / "build" / "cuda"
HOTTEST = ["nonbonded", "pme"]


def passes(command: list[str], **more: str) -> bool:
    # The host's side of the kernels never runs here, so it is not optimised.
    flags = f"-O0 {os.environ.get('NVCCFLAGS', '')}"
    variables = environment(FOLDER, TORCH_CUDA_ARCH_LIST="9.0", NVCCFLAGS=flags, **more)
    return subprocess.run(command, cwd=FOLDER, env=variables, check=False).returncode == 0


def can_skip_optimising() -> bool:
    """Only a recent nvcc can."""
    nvcc = shutil.which("nvcc", path=Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin"))
    usage = subprocess.run([nvcc or "nvcc", "--help"], capture_output=True, text=True, check=False)
    return "--Ofast-compile" in usage.stdout


def main(quick: bool) -> int:
    FOLDER.mkdir(parents=True, exist_ok=True)
    others = {source.parent.name for source in ROOT.glob("csrc/*/*.cu")} - set(HOTTEST)
    flags = {f"NVCCFLAGS_{name}": "--Ofast-compile=max" for name in others if quick}
    if not passes(build_command(FOLDER), **flags):
        return 1
    loads = passes([sys.executable, "-m", "check_cuda_import"])
    fits = passes([sys.executable, "-m", "spills", str(FOLDER), *HOTTEST * quick])
    return 0 if loads and fits else 1


if __name__ == "__main__":
    sys.exit(main("--quick" in sys.argv and can_skip_optimising()))
