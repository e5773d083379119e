"""The tests of operators and steps, again for each other instruction set of this processor."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from torchff import ops

ROOT = Path(__file__).parent.parent

# Each extension chooses its level by itself, so each is asked, in the process that runs the tests.
RUN_AT_LEVEL = """
import sys
import pytest, torchff.ops

level, *options = sys.argv[1:]
chosen = {
    name: module.simd_level
    for name, module in sys.modules.items()
    if name.startswith("torchff_")
}
assert set(chosen.values()) == {level}, chosen
sys.exit(pytest.main(options))
"""


def run_python(level, *arguments):
    return subprocess.run(
        [sys.executable, "-c", *arguments],
        env=os.environ | {"TORCHFF_SIMD": level},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )


@pytest.mark.large
@pytest.mark.parametrize("level", [each for each in ops.simd_levels() if each != ops.simd_level()])
def test_operators_at_another_level(level, pytestconfig):
    if pytestconfig.getoption("--device") != "cpu":
        pytest.skip("SIMD levels belong to the CPU kernels")
    options = ["tests/ops", "tests/md/test_steps.py", "tests/md/test_noise.py"]
    options += ["-q", "--tb=short", "-p", "no:cacheprovider"]
    run = run_python(level, RUN_AT_LEVEL, level, *options)
    assert run.returncode == 0, run.stdout[-8000:] + run.stderr[-2000:]


def test_the_widest_level_is_the_default():
    run = run_python("", "import torchff.ops; print(torchff.ops.simd_level())")
    assert run.stdout.split() == ops.simd_levels()[-1:], run.stderr


def test_an_unknown_level_is_refused():
    run = run_python("mmx", "import torchff.ops")
    levels = ", ".join(ops.simd_levels())
    assert run.returncode != 0
    assert f"TORCHFF_SIMD must be one of {levels} on this processor, got 'mmx'" in run.stderr
