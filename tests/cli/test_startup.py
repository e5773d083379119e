"""Kernels that cannot be loaded: the failure comes while the package is still being imported."""

import os
import subprocess
import sys

import pytest

from torchff import ops

LAUNCHER = "import sys\nfrom torchff.cli import main\nsys.exit(main())\n"


def run_with_a_bad_level(*arguments):
    environment = {**os.environ, "TORCHFF_SIMD": "mmx"}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def message():
    levels = ", ".join(ops.simd_levels())
    return f"TORCHFF_SIMD must be one of {levels} on this processor, got 'mmx'\n"


@pytest.mark.parametrize("start", ["module", "script"])
def test_the_command_gives_one_line(start, message, tmp_path):
    script = tmp_path / "torchff"
    script.write_text(LAUNCHER)
    program = ["-m", "torchff"] if start == "module" else [script]
    result = run_with_a_bad_level(*program, "info", "--json")
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == f"torchff: error: {message}"


def test_any_other_program_gets_an_import_error(message):
    result = run_with_a_bad_level("-m", "torchff.cli.info", "torchff")
    assert result.stderr.endswith(f"ImportError: {message}")


def test_help_does_not_wait_for_torch():
    result = run_with_a_bad_level("-X", "importtime", "-m", "torchff", "--help")
    imported = [line.split()[-1] for line in result.stderr.splitlines()]
    assert result.returncode == 0 and "new-term" in result.stdout
    assert "argparse" in imported and "torch" not in imported
