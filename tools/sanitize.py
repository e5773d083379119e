"""Runs tests on a build with AddressSanitizer and UndefinedBehaviorSanitizer. Needs Linux and GCC.

    python tools/sanitize.py [--level avx2] [--no-build] [arguments for pytest]

It first proves that the sanitized modules are the ones loaded, and that planted faults are caught.
"""

from __future__ import annotations

import argparse
import os
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).resolve().parent.parent
toolchain = SimpleNamespace(**runpy.run_path(str(ROOT / "torchff" / "extend" / "toolchain.py")))

TESTS = ["tests/ops", "tests/md/test_steps.py", "tests/md/test_noise.py", "tests/md/test_sites.py"]
TESTS += ["tests/soundness/test_hostile.py"]

SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow"
FLAGS = [SANITIZERS, "-fno-sanitize-recover=all", "-DTORCHFF_SANITIZE", "-O1", "-g1"]
# The kernels are inlined whole, so each check is compiled thousands of times. Make it a call, and
# leave out those whose faults end in a bad access, which is caught anyway.
FLAGS += ["--param=asan-instrumentation-with-call-threshold=0"]
FLAGS += ["-fno-sanitize-address-use-after-scope"]
FLAGS += ["-fno-sanitize=vptr,null,object-size,pointer-overflow,nonnull-attribute"]

# Python frees little at its exit. A tensor that is too large must raise, as it usually does.
ASAN_OPTIONS = "detect_leaks=0:allocator_may_return_null=1:max_allocation_size_mb=2048"
ASAN_OPTIONS += ":malloc_context_size=2:quarantine_size_mb=64"

# Three atoms' coordinates, in memory that holds two.
READ_PAST_A_TENSOR = """
import ctypes, sys, torch, torchff.ops
print(*(m.__file__ for name, m in sys.modules.items() if name.startswith("torchff_")), sep="\\n")
sys.stdout.flush()
short = torch.zeros(2, 3)
coords = torch.frombuffer((ctypes.c_float * 9).from_address(short.data_ptr()), dtype=torch.float32)
one = torch.ones(1)
torch.ops.torchff.compute_harmonic_bond_energy(coords.view(3, 3), torch.tensor([[0, 2]]), one, one)
"""
# The functions of tests/soundness/planted_faults.cpp, and what each must be reported as.
PLANTED = {
    "write_past_a_buffer": "AddressSanitizer",
    "write_past_kept_scratch": "AddressSanitizer",
    "overflow_an_integer": "signed integer overflow",
    "cast_a_huge_real": "outside the range of representable values",
}


def build(folder: Path, level: str) -> None:
    flags = {"CXXFLAGS": shlex.join(FLAGS), "LDFLAGS": SANITIZERS, "TORCHFF_CUDA": "0"}
    command = ["setup.py", "--quiet", "build_ext", "--folder", str(folder), "--level", level]
    if subprocess.run([sys.executable, *command], cwd=ROOT, env=os.environ | flags).returncode:
        sys.exit(1)


def environment(folder: Path) -> dict[str, str]:
    # Python links no C++ library, and the runtime must find one at its start to follow exceptions.
    libraries = [
        toolchain.ask(*toolchain.compiler_words(), f"-print-file-name={name}").strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    return os.environ | {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": ASAN_OPTIONS,
        "UBSAN_OPTIONS": "print_stacktrace=1",
        "PYTHONPATH": os.pathsep.join([str(folder), str(ROOT)]),
        # Or a subprocess that starts in the checkout would load the plain modules there.
        "PYTHONSAFEPATH": "1",
    }


def expect_report(folder: Path, fault: str, code: str, report: str) -> str:
    """Returns what the code printed before it was stopped."""
    command = [sys.executable, "-c", code]
    run = subprocess.run(
        command, cwd=folder, env=environment(folder), capture_output=True, text=True
    )
    if run.returncode == 0 or report not in run.stderr:
        sys.exit(f"The planted fault {fault} was not reported as '{report}':\n{run.stderr}")
    print(f"caught: {fault}", flush=True)
    return run.stdout


def check_modules(folder: Path) -> None:
    printed = expect_report(folder, "read_past_a_tensor", READ_PAST_A_TENSOR, "buffer-overflow")
    loaded = {Path(line) for line in printed.splitlines()}
    if strays := loaded ^ set(folder.glob("torchff_*.so")):
        sys.exit(f"The modules that were loaded are not those of {folder}: {sorted(strays)}")
    for module in loaded:
        content = module.read_bytes()
        if b"__asan_load" not in content or b"__ubsan_handle" not in content:
            sys.exit(f"{module} was built without the sanitizers")


def check_planted_faults(folder: Path) -> None:
    library, source = folder / "planted_faults.so", ROOT / "tests/soundness/planted_faults.cpp"
    command = [*toolchain.compiler_words(), *toolchain.COMPILE_FLAGS, *FLAGS, f"-I{ROOT / 'csrc'}"]
    command += [*toolchain.torch_includes(), str(source), "-shared", "-o", str(library)]
    subprocess.run(command, check=True)
    for fault, report in PLANTED.items():
        code = f"import ctypes; ctypes.CDLL({str(library)!r}).{fault}(3)"
        expect_report(folder, fault, code, report)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    widest_common = "avx2" if "avx2" in toolchain.instruction_sets() else "baseline"
    parser.add_argument("--level", default=widest_common, help="the instruction set to build")
    parser.add_argument("--no-build", action="store_true", help="use the last build as it is")
    options, tests = parser.parse_known_args()
    folder = ROOT / "build" / f"sanitize-{options.level}"
    if not options.no_build:
        build(folder, options.level)
    check_modules(folder)
    check_planted_faults(folder)
    # As a script, pytest leaves the checkout off the path. A report goes straight to the terminal.
    pytest = [str(Path(sys.executable).with_name("pytest")), "-q", "--capture=sys"]
    run = subprocess.run([*pytest, *(tests or TESTS)], cwd=ROOT, env=environment(folder))
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
