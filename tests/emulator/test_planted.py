"""Faults planted in a copy of the real kernels are caught."""

import os
import shutil
import subprocess
import sys

import pytest

from emulator.build import ROOT, build, find_modules

SCRIPT = """
import torch
from torchff import ops, reference

torch.manual_seed(0)
coords, b0, k = torch.rand(100, 3).double(), torch.rand(50).double(), torch.rand(50).double()
bonds = coords, torch.arange(100).view(50, 2), b0, k
energies = [each.harmonic_bond_energy(*bonds) for each in (ops, reference)]
assert torch.allclose(*energies), "wrong energy"
counts = [len(each.neighbor_list(coords, None, 0.3)[0]) for each in (ops, reference)]
assert counts[0] == counts[1], "wrong pairs"
"""

# The module, a header in common/cuda, the text there, its replacement, and the complaint.
FAULTS = {
    "missing barrier": ("nblist", "scan.h", "__syncthreads();", "", "shared memory"),
    "wrong shuffle lane": ("bond", "warp.h", "value, lane,", "value, lane + 1,", "wrong energy"),
    "read past the end": (
        "bond",
        "listed.h",
        "row < kernel.inputs.count",
        "row <= kernel.inputs.count",
        "read outside device memory, at byte 800 of a tensor of 800 bytes",
    ),
}


@pytest.fixture(autouse=True)
def only_emulated(backend):
    if backend != "emulated":
        pytest.skip("needs --device emulated")


def run_script(*folders):
    path = os.pathsep.join([*map(str, folders), os.environ["PYTHONPATH"]])
    command, environment = [sys.executable, "-c", SCRIPT], os.environ | {"PYTHONPATH": path}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def test_every_module_is_emulated():
    names = {f"torchff_{path.parent.name}" for path in ROOT.glob("csrc/*/*_interface.cpp")}
    assert names == set(find_modules())


def test_the_kernels_pass_as_they_are():
    run = run_script()
    assert run.returncode == 0, run.stderr


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, tmp_path):
    directory, header, right, wrong, complaint = FAULTS[fault]
    # Laid out like the checkout, so that ccache has all that the fault leaves alone.
    csrc, folder = shutil.copytree(ROOT / "csrc", tmp_path / "csrc"), tmp_path / "build/emulated"
    path = csrc / "common/cuda" / header
    assert path.read_text().count(right) == 1
    path.write_text(path.read_text().replace(right, wrong))
    assert build(find_modules(csrc), folder, csrc, [f"torchff_{directory}.so"])

    run = run_script(folder)
    assert run.returncode == 1, run.stderr  # an exception, and no crash
    assert complaint in run.stderr.partition("Error: ")[2]
