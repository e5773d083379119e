"""Builds each directory of csrc/ as the extension module torchff_<directory>.

Files named *_cpu.cpp are compiled once for each instruction set, and those of csrc/common once for
all the modules. csrc/common/cpu/NAME.cpp is compiled for each instruction set, and goes into the
modules whose *_cpu.cpp includes NAME.h. Ninja runs the compilers, so builds are parallel,
incremental and aware of headers. MAX_JOBS, CXX, CXXFLAGS and LDFLAGS apply.

Files named *.cu are compiled if torch has CUDA and nvcc is found, or as TORCHFF_CUDA (1 or 0) says.
CUDA_HOME, TORCH_CUDA_ARCH_LIST and NVCCFLAGS apply. TORCHFF_CUDA_VERSION=12.6 demands that nvcc,
and gives the package the local version +cu126.

`build_ext --folder FOLDER` builds into FOLDER alone. Put it first on PYTHONPATH to use the result.
With `--level avx2`, say, it holds that instruction set alone, and takes a third of the time.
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
from pathlib import Path
from types import SimpleNamespace
from typing import ClassVar

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
# By its path, since the package cannot be imported until it is built.
toolchain = SimpleNamespace(**runpy.run_path(str(ROOT / "torchff" / "extend" / "toolchain.py")))

# They gain nothing in these kernels.
IDLE_GCC_PASSES = [
    "-fno-gcse-after-reload",
    "-fno-ipa-cp-clone",
    "-fno-split-loops",
    "-fno-split-paths",
    "-fno-tree-partial-pre",
]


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


def compile_step(output: str, root: Path, source: Path, flags: list[str]) -> list[str]:
    rule = "nvcc" if source.suffix == ".cu" else "compile"
    path = ninja_path(root / source.relative_to(ROOT))
    return [f"build {output}: {rule} {path}", f"  flags = {ninja_words(flags)}"]


def quicker_x86_flags(level: str) -> list[str]:
    """They shorten the build. Few processors need the baseline, so it is optimised less."""
    is_baseline = level == "baseline"
    if "clang" in toolchain.ask(*toolchain.compiler_words(), "--version"):
        return ["-O1"] * is_baseline
    # Every level uses the baseline's copies of the standard library, which must still call memset.
    own = ["-O1", "-ftree-loop-distribute-patterns"] if is_baseline else IDLE_GCC_PASSES
    return [*own, "--param=ggc-min-heapsize=1000000"]


def shared_drivers() -> list[Path]:
    return sorted(ROOT.glob("csrc/common/cpu/*.cpp"))


def driver_object(driver: Path, level: str) -> str:
    return f"common/{driver.stem}.{level}.o"


def includes_header_of(driver: Path, sources: list[Path]) -> bool:
    line = f'#include "common/cpu/{driver.stem}.h"'
    return any(line in source.read_text(encoding="utf-8") for source in sources)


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
        ("level=", None, "compile only this instruction set: baseline, avx2 or avx512"),
    ]

    def initialize_options(self) -> None:
        super().initialize_options()
        self.folder: str | None = None
        self.level: str | None = None

    @functools.cached_property
    def levels(self) -> dict[str, list[str]]:
        """The flags of each instruction set to compile."""
        known = toolchain.instruction_sets()
        if self.level is not None and self.level not in known:
            sys.exit(f"--level must be one of {', '.join(known)}, got '{self.level}'")
        levels = {name: [f"-DTORCHFF_ISA={name}", *flags] for name, flags in known.items()}
        if known == toolchain.X86_INSTRUCTION_SETS:
            levels = {name: flags + quicker_x86_flags(name) for name, flags in levels.items()}
        return {name: flags for name, flags in levels.items() if self.level in (None, name)}

    def interface_flags(self, with_cuda: bool) -> list[str]:
        flags = ["-DTORCHFF_ISA=baseline", *["-DTORCHFF_WITH_CUDA"] * with_cuda]
        if self.level is not None:
            bit = list(toolchain.instruction_sets()).index(self.level)
            flags.append(f"-DTORCHFF_BUILT_LEVELS={1 << bit}")
        return flags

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
        common = []
        for source in toolchain.common_sources():
            common.append(f"common/{source.stem}.o")
            lines += compile_step(common[-1], root, source, ["-DTORCHFF_ISA=baseline"])
        for source in shared_drivers():
            for level, flags in self.levels.items():
                lines += compile_step(driver_object(source, level), root, source, flags)
        for extension in self.extensions:
            lines += self.steps(root, extension, common, with_cuda=nvcc is not None)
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
        last_words = ninja_words(toolchain.environment_words("CXXFLAGS"))

        link_words = toolchain.torch_link_words(stays_here=bool(self.inplace or self.folder))
        link_words += toolchain.environment_words("LDFLAGS")
        lines = [
            "rule compile",
            f"  command = {ninja_words(compile_words)} $flags {last_words}"
            " -MMD -MF $out.d -c $in -o $out",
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
        sources = [ROOT / source for source in extension.sources]
        kernels = sorted(sources[0].parent.glob("*.cu")) if with_cuda else []
        for_cpu = [source for source in sources if source.name.endswith("_cpu.cpp")]
        lines: list[str] = []
        objects = [*common]

        def add(source: Path, level: str, flags: list[str]) -> None:
            objects.append(ninja_path(f"{extension.name}/{source.stem}.{level}.o"))
            lines.extend(compile_step(objects[-1], root, source, flags))

        # These run on every processor, so they are linked ahead of the wide sets.
        for kernel in kernels:
            add(kernel, "cuda", [])
        for source in sources:
            if source not in for_cpu:
                add(source, "baseline", self.interface_flags(with_cuda=bool(kernels)))
        drivers = [each for each in shared_drivers() if includes_header_of(each, for_cpu)]
        # A module that links no driver compiles for itself whatever it takes from one.
        sharing = ["-DTORCHFF_SHARED_DRIVERS"] if drivers else []
        for level, flags in self.levels.items():
            for source in for_cpu:
                add(source, level, [*flags, *sharing])
            objects += [driver_object(driver, level) for driver in drivers]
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
