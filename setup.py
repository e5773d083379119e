"""Builds each directory of csrc/ as the extension module torchff_<directory>.

Files named *_cpu.cpp are compiled once for each instruction set. Ninja runs the compilers, so
builds are parallel, incremental and aware of headers. MAX_JOBS, CXX, CXXFLAGS and LDFLAGS apply.
"""

from __future__ import annotations

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent

COMPILE_FLAGS = [
    "-std=c++17",
    "-O3",
    "-fPIC",
    "-fvisibility=hidden",
    "-fno-math-errno",
    "-ffp-contract=fast",
    "-Wall",
    "-Wno-psabi",
    "-DTORCH_TARGET_VERSION=0x020a000000000000",
    "-DPy_LIMITED_API=0x030A0000",
]

# In rising order, which is also the link order: of the copies of a standard-library function,
# the linker keeps the first, and that must be the one that every processor can run.
INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma"]
    INSTRUCTION_SETS["avx512"] = ["-mavx2", "-mfma", "-mavx512f", "-mavx512dq", "-mavx512vl"]


def find_extensions() -> list[Extension]:
    extensions = []
    for directory in sorted((ROOT / "csrc").iterdir()):
        sources = sorted(str(path.relative_to(ROOT)) for path in directory.glob("*.cpp"))
        if sources:
            extensions.append(Extension(f"torchff_{directory.name}", sources, py_limited_api=True))
    return extensions


def torch_directory() -> Path:
    spec = find_spec("torch")
    if spec is None or spec.origin is None:
        sys.exit("torchff is built against PyTorch: run `pip install torch==2.13.0` first")
    return Path(spec.origin).parent


def ninja_program() -> str:
    beside_python = shutil.which("ninja", path=sysconfig.get_path("scripts"))
    program = beside_python or shutil.which("ninja")
    if program is None:
        sys.exit("torchff is built with Ninja: run `pip install ninja` first")
    return program


def ninja_path(path: Path | str) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def ninja_words(words: list[str]) -> str:
    return shlex.join(words).replace("$", "$$")


def environment_words(name: str, default: str = "") -> list[str]:
    return shlex.split(os.environ.get(name, default))


class NinjaBuild(build_ext):
    def run(self) -> None:
        # Not build_temp, which is a new folder for each editable install.
        folder = ROOT / "build" / "native"
        folder.mkdir(parents=True, exist_ok=True)
        lines = self.rules()
        for extension in self.extensions:
            lines += self.steps(extension)
        (folder / "build.ninja").write_text("\n".join([*lines, ""]))
        jobs = ["-j", os.environ.get("MAX_JOBS", str(os.cpu_count() or 1))]
        subprocess.run([ninja_program(), "-C", str(folder), *jobs], check=True)
        for extension in self.extensions:
            target = Path(self.get_ext_fullpath(extension.name))
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)  # a running process may have the old one mapped
            shutil.copy2(folder / f"{extension.name}.so", target)

    def rules(self) -> list[str]:
        torch = torch_directory()
        compiler = environment_words("CXX", "c++")
        launcher = ["ccache"] if shutil.which("ccache") else []
        includes = ["-I../../csrc", "-isystem", str(torch / "include")]
        includes += ["-isystem", sysconfig.get_path("include")]
        compile_words = [*launcher, *compiler, *COMPILE_FLAGS, *includes]
        compile_words += environment_words("CXXFLAGS")

        macos = sys.platform == "darwin"
        link_words = ["-shared", f"-L{torch / 'lib'}", "-ltorch_cpu"]
        link_words += ["-undefined", "dynamic_lookup"] if macos else []
        # So that a module can be imported before torch is.
        origin = "@loader_path" if macos else "$ORIGIN"
        link_words += [f"-Wl,-rpath,{torch if self.inplace else origin + '/torch'}/lib"]
        link_words += environment_words("LDFLAGS")
        return [
            "rule compile",
            f"  command = {ninja_words(compile_words)} $flags -MMD -MF $out.d -c $in -o $out",
            "  description = compile $out",
            "  depfile = $out.d",
            "  deps = gcc",
            "rule link",
            f"  command = {ninja_words(compiler)} $in {ninja_words(link_words)} -o $out",
            "  description = link $out",
        ]

    def steps(self, extension: Extension) -> list[str]:
        lines, objects = [], []
        for level, flags in INSTRUCTION_SETS.items():
            for source in map(Path, extension.sources):
                if level == "baseline" or source.name.endswith("_cpu.cpp"):
                    objects.append(ninja_path(f"{extension.name}/{source.stem}.{level}.o"))
                    lines += [
                        f"build {objects[-1]}: compile {ninja_path('../..' / source)}",
                        f"  flags = {ninja_words([f'-DTORCHFF_ISA={level}', *flags])}",
                    ]
        return [*lines, f"build {extension.name}.so: link {' '.join(objects)}"]


setup(
    ext_modules=find_extensions(),
    cmdclass={"build_ext": NinjaBuild},
    options={"bdist_wheel": {"py_limited_api": "cp310"}},
)
