import json
import os
import subprocess
import sys

import torch

from torchff import ops


def test_the_table(succeed):
    rows = {line[:10].strip(): line[11:] for line in succeed("info").splitlines()}
    assert rows["torch"] == torch.__version__
    assert rows["SIMD"].split()[0] == ops.simd_level()
    assert rows["threads"] == str(torch.get_num_threads())
    assert "cpu" in rows["back ends"]


def test_python_dash_m_with_a_forced_simd_level():
    command, level = [sys.executable, "-m", "torchff", "info", "--json"], ops.simd_levels()[0]
    printed = subprocess.check_output(command, env={**os.environ, "TORCHFF_SIMD": level})
    assert json.loads(printed)["simd"] == level
