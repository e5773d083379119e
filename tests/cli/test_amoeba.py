"""The commands on AMOEBA, from Tinker's files and from XML."""

import json

import pytest
import sample_files as samples
import torch
from sample_tinker import CELL, parameters, structure

import torchff

SHORT = "--time 2steps --no-minimize --seed 1"


@pytest.fixture(autouse=True)
def tinker_files(folder):
    (folder / "t.xyz").write_text(structure(CELL))
    (folder / "t.arc").write_text(structure(CELL) + structure(CELL, scale=1.01))
    (folder / "t.prm").write_text(parameters())
    (folder / "t.key").write_text("parameters t.prm\newald\n")


def test_energy_of_a_structure_and_of_an_archive(succeed, fail):
    model, coords, box, _ = torchff.load(
        "t.xyz", dtype=torch.float64, polarization="direct", vdw_cutoff=0.8
    )
    expected = [model(coords * scale, box).item() for scale in (1, 1.01)]
    line = "energy t.xyz --precision double --polarization direct --vdw-cutoff 8A"
    report = json.loads(succeed(f"{line} --json"))
    assert report["total"] == pytest.approx(expected[0])
    assert report["method"] == "PME, cutoff 0.7 nm"
    rows = succeed(f"{line} --trajectory t.arc").splitlines()[1:]
    assert [float(row.split(",")[-1]) for row in rows] == pytest.approx(expected)
    assert "t.prm" in fail(f"{line} --output t.prm")


@pytest.mark.parametrize("files", ["t.xyz", "water.pdb --forcefield iamoeba.xml"])
def test_a_run_has_no_constraints(succeed, folder, files):
    samples.write_water(folder / "water.pdb")
    succeed(f"run {files} {SHORT}")
    assert len(torchff.load_model("torchff-run/model.safetensors").constraint_pairs) == 0
    coordinates = files.split()[0]
    saved = json.loads(succeed(f"energy torchff-run/model.safetensors {coordinates} --json"))
    assert saved["total"] == pytest.approx(json.loads(succeed(f"energy {files} --json"))["total"])
