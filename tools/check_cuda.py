"""`make cuda-check`: all that can be checked of the CUDA kernels with nvcc and no GPU.

With --quick, nvcc only translates the device's code to PTX, which finds its errors.
"""

from __future__ import annotations

import os
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

from cuda_build import ROOT, build_command, environment

FOLDER = ROOT / "build" / "cuda"
ARCHITECTURE = "9.0"


def passes(command: list[str]) -> bool:
    # The host's side of the kernels never runs here, so it is not optimised.
    flags = f"-O0 {os.environ.get('NVCCFLAGS', '')}"
    variables = environment(FOLDER, TORCH_CUDA_ARCH_LIST=ARCHITECTURE, NVCCFLAGS=flags)
    return subprocess.run(command, cwd=FOLDER, env=variables, check=False).returncode == 0


def check_everything() -> bool:
    if not passes(build_command(FOLDER)):
        return False
    loads = passes([sys.executable, "-m", "check_cuda_import"])
    fits = passes([sys.executable, "-m", "spills", str(FOLDER)])
    return loads and fits


def check_device_code() -> bool:
    os.environ.update(TORCHFF_CUDA="1", TORCH_CUDA_ARCH_LIST=ARCHITECTURE)
    setup = SimpleNamespace(**runpy.run_path(str(ROOT / "setup.py")))
    tools = setup.toolchain
    nvcc = tools.find_nvcc()
    words = [*tools.nvcc_words(nvcc), f"-I{ROOT / 'csrc'}", *setup.system_includes()]
    hasty = ["--Ofast-compile=max"] * ("--Ofast-compile" in tools.ask(nvcc, "--help"))

    def translate(source: Path) -> None:
        tools.ask(*words, "--ptx", *hasty, str(source), "-o", str(FOLDER / f"{source.stem}.ptx"))

    with ThreadPoolExecutor(tools.job_count()) as pool:
        modules = len(list(pool.map(translate, sorted(ROOT.glob("csrc/*/*.cu")))))
    print(f"The device's code of {modules} modules compiles")
    return modules > 0


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sys.exit(0 if (check_device_code if "--quick" in sys.argv else check_everything)() else 1)
