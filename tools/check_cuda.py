"""`make cuda-check`: all that can be checked of the CUDA kernels with nvcc and no GPU."""

from __future__ import annotations

import os
import subprocess
import sys

from cuda_build import ROOT, build_command, environment

FOLDER = ROOT / "build" / "cuda"


def passes(command: list[str]) -> bool:
    # The host's side of the kernels never runs here, so it is not optimised.
    flags = f"-O0 {os.environ.get('NVCCFLAGS', '')}"
    variables = environment(FOLDER, TORCH_CUDA_ARCH_LIST="9.0", NVCCFLAGS=flags)
    return subprocess.run(command, cwd=FOLDER, env=variables, check=False).returncode == 0


def main() -> int:
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not passes(build_command(FOLDER)):
        return 1
    loads = passes([sys.executable, "-m", "check_cuda_import"])
    fits = passes([sys.executable, "-m", "spills", str(FOLDER)])
    return 0 if loads and fits else 1


if __name__ == "__main__":
    sys.exit(main())
