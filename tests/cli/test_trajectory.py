import numpy as np
import pytest
import sample_files as samples
import torch
from sample_files import TRICLINIC

import torchff
from torchff.terms import meshes

ALONE = "energy ethanol.prmtop --precision double --trajectory"


def totals(printed):
    return np.loadtxt(printed.splitlines(), delimiter=",", skiprows=1, ndmin=2)[:, -1]


@pytest.mark.parametrize("name", ["run.dcd", "run.xtc"])
def test_a_prmtop_needs_no_coordinate_file(succeed, folder, name):
    frames = [samples.ethanol_coords() * scale for scale in (1.0, 1.04)]
    samples.write_trajectory(folder / name, frames, [TRICLINIC] * 2)
    expected = totals(succeed(f"energy ethanol.prmtop ethanol.rst7 --trajectory {name}"))
    assert totals(succeed(f"{ALONE} {name}")) == pytest.approx(expected, abs=0.1)


def test_a_periodic_prmtop_needs_a_box_in_the_first_frame(succeed, fail, folder):
    samples.write_trajectory(folder / "gas.dcd", [samples.ethanol_coords()])
    assert "gas.dcd, frame 0: expected a box" in fail(f"{ALONE} gas.dcd")
    assert len(totals(succeed(f"{ALONE} gas.dcd --nonbonded no-cutoff"))) == 1
    assert "missing.dcd: no such file" in fail(f"{ALONE} missing.dcd")


def test_the_mesh_follows_the_frames_where_the_model_cannot_read_a_box(
    succeed, folder, monkeypatch
):
    boxes = [scale * TRICLINIC for scale in (1, 3, 1)]
    path = samples.write_trajectory(folder / "run.dcd", [samples.ethanol_coords()] * 3, boxes)
    with torch.device("cpu"):
        model = torchff.load("ethanol.prmtop", path, dtype=torch.float64).model
        frames = torchff.io.read_frames(path, samples.ATOMS)
        expected = [model(*map(torch.tensor, frame)).item() for frame in frames]
    monkeypatch.setattr(meshes, "is_readable", lambda box: False)
    assert totals(succeed(f"{ALONE} run.dcd")) == pytest.approx(expected, abs=2e-6)
