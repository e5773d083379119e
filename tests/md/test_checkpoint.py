from pathlib import Path

import numpy as np
import pytest
import torch
from full_disk import size_limit

import torchff
from torchff.md import load_checkpoint, save_checkpoint

pytest.importorskip("safetensors.numpy")
safetensors = pytest.importorskip("safetensors")

VERSION_1 = Path(__file__).parents[1] / "data" / "run_v1"


def water(seed, repeats=1):
    model, coords, box, _ = torchff.water_box(repeats)
    integrator, barostat = torchff.LangevinMiddle(300, 1, 0.0005), torchff.MonteCarloBarostat(1, 5)
    return torchff.Simulation(model, coords, box, integrator, seed, barostat=barostat)


@pytest.fixture(scope="module")
def simulation():
    return water(seed=1)


@pytest.fixture
def path(simulation, tmp_path):
    save_checkpoint(simulation, tmp_path / "state.safetensors")
    return tmp_path / "state.safetensors"


@pytest.mark.usefixtures("only_cpu")
def test_it_continues_bit_for_bit(tmp_path):
    first, second = water(seed=1), water(seed=2)
    first.step(13)
    save_checkpoint(first, str(tmp_path / "state"))
    load_checkpoint(second, str(tmp_path / "state"))
    assert (second.step_count, second.time, second.seed) == (13, first.time, 1)
    first.step(20)
    second.step(20)
    for name in ("coords", "velocities", "box"):
        assert torch.equal(getattr(first, name), getattr(second, name))


def test_a_failed_save_keeps_the_earlier_file(simulation, path):
    before = path.read_bytes()
    with pytest.raises(OSError, match=r"state\.safetensors"), size_limit(len(before) // 2):
        save_checkpoint(simulation, path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


def test_bad_files(simulation, path):
    def refused(message):
        with pytest.raises(ValueError, match=message) as raised:
            load_checkpoint(simulation, path)
        assert str(raised.value).startswith(f"{path}: ")

    whole = path.read_bytes()
    for size in (0, 5, 200, len(whole) - 1):
        path.write_bytes(whole[:size])
        refused("the file is truncated")
    path.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    refused("checksum does not match")
    path.write_bytes(whole.replace(b'"torchff.version":"1"', b'"torchff.version":"2"'))
    refused("format version 2, and this torchff reads up to version 1: upgrade")
    torch.save(simulation.state_dict(), path)
    refused("not a file that torchff run or torchff.md.save_checkpoint wrote")
    safetensors.numpy.save_file({"weight": np.ones(3)}, path)
    refused("a safetensors file, but not one that")
    torchff.save_model(simulation.model, path)
    refused("expected a checkpoint, got a saved model")
    save_checkpoint(water(seed=1, repeats=(1, 1, 2)), path)
    refused("does not fit this simulation")


def test_a_checkpoint_is_no_model(path):
    with pytest.raises(ValueError, match="expected a saved model, got a checkpoint"):
        torchff.load_model(path)


def test_format_version_1_still_opens():
    stored = safetensors.numpy.load_file(VERSION_1 / "checkpoint.safetensors")
    model = torchff.load_model(VERSION_1 / "model.safetensors")
    coords, box = (torch.from_numpy(stored[f"run.{name}"]).float() for name in ("coords", "box"))
    simulation = torchff.Simulation(model, coords, box, torchff.LangevinMiddle(300, 1, 0.002))
    load_checkpoint(simulation, VERSION_1 / "checkpoint.safetensors")
    assert (simulation.step_count, simulation.seed) == (30, 7)
    logged = np.loadtxt(VERSION_1 / "log.csv", delimiter=",", skiprows=1)[-1]
    found = (simulation.time, simulation.potential_energy, simulation.kinetic_energy)
    assert list(map(float, found)) == pytest.approx(logged[1:4], abs=1e-3)
