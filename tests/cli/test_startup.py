"""A start that fails does so while the package is still being imported."""

import os
import subprocess
import sys

import pytest

from torchff import ops

LAUNCHER = "import sys\nfrom torchff.cli import main\nsys.exit(main())\n"
TOO_OLD = "torchff needs torch 2.10 or later, got 2.9.1"


def run(*arguments, **variables):
    command, environment = [sys.executable, *arguments], os.environ | variables
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


@pytest.fixture
def old_torch(tmp_path):
    """A search path with a stand-in for it, which also loads at once."""
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1'\n")
    return os.pathsep.join([str(tmp_path), *sys.path])


def test_the_module_gives_one_line_if_the_kernels_cannot_load():
    result = run("-m", "torchff", "info", "--json", TORCHFF_SIMD="mmx")
    levels = ", ".join(ops.simd_levels())
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == (
        f"torchff: error: TORCHFF_SIMD must be one of {levels} on this processor, got 'mmx'\n"
    )


def test_the_script_gives_one_line(old_torch, tmp_path):
    script = tmp_path / "torchff"
    script.write_text(LAUNCHER)
    result = run(script, "info", "--json", PYTHONPATH=old_torch)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert result.stderr.startswith(f"torchff: error: {TOO_OLD}")


def test_any_other_program_gets_an_import_error(old_torch):
    result = run("-m", "torchff.cli.info", "torchff", PYTHONPATH=old_torch)
    assert result.stderr.splitlines()[-1].startswith(f"ImportError: {TOO_OLD}")


def test_help_does_not_wait_for_torch():
    result = run("-X", "importtime", "-m", "torchff", "--help")
    imported = [line.split()[-1] for line in result.stderr.splitlines()]
    assert result.returncode == 0 and "new-term" in result.stdout
    assert "argparse" in imported and "torch" not in imported
