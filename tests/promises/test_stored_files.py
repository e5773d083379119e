"""What users stored opens whole. Never write these files again: they stand for theirs.

tests/saving, tests/md/test_checkpoint.py and tests/cli/test_run_resume.py open the others.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from promises.store_model import summary

import torchff
from torchff.cli import main
from torchff.io.saving.kinds import KINDS
from torchff.md import load_checkpoint

load_file = pytest.importorskip("safetensors.numpy").load_file

DATA = Path(__file__).parents[1] / "data"
MODELS = sorted(DATA.glob("models/*.safetensors"))


@pytest.fixture(autouse=True)
def on_the_cpu():
    with torch.device("cpu"):
        yield


@pytest.fixture(scope="module")
def models():
    return {path: torchff.load_model(path, device="cpu") for path in MODELS}


def test_every_kind_of_term_is_in_a_stored_model(models):
    stored = {type(each) for model in models.values() for each in model.modules()}
    missing = [name for name, kind in KINDS.items() if kind.cls not in stored]
    assert not missing, "add a file with tests/promises/store_model.py"


@pytest.mark.parametrize("path", MODELS, ids=lambda path: path.stem)
def test_a_stored_model_has_its_energies_and_parameters(models, path):
    stored = json.loads(path.with_suffix(".json").read_text())
    coords, box = (torch.tensor(stored[key], dtype=torch.float64) for key in ("coords", "box"))
    found = summary(models[path], coords, box)
    assert {name: found[name] for name in stored["values"]} == pytest.approx(stored["values"])


def test_a_stored_simulation_has_its_whole_state():
    """Two replicas, with a barostat, induced dipoles, a constraint and each kind of site."""
    folder = DATA / "simulation_v1"
    observed = json.loads((folder / "observed.json").read_text())
    model = torchff.load_model(folder / "model.safetensors")
    coords = torch.tensor(observed["coords"], dtype=torch.float64).flip(0)
    integrator = torchff.LangevinMiddle([280, 320], 1, 0.001, inner_steps=2)
    simulation = torchff.Simulation(model, coords, 2 * torch.eye(3).double(), integrator)
    load_checkpoint(simulation, folder / "checkpoint.safetensors")
    for name, expected in observed.items():
        np.testing.assert_allclose(getattr(simulation, name), expected, atol=1e-6, err_msg=name)
    state, stored = simulation.state_dict(), load_file(folder / "checkpoint.safetensors")
    assert {"state.barostat", "state.solutions.multipoles", "state.list1_box"} <= stored.keys()
    for name, expected in stored.items():
        found = state[name.removeprefix("state.")]
        np.testing.assert_allclose(found, expected, atol=1e-12, err_msg=name)


@pytest.mark.parametrize(
    ("optimizer", "point"),
    [("lbfgs", [-6.156347475, -0.9389830467]), ("adam", [-0.05999716419, -0.05966974499])],
)
def test_a_stored_fit_goes_on(optimizer, point, tmp_path):
    """`point` is where three steps led without a break, so the optimizer's memory counts too."""
    pytest.importorskip("openmm")
    folder = Path(shutil.copytree(DATA / "fit_v1" / optimizer, tmp_path / "fit"))
    before = load_file(folder / "checkpoint.safetensors")
    flags = ["--optimizer", optimizer, "--steps", "3", "--resume", "--quiet", "-o", str(folder)]
    assert main(["fit", str(DATA / "fit_v1" / "fit.toml"), *flags]) == 0
    after = load_file(folder / "checkpoint.safetensors")
    np.testing.assert_array_equal(after["history"][:3], before["history"])
    np.testing.assert_allclose(after["point"], point, rtol=1e-6)
