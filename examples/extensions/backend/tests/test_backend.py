import re
import runpy
from pathlib import Path

import pytest
import torch
from torch.utils._pytree import tree_map_only
from toy_backend import DEVICE, bonds, calls

import torchff
from torchff import ops

BOXES = {"none": None, "rectangular": torch.tensor([1.0, 1.3, -0.8]).diag()}


@pytest.fixture(autouse=True)
def fresh_start():
    torch.manual_seed(0)
    calls.clear()


def moved(values):
    return tree_map_only(torch.Tensor, lambda each: each.detach().to(DEVICE), values)


def assert_close(found, expected):
    def to_cpu(tensor):
        assert tensor.device == DEVICE
        return tensor.detach().cpu()

    torch.testing.assert_close(
        tree_map_only(torch.Tensor, to_cpu, found), expected, rtol=1e-5, atol=1e-5
    )


def sample(box=BOXES["rectangular"]):
    """Atoms lie in several cells and share bonds, and the last two coincide."""
    coords = 2 * torch.rand(6, 3)
    coords[5] = coords[4]
    pairs = torch.tensor([[0, 1], [0, 2], [3, 2], [1, 3], [4, 5]])
    b0, k = torch.rand(2, 5)
    return {"coords": coords, "pairs": pairs, "b0": b0, "k": k, "box": box}


def energy_and_gradients(arguments, create_graph=False):
    reals = (name for name in ("coords", "b0", "k", "box") if arguments[name] is not None)
    leaves = {name: arguments[name].clone().requires_grad_() for name in reals}
    energy = ops.harmonic_bond_energy(**arguments | leaves)
    gradients = torch.autograd.grad(energy.sum(), [*leaves.values()], create_graph=create_graph)
    if create_graph:
        return torch.autograd.grad(gradients[0].square().sum(), [*leaves.values()])
    return energy, gradients


@pytest.mark.parametrize("box", BOXES)
def test_the_kernel_matches_the_cpu(box):
    arguments = sample(BOXES[box])
    assert_close(energy_and_gradients(moved(arguments)), energy_and_gradients(arguments))
    assert_close(
        ops.harmonic_bond_energy(**moved(arguments)), ops.harmonic_bond_energy(**arguments)
    )
    assert calls == {"kernel": 2}


def test_no_bonds():
    arguments = sample()
    arguments |= {name: arguments[name][:0] for name in ("pairs", "b0", "k")}
    assert_close(energy_and_gradients(moved(arguments)), energy_and_gradients(arguments))
    assert calls == {"kernel": 1}


def test_second_derivatives_come_from_torchff():
    arguments = sample()
    assert_close(
        energy_and_gradients(moved(arguments), True), energy_and_gradients(arguments, True)
    )
    assert calls == {"kernel": 1}


def test_a_model_gets_its_forces_from_the_kernel(monkeypatch):
    """A kernel that doubles its results must act as bonds that are twice as stiff."""
    coords, pairs, b0, k, box = sample().values()

    def model(stiffness):
        angle = torchff.HarmonicAngle([[1, 0, 2]], 1.9, 3.0)
        return torchff.Model({"bond": torchff.HarmonicBond(pairs, b0, stiffness), "angle": angle})

    on_device, geometry = model(k).to(DEVICE), moved((coords, box))
    assert_close(on_device.energy_and_forces(*geometry), model(k).energy_and_forces(coords, box))
    kernel = bonds.energy_and_gradients
    monkeypatch.setattr(bonds, "energy_and_gradients", lambda *a: [2 * x for x in kernel(*a)])
    assert_close(
        on_device.energy_and_forces(*geometry), model(2 * k).energy_and_forces(coords, box)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda given: {"box": given["box"] + 0.1},
        lambda given: {"coords": torch.stack([given["coords"], 1.1 * given["coords"]])},
        lambda given: {"offsets": torch.tensor([0, 4, 6])},
    ],
    ids=["slanted box", "frames", "concatenated systems"],
)
def test_the_rest_goes_to_the_fallback(change):
    arguments = sample()
    arguments |= change(arguments)
    assert_close(energy_and_gradients(moved(arguments)), energy_and_gradients(arguments))
    assert calls == {"fallback": 1}


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("pairs", lambda pairs: pairs - 1),
        ("pairs", lambda pairs: pairs + 1),
        ("pairs", lambda pairs: pairs.int()),
        ("coords", lambda coords: coords * torch.nan),
        ("coords", lambda coords: coords.bfloat16()),
        ("b0", lambda b0: b0[:1]),
        ("k", lambda k: k.long()),
        ("k", lambda k: k.cpu()),
        ("box", lambda box: box * 0),
    ],
)
def test_bad_input_is_refused(name, spoil):
    arguments = moved(sample())
    with pytest.raises(ValueError, match=f"{name} must"):
        ops.harmonic_bond_energy(**arguments | {name: spoil(arguments[name])})


def test_the_random_state_can_still_be_saved():
    with torch.random.fork_rng(device_type=DEVICE.type):
        first = torch.rand(3)
    assert torch.equal(torch.rand(3), first)


def test_the_script_on_water(capsys):
    runpy.run_path(str(Path(__file__).parents[1] / "run_water.py"), run_name="__main__")
    output = capsys.readouterr().out
    on_cpu, on_device = map(float, re.findall(r"(\S+) kJ/mol\n", output))
    assert on_device == pytest.approx(on_cpu, rel=1e-4)
    assert float(re.search(r"forces: (\S+)", output)[1]) < 1e-4
    assert calls == {"kernel": 1}
