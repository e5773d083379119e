"""The compilers and their flags, for torchff's own build and for users' terms.

setup.py loads this file by its path, so it imports only the standard library.
"""

from __future__ import annotations

import functools
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

HERE = Path(__file__).resolve().parent
# A package holds csrc/common here, and a checkout at its top.
SHIPPED_CSRC = Path("torchff", "extend", "csrc")
CSRC = HERE / "csrc" if (HERE / "csrc").is_dir() else HERE.parents[1] / "csrc"
WINDOWS = sys.platform == "win32"

TARGET_VERSION = "-DTORCH_TARGET_VERSION=0x020a000000000000"
COMPILE_FLAGS = [
    "-std=c++17",
    "-O3",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-Wall",
    "-Wno-psabi",
    TARGET_VERSION,
    "-DPy_LIMITED_API=0x030A0000",
]
# The SIMD layer needs vector extensions that MSVC lacks, so Windows takes clang, with MSVC's ABI.
WINDOWS_FLAGS = ["-fms-runtime-lib=dll", "-D_CRT_SECURE_NO_WARNINGS"]
COMPILE_FLAGS += WINDOWS_FLAGS if WINDOWS else ["-fPIC", "-fvisibility=hidden"]
# Every reference to it is weak, so a linker might otherwise leave it out.
LINK_TORCH = ["-Wl,--push-state,--no-as-needed", "-ltorch_cpu", "-Wl,--pop-state"]
NVCC_FLAGS = [
    "-std=c++17",
    "--expt-relaxed-constexpr",
    # An -O in NVCCFLAGS overrides this one. Neither affects the device's code.
    "-Xcompiler=-O3,-fPIC,-fvisibility=hidden,-Wno-psabi",
    "-Xptxas=-v",
    "-Xfatbin=-compress-all",
    TARGET_VERSION,
    "-DTORCHFF_ISA=cuda",
]

# The names that torch accepts in TORCH_CUDA_ARCH_LIST, from the first with what the kernels need.
NAMED_ARCHITECTURES = {
    "Volta": "7.0+PTX",
    "Volta+Tegra": "7.2",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ampere+Tegra": "8.7",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
    "Blackwell+Tegra": "11.0",
}
# Machine code also runs on later cards of the same major version. The kernels need 7.0.
COMMON_ARCHITECTURES = (70, 75, 80, 90, 100, 120)

# In rising order, which is also the link order: of the copies of a standard-library function,
# the linker keeps the first, and that must be the one that every processor can run.
X86_INSTRUCTION_SETS = {
    "baseline": [],
    "avx2": ["-mavx2", "-mfma", "-mprfchw"],  # Haswell lacks the last, and ignores it
    "avx512": ["-mavx2", "-mfma", "-mprfchw", "-mavx512f", "-mavx512dq", "-mavx512vl"],
}


class CompileError(RuntimeError):
    """A compiler is missing, is set up wrongly, or has refused the source.

    `log` is the file that holds all that the compiler said, or None if the error is not its own.
    """

    def __init__(self, message: str, log: Path | None = None) -> None:
        super().__init__(message)
        self.log = log


def common_sources(csrc: Path = CSRC) -> list[Path]:
    """What is linked into every module."""
    return sorted(csrc.glob("common/*.cpp"))


def torch_directory() -> Path:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        raise CompileError(
            "torchff is built against PyTorch: run `pip install torch==2.13.0` first"
        )
    return Path(spec.origin).parent


def torch_includes() -> list[str]:
    """conda keeps torch's headers in the environment's own folder."""
    folders = [torch_directory() / "include", Path(sys.prefix, "include")]
    torch = next((each for each in folders if (each / "torch/csrc/stable/ops.h").exists()), None)
    if torch is None:
        raise CompileError(
            f"torchff is built against torch 2.10 or later, got another in {folders[0].parent}"
        )
    return ["-isystem", str(torch)]


def environment_words(name: str, default: str = "") -> list[str]:
    text = os.environ.get(name) or default
    return shlex.split(text.replace("\\", "/") if WINDOWS else text)


