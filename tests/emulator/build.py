"""Builds the CUDA kernels for the emulator, as modules torchff_<directory> in build/emulated.

    python tests/emulator/build.py [DIRECTORY ...]
    pytest --device emulated

It needs g++ and GNU ld. MAX_JOBS applies, and CXX and CXXFLAGS to the interface files.
"""

import os
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
FOLDER = ROOT / "build" / "emulated"
LIBRARY = "libcuda_emulator.so"

LIBRARY_FLAGS = ["-O2", "-ftls-model=initial-exec", "-fcf-protection=none"]
KERNEL_FLAGS = [
    "-xc++",
    "-O1",
    "-g1",  # for the file and line of a fault
    "-DTORCHFF_ISA=cuda",
    "-U_FORTIFY_SOURCE",
    "-Wno-unknown-pragmas",
    "-fsanitize=thread",
    "--param=tsan-instrument-func-entry-exit=0",
    "-Wno-tsan",
    # These would add accesses to shared memory that the source does not make.
    "-fno-tree-loop-im",
    "-fno-tree-cselim",
]
WRAPPED = [
    "aoti_torch_create_device_guard",
    "aoti_torch_delete_tensor_object",
    "aoti_torch_get_data_ptr",
    "aoti_torch_empty_strided",
    "torch_call_dispatcher",
    "dlopen",
    "dlsym",
    "memcpy",
    "memmove",
    "memset",
]


def find_modules(csrc: Path = ROOT / "csrc") -> dict[str, list[Path]]:
    """The sources of each module that has CUDA kernels."""
    return {
        f"torchff_{path.name}": [*path.glob("*_interface.cpp"), *kernels, HERE / "forward.cpp"]
        for path in sorted(csrc.iterdir())
        if (kernels := sorted(path.glob("*.cu")))
    }


def build(modules: dict[str, list[Path]], folder=FOLDER, csrc=ROOT / "csrc", targets=()) -> bool:
    """Links each list of sources as <name>.so in `folder`, and says whether that worked."""
    import fcntl  # here, because every run of the tests imports this file, on Windows too

    setup = SimpleNamespace(**runpy.run_path(str(ROOT / "setup.py")))
    tools = setup.toolchain
    torch = tools.torch_directory()
    words = setup.ninja_words

    def relative(path):
        return os.path.relpath(path, folder)

    launcher = tools.launcher_words()
    flags = [*tools.COMPILE_FLAGS, f"-I{relative(csrc)}", *setup.system_includes()]
    ours = [*launcher, "g++", f"-I{relative(HERE)}", *flags]
    # The same command as in setup.py, so that ccache has the objects already.
    native = [*launcher, *tools.compiler_words(), *flags]
    native += [*tools.environment_words("CXXFLAGS"), "-DTORCHFF_ISA=baseline"]
    linking = ["-shared", f"-L{torch}/lib", *tools.LINK_TORCH, "-ldl", "-pthread"]
    linking += [f"-Wl,-z,relro,-rpath,{torch}/lib,-rpath,$ORIGIN"]
    lines = [
        "rule compile",
        "  command = $compiler -MMD -MF $out.d -c $in -o $out",
        "  description = compile $out",
        "  depfile = $out.d",
        "  deps = gcc",
        "rule link",
        f"  command = g++ $in $extra {words(linking)} -o $out",
        "  description = link $out",
    ]

    def compiled(source, compiler, target="common"):
        output = f"objects/{target}/{source.stem}.o"
        lines.append(f"build {output}: compile {setup.ninja_path(relative(source))}")
        lines.append(f"  compiler = {words(compiler)}")
        return output

    def link(target, sources, extra, common=()):
        objects = [*common]
        for source in sources:
            compiler = ours + (KERNEL_FLAGS if source.suffix == ".cu" else LIBRARY_FLAGS)
            compiler = native if source.name.endswith("_interface.cpp") else compiler
            objects.append(compiled(source, compiler, target))
        after = "" if target == LIBRARY else f" | {LIBRARY}"
        lines.extend([f"build {target}: link {' '.join(objects)}{after}", f"  extra = {extra}"])

    parts = [HERE / f"{part}.cpp" for part in ("threads", "memory", "runtime")]
    link(LIBRARY, parts, f"-Wl,-soname,{LIBRARY}")
    common = [compiled(source, native) for source in tools.common_sources(csrc)]
    for name, sources in modules.items():
        wrapping = (f"-Wl,--wrap={function}" for function in WRAPPED)
        extra = " ".join(["-Wl,--no-as-needed", LIBRARY, *wrapping])
        has_operators = any(source.name.endswith("_interface.cpp") for source in sources)
        link(f"{name}.so", sources, extra, common if has_operators else ())

    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        (folder / "build.ninja").write_text("\n".join([*lines, ""]))
        jobs = str(tools.job_count())
        command = [setup.ninja_program(), "-C", str(folder), "-j", jobs, *targets]
        return subprocess.run(command).returncode == 0


if __name__ == "__main__":
    chosen = [f"torchff_{directory}.so" for directory in sys.argv[1:]]
    sys.exit(0 if build(find_modules(), targets=chosen) else 1)
