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

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
# By its path, since the package cannot be imported until it is built.
toolchain = SimpleNamespace(**runpy.run_path(str(ROOT / "torchff" / "extend" / "toolchain.py")))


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


def system_includes() -> list[str]:
    return [*toolchain.torch_includes(), "-isystem", sysconfig.get_path("include")]


def ninja_program() -> str:
    beside_python = shutil.which("ninja", path=sysconfig.get_path("scripts"))
    program = beside_python or shutil.which("ninja")
    if program is None:
        sys.exit("torchff is built with Ninja: run `pip install ninja` first")
    return program


def ninja_path(path: Path | str) -> str:
    return str(path).replace("$", "$$").replace(" ", "$ ").replace(":", "$:")


def ninja_words(words: list[str]) -> str:
    join = subprocess.list2cmdline if toolchain.WINDOWS else shlex.join
    return join(words).replace("$", "$$")


def check_cuda_version(nvcc: str | None) -> None:
    """A local version must not promise kernels that the package lacks."""
    if not (wanted := os.environ.get("TORCHFF_CUDA_VERSION")):
        return
    found = re.findall(r"release ([\d.]+)", toolchain.ask(nvcc, "--version"))[0] if nvcc else None
    if wanted != found:
        reason = f"{nvcc} is version {found}" if nvcc else "this build is for the CPU only"
        sys.exit(f"TORCHFF_CUDA_VERSION is {wanted}, but {reason}")


class NinjaBuild(build_ext):
    user_options: ClassVar = [
        *build_ext.user_options,
        ("folder=", None, "build into this folder, and leave the modules there"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.folder: str | None = None

    def run(self) -> None:
        try:
            self.build_modules()
        except toolchain.CompileError as error:
            sys.exit(str(error))

    def build_modules(self) -> None:
        # Not build_temp, which is a new folder for each editable install.
        folder = Path(self.folder or ROOT / "build" / "native").resolve()
        folder.mkdir(parents=True, exist_ok=True)
        # Relative paths let ccache share objects between folders and checkouts.
        root = Path(os.path.relpath(ROOT, folder))
        nvcc = toolchain.find_nvcc()
        check_cuda_version(nvcc)
        lines = self.rules(root, nvcc)
        common = {
            f"common/{path.stem}.o": root / path.relative_to(ROOT)
            for path in toolchain.common_sources()
        }
        for output, source in common.items():
            lines += [
                f"build {output}: compile {ninja_path(source)}",
                "  flags = -DTORCHFF_ISA=baseline",
            ]
        for extension in self.extensions:
            lines += self.steps(root, extension, list(common), with_cuda=nvcc is not None)
        (folder / "build.ninja").write_text("\n".join([*lines, ""]), encoding="utf-8")
        jobs = ["-j", str(toolchain.job_count())]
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
        compiler = toolchain.compiler_words()
        launcher = toolchain.launcher_words()
        includes = [f"-I{root / 'csrc'}", *system_includes()]
        compile_words = [*launcher, *compiler, *toolchain.COMPILE_FLAGS, *includes]
        compile_words += toolchain.environment_words("CXXFLAGS")

        link_words = toolchain.torch_link_words(stays_here=bool(self.inplace or self.folder))
        link_words += toolchain.environment_words("LDFLAGS")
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
        words = ninja_words([*launcher, *toolchain.nvcc_words(nvcc), *includes])
        return [
            *lines,
            f"cuda_runtime = {ninja_words(toolchain.cuda_link_words(nvcc))}",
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
        for level, flags in toolchain.instruction_sets().items():
            for source in sources:
                if level == "baseline" or source.name.endswith("_cpu.cpp"):
                    registers_cuda = kernels and source.name.endswith("_interface.cpp")
                    defines = ["-DTORCHFF_WITH_CUDA"] if registers_cuda else []
                    add("compile", source, level, [f"-DTORCHFF_ISA={level}", *flags, *defines])
        lines.append(f"build {extension.name}.so: link {' '.join(objects)}")
        return [*lines, "  runtime = $ $cuda_runtime"] if kernels else lines


class BuildWithHeaders(build_py):
    """Users' terms are compiled with csrc/common. An editable install reads the checkout's."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            target = Path(self.build_lib, toolchain.SHIPPED_CSRC, "common")
            shutil.rmtree(target, ignore_errors=True)  # an earlier build's may have more files
            shutil.copytree(ROOT / "csrc" / "common", target)


if __name__ == "__main__":
    setup(
        version=package_version(),
        ext_modules=find_extensions(),
        cmdclass={"build_ext": NinjaBuild, "build_py": BuildWithHeaders},
        options={"bdist_wheel": {"py_limited_api": "cp310"}},
    )