def ask(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise CompileError(f"`{shlex.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout + result.stderr


def compiler_words() -> list[str]:
    words = environment_words("CXX", "clang++" if WINDOWS else "c++")
    if shutil.which(words[0]) is None:
        raise CompileError(
            f"torchff is built with GCC or clang, but {words[0]} is not on the PATH: set CXX"
        )
    return words


def has_compiler() -> bool:
    try:
        return bool(compiler_words())
    except CompileError:
        return False


def launcher_words() -> list[str]:
    return ["ccache"] if shutil.which("ccache") else []


def job_count() -> int:
    jobs = os.environ.get("MAX_JOBS") or str(os.cpu_count() or 1)
    if not jobs.isdecimal():
        raise CompileError(f"MAX_JOBS must be a whole number, got '{jobs}'")
    return int(jobs)


@functools.cache
def instruction_sets() -> dict[str, list[str]]:
    """Those of the compiler's target, which need not be this machine."""
    target = ask(*compiler_words(), *environment_words("CXXFLAGS"), "-dumpmachine")
    return X86_INSTRUCTION_SETS if target.startswith(("x86_64", "amd64")) else {"baseline": []}


def torch_link_words(stays_here: bool) -> list[str]:
    torch = torch_directory()
    words = ["-shared", f"-L{torch / 'lib'}"]
    if WINDOWS:  # compiler-rt holds the test for instruction sets
        words += [f"-L{Path(sys.base_prefix, 'libs')}", "-fuse-ld=lld", "--rtlib=compiler-rt"]
        # clang names the static C runtime to the linker, whatever the objects were compiled for.
        return [*words, *WINDOWS_FLAGS, "-Wl,/nodefaultlib:libcmt", "-ltorch_cpu"]
    # So that a module can be imported before torch is.
    origin = "@loader_path" if sys.platform == "darwin" else "$ORIGIN"
    words += [f"-Wl,-rpath,{torch if stays_here else origin + '/torch'}/lib"]
    if sys.platform == "darwin":
        return [*words, "-ltorch_cpu", "-undefined", "dynamic_lookup"]
    return [*words, *LINK_TORCH]


def torch_cuda_version() -> str | None:
    return runpy.run_path(str(torch_directory() / "version.py")).get("cuda")


def find_nvcc() -> str | None:
    """The CUDA compiler, or None for a build without CUDA."""
    choice = os.environ.get("TORCHFF_CUDA", "")
    if choice not in ("", "0", "1"):
        raise CompileError(f"TORCHFF_CUDA must be 1, 0 or unset, got '{choice}'")
    if choice == "0" or not (choice or torch_cuda_version()):
        return None
    if home := os.environ.get("CUDA_HOME"):
        nvcc = shutil.which("nvcc", path=Path(home, "bin").absolute())
        missing = f"CUDA_HOME, {home}, has no bin/nvcc"
    else:
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
        missing = "nvcc is not on the PATH: install the CUDA toolkit, or set CUDA_HOME"
    if choice and sys.platform != "linux":
        raise CompileError("TORCHFF_CUDA is 1, but torchff's CUDA kernels are built on Linux only")
    if choice and nvcc is None:
        raise CompileError(f"TORCHFF_CUDA is 1, but {missing}")
    if nvcc is None:
        print(f"torchff compiles for the CPU only, because {missing}", file=sys.stderr)
    return nvcc


def visible_cards() -> list[int]:
    """Their compute capabilities, with 9.0 as 90."""
    if not torch_cuda_version():
        return []
    import torch

    capabilities = map(torch.cuda.get_device_capability, range(torch.cuda.device_count()))
    return [10 * major + minor for major, minor in capabilities]


def default_architectures(known: list[int]) -> str:
    cards = [card for card in visible_cards() if card >= min(known)]
    # The driver compiles the PTX for a card that is newer than nvcc.
    numbers = sorted({max(n for n in known if n <= card) for card in cards})
    numbers = numbers or [n for n in COMMON_ARCHITECTURES if n in known]
    return " ".join(str(n / 10) for n in numbers) + "+PTX"


def gencode_flags(wanted: str, known: list[int]) -> list[str]:
    """`wanted` is written like TORCH_CUDA_ARCH_LIST, and `known` is what nvcc can compile for."""
    words = re.findall(r"[^\s;,]+", wanted)
    if words in ([], ["native"]):
        words = default_architectures(known).split()
    flags = []
    for word in (part for w in words for part in NAMED_ARCHITECTURES.get(w, w).split()):
        match = re.fullmatch(r"(\d+)\.(\d)([af]?)(\+PTX)?", word)
        if match is None or int(match[1] + match[2]) not in known:
            raise CompileError(
                "TORCH_CUDA_ARCH_LIST must hold architectures from 7.0 up that nvcc knows"
                f" ({' '.join(str(n / 10) for n in sorted(known))}), got '{word}'"
            )
        number = match[1] + match[2] + match[3]
        kinds = ["sm", "compute"] if match[4] else ["sm"]
        flags += [f"-gencode=arch=compute_{number},code={kind}_{number}" for kind in kinds]
    return list(dict.fromkeys(flags))


def nvcc_words(nvcc: str) -> list[str]:
    known = [int(n) for n in re.findall(r"sm_(\d+)", ask(nvcc, "--list-gpu-code"))]
    known = [number for number in known if number >= COMMON_ARCHITECTURES[0]]
    words = [nvcc, *NVCC_FLAGS, *gencode_flags(os.environ.get("TORCH_CUDA_ARCH_LIST", ""), known)]
    extra = environment_words("NVCCFLAGS")
    host = [word for word in environment_words("CXX") if not word.startswith("-")]
    given = [*extra, *environment_words("NVCC_PREPEND_FLAGS")]
    named = any(word.startswith(("-ccbin", "--compiler-bindir")) for word in given)
    if host and not named and "NVCC_CCBIN" not in os.environ:
        words += ["-ccbin", shutil.which(host[-1]) or host[-1]]
    return words + extra


def cuda_link_words(nvcc: str) -> list[str]:
    """The runtime is static and private, so that a module loads with no toolkit and no driver."""
    # nvcc may be a wrapper script, so only it knows where its toolkit is.
    plan = ask(nvcc, "--dryrun", "module.o")
    folders = re.findall(r'"-L([^"]+)"', plan)
    for top in re.findall(r"^#\$ TOP=(.+)$", plan, re.MULTILINE):
        folders += [f"{top}/lib64", f"{top}/lib"]
    archives = (Path(folder, "libcudart_static.a") for folder in folders)
    runtime = next((str(path) for path in archives if path.exists()), "-lcudart_static")
    return [runtime, "-Wl,--exclude-libs,libcudart_static.a", "-ldl", "-lrt", "-lpthread"]
