"""Builds each directory of csrc/ as the extension module torchff_<directory>.

Files named *_cpu.cpp are compiled once for each instruction set, and those of csrc/common once for
all the modules. Ninja runs the compilers, so builds are parallel, incremental and aware of headers.
MAX_JOBS, CXX, CXXFLAGS and LDFLAGS apply.

Files named *.cu are compiled if torch has CUDA and nvcc is found, or as TORCHFF_CUDA (1 or 0) says.
CUDA_HOME, TORCH_CUDA_ARCH_LIST and NVCCFLAGS apply. TORCHFF_CUDA_VERSION=12.6 demands that nvcc,
and gives the package the local version +cu126.

`build_ext --folder FOLDER` builds into FOLDER alone. Put it first on PYTHONPATH to use the result.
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
import sysconfig
from importlib.util import find_spec
from pathlib import Path
from typing import ClassVar

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent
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
    "avx2": ["-mavx2", "-mfma"],
    "avx512": ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl"],
}


def package_version() -> str:
    version = runpy.run_path(str(ROOT / "torchff" / "_version.py"))["__version__"]
    cuda = os.environ.get("TORCHFF_CUDA_VERSION", "").replace(".", "")
    return f"{version}+cu{cuda}" if cuda else version


def find_extensions() -> list[Extension]:
    extensions = []
    for directory in sorted((ROOT / "csrc").iterdir()):
        sources = sorted(str(path.relative_to(ROOT)) for path in directory.glob("*.cpp"))
        if sources and directory.name != "common":
            extensions.append(Extension(f"torchff_{directory.name}", sources, py_limited_api=True))
    return extensions


def common_sources(csrc: Path = ROOT / "csrc") -> list[Path]:
    """What is linked into every module."""
    return sorted(csrc.glob("common/*.cpp"))


def torch_directory() -> Path:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        sys.exit("torchff is built against PyTorch: run `pip install torch==2.13.0` first")
    return Path(spec.origin).parent


def system_includes() -> list[str]:
    """For torch's headers and Python's. conda keeps torch's in the environment's own folder."""
    folders = [torch_directory() / "include", Path(sys.prefix, "include")]
    torch = next((each for each in folders if (each / "torch/csrc/stable/ops.h").exists()), None)
    if torch is None:
        sys.exit(
            f"torchff is built against torch 2.10 or later, got another in {folders[0].parent}"
        )
    return ["-isystem", str(torch), "-isystem", sysconfig.get_path("include")]


def ninja_program() -> str:
    beside_python = shutil.which("ninja", path=sysconfig.get_path("scripts"))
    program = beside_python or shutil.which("ninja")
    if program is None:
        sys.exit("torchff is built with Ninja: run `pip install ninja` first")
    return program


def ninja_path(path: Path | str) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def ninja_words(words: list[str]) -> str:
    return (subprocess.list2cmdline(words) if WINDOWS else shlex.join(words)).replace("$", "$$")


def environment_words(name: str, default: str = "") -> list[str]:
    text = os.environ.get(name) or default
    return shlex.split(text.replace("\\", "/") if WINDOWS else text)


def ask(*command: str) -> str:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        sys.exit(f"`{shlex.join(command)}` failed: {result.stderr.strip()}")
    return result.stdout + result.stderr


def compiler_words() -> list[str]:
    words = environment_words("CXX", "clang++" if WINDOWS else "c++")
    if shutil.which(words[0]) is None:
        sys.exit(f"torchff is built with GCC or clang, but {words[0]} is not on the PATH: set CXX")
    return words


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
        sys.exit(f"TORCHFF_CUDA must be 1, 0 or unset, got '{choice}'")
    if choice == "0" or not (choice or torch_cuda_version()):
        return None
    if home := os.environ.get("CUDA_HOME"):
        nvcc = shutil.which("nvcc", path=Path(home, "bin").absolute())
        missing = f"CUDA_HOME, {home}, has no bin/nvcc"
    else:
        nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
        missing = "nvcc is not on the PATH: install the CUDA toolkit, or set CUDA_HOME"
    if choice and sys.platform != "linux":
        sys.exit("TORCHFF_CUDA is 1, but torchff's CUDA kernels are built on Linux only")
    if choice and nvcc is None:
        sys.exit(f"TORCHFF_CUDA is 1, but {missing}")
    if nvcc is None:
        print(f"torchff is built for the CPU only, because {missing}", file=sys.stderr)
    return nvcc


def check_cuda_version(nvcc: str | None) -> None:
    """A local version must not promise kernels that the package lacks."""
    if not (wanted := os.environ.get("TORCHFF_CUDA_VERSION")):
        return
    found = re.findall(r"release ([\d.]+)", ask(nvcc, "--version"))[0] if nvcc else None
    if wanted != found:
        reason = f"{nvcc} is version {found}" if nvcc else "this build is for the CPU only"
        sys.exit(f"TORCHFF_CUDA_VERSION is {wanted}, but {reason}")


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
            sys.exit(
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


class NinjaBuild(build_ext):
    user_options: ClassVar = [
        *build_ext.user_options,
        ("folder=", None, "build into this folder, and leave the modules there"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.folder: str | None = None

    def run(self) -> None:
        # Not build_temp, which is a new folder for each editable install.
        folder = Path(self.folder or ROOT / "build" / "native").resolve()
        folder.mkdir(parents=True, exist_ok=True)
        # Relative paths let ccache share objects between folders and checkouts.
        root = Path(os.path.relpath(ROOT, folder))
        nvcc = find_nvcc()
        check_cuda_version(nvcc)
        lines = self.rules(root, nvcc)
        common = {
            f"common/{path.stem}.o": root / path.relative_to(ROOT) for path in common_sources()
        }
        for output, source in common.items():
            lines += [
                f"build {output}: compile {ninja_path(source)}",
                "  flags = -DTORCHFF_ISA=baseline",
            ]
        for extension in self.extensions:
            lines += self.steps(root, extension, list(common), with_cuda=nvcc is not None)
        (folder / "build.ninja").write_text("\n".join([*lines, ""]), encoding="utf-8")
        jobs = ["-j", os.environ.get("MAX_JOBS", str(os.cpu_count() or 1))]
        status = subprocess.run([ninja_program(), "-C", str(folder), *jobs], check=False).returncode
        if status != 0:
            hint = " Set TORCHFF_CUDA=0 to build without CUDA." if nvcc else ""
            sys.exit(f"torchff did not compile.{hint}")
        for extension in [] if self.folder else self.extensions:
            target = Path(self.get_ext_fullpath(extension.name))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # a running process may have the old one mapped
            shutil.copy2(folder / f"{extension.name}.so", target)

    def rules(self, root: Path, nvcc: str | None) -> list[str]:
        compiler = compiler_words()
        launcher = ["ccache"] if shutil.which("ccache") else []
        includes = [f"-I{root / 'csrc'}", *system_includes()]
        compile_words = [*launcher, *compiler, *COMPILE_FLAGS, *includes]
        compile_words += environment_words("CXXFLAGS")

        link_words = torch_link_words(stays_here=bool(self.inplace or self.folder))
        link_words += environment_words("LDFLAGS")
        lines = [
            "rule compile",
            f"  command = {ninja_words(compile_words)} $flags -MMD -MF $out.d -c $in -o $out",
            "  description = compile $out",
            "  depfile = $out.d",
            "  deps = gcc",
            "rule link",
            f"  command = {ninja_words(compiler)} $in {ninja_words(link_words)}$runtime -o $out",
            "  description = link $out",
        ]
        if nvcc is None:
            return lines
        # Outside its depend mode, ccache would see only the device's side of __CUDA_ARCH__.
        words = ninja_words([*launcher, *nvcc_words(nvcc), *includes])
        return [
            *lines,
            f"cuda_runtime = {ninja_words(cuda_link_words(nvcc))}",
            "rule nvcc",
            # The registers and spills of each kernel stay in the log, and all else is shown.
            f"  command = CCACHE_DEPEND=1 {words} -MD -MF $out.d -c $in -o $out 2> $out.log;"
            " status=$$?; grep -Ev '^ptxas info|bytes stack frame' $out.log; exit $$status",
            "  description = compile $out",
            "  depfile = $out.d",
            "  deps = gcc",
        ]

    def steps(
        self, root: Path, extension: Extension, common: list[str], with_cuda: bool
    ) -> list[str]:
        sources = [Path(source) for source in extension.sources]
        directory = sources[0].parent
        kernels = sorted((ROOT / directory).glob("*.cu")) if with_cuda else []
        lines, objects = [], [*common]

        def add(rule: str, source: Path, level: str, flags: list[str]) -> None:
            objects.append(ninja_path(f"{extension.name}/{source.stem}.{level}.o"))
            lines.append(f"build {objects[-1]}: {rule} {ninja_path(root / source)}")
            lines.append(f"  flags = {ninja_words(flags)}")

        # nvcc's host code runs on every processor, so it too is linked ahead of the wide sets.
        for kernel in kernels:
            add("nvcc", directory / kernel.name, "cuda", [])
        for level, flags in instruction_sets().items():
            for source in sources:
                if level == "baseline" or source.name.endswith("_cpu.cpp"):
                    registers_cuda = kernels and source.name.endswith("_interface.cpp")
                    defines = ["-DTORCHFF_WITH_CUDA"] if registers_cuda else []
                    add("compile", source, level, [f"-DTORCHFF_ISA={level}", *flags, *defines])
        lines.append(f"build {extension.name}.so: link {' '.join(objects)}")
        return [*lines, "  runtime = $ $cuda_runtime"] if kernels else lines


if __name__ == "__main__":
    setup(
        version=package_version(),
        ext_modules=find_extensions(),
        cmdclass={"build_ext": NinjaBuild},
        options={"bdist_wheel": {"py_limited_api": "cp310"}},
    )
