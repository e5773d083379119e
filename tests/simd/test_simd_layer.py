"""Compiles and runs simd_checks.cpp for this processor's instruction sets, and for Arm."""

import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest

from torchff import ops

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
TOOLCHAIN = runpy.run_path(str(ROOT / "torchff" / "extend" / "toolchain.py"))
REGISTER_BYTES = {"avx2": 32, "avx512": 64}


@pytest.fixture
def check(tmp_path, pytestconfig):
    def run(compiler, flags, register_bytes, emulator=(), needs=()):
        for program in (compiler, *emulator, *needs):
            if not shutil.which(program):
                give_up = (
                    pytest.fail if pytestconfig.getoption("--require-compilers") else pytest.skip
                )
                give_up(f"{program} is not installed")
        binary, source = tmp_path / "checks", HERE / "simd_checks.cpp"
        options = [*TOOLCHAIN["COMPILE_FLAGS"], *flags, f"-I{ROOT / 'csrc'}"]
        subprocess.run([compiler, *options, source, "-o", binary], check=True)
        result = subprocess.run([*emulator, binary], capture_output=True, text=True, timeout=120)
        summary = rf"{register_bytes}-byte registers: 0 of \d{{6,}} checks failed\n"
        assert re.fullmatch(summary, result.stdout), result.stdout + result.stderr

    return run


@pytest.mark.parametrize("level", ops.simd_levels())
def test_this_processor(level, check):
    check("c++", TOOLCHAIN["X86_INSTRUCTION_SETS"].get(level, []), REGISTER_BYTES.get(level, 16))


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("aarch64-linux-gnu-g++", []), ("clang++", ["--target=aarch64-linux-gnu"])],
)
def test_aarch64(compiler, flags, check):
    libraries = ["aarch64-linux-gnu-g++"]  # clang takes GCC's
    check(compiler, [*flags, "-static"], 16, emulator=["qemu-aarch64"], needs=libraries)
