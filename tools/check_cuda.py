"""`make cuda-check`: all that can be checked of the CUDA kernels with nvcc and no GPU.

That includes users' terms. With --quick, nvcc only translates the device's code to PTX, which finds
its errors.
"""

from __future__ import annotations

import os
import runpy
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import torch
from cuda_build import ROOT, build_command, environment

from torchff.extend import load, sources
from torchff.extend.description import describe

FOLDER = ROOT / "build" / "cuda"
ARCHITECTURE = "9.0"
HEADERS = ROOT / "tests" / "extend" / "headers"
# Between them they have both drivers, every function and every source of a parameter.
TERMS: dict[str, tuple[str, list[str] | dict[str, str]]] = {
    "functions": ("bond", ["which", "x", "y"]),
    "every_source": (
        "pair",
        {"A": "table", "w": "ordered", "q": "product", "sigma": "mean"}
        | {"epsilon": "geometric", "z": "atom", "scale": "global"},
    ),
}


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
    extends = passes([sys.executable, "-c", "import check_cuda; check_cuda.load_terms()"])
    return loads and fits and extends


def load_terms() -> None:
    """Runs beside the CUDA build."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["TORCHFF_CACHE"] = cache
        for name, (kind, parameters) in TERMS.items():
            own = load(HEADERS / f"{name}.h", kind=kind, parameters=parameters).operator_name
            if not torch._C._dispatch_has_kernel_for_dispatch_key(f"torchff::{own}", "CUDA"):
                sys.exit(f"the term {name} has no CUDA kernel")
    print(f"{len(TERMS)} users' terms compile, link and load with CUDA kernels")


def write_terms() -> list[Path]:
    files = [FOLDER / f"term_{name}.cu" for name in TERMS]
    for file, (name, (kind, parameters)) in zip(files, TERMS.items(), strict=True):
        term = describe(name, kind, parameters, None, None)
        text = sources.kernels(term, HEADERS / f"{name}.h", name, "cuda", ["float"])
        file.write_bytes(os.fsencode(text))
    return files


def check_device_code() -> bool:
    os.environ.update(TORCHFF_CUDA="1", TORCH_CUDA_ARCH_LIST=ARCHITECTURE)
    setup = SimpleNamespace(**runpy.run_path(str(ROOT / "setup.py")))
    tools = setup.toolchain
    nvcc = tools.find_nvcc()
    words = [*tools.nvcc_words(nvcc), f"-I{ROOT / 'csrc'}", *setup.system_includes()]
    hasty = ["--Ofast-compile=max"] * ("--Ofast-compile" in tools.ask(nvcc, "--help"))

    def translate(source: Path) -> None:
        tools.ask(*words, "--ptx", *hasty, str(source), "-o", str(FOLDER / f"{source.stem}.ptx"))

    modules, terms = sorted(ROOT.glob("csrc/*/*.cu")), write_terms()
    with ThreadPoolExecutor(tools.job_count()) as pool:
        list(pool.map(translate, modules + terms))
    print(f"The device's code of {len(modules)} modules and {len(terms)} users' terms compiles")
    return bool(modules)


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    sys.exit(0 if (check_device_code if "--quick" in sys.argv else check_everything)() else 1)
